//! Finds the processes of a run in `/proc`.

use std::collections::{HashMap, HashSet};
use std::io;

use procfs::process::{LimitValue, Process, Stat};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use uuid::Uuid;

/// The machine's processes at about one moment.
pub(crate) struct ProcessTable {
    by_parent: HashMap<i32, Vec<Stat>>,
}

impl ProcessTable {
    pub fn read() -> Self {
        Self::of(pids())
    }

    pub fn of(pids: impl IntoIterator<Item = i32>) -> Self {
        let mut by_parent: HashMap<i32, Vec<Stat>> = HashMap::new();
        for stat in pids.into_iter().filter_map(|pid| Process::new(pid).ok()?.stat().ok()) {
            by_parent.entry(stat.ppid).or_default().push(stat);
        }
        Self { by_parent }
    }

    pub fn children(&self, parent: i32) -> &[Stat] {
        self.by_parent.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// Parents come before their children.
    pub fn descendants(&self, ancestor: i32) -> Vec<&Stat> {
        let mut found: Vec<&Stat> = self.children(ancestor).iter().collect();
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            // The table is not read in an instant, so a number that was used again could close a circle.
            found.extend(self.children(parent.pid).iter().filter(|child| child.pid != ancestor));
            next += 1;
        }
        found
    }
}

/// Unlike `procfs::process::all_processes`, this opens none of them.
pub(crate) fn pids() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A process that has gone meanwhile is no error.
pub(crate) fn signal(pid: i32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

/// Kills all that `find` gives. They are stopped first, since the rest of a fork bomb would take the
/// place of each one that died.
pub(crate) fn kill_all(find: impl Fn() -> Vec<i32>) -> Vec<i32> {
    /// A process of another user cannot be stopped, and may go on forking.
    const MOST_ROUNDS: usize = 20;
    let mut stopped = HashSet::new();
    for _ in 0..MOST_ROUNDS {
        let new: Vec<i32> = find().into_iter().filter(|&pid| stopped.insert(pid)).collect();
        if new.is_empty() {
            break;
        }
        new.into_iter().for_each(|pid| signal(pid, Signal::STOP));
    }
    stopped.iter().for_each(|&pid| signal(pid, Signal::KILL));
    stopped.into_iter().collect()
}

/// A number that all of a keeper's descendants inherit, so that they are found even without it.
///
/// It is their limit on file locks, which Linux does not enforce.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark(pub u32);

impl Mark {
    /// Above any limit that someone would set, and below what a 32-bit process takes for none.
    pub fn random() -> Self {
        Self(1 << 30 | Uuid::new_v4().as_fields().0 >> 2)
    }

    pub fn put_on_this_process(self) -> io::Result<()> {
        let limit = Rlimit { current: Some(self.0.into()), ..rustix::process::getrlimit(Resource::Locks) };
        Ok(rustix::process::setrlimit(Resource::Locks, limit)?)
    }

    /// The other processes that have it and still run.
    pub fn bearers(self) -> Vec<Stat> {
        let bearer = |pid| {
            let process = Process::new(pid).ok()?;
            let limit = process.limits().ok()?.max_file_locks.soft_limit;
            let is_marked = matches!(limit, LimitValue::Value(locks) if locks == u64::from(self.0));
            // A process whose first thread has ended is shown as a zombie while the others run.
            is_marked.then(|| process.stat().ok())?.filter(|it| it.state != 'Z' || it.num_threads > 1)
        };
        pids().filter(|&pid| pid as u32 != std::process::id()).filter_map(bearer).collect()
    }
}
