//! Small files that end in a checksum.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{Result, StoreError};

pub fn with_checksum(content: &[u8]) -> Vec<u8> {
    // The checksum of nothing would be zero, as is a block that was never written.
    [content, &(!crc32fast::hash(content)).to_be_bytes()].concat()
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    let content = &bytes[..bytes.len().saturating_sub(4)];
    match with_checksum(content) == bytes {
        true => Ok(Some(content.to_vec())),
        false => Err(StoreError::Damaged("it does not match its checksum".to_owned())),
    }
}

pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    write_durably(path, |file| Ok(file.write_all(&with_checksum(content))?))
}

/// A crash leaves either the old file or the whole new one, which only its owner can read.
pub fn write_durably(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let directory = std::path::absolute(path)?.with_file_name("");
    let mut file = NamedTempFile::new_in(&directory)?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|error| error.error)?;
    Ok(File::open(directory)?.sync_all()?)
}
