//! How much of a resource one run holds.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::{FDPermissions, Process, Stat};
use rustix::process::Pid;
use walkdir::WalkDir;

use super::cgroup::Cgroup;
use super::gauge::Resource;
use crate::keeper::processes::ProcessTable;

const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
/// The unit of a file's `blocks`.
const BLOCK_BYTES: u64 = 512;

/// Where a run's processes and files are.
pub struct Footprint {
    pub keeper: Pid,
    pub group: Option<Cgroup>,
    pub directories: Vec<PathBuf>,
}

/// The bytes that each file takes, by its device and inode.
type Files = HashMap<(u64, u64), u64>;

impl Footprint {
    pub fn usage(&self, resource: Resource, table: &ProcessTable) -> u64 {
        let processes = table.descendants(self.keeper.as_raw_pid());
        let files_on = |device| {
            let files = self.files(&processes, |path| path.metadata().is_ok_and(|it| it.dev() == device));
            files.into_values()
        };
        match resource {
            Resource::Memory => self.memory_of_group().unwrap_or_else(|| self.memory_of(&processes)),
            Resource::Processes => {
                let of_group = self.group.as_ref().and_then(|group| group.number("pids.current"));
                of_group.unwrap_or_else(|| processes.iter().map(|it| it.num_threads as u64).sum())
            }
            Resource::Disk { device } => files_on(device).sum(),
            Resource::Inodes { device } => files_on(device).len() as u64,
        }
    }

    fn memory_of_group(&self) -> Option<u64> {
        let group = self.group.as_ref()?;
        Some(group.memory_in_use()? + group.number("memory.swap.current").unwrap_or(0))
    }

    fn memory_of(&self, processes: &[&Stat]) -> u64 {
        let statuses = processes.iter().filter_map(|it| Process::new(it.pid).ok()?.status().ok());
        let (private, shared) = statuses.fold((0, 0), |(private, shared), status| {
            let own: u64 = [status.rssanon, status.vmswap, status.vmpte].into_iter().flatten().sum();
            (private + own * 1024, shared + status.rssshmem.unwrap_or(0) * 1024)
        });
        let in_memory = |path: &Path| rustix::fs::statfs(path).is_ok_and(|it| it.f_type == TMPFS_MAGIC);
        // ZGC's heap is an open file that is mapped up to three times, so the two are not added up.
        let files: u64 = self.files(processes, in_memory).values().sum();
        private + if files > 0 { files } else { shared }
    }

    /// Those in the run's directories, and those that it is writing anywhere, even if it has deleted them.
    fn files(&self, processes: &[&Stat], counts: impl Fn(&Path) -> bool) -> Files {
        let directories = self.directories.iter().filter(|directory| counts(directory));
        let entries = directories.flat_map(|it| WalkDir::new(it).follow_root_links(false)).flatten();
        let open = processes.iter().flat_map(|process| {
            let files = Process::new(process.pid).and_then(|it| it.fd()).into_iter().flatten().flatten();
            let written = files.filter(|file| file.mode().contains(FDPermissions::WRITE));
            written.map(|file| PathBuf::from(format!("/proc/{}/fd/{}", process.pid, file.fd)))
        });
        let open = open.filter(|path| counts(path)).filter_map(|path| fs::metadata(path).ok());
        let all = entries.filter_map(|entry| entry.metadata().ok()).chain(open);
        all.map(|file| ((file.dev(), file.ino()), file.blocks() * BLOCK_BYTES)).collect()
    }
}
