//! A jtreg option that is passed on.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// As one word it is `-name`, `-name:value` or `--name=value`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JtregOption {
    pub name: OptionName,
    pub value: Option<String>,
}

/// The options that jtfarm has to understand have a variant each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
pub enum OptionName {
    #[strum(serialize = "-automatic")]
    Automatic,
    #[strum(serialize = "-bug")]
    Bug,
    #[strum(serialize = "-cpa")]
    ClassPathAppend,
    #[strum(serialize = "-compilejdk")]
    CompileJdk,
    #[strum(serialize = "-debug")]
    Debug,
    #[strum(serialize = "-e")]
    Environment,
    #[strum(serialize = "-exclude")]
    Exclude,
    #[strum(serialize = "-ignore")]
    Ignore,
    #[strum(serialize = "-javacoption")]
    JavacOption,
    #[strum(serialize = "-javacoptions")]
    JavacOptions,
    #[strum(serialize = "-k")]
    Keywords,
    #[strum(serialize = "-lock")]
    Lock,
    #[strum(serialize = "-manual")]
    Manual,
    #[strum(serialize = "-match")]
    Match,
    #[strum(serialize = "-nativepath")]
    NativePath,
    #[strum(serialize = "-noshell")]
    NoShell,
    #[strum(serialize = "-observer")]
    Observer,
    #[strum(serialize = "-observerDir")]
    ObserverDir,
    #[strum(serialize = "-shell")]
    Shell,
    #[strum(serialize = "-testThreadFactory")]
    TestThreadFactory,
    #[strum(serialize = "-testThreadFactoryPath")]
    TestThreadFactoryPath,
    #[strum(serialize = "-timelimit")]
    TimeLimit,
    #[strum(serialize = "-timeoutHandler")]
    TimeoutHandler,
    #[strum(serialize = "-timeoutHandlerDir")]
    TimeoutHandlerDir,
    #[strum(serialize = "-timeoutHandlerTimeout")]
    TimeoutHandlerTimeout,
    #[strum(default)]
    Other(String),
}

impl OptionName {
    pub fn of(name: &str) -> Self {
        name.parse().expect("any name is one")
    }

    pub fn with(self, value: impl ToString) -> JtregOption {
        JtregOption { name: self, value: Some(value.to_string()) }
    }
}

fn separator(word: &str) -> char {
    if word.starts_with("--") { '=' } else { ':' }
}

impl From<&str> for JtregOption {
    fn from(word: &str) -> Self {
        match word.split_once(separator(word)) {
            Some((name, value)) => OptionName::of(name).with(value),
            None => Self { name: OptionName::of(word), value: None },
        }
    }
}

impl fmt::Display for JtregOption {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.to_string();
        match &self.value {
            Some(value) => write!(formatter, "{name}{}{value}", separator(&name)),
            None => formatter.write_str(&name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_comes_back_as_it_was() {
        assert_eq!(JtregOption::from("-e:A=b:c"), OptionName::Environment.with("A=b:c"));
        for word in ["-e:A=b:c", "-e:", "-manual", "--max-pool-size=3", "-new:x", "--new", "-new=1", ""] {
            assert_eq!(JtregOption::from(word).to_string(), word);
        }
    }
}
