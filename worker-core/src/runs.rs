//! A run's way through a worker: from its lease to a slot, and from its result to a report.

use std::collections::BTreeMap;
use std::sync::Arc;

use jtfarm_model::{CampaignId, Conditions, Ending, Lease, LeasedCell, PASSING_SAMPLES, RunReport, Way};

use crate::Now;
use crate::campaign::{Campaign, Ticket};
use crate::cell::Purpose;
use crate::choice::{Choice, seed_and_shape};
use crate::collision::{Ticketed, Trial};
use crate::confirmation::Resolution;
use crate::events::{Action, JobId, Unusable};
use crate::jobs::Jobs;
use crate::reporter::Reporter;
use crate::slots::{Placed, Slots, Task};
use crate::task::{
    AssignedRun, Assignment, Attempt, CacheChange, Files, Finished, Ran, TaskId, TaskProgress,
};

/// Every run that a worker holds, and the parts that it passes through.
#[derive(Default)]
pub struct Runs {
    pub campaigns: BTreeMap<CampaignId, Campaign>,
    pub jobs: Jobs,
    pub slots: Slots,
    pub reporter: Reporter,
    pub actions: Vec<Action>,
    pub now: Now,
}

/// What the runs of one task have in common.
struct Launch {
    seed: Option<i64>,
    slots: u32,
    conditions: Conditions,
    has_whole_worker: bool,
    is_only_copy: bool,
}

fn campaign_of(campaigns: &mut BTreeMap<CampaignId, Campaign>, id: CampaignId) -> &mut Campaign {
    campaigns.get_mut(&id).expect("a campaign with runs is kept")
}

impl Runs {
    pub fn accept(&mut self, lease: Lease) {
        if !self.reporter.ledger.accept(&lease) {
            return;
        }
        let campaign = self.campaigns.entry(lease.campaign).or_default();
        if !campaign.has_waiting_work() && self.slots.held_by(lease.campaign) == 0 {
            campaign.forget_shortfalls();
            self.jobs.forget_shortfalls(lease.campaign);
        }
        campaign.add(&lease, self.now);
        for (setup, job) in lease.jobs {
            self.jobs.want(JobId { campaign: lease.campaign, setup }, job);
        }
    }

    /// Reports the waiting runs that will not run here, and asks the cache about cells that are new.
    pub fn review(&mut self) {
        let mut ended = Vec::new();
        let mut look_ups: BTreeMap<JobId, Vec<Arc<LeasedCell>>> = BTreeMap::new();
        for campaign in self.campaigns.values_mut().filter(|campaign| campaign.needs_review) {
            campaign.needs_review = false;
            campaign.waiting.retain(|ticket| {
                let cell = campaign.cells.entry(ticket.run.cell).or_default();
                let reason =
                    self.jobs.unusable(ticket.job()).cloned().or(cell.refused.clone().map(Unusable::from));
                if let Some(reason) = reason {
                    cell.confirmation.abandon();
                    ended.push((ticket.clone(), reason));
                    return false;
                }
                if cell.needs_look_up() && self.jobs.ready(ticket.job()).is_some() {
                    cell.is_being_looked_up = true;
                    look_ups.entry(ticket.job()).or_default().push(ticket.cell.clone());
                }
                true
            });
            // A check whose cell can no longer run would hold its failures for ever.
            for copies in campaign.copies.values_mut() {
                copies.retain(|ticket| {
                    let refused = campaign.cells[&ticket.run.cell].refused.clone().map(Unusable::from);
                    let reason = self.jobs.unusable(ticket.job()).cloned().or(refused);
                    ended.extend(reason.clone().map(|reason| (ticket.clone(), reason)));
                    reason.is_none()
                });
            }
        }
        self.actions.extend(look_ups.into_iter().map(|(job, cells)| Action::LookUp(job, cells)));
        for (ticket, reason) in ended {
            let ending = match reason {
                Unusable::Refused(reason) => Ending::NotRun(reason),
                Unusable::Fault(fault) => Ending::WorkerFault(fault),
            };
            self.end(&ticket, ending, None);
        }
    }

    pub fn start(&mut self, id: CampaignId, choices: &[Choice], slots: u32) {
        let campaign = campaign_of(&mut self.campaigns, id);
        let take = |choice: &Choice| {
            let ticket = campaign.waiting.remove(choice.position).expect("it was just chosen");
            Placed::new(ticket, choice.purpose, None, false)
        };
        let mut runs: Vec<Placed> = choices.iter().rev().map(take).collect();
        runs.reverse();
        let Choice { seed, conditions, needs_whole_worker, is_only_copy, .. } = choices[0];
        self.launch(
            runs,
            Launch { seed, slots, conditions, has_whole_worker: needs_whole_worker, is_only_copy },
        );
    }

    /// Waiting runs of the held failure's cell serve for the trial where they can, so that it wastes nothing.
    pub fn start_trial(&mut self, trial: Trial, held: &Ticket, conditions: Conditions, is_draining: bool) {
        for _ in 0..trial.copies() {
            let campaign = campaign_of(&mut self.campaigns, held.campaign);
            let cell = &campaign.cells[&held.run.cell];
            // A trial that adds load, or shares no slot when it should, is no part of the experiment.
            // And a stop rule may want no run after this failure.
            let may_count = trial != Trial::AloneUnderLoad
                && conditions.oversubscribe == 0
                && !campaign.terms.wait_after_failure
                && !is_draining
                && cell.confirmation.held_run().is_none();
            let position =
                campaign.waiting.iter().position(|ticket| may_count && ticket.run.cell == held.run.cell);
            let waiting = position.and_then(|position| campaign.waiting.remove(position));
            let (is_extra, ticket) = (waiting.is_none(), waiting.unwrap_or_else(|| held.clone()));
            let (seed, shape) =
                seed_and_shape(&ticket, self.jobs.job(ticket.job()).expect("the job is ready"));
            // The two of a pair must run in the same way, or they would not meet.
            let purpose = match cell.purpose(&ticket.cell, shape) {
                Some(Purpose::Replay | Purpose::Control) => Purpose::Replay,
                _ => Purpose::Jtreg,
            };
            let is_only_copy = trial != Trial::Pair;
            let launch =
                Launch { seed, slots: 1, conditions, has_whole_worker: conditions.idle, is_only_copy };
            self.launch(vec![Placed::new(ticket, purpose, Some(trial), is_extra)], launch);
        }
    }

    fn launch(&mut self, runs: Vec<Placed>, launch: Launch) {
        let Launch { seed, slots, conditions, has_whole_worker, is_only_copy } = launch;
        let (job, purpose) = (runs[0].ticket.job(), runs[0].purpose);
        let campaign = campaign_of(&mut self.campaigns, job.campaign);
        (campaign.last_served, campaign.last_active) = (Some(self.now), self.now);
        let assign = |Placed { ticket, purpose, trial, .. }: &Placed| {
            let cell = campaign.cells.entry(ticket.run.cell).or_default();
            cell.needs_whole_worker = false;
            if *purpose == Purpose::Control {
                cell.controls.start();
                campaign.controls.start();
            }
            AssignedRun {
                run: ticket.run,
                cell: ticket.cell.clone(),
                is_sample: cell.samples < PASSING_SAMPLES,
                needs_fresh_agent: trial.is_some() || cell.controls.need_fresh_agent(),
                is_suspect: cell.needs_own_process,
                is_only_copy,
            }
        };
        let assigned: Vec<AssignedRun> = runs.iter().map(assign).collect();
        let runs = runs.into_iter().map(Some).collect();
        let id = self.slots.add(Task {
            job,
            slots,
            runs,
            conditions,
            has_whole_worker,
            began: self.now,
            has_begun: false,
            is_cancelled: false,
        });
        if assigned.len() == 1 {
            // jtreg's start-up is part of this run: the JVM under test may crash in it.
            self.started(id, 0);
        }
        let way = if purpose == Purpose::Replay { Way::Replay } else { Way::Jtreg };
        let without_jfr = purpose == Purpose::WithoutJfr;
        self.actions.push(Action::Start(Assignment {
            id,
            job,
            way,
            without_jfr,
            runs: assigned,
            seed,
            slots,
            conditions,
            has_whole_worker,
        }));
    }

    pub fn progressed(&mut self, id: TaskId, progress: TaskProgress) {
        match progress {
            TaskProgress::Narrowed(slots) => {
                self.slots.tasks.get_mut(&id).into_iter().for_each(|task| task.slots = slots)
            }
            TaskProgress::Started(index) => self.started(id, index),
            TaskProgress::Finished(index, finished) => self.finished(id, index, finished),
        }
    }

    /// From now on the run is not given back when it is recalled.
    fn started(&mut self, id: TaskId, index: usize) {
        let Some(Placed { ticket, .. }) = self.slots.start(id, index, self.now) else { return };
        self.reporter.ledger.set_started(ticket.lease, ticket.run, true);
        let cell = campaign_of(&mut self.campaigns, ticket.campaign).cell_mut(ticket.run.cell);
        // If a cell kills its worker, the coordinator must have heard that it was running.
        if !std::mem::replace(&mut cell.has_started, true) {
            self.reporter.hurry_heartbeat();
        }
    }

    fn finished(
        &mut self,
        id: TaskId,
        index: usize,
        Finished { attempt, cache_change, isolation }: Finished,
    ) {
        let Some(task) = self.slots.tasks.get_mut(&id) else { return };
        let Some(run) = task.runs[index].take() else { return };
        let job = self.jobs.job(task.job).expect("a job with a task is kept");
        let (has_jfr, (_, shape)) = (job.options.recording.is_some(), seed_and_shape(&run.ticket, job));
        let campaign = campaign_of(&mut self.campaigns, task.job.campaign);
        campaign.last_active = self.now;
        if run.purpose == Purpose::Capture && cache_change.is_some() {
            campaign.look_up_again(run.ticket.test());
        }
        let cell = campaign.cells.entry(run.ticket.run.cell).or_default();
        match cache_change {
            Some(CacheChange::ClassesLost) => drop(campaign.compiled.remove(&cell.classes)),
            Some(_) => drop(campaign.compiled.insert(cell.classes)),
            None => {}
        }
        // A run without JFR has a recipe of its own.
        if let Some(change) = cache_change.filter(|_| run.purpose != Purpose::WithoutJfr) {
            cell.apply(change, shape);
        }
        if let Some(isolation) = isolation {
            cell.isolate(isolation);
        }
        if run.purpose == Purpose::Control {
            let time = (self.now - task.began) / task.runs.len() as u32;
            cell.controls.finish(time);
            campaign.controls.finish(time);
        }
        campaign.needs_review |= !matches!(attempt, Attempt::Ran(_));
        match attempt {
            Attempt::Ran(ran) => return self.judge(run, ran, has_jfr),
            Attempt::NotRun(Unusable::Refused(reason)) => cell.refused = Some(reason),
            Attempt::NotRun(fault @ Unusable::Fault(_)) => self.jobs.prepared(task.job, Err(fault)),
            Attempt::Again => {}
        }
        self.put_back(run);
    }

    /// Reports a result, unless more runs must first show whether it is the campaign's or the farm's doing.
    fn judge(&mut self, run: Placed, mut ran: Box<Ran>, has_jfr: bool) {
        ran.was_beside_copy |= run.was_beside_copy;
        let campaign = campaign_of(&mut self.campaigns, run.ticket.campaign);
        let cell = campaign.cells.entry(run.ticket.run.cell).or_default();
        let mut copies = match ran.execution.outcome.is_failure() {
            true => Some(campaign.copies.entry(run.ticket.test().to_owned()).or_default()),
            false => campaign.copies.get_mut(run.ticket.test()),
        };
        if let Some(copies) = &mut copies {
            copies.observe(&ran, run.trial, run.started.unwrap_or(self.now), self.now);
        }
        let resolution = (!run.is_extra).then(|| cell.confirmation.resolve(run.ticket.run, ran, has_jfr));
        let mut results: Vec<Ticketed> = Vec::new();
        let mut again = None;
        match resolution {
            None => {}
            Some(Resolution::Report(ran)) => match &mut copies {
                Some(copies) => results.extend(copies.offer((run.ticket, ran), cell.has_passed)),
                None => results.push((run.ticket, ran)),
            },
            Some(Resolution::TryAgain) => again = Some(run),
            Some(Resolution::Refuse(reason)) => (cell.refused, again) = (Some(reason), Some(run)),
        }
        results.extend(copies.map(|copies| copies.release()).unwrap_or_default());
        again.into_iter().for_each(|run| self.put_back(run));
        results.into_iter().for_each(|result| self.report(result));
    }

    fn report(&mut self, (ticket, ran): Ticketed) {
        let Ran { mut execution, files, .. } = *ran;
        let (_, shape) =
            seed_and_shape(&ticket, self.jobs.job(ticket.job()).expect("a job with runs is kept"));
        let campaign = campaign_of(&mut self.campaigns, ticket.campaign);
        campaign.controls.count(&execution);
        campaign.cell_mut(ticket.run.cell).note(&mut execution, &ticket.cell, shape);
        let (campaign, test) = (ticket.campaign, ticket.test());
        tracing::debug!(%campaign, run = %ticket.run.id(campaign), test, outcome = %execution.outcome, way = %execution.way, "ran");
        self.end(&ticket, Ending::Ran(execution), files);
    }

    fn end(&mut self, ticket: &Ticket, ending: Ending, files: Option<Files>) {
        let is_plain = matches!(&ending, Ending::Ran(execution) if execution.evidence.is_none());
        let has_signature = ending.has_signature();
        if !self.reporter.report(ticket, ending, files, self.now, &mut self.actions) {
            return;
        }
        let campaign = campaign_of(&mut self.campaigns, ticket.campaign);
        campaign.cell_mut(ticket.run.cell).unacknowledged_failures += u32::from(has_signature);
        campaign.unacknowledged_failures += u32::from(has_signature);
        // The coordinator lends more only when it hears of results, so a short queue cannot wait.
        if !is_plain || campaign.waiting.len() < 2 * self.slots.held().max(1) as usize {
            self.reporter.hurry_reports();
        }
    }

    pub fn acknowledged(&mut self, sequences: &[u64]) {
        for RunReport { campaign, run, ending, .. } in
            self.reporter.acknowledged(sequences, self.now, &mut self.actions)
        {
            if let Some(campaign) = self.campaigns.get_mut(&campaign).filter(|_| ending.has_signature()) {
                let failures = &mut campaign.cell_mut(run.cell).unacknowledged_failures;
                *failures = failures.saturating_sub(1);
                campaign.unacknowledged_failures = campaign.unacknowledged_failures.saturating_sub(1);
            }
        }
    }

    pub fn task_ended(&mut self, id: TaskId, breakage: Option<Attempt>) {
        let first_open =
            self.slots.tasks.get(&id).and_then(|task| task.runs.iter().position(Option::is_some));
        if let (Some(attempt), Some(index)) = (breakage, first_open) {
            self.finished(id, index, attempt.into());
        }
        self.withdraw(id, |_| true);
        self.slots.tasks.remove(&id);
    }

    /// Takes runs from a task and puts them back at the head of their queue.
    pub fn withdraw(&mut self, id: TaskId, which: impl Fn(&Placed) -> bool) {
        let Some(task) = self.slots.tasks.get_mut(&id) else { return };
        let runs: Vec<Placed> =
            task.runs.iter_mut().rev().filter_map(|run| run.take_if(|run| which(run))).collect();
        runs.into_iter().for_each(|run| self.put_back(run));
    }

    fn put_back(&mut self, Placed { ticket, purpose, is_extra, .. }: Placed) {
        let campaign = campaign_of(&mut self.campaigns, ticket.campaign);
        let cell = campaign.cells.entry(ticket.run.cell).or_default();
        if purpose == Purpose::Control {
            cell.controls.withdraw();
            campaign.controls.withdraw();
        }
        if !is_extra && self.reporter.ledger.is_open(ticket.lease, ticket.run) {
            // A run with a failure in hand has started, and a stop rule must not take it back.
            let is_held = cell.confirmation.held_run() == Some(ticket.run);
            self.reporter.ledger.set_started(ticket.lease, ticket.run, is_held);
            campaign.put_back(ticket);
        }
    }

    /// Forgets the runs that have been given back.
    pub fn drop_recalled(&mut self) {
        let ledger = &self.reporter.ledger;
        let is_open = |ticket: &Ticket| ledger.is_open(ticket.lease, ticket.run);
        let mut closed = Vec::new();
        for run in self.slots.tasks.values_mut().flat_map(|task| &mut task.runs) {
            closed.extend(run.take_if(|run| !is_open(&run.ticket)));
        }
        for (&id, campaign) in &mut self.campaigns {
            campaign.waiting.retain(is_open);
            campaign.copies.values_mut().for_each(|copies| copies.retain(is_open));
            for cell in campaign.cells.values_mut() {
                let Some(held) = cell.confirmation.held_run() else { continue };
                let mut tickets = campaign.waiting.iter().chain(self.slots.runs().map(|run| &run.ticket));
                if !tickets.any(|ticket| (ticket.campaign, ticket.run) == (id, held)) {
                    cell.confirmation.abandon();
                }
            }
        }
        closed.into_iter().for_each(|run| self.put_back(run));
    }

    /// A task is stopped as soon as it has no run left that is wanted.
    pub fn cancel_empty_tasks(&mut self) {
        for (&id, task) in &mut self.slots.tasks {
            if !task.is_cancelled && task.runs.iter().all(Option::is_none) {
                task.is_cancelled = true;
                self.actions.push(Action::Cancel(id));
            }
        }
    }
}
