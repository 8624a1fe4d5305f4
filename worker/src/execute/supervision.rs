//! Runs processes under a keeper and within the worker's limits, and says what interfered with them.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::keeper::{Keeper, Reply, Request};
use crate::limits::{Exhaustion, Footprint, Resource, Shortage, Watch};
use crate::workspace::Sandbox;

/// Enough for a keeper's thread dumps and kills, unless a test keeps stopping it.
const KEEPER_PATIENCE: Duration = Duration::from_secs(240);
/// Slurm signals the processes of a job one after the other, and it may take this long to reach them all.
const SIGNAL_SPREAD: Duration = Duration::from_millis(500);
/// The signals with which one process ends another. Any other is a crash of jtreg's or the keeper's own.
const KILLS: [(Signal, &str); 4] =
    [(Signal::KILL, "SIGKILL"), (Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT"), (Signal::HUP, "SIGHUP")];

pub struct Supervision<'a> {
    context: &'a Context,
    keeper: Keeper,
    watch: Watch,
    /// When the keeper must have answered, once it has been asked to end the process.
    deadline: Option<tokio::time::Instant>,
    has_sent_kill: bool,
}

/// Why the way in which the processes ended is not their test's result.
#[derive(Clone)]
pub enum Interference {
    Exhaustion(Exhaustion),
    /// They may have caused a shortage, or only have shared in it.
    SharedShortage,
    /// They were stopped for another run, which has ended when this is cancelled.
    MadeRoom(CancellationToken),
    /// The keeper or jtreg had this signal.
    ParentKilled(&'static str),
    /// The worker had the signal too.
    JobEnded,
}

impl<'a> Supervision<'a> {
    pub fn begin(context: &'a Context, sandbox: &Sandbox) -> io::Result<Self> {
        Ok(Self::resume(context, sandbox, context.keepers.take()?))
    }

    /// Goes on with a keeper that [`Self::pause`] gave.
    pub fn resume(context: &'a Context, sandbox: &Sandbox, keeper: Keeper) -> Self {
        let watch = context.limits.watch(Footprint {
            keeper: keeper.pid,
            group: keeper.group.as_ref().map(|group| group.0.clone()),
            directories: vec![sandbox.directory.clone().into(), sandbox.temporary.clone().into()],
        });
        Self { context, keeper, watch, deadline: None, has_sent_kill: false }
    }

    /// The processes run the task's tests, so they leave cores and show their output if its campaign asks.
    pub fn run_tests_of(&mut self, task: &super::Task) {
        (self.keeper.allows_cores, self.keeper.live) = (task.ready.job.keep.cores, task.live.clone());
    }

    pub fn keeper_pid(&self) -> Pid {
        self.keeper.pid
    }

    pub async fn send(&mut self, request: &Request) -> io::Result<()> {
        let is_to_end = !matches!(request, Request::Run(_));
        self.deadline = is_to_end.then(|| tokio::time::Instant::now() + KEEPER_PATIENCE);
        self.keeper.send(request).await?;
        self.has_sent_kill = matches!(request, Request::Kill);
        Ok(())
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> io::Result<Reply> {
        loop {
            let deadline = self.deadline;
            let overdue = async move {
                tokio::time::sleep_until(deadline?).await;
                Some(())
            };
            tokio::select! {
                biased;
                () = self.watch.stopped(), if !self.has_sent_kill => self.send(&Request::Kill).await?,
                reply = self.keeper.receive() => return reply,
                Some(()) = overdue => return Err(io::Error::other("the jtfarm process that supervises the run does not answer")),
            }
        }
    }

    /// Returns if the processes are to be stopped for a shortage.
    pub async fn stopped(&mut self) {
        tokio::select! {
            () = self.watch.stopped() => {}
            never = self.keeper.forward_output() => never,
        }
    }

    /// Whether the processes may stay for another run. A shortage that failed this one may have only just begun.
    pub async fn may_stay(&self, has_passed: bool) -> bool {
        if has_passed { self.watch.shortage().is_none() } else { !self.is_stopped().await }
    }

    /// Leaves the processes alive, in place of a sweep.
    pub fn pause(mut self) -> Keeper {
        self.keeper.live = Default::default();
        self.keeper
    }

    /// Whether the processes have been stopped for a shortage, even for one that has only just begun.
    pub async fn is_stopped(&self) -> bool {
        self.context.limits.read_now().await;
        self.watch.shortage().is_some()
    }

    /// What something other than a run has used up since then.
    pub fn starved_since(&self, start: Instant) -> Option<Resource> {
        self.watch.starved_since(start)
    }

    /// Kills all that is left. `jtreg_exit` is the exit code of a jtreg that ended in the middle of its work.
    pub async fn sweep(&mut self, has_passed: bool, jtreg_exit: Option<i32>) -> Option<Interference> {
        // What failed a run is no longer to be seen after the sweep.
        if !has_passed {
            self.context.limits.read_now().await;
        }
        let shortage = self.watch.shortage();
        let signal = self.keeper.sweep().await.or(jtreg_exit.map(|code| code - 128));
        if let Some(shortage) = shortage {
            return Some(match shortage {
                Shortage::Caused(exhaustion) => Interference::Exhaustion(exhaustion),
                Shortage::Shared => Interference::SharedShortage,
                Shortage::MadeRoom(other) => Interference::MadeRoom(other),
            });
        }
        let (_, name) = KILLS.into_iter().find(|(kill, _)| Some(kill.as_raw()) == signal)?;
        let is_ending = job_is_ending(self.context).await;
        Some(if is_ending { Interference::JobEnded } else { Interference::ParentKilled(name) })
    }

    /// Call this after the sweep, and once the sandbox is gone: until then its files are known to be a run's.
    pub fn end(self) {
        drop(self.watch);
        self.context.keepers.put_back(self.keeper);
    }
}

/// Whether the worker has had a signal too, or gets one in a moment.
pub async fn job_is_ending(context: &Context) -> bool {
    tokio::time::timeout(SIGNAL_SPREAD, context.drain.cancelled()).await.is_ok()
}
