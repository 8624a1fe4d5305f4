//! Stops threads and processes of a run from outside, as an unlucky scheduler would.
//!
//! A signal stops a whole process, so a single thread is stopped by tracing it. Any user may trace the
//! processes that descend from theirs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jtfarm_model::{Stall, StallTarget, ThreadPattern};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::observation::kind_of_thread;
use crate::tasks::{Task, TaskKind, Tasks};

const LOOK_INTERVAL: Duration = Duration::from_millis(4);

/// Watches a run's tasks and stalls them, until it is finished or dropped.
pub struct Staller {
    stop: Sender<()>,
    thread: JoinHandle<Watched>,
}

#[derive(Default)]
pub struct Watched {
    /// The indexes of the stalls that have stopped something.
    pub effective: BTreeSet<usize>,
    /// Each kind of thread, with the longest that one has lived, in milliseconds.
    pub threads: BTreeMap<ThreadPattern, u32>,
    pub children: u32,
}

/// One task that is to be stopped for one stall, or is stopped.
struct Hold {
    stall: usize,
    task: Task,
    /// `None` until it has begun.
    until: Option<Instant>,
    /// A signal that the thread was about to handle when it stopped. HotSpot relies on getting each one.
    signal: Option<Signal>,
}

impl Staller {
    /// `root` is the process that starts the test's JVMs. Only its descendants are touched.
    pub fn start(root: i32, stalls: Vec<Stall>) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let watch = move || {
            let mut watch = Watch { tasks: Tasks::below(root), stalls, ..Watch::default() };
            while stopped.recv_timeout(LOOK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watch.step();
            }
            watch.holds.iter().filter(|hold| hold.until.is_some()).for_each(|hold| _ = hold.release());
            watch.watched
        };
        // When this thread ends, the kernel lets go of whatever it still traces.
        Ok(Self { stop, thread: thread::Builder::new().name("jt-stall".to_owned()).spawn(watch)? })
    }

    pub fn finish(self) -> Watched {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

#[derive(Default)]
struct Watch {
    tasks: Tasks,
    stalls: Vec<Stall>,
    /// The ids of the tasks that have matched each stall.
    matched: BTreeMap<usize, HashSet<i32>>,
    holds: Vec<Hold>,
    watched: Watched,
}

impl Watch {
    fn step(&mut self) {
        for task in self.tasks.look() {
            self.watched.children += u32::from(task.kind == TaskKind::Child);
            self.plan_holds(&task);
        }
        let now = Instant::now();
        if self.stalls.is_empty() {
            self.note_lifetimes(now);
        }
        self.holds.retain_mut(|hold| match hold.until {
            Some(until) => {
                !hold.has_ended() && (now < until || self.tasks.is_alive(&hold.task) && !hold.release())
            }
            None if !self.tasks.is_alive(&hold.task) => false,
            None => {
                let Stall { millis, after_millis, .. } = self.stalls[hold.stall];
                if now < hold.task.first_seen + Duration::from_millis(after_millis.into()) {
                    return true;
                }
                hold.until = Some(now + Duration::from_millis(millis.into()));
                let has_begun = hold.begin().is_ok();
                self.watched.effective.extend(has_begun.then_some(hold.stall));
                has_begun
            }
        });
    }

    fn plan_holds(&mut self, task: &Task) {
        for (index, stall) in self.stalls.iter().enumerate() {
            let is_target = match (&stall.target, &task.kind) {
                (StallTarget::Children, TaskKind::Child) => true,
                // The first thread of a JVM's process only waits for the others.
                (StallTarget::Threads(pattern), TaskKind::Thread { name }) => {
                    task.id != task.process && pattern.matches(name)
                }
                _ => false,
            };
            let matched = self.matched.entry(index).or_default();
            if is_target
                && matched.insert(task.id)
                && stall.hits.is_none_or(|it| it.contains(matched.len() as u32))
            {
                self.holds.push(Hold { stall: index, task: task.clone(), until: None, signal: None });
            }
        }
    }

    fn note_lifetimes(&mut self, now: Instant) {
        for task in self.tasks.threads().filter(|task| task.id != task.process) {
            if let TaskKind::Thread { name } = &task.kind {
                let longest = self.watched.threads.entry(kind_of_thread(name)).or_default();
                *longest = (*longest).max((now - task.first_seen).as_millis() as u32);
            }
        }
    }
}

impl Hold {
    fn id(&self) -> Pid {
        Pid::from_raw(self.task.id)
    }

    fn begin(&self) -> nix::Result<()> {
        if !Path::new(&format!("/proc/{}/task/{}", self.task.process, self.task.id)).exists() {
            return Err(nix::Error::ESRCH);
        }
        if self.task.kind == TaskKind::Child {
            return kill(self.id(), Signal::SIGSTOP);
        }
        ptrace::seize(self.id(), ptrace::Options::empty())?;
        ptrace::interrupt(self.id())
    }

    /// A process cannot exit until the end of its traced threads has been waited for, which this does.
    fn has_ended(&mut self) -> bool {
        if self.task.kind == TaskKind::Child {
            return false;
        }
        match waitpid(self.id(), Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) {
            Ok(WaitStatus::Stopped(_, signal)) => self.signal = Some(signal),
            Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) | Err(nix::Error::ECHILD) => return true,
            _ => {}
        }
        false
    }

    /// False if the thread has yet to stop, and so cannot be let go.
    fn release(&self) -> bool {
        match self.task.kind {
            TaskKind::Child => kill(self.id(), Signal::SIGCONT).is_ok(),
            TaskKind::Thread { .. } => ptrace::detach(self.id(), self.signal).is_ok(),
        }
    }
}
