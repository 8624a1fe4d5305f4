//! One test's classes as a directory, for replays.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use crate::compile::ClassFiles;

/// Laid out as jtreg's `classes` directory is.
pub struct Snapshot {
    pub directory: PathBuf,
    fingerprint: u64,
    /// Keeps the directory from being evicted.
    _held: Arc<Path>,
}

impl Snapshot {
    pub(super) fn write(classes: &ClassFiles, directory: Arc<Path>) -> io::Result<Self> {
        classes.write(&directory)?;
        Ok(Self {
            directory: directory.to_path_buf(),
            fingerprint: fingerprint(&directory),
            _held: directory,
        })
    }

    pub fn is_intact(&self) -> bool {
        fingerprint(&self.directory) == self.fingerprint
    }
}

/// Goes by sizes and times. A test that writes the same bytes again would slip past a content hash.
fn fingerprint(directory: &Path) -> u64 {
    let hash = |entry: DirEntry| {
        let mut hasher = DefaultHasher::new();
        (entry.path(), entry.metadata().ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec())))
            .hash(&mut hasher);
        hasher.finish()
    };
    WalkDir::new(directory).into_iter().flatten().map(hash).fold(0, u64::wrapping_add)
}
