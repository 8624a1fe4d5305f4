//! Builds the commits of a git repository, and keeps the JDKs.
//!
//! The user's repository is only read. Checkouts, builds and new git objects all go to a directory of jtfarm's.
//! This crate knows nothing of the farm, or of why a commit is wanted.

mod builder;
mod git;
mod inputs;
mod kept;
mod method;
mod process;
mod worktree;

use std::path::{Path, PathBuf};

pub use builder::{Builder, Built, Effort, Prepared};
pub use git::{ObjectId, RangeCommit, Repository};
pub use inputs::{Inputs, Layout};
pub use kept::{Kept, KeptDirectory};
pub use method::Method;
pub use worktree::BuildFailure;

#[derive(Debug, thiserror::Error)]
pub enum RevisionError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("`git {command}` has failed: {message}")]
    Git { command: String, message: String },
    #[error("`{0}` is no commit of this repository; check the name, or fetch it")]
    Unknown(String),
    #[error("the range has more than the limit of {} commits; choose nearer ends", git::MAX_COMMITS)]
    TooManyCommits,
    #[error("the configure arguments in {} cannot be read; run `make reconfigure`, or give --build-command", .0.display())]
    Configuration(PathBuf),
    #[error("the build has succeeded, but there is no {}; name the JDK that it makes with --build-output", .0.display())]
    NoJdk(PathBuf),
    #[error("the build was stopped")]
    Stopped,
}

type Result<T> = std::result::Result<T, RevisionError>;

fn at<E: Into<std::io::Error>>(path: &Path) -> impl FnOnce(E) -> RevisionError {
    move |cause| RevisionError::Io { path: path.to_owned(), cause: cause.into() }
}
