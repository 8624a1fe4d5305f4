//! A farm in virtual time: the real scheduler and ledgers, over a network that misbehaves.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jtfarm_model::*;
use jtfarm_scheduler::{Control, Hello, Policy, Scheduler, TICK};
use jtfarm_worker_core::Ledger;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::disk::Disk;

const HEARTBEAT: Duration = Duration::from_secs(5);
pub const LEASE_TIMEOUT: Duration = Duration::from_secs(30);

/// Chances per message, and per worker and heartbeat.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub lost: f64,
    pub doubled: f64,
    /// Held up for longer than a lease lasts.
    pub late: f64,
    pub partition: f64,
    pub worker_restart: f64,
    pub coordinator_restart: f64,
}

/// What happens when a worker runs a leased cell, and how long that takes.
pub type Behaviour = Box<dyn FnMut(&mut SmallRng, &Machine, &LeasedCell, Run) -> (Ending, Duration)>;

#[derive(Clone)]
enum Event {
    Poll,
    Beat(usize),
    Finish { worker: usize, life: u32, lease: LeaseId, run: Run, ending: Ending },
    Heartbeat { worker: usize, session: u32, heartbeat: Heartbeat },
    Reports { worker: usize, session: u32, reports: Vec<RunReport> },
    Order { worker: usize, session: u32, order: Order },
}

struct Worker {
    machine: Machine,
    ledger: Ledger,
    /// By priority.
    waiting: BTreeMap<i32, VecDeque<(LeaseId, CampaignId, LeasedCell, Run)>>,
    busy: u32,
    /// Counts its processes, and `session` its connections.
    life: u32,
    session: u32,
    cut_off_until: Duration,
}

pub struct Start {
    pub at: Duration,
    pub length: Duration,
    pub campaign: CampaignId,
    pub run: Run,
    pub worker: usize,
}

pub struct Farm {
    pub scheduler: Scheduler,
    pub disk: Disk,
    pub now: Duration,
    pub starts: Vec<Start>,
    pub faults: Faults,
    random: SmallRng,
    behaviour: Behaviour,
    workers: Vec<Worker>,
    events: BTreeMap<(Duration, u64), Event>,
    sequence: u64,
}

fn policy() -> Policy {
    Policy { lease_timeout: LEASE_TIMEOUT, quarantine: true }
}

impl Farm {
    pub fn new(seed: u64, faults: Faults, behaviour: Behaviour) -> Self {
        let mut farm = Self {
            scheduler: Scheduler::new(policy(), Saved::default(), Duration::ZERO),
            disk: Disk::default(),
            now: Duration::ZERO,
            starts: Vec::new(),
            faults,
            random: SmallRng::seed_from_u64(seed),
            behaviour,
            workers: Vec::new(),
            events: BTreeMap::new(),
            sequence: 0,
        };
        farm.after(Duration::ZERO, Event::Poll);
        farm
    }

    /// Its name is its index.
    pub fn add_worker(&mut self, machine: Machine) {
        let worker = self.workers.len();
        let machine = Machine { name: worker.to_string(), ..machine };
        let (ledger, waiting) = Default::default();
        self.workers.push(Worker {
            machine,
            ledger,
            waiting,
            busy: 0,
            life: 0,
            session: 0,
            cut_off_until: Duration::ZERO,
        });
        self.connect(worker, true);
        let delay = HEARTBEAT.mul_f64(self.random.random());
        self.after(delay, Event::Beat(worker));
    }

    pub fn submit(&mut self, user: &str, submission: Submission) -> CampaignId {
        let id = CampaignId(uuid::Uuid::from_u128(self.random.random()));
        self.scheduler.submit(id, user.to_owned(), submission, self.now).unwrap();
        self.commit();
        id
    }

    pub fn control(&mut self, id: CampaignId, control: Control) {
        if self.scheduler.campaign(id).is_none() {
            self.scheduler.load(self.disk.campaign(id), self.now);
        }
        self.scheduler.control(id, control, self.now).unwrap();
        self.commit();
    }

    pub fn run_to_rest(&mut self, id: CampaignId) {
        let deadline = self.now + Duration::from_secs(200_000);
        while self.scheduler.campaign(id).is_some() {
            assert!(self.now < deadline, "stuck: {:?}", self.scheduler.campaign(id));
            self.step();
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.step();
        }
    }

    /// The worker's process dies with all that it runs, and another starts with its spooled reports.
    pub fn restart_worker(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        worker.ledger = Ledger::with_reports(worker.ledger.unacknowledged().cloned());
        (worker.busy, worker.life) = (0, worker.life + 1);
        worker.waiting.clear();
        self.connect(index, true);
    }

    pub fn running_cells(&self, worker: usize) -> Vec<RunningCell> {
        self.workers[worker].ledger.heartbeat().running
    }

    fn after(&mut self, delay: Duration, event: Event) {
        self.sequence += 1;
        self.events.insert((self.now + delay, self.sequence), event);
    }

    fn send(&mut self, worker: usize, event: Event) {
        if self.now < self.workers[worker].cut_off_until || self.random.random_bool(self.faults.lost) {
            return;
        }
        for _ in 0..=usize::from(self.random.random_bool(self.faults.doubled)) {
            let millis = if self.random.random_bool(self.faults.late) { 1_000..90_000 } else { 1..4 };
            let delay = Duration::from_millis(self.random.random_range(millis));
            self.after(delay, event.clone());
        }
    }

    fn connect(&mut self, index: usize, restarted: bool) {
        let worker = &mut self.workers[index];
        worker.session += 1;
        let hello = Hello {
            machine: worker.machine.clone(),
            owner: String::new(),
            restarted,
            heartbeat: worker.ledger.heartbeat(),
        };
        self.scheduler.connect(hello, self.now).unwrap();
    }

    fn commit(&mut self) {
        let output = self.scheduler.poll(self.now);
        self.disk.commit(output.changes);
        for (name, order) in output.orders {
            let worker: usize = name.parse().unwrap();
            self.send(worker, Event::Order { worker, session: self.workers[worker].session, order });
        }
    }

    fn step(&mut self) {
        let ((now, _), event) = self.events.pop_first().unwrap();
        self.now = now;
        match event {
            Event::Poll => {
                self.after(TICK * 4, Event::Poll);
                self.commit();
            }
            Event::Beat(worker) => self.beat(worker),
            Event::Finish { worker, life, lease, run, ending } if life == self.workers[worker].life => {
                self.workers[worker].busy -= 1;
                self.workers[worker].ledger.end(lease, run, ending);
                self.work(worker);
            }
            Event::Heartbeat { worker, session, heartbeat } if session == self.workers[worker].session => {
                self.scheduler.heartbeat(&worker.to_string(), heartbeat, now);
                self.commit();
            }
            Event::Reports { worker, session, reports } if session == self.workers[worker].session => {
                self.scheduler.report(&worker.to_string(), reports, now);
                self.commit();
            }
            Event::Order { worker, session, order } if session == self.workers[worker].session => {
                self.obey(worker, order)
            }
            _ => {}
        }
    }

    fn beat(&mut self, worker: usize) {
        self.after(HEARTBEAT, Event::Beat(worker));
        if self.random.random_bool(self.faults.coordinator_restart) {
            self.scheduler = Scheduler::new(policy(), self.disk.saved(), self.now);
            (0..self.workers.len()).for_each(|worker| self.connect(worker, false));
        }
        if self.random.random_bool(self.faults.worker_restart) {
            self.restart_worker(worker);
        }
        if self.random.random_bool(self.faults.partition) {
            self.workers[worker].cut_off_until =
                self.now + LEASE_TIMEOUT.mul_f64(self.random.random_range(0.5..3.0));
        }
        self.workers[worker].ledger.send_again();
        self.work(worker);
        self.send_heartbeat(worker);
    }

    pub fn send_heartbeat(&mut self, worker: usize) {
        let Worker { session, ledger, .. } = &self.workers[worker];
        self.send(worker, Event::Heartbeat { worker, session: *session, heartbeat: ledger.heartbeat() });
    }

    fn obey(&mut self, index: usize, order: Order) {
        let worker = &mut self.workers[index];
        match order {
            Order::Lease(lease) if worker.ledger.accept(&lease) => {
                let cell =
                    |run: &Run| lease.cells[lease.cells.partition_point(|cell| cell.id < run.cell)].clone();
                let runs = lease.runs.iter().map(|run| (lease.id, lease.campaign, cell(run), *run));
                worker.waiting.entry(lease.terms.priority).or_default().extend(runs);
            }
            Order::Lease(_) => {}
            Order::Recall(recall) => drop(worker.ledger.recall(&recall)),
            Order::Acknowledge(acknowledgement) => {
                let reports = worker.ledger.acknowledge(&acknowledgement.sequences);
                if reports.iter().filter(|report| worker.ledger.settle(report)).count() > 0 {
                    self.send_heartbeat(index);
                }
            }
        }
        self.work(index);
    }

    fn work(&mut self, index: usize) {
        while self.workers[index].busy < self.workers[index].machine.slots {
            let worker = &mut self.workers[index];
            let Some((lease, campaign, cell, run)) =
                worker.waiting.values_mut().rev().find_map(VecDeque::pop_front)
            else {
                break;
            };
            if worker.ledger.is_open(lease, run) {
                worker.ledger.set_started(lease, run, true);
                worker.busy += 1;
                let (ending, length) = (self.behaviour)(&mut self.random, &worker.machine, &cell, run);
                let finish = Event::Finish { worker: index, life: worker.life, lease, run, ending };
                self.starts.push(Start { at: self.now, length, campaign, run, worker: index });
                self.after(length, finish);
            }
        }
        let worker = &mut self.workers[index];
        let (reports, session) = (worker.ledger.take_unsent(usize::MAX), worker.session);
        if !reports.is_empty() {
            self.send(index, Event::Reports { worker: index, session, reports });
        }
    }
}
