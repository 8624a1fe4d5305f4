//! Agent JVMs that wait, with their work directories, for the next test of their pass.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::work_directory::WorkDirectory;
use crate::context::{Context, blocking};
use crate::execute::Task;
use crate::execute::supervision::Supervision;
use crate::jobs::ReadyJob;
use crate::keeper::Keeper;

/// jtreg keeps an idle agent for as long.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// On a worker that has nothing to do, a pass is over unless its next lease comes within this time.
const LEASE_GAP: Duration = Duration::from_secs(1);

/// The one that has waited longest comes first.
#[derive(Default)]
pub struct IdleAgents(Mutex<Vec<Idle>>);

struct Idle {
    job: Weak<ReadyJob>,
    /// The ordinal of the runs that it serves. They have the same seed, which is in the agents' commands.
    pass: u32,
    since: Instant,
    keeper: Keeper,
    directory: WorkDirectory,
}

impl IdleAgents {
    fn all(&self) -> MutexGuard<'_, Vec<Idle>> {
        self.0.lock().expect("no holder of the lock panics")
    }

    pub(super) fn put(&self, task: &Task, keeper: Keeper, directory: WorkDirectory) {
        let (job, pass) = (Arc::downgrade(&task.ready), task.assignment.runs[0].run.ordinal);
        self.all().push(Idle { job, pass, since: Instant::now(), keeper, directory });
    }

    /// Those that the task's run can follow in, if it `may_share`. Otherwise it closes others, to make room for
    /// the run's own, so that there are never more work directories with agents than slots.
    pub(super) async fn take(&self, task: &Task, may_share: bool) -> Option<(Keeper, WorkDirectory)> {
        let (job, pass) = (Arc::downgrade(&task.ready), task.assignment.runs[0].run.ordinal);
        let oldest = {
            let mut all = self.all();
            match all.iter().rposition(|idle| may_share && idle.job.ptr_eq(&job) && idle.pass == pass) {
                Some(index) => return Some(all.remove(index)).map(|idle| (idle.keeper, idle.directory)),
                None => (!all.is_empty()).then(|| all.remove(0)),
            }
        };
        oldest?.close(&task.context).await;
        None
    }

    /// What a test has left in an agent, such as an open port, must be gone before the same test runs again.
    pub async fn make_way_for(&self, task: &Task) {
        let is_run_again = |test: &str| task.assignment.runs.iter().any(|run| run.cell.test.name == test);
        let is_in_the_way =
            |idle: &Idle| task.assignment.has_whole_worker || idle.directory.users.tests().any(is_run_again);
        self.close_where(&task.context, is_in_the_way).await;
    }

    pub async fn close_expired(&self, context: &Context, has_tasks: bool) {
        let limit = if has_tasks { IDLE_LIMIT } else { LEASE_GAP };
        self.close_where(context, |idle| idle.since.elapsed() > limit).await;
    }

    pub async fn close_all(&self, context: &Context) {
        self.close_where(context, |_| true).await;
    }

    async fn close_where(&self, context: &Context, is_to_close: impl Fn(&Idle) -> bool) {
        let closing: Vec<Idle> = self.all().extract_if(.., |idle| is_to_close(idle)).collect();
        futures_util::future::join_all(closing.into_iter().map(|idle| idle.close(context))).await;
    }
}

impl Idle {
    async fn close(self, context: &Context) {
        let Self { keeper, mut directory, .. } = self;
        let mut supervision = Supervision::resume(context, &directory.sandbox, keeper);
        directory.agents.close(&mut supervision).await;
        supervision.sweep(true, None).await;
        blocking(move || drop(directory)).await;
        supervision.end();
    }
}
