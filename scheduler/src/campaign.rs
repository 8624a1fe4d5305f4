//! One campaign in the scheduler: its cells, what they still need, and when it is over.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jtfarm_model::stats::passes_to_settle;
use jtfarm_model::{
    Answer, Bisection, Campaign, CampaignState, Cell, CellId, CellState, Change, Execution, LeaseId, Machine,
    Outcome, Plan, Rules, Run, SavedCampaign, Tally,
};
use rangemap::RangeSet;
use regex::Regex;

use crate::blame::CellFaults;
use crate::fleet::Fleet;
use crate::forecast::Pace;
use crate::queues::{Inputs, Place, QueueKey, Queues, Turn, UNMEASURED};
use crate::run_lengths::RunLengths;
use crate::servers::{Server, Servers};
use crate::strategy::Strategy;
use crate::unsaved::Unsaved;
use crate::workers::{Worker, Workers};
use crate::{Now, cell};

/// A worker that went silent up to this long before a campaign began may still come back for it.
const RECENTLY: Duration = Duration::from_secs(300);
/// The report has them all.
const MOST_REMARKS: usize = 5;

static UNTOUCHED: LazyLock<CellState> = LazyLock::new(CellState::default);

pub struct LiveCampaign {
    pub campaign: Campaign,
    pub plan: Plan,
    cells: Vec<LiveCell>,
    pub queues: Queues,
    pub leases: BTreeSet<LeaseId>,
    pub servers: Servers,
    pub host_faults: BTreeMap<CellId, CellFaults>,
    /// What has happened to its counts, for those who watch it.
    remarks: BTreeSet<String>,
    pub fleet: Fleet,
    /// Slot time that it has been lent, for sharing fairly.
    pub lent_millis: u64,
    /// Runs have entered the queues since workers were last offered any.
    pub has_new_work: bool,
    /// Some leased runs may no longer be wanted.
    pub has_shrunk: bool,
    pub strategy: Option<Box<dyn Strategy>>,
    /// Something has happened that the strategy has not seen.
    pub has_news: bool,
    pub unsaved: Unsaved,
    /// The runs that are out.
    pub leased: u64,
    pub last_result: Option<Now>,
    pub pace: Pace,
    aim: Option<Regex>,
    /// The counted failures of all cells that it aims at.
    aimed: u64,
    rules: Arc<Rules>,
    /// For `until_below`.
    passes_to_settle: Option<u32>,
    /// The runs that are still wanted, by platform.
    pub remaining: [u64; 3],
    pub run_lengths: RunLengths,
    loaded: Now,
    clock: Now,
}

struct LiveCell {
    cell: Cell,
    /// Most cells of a large campaign have none for a long time.
    state: Option<Box<CellState>>,
    /// Its setup leaves it out.
    filtered: bool,
    /// The ordinals that are done or leased.
    taken: RangeSet<u32>,
    /// What it adds to the campaign's `remaining`.
    remaining: u32,
    place: Option<Place>,
    /// Under a strategy, only ordinals below this are wanted.
    quota: u32,
}

impl LiveCell {
    fn new(cell: Cell, state: Option<CellState>, filtered: bool) -> Self {
        let taken = state.as_ref().map(|state| state.done.clone()).unwrap_or_default();
        Self { cell, state: state.map(Box::new), filtered, taken, remaining: 0, place: None, quota: 0 }
    }

    fn state(&self) -> &CellState {
        self.state.as_deref().unwrap_or(&UNTOUCHED)
    }
}

impl LiveCampaign {
    pub fn new(saved: SavedCampaign, now: Now) -> Self {
        let SavedCampaign { campaign, plan, cells: mut states, strategy } = saved;
        let (filtered, servers) = (plan.filtered(), Servers::new(states.values()));
        let live = |cell: Cell| {
            LiveCell::new(cell, states.remove(&cell.id), filtered.contains_key(&(cell.setup, cell.test)))
        };
        let cells: Vec<LiveCell> = plan.cells().map(live).collect();
        let mut run_lengths = RunLengths::default();
        for state in cells.iter().filter_map(|cell| cell.state.as_deref()) {
            run_lengths.replace(None, state.recent_millis);
        }
        let mut live = Self {
            aim: campaign.settings.aim.as_deref().and_then(|aim| Regex::new(aim).ok()),
            aimed: cells.iter().filter_map(|cell| cell.state.as_deref()).map(cell::aimed_failures).sum(),
            rules: Rules::new(&plan.rules).into(),
            passes_to_settle: campaign.settings.stop.until_below.map(|bound| passes_to_settle(bound) as u32),
            run_lengths,
            unsaved: Unsaved::new(&campaign),
            campaign,
            plan,
            cells,
            queues: Queues::default(),
            leases: BTreeSet::new(),
            servers,
            host_faults: BTreeMap::new(),
            remarks: BTreeSet::new(),
            fleet: Fleet::default(),
            lent_millis: 0,
            has_new_work: true,
            has_shrunk: true,
            strategy: None,
            has_news: false,
            leased: 0,
            last_result: None,
            pace: Pace::default(),
            remaining: [0; 3],
            loaded: now,
            clock: now,
        };
        live.campaign.progress.cells = live.cells.len() as u32;
        live.resume_strategy(strategy);
        live.refresh_all();
        live
    }

    /// The plan has it already.
    pub fn add_cell(&mut self, cell: Cell, filtered: bool) {
        self.cells.push(LiveCell::new(cell, None, filtered));
        self.campaign.progress.cells += 1;
        self.unsaved.has_new_cells = true;
    }

    pub fn set_quota(&mut self, id: CellId, quota: u32) {
        let old = std::mem::replace(&mut self.cells[id.0 as usize].quota, quota);
        if old != quota {
            self.has_shrunk |= quota < old;
            self.refresh(id);
        }
    }

    pub fn is_filtered(&self, id: CellId) -> bool {
        self.cells[id.0 as usize].filtered
    }

    pub fn cell(&self, id: CellId) -> Cell {
        self.cells[id.0 as usize].cell
    }

    pub fn inputs(&self, id: CellId) -> Inputs {
        let setup = self.plan.setup(self.cell(id));
        Inputs { build: setup.build, suite: setup.suite }
    }

    pub fn state(&self, id: CellId) -> &CellState {
        self.cells[id.0 as usize].state()
    }

    pub fn place(&self, id: CellId) -> Option<&Place> {
        self.cells[id.0 as usize].place.as_ref()
    }

    pub fn is_running(&self) -> bool {
        self.campaign.state == CampaignState::Running
    }

    /// Whether no cell is to get another run.
    pub fn is_over(&self) -> bool {
        self.campaign.is_spent()
            || self.has_failed_fast()
            || self.campaign.answer.as_ref().is_some_and(|answer| answer.is_final())
    }

    pub fn has_failed_fast(&self) -> bool {
        self.campaign.settings.fail_fast && self.aimed > 0
    }

    /// Whether the budget has room for a run besides those that are out.
    pub fn can_afford_run(&self) -> bool {
        let Campaign { settings, progress, .. } = &self.campaign;
        settings.stop.budget.is_none_or(|budget| progress.tally.runs() + self.leased < budget)
    }

    fn ordinal_limit(&self, id: CellId) -> u32 {
        let LiveCell { filtered, quota, .. } = self.cells[id.0 as usize];
        let quota = match self.passes_to_settle {
            _ if self.plan.question.is_some() => quota,
            Some(passes) => cell::ordinals_to_settle(self.state(id), passes),
            None => u32::MAX,
        };
        if filtered || self.is_over() {
            0
        } else {
            cell::ordinal_limit(self.state(id), &self.campaign.settings.stop).min(quota)
        }
    }

    /// Whether the cell would get another run if the campaign were not over.
    fn has_runs_left(&self, id: CellId) -> bool {
        let limit = cell::ordinal_limit(self.state(id), &self.campaign.settings.stop);
        !self.is_filtered(id) && below(&self.state(id).done, limit) < limit
    }

    pub fn no_replay(&self, id: CellId) -> bool {
        self.campaign.settings.no_replay || self.state(id).replay_distrusted
    }

    /// Whether this worker, lent the run on these terms, should still start it.
    pub fn wants(&self, run: Run, server: Server, no_replay: bool) -> bool {
        let state = self.state(run.cell);
        run.ordinal < self.ordinal_limit(run.cell)
            && !state.refused_by.keys().any(|refused| server.is_named_by(refused))
            && !self.servers.is_set_aside(server.name, self.inputs(run.cell))
            && (no_replay || !self.no_replay(run.cell))
    }

    /// The most work that one slot should hold. Half of what is left stays in the queue, so that
    /// leases shrink towards the end.
    pub fn fair_millis(&self) -> u64 {
        match self.fleet.workers {
            0 | 1 => u64::MAX,
            _ => {
                (self.queues.millis(self.run_lengths.guess_millis()) / u128::from(2 * self.fleet.slots))
                    as u64
            }
        }
    }

    /// Changes a cell's state, and brings all that depends on it up to date.
    pub fn update(&mut self, id: CellId, change: impl FnOnce(&mut CellState)) {
        let (limit, was_over) = (self.ordinal_limit(id), self.is_over());
        let state = self.cells[id.0 as usize].state.get_or_insert_default();
        let (tally, millis, terms) =
            (state.counted(), state.recent_millis, (state.refused_by.len(), state.replay_distrusted));
        self.aimed -= cell::aimed_failures(state);
        change(state);
        self.aimed += cell::aimed_failures(state);
        self.campaign.progress.tally = replaced(self.campaign.progress.tally, tally, state.counted());
        self.run_lengths.replace(millis, state.recent_millis);
        self.has_shrunk |= terms != (state.refused_by.len(), state.replay_distrusted);
        self.has_shrunk |= self.ordinal_limit(id) < limit || self.is_over() != was_over;
        self.has_news = true;
        self.unsaved.cells.insert(id);
        if self.is_over() == was_over { self.refresh(id) } else { self.refresh_all() }
    }

    pub fn count(&mut self, run: Run, execution: &Execution) {
        let aimed = match &self.aim {
            Some(aim) => execution.signatures().iter().any(|signature| signature.matches(aim)),
            None => execution.outcome.is_failure(),
        };
        let (cells, bound) = (self.campaign.progress.cells, self.campaign.settings.stop.until_below);
        let (has_question, was_trusted) =
            (self.plan.question.is_some(), !self.state(run.cell).replay_distrusted);
        let (no_replay, rules) = (self.campaign.settings.no_replay, self.rules.clone());
        self.leased -= 1;
        self.update(run.cell, |state| {
            cell::count(state, run.ordinal, execution, aimed, cells);
            if has_question || bound.is_some() {
                cell::queue_result(state, run.ordinal, execution, aimed, no_replay, &rules);
            }
            if let Some(bound) = bound {
                if was_trusted && state.replay_distrusted {
                    cell::void_results(state);
                }
                cell::settle(state, bound);
            }
        });
        if execution.outcome == Outcome::Collision {
            self.remark(run.cell, "fails beside a second copy of itself; such runs are not counted, and each machine now runs one copy at a time");
        }
        if was_trusted && self.state(run.cell).replay_distrusted {
            self.remark(run.cell, "came out differently when it was replayed; its replays so far, and their failures, are set aside: they are not counted, and are done again under jtreg");
            if has_question {
                self.start_over();
            }
        }
    }

    fn remark(&mut self, cell: CellId, what: &str) {
        if self.remarks.len() < MOST_REMARKS {
            self.remarks.insert(format!("{} {what}", self.plan.test(self.cell(cell)).name));
        }
    }

    /// Marks a run as leased. False if it is done or leased already, or no run of this campaign.
    pub fn lease(&mut self, run: Run) -> bool {
        let Some(cell) =
            self.cells.get_mut(run.cell.0 as usize).filter(|cell| !cell.taken.contains(&run.ordinal))
        else {
            return false;
        };
        cell.taken.insert(run.ordinal..run.ordinal + 1);
        self.leased += 1;
        self.refresh(run.cell);
        true
    }

    /// Puts a leased run back into the queue.
    pub fn give_back(&mut self, run: Run) {
        self.cells[run.cell.0 as usize].taken.remove(run.ordinal..run.ordinal + 1);
        self.leased -= 1;
        self.refresh(run.cell);
    }

    /// The runs of a cell that are leased now.
    pub fn leased_runs(&self, id: CellId) -> u64 {
        u64::from(below(&self.cells[id.0 as usize].taken, u32::MAX)) - self.state(id).used()
    }

    pub fn cell_ids(&self) -> impl Iterator<Item = CellId> + use<> {
        (0..self.cells.len() as u32).map(CellId)
    }

    pub fn refresh_all(&mut self) {
        self.cell_ids().for_each(|id| self.refresh(id));
    }

    fn refresh(&mut self, id: CellId) {
        let limit = self.ordinal_limit(id);
        let state = self.state(id);
        let cell = &self.cells[id.0 as usize];
        let remaining = limit - below(&state.done, limit);
        let platform = self.plan.build(self.plan.setup(cell.cell)).platform;
        let is_in_agent_mode =
            self.plan.setup(cell.cell).options.mode == jtfarm_model::ExecutionMode::AgentVm;
        let millis = state.recent_millis.unwrap_or(UNMEASURED);
        let place = cell.taken.gaps(&(0..limit)).next().map(|gap| Place {
            key: QueueKey {
                platform,
                inputs: self.inputs(id),
                refused_by: state.refused_by.keys().cloned().collect(),
            },
            turn: Turn {
                ordinal: gap.start,
                length: Reverse(if is_in_agent_mode { UNMEASURED } else { millis }),
                cell: id,
                millis,
            },
            runs: limit - below(&cell.taken, limit),
        });
        let cell = &mut self.cells[id.0 as usize];
        let total = &mut self.remaining[platform as usize];
        *total = *total + u64::from(remaining) - u64::from(cell.remaining);
        cell.remaining = remaining;
        self.has_new_work |= cell.place.is_none() && place.is_some();
        self.queues.replace(cell.place.as_ref(), place.as_ref());
        cell.place = place;
    }

    pub fn admits(&self, machine: &Machine) -> bool {
        self.campaign.settings.admits(machine)
    }

    /// Whether the worker would be lent runs of this queue if it took work.
    pub fn could_use(&self, worker: &Worker, key: &QueueKey) -> bool {
        self.admits(&worker.record.machine) && self.servers.suits(key, worker.server())
    }

    pub fn slots_on(&self, machine: &Machine) -> u32 {
        machine.slots_for(self.campaign.settings.slots)
    }

    pub fn survey<'a>(&mut self, workers: impl Iterator<Item = &'a Worker>) {
        let is_expected = |it: &&Worker| {
            it.is_in_service() || it.was_in_service_since(self.loaded.saturating_sub(RECENTLY))
        };
        let workers = workers.filter(|it| is_expected(it) && self.admits(&it.record.machine));
        let (workers, lost): (Vec<_>, Vec<_>) = workers.partition(|worker| worker.is_in_service());
        self.servers.survey(&workers, &lost);
        let fleet = Fleet::of(&workers, |machine| self.slots_on(machine));
        (self.fleet, self.has_news) = (fleet, true);
    }

    /// Lets time pass: for the campaign's own limit, and for cells that no worker can serve.
    pub fn advance(&mut self, now: Now, workers: &Workers) {
        let passed = now - std::mem::replace(&mut self.clock, now);
        self.campaign.progress.notices.clear();
        if !self.is_running() {
            return;
        }
        let was_over = self.is_over();
        self.campaign.elapsed += passed;
        if self.is_over() && !was_over {
            self.give_up_on_unserved(now, Duration::ZERO, workers);
            self.has_shrunk = true;
            self.refresh_all();
        }
        self.give_up_on_unserved(now, self.campaign.settings.wait_for_workers, workers);
        let notices =
            self.servers.notices().chain(self.fleet.paused.clone()).chain(self.remarks.iter().cloned());
        self.campaign.progress.notices.extend(notices);
    }

    pub fn conclude(&mut self) {
        let progress = &mut self.campaign.progress;
        progress.leases = self.leases.len() as u32;
        progress.first_bad_build = match self.campaign.answer {
            Some(Answer::Bisection(Bisection { first_bad: Some(build), .. })) => {
                Some(self.plan.builds[build as usize].name.clone())
            }
            _ => None,
        };
        let stop = self.campaign.settings.stop;
        let is_counted = self.plan.question.is_none() && stop.until_below.is_none();
        let affordable = stop.budget.map(|budget| budget.saturating_sub(progress.tally.runs()));
        let wanted = stop.runs_per_cell().map(|_| self.remaining.iter().sum());
        progress.remaining = wanted.into_iter().chain(affordable).min().filter(|_| is_counted);
        if self.is_running() && self.remaining == [0; 3] && self.leases.is_empty() {
            let is_cut_off = |id| self.has_failed_fast() && self.has_runs_left(id);
            let fell_short = self.cell_ids().any(is_cut_off)
                || self.cell_ids().any(|id| match &self.state(id).not_run {
                    Some(reason) => reason.kind.is_shortfall(),
                    None => {
                        self.plan.question.is_none()
                            && !self.is_filtered(id)
                            && self.state(id).counted().runs() == 0
                    }
                });
            self.campaign.state =
                if fell_short { CampaignState::Incomplete } else { CampaignState::Finished };
        }
    }

    pub fn drain_changes(&mut self, changes: &mut Vec<Change>) {
        let state = |id: CellId| self.cells[id.0 as usize].state().clone();
        self.unsaved.drain(&self.campaign, &self.plan, state, changes);
    }
}

/// How many of the set's members are less than `limit`.
fn below(set: &RangeSet<u32>, limit: u32) -> u32 {
    set.iter().map(|range| range.end.min(limit).saturating_sub(range.start)).sum()
}

fn replaced(total: Tally, old: Tally, new: Tally) -> Tally {
    Tally {
        passed: total.passed + new.passed - old.passed,
        failed: total.failed + new.failed - old.failed,
        crashed: total.crashed + new.crashed - old.crashed,
        timed_out: total.timed_out + new.timed_out - old.timed_out,
        skipped: total.skipped + new.skipped - old.skipped,
        host_faults: total.host_faults + new.host_faults - old.host_faults,
        collisions: total.collisions + new.collisions - old.collisions,
    }
}
