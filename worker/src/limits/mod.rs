//! Keeps one run from taking all of the worker's memory, processes or disk.
//!
//! Runs have no fixed allowance. One thread reads how much the worker has left, which costs the same for
//! any number of runs, and measures the runs only when something is short. `docs/limits.md` has the rules.

mod blame;
mod cgroup;
mod gauge;
mod run_groups;
mod usage;
mod watcher;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub use self::cgroup::Cgroup;
use self::gauge::Gauge;
pub use self::gauge::Resource;
pub use self::run_groups::{RunGroup, RunGroups};
pub use self::usage::Footprint;
use self::watcher::Watcher;

/// A run's files and processes may take this long to go, after it has been stopped.
const AFTERMATH: Duration = Duration::from_secs(5);

pub struct Limits {
    messages: mpsc::Sender<Message>,
}

enum Message {
    Watch(Arc<Run>),
    /// Answered after the next reading, with when a run was last stopped.
    Read(oneshot::Sender<Option<Instant>>),
}

/// Why a run was stopped.
#[derive(Clone)]
pub enum Shortage {
    Caused(Exhaustion),
    /// It may have been the cause.
    Shared,
    /// For another run, which has ended when this is cancelled.
    MadeRoom(CancellationToken),
}

#[derive(Clone, Copy)]
pub struct Exhaustion {
    pub resource: Resource,
    pub held: u64,
    pub capacity: u64,
}

struct Run {
    footprint: Footprint,
    findings: Mutex<Findings>,
    stopped: CancellationToken,
    ended: CancellationToken,
}

#[derive(Default)]
struct Findings {
    shortage: Option<Shortage>,
    /// The last time that something other than a run had used a resource up.
    starved: Option<(Resource, Instant)>,
}

/// A run is watched as long as this lives, which should be until its processes and files are gone.
pub struct Watch(Arc<Run>);

impl Limits {
    /// `directories` are those that runs write under.
    pub fn start(directories: &[&Path]) -> io::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let watcher = Watcher::new(Gauge::all(directories));
        // A thread of its own, since none can be started once a run has taken them all.
        std::thread::Builder::new().name("jt-limits".to_owned()).spawn(move || watcher.run(&inbox))?;
        Ok(Self { messages })
    }

    pub fn watch(&self, footprint: Footprint) -> Watch {
        let (stopped, ended) = (CancellationToken::new(), CancellationToken::new());
        let run = Arc::new(Run { footprint, findings: Mutex::default(), stopped, ended });
        let _ = self.messages.send(Message::Watch(run.clone()));
        Watch(run)
    }

    /// Waits for a fresh reading, since something can fail of a shortage that began after the last one.
    ///
    /// True if any run has just been stopped.
    pub async fn read_now(&self) -> bool {
        let (done, read) = oneshot::channel();
        let _ = self.messages.send(Message::Read(done));
        read.await.ok().flatten().is_some_and(|stop| stop.elapsed() < AFTERMATH)
    }
}

impl Run {
    fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock().expect("no holder of the lock panics")
    }
}

impl Watch {
    /// Returns if the run is stopped.
    pub async fn stopped(&self) {
        self.0.stopped.cancelled().await;
    }

    pub fn shortage(&self) -> Option<Shortage> {
        self.0.findings().shortage.clone()
    }

    pub fn starved_since(&self, start: Instant) -> Option<Resource> {
        self.0.findings().starved.filter(|(_, when)| *when >= start).map(|(resource, _)| resource)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _not_being_stopped = self.0.findings();
        self.0.ended.cancel();
    }
}
