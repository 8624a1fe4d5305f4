//! A control group for each keeper, on a worker that has been given a cgroup v2 of its own.
//!
//! ```text
//! the given group     the administrator's limits
//!   worker            the worker's process
//!   runs              a little less than those limits, so that the worker can always act
//!     1234            a keeper and its run, with copies of the limits that a JVM sizes itself by
//! ```

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::process::Pid;

use super::cgroup::Cgroup;
use super::gauge::{Resource, process_capacity};

/// Before JDK 24, a JVM reads these only in its own group and not in those above it.
const READ_BY_JVMS: [&str; 4] = ["memory.max", "memory.swap.max", "memory.low", "pids.max"];

pub struct RunGroups {
    given: Cgroup,
    runs: Cgroup,
}

/// Removed when it is dropped.
pub struct RunGroup(pub Cgroup);

impl RunGroups {
    /// Moves the worker into a group of its own. `None` if it has not been given any to manage.
    pub fn take_over() -> Option<Self> {
        let given = Cgroup::own_and_above("memory").into_iter().next().filter(is_delegated)?;
        if has_processor_limits(&given) {
            tracing::info!(
                "runs get no control groups, since these would hide the worker's CPU limits from JVMs"
            );
            return None;
        }
        Self::make(given)
            .inspect(|_| tracing::info!("each run gets a control group"))
            .inspect_err(|error| tracing::warn!(%error, "runs get no control groups, and are only watched"))
            .ok()
    }

    fn make(given: Cgroup) -> io::Result<Self> {
        let memory = Cgroup::own_and_above("memory").iter().filter_map(Cgroup::memory_limit).min();
        let processes = process_capacity();
        let worker = child(&given, "worker")?;
        write(&worker, "cgroup.procs", std::process::id())?;
        // Not the CPU controller: it would share processors out by group, and `load=` would lose its force.
        write(&given, "cgroup.subtree_control", "+memory +pids")?;
        let runs = child(&given, "runs")?;
        write(&runs, "cgroup.subtree_control", "+memory +pids")?;
        write(&runs, "pids.max", processes - Resource::Processes.reserve(processes) / 4)?;
        if let Some(memory) = memory {
            // Above this a process is slowed down and not killed. Unlike `memory.max`, it sizes no heap.
            write(&runs, "memory.high", memory - Resource::Memory.reserve(memory) / 4)?;
        }
        Ok(Self { given, runs })
    }

    pub fn make_for(&self, keeper: Pid) -> io::Result<RunGroup> {
        let group = RunGroup(child(&self.runs, &keeper.as_raw_pid().to_string())?);
        for file in READ_BY_JVMS {
            if let Some(value) = self.given.read(file) {
                write(&group.0, file, value)?;
            }
        }
        write(&group.0, "cgroup.procs", keeper.as_raw_pid())?;
        Ok(group)
    }
}

impl RunGroup {
    /// Kernels before 5.14 cannot, and there the processes are found by their mark.
    pub fn kill(&self) {
        let _ = write(&self.0, "cgroup.kill", 1);
    }
}

impl Drop for RunGroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0.directory);
    }
}

/// A delegated group belongs to its user. All belong to root, so for root systemd's label decides.
fn is_delegated(group: &Cgroup) -> bool {
    let user = rustix::process::geteuid();
    let is_owned = group.directory.metadata().is_ok_and(|it| it.uid() == user.as_raw());
    let is_labelled = || rustix::fs::getxattr(&group.directory, "trusted.delegate", &mut [0u8; 1]).is_ok();
    let is_alone = group.read("cgroup.procs") == Some(format!("{}\n", std::process::id()));
    let controllers = group.read("cgroup.controllers").unwrap_or_default();
    let has = |wanted| controllers.split_whitespace().any(|it| it == wanted);
    is_owned && (!user.is_root() || is_labelled()) && is_alone && has("memory") && has("pids")
}

fn has_processor_limits(group: &Cgroup) -> bool {
    group.read("cpu.max").is_some_and(|quota| !quota.starts_with("max"))
        || group.number("cpu.weight").is_some_and(|weight| weight != 100)
}

fn child(parent: &Cgroup, name: &str) -> io::Result<Cgroup> {
    let directory = parent.directory.join(name);
    fs::create_dir_all(&directory)?;
    Ok(Cgroup { directory, is_v2: true })
}

fn write(group: &Cgroup, file: &str, value: impl ToString) -> io::Result<()> {
    let path = group.directory.join(file);
    fs::write(&path, value.to_string())
        .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
}
