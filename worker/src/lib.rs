//! A worker: takes leases, runs tests under jtreg or by replay, and sends back results and evidence.
//!
//! The `worker-core` crate decides, and the driver here performs. Each task of runs goes to an executor, and
//! each process runs under a keeper that leaves nothing of it behind.

mod cache;
mod compile;
mod conditions;
mod context;
mod copies;
mod driver;
mod execute;
mod fetch;
mod flags;
mod jobs;
mod jtreg_plugins;
pub mod keeper;
mod limits;
mod link;
mod live;
pub mod machine;
mod plain_paths;
mod requires;
mod spool;
mod upload;
mod workspace;

use std::path::PathBuf;

use jtfarm_bundle::Checkouts;
use jtfarm_model::Machine;
use jtfarm_proto::Connection;
use jtfarm_worker_core::{Config, Now, Worker};
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::context::Context;
use crate::driver::Driver;
pub use crate::fetch::{FetchError, fetch_bundles, with_local_paths};
pub use crate::jtreg_plugins::compile_observer;
pub use crate::plain_paths::plain_directory;
use crate::spool::Spool;
use crate::workspace::{FULL_DISK_BYTES, Workspace};

pub struct Options {
    pub directory: PathBuf,
    pub machine: Machine,
    /// The disk that bundles may take, beyond those in use.
    pub cache_bytes: u64,
    /// With less free disk than this, no run starts.
    pub free_space_floor: u64,
    /// It stops when it has had nothing to do for this long.
    pub idle_limit: Option<std::time::Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("the coordinator refused this worker: {0}")]
    Refused(String),
    #[error("another worker is using {}; give each its own --data-dir", .0.display())]
    DirectoryInUse(PathBuf),
    #[error("the worker's directory failed: {0}")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Bundle(#[from] jtfarm_bundle::BundleError),
}

/// Works until `drain` is cancelled and the runs that have started are reported.
///
/// The running program must pass [`keeper::ARGUMENT`] on to [`keeper::main`].
pub async fn work(
    connection: Connection,
    options: Options,
    drain: CancellationToken,
) -> Result<(), WorkerError> {
    let Options { directory, machine, cache_bytes, free_space_floor, idle_limit } = options;
    let free_space_floor = free_space_floor.max(FULL_DISK_BYTES);
    let workspace = Workspace::open(&directory)?;
    let staging = workspace.root.join("spool");
    let (spool, spooled) = Spool::open(&staging)?;
    let context = Context {
        cache: Cache::new(workspace.root.join("compiled"), cache_bytes, connection.clone()),
        checkouts: Checkouts::open(&workspace.bundles(), cache_bytes, free_space_floor)?.into(),
        limits: limits::Limits::start(&workspace.directories())?,
        probes: requires::Probes::new(&machine),
        keepers: Default::default(),
        idle_agents: Default::default(),
        conditions: Default::default(),
        staging,
        workspace,
        drain,
    };
    let core = Worker::new(Config { machine, free_space_floor, idle_limit }, spooled, Now::ZERO);
    Driver::run(core, connection, context, spool).await
}
