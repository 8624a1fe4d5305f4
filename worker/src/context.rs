//! What all of a worker's tasks share.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use jtfarm_bundle::Checkouts;
use jtfarm_model::{Digest, WorkerFault};
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::conditions::InForce;
use crate::execute::IdleAgents;
use crate::keeper::Keepers;
use crate::limits::Limits;
use crate::requires::Probes;
use crate::workspace::Workspace;

pub struct Context {
    pub workspace: Workspace,
    pub keepers: Keepers,
    pub idle_agents: IdleAgents,
    pub limits: Limits,
    pub cache: Cache,
    pub probes: Probes,
    pub checkouts: Arc<Checkouts>,
    pub conditions: InForce,
    /// Where evidence is gathered, on the spool's file system.
    pub staging: PathBuf,
    /// Cancelled once the worker has been told to stop.
    pub drain: CancellationToken,
}

impl Context {
    /// Whether the worker can write where it must. This blocks.
    pub fn check_directories(&self) -> Result<(), WorkerFault> {
        let fault = |error| WorkerFault::new(format!("its directory cannot be written: {error}"));
        self.workspace.sandbox().map_err(fault)?;
        std::fs::create_dir_all(&self.staging)
            .and_then(|()| tempfile::tempdir_in(&self.staging))
            .map_err(fault)?;
        Ok(())
    }

    /// Removes cached bundles other than `keep`, and then cached classes, until the disk is no longer low.
    pub fn make_room(&self, keep: &HashSet<Digest>) {
        if let Err(error) = self.checkouts.make_room(0, keep) {
            tracing::warn!(%error, "cannot trim the bundle cache");
        }
        if self.checkouts.room().is_ok_and(|room| room == 0) {
            self.cache.trim(0);
        }
    }
}

/// Runs file work on a thread that may block.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this task too.
        Err(_) => std::future::pending().await,
    }
}
