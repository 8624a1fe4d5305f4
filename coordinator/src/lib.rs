//! The coordinator: gRPC services and the dashboard, around the scheduler and the store.
//!
//! One thread owns the scheduler and commits its changes; no order or acknowledgement leaves before
//! that commit is on disk. Reads go straight to the store.

mod access;
mod backup;
mod baselines;
mod classes;
mod damage;
mod dispatcher;
mod failing_since;
mod failure_output;
mod housekeeping;
mod identity;
mod references;
mod regroup;
mod rendering;
mod reproduction;
mod retention;
mod server;
mod services;
mod sessions;
pub mod web;
mod webhook;

use std::path::Path;
use std::sync::{Arc, Mutex};

use jtfarm_bundle::Shelf;
use jtfarm_store::{Retention, Store};

pub use crate::backup::restore;
pub use crate::damage::{Repaired, repair, verify};
use crate::dispatcher::Dispatcher;
pub use crate::identity::{Identity, init};
pub use crate::retention::read_retention;
pub use crate::server::Listener;
pub use jtfarm_scheduler::Policy;
pub use jtfarm_store::{Repair, Source};

/// The directory of packs, in a farm's and in a backup.
const BUNDLES: &str = "bundles";

#[derive(Clone)]
pub struct Options {
    pub policy: Policy,
    pub retention: Retention,
    /// With less free disk than this, nothing more is stored and work pauses.
    pub free_space_floor: u64,
    /// How long files that nothing needs are kept, so that the next campaign need not send them.
    pub keep_unused_bundles: std::time::Duration,
    /// A URL that is told of each campaign's end and each new signature.
    pub webhook: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            retention: Retention::default(),
            free_space_floor: 256 << 20,
            keep_unused_bundles: std::time::Duration::from_secs(24 * 3600),
            webhook: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CoordinatorError {
    #[error(transparent)]
    Store(#[from] jtfarm_store::StoreError),
    #[error(transparent)]
    Bundle(#[from] jtfarm_bundle::BundleError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("cannot make the farm's certificates: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("the server failed")]
    Transport(#[from] tonic::transport::Error),
    #[error(transparent)]
    Stopped(Arc<jtfarm_store::StoreError>),
    #[error("{0}")]
    Setup(String),
}

impl CoordinatorError {
    /// Whether the coordinator could be started again once there is room.
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Store(error) => error.is_disk_full(),
            Self::Stopped(error) => error.is_disk_full(),
            _ => false,
        }
    }
}

/// What the services share.
#[derive(Clone)]
pub struct Coordinator {
    store: Arc<Store>,
    shelf: Arc<Shelf>,
    classes: Arc<classes::SharedClasses>,
    dispatcher: Dispatcher,
    /// A local farm has none.
    identity: Option<Arc<Identity>>,
    options: Arc<Options>,
    directory: Arc<Path>,
    /// Held while bundles are removed, and by a backup.
    sweeping: Arc<Mutex<()>>,
    /// Held while an automatic backup is taken.
    backing_up: Arc<Mutex<()>>,
}

impl Coordinator {
    pub fn open(
        directory: &Path,
        identity: Option<Identity>,
        options: Options,
    ) -> Result<Self, CoordinatorError> {
        let store = Arc::new(Store::open(directory, options.retention)?);
        identity::check_files(directory, &store)?;
        let shelf = Arc::new(Shelf::open(&directory.join(BUNDLES))?);
        let dispatcher = Dispatcher::start(store.clone(), &options)?;
        Ok(Self {
            store,
            shelf,
            classes: classes::SharedClasses::new(directory.join("classes"), classes::MAX_TOTAL_BYTES).into(),
            dispatcher,
            identity: identity.map(Arc::new),
            options: options.into(),
            directory: directory.into(),
            sweeping: Arc::default(),
            backing_up: Arc::default(),
        })
    }

    /// Whether stopping now would cut nothing short.
    pub async fn is_idle(&self) -> bool {
        !self.is_busy().await && self.backing_up.try_lock().is_ok()
    }

    /// Whether any campaign needs anything done.
    pub(crate) async fn is_busy(&self) -> bool {
        self.dispatcher.ask(|farm| Ok(!farm.scheduler.is_idle())).await.unwrap_or(false)
    }

    pub(crate) async fn workers(&self) -> Result<Vec<jtfarm_model::WorkerStatus>, tonic::Status> {
        let mut workers: Vec<_> =
            self.dispatcher.ask(|farm| Ok(farm.scheduler.workers().collect::<Vec<_>>())).await?;
        workers.sort_unstable_by(|a, b| a.record.machine.name.cmp(&b.record.machine.name));
        Ok(workers)
    }

    /// Whether a worker has connected, so that a campaign would be served.
    pub async fn has_worker(&self) -> bool {
        self.workers().await.is_ok_and(|workers| workers.iter().any(|worker| worker.connected))
    }
}
