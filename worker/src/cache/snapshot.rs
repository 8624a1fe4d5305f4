//! One test's class files, taken from a jtreg work directory and put back into others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jtfarm_jtreg::capture::ClassDirectories;
use jtfarm_model::Digest;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

/// Laid out as jtreg's `classes` directory is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub directory: PathBuf,
    fingerprint: u64,
    content: Digest,
}

impl Snapshot {
    pub fn of(directory: PathBuf) -> Self {
        Self { fingerprint: fingerprint(&directory), content: content(&directory), directory }
    }

    /// A power cut can change a file's bytes and leave its size and time.
    pub fn has_its_content(&self) -> bool {
        content(&self.directory) == self.content
    }

    pub fn is_intact(&self) -> bool {
        fingerprint(&self.directory) == self.fingerprint
    }
}

fn content(directory: &Path) -> Digest {
    let mut hashes = Vec::new();
    for entry in WalkDir::new(directory).sort_by_file_name().into_iter().flatten() {
        hashes.extend(entry.path().as_os_str().as_encoded_bytes());
        hashes.extend(Digest::of(&fs::read(entry.path()).unwrap_or_default()).0.as_bytes());
    }
    Digest::of(&hashes)
}

/// Goes by sizes and times. A test that writes the same bytes again would slip past a content hash.
pub fn fingerprint(directory: &Path) -> u64 {
    let hash = |entry: DirEntry| {
        let mut hasher = DefaultHasher::new();
        (entry.path(), entry.metadata().ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec())))
            .hash(&mut hasher);
        hasher.finish()
    };
    WalkDir::new(directory).into_iter().flatten().map(hash).fold(0, u64::wrapping_add)
}

/// jtreg gives a test a directory `Name.d` of its own, unless its suite is very old.
fn is_own(relative: &Path) -> bool {
    relative.iter().any(|part| part.as_encoded_bytes().ends_with(b".d"))
}

fn is_class(relative: &Path) -> bool {
    relative.extension().is_some_and(|extension| extension == "class")
}

/// The class directories of a test that has just run.
pub struct Survey {
    base: PathBuf,
    used: BTreeSet<String>,
    entries: BTreeMap<PathBuf, Metadata>,
    /// The test changed them while it ran.
    pub shows_writes: bool,
    /// Even those that other tests use.
    shows_shared_writes: bool,
}

impl Survey {
    /// `None` if jtreg's next test is already compiling into them.
    pub fn take(directories: &ClassDirectories, ended: SystemTime) -> io::Result<Option<Self>> {
        let base = PathBuf::from(&directories.base);
        let mut entries = BTreeMap::new();
        for used in directories.used.iter().filter(|used| base.join(used).exists()) {
            let is_another_tests = |entry: &DirEntry| {
                entry.depth() > 0 && !is_own(Path::new(used)) && is_own(Path::new(entry.file_name()))
            };
            for entry in
                WalkDir::new(base.join(used)).into_iter().filter_entry(|entry| !is_another_tests(entry))
            {
                let Ok((entry, metadata)) =
                    entry.and_then(|entry| entry.metadata().map(|metadata| (entry, metadata)))
                else {
                    return Ok(None);
                };
                let relative = entry.path().strip_prefix(&base).map_err(io::Error::other)?.to_owned();
                if metadata.is_file() && metadata.modified()? > ended {
                    return Ok(None);
                }
                entries.insert(relative, metadata);
            }
        }
        let mut shows_writes =
            entries.iter().any(|(path, metadata)| is_own(path) && !metadata.is_dir() && !is_class(path));
        let mut shows_shared_writes = false;
        for action in &directories.java_actions {
            let Ok(start) = fs::metadata(&action.argument_file).and_then(|it| it.modified()) else {
                continue;
            };
            let end = action.ran_for.map_or(ended, |ran_for| start + ran_for);
            // A directory's time shows a deletion, but also jtreg's preparing for the next compilation.
            let telling = entries
                .iter()
                .filter(|(path, metadata)| !metadata.is_dir() || is_own(path) && action.ran_for.is_none());
            for (path, _) in telling
                .filter(|(_, metadata)| metadata.modified().is_ok_and(|time| start < time && time <= end))
            {
                shows_writes = true;
                shows_shared_writes |= !is_own(path);
            }
        }
        Ok(Some(Self { base, used: directories.used.clone(), entries, shows_writes, shows_shared_writes }))
    }

    /// Of a test that writes to its classes, only the libraries that it cannot have touched are kept.
    pub fn keep(&self, parent: &Path, writes_classes: bool) -> io::Result<Snapshot> {
        fs::create_dir_all(parent)?;
        let directory = tempfile::Builder::new().prefix("classes-").tempdir_in(parent)?;
        let has_own = self.used.iter().any(|used| is_own(Path::new(used)));
        let is_safe = |path: &Path| !writes_classes || has_own && !is_own(path) && !self.shows_shared_writes;
        for (path, metadata) in self.entries.iter().filter(|(path, _)| is_safe(path)) {
            let (from, to) = (self.base.join(path), directory.path().join(path));
            if metadata.is_dir() && self.used.iter().any(|used| path == Path::new(used)) {
                fs::create_dir_all(to)?;
            } else if metadata.is_file() && is_class(path) {
                fs::create_dir_all(to.parent().unwrap_or(&to))?;
                // Tests that share a directory may compile different classes to one name.
                if has_own { fs::hard_link(from, to)? } else { fs::copy(from, to).map(drop)? }
            }
        }
        Ok(Snapshot::of(directory.keep()))
    }
}

pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?
        } else {
            fs::copy(entry.path(), target).map(drop)?
        }
    }
    Ok(())
}

/// Gives each of jtreg's threads all of the classes, since any of them may get any test.
///
/// The copies are newer than their sources, so jtreg compiles nothing. If two tests have different
/// classes of one name, nothing is copied and jtreg compiles each in its turn.
pub fn seed(snapshots: &[Snapshot], threads: &[PathBuf]) -> io::Result<()> {
    let mut files: BTreeMap<PathBuf, DirEntry> = BTreeMap::new();
    for Snapshot { directory, .. } in snapshots {
        for entry in WalkDir::new(directory).into_iter().flatten().filter(|entry| entry.file_type().is_file())
        {
            let relative = entry.path().strip_prefix(directory).map_err(io::Error::other)?.to_owned();
            let inode = walkdir::DirEntryExt::ino;
            match files.get(&relative) {
                None => drop(files.insert(relative, entry)),
                Some(other)
                    if inode(other) == inode(&entry)
                        || fs::read(other.path())? == fs::read(entry.path())? => {}
                Some(_) => return Ok(()),
            }
        }
    }
    for (relative, entry) in &files {
        for (index, thread) in threads.iter().enumerate() {
            let target = thread.join(relative);
            fs::create_dir_all(target.parent().unwrap_or(thread))?;
            if index > 0 && is_own(relative) {
                fs::hard_link(threads[0].join(relative), target)?
            } else {
                fs::copy(entry.path(), target).map(drop)?
            }
        }
    }
    Ok(())
}
