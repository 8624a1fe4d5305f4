//! What every keeper of files needs from the disk.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The space left on the file system that holds `path`.
pub fn free_bytes(path: &Path) -> std::io::Result<u64> {
    let space = rustix::fs::statvfs(path)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}

/// The disk that the files under `top` take.
pub fn disk_usage(top: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let entries = walkdir::WalkDir::new(top).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|it| it.blocks() * 512).sum()
}

/// No reader ever sees a part of the file, and only its owner can read it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Also removes what a test has made read-only, and trees too deep for `fs::remove_dir_all`, which takes
/// a stack frame and a file descriptor for each level.
pub fn remove_tree(top: &Path) {
    if !top.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        let _ = fs::remove_file(top);
        return;
    }
    let mut moved_up = Vec::new();
    empty(top, top, 0, &mut moved_up);
    while let Some(directory) = moved_up.pop() {
        empty(top, &directory, 1, &mut moved_up);
    }
    let _ = fs::remove_dir(top);
}

/// Removes `directory` if it can. What lies too deep is moved up to `top`, so that no path gets too long.
fn empty(top: &Path, directory: &Path, level: usize, moved_up: &mut Vec<PathBuf>) {
    /// Names have at most 255 bytes, and paths 4,096.
    const LEVELS_AT_ONCE: usize = 8;
    let _ = fs::set_permissions(directory, fs::Permissions::from_mode(0o700));
    if level > LEVELS_AT_ONCE {
        // A directory can be renamed over an empty one.
        if let Ok(place) = tempfile::tempdir_in(top).map(tempfile::TempDir::keep) {
            let _ = fs::rename(directory, &place);
            moved_up.push(place);
        }
        return;
    }
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            empty(top, &entry.path(), level + 1, moved_up);
        } else {
            let _ = fs::remove_file(entry.path());
        }
    }
    let _ = fs::remove_dir(directory);
}
