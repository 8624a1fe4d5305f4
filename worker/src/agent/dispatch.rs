//! Gives free slots to waiting runs.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jtfarm_jtreg::invocation::{MAX_CONCURRENCY, RunOptions};
use jtfarm_jtreg::jtr::result_stem;
use jtfarm_model::{CampaignId, CellId, Ending, PASSING_SAMPLES};
use tokio_util::sync::CancellationToken;

use super::state::{Assigned, Campaign, JobState, Purpose, Task, TaskId, Ticket};
use super::{Agent, Event};
use crate::cache::{Knowledge, Recorded};
use crate::execute::batch::{Batch, Progress};
use crate::execute::replay::Replay;
use crate::jobs::ReadyJob;

/// Other runs of a test wait this long for its first one, whose classes and recipe they can use.
/// Beside a test that takes longer, compiling again costs less than idle slots.
const RECORDING_PATIENCE: Duration = Duration::from_secs(5);
/// A jtreg process is wound up for a campaign that has had no slot for this long.
const TURN: Duration = Duration::from_secs(30);
const MAX_BATCH: usize = 1000;

/// How a waiting run would be executed now.
#[derive(Clone)]
struct Choice {
    /// In its campaign's queue.
    position: usize,
    ready: Arc<ReadyJob>,
    purpose: Purpose,
    recorded: Option<Arc<Recorded>>,
    seed: Option<i64>,
}

/// What the running tasks keep other runs from doing.
#[derive(Default)]
struct Obstacles {
    recording: HashSet<(CampaignId, CellId)>,
    compiling: HashSet<PathBuf>,
    exclusive: bool,
}

impl Agent {
    pub(super) fn dispatch(&mut self) {
        self.end_refused();
        while !self.tasks.values().any(|task| task.alone) && self.start_one() {}
    }

    fn end_refused(&mut self) {
        let mut refused = Vec::new();
        for campaign in self.campaigns.values_mut().filter(|campaign| campaign.has_refusals) {
            campaign.has_refusals = false;
            campaign.waiting.retain(|ticket| {
                let of_job = match campaign.jobs.get(&ticket.cell.setup) {
                    Some(JobState::Refused(reason)) => Some(reason),
                    _ => None,
                };
                let reason = of_job.or_else(|| campaign.cells.get(&ticket.run.cell)?.refused.as_ref());
                refused.extend(reason.map(|reason| (ticket.clone(), reason.clone())));
                reason.is_none()
            });
        }
        for (ticket, reason) in refused {
            self.end(&ticket, Ending::NotRun(reason), None);
        }
    }

    /// False if nothing more can start.
    fn start_one(&mut self) -> bool {
        let mut by_campaign: HashMap<CampaignId, u32> = HashMap::new();
        let mut by_user: HashMap<&str, u32> = HashMap::new();
        for task in self.tasks.values() {
            *by_campaign.entry(task.campaign).or_default() += task.slots;
            *by_user.entry(&self.campaigns[&task.campaign].terms.user).or_default() += task.slots;
        }
        let held = |id: &CampaignId| by_campaign.get(id).copied().unwrap_or(0);
        let machine = &self.options.machine;
        let active =
            self.campaigns.iter().filter(|(id, campaign)| held(id) > 0 || !campaign.waiting.is_empty());
        let capacity =
            active.map(|(_, campaign)| machine.slots_for(campaign.terms.slots)).fold(machine.slots, u32::max);
        let free = capacity.saturating_sub(by_campaign.values().sum());

        let mut claims: Vec<(CampaignId, &Campaign)> =
            self.campaigns.iter().map(|(id, campaign)| (*id, campaign)).collect();
        claims.retain(|(id, campaign)| {
            !campaign.waiting.is_empty() && held(id) < machine.slots_for(campaign.terms.slots)
        });
        claims.sort_by_key(|(id, Campaign { terms, last_served, .. })| {
            (Reverse(terms.priority), by_user.get(terms.user.as_str()).copied(), held(id), *last_served)
        });
        let claim = |(id, campaign): &(CampaignId, &Campaign)| {
            let rivals =
                claims.iter().filter(|(_, other)| other.terms.priority == campaign.terms.priority).count()
                    as u32;
            (*id, machine.slots_for(campaign.terms.slots), rivals)
        };
        for (id, limit, rivals) in claims.iter().map(claim).collect::<Vec<_>>() {
            if free == 0 && !self.tasks.values().any(|task| task.campaign != id && task.runs.len() > 1) {
                continue;
            }
            let obstacles = self.obstacles();
            let Some(first) = self.choices(id, &obstacles).next() else { continue };
            if free == 0 {
                self.make_room(id, held(&id));
                return false;
            }
            if self.campaigns[&id].waiting[first.position].cell.alone && !self.tasks.is_empty() {
                return false;
            }
            let slots = free.min(limit - held(&id)).min(capacity.div_ceil(rivals)).min(MAX_CONCURRENCY);
            let choices = if first.recorded.is_some() {
                vec![first]
            } else {
                self.batch(id, &first, &obstacles, slots, limit)
            };
            self.launch(id, &choices, slots.min(choices.len() as u32));
            return true;
        }
        false
    }

    fn obstacles(&self) -> Obstacles {
        let mut obstacles = Obstacles::default();
        for task in self.tasks.values() {
            for Assigned { ticket, purpose, started } in task.runs.iter().flatten() {
                obstacles.exclusive |=
                    ticket.cell.test.exclusive && (started.is_some() || task.runs.len() == 1);
                if *purpose == Purpose::Record
                    && started.is_none_or(|start| start.elapsed() < RECORDING_PATIENCE)
                {
                    obstacles.recording.insert((task.campaign, ticket.run.cell));
                    let classes = self.campaigns[&task.campaign]
                        .cells
                        .get(&ticket.run.cell)
                        .and_then(|log| log.classes.as_ref());
                    obstacles.compiling.extend(
                        classes.filter(|(_, compiled)| !compiled).map(|(directory, _)| directory.clone()),
                    );
                }
            }
        }
        // Once one run has outlasted the patience, no other is waited for.
        for task in self.tasks.values() {
            let is_slow = |run: &&Assigned| {
                run.purpose == Purpose::Record
                    && run.started.is_some_and(|it| it.elapsed() >= RECORDING_PATIENCE)
            };
            for Assigned { ticket, .. } in task.runs.iter().flatten().filter(is_slow) {
                obstacles.recording.remove(&(task.campaign, ticket.run.cell));
                obstacles.compiling.remove(&task.ready.cache.test_directory(&ticket.cell.test));
            }
        }
        obstacles
    }

    /// The campaign's runs that could start now, in their order.
    fn choices(&mut self, id: CampaignId, obstacles: &Obstacles) -> impl Iterator<Item = Choice> {
        let Campaign { waiting, jobs, cells, terms, .. } =
            self.campaigns.get_mut(&id).expect("it has a claim");
        waiting.iter().enumerate().filter_map(move |(position, Ticket { run, cell, .. })| {
            let Some(JobState::Ready(ready)) = jobs.get(&cell.setup) else { return None };
            let log = cells.entry(cell.id).or_default();
            let is_held = terms.wait_after_failure && log.unacknowledged_failures > 0
                || log.doubts.held_run().is_some_and(|held| held != *run);
            if is_held
                || cell.test.exclusive && obstacles.exclusive
                || obstacles.recording.contains(&(id, cell.id))
            {
                return None;
            }
            let seed = RunOptions::new(&ready.job.options, None, id.seed(run.ordinal)).seed();
            if let Some(ready) = ready.unrecorded.clone().filter(|_| log.doubts.next_try_is_unrecorded()) {
                return Some(Choice { position, ready, purpose: Purpose::Unrecorded, recorded: None, seed });
            }
            let bare = RunOptions::are_none(&ready.job.options, seed);
            let knowledge = log.knowledge[usize::from(bare)]
                .get_or_insert_with(|| ready.cache.knowledge(&cell.test, bare));
            let (purpose, recorded) = match knowledge {
                None => (Purpose::Record, None),
                Some(Knowledge::Replayable(_)) if !cell.no_replay && log.controls.are_due() => {
                    (Purpose::Control, None)
                }
                Some(Knowledge::Replayable(recorded)) if !cell.no_replay => {
                    (Purpose::Replay, Some(recorded.clone()))
                }
                Some(_) => (Purpose::Jtreg, None),
            };
            if purpose == Purpose::Record {
                let look_up =
                    || (ready.cache.test_directory(&cell.test), ready.cache.is_compiled(&cell.test));
                if obstacles.compiling.contains(&log.classes.get_or_insert_with(look_up).0) {
                    return None;
                }
            }
            Some(Choice { position, ready: ready.clone(), purpose, recorded, seed })
        })
    }

    /// The runs that can share a jtreg process with `first`. Slots that are busy now are left their part.
    fn batch(
        &mut self,
        id: CampaignId,
        first: &Choice,
        obstacles: &Obstacles,
        slots: u32,
        limit: u32,
    ) -> Vec<Choice> {
        let startable: Vec<Choice> = self.choices(id, obstacles).collect();
        let most = (startable.len() * slots as usize).div_ceil(limit as usize).clamp(1, MAX_BATCH);
        let waiting = &self.campaigns[&id].waiting;
        let is_solitary = |choice: &Choice| {
            let cell = &waiting[choice.position].cell;
            cell.alone || cell.test.cleans_shared_classes
        };
        if is_solitary(first) {
            return vec![first.clone()];
        }
        // jtreg uses a test's name as a directory, so no test may have the name of another's directory.
        let (mut stems, mut directories) = (HashSet::new(), HashSet::new());
        let mut has_own_directory = |choice: &Choice| {
            let stem = PathBuf::from(result_stem(&waiting[choice.position].cell.test.name));
            let clashes = directories.contains(&stem) || stem.ancestors().any(|outer| stems.contains(outer));
            if !clashes {
                directories.extend(stem.ancestors().skip(1).map(PathBuf::from));
                stems.insert(stem);
            }
            !clashes
        };
        let fits = |choice: &Choice| {
            choice.recorded.is_none()
                && Arc::ptr_eq(&choice.ready, &first.ready)
                && choice.seed == first.seed
                && !is_solitary(choice)
        };
        startable.into_iter().filter(|choice| fits(choice) && has_own_directory(choice)).take(most).collect()
    }

    fn launch(&mut self, id: CampaignId, choices: &[Choice], slots: u32) {
        let campaign = self.campaigns.get_mut(&id).expect("it has a claim");
        (campaign.last_served, campaign.last_active) = (Some(Instant::now()), Instant::now());
        let mut runs = Vec::new();
        for choice in choices.iter().rev() {
            let ticket = campaign.waiting.remove(choice.position).expect("it was just chosen");
            campaign.cells.entry(ticket.run.cell).or_default().controls.started +=
                u32::from(choice.purpose == Purpose::Control);
            runs.push(Assigned { ticket, purpose: choice.purpose, started: None });
        }
        runs.reverse();
        let Choice { ready, recorded, seed, .. } = choices[0].clone();
        let cells: Vec<_> = runs.iter().map(|run| run.ticket.cell.clone()).collect();
        let samples: Vec<bool> =
            cells.iter().map(|cell| campaign.cells[&cell.id].samples < PASSING_SAMPLES).collect();
        let own_classes = !campaign.cells[&cells[0].id].leaves_classes_alone;

        self.next_task += 1;
        let (task, cancel, is_single) = (TaskId(self.next_task), CancellationToken::new(), runs.len() == 1);
        let (setup, alone, runs) = (cells[0].setup, cells[0].alone, runs.into_iter().map(Some).collect());
        self.tasks.insert(
            task,
            Task {
                campaign: id,
                setup,
                ready: ready.clone(),
                slots,
                runs,
                alone,
                cancel: cancel.clone(),
                began: Instant::now(),
            },
        );
        if is_single {
            // jtreg's start-up is part of this run: the JVM under test may crash in it.
            self.mark_started(task, 0);
        }
        let (bench, events) = (self.bench.clone(), self.events.clone());
        let tell = move |progress| drop(events.send(Event::Progress(task, progress)));
        let running = tokio::spawn(async move {
            match recorded {
                Some(recorded) => {
                    let replay = Replay {
                        bench,
                        ready,
                        cell: cells[0].clone(),
                        recorded,
                        seed,
                        own_classes,
                        is_sample: samples[0],
                    };
                    tell(Progress::Finished(0, replay.run(&cancel).await));
                }
                None => {
                    Batch { bench, ready, cells, samples, seed, concurrency: slots }.run(&cancel, tell).await
                }
            }
        });
        let events = self.events.clone();
        tokio::spawn(async move {
            let panic = running.await.err().map(|error| error.to_string());
            let _ = events.send(Event::TaskEnded(task, panic));
        });
    }

    /// Winds up a jtreg process of a campaign that has more than its share. Its tests that have
    /// started finish and count; the others go back into the queue.
    fn make_room(&mut self, claimant: CampaignId, held: u32) {
        let Campaign { terms, last_served, .. } = &self.campaigns[&claimant];
        let is_starved = held == 0 && last_served.is_none_or(|served| served.elapsed() > TURN);
        let must_yield =
            |task: &Task| match self.campaigns[&task.campaign].terms.priority.cmp(&terms.priority) {
                std::cmp::Ordering::Less => true,
                std::cmp::Ordering::Equal => {
                    task.campaign != claimant && (task.slots > held + 1 || is_starved)
                }
                std::cmp::Ordering::Greater => false,
            };
        let has_unstarted =
            |task: &Task| task.runs.iter().flatten().any(|run| run.started.is_none()) && task.runs.len() > 1;
        let yielding: Vec<TaskId> = self
            .tasks
            .iter()
            .filter(|(_, task)| has_unstarted(task) && must_yield(task))
            .map(|(id, _)| *id)
            .collect();
        for task in yielding {
            self.requeue(task, |run| run.started.is_none());
        }
    }
}
