//! The commands that jtreg used for a test, as templates that can be run again without it.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::invocation::RunOptions;

pub const DEFAULT_TIMEOUT_SECONDS: u32 = 120;

// No argument or variable can hold a NUL, so no text can be mistaken for a slot.
pub(crate) const CLASSES: &str = "\0classes\0";
pub(crate) const SCRATCH: &str = "\0scratch\0";
pub(crate) const ARGUMENT_FILE: &str = "\0arguments\0";
/// The run's own options as words, and as they stand within `test.java.opts`.
pub(crate) const RUN_OPTIONS: &str = "\0options\0";
pub(crate) const JOINED_RUN_OPTIONS: &str = "\0joined options\0";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub steps: Vec<Step>,
    pub exit_code_must_agree: bool,
    pub exclusive: bool,
    pub jtreg_version: String,
}

/// One Java action. Within a [`Recipe`] its text has slots; [`Step::fill`] gives one without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub action: String,
    /// The action as the test describes it.
    pub reason: String,
    pub words: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// The files that jtreg writes before it starts the JVM, by path.
    pub files: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    pub expect_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NotReplayable {
    /// A later run may get further, so this is no lasting answer.
    #[error("no run has reached the test's last action")]
    Incomplete,
    #[error("it has a `{0}` action")]
    Action(String),
    #[error("it tests the compiler")]
    TestsCompiler,
    #[error("it compiles or cleans after it has run something")]
    CompilesLate,
    #[error("it needs a person")]
    Manual,
    #[error("it runs in an agent JVM")]
    Agent,
    #[error("jtreg prints its command ambiguously")]
    Ambiguous,
    #[error("its command names files of one jtreg run")]
    TiedToRun,
    #[error("it writes to its class directories")]
    WritesClasses,
    #[error("only jtreg can apply {0}")]
    Option(String),
}

/// What differs from one replay to the next.
pub struct Places<'a> {
    pub classes: &'a str,
    pub scratch: &'a str,
    pub argument_file: &'a str,
    pub run_options: &'a RunOptions,
}

/// Replaces `path` where it is a whole path or a directory of one, but not the start of a longer name.
pub fn replace_path(text: &str, path: &str, replacement: &str) -> String {
    let continues = |character: char| character.is_alphanumeric() || "._-+$".contains(character);
    let mut replaced = String::with_capacity(text.len());
    let mut done = 0;
    for (start, _) in text.match_indices(path) {
        let end = start + path.len();
        if !text[end..].starts_with(continues) && !text[..start].ends_with(continues) {
            replaced.extend([&text[done..start], replacement]);
            done = end;
        }
    }
    replaced + &text[done..]
}

impl Step {
    pub fn fill(&self, places: &Places) -> Self {
        let own = places.run_options.words();
        let fill = |text: &String| {
            text.replace(CLASSES, places.classes)
                .replace(SCRATCH, places.scratch)
                .replace(ARGUMENT_FILE, places.argument_file)
                .replace(JOINED_RUN_OPTIONS, &own.join(" "))
        };
        let fill_all = |map: &BTreeMap<String, String>| {
            map.iter().map(|(key, value)| (fill(key), fill(value))).collect()
        };
        Self {
            action: self.action.clone(),
            reason: self.reason.clone(),
            words: self
                .words
                .iter()
                .flat_map(|word| if word == RUN_OPTIONS { own.clone() } else { vec![fill(word)] })
                .collect(),
            environment: fill_all(&self.environment),
            files: fill_all(&self.files),
            timeout: self.timeout,
            expect_failure: self.expect_failure,
        }
    }

    /// A command that a shell runs just as it was run here.
    pub fn shell_command(&self, directory: &str) -> String {
        let variables = self.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let words = variables.chain(self.words.iter().cloned()).map(|word| quote(&word)).join(" \\\n    ");
        format!("cd {} && env -i \\\n    {words}\n", quote(directory))
    }
}

/// One word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let plain = |character: char| character.is_ascii_alphanumeric() || "-_+=:,./@%".contains(character);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', "'\\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced() {
        assert_eq!(
            replace_path("/w/a:/w/a/b:/w/ab:/x/w/a,-Dp=/w/a", "/w/a", "X"),
            "X:X/b:/w/ab:/x/w/a,-Dp=X"
        );
    }

    #[test]
    fn quoted_words_survive_a_shell() {
        let words = ["", "a b", "it's", "$x;*", "-XX:CompileCommand=exclude,a.B::c", "#x", "~", "{a,b}"];
        assert_eq!(shlex::split(&words.map(quote).join(" ")).unwrap(), words);
    }
}
