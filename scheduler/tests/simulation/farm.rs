//! A farm in virtual time: the real scheduler and the real cores of workers, over a network that misbehaves.

use std::collections::BTreeMap;
use std::time::Duration;

use jtfarm_model::*;
use jtfarm_scheduler::{Control, Hello, Policy, Scheduler, TICK};
use jtfarm_worker_core::{self as core, Message};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::disk::Disk;
use crate::machine::{Sickness, SimulatedMachine, Situation, Timer, World};

/// How often each machine may be struck by a fault.
const FAULT_INTERVAL: Duration = Duration::from_secs(5);
pub const LEASE_TIMEOUT: Duration = Duration::from_secs(30);

/// Chances per message, and per worker in each five seconds.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub lost: f64,
    pub doubled: f64,
    /// Held up for longer than a lease lasts.
    pub late: f64,
    pub partition: f64,
    pub worker_restart: f64,
    pub coordinator_restart: f64,
    pub full_disk: f64,
}

/// What happens when a worker starts a run, and how long that takes.
pub type Behaviour = Box<dyn FnMut(&mut SmallRng, &Situation) -> (Ending, Duration)>;

enum Event {
    Poll,
    Strike(usize),
    Timer { worker: usize, life: u32, timer: Timer },
    Message { worker: usize, session: u32, message: Message },
    Order { worker: usize, session: u32, order: Order },
}

/// A worker's place in the network.
#[derive(Default)]
struct Link {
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
    pub copies: usize,
}

pub struct Farm {
    pub scheduler: Scheduler,
    pub disk: Disk,
    pub machines: Vec<SimulatedMachine>,
    pub world: Surroundings,
    /// For the workers that are added from now on.
    pub replays: bool,
}

/// Time, chance and the network.
pub struct Surroundings {
    pub now: Duration,
    pub starts: Vec<Start>,
    pub full_disks: u32,
    faults: Faults,
    random: SmallRng,
    behaviour: Behaviour,
    links: Vec<Link>,
    events: BTreeMap<(Duration, u64), Event>,
    sequence: u64,
}

impl Surroundings {
    fn after(&mut self, delay: Duration, event: Event) {
        self.sequence += 1;
        self.events.insert((self.now + delay, self.sequence), event);
    }

    fn send(&mut self, worker: usize, event: impl Fn(u32) -> Event) {
        if self.now < self.links[worker].cut_off_until || self.random.random_bool(self.faults.lost) {
            return;
        }
        for _ in 0..=usize::from(self.random.random_bool(self.faults.doubled)) {
            let millis = if self.random.random_bool(self.faults.late) { 1_000..90_000 } else { 1..4 };
            let delay = Duration::from_millis(self.random.random_range(millis));
            self.after(delay, event(self.links[worker].session));
        }
    }
}

/// The world as one machine sees it.
struct Around<'a> {
    worker: usize,
    world: &'a mut Surroundings,
    scheduler: &'a mut Scheduler,
}

impl World for Around<'_> {
    fn later(&mut self, delay: Duration, timer: Timer) {
        let (worker, life) = (self.worker, self.world.links[self.worker].life);
        self.world.after(delay, Event::Timer { worker, life, timer });
    }

    fn send(&mut self, message: Message) {
        let worker = self.worker;
        match message {
            // A stream does not exist until its Hello has arrived.
            Message::Hello { machine, restarted, heartbeat } => {
                let hello = Hello { machine, owner: String::new(), restarted, heartbeat };
                self.scheduler.connect(hello, self.world.now).unwrap();
            }
            _ => self.world.send(worker, |session| Event::Message {
                worker,
                session,
                message: message.clone(),
            }),
        }
    }

    fn execute(&mut self, campaign: CampaignId, situation: &Situation) -> (Ending, Duration) {
        let (ending, length) = (self.world.behaviour)(&mut self.world.random, situation);
        let Situation { run, copies, .. } = *situation;
        self.world.starts.push(Start {
            at: self.world.now,
            length,
            campaign,
            run,
            worker: self.worker,
            copies,
        });
        (ending, length)
    }
}

const POLICY: Policy = Policy { lease_timeout: LEASE_TIMEOUT };

impl Farm {
    pub fn new(seed: u64, faults: Faults, behaviour: Behaviour) -> Self {
        let (now, starts, links, events) = Default::default();
        let random = SmallRng::seed_from_u64(seed);
        let mut world = Surroundings {
            now,
            starts,
            full_disks: 0,
            faults,
            random,
            behaviour,
            links,
            events,
            sequence: 0,
        };
        world.after(Duration::ZERO, Event::Poll);
        let scheduler = Scheduler::new(POLICY, Saved::default(), Duration::ZERO);
        Self { scheduler, disk: Disk::default(), machines: Vec::new(), world, replays: true }
    }

    pub fn add_worker(&mut self, machine: Machine) {
        self.add_sick_worker(machine, Sickness::None);
    }

    /// Its name is its index.
    pub fn add_sick_worker(&mut self, machine: Machine, sickness: Sickness) {
        let worker = self.machines.len();
        let machine = Machine { name: worker.to_string(), ..machine };
        self.machines.push(SimulatedMachine::new(machine, sickness, self.replays, self.world.now));
        self.world.links.push(Link::default());
        self.connect(worker);
        let delay = FAULT_INTERVAL.mul_f64(self.world.random.random());
        self.world.after(delay, Event::Strike(worker));
    }

    pub fn submit(&mut self, user: &str, submission: Submission) -> CampaignId {
        let id = CampaignId(uuid::Uuid::from_u128(self.world.random.random()));
        self.scheduler.submit(id, user.to_owned(), submission, self.world.now).unwrap();
        self.commit();
        id
    }

    pub fn control(&mut self, id: CampaignId, control: Control) {
        if self.scheduler.campaign(id).is_none() {
            self.scheduler.load(self.disk.campaign(id), self.world.now);
        }
        self.scheduler.control(id, control, self.world.now).unwrap();
        self.commit();
    }

    pub fn run_to_rest(&mut self, id: CampaignId) {
        let deadline = self.world.now + Duration::from_secs(200_000);
        while self.scheduler.campaign(id).is_some() {
            assert!(self.world.now < deadline, "stuck: {:?}", self.scheduler.campaign(id));
            self.step();
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.world.now + time;
        while self.world.now < end {
            self.step();
        }
    }

    pub fn restart_worker(&mut self, worker: usize) {
        self.machines[worker].restart(self.world.now);
        self.world.links[worker].life += 1;
        self.connect(worker);
    }

    /// The names of the workers in this state.
    pub fn workers_that_are(&self, state: WorkerState) -> Vec<String> {
        let workers = self.scheduler.workers().filter(|worker| worker.state() == state);
        let mut names: Vec<String> = workers.map(|worker| worker.record.machine.name).collect();
        names.sort();
        names
    }

    fn connect(&mut self, worker: usize) {
        self.world.links[worker].session += 1;
        self.machines[worker].tell(core::Event::Connecting);
        self.machines[worker].tell(core::Event::Connected);
        self.work(worker);
    }

    fn work(&mut self, worker: usize) {
        let now = self.world.now;
        self.machines[worker]
            .work(now, &mut Around { worker, world: &mut self.world, scheduler: &mut self.scheduler });
    }

    fn commit(&mut self) {
        let output = self.scheduler.poll(self.world.now);
        self.disk.commit(output.changes);
        for (name, order) in output.orders {
            let worker: usize = name.parse().unwrap();
            self.world.send(worker, |session| Event::Order { worker, session, order: order.clone() });
        }
    }

    fn step(&mut self) {
        let ((now, _), event) = self.world.events.pop_first().unwrap();
        self.world.now = now;
        match event {
            Event::Poll => {
                self.world.after(TICK * 4, Event::Poll);
                self.commit();
            }
            Event::Strike(worker) => self.strike(worker),
            Event::Timer { worker, life, timer } if life == self.world.links[worker].life => {
                self.machines[worker].ring(timer);
                self.work(worker);
            }
            Event::Message { worker, session, message } if session == self.world.links[worker].session => {
                match message {
                    Message::Heartbeat(heartbeat) => {
                        self.scheduler.heartbeat(&worker.to_string(), heartbeat, now)
                    }
                    Message::Reports(reports) => self.scheduler.report(&worker.to_string(), reports, now),
                    Message::Hello { .. } => unreachable!("a Hello is never on its way"),
                }
                self.commit();
            }
            Event::Order { worker, session, order } if session == self.world.links[worker].session => {
                self.machines[worker].tell(core::Event::Order(order));
                self.work(worker);
            }
            _ => {}
        }
    }

    fn strike(&mut self, worker: usize) {
        self.world.after(FAULT_INTERVAL, Event::Strike(worker));
        let (faults, now) = (self.world.faults, self.world.now);
        if self.world.random.random_bool(faults.coordinator_restart) {
            self.scheduler = Scheduler::new(POLICY, self.disk.saved(), now);
            (0..self.machines.len()).for_each(|worker| self.connect(worker));
        }
        if self.world.random.random_bool(faults.worker_restart) {
            self.restart_worker(worker);
        }
        if self.world.random.random_bool(faults.partition) {
            self.world.links[worker].cut_off_until =
                now + LEASE_TIMEOUT.mul_f64(self.world.random.random_range(0.5..3.0));
        }
        let is_full = self.machines[worker].is_disk_full;
        if self.world.random.random_bool(if is_full { 0.3 } else { faults.full_disk }) {
            self.world.full_disks += u32::from(!is_full);
            self.machines[worker].set_disk_full(!is_full);
            self.work(worker);
        }
    }
}
