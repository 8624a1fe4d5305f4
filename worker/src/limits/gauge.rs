//! How much memory, how many processes and how much disk the worker has left.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use itertools::Itertools;
use procfs::sys::kernel;
use procfs::{Current, LoadAverage, Meminfo};

use super::cgroup::Cgroup;
use crate::keeper::processes;
use crate::machine;
use crate::workspace::FULL_DISK_BYTES;

/// The kernel does not use the lowest process numbers a second time.
const RESERVED_PIDS: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Memory,
    /// Each thread counts as one.
    Processes,
    Disk {
        device: u64,
    },
    Inodes {
        device: u64,
    },
}

impl Resource {
    /// With less than this left of `capacity`, the worker is short of it.
    pub fn reserve(self, capacity: u64) -> u64 {
        let (least, most) = match self {
            Self::Memory => (128 << 20, 1 << 30),
            Self::Processes => (64, 1024),
            Self::Disk { .. } => (2 * FULL_DISK_BYTES, 2 * FULL_DISK_BYTES),
            Self::Inodes { .. } => (1024, 4096),
        };
        (capacity / 16).clamp(least, most).min(capacity / 4)
    }

    /// About the most that a run can take in a second.
    fn fastest_use(self) -> u64 {
        match self {
            Self::Memory => 16 << 30,
            Self::Processes => 20_000,
            Self::Disk { .. } => 4 << 30,
            Self::Inodes { .. } => 100_000,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Processes => "processes and threads",
            Self::Disk { .. } => "disk space",
            Self::Inodes { .. } => "inodes",
        }
    }

    pub fn amount(self, amount: u64) -> String {
        match self {
            Self::Memory | Self::Disk { .. } => ByteSize(amount).to_string(),
            Self::Processes | Self::Inodes { .. } => amount.to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub resource: Resource,
    pub capacity: u64,
    pub left: u64,
}

impl Level {
    pub fn reserve(&self) -> u64 {
        self.resource.reserve(self.capacity)
    }

    pub fn is_short(&self) -> bool {
        self.left < self.reserve()
    }

    /// So little is left that any run may have been refused some.
    pub fn is_exhausted(&self) -> bool {
        self.left < self.reserve() / 2
    }

    /// The soonest that it could be exhausted.
    pub fn time_left(&self) -> Duration {
        let spare = self.left.saturating_sub(self.reserve() / 2);
        Duration::from_secs_f64(spare as f64 / self.resource.fastest_use() as f64)
    }
}

/// One limit that the worker is under.
#[derive(Debug)]
pub enum Gauge {
    MachineMemory,
    GroupMemory(Cgroup),
    /// What a Slurm job was given, where no control group holds it to that.
    AllocatedMemory(u64),
    MachineProcesses(u64),
    GroupProcesses(Cgroup),
    /// `ulimit -u`, which does not hold for root.
    UserProcesses(u64),
    Disk {
        path: PathBuf,
        device: u64,
    },
    Inodes {
        path: PathBuf,
        device: u64,
    },
}

impl Gauge {
    /// `directories` are those that runs write under.
    pub fn all(directories: &[&Path]) -> Vec<Self> {
        let mut gauges = vec![Self::MachineMemory];
        let mut groups = Cgroup::own_and_above("memory");
        groups.retain(|group| group.memory_limit().is_some());
        let is_enforced = |bytes: &u64| groups.iter().any(|group| group.memory_limit() <= Some(*bytes));
        gauges.extend(
            machine::allocated_memory_bytes().filter(|it| !is_enforced(it)).map(Self::AllocatedMemory),
        );
        gauges.extend(groups.into_iter().map(Self::GroupMemory));

        gauges.extend(Self::of_processes());

        let devices =
            directories.iter().filter_map(|path| Some((path.to_path_buf(), path.metadata().ok()?.dev())));
        for (path, device) in devices.unique_by(|(_, device)| *device) {
            gauges.extend([Self::Disk { path: path.clone(), device }, Self::Inodes { path, device }]);
        }
        gauges
    }

    fn of_processes() -> Vec<Self> {
        let numbers = kernel::pid_max().map(|most| (most as u64).saturating_sub(RESERVED_PIDS));
        let of_machine = numbers.into_iter().chain(kernel::threads_max().map(u64::from)).min();
        let of_user = rustix::process::getrlimit(rustix::process::Resource::Nproc).current;
        let groups = Cgroup::own_and_above("pids").into_iter().filter(|it| it.number("pids.max").is_some());
        let mut gauges: Vec<Self> = groups.map(Self::GroupProcesses).collect();
        gauges.extend(of_machine.map(Self::MachineProcesses));
        gauges.extend(of_user.filter(|_| !rustix::process::getuid().is_root()).map(Self::UserProcesses));
        gauges
    }

    /// `None` if there is no such limit now. `memory_of_runs` is slow, and only one kind calls it.
    pub fn read(&self, memory_of_runs: impl FnOnce() -> u64) -> Option<Level> {
        let (resource, capacity, left) = match self {
            Self::MachineMemory => {
                let memory = Meminfo::current().ok()?;
                (Resource::Memory, memory.mem_total, memory.mem_available? + memory.swap_free)
            }
            Self::GroupMemory(group) => {
                let limit = group.memory_limit()?;
                let swap = Meminfo::current().ok()?.swap_free.min(group.swap_left().unwrap_or(u64::MAX));
                (Resource::Memory, limit, limit.saturating_sub(group.memory_in_use()?) + swap)
            }
            Self::AllocatedMemory(limit) => {
                (Resource::Memory, *limit, limit.saturating_sub(memory_of_runs()))
            }
            Self::MachineProcesses(limit) => {
                (Resource::Processes, *limit, limit.saturating_sub(all_threads()?))
            }
            Self::GroupProcesses(group) => {
                let limit = group.number("pids.max")?;
                (Resource::Processes, limit, limit.saturating_sub(group.number("pids.current")?))
            }
            Self::UserProcesses(limit) => {
                // While the whole machine has far fewer, the user's own need not be counted.
                let used = all_threads().filter(|all| *all < limit / 2).unwrap_or_else(threads_of_user);
                (Resource::Processes, *limit, limit.saturating_sub(used))
            }
            Self::Disk { path, device } => {
                let disk = rustix::fs::statvfs(path).ok()?;
                let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
                (Resource::Disk { device: *device }, bytes(disk.f_blocks), bytes(disk.f_bavail))
            }
            Self::Inodes { path, device } => {
                let disk = rustix::fs::statvfs(path).ok()?;
                (Resource::Inodes { device: *device }, disk.f_files, disk.f_favail)
            }
        };
        // A file system without a fixed size, or a fixed number of inodes, says that it has none.
        (capacity > 0).then_some(Level { resource, capacity, left })
    }
}

/// The most processes and threads that the worker and its runs can have.
pub fn process_capacity() -> u64 {
    let levels = Gauge::of_processes().into_iter().filter_map(|gauge| gauge.read(|| 0));
    levels.map(|level| level.capacity).min().unwrap_or(u64::MAX)
}

fn all_threads() -> Option<u64> {
    LoadAverage::current().ok().map(|load| load.max.into())
}

/// A `task` directory has a link for each thread, and two of its own. That takes one call for each process.
fn threads_of_user() -> u64 {
    let user = rustix::process::getuid().as_raw();
    let directories = processes::pids().filter_map(|pid| fs::metadata(format!("/proc/{pid}/task")).ok());
    directories.filter(|it| it.uid() == user).map(|it| it.nlink().saturating_sub(2)).sum()
}
