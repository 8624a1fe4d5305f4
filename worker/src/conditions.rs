//! Brings about a task's machine conditions. Each applies itself, and lasts for as long as its guard does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use jtfarm_model::{Condition, Conditions};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::execute::disturbance::Instruments;
use crate::keeper::Command;

/// One condition, in force until this is dropped.
trait Guard: Send + Sync {
    /// Changes a process that is about to be started under it.
    fn adjust(&self, _command: &mut Command) {}
}

/// All of a task's conditions, in force until this is dropped.
pub struct Guards(Vec<Box<dyn Guard>>);

impl Guards {
    pub(crate) fn adjust(&self, mut command: Command) -> Command {
        self.0.iter().for_each(|guard| guard.adjust(&mut command));
        command
    }
}

/// What the conditions of different tasks must know of each other.
#[derive(Default)]
pub struct InForce {
    pinnings: Mutex<Vec<Weak<Pinning>>>,
    load: Mutex<Weak<Load>>,
    pub instruments: Instruments,
}

impl InForce {
    pub fn apply(&self, conditions: Conditions) -> std::io::Result<Guards> {
        let mut guards: Vec<Box<dyn Guard>> = Vec::new();
        for condition in conditions.each() {
            match condition {
                Condition::Cpus(count) => guards.push(Box::new(Pinning::apply(count, self))),
                Condition::Load(per_cpu) => guards.push(Box::new(Load::apply(per_cpu, self)?)),
                // The core brings these about by what it starts, and memory has become a flag.
                Condition::Oversubscribe(_) | Condition::Idle | Condition::Memory { .. } => {}
            }
        }
        Ok(Guards(guards))
    }
}

/// The processors that this process may use.
pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(Some(rustix::process::getpid())).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

pub fn cpu_set(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    set
}

/// The processors that a task's processes are pinned to.
struct Pinning(Vec<usize>);

impl Pinning {
    /// Takes those to which the fewest tasks are pinned.
    fn apply(count: u32, in_force: &InForce) -> Arc<Self> {
        let mut pinnings = in_force.pinnings.lock().expect("no holder of the lock panics");
        pinnings.retain(|pinning| pinning.strong_count() > 0);
        let others: Vec<Arc<Self>> = pinnings.iter().filter_map(Weak::upgrade).collect();
        let mut cpus = allowed_cpus();
        cpus.sort_by_cached_key(|cpu| others.iter().filter(|other| other.0.contains(cpu)).count());
        cpus.truncate(count as usize);
        let pinning = Arc::new(Self(cpus));
        pinnings.push(Arc::downgrade(&pinning));
        pinning
    }
}

impl Guard for Arc<Pinning> {
    fn adjust(&self, command: &mut Command) {
        command.cpus.clone_from(&self.0);
    }
}

/// Busy threads on every processor, which all tasks under the same load share.
struct Load {
    per_cpu: u32,
    stop: Arc<AtomicBool>,
}

impl Load {
    fn apply(per_cpu: u32, in_force: &InForce) -> std::io::Result<Arc<Self>> {
        let mut shared = in_force.load.lock().expect("no holder of the lock panics");
        if let Some(load) = shared.upgrade().filter(|load| load.per_cpu == per_cpu) {
            return Ok(load);
        }
        let load = Arc::new(Self { per_cpu, stop: Arc::default() });
        for cpu in (0..per_cpu).flat_map(|_| allowed_cpus()) {
            let stop = load.stop.clone();
            std::thread::Builder::new().name("jt-load".to_owned()).spawn(move || {
                // Unpinned, they would all move away from a run that is.
                let _ = sched_setaffinity(None, &cpu_set(&[cpu]));
                while !std::hint::black_box(stop.load(Ordering::Relaxed)) {}
            })?;
        }
        *shared = Arc::downgrade(&load);
        Ok(load)
    }
}

impl Guard for Arc<Load> {}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
