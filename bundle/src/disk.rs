//! What every keeper of files needs from the disk.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The space left on the file system that holds `path`.
pub fn free_bytes(path: &Path) -> std::io::Result<u64> {
    let space = rustix::fs::statvfs(path)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}

/// No reader ever sees a part of the file, and only its owner can read it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Also removes directories that a test has made read-only.
pub fn remove_tree(path: &Path) {
    fn unlock(directory: &Path) {
        let _ = fs::set_permissions(directory, fs::Permissions::from_mode(0o700));
        let entries = directory.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    if fs::remove_dir_all(path).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) {
        unlock(path);
        let _ = fs::remove_dir_all(path);
    }
}
