//! Directories that are kept for later commands, within a limit on their size.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jtfarm_bundle::{disk_usage, remove_tree};
use jtfarm_model::Digest;

use crate::{Result, at};

/// Starts the name of a directory that is being filled or removed.
const UNFINISHED: &str = "unfinished-";
/// Has the bytes that its directory takes.
const SIZE: &str = ".size";

#[derive(Clone)]
pub struct Kept {
    directory: PathBuf,
    limit: u64,
}

/// No process removes it while this exists.
pub struct KeptDirectory {
    pub path: PathBuf,
    _shared_lock: File,
}

impl Kept {
    pub fn open(directory: PathBuf, limit: u64) -> Result<Self> {
        fs::create_dir_all(&directory).map_err(at(&directory))?;
        Ok(Self { directory, limit })
    }

    fn path(&self, key: Digest) -> PathBuf {
        self.directory.join(&key.to_string()[..24])
    }

    pub(crate) fn has(&self, key: Digest) -> bool {
        self.path(key).is_dir()
    }

    pub(crate) fn get(&self, key: Digest) -> Option<KeptDirectory> {
        let path = self.path(key);
        let lock = File::open(&path).ok()?;
        lock.lock_shared().and_then(|()| lock.set_modified(SystemTime::now())).ok()?;
        // It may have been removed while the lock was waited for.
        path.is_dir().then_some(KeptDirectory { path, _shared_lock: lock })
    }

    /// `fill` gets an empty directory. Nobody sees it until it is whole and on the disk.
    pub(crate) fn put(&self, key: Digest, fill: impl FnOnce(&Path) -> Result<()>) -> Result<KeptDirectory> {
        let (path, trimming) = (self.path(key), self.lock()?);
        let new =
            tempfile::TempDir::with_prefix_in(UNFINISHED, &self.directory).map_err(at(&self.directory))?;
        let lock =
            File::open(new.path()).and_then(|it| it.lock_shared().map(|()| it)).map_err(at(new.path()))?;
        drop(trimming);
        fill(new.path())?;
        fs::write(new.path().join(SIZE), disk_usage(new.path()).to_string()).map_err(at(new.path()))?;
        rustix::fs::syncfs(&lock).map_err(at(new.path()))?;
        match fs::rename(new.path(), &path) {
            Ok(()) => self.trim().map(|()| KeptDirectory { path, _shared_lock: lock }),
            // Another process has made the same.
            Err(error) => self.get(key).ok_or_else(|| at(&path)(error)),
        }
    }

    fn lock(&self) -> Result<File> {
        File::open(&self.directory).and_then(|it| it.lock().map(|()| it)).map_err(at(&self.directory))
    }

    /// Removes what was used longest ago until the rest fits, except what is in use.
    pub fn trim(&self) -> Result<()> {
        let _trimming = self.lock()?;
        let describe = |entry: fs::DirEntry| {
            let is_whole = !entry.file_name().to_string_lossy().starts_with(UNFINISHED);
            let size = fs::read_to_string(entry.path().join(SIZE)).ok().and_then(|it| it.parse().ok());
            Some((is_whole, entry.metadata().ok()?.modified().ok()?, size.unwrap_or(0), entry.path()))
        };
        let entries = fs::read_dir(&self.directory).map_err(at(&self.directory))?;
        let mut entries: Vec<(bool, SystemTime, u64, PathBuf)> =
            entries.flatten().filter_map(describe).collect();
        entries.sort();
        let mut total: u64 = entries.iter().map(|entry| entry.2).sum();
        for (is_whole, _, size, path) in entries {
            if (!is_whole || total > self.limit)
                && let Ok(unused) = File::open(&path)
                && unused.try_lock().is_ok()
            {
                let removed = self.directory.join(format!("{UNFINISHED}removal"));
                remove_tree(&removed);
                // The directory that a killed removal left has just gone.
                if path != removed {
                    fs::rename(&path, &removed).map_err(at(&path))?;
                    remove_tree(&removed);
                }
                total -= size;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_goes_first_but_never_one_in_use() {
        let directory = tempfile::tempdir().unwrap();
        let kept = Kept::open(directory.path().to_owned(), 250_000).unwrap();
        let key = |name: &str| Digest::of(name.as_bytes());
        let put = |name: &str, age: u64| {
            let new =
                kept.put(key(name), |it| fs::write(it.join("file"), [1; 100_000]).map_err(at(it))).unwrap();
            let used = SystemTime::now() - std::time::Duration::from_secs(age);
            File::open(&new.path).unwrap().set_modified(used).unwrap();
            new
        };
        fs::create_dir(directory.path().join("unfinished-by-a-kill")).unwrap();
        let in_use = put("oldest", 30);
        drop([put("older", 20)]);
        drop([put("new", 10)]);
        assert_eq!(["oldest", "older", "new"].map(|name| kept.has(key(name))), [true, false, true]);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
        assert!(in_use.path.join("file").is_file());

        let failed = kept.put(key("failed"), |_| Err(crate::RevisionError::Stopped));
        assert!(failed.is_err() && kept.get(key("failed")).is_none());
    }
}
