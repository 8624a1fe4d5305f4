//! Which of a campaign's waiting runs can start, how, and together with which others.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use jtfarm_jtreg::invocation::{RecipeShape, RunOptions};
use jtfarm_jtreg::jtr::result_stem;
use jtfarm_model::{CampaignId, CellId, Conditions, Job};

use crate::Now;
use crate::campaign::{Campaign, Ticket};
use crate::cell::{ClassesKey, Purpose};
use crate::jobs::Jobs;
use crate::slots::Slots;

/// Other runs of a test wait this long for its first one, whose classes and recipe they can use.
/// Beside a test that takes longer, compiling again costs less than idle slots.
const CAPTURE_PATIENCE: Duration = Duration::from_secs(5);
const MAX_BATCH: usize = 1000;

/// How a waiting run would be executed now.
#[derive(Clone, Copy)]
pub struct Choice {
    /// In its campaign's queue.
    pub position: usize,
    pub setup: u32,
    pub purpose: Purpose,
    pub seed: Option<i64>,
    pub conditions: Conditions,
    pub needs_whole_worker: bool,
    pub is_only_copy: bool,
    /// It can share a jtreg process with other tests.
    can_share: bool,
}

/// The seed that a run gets, and so the shape of its recipe.
pub fn seed_and_shape(ticket: &Ticket, job: &Job) -> (Option<i64>, RecipeShape) {
    let seed = RunOptions::new(&job.options, None, ticket.campaign.seed(ticket.run.ordinal)).seed();
    (seed, RecipeShape::of(&job.options, seed))
}

/// What keeps waiting runs from starting.
pub struct Obstacles<'a> {
    jobs: &'a Jobs,
    capturing: HashSet<(CampaignId, CellId)>,
    compiling: HashSet<ClassesKey>,
    has_exclusive_test: bool,
    /// Tests that a check for collisions has to itself.
    checked: HashSet<&'a str>,
    /// Tests that run one copy at a time, and those of them that are running.
    single: HashSet<&'a str>,
    taken: HashSet<&'a str>,
    /// Only runs that have started already may go on.
    is_draining: bool,
}

impl<'a> Obstacles<'a> {
    pub fn of(
        campaigns: &'a BTreeMap<CampaignId, Campaign>,
        jobs: &'a Jobs,
        slots: &'a Slots,
        is_draining: bool,
        now: Now,
    ) -> Self {
        let (capturing, compiling, checked, single, taken) = Default::default();
        let mut obstacles = Self {
            jobs,
            capturing,
            compiling,
            has_exclusive_test: false,
            checked,
            single,
            taken,
            is_draining,
        };
        for (&id, campaign) in campaigns {
            for (test, copies) in &campaign.copies {
                if copies.is_being_checked() {
                    obstacles.checked.insert(test);
                } else if copies.collide() && (!campaign.waiting.is_empty() || slots.held_by(id) > 0) {
                    obstacles.single.insert(test);
                }
            }
        }
        let mut slow = Vec::new();
        for task in slots.tasks.values() {
            let campaign = &campaigns[&task.job.campaign];
            for run in task.runs.iter().flatten() {
                obstacles.has_exclusive_test |= run.ticket.cell.test.exclusive && run.started.is_some();
                obstacles.taken.extend(obstacles.single.get(run.ticket.test()));
                if run.purpose != Purpose::Capture {
                    continue;
                }
                let cell = (task.job.campaign, run.ticket.run.cell);
                let classes = campaign.cells[&cell.1].classes;
                if run.started.is_some_and(|start| now - start >= CAPTURE_PATIENCE) {
                    slow.push((cell, classes));
                } else {
                    obstacles.capturing.insert(cell);
                    obstacles.compiling.extend((!campaign.compiled.contains(&classes)).then_some(classes));
                }
            }
        }
        // Once one run has outlasted the patience, no other is waited for.
        for (cell, classes) in slow {
            obstacles.capturing.remove(&cell);
            obstacles.compiling.remove(&classes);
        }
        obstacles
    }

    /// The campaign's runs that could start now, in their order.
    pub fn choices(&self, campaign: &'a Campaign) -> impl Iterator<Item = Choice> {
        campaign
            .waiting
            .iter()
            .enumerate()
            .filter_map(|(position, ticket)| self.choice(campaign, position, ticket))
    }

    fn choice(&self, campaign: &Campaign, position: usize, ticket: &Ticket) -> Option<Choice> {
        let (job, cell, test) =
            (self.jobs.ready(ticket.job())?, &campaign.cells[&ticket.run.cell], &ticket.cell.test);
        let is_held_back = match cell.confirmation.held_run() {
            Some(held) => held != ticket.run,
            None => self.is_draining,
        };
        if is_held_back
            || campaign.terms.wait_after_failure && cell.unacknowledged_failures > 0
            || campaign.terms.fail_fast && campaign.unacknowledged_failures > 0
            || test.exclusive && self.has_exclusive_test
            || self.capturing.contains(&(ticket.campaign, ticket.run.cell))
            || self.checked.contains(ticket.test())
            || self.taken.contains(ticket.test())
        {
            return None;
        }
        let (seed, shape) = seed_and_shape(ticket, job);
        let mut purpose = cell.purpose(&ticket.cell, shape)?;
        let is_campaigns_control = purpose == Purpose::Replay
            && cell.controls.have_no_jtreg_run()
            && campaign.controls.have_time_for_one();
        if is_campaigns_control {
            purpose = Purpose::Control;
        }
        // jtreg disturbs nothing and runs predecessors in an order of its own, so such runs could not be compared.
        if purpose == Purpose::Control
            && !(job.options.disturbances.is_empty() && job.predecessors.is_empty())
        {
            purpose = Purpose::Replay;
        }
        if purpose == Purpose::Capture && self.compiling.contains(&cell.classes) {
            return None;
        }
        let conditions = job.options.conditions;
        let needs_whole_worker = ticket.cell.alone || cell.needs_whole_worker || conditions.idle;
        let is_only_copy = self.single.contains(ticket.test());
        let needs_own_process = needs_whole_worker
            || is_campaigns_control
            || is_only_copy
            || cell.needs_own_process
            || test.cleans_shared_classes
            || !job.predecessors.is_empty()
            || conditions.cpus > 0;
        let can_share = !needs_own_process && !matches!(purpose, Purpose::Replay | Purpose::WithoutJfr);
        let setup = ticket.cell.setup;
        Some(Choice {
            position,
            setup,
            purpose,
            seed,
            conditions,
            needs_whole_worker,
            is_only_copy,
            can_share,
        })
    }

    /// The runs that go in one task with `first`. It has `slots` of the campaign's `limit`, and the slots
    /// that are busy now are left their part.
    pub fn batch(&self, campaign: &'a Campaign, first: Choice, slots: u32, limit: u32) -> Vec<Choice> {
        if !first.can_share {
            return vec![first];
        }
        let is_alike = |choice: &Choice| choice.conditions.shared() == first.conditions.shared();
        let startable: Vec<Choice> = self.choices(campaign).filter(is_alike).collect();
        let most = (startable.len() * slots as usize).div_ceil(limit as usize).clamp(1, MAX_BATCH);

        // jtreg uses a test's name as a directory, so no test may have the name of another's directory.
        let (mut stems, mut directories) = (HashSet::new(), HashSet::new());
        let mut has_own_directory = |choice: &Choice| {
            let stem = PathBuf::from(result_stem(campaign.waiting[choice.position].test()));
            let clashes = directories.contains(&stem) || stem.ancestors().any(|outer| stems.contains(outer));
            if !clashes {
                directories.extend(stem.ancestors().skip(1).map(PathBuf::from));
                stems.insert(stem);
            }
            !clashes
        };
        let fits =
            |choice: &Choice| choice.can_share && (choice.setup, choice.seed) == (first.setup, first.seed);
        startable.into_iter().filter(|choice| fits(choice) && has_own_directory(choice)).take(most).collect()
    }
}
