//! Lets the workers of one machine see when they run the same test, and keep it to one copy at a time.
//!
//! Each test has a lock file, which every copy holds shared and an only copy holds alone. A copy that
//! starts writes its mark into the file, so that those which are running can tell that it came.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use jtfarm_model::{Digest, Test};
use uuid::Uuid;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// One run of a test, for as long as this lives.
pub struct RunningCopy {
    file: File,
    mark: Uuid,
    found_another: bool,
}

fn open(directory: &Path, test: &Test, extension: &str) -> io::Result<File> {
    let name = Digest::of(format!("{} {}", test.name, test.stamp).as_bytes()).to_string();
    let path = directory.join(&name[..16]).with_extension(extension);
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

async fn wait_for(lock: impl Fn() -> Result<(), TryLockError>) -> io::Result<()> {
    loop {
        match lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_INTERVAL).await,
            locked => return Ok(locked?),
        }
    }
}

impl RunningCopy {
    /// Waits for an only copy to end, and if this is to be one, for all others too.
    pub async fn start(directory: &Path, test: &Test, is_only: bool) -> io::Result<Self> {
        // Whoever waits holds the gate, so that a stream of short runs cannot keep it waiting for ever.
        let (gate, file) = (open(directory, test, "gate")?, open(directory, test, "lock")?);
        wait_for(|| gate.try_lock()).await?;
        if is_only {
            wait_for(|| file.try_lock()).await?;
            return Self::mark(file, false);
        }
        let found_another = file.try_lock().is_err();
        wait_for(|| file.try_lock_shared()).await?;
        Self::mark(file, found_another)
    }

    /// For a test that jtreg has started by itself, and that cannot be made to wait.
    pub fn has_started(directory: &Path, test: &Test) -> io::Result<Self> {
        let file = open(directory, test, "lock")?;
        let found_another = file.try_lock().is_err();
        // If an only copy has the lock, it learns of this one from the mark.
        let _ = file.try_lock_shared();
        Self::mark(file, found_another)
    }

    fn mark(file: File, found_another: bool) -> io::Result<Self> {
        let mark = Uuid::new_v4();
        file.write_all_at(mark.as_bytes(), 0)?;
        Ok(Self { file, mark, found_another })
    }

    pub fn has_met_another(&self) -> bool {
        let mut mark = [0; 16];
        self.found_another
            || self.file.read_exact_at(&mut mark, 0).is_ok_and(|()| mark != *self.mark.as_bytes())
    }
}
