//! Gives Java plain paths, whatever the data directory is called.
//!
//! A colon splits a class path, a comma splits jtreg's `-e`, and an accent cannot be opened under `LC_ALL=C`.
//! A link is no help, since jtreg and the launcher resolve links. So the files live elsewhere.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use jtfarm_bundle::remove_tree;
use uuid::Uuid;

/// Unlike `/tmp`, this is on disk and outlasts a reboot.
const ELSEWHERE: &str = "/var/tmp";
const PREFIX: &str = "jtfarm-files-";
/// In the data directory, a link to the files. Among the files, a link back to that link.
const LINK: &str = "files";
const OWNER: &str = "owner";

pub fn is_ours(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.uid() == rustix::process::getuid().as_raw())
}

/// The directory itself if its path is plain, and otherwise one that stands in for it and that it links to.
pub fn plain_directory(directory: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(directory)?;
    let directory = directory.canonicalize()?;
    let bytes = directory.as_os_str().as_encoded_bytes();
    if bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte)) {
        return Ok(directory);
    }
    remove_orphans();
    let link = directory.join(LINK);
    if let Ok(files) = link.read_link()
        && is_ours(&files)
        && files.join(OWNER).read_link().is_ok_and(|owner| owner == link)
    {
        return Ok(files);
    }
    let files = Path::new(ELSEWHERE).join(format!("{PREFIX}{}", Uuid::new_v4().simple()));
    let _ = fs::remove_file(&link);
    // In this order another process never takes the new directory for an orphan.
    symlink(&files, &link)?;
    DirBuilder::new().mode(0o700).create(&files)?;
    symlink(&link, files.join(OWNER))?;
    Ok(files)
}

/// Removes the files of data directories that have been deleted.
fn remove_orphans() {
    for entry in fs::read_dir(ELSEWHERE).into_iter().flatten().flatten() {
        let files = entry.path();
        let is_orphan = |owner: PathBuf| !owner.read_link().is_ok_and(|target| target == files);
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && is_ours(&files)
            && files.join(OWNER).read_link().is_ok_and(is_orphan)
        {
            remove_tree(&files);
        }
    }
}
