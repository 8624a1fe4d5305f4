//! Campaigns, results and artifacts in sled.
//!
//! A commit is atomic, and is on disk when it returns. Results are checked whenever they are opened, and
//! damaged ones are refused. This crate decides nothing about scheduling and knows nothing of the network.

mod artifacts;
mod automatic_backups;
mod backup;
mod blocks;
mod campaigns;
mod checked_file;
mod commit;
mod database;
mod directory;
mod disk;
mod error;
mod evidence;
mod failures;
mod format_1;
mod history;
mod hosts;
mod journal;
mod outbox;
mod repair;
mod reports;
mod rows;
mod rules;
mod sled_files;
mod store;
mod strategies;
mod table;
mod tables;
mod tokens;

use std::sync::{Mutex, MutexGuard};

pub use artifacts::{ArtifactReader, DamagedFile, Retention, Upload};
pub use backup::Import;
pub use checked_file::write_durably;
pub use error::{Result, StoreError, repair_command};
pub use evidence::Stored;
pub use outbox::Event;
pub use repair::{Repair, Source, repair};
pub use store::Store;

/// Raised whenever what is stored changes so that an older jtfarm would misread it.
pub const FORMAT_VERSION: u32 = 2;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of a store's lock panics")
}
