//! What can be wrong with the words of `make test`.

use std::path::PathBuf;

use crate::Unreadable;

#[derive(Debug, thiserror::Error)]
pub enum MakeError {
    #[error("`make test` has no variable `{name}`{hint}")]
    UnknownVariable { name: String, hint: String },
    #[error("{variable} has no keyword `{word}`{hint}")]
    UnknownKeyword { variable: &'static str, word: String, hint: String },
    #[error("{keyword} needs a value, as in {variable}=\"{keyword}=…\"")]
    MissingValue { variable: &'static str, keyword: &'static str },
    #[error("`{name}={value}` cannot be used: {cause}")]
    BadValue { name: &'static str, value: String, cause: String },
    #[error("{0} and {1} cannot go together; choose one")]
    Both(&'static str, &'static str),
    #[error("`{what}` cannot be used: {mend}")]
    Refused { what: String, mend: String },
    #[error(
        "`{0}` is no target that runs tests, and jtfarm builds nothing; run `make {0}` first, and name tests with TEST="
    )]
    OtherTarget(String),
    #[error("`{word}` is no test, directory or group in {}{hint}", top.display())]
    UnknownSelection { word: String, top: PathBuf, hint: String },
    #[error("{count} paths end with `{word}`, such as {shown}; give more of the one that you mean")]
    AmbiguousSelection { word: String, count: usize, shown: String },
    #[error(
        "{0} names a build of a JDK source tree, and this directory is in none; go to one, or use SPEC= or --build"
    )]
    NoTree(&'static str),
    #[error("{} has several configurations: {known}; choose with CONF=, or take all with an empty CONF=", directory.display())]
    SeveralConfigurations { directory: PathBuf, known: String },
    #[error("no configuration matches {choice}; {} has {known}", directory.display())]
    NoConfiguration { choice: String, directory: PathBuf, known: String },
    #[error("{what} needs {file} from a test image; run `make test-image`, or name one with TEST_IMAGE_DIR=")]
    NotInTestImage { what: &'static str, file: &'static str },
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}
