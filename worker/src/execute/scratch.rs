//! Lists a directory that a test has had, and that may therefore hold anything.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

/// Of a larger tree, the rest is not looked at.
const MOST_ENTRIES: usize = 100_000;
const MOST_LEVELS: usize = 32;

/// Only regular files: a link may lead anywhere, and opening a named pipe waits for ever.
///
/// Those nearest the top come first, since that is where JVMs leave their logs and recordings.
pub fn regular_files(top: &Path) -> impl Iterator<Item = DirEntry> {
    let levels = |least, most| WalkDir::new(top).follow_root_links(false).min_depth(least).max_depth(most);
    let entries = levels(1, 1).into_iter().chain(levels(2, MOST_LEVELS)).take(MOST_ENTRIES);
    entries.flatten().filter(|entry| entry.file_type().is_file())
}
