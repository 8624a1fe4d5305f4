//! Campaigns, results and artifacts in sled.
//!
//! A commit is atomic, and is on disk when it returns. This crate decides nothing about scheduling
//! and knows nothing of the network.

mod artifacts;
mod backup;
mod blocks;
mod campaigns;
mod database;
mod failures;
mod history;
mod hosts;
mod journal;
mod keys;
mod reports;
mod results;
mod retention;
mod rules;
mod strategies;
mod tokens;
mod volumes;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, RwLock};

use jtfarm_model::{CampaignId, Plan};

pub use artifacts::{ArtifactReader, Upload};
pub use backup::Import;
pub use results::Stored;
pub use retention::Retention;

use crate::database::{Database, Writes};
use crate::journal::Journal;
use crate::keys::Key;
use crate::volumes::Volumes;

/// Raised whenever what is stored changes so that an older jtfarm would misread it.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Sled(#[from] sled::Error),
    #[error("the data directory failed: {0}")]
    Io(#[from] std::io::Error),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("{} has format {found}, and this jtfarm reads format {FORMAT_VERSION}; upgrade jtfarm", path.display())]
    Format { path: PathBuf, found: u32 },
    #[error("there is no {0}")]
    NotFound(String),
    #[error("`{0}` is the start of more than one id; give more of it")]
    Ambiguous(String),
    #[error("{0}")]
    Refused(String),
    #[error("{} is in use by another jtfarm", .0.display())]
    InUse(PathBuf),
}

impl StoreError {
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io(error) | Self::Sled(sled::Error::Io(error)) if error.kind() == std::io::ErrorKind::StorageFull)
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

pub struct Store {
    directory: PathBuf,
    database: Database,
    volumes: Volumes,
    retention: Retention,
    /// Held from the first read of a change to its commit.
    writer: Mutex<Journal>,
    /// The plans that were last read, the newest last.
    plans: Mutex<VecDeque<(CampaignId, Arc<Plan>)>>,
    /// Held while a volume is filled, dropped or deleted, and taken before `writer`.
    filing: Mutex<()>,
    /// A backup holds this, so that no volume goes while it reads. Taken before `filing`.
    removal: RwLock<()>,
}

impl Store {
    pub fn open(directory: &Path, retention: Retention) -> Result<Self> {
        let database = Database::open(&directory.join("results"), 64 << 20)?;
        match database.get::<u32>(&Key::format())? {
            Some(FORMAT_VERSION) => {}
            Some(found) => return Err(StoreError::Format { path: directory.to_owned(), found }),
            None => database.commit(Writes::of(Key::format(), &FORMAT_VERSION))?,
        }
        let volumes = Volumes::new(directory.join("volumes"));
        let store = Self {
            directory: directory.to_owned(),
            database,
            volumes,
            retention,
            writer: Mutex::default(),
            plans: Mutex::default(),
            filing: Mutex::new(()),
            removal: RwLock::new(()),
        };
        store.recover_journal()?;
        store.finish_deletions()?;
        store.sweep_orphans()?;
        Ok(store)
    }

    /// The disk that results take. Artifacts are apart from them.
    pub fn result_bytes(&self) -> Result<u64> {
        Ok(self.database.sled.size_on_disk()?)
    }

    /// The space left on the data directory's file system.
    pub fn free_bytes(&self) -> Result<u64> {
        Ok(jtfarm_bundle::free_bytes(&self.directory)?)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of a store's lock panics")
}
