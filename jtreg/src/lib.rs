//! jtreg's formats and rules: its command line, test suites, filters, result files and verdicts.
//!
//! This crate reads files and starts no process but a JDK's launcher, to ask for its version.

pub mod agent;
pub mod capture;
pub mod command_line;
pub mod derivation;
pub mod description;
pub mod environment;
pub mod filter;
mod groups;
pub mod install;
pub mod invocation;
pub mod jtr;
mod keywords;
pub mod named_files;
pub mod observer;
mod options;
pub mod preset;
pub mod problem_list;
pub mod recipe;
pub mod rejection;
pub mod reproduction;
pub mod requires;
pub mod rerun;
pub mod secrets;
pub mod selection;
pub mod status;
pub mod suite;
pub mod timeout_handler;

use std::io::Read;
use std::path::{Path, PathBuf};

/// A device or a pipe may have no end.
const MAX_TEXT_BYTES: u64 = 1 << 30;
/// Comparing two words takes time and memory by the product of their lengths.
const MAX_COMPARED_BYTES: usize = 300;

/// A file or directory that the user named cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct Unreadable {
    pub path: PathBuf,
    pub cause: std::io::Error,
}

impl Unreadable {
    pub fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self { path: path.to_owned(), cause }
    }
}

/// The text of a file that people edit.
pub fn read_text(path: &Path) -> Result<String, Unreadable> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(Unreadable::at(path))? as u64 > MAX_TEXT_BYTES {
        return Err(Unreadable::at(path)(std::io::Error::other("it is over the limit of 1 GiB for text")));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// `; did you mean X?` if one of the `known` words is close to `word`.
pub fn suggestion<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> String {
    let likeness =
        |known: &str| strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase());
    let short = known.into_iter().filter(|known| known.as_ref().len().max(word.len()) <= MAX_COMPARED_BYTES);
    let best = short.map(|known| (likeness(known.as_ref()), known)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= 0.6)
        .map(|(_, best)| format!("; did you mean `{}`?", best.as_ref()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn very_long_words_are_not_compared() {
        let near = |length| suggestion(&"a".repeat(length), ["a".repeat(length - 1)]);
        assert!(near(20).contains("did you mean") && near(1000).is_empty());
    }
}
