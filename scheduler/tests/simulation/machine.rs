//! One simulated machine: the worker's real core, and a driver that performs its actions in virtual time.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::time::Duration;

use jtfarm_model::*;
use jtfarm_worker_core::{Attempt, *};

const FLOOR: u64 = 1 << 20;

/// What is wrong with a machine.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sickness {
    #[default]
    None,
    /// No job can be prepared, as with an unwritable cache.
    BadCache,
    /// Every run is a host fault.
    HostFaults,
    /// The bundles of a build never finish arriving.
    StuckFetch {
        build: &'static str,
    },
    LacksBuild {
        build: &'static str,
    },
}

/// A run that is about to start, and what surrounds it.
pub struct Situation<'a> {
    pub machine: &'a Machine,
    pub cell: &'a LeasedCell,
    pub run: Run,
    /// The other runs of the same test that are going on the machine.
    pub copies: usize,
    pub conditions: Conditions,
}

/// What the farm does for a machine.
pub trait World {
    /// Gives the event back to the machine after this time, unless its process has died by then.
    fn later(&mut self, delay: Duration, event: Timer);
    fn send(&mut self, message: Message);
    /// How the run will end, and when.
    fn execute(&mut self, campaign: CampaignId, situation: &Situation) -> (Ending, Duration);
}

pub enum Timer {
    Poll,
    Finish(TaskId, usize, Box<Ending>),
}

struct Task {
    assignment: Assignment,
    unstarted: VecDeque<usize>,
    running: BTreeSet<usize>,
}

pub struct SimulatedMachine {
    pub machine: Machine,
    pub sickness: Sickness,
    /// Otherwise every cell stays under jtreg, and runs share its processes.
    pub replays: bool,
    pub is_disk_full: bool,
    core: Worker,
    spool: Vec<RunReport>,
    tasks: BTreeMap<TaskId, Task>,
    stuck_fetch: Option<JobId>,
    next_poll: Option<Duration>,
    events: VecDeque<Event>,
}

impl SimulatedMachine {
    pub fn new(machine: Machine, sickness: Sickness, replays: bool, now: Duration) -> Self {
        let core = Worker::new(
            Config { machine: machine.clone(), free_space_floor: FLOOR, idle_limit: None },
            Vec::new(),
            now,
        );
        let (spool, tasks, events) = Default::default();
        Self {
            machine,
            sickness,
            replays,
            is_disk_full: false,
            core,
            spool,
            tasks,
            stuck_fetch: None,
            next_poll: None,
            events,
        }
    }

    /// The process dies with all that it runs, and another starts with its spooled reports.
    pub fn restart(&mut self, now: Duration) {
        let config = Config { machine: self.machine.clone(), free_space_floor: FLOOR, idle_limit: None };
        self.core = Worker::new(config, self.spool.clone(), now);
        (self.tasks, self.stuck_fetch, self.next_poll) = Default::default();
        self.set_disk_full(self.is_disk_full);
    }

    pub fn set_disk_full(&mut self, is_full: bool) {
        self.is_disk_full = is_full;
        self.tell(Event::FreeDisk(if is_full { 0 } else { FLOOR }));
    }

    pub fn running_cells(&self) -> Vec<CellId> {
        let runs =
            self.tasks.values().flat_map(|task| task.running.iter().map(|&it| &task.assignment.runs[it]));
        runs.map(|assigned| assigned.run.cell).collect()
    }

    /// The core gets it with the next [`Self::work`].
    pub fn tell(&mut self, event: Event) {
        self.events.push_back(event);
    }

    pub fn ring(&mut self, timer: Timer) {
        let Timer::Finish(id, index, ending) = timer else { return };
        let Some(task) = self.tasks.get_mut(&id) else { return };
        task.running.remove(&index);
        let attempt = match *ending {
            _ if self.is_disk_full => Attempt::Again,
            Ending::Ran(execution) => Attempt::Ran(Box::new(execution.into())),
            Ending::NotRun(reason) => Attempt::not_run(reason),
            Ending::WorkerFault(fault) => Attempt::not_run(fault),
            Ending::Returned => Attempt::Again,
        };
        self.tell(Event::Progress(id, TaskProgress::Finished(index, attempt.into())));
    }

    /// Goes on until nothing more happens at this moment.
    pub fn work(&mut self, now: Duration, world: &mut impl World) {
        for round in 0.. {
            assert!(round < 100_000, "worker {} goes round in circles at {now:?}", self.machine.name);
            self.events.drain(..).for_each(|event| self.core.handle(event, now));
            self.core.poll(now).into_iter().for_each(|action| self.perform(action, world));
            self.advance_tasks(world);
            if self.events.is_empty() {
                break;
            }
        }
        let next = self.core.next_poll();
        if self.next_poll.is_none_or(|planned| planned <= now || next < planned) {
            self.next_poll = Some(next);
            world.later(next.saturating_sub(now), Timer::Poll);
        }
    }

    fn perform(&mut self, action: Action, world: &mut impl World) {
        match action {
            Action::Send(message) => world.send(message),
            Action::Fetch { id, job, .. } => match self.sickness {
                Sickness::StuckFetch { build } if build == job.build.name => self.stuck_fetch = Some(id),
                _ => self.tell(Event::Fetched(id, Ok(HashSet::new()))),
            },
            Action::AbandonFetch => self
                .events
                .extend(self.stuck_fetch.take().map(|id| Event::Fetched(id, Err(FetchFailure::Abandoned)))),
            Action::Prepare { id, job } => {
                let prepared = match self.sickness {
                    Sickness::BadCache => Err(WorkerFault::new("bad cache").into()),
                    Sickness::LacksBuild { build } if build == job.build.name => {
                        Err(WorkerFault::new("no JDK").into())
                    }
                    _ => Ok(()),
                };
                self.tell(Event::Prepared(id, prepared));
            }
            Action::LookUp(job, cells) => {
                let mode = if self.replays {
                    CellMode::Replayable
                } else {
                    CellMode::JtregOnly(NotReplayable::TestsCompiler)
                };
                let cached = || Cached {
                    modes: Modes::all(mode.clone()),
                    classes: ClassesKey(0),
                    is_compiled: true,
                    refused: None,
                };
                self.tell(Event::LookedUp(job, cells.iter().map(|cell| (cell.id, cached())).collect()));
            }
            Action::Start(assignment) => {
                let unstarted = (0..assignment.runs.len()).collect();
                self.tasks.insert(assignment.id, Task { assignment, unstarted, running: BTreeSet::new() });
            }
            Action::Cancel(id) => {
                self.events.extend(self.tasks.remove(&id).map(|_| Event::TaskEnded(id, None)))
            }
            Action::Spool(report, _) if !self.is_disk_full => self.spool.push(report),
            Action::ShortenSpool(needed) => self.spool = needed,
            Action::Upload(report) => self.tell(Event::Uploaded(report.sequence)),
            Action::Spool(..) | Action::ForgetJob(_) | Action::TrimCaches { .. } => {}
        }
    }

    /// Like jtreg, a task starts its next run when it has a slot, whether or not the core still wants that run.
    fn advance_tasks(&mut self, world: &mut impl World) {
        for id in self.tasks.keys().copied().collect::<Vec<_>>() {
            loop {
                let task = self.tasks.get_mut(&id).expect("it was just listed");
                let has_slot = task.running.len() < task.assignment.slots as usize;
                let Some(index) = has_slot.then(|| task.unstarted.pop_front()).flatten() else { break };
                let Assignment { job, runs, conditions, .. } = &self.tasks[&id].assignment;
                let AssignedRun { run, cell, .. } = &runs[index];
                let running = self
                    .tasks
                    .values()
                    .flat_map(|task| task.running.iter().map(|&it| &task.assignment.runs[it]));
                let copies = running.filter(|other| other.cell.test.name == cell.test.name).count();
                let situation =
                    Situation { machine: &self.machine, cell, run: *run, copies, conditions: *conditions };
                let (ending, length) = match self.sickness {
                    Sickness::HostFaults => {
                        crate::ran(Outcome::HostFault, Way::Jtreg, Duration::from_millis(10))
                    }
                    _ => world.execute(job.campaign, &situation),
                };
                world.later(length, Timer::Finish(id, index, ending.into()));
                self.tasks.get_mut(&id).expect("it was just listed").running.insert(index);
                self.tell(Event::Progress(id, TaskProgress::Started(index)));
            }
            if self.tasks[&id].running.is_empty() {
                self.tasks.remove(&id);
                self.tell(Event::TaskEnded(id, None));
            }
        }
    }
}
