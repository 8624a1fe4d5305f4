//! Reads the control groups that the worker is in, of either version.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::Process;

#[derive(Clone, Debug)]
pub struct Cgroup {
    pub directory: PathBuf,
    pub is_v2: bool,
}

impl Cgroup {
    /// This process's group for `controller`, and then each one above it that can be seen.
    pub fn own_and_above(controller: &str) -> Vec<Self> {
        let find = || {
            let myself = Process::myself().ok()?;
            let groups = myself.cgroups().ok()?.0;
            let of_v1 = groups.iter().find(|group| group.controllers.iter().any(|it| it == controller));
            let is_v2 = of_v1.is_none();
            let own = of_v1.or(groups.iter().find(|group| group.hierarchy == 0))?;
            // A later mount hides an earlier one, and a container's mount shows only a part of the tree.
            myself.mountinfo().ok()?.0.into_iter().rev().find_map(|mount| {
                let is_right = match is_v2 {
                    true => mount.fs_type == "cgroup2",
                    false => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
                };
                let inner = Path::new(&own.pathname).strip_prefix(&mount.root).ok().filter(|_| is_right)?;
                Some(
                    inner
                        .ancestors()
                        .map(|it| Self { directory: mount.mount_point.join(it), is_v2 })
                        .collect(),
                )
            })
        };
        find().unwrap_or_default()
    }

    pub fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.directory.join(file)).ok()
    }

    /// `None` also for a limit that reads `max`.
    pub fn number(&self, file: &str) -> Option<u64> {
        self.read(file)?.trim().parse().ok()
    }

    pub fn memory_limit(&self) -> Option<u64> {
        let limit = self.number(if self.is_v2 { "memory.max" } else { "memory.limit_in_bytes" });
        limit.filter(|&limit| limit < crate::machine::physical_memory_bytes())
    }

    /// Leaves out the caches, which the kernel drops before it kills anything.
    pub fn memory_in_use(&self) -> Option<u64> {
        if !self.is_v2 {
            return self.memory_statistics(&["total_rss", "total_shmem"]);
        }
        let caches = self.memory_statistics(&["active_file", "inactive_file", "slab_reclaimable"])?;
        Some(self.number("memory.current")?.saturating_sub(caches))
    }

    /// How much more the group may swap out, if there is a limit on that.
    pub fn swap_left(&self) -> Option<u64> {
        let (limit, used) = if self.is_v2 {
            (self.number("memory.swap.max")?, self.number("memory.swap.current")?)
        } else {
            let limit = self.number("memory.memsw.limit_in_bytes")?.saturating_sub(self.memory_limit()?);
            (limit, self.memory_statistics(&["total_swap"])?)
        };
        Some(limit.saturating_sub(used))
    }

    fn memory_statistics(&self, names: &[&str]) -> Option<u64> {
        let text = self.read("memory.stat")?;
        let wanted =
            text.lines().filter_map(|line| line.split_once(' ')).filter(|(name, _)| names.contains(name));
        wanted.map(|(_, bytes)| bytes.parse::<u64>().ok()).sum()
    }
}
