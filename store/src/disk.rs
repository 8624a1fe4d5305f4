//! Small operations on directories.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant};

use walkdir::WalkDir;

use crate::{Result, StoreError};

/// sled's threads hold its lock a moment longer than its last handle, and an idle local farm stays for 3 s.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// Repeats `attempt` for as long as it finds `path` locked, which it says with `None`.
pub fn once_unlocked<T>(path: &Path, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match attempt()? {
            Some(done) => return Ok(done),
            None if Instant::now() > deadline => return Err(StoreError::InUse(path.to_owned())),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// The entries whose names are a `T`. A directory that is not there has none.
pub fn entries<T: FromStr>(directory: &Path) -> Result<Vec<(T, PathBuf)>> {
    let listing = match directory.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let mut found = Vec::new();
    for entry in listing {
        let entry = entry?;
        found.extend(
            entry.file_name().to_str().and_then(|name| name.parse().ok()).map(|name| (name, entry.path())),
        );
    }
    Ok(found)
}

/// Says whether it was there.
pub fn remove_directory(directory: &Path) -> Result<bool> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        removed => Ok(removed.map(|()| true)?),
    }
}

/// The directory and all that is in it, each parent before its entries.
fn tree(directory: &Path) -> impl Iterator<Item = Result<walkdir::DirEntry>> {
    WalkDir::new(directory).into_iter().map(|entry| Ok(entry.map_err(std::io::Error::from)?))
}

pub fn tree_bytes(directory: &Path) -> Result<u64> {
    tree(directory).map(|entry| Ok(entry?.path().metadata()?.len())).sum()
}

pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    for entry in tree(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).expect("it is in the tree"));
        if entry.path().is_dir() {
            fs::create_dir(target)?
        } else {
            fs::copy(entry.path(), target).map(drop)?
        }
    }
    Ok(())
}

pub fn sync_tree(directory: &Path) -> Result<()> {
    tree(directory).try_for_each(|entry| Ok(File::open(entry?.path())?.sync_all()?))
}
