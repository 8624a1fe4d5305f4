//! The join string: all that a client or worker needs to reach one farm.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jtfarm_model::Role;

/// `jtfarm://HOST:PORT/ROLE/TOKEN/CA`. It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Join {
    /// `HOST:PORT`.
    pub address: String,
    pub role: Role,
    pub token: String,
    /// The one certificate that is trusted, in DER.
    pub authority: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "that is not a whole join string; one starts with jtfarm:// and comes from `jtfarm init` or `jtfarm token create`"
)]
pub struct MalformedJoin;

impl Join {
    pub const PREFIX: &str = "jtfarm://";

    pub fn authority_pem(&self) -> String {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            STANDARD.encode(&self.authority)
        )
    }
}

impl fmt::Display for Join {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, role, token, authority } = self;
        write!(formatter, "{}{address}/{role}/{token}/{}", Self::PREFIX, URL_SAFE_NO_PAD.encode(authority))
    }
}

impl FromStr for Join {
    type Err = MalformedJoin;

    /// White space is passed over, since mail and chat programs fold long lines.
    fn from_str(text: &str) -> Result<Self, MalformedJoin> {
        let text: String = text.split_whitespace().collect();
        let parts: Vec<&str> = text.split_once(Self::PREFIX).ok_or(MalformedJoin)?.1.split('/').collect();
        let [address, role, token, authority] = parts[..] else { return Err(MalformedJoin) };
        let authority = URL_SAFE_NO_PAD.decode(authority).map_err(|_| MalformedJoin)?;
        // A certificate starts with its length, which shows one that was cut short.
        match (&authority[..], role.parse()) {
            ([0x30, 0x82, high, low, rest @ ..], Ok(role))
                if usize::from(u16::from_be_bytes([*high, *low])) == rest.len() =>
            {
                Ok(Self { address: address.to_owned(), role, token: token.to_owned(), authority })
            }
            _ => Err(MalformedJoin),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folded_string_is_read_and_a_cut_one_is_not() {
        let authority = [vec![0x30, 0x82, 1, 0], vec![7; 256]].concat();
        let join =
            Join { address: "[::1]:7470".to_owned(), role: Role::Worker, token: "t".to_owned(), authority };
        let text = join.to_string();
        assert!(format!("\u{feff}{}\r\n  {}\r\n", &text[..70], &text[70..]).parse::<Join>().unwrap() == join);
        assert!(text[..text.len() - 7].parse::<Join>().is_err());
    }
}
