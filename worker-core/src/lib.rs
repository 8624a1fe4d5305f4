//! Everything that a worker decides: which runs get its slots and in which way, which failures need more
//! runs before they count, what to fetch, and what to tell the coordinator.
//!
//! There is no I/O and no clock here. [`Worker::handle`] takes an [`Event`] and the time, and
//! [`Worker::poll`] gives the [`Action`]s for a driver to perform. The `worker` crate is the real
//! driver, and the scheduler's simulation is another.

mod campaign;
mod cell;
mod choice;
mod collision;
mod confirmation;
mod controls;
mod events;
mod jobs;
mod ledger;
mod reporter;
mod runs;
mod sharing;
mod slots;
mod task;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

pub use jtfarm_jtreg::recipe::NotReplayable;
use jtfarm_model::{Machine, Order, RunReport};

pub use crate::cell::{Cached, CellMode, ClassesKey, Modes};
pub use crate::events::{Action, Event, FetchFailure, JobId, Message, Unusable};
use crate::jobs::Demand;
pub use crate::ledger::Ledger;
use crate::reporter::Reporter;
use crate::runs::Runs;
use crate::sharing::{Decision, Sharing};
pub use crate::task::*;

/// The time since any fixed moment, from a clock that never goes back.
pub type Now = Duration;

const TICK: Duration = Duration::from_millis(250);
/// What is known of a campaign is kept this long after its last run, since more may be lent.
const FORGET_AFTER: Duration = Duration::from_secs(120);
/// A worker that has been told to stop waits this long for a coordinator that is away.
const LAST_CALL: Duration = Duration::from_secs(20);
const TRIM_INTERVAL: Duration = Duration::from_secs(10);

pub struct Config {
    pub machine: Machine,
    /// With less free disk than this, no run starts.
    pub free_space_floor: u64,
    /// It stops when it has had nothing to do for this long.
    pub idle_limit: Option<Duration>,
}

pub struct Worker {
    config: Config,
    runs: Runs,
    is_draining: bool,
    is_disk_low: bool,
    last_trim: Option<Now>,
    last_lease: Now,
    /// When it last had a task, or was last not draining.
    last_work: Now,
}

impl Worker {
    /// `spooled` are the reports that an earlier process left.
    pub fn new(config: Config, spooled: Vec<RunReport>, now: Now) -> Self {
        Self {
            config,
            runs: Runs { reporter: Reporter::new(spooled), now, ..Runs::default() },
            is_draining: false,
            is_disk_low: false,
            last_trim: None,
            last_lease: now,
            last_work: now,
        }
    }

    pub fn handle(&mut self, event: Event, now: Now) {
        self.advance(now);
        let runs = &mut self.runs;
        match event {
            Event::Connecting => runs.reporter.greet(&self.config.machine, now, &mut runs.actions),
            Event::Connected => runs.reporter.connected(),
            Event::Disconnected => runs.reporter.disconnected(),
            Event::Order(Order::Lease(lease)) => runs.accept(lease),
            Event::Order(Order::Recall(recall)) => {
                if runs.reporter.ledger.recall(&recall) {
                    runs.reporter.hurry_reports();
                    runs.drop_recalled();
                }
            }
            Event::Order(Order::Acknowledge(acknowledgement)) => {
                runs.acknowledged(&acknowledgement.sequences)
            }
            Event::Drain => self.is_draining = true,
            Event::FreeDisk(bytes) => self.is_disk_low = bytes < self.config.free_space_floor,
            Event::Fetched(job, result) => {
                runs.jobs.fetched(job, result);
                runs.campaigns.get_mut(&job.campaign).into_iter().for_each(|it| it.needs_review = true);
            }
            Event::Prepared(job, result) => {
                runs.jobs.prepared(job, result);
                runs.campaigns.get_mut(&job.campaign).into_iter().for_each(|it| it.forget_modes(job.setup));
            }
            Event::LookedUp(job, cells) => {
                if let Some(campaign) = runs.campaigns.get_mut(&job.campaign) {
                    cells.into_iter().for_each(|(cell, cached)| campaign.looked_up(cell, cached));
                }
            }
            Event::BundleChanged(bundle) => {
                runs.jobs.bundle_changed(bundle);
                let spoilt = runs.slots.tasks.iter().filter(|(_, task)| runs.jobs.ready(task.job).is_none());
                for task in spoilt.map(|(id, _)| *id).collect::<Vec<_>>() {
                    runs.withdraw(task, |run| run.started.is_none());
                }
            }
            Event::Progress(task, progress) => runs.progressed(task, progress),
            Event::TaskEnded(task, breakage) => runs.task_ended(task, breakage),
            Event::Uploaded(sequence) => runs.reporter.uploaded(sequence),
        }
    }

    /// Call it after each batch of events, and at [`Worker::next_poll`] if none comes.
    pub fn poll(&mut self, now: Now) -> Vec<Action> {
        self.advance(now);
        if !self.is_draining && self.config.idle_limit.is_some_and(|limit| now - self.last_lease >= limit) {
            tracing::info!("there has been nothing to do; stopping");
            self.is_draining = true;
        }
        self.runs.reporter.set_paused(self.why_paused());
        self.runs.review();
        self.advance_jobs();
        if !self.is_disk_low {
            self.fill_slots();
        }
        self.runs.cancel_empty_tasks();
        // The coordinator hears what is about to run before it can do harm.
        let mut actions = std::mem::take(&mut self.runs.actions);
        let starts: Vec<Action> =
            actions.extract_if(.., |it| matches!(it, Action::Start(_) | Action::Cancel(_))).collect();
        self.runs.reporter.poll(now, &mut actions);
        actions.extend(starts);
        actions
    }

    pub fn next_poll(&self) -> Now {
        let Runs { campaigns, slots, reporter, now, .. } = &self.runs;
        // Turns and patience run out with time alone, but matter only while some slot could change hands.
        let could_shift =
            slots.held() < self.config.machine.slots || slots.tasks.values().any(|task| task.is_batch());
        let is_timed = could_shift && campaigns.values().any(|campaign| campaign.has_waiting_work())
            || self.is_draining
            || self.config.idle_limit.is_some();
        if is_timed { reporter.next_poll(*now).min(*now + TICK) } else { reporter.next_poll(*now) }
    }

    /// Whether it has been told to stop, and has nothing more to do.
    pub fn is_done(&self) -> bool {
        let Runs { slots, reporter, now, .. } = &self.runs;
        self.is_draining
            && slots.tasks.is_empty()
            && (reporter.ledger.is_empty() || *now - self.last_work > LAST_CALL)
    }

    fn why_paused(&self) -> Option<String> {
        if self.is_draining {
            Some("it is shutting down".to_owned())
        } else if self.is_disk_low {
            Some(format!("it has less than {} MiB of free disk", self.config.free_space_floor >> 20))
        } else {
            None
        }
    }

    fn advance(&mut self, now: Now) {
        let Runs { campaigns, jobs, slots, reporter, actions, now: before } = &mut self.runs;
        let passed = now - std::mem::replace(before, now);
        if !reporter.ledger.is_empty() {
            self.last_lease = now;
        }
        if !slots.tasks.is_empty() || !self.is_draining {
            self.last_work = now;
        }
        if passed.is_zero() {
            return;
        }
        campaigns.retain(|&id, campaign| {
            let held = slots.held_by(id);
            campaign.count_use(held, passed);
            let is_kept =
                held > 0 || campaign.has_waiting_work() || now - campaign.last_active < FORGET_AFTER;
            if !is_kept {
                jobs.forget_campaign(id, actions);
            }
            is_kept
        });
    }

    fn advance_jobs(&mut self) {
        let Runs { campaigns, jobs, slots, actions, now, .. } = &mut self.runs;
        let should_trim = self.is_disk_low
            && !jobs.is_fetching()
            && self.last_trim.is_none_or(|last| *now - last >= TRIM_INTERVAL);
        if !jobs.has_work() && !should_trim {
            return;
        }
        let with_work = campaigns.iter().filter(|(id, it)| it.has_waiting_work() || slots.held_by(**id) > 0);
        let priorities: BTreeMap<_, _> =
            with_work.map(|(id, campaign)| (*id, campaign.terms.priority)).collect();
        let running: HashSet<JobId> = slots.tasks.values().map(|task| task.job).collect();
        // On a full disk every job would look broken, and a run that has the worker to itself must be left alone.
        let must_wait = self.is_disk_low || slots.tasks.values().any(|task| task.has_whole_worker);
        let most_preparing = if must_wait { 0 } else { self.config.machine.slots };
        let demand = Demand { priorities: &priorities, running: &running, most_preparing };
        if should_trim {
            self.last_trim = Some(*now);
            let keep = jobs.release_unused_bundles(&demand, actions);
            actions.push(Action::TrimCaches { keep });
        }
        jobs.advance(&demand, actions);
    }

    fn fill_slots(&mut self) {
        loop {
            let Runs { campaigns, jobs, slots, now, .. } = &self.runs;
            let (machine, is_draining) = (&self.config.machine, self.is_draining);
            match (Sharing { machine, campaigns, jobs, slots, is_draining, now: *now }).decide() {
                Decision::Start { campaign, choices, slots } => self.runs.start(campaign, &choices, slots),
                Decision::Try { trial, ticket, conditions } => {
                    self.runs.start_trial(trial, &ticket, conditions, is_draining)
                }
                Decision::WindUp(tasks) => {
                    return tasks
                        .into_iter()
                        .for_each(|task| self.runs.withdraw(task, |run| run.started.is_none()));
                }
                Decision::Wait => return,
            }
        }
    }
}
