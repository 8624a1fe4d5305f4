//! Cheap fingerprints of files that are used where they are.
//!
//! A stamp takes in each file's change time, which no edit can preserve, so it differs whenever
//! the content does. Unlike a hash it costs no reading.

use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jtfarm_model::Digest;
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

/// The parts of a JDK that a rebuild changes. `modules` is an exploded build's.
pub fn of_jdk(home: &Path) -> String {
    of_files(["bin", "lib", "conf", "jre", "modules", "release"].map(|part| home.join(part)), |_| true)
}

/// The files that compiled classes and recorded commands depend on. A test reads its data files
/// afresh in every run, and a log that lands among the sources is of no account.
pub fn of_sources<P: AsRef<Path>>(roots: impl IntoIterator<Item = P>) -> String {
    of_files(roots, is_source)
}

pub(crate) fn is_source(path: &Path) -> bool {
    let extensions = ["java", "jasm", "jcod", "jar", "class", "policy", "properties", "ROOT"];
    path.file_name().unwrap_or_default().to_string_lossy().contains("policy")
        || path.extension().is_some_and(|extension| extensions.iter().any(|it| extension == *it))
}

pub fn of_files<P: AsRef<Path>>(roots: impl IntoIterator<Item = P>, matters: fn(&Path) -> bool) -> String {
    // A sum, so that the order of the walk makes no difference.
    let mut sum = 0_u128;
    for (path, identity) in roots.into_iter().flat_map(|root| files(root.as_ref(), matters)) {
        let mut hasher = blake3::Hasher::new();
        hasher.update(path.as_os_str().as_bytes());
        for number in identity {
            hasher.update(&number.to_le_bytes());
        }
        let mut bytes = [0; 16];
        hasher.finalize_xof().fill(&mut bytes);
        sum = sum.wrapping_add(u128::from_le_bytes(bytes));
    }
    format!("{sum:032x}")
}

/// The hash of a file, or of the files in a directory with their names within it. Unlike a stamp it is the
/// same for a copy, and it costs a reading of them all.
pub fn content_of(root: &Path, matters: fn(&Path) -> bool) -> Digest {
    let describe = |(path, _): (PathBuf, Identity)| {
        let content = File::open(&path).and_then(Digest::of_reader).map(|digest| digest.to_string());
        format!("{:?} {content:?}", path.strip_prefix(root).unwrap_or(&path))
    };
    let mut lines: Vec<String> = files(root, matters).into_par_iter().map(describe).collect();
    lines.sort_unstable();
    Digest::of(lines.concat().as_bytes())
}

/// Those at or under `root`, in any order.
fn files(root: &Path, matters: fn(&Path) -> bool) -> Vec<(PathBuf, Identity)> {
    if root.is_dir() { files_in(root, matters) } else { files_behind_link(root, matters) }
}

/// Every local run waits for this to go through a whole test suite, so it uses all processors.
fn files_in(directory: &Path, matters: fn(&Path) -> bool) -> Vec<(PathBuf, Identity)> {
    let (mut files, mut directories) = (Vec::new(), Vec::new());
    let entries = directory.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| !entry.file_name().to_str().is_some_and(is_clutter_name)) {
        let (Ok(kind), path) = (entry.file_type(), entry.path()) else { continue };
        if kind.is_dir() {
            directories.push(path);
        } else if kind.is_symlink() {
            files.extend(files_behind_link(&path, matters));
        } else if kind.is_file() && matters(&path) {
            files.push((path, entry.metadata().map(|metadata| identity(&metadata)).unwrap_or_default()));
        }
    }
    files.par_extend(directories.par_iter().flat_map_iter(|directory| files_in(directory, matters)));
    files
}

/// This walk is slower, but notices a loop.
fn files_behind_link(link: &Path, matters: fn(&Path) -> bool) -> Vec<(PathBuf, Identity)> {
    let entries = WalkDir::new(link).follow_links(true).into_iter().filter_entry(|entry| !is_clutter(entry));
    let files = entries.flatten().filter(|entry| entry.file_type().is_file() && matters(entry.path()));
    let describe = |entry: DirEntry| {
        let identity = entry.metadata().map(|metadata| identity(&metadata)).unwrap_or_default();
        (entry.into_path(), identity)
    };
    files.map(describe).collect()
}

pub(crate) type Identity = [i64; 6];

pub(crate) fn identity(metadata: &Metadata) -> Identity {
    let (inode, size) = (metadata.ino().cast_signed(), metadata.len().cast_signed());
    [inode, size, metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()]
}

fn is_clutter(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().to_str().is_some_and(is_clutter_name)
}

/// Version control and jtreg's own output.
pub(crate) fn is_clutter_name(name: &str) -> bool {
    matches!(name, ".git" | ".hg" | ".svn" | "JTwork" | "JTreport")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_edit_shows_even_with_the_old_size_and_time_but_a_log_does_not() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("A.java");
        fs::write(&file, "one").unwrap();
        let (before, modified) = (of_sources([&directory]), file.metadata().unwrap().modified().unwrap());
        fs::write(directory.path().join("out.log"), "").unwrap();
        assert_eq!(of_sources([&directory]), before);
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::write(&file, "two").unwrap();
        File::options().write(true).open(&file).unwrap().set_modified(modified).unwrap();
        assert_ne!(of_sources([&directory]), before);
    }
}
