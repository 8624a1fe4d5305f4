//! The words that start jtreg, at the head of a pasted command line.

use std::path::{Path, PathBuf};

use super::CommandLineError;
use crate::named_files::absolute_flag;

/// `jtreg`, a path to it, or `java OPTIONS -jar jtreg.jar`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The script or the jar, if its path was given.
    pub jtreg: Option<PathBuf>,
    /// The `java` that runs it, if its path was given.
    pub java: Option<PathBuf>,
    /// Flags for that `java`.
    pub launcher_options: Vec<String>,
}

impl Program {
    /// With the words that follow it. `None` if the line starts with an option or a test.
    pub(super) fn split_off<'a>(
        words: &'a [String],
        directory: &Path,
    ) -> Result<Option<(Self, &'a [String])>, CommandLineError> {
        let Some((first, rest)) = words.split_first() else { return Ok(None) };
        let path = directory.join(first);
        // OpenJDK has directories of tests that are called `jtreg` and `java`.
        let is_program =
            !first.contains('/') || path.is_file() || Path::new(first).parent().is_some_and(is_bin);
        let named = |word: &str| {
            let path = directory.join(word);
            match (path.is_file(), word.contains('/')) {
                (true, _) => Ok(Some(path)),
                (false, false) => Ok(None),
                (false, true) => Err(CommandLineError::MissingProgram(path)),
            }
        };
        let jar = rest.iter().position(|word| word == "-jar").filter(|at| at + 1 < rest.len());
        match (first.rsplit('/').next(), jar) {
            (Some("jtreg"), _) if is_program && !path.join("TEST.ROOT").exists() => {
                Ok(Some((Self { jtreg: named(first)?, ..Self::default() }, rest)))
            }
            (Some("java"), Some(at)) if is_program => {
                let options = rest[..at].iter().filter(|option| !option.starts_with("-Dprogram="));
                let program = Self {
                    jtreg: named(&rest[at + 1])?,
                    java: named(first)?,
                    launcher_options: options.map(|option| absolute_flag(option, directory)).collect(),
                };
                if !rest[at + 1].rsplit('/').next().is_some_and(|name| name.starts_with("jtreg")) {
                    return Err(CommandLineError::OtherProgram(rest[at + 1].clone()));
                }
                Ok(Some((program, &rest[at + 2..])))
            }
            _ => Ok(None),
        }
    }
}

fn is_bin(directory: &Path) -> bool {
    directory.ends_with("bin")
}
