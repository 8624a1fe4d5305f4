//! One campaign in the scheduler: its cells, what they still need, and when it is over.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use jtfarm_model::text::counted;
use jtfarm_model::{
    Campaign, CampaignState, Cell, CellId, CellState, Change, Execution, LeaseId, Machine, NotRun,
    NotRunKind, Plan, Platform, Run, SavedCampaign, Tally,
};
use rangemap::RangeSet;
use regex::Regex;

use crate::queues::{Place, QueueKey, Queues, Turn, UNMEASURED};
use crate::workers::Worker;
use crate::{Now, cell};

/// Taken as a run's length until the campaign has one to go by.
const FIRST_GUESS_MILLIS: u32 = 1000;
/// The time that a campaign has run is saved this often when nothing else changes.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

static UNTOUCHED: LazyLock<CellState> = LazyLock::new(CellState::default);

pub struct LiveCampaign {
    pub campaign: Campaign,
    pub plan: Plan,
    cells: Vec<LiveCell>,
    pub queues: Queues,
    pub leases: BTreeSet<LeaseId>,
    /// The workers that may serve it, by kind of machine.
    servers: BTreeMap<String, Vec<Platform>>,
    pub fleet: Fleet,
    /// Slot time that it has been lent, for sharing fairly.
    pub lent_millis: u64,
    /// Runs have entered the queues since workers were last offered any.
    pub has_new_work: bool,
    /// Some leased runs may no longer be wanted.
    pub has_shrunk: bool,
    aim: Option<Regex>,
    remaining: u64,
    /// The sum and number of the cells' known run lengths.
    measured: (u64, u64),
    clock: Now,
    saved: Option<Campaign>,
    changed_cells: BTreeSet<CellId>,
}

#[derive(Default)]
pub struct Fleet {
    pub workers: u32,
    pub slots: u32,
    paused: Option<String>,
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
}

impl LiveCampaign {
    pub fn new(saved: SavedCampaign, now: Now) -> Self {
        let SavedCampaign { campaign, plan, cells: mut states } = saved;
        let filtered = plan.filtered();
        let live = |cell: Cell| {
            let state = states.remove(&cell.id).map(Box::new);
            let taken = state.as_ref().map(|state| state.done.clone()).unwrap_or_default();
            LiveCell {
                cell,
                state,
                filtered: filtered.contains_key(&(cell.setup, cell.test)),
                taken,
                remaining: 0,
                place: None,
            }
        };
        let cells: Vec<LiveCell> = plan.cells().map(live).collect();
        let lengths = cells.iter().filter_map(|cell| cell.state.as_ref()?.recent_millis);
        let mut live = Self {
            aim: campaign.settings.aim.as_deref().and_then(|aim| Regex::new(aim).ok()),
            measured: lengths.fold((0, 0), |(sum, count), millis| (sum + u64::from(millis), count + 1)),
            campaign,
            plan,
            cells,
            queues: Queues::default(),
            leases: BTreeSet::new(),
            servers: BTreeMap::new(),
            fleet: Fleet::default(),
            lent_millis: 0,
            has_new_work: true,
            has_shrunk: true,
            remaining: 0,
            clock: now,
            saved: None,
            changed_cells: BTreeSet::new(),
        };
        live.campaign.progress.cells = live.cells.len() as u32;
        live.refresh_all();
        live
    }

    pub fn cell(&self, id: CellId) -> Cell {
        self.cells[id.0 as usize].cell
    }

    pub fn state(&self, id: CellId) -> &CellState {
        self.cells[id.0 as usize].state.as_deref().unwrap_or(&UNTOUCHED)
    }

    pub fn place(&self, id: CellId) -> Option<&Place> {
        self.cells[id.0 as usize].place.as_ref()
    }

    pub fn is_running(&self) -> bool {
        self.campaign.state == CampaignState::Running
    }

    fn is_out_of_time(&self) -> bool {
        self.campaign.settings.stop.duration.is_some_and(|limit| self.campaign.elapsed >= limit)
    }

    fn ordinal_limit(&self, id: CellId) -> u32 {
        let over = self.cells[id.0 as usize].filtered || self.is_out_of_time();
        if over { 0 } else { cell::ordinal_limit(self.state(id), &self.campaign.settings.stop) }
    }

    /// Whether a worker of this kind, lent the run on these terms, should still start it.
    pub fn wants(&self, run: Run, kind: &str, no_replay: bool) -> bool {
        let state = self.state(run.cell);
        run.ordinal < self.ordinal_limit(run.cell)
            && !state.refused_by.contains_key(kind)
            && (no_replay || !state.replay_distrusted)
    }

    /// The length to assume for a cell that has not run yet.
    pub fn guess_millis(&self) -> u32 {
        self.measured.0.checked_div(self.measured.1).map_or(FIRST_GUESS_MILLIS, |mean| mean as u32)
    }

    /// The most work that one slot should hold. Half of what is left stays in the queue, so that
    /// leases shrink towards the end.
    pub fn fair_millis(&self) -> u64 {
        match self.fleet.workers {
            0 | 1 => u64::MAX,
            _ => (self.queues.millis(self.guess_millis()) / u128::from(2 * self.fleet.slots)) as u64,
        }
    }

    /// Changes a cell's state, and brings all that depends on it up to date.
    pub fn update(&mut self, id: CellId, change: impl FnOnce(&mut CellState)) {
        let limit = self.ordinal_limit(id);
        let state = self.cells[id.0 as usize].state.get_or_insert_default();
        let (tally, millis, terms) =
            (state.counted(), state.recent_millis, (state.refused_by.len(), state.replay_distrusted));
        change(state);
        self.campaign.progress.tally = replaced(self.campaign.progress.tally, tally, state.counted());
        self.measured.0 =
            self.measured.0 + u64::from(state.recent_millis.unwrap_or(0)) - u64::from(millis.unwrap_or(0));
        self.measured.1 += u64::from(millis.is_none() && state.recent_millis.is_some());
        self.has_shrunk |= terms != (state.refused_by.len(), state.replay_distrusted);
        self.has_shrunk |= self.ordinal_limit(id) < limit;
        self.changed_cells.insert(id);
        self.refresh(id);
    }

    pub fn count(&mut self, run: Run, execution: &Execution) {
        let aimed = match &self.aim {
            Some(aim) => execution.signatures().iter().any(|signature| signature.matches(aim)),
            None => execution.outcome.is_failure(),
        };
        let cells = self.campaign.progress.cells;
        self.update(run.cell, |state| cell::count(state, run.ordinal, execution, aimed, cells));
    }

    /// Marks a run as leased. False if it is done or leased already, or no run of this campaign.
    pub fn take(&mut self, run: Run) -> bool {
        let Some(cell) =
            self.cells.get_mut(run.cell.0 as usize).filter(|cell| !cell.taken.contains(&run.ordinal))
        else {
            return false;
        };
        cell.taken.insert(run.ordinal..run.ordinal + 1);
        self.refresh(run.cell);
        true
    }

    /// Puts a leased run back into the queue.
    pub fn give_back(&mut self, run: Run) {
        self.cells[run.cell.0 as usize].taken.remove(run.ordinal..run.ordinal + 1);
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
        let place = cell.taken.gaps(&(0..limit)).next().map(|gap| Place {
            key: QueueKey { setup: cell.cell.setup, refused_by: state.refused_by.keys().cloned().collect() },
            turn: Turn {
                ordinal: gap.start,
                millis: Reverse(state.recent_millis.unwrap_or(UNMEASURED)),
                cell: id,
            },
            runs: limit - below(&cell.taken, limit),
        });
        let cell = &mut self.cells[id.0 as usize];
        self.remaining = self.remaining + u64::from(remaining) - u64::from(cell.remaining);
        cell.remaining = remaining;
        self.has_new_work |= cell.place.is_none() && place.is_some();
        if let Some(old) = &cell.place {
            self.queues.remove(old);
        }
        if let Some(new) = &place {
            self.queues.insert(new);
        }
        cell.place = place;
    }

    pub fn admits(&self, machine: &Machine) -> bool {
        let settings = &self.campaign.settings;
        (settings.workers.is_empty() || settings.workers.contains(&machine.name))
            && settings.labels.iter().all(|label| machine.labels.contains(label))
    }

    pub fn slots_on(&self, machine: &Machine) -> u32 {
        machine.slots_for(self.campaign.settings.slots)
    }

    pub fn serves(&self, key: &QueueKey, kind: &str, platforms: &[Platform]) -> bool {
        platforms.contains(&self.platform(key)) && !key.refused_by.iter().any(|refused| refused == kind)
    }

    fn platform(&self, key: &QueueKey) -> Platform {
        self.plan.build(&self.plan.setups[key.setup as usize]).platform
    }

    pub fn survey<'a>(&mut self, workers: impl Iterator<Item = &'a Worker>) {
        let (mut servers, mut fleet) = (BTreeMap::new(), Fleet::default());
        for worker in workers.filter(|worker| worker.is_in_service() && self.admits(&worker.record.machine)) {
            if !servers.contains_key(&worker.kind) {
                servers.insert(worker.kind.clone(), worker.record.machine.platforms.clone());
            }
            fleet.workers += 1;
            fleet.slots += self.slots_on(&worker.record.machine);
            if let Some(reason) = &worker.paused {
                fleet.paused = Some(format!("worker {} has paused: {reason}", worker.record.machine.name));
            }
        }
        (self.servers, self.fleet) = (servers, fleet);
    }

    /// Lets time pass: for the campaign's own limit, and for cells that no worker can serve.
    pub fn advance(&mut self, now: Now) {
        let passed = now - std::mem::replace(&mut self.clock, now);
        self.campaign.progress.notices.clear();
        if !self.is_running() {
            return;
        }
        let was_out_of_time = self.is_out_of_time();
        self.campaign.elapsed += passed;
        if self.is_out_of_time() && !was_out_of_time {
            self.give_up_on_unserved(now, Duration::ZERO);
            self.has_shrunk = true;
            self.refresh_all();
        }
        self.give_up_on_unserved(now, self.campaign.settings.wait_for_workers);
        self.campaign.progress.notices.extend(self.fleet.paused.clone());
    }

    fn give_up_on_unserved(&mut self, now: Now, patience: Duration) {
        self.queues.by_key.retain(|_, queue| !queue.turns.is_empty());
        let is_served =
            |key: &QueueKey| self.servers.iter().any(|(kind, platforms)| self.serves(key, kind, platforms));
        let unserved: BTreeSet<QueueKey> =
            self.queues.by_key.keys().filter(|key| !is_served(key)).cloned().collect();
        let mut waiting: BTreeMap<Platform, u64> = BTreeMap::new();
        let mut lost = Vec::new();
        for (key, queue) in &mut self.queues.by_key {
            queue.unserved_since = unserved.contains(key).then(|| queue.unserved_since.unwrap_or(now));
            let Some(since) = queue.unserved_since else { continue };
            let platform = self.plan.build(&self.plan.setups[key.setup as usize]).platform;
            if now - since >= patience || !key.refused_by.is_empty() {
                lost.extend(queue.turns.iter().map(|turn| (turn.cell, platform, now - since >= patience)));
            } else {
                *waiting.entry(platform).or_default() += queue.turns.len() as u64;
            }
        }
        for (id, platform, overdue) in lost {
            let state = self.state(id);
            // A cell that has run somewhere waits for that kind of machine to come back.
            let refusal = state.refused_by.values().next().filter(|_| state.used() == 0).cloned();
            let why = state
                .refused_by
                .values()
                .next()
                .map(|refusal| format!(": {}", refusal.detail))
                .unwrap_or_default();
            let unserved =
                || NotRun::new(NotRunKind::Unserved, format!("no worker could serve it on {platform}{why}"));
            match refusal.or_else(|| overdue.then(unserved)) {
                Some(reason) => self.update(id, |state| state.not_run = Some(reason)),
                None => *waiting.entry(platform).or_default() += 1,
            }
        }
        let notice = |(platform, cells)| {
            format!(
                "no worker can serve {} on {platform}; waiting up to {} s for one",
                counted(cells, "cell"),
                patience.as_secs()
            )
        };
        self.campaign.progress.notices.extend(waiting.into_iter().map(notice));
    }

    pub fn conclude(&mut self) {
        let progress = &mut self.campaign.progress;
        progress.leases = self.leases.len() as u32;
        let stop = self.campaign.settings.stop;
        progress.remaining = (stop.runs.is_some() || stop.is_fixed_count()).then_some(self.remaining);
        if self.is_running() && self.remaining == 0 && self.leases.is_empty() {
            let reasons = self.cells.iter().filter_map(|cell| cell.state.as_ref()?.not_run.as_ref());
            let fell_short = reasons.into_iter().any(|reason| reason.kind.is_shortfall());
            self.campaign.state =
                if fell_short { CampaignState::Incomplete } else { CampaignState::Finished };
        }
    }

    pub fn drain_changes(&mut self, changes: &mut Vec<Change>) {
        let id = self.campaign.id;
        for cell in std::mem::take(&mut self.changed_cells) {
            changes.push(Change::Cell(id, cell, self.state(cell).clone()));
        }
        let now = &self.campaign;
        let is_current = |saved: &Campaign| {
            (saved.state, &saved.progress, &saved.settings) == (now.state, &now.progress, &now.settings)
                && now.elapsed < saved.elapsed + SAVE_INTERVAL
        };
        if !self.saved.as_ref().is_some_and(is_current) {
            self.saved = Some(now.clone());
            changes.push(Change::Campaign(now.clone()));
        }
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
    }
}
