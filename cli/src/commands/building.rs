//! The build of a revision, in the background.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Result;
use jtfarm_revisions::BuildFailure;
use tokio::task::JoinHandle;

use crate::plan::revisions::{Revision, RevisionFiles, Revisions};

pub type BuildResult = Result<RevisionFiles, BuildFailure>;

pub struct Build {
    pub began: Instant,
    /// Its JDK is not kept, so it loads the machine.
    pub compiles: bool,
    stop: Arc<AtomicBool>,
    task: JoinHandle<Result<BuildResult>>,
}

impl Build {
    /// The arguments are those of [`Revisions::files`].
    pub fn begin(revisions: &Arc<Revisions>, sources: [&Revision; 2], is_needed: bool) -> Self {
        let compiles = !revisions.builder.is_kept(&sources[0].inputs);
        let stop = Arc::new(AtomicBool::new(false));
        let (revisions, sources, stopped) = (revisions.clone(), sources.map(Revision::clone), stop.clone());
        let task =
            tokio::task::spawn_blocking(move || revisions.files(sources.each_ref(), is_needed, &stopped));
        Self { began: Instant::now(), compiles, stop, task }
    }

    /// The future may be dropped and asked for again, until it has given its result.
    pub async fn result(&mut self) -> Result<BuildResult> {
        (&mut self.task).await?
    }

    /// Returns once its processes have gone.
    pub async fn abandon(mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.result().await;
    }
}

pub fn describe_failure(BuildFailure { log, error, .. }: &BuildFailure) -> String {
    format!("does not build: {error}. Its log is {}", log.display())
}
