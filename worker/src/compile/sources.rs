//! The source files and directories of a campaign, each as it was when it was first needed.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jtfarm_bundle::stamp;
use jtfarm_model::Digest;

use super::names::Names;

/// Nothing is read twice, so a library costs once however many tests use it, and all of them see the
/// same version of it.
#[derive(Default)]
pub struct Sources {
    files: Mutex<HashMap<PathBuf, Option<Arc<Source>>>>,
    directories: Mutex<HashMap<PathBuf, Arc<Listing>>>,
}

/// A file that is compiled or assembled, or a jar.
pub struct Source {
    pub path: PathBuf,
    pub digest: Digest,
    /// This shows an edit even after it has been undone.
    pub stamp: String,
    /// Empty unless it is Java.
    pub names: Names,
}

/// What is in a directory, by name. One that does not exist is empty.
pub type Listing = BTreeMap<String, Kind>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
}

/// The endings of the files that jtreg makes classes of, in the order in which it tries them.
pub const SOURCE_ENDINGS: [&str; 3] = [".java", ".jasm", ".jcod"];

fn remembered<T: Clone>(memory: &Mutex<HashMap<PathBuf, T>>, path: &Path, read: impl FnOnce() -> T) -> T {
    let memory = || memory.lock().expect("no holder of the lock panics");
    if let Some(known) = memory().get(path) {
        return known.clone();
    }
    let value = read();
    memory().entry(path.to_owned()).or_insert(value).clone()
}

impl Sources {
    /// `None` if it cannot be read, or if it is Java whose names cannot be told.
    pub fn file(&self, path: &Path) -> Option<Arc<Source>> {
        remembered(&self.files, path, || {
            // The stamp comes first, so that an edit between the two leaves it out of date.
            let stamp = stamp::of_files([path], |_| true);
            let bytes = path.is_file().then(|| fs::read(path))?.ok()?;
            let is_java = path.extension().is_some_and(|extension| extension == "java");
            let names = if is_java { Names::of(&String::from_utf8_lossy(&bytes))? } else { Names::default() };
            Some(Arc::new(Source { path: path.to_owned(), digest: Digest::of(&bytes), stamp, names }))
        })
    }

    pub fn listing(&self, directory: &Path) -> Arc<Listing> {
        remembered(&self.directories, directory, || {
            let describe = |entry: fs::DirEntry| {
                let kind = entry.file_type().ok()?;
                let is_directory = kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
                let kind = if is_directory { Kind::Directory } else { Kind::File };
                Some((entry.file_name().into_string().ok()?, kind))
            };
            Arc::new(directory.read_dir().into_iter().flatten().flatten().filter_map(describe).collect())
        })
    }

    pub fn has_file(&self, path: &Path) -> bool {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return false };
        self.listing(directory).get(&*name.to_string_lossy()) == Some(&Kind::File)
    }

    pub fn subdirectories(&self, directory: &Path) -> Vec<PathBuf> {
        let listing = self.listing(directory);
        listing.iter().filter(|(_, kind)| **kind == Kind::Directory).map(|it| directory.join(it.0)).collect()
    }

    /// The source files in a directory.
    pub fn files_in(&self, directory: &Path) -> Vec<PathBuf> {
        let is_source = |name: &str| SOURCE_ENDINGS.iter().any(|ending| name.ends_with(ending));
        let listing = self.listing(directory);
        let files = listing.iter().filter(|(name, kind)| **kind == Kind::File && is_source(name));
        files.map(|(name, _)| directory.join(name)).collect()
    }

    /// The source files in a directory and in all below it. `None` if a link leads elsewhere, as it may loop.
    pub fn files_under(&self, directory: &Path) -> Option<Vec<PathBuf>> {
        let mut files = self.files_in(directory);
        for below in self.subdirectories(directory) {
            files.extend((!below.is_symlink()).then(|| self.files_under(&below))??);
        }
        Some(files)
    }
}

impl Source {
    pub fn file_name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn is_java(&self) -> bool {
        self.file_name().ends_with(".java")
    }
}
