//! Why the store failed or refused.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::FORMAT_VERSION;
use crate::rows::Malformed;

/// What Linux reports when a disk cannot read a sector.
const EIO: i32 = 5;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the data directory failed: {0}")]
    Io(io::Error),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error(
        "the farm is damaged: {damage}. Nothing has been deleted; `{}` goes back to the newest copy that is whole",
        repair_command(directory)
    )]
    NeedsRepair { directory: PathBuf, damage: String },
    #[error("{} has format {found}, and this jtfarm reads format {FORMAT_VERSION}; upgrade jtfarm", path.display())]
    Format { path: PathBuf, found: u32 },
    #[error("there is no {0}")]
    NotFound(String),
    #[error("`{0}` is the start of more than one id; give more of it")]
    Ambiguous(String),
    #[error("{0}")]
    Refused(String),
    #[error("{} is in use by another jtfarm", .0.display())]
    InUse(PathBuf),
}

/// The command line that repairs the farm in `directory`, from any working directory.
pub fn repair_command(directory: &Path) -> String {
    let directory = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
    format!("jtfarm repair {}", shlex::try_quote(&directory.to_string_lossy()).unwrap_or_default())
}

impl StoreError {
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == ErrorKind::StorageFull)
    }

    pub(crate) fn unreadable(why: impl Display) -> Self {
        Self::Damaged(why.to_string())
    }

    /// Says where the damage is. Any other error stays as it is.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Damaged(why) => Self::Damaged(format!("{}: {why}", path.display())),
            other => other,
        }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        let is_damage = matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof);
        if is_damage || error.raw_os_error() == Some(EIO) { Self::unreadable(error) } else { Self::Io(error) }
    }
}

/// For an error that must pass through a reader or a writer.
impl From<StoreError> for io::Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Io(error) => error,
            StoreError::Damaged(why) => Self::new(ErrorKind::InvalidData, why),
            other => Self::other(other),
        }
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => error.into(),
            sled::Error::Corruption { .. } => Self::unreadable("a part of it does not match its checksum"),
            other => Self::unreadable(other),
        }
    }
}

impl From<prost::DecodeError> for StoreError {
    fn from(error: prost::DecodeError) -> Self {
        Self::unreadable(error)
    }
}

impl From<Malformed> for StoreError {
    fn from(Malformed(name): Malformed) -> Self {
        Self::Damaged(format!("a row has a malformed {name}"))
    }
}
