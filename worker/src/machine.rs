//! What this machine has.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use jtfarm_model::{Machine, Platform};
use procfs::{CpuInfo, Current};

use crate::limits::Cgroup;

/// Enough for the heaps that most tests ask for.
const MEMORY_PER_SLOT: u64 = 2 << 30;

pub fn describe() -> Machine {
    let system = rustix::system::uname();
    let cpu = CpuInfo::current().ok();
    let features = cpu.as_ref().and_then(|cpu| cpu.get_field(0, "flags").or(cpu.get_field(0, "Features")));
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let distribution = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux");
    Machine {
        name: host_name(),
        platforms: [Platform::X86_64, Platform::X86_32, Platform::Aarch64]
            .into_iter()
            .filter(|&it| can_start(it))
            .collect(),
        slots: default_slots(),
        most_slots: 0,
        cores: cores(),
        memory_bytes: memory_bytes(),
        cpu_features: features.unwrap_or_default().to_owned(),
        os: format!("{}, kernel {}", distribution.trim_matches('"'), system.release().to_string_lossy()),
        labels: Vec::new(),
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// One for each core that this process may use, if there is memory for them.
pub fn default_slots() -> u32 {
    cores().min(u32::try_from(memory_bytes() / MEMORY_PER_SLOT).unwrap_or(u32::MAX)).max(1)
}

fn cores() -> u32 {
    let usable = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    allocated("SLURM_CPUS_ON_NODE").map_or(usable, |cpus| usable.min(cpus))
}

/// Slurm does not always hold a job to its allocation by control groups.
fn allocated(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok().filter(|&amount| amount > 0)
}

/// The machine's memory, or the least limit of the control groups and the Slurm job that this process is in.
fn memory_bytes() -> u64 {
    let limits = Cgroup::own_and_above("memory").into_iter().filter_map(|group| group.memory_limit());
    limits.chain(allocated_memory_bytes()).fold(physical_memory_bytes(), u64::min)
}

pub(crate) fn physical_memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    u64::from(system.mem_unit).saturating_mul(system.totalram as _)
}

pub(crate) fn allocated_memory_bytes() -> Option<u64> {
    let by_processor = allocated("SLURM_MEM_PER_CPU").map(|each| each.saturating_mul(cores()));
    by_processor.or(allocated("SLURM_MEM_PER_NODE")).map(|mebibytes| u64::from(mebibytes) << 20)
}

/// A JDK starts if its platform's dynamic loader does, natively or through an emulator.
pub fn can_start(platform: Platform) -> bool {
    let loaders = match platform {
        Platform::X86_64 => ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"],
        Platform::X86_32 => ["/lib/ld-linux.so.2", "/lib/ld-musl-i386.so.1"],
        Platform::Aarch64 => ["/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"],
    };
    loaders.iter().any(|loader| {
        Command::new(loader).arg("--version").stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok()
    })
}

pub(crate) fn load_average() -> f32 {
    rustix::system::sysinfo().loads[0] as f32 / 65536.0
}

pub fn free_bytes(path: &Path) -> u64 {
    jtfarm_bundle::free_bytes(path).unwrap_or(0)
}
