//! The bytes that pass between an agent and whoever drives it. They are the same from jtreg 6 to 8.

use serde::{Deserialize, Serialize};
use simd_cesu8::mutf8;

use crate::status::{Status, StatusKind};

const COMPILE: u8 = 1;
const MAIN: u8 = 2;
const OUTPUT: u8 = 3;
const STATUS: u8 = 4;
/// Either side gives up on the other if it does not get this from time to time.
pub const KEEP_ALIVE: u8 = 5;
/// The agent exits when it gets this.
pub const CLOSE: u8 = 6;

/// Asks an agent to run one action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentRequest {
    pub test: String,
    /// System properties that hold for the time of the action.
    pub properties: Vec<(String, String)>,
    /// The class that gets the arguments. Without one, javac gets them.
    pub main: Option<MainClass>,
    pub arguments: Vec<String>,
}

/// The class of a `main`, `driver`, `testng` or `junit` action, and how it is loaded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MainClass {
    /// As `module/package`.
    pub exports: Vec<String>,
    pub opens: Vec<String>,
    pub added_modules: Vec<String>,
    pub class_path: String,
    pub module_path: String,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an agent takes no text of over 65,535 bytes, and no list of over 32,767 words")]
pub struct TooLong;

impl AgentRequest {
    /// The same request with `change` applied to each text that may hold a path or an option.
    pub fn map_text<E>(&self, change: impl Fn(&str) -> Result<String, E>) -> Result<Self, E> {
        let property = |(name, value): &(String, String)| Ok((name.clone(), change(value)?));
        let main = |main: &MainClass| {
            Ok(MainClass {
                class_path: change(&main.class_path)?,
                module_path: change(&main.module_path)?,
                ..main.clone()
            })
        };
        Ok(Self {
            test: self.test.clone(),
            properties: self.properties.iter().map(property).collect::<Result<_, E>>()?,
            main: self.main.as_ref().map(main).transpose()?,
            arguments: self.arguments.iter().map(|word| change(word)).collect::<Result<_, E>>()?,
        })
    }

    pub fn encode(&self) -> Result<Vec<u8>, TooLong> {
        let mut out = Encoder(vec![if self.main.is_some() { MAIN } else { COMPILE }]);
        out.text(&self.test)?;
        out.count(self.properties.len())?;
        for (name, value) in &self.properties {
            out.text(name)?;
            out.text(value)?;
        }
        if let Some(main) = &self.main {
            [&main.exports, &main.opens, &main.added_modules]
                .into_iter()
                .try_for_each(|list| out.list(list))?;
            [&main.class_path, &main.module_path, &main.name]
                .into_iter()
                .try_for_each(|text| out.text(text))?;
        }
        out.list(&self.arguments)?;
        Ok(out.0)
    }
}

struct Encoder(Vec<u8>);

impl Encoder {
    fn count(&mut self, count: usize) -> Result<(), TooLong> {
        self.0.extend(i16::try_from(count).map_err(|_| TooLong)?.to_be_bytes());
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<(), TooLong> {
        let bytes = mutf8::encode(text);
        self.0.extend(u16::try_from(bytes.len()).map_err(|_| TooLong)?.to_be_bytes());
        self.0.extend(&*bytes);
        Ok(())
    }

    fn list(&mut self, list: &[String]) -> Result<(), TooLong> {
        self.count(list.len())?;
        list.iter().try_for_each(|text| self.text(text))
    }
}

/// What an agent says during an action.
#[derive(Debug, PartialEq, Eq)]
pub enum AgentMessage {
    /// The stream is `System.out`, `System.err`, javac's `direct` and `direct.log`, or empty for the agent's messages.
    Output {
        stream: String,
        text: String,
    },
    /// The action has ended.
    Status(Status),
    KeepAlive,
    /// A byte that starts no message. Nothing after it can be read.
    Unknown(u8),
}

impl AgentMessage {
    /// Takes one message from the start of `bytes`. `None`, and nothing is taken, until all of it is there.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut rest = *bytes;
        let message = match *rest.split_off_first()? {
            OUTPUT => Self::Output { stream: take_text(&mut rest)?, text: take_text(&mut rest)? },
            STATUS => {
                let kind = *rest.split_off_first()?;
                match StatusKind::ALL.get(usize::from(kind)) {
                    Some(&verdict) => Self::Status(Status::new(verdict, &take_text(&mut rest)?)),
                    None => Self::Unknown(kind),
                }
            }
            KEEP_ALIVE => Self::KeepAlive,
            other => Self::Unknown(other),
        };
        *bytes = rest;
        Some(message)
    }
}

fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (text, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    *bytes = rest;
    Some(mutf8::decode_lossy(text).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_do_not_depend_on_how_the_stream_is_cut() {
        let stream = b"\x05\x03\0\x01s\0\x09a\xc0\x80\xed\xa0\xbd\xed\xb8\x80\x04\x01\0\x04a  b\x09";
        for size in 1..stream.len() {
            let (mut buffer, mut messages) = (Vec::new(), Vec::new());
            for part in stream.chunks(size) {
                buffer.extend(part);
                let mut rest = &buffer[..];
                messages.extend(std::iter::from_fn(|| AgentMessage::take(&mut rest)));
                buffer = rest.to_vec();
            }
            let expected = [
                AgentMessage::KeepAlive,
                AgentMessage::Output { stream: "s".to_owned(), text: "a\0\u{1f600}".to_owned() },
                AgentMessage::Status(Status::new(StatusKind::Failed, "a b")),
                AgentMessage::Unknown(9),
            ];
            assert_eq!(messages, expected);
        }
    }

    #[test]
    fn what_does_not_fit_a_length_field_is_refused() {
        let with_path =
            |length| AgentRequest { arguments: vec!["a".repeat(length)], ..AgentRequest::default() };
        assert!(with_path(65_535).encode().is_ok());
        assert_eq!(with_path(65_536).encode(), Err(TooLong));
    }
}
