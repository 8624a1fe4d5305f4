//! The thread that reads the gauges, and stops runs.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::blame::{Decision, Holder, decide};
use super::gauge::{Gauge, Level, Resource};
use super::{Exhaustion, Message, Run, Shortage};
use crate::keeper::processes::{self, ProcessTable};

/// Between these, the gauges are read before the fastest run could have used up what is left.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A pause is also this many times as long as the reading before it took.
const REST_FACTOR: u32 = 10;

pub struct Watcher {
    gauges: Vec<Gauge>,
    /// What each gauge had left at the last reading.
    left: Vec<u64>,
    runs: Vec<Watched>,
    last_stop: Option<Instant>,
}

struct Watched {
    run: Arc<Run>,
    /// For each gauge.
    most_left: Vec<u64>,
    /// What a dying run held is not free at once, but can no longer be measured.
    held_when_stopped: Option<(Resource, u64)>,
}

impl Watcher {
    pub fn new(gauges: Vec<Gauge>) -> Self {
        Self { left: vec![0; gauges.len()], gauges, runs: Vec::new(), last_stop: None }
    }

    /// Returns when no sender is left.
    pub fn run(mut self, inbox: &Receiver<Message>) {
        let mut next = Instant::now();
        loop {
            let mut waiting = Vec::new();
            let first = match inbox.recv_timeout(next.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Watch(run) => {
                        self.runs.push(Watched {
                            run,
                            most_left: self.left.clone(),
                            held_when_stopped: None,
                        });
                    }
                    Message::Read(done) => waiting.push(done),
                }
            }
            let began = Instant::now();
            if began >= next || !waiting.is_empty() {
                let pause = self.read_gauges().max(began.elapsed() * REST_FACTOR);
                next = Instant::now() + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            }
            for done in waiting {
                let _ = done.send(self.last_stop);
            }
        }
    }

    /// Gives the soonest that any resource could be exhausted.
    fn read_gauges(&mut self) -> Duration {
        let mut soonest = LONGEST_PAUSE;
        self.runs.retain(|watched| !watched.run.ended.is_cancelled());
        for gauge in 0..self.gauges.len() {
            let Some(level) = self.read(gauge) else { continue };
            self.left[gauge] = level.left;
            for watched in &mut self.runs {
                watched.most_left[gauge] = watched.most_left[gauge].max(level.left);
            }
            soonest = soonest.min(level.time_left());
            if level.is_short() && !self.runs.is_empty() {
                self.relieve(gauge, level);
            }
        }
        soonest
    }

    fn read(&self, gauge: usize) -> Option<Level> {
        self.gauges[gauge].read(|| self.usages(Resource::Memory).iter().sum())
    }

    fn usages(&self, resource: Resource) -> Vec<u64> {
        if self.runs.is_empty() {
            return Vec::new();
        }
        let table = ProcessTable::read();
        let usage = |watched: &Watched| match watched.held_when_stopped {
            Some((of, held)) if of == resource => held,
            _ => watched.run.footprint.usage(resource, &table),
        };
        self.runs.iter().map(usage).collect()
    }

    fn relieve(&mut self, gauge: usize, before: Level) {
        let resource = before.resource;
        let usages = self.usages(resource);
        // Measuring takes time. If the cause has let go meanwhile, those that are left must not be blamed.
        let after = self.read(gauge).unwrap_or(before);
        let is_over = !after.is_short();
        let level = Level { left: before.left.min(after.left), ..before };
        let holder =
            |(watched, &holds): (&Watched, &u64)| Holder { holds, most_left: watched.most_left[gauge] };
        let holders: Vec<Holder> = self.runs.iter().zip(&usages).map(holder).collect();

        for (index, decision) in decide(&level, &holders).into_iter().enumerate() {
            let held = usages[index];
            let shortage = match decision {
                _ if self.runs[index].held_when_stopped.is_some() => continue,
                Decision::GoesOn => continue,
                Decision::Starves => {
                    self.runs[index].run.findings().starved = Some((resource, Instant::now()));
                    continue;
                }
                _ if is_over && !level.is_exhausted() => continue,
                // What is left goes up and down under a fork bomb.
                Decision::Fails if !is_over || held > level.capacity / 2 => {
                    Shortage::Caused(Exhaustion { resource, held, capacity: level.capacity })
                }
                Decision::Fails | Decision::TriesAlone => Shortage::Shared,
                Decision::MakesRoom { largest } => Shortage::MadeRoom(self.runs[largest].run.ended.clone()),
            };
            self.runs[index].stop(shortage);
            self.runs[index].held_when_stopped = Some((resource, held));
            self.last_stop = Some(Instant::now());
            let (left, held) = (resource.amount(level.left), resource.amount(held));
            tracing::warn!(left, held, "the worker is short of {}, and stops a run", resource.name());
        }
    }
}

impl Watched {
    /// Halts the run's process group at once. Its keeper then kills all of the run.
    fn stop(&self, shortage: Shortage) {
        let mut findings = self.run.findings();
        findings.shortage = Some(shortage);
        // The keeper of a run that has just ended may already have another. No run ends while this lock is held.
        if !self.run.ended.is_cancelled() {
            let keeper = self.run.footprint.keeper;
            let _ = rustix::process::kill_process_group(keeper, Signal::STOP);
            for process in ProcessTable::read().descendants(keeper.as_raw_pid()) {
                processes::signal(process.pid, Signal::KILL);
            }
            let _ = rustix::process::kill_process(keeper, Signal::CONT);
        }
        self.run.stopped.cancel();
    }
}
