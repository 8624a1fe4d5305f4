//! The worker's directories, and the fresh ones that each run gets.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use jtfarm_bundle::remove_tree;
use uuid::Uuid;

use crate::WorkerError;
use crate::plain_paths::{is_ours, plain_directory};

/// Where a JVM would put its temporary files anyway. Its path is short enough for Unix sockets, and
/// has no space to split `test.java.opts`.
const SYSTEM_TEMPORARY: &str = "/tmp";

/// With less room than this, no run's outcome can be trusted.
pub const FULL_DISK_BYTES: u64 = 64 << 20;

pub struct Workspace {
    /// Its path is plain, whatever the data directory is called.
    pub root: PathBuf,
    /// Shared by this user's workers on the machine. `None` if another user has taken the name.
    pub copy_locks: Option<PathBuf>,
    /// Stays with the directory, whatever the worker is called.
    pub identity: String,
    temporary: PathBuf,
    next: AtomicU64,
    _lock: File,
}

/// Removed with all that is in it when it is dropped.
pub struct Sandbox {
    pub directory: String,
    pub temporary: String,
}

impl Workspace {
    pub fn open(root: &Path) -> Result<Self, WorkerError> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let root = root.canonicalize()?;
        let lock = File::create(root.join("lock"))?;
        lock.try_lock().map_err(|_| WorkerError::DirectoryInUse(root.clone()))?;
        let identity_file = root.join("identity");
        if !identity_file.exists() {
            jtfarm_bundle::write_whole(&identity_file, Uuid::new_v4().to_string().as_bytes())?;
        }

        let identity = String::from_utf8_lossy(&fs::read(identity_file)?).into_owned();
        let root = plain_directory(&root)?;
        let copy_locks =
            PathBuf::from(format!("{SYSTEM_TEMPORARY}/jtfarm-copies-{}", rustix::process::getuid().as_raw()));
        let _ = DirBuilder::new().mode(0o700).create(&copy_locks);

        // A process that was killed leaves both of these behind.
        let (runs, link) = (root.join("runs"), root.join("tmp"));
        link.read_link()
            .ok()
            .filter(|path| is_ours(path))
            .into_iter()
            .chain([runs.clone()])
            .for_each(|path| remove_tree(&path));
        let _ = fs::remove_file(&link);
        fs::create_dir_all(runs)?;
        let private = fs::Permissions::from_mode(0o700);
        let temporary = tempfile::Builder::new()
            .prefix("jtfarm-")
            .permissions(private)
            .tempdir_in(SYSTEM_TEMPORARY)?
            .keep();
        std::os::unix::fs::symlink(&temporary, link)?;
        Ok(Self {
            identity,
            copy_locks: Some(copy_locks).filter(|path| is_ours(path)),
            root,
            temporary,
            next: AtomicU64::new(0),
            _lock: lock,
        })
    }

    pub fn bundles(&self) -> PathBuf {
        self.root.join("bundles")
    }

    pub fn sandbox(&self) -> io::Result<Sandbox> {
        // All names are as long, so that none is the start of another.
        let name = format!("{:07x}", self.next.fetch_add(1, Ordering::Relaxed) & 0xfff_ffff);
        let path = |parent: &Path| parent.join(&name).display().to_string();
        let sandbox = Sandbox { directory: path(&self.root.join("runs")), temporary: path(&self.temporary) };
        fs::create_dir_all(&sandbox.directory)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&sandbox.temporary)?;
        Ok(sandbox)
    }

    /// Runs write under these.
    pub fn directories(&self) -> [&Path; 2] {
        [&self.root, Path::new(SYSTEM_TEMPORARY)]
    }

    pub fn is_full(&self) -> bool {
        self.free_bytes() < FULL_DISK_BYTES
    }

    /// The least room on the file systems that runs write to.
    pub fn free_bytes(&self) -> u64 {
        crate::machine::free_bytes(&self.root).min(crate::machine::free_bytes(Path::new(SYSTEM_TEMPORARY)))
    }
}

/// Every worker of this user on the machine takes it for a test that needs exclusive access.
pub fn exclusive_lock_file() -> String {
    format!("{SYSTEM_TEMPORARY}/jtfarm-exclusive-{}.lock", rustix::process::getuid().as_raw())
}

impl Drop for Workspace {
    fn drop(&mut self) {
        remove_tree(&self.temporary);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        remove_tree(Path::new(&self.directory));
        remove_tree(Path::new(&self.temporary));
    }
}
