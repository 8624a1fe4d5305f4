//! Which runs a worker is lent, and how many.
//!
//! A worker holds a share of several campaigns at once and divides its slots between them itself,
//! by priority and user. So an urgent campaign starts as soon as any slot is free.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use jtfarm_model::{
    CampaignId, Change, Job, Lease, LeaseId, LeaseRecord, LeasedCell, Machine, Order, Run, Terms,
};

use crate::campaign::LiveCampaign;
use crate::cell::STRIKES_TO_ISOLATE;
use crate::leases::Lent;
use crate::queues::Turn;
use crate::servers::Server;
use crate::workers::{Share, Worker};
use crate::{Now, Scheduler};

/// A slot is lent this much work, so that it goes on while the coordinator is away.
const HORIZON_MILLIS: u64 = 60_000;
/// And this much of what runs under jtreg, which is cheapest with many tests in one process.
const JTREG_HORIZON_MILLIS: u64 = 600_000;
const MAX_RUNS_PER_SLOT: u32 = 500;
/// These two keep a lease well under gRPC's limit on a message.
const MAX_RUNS_PER_LEASE: usize = 1000;
const MAX_JOBS_PER_LEASE: usize = 32;
pub const CAMPAIGNS_PER_WORKER: usize = 4;
/// A cell's first passes go to different workers, so that an effect of the host can show.
const SPREAD: u32 = 3;
/// How far down a queue to look for a cell that the worker has not had.
const SPREAD_SEARCH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Round {
    /// Only slots that would otherwise stand idle.
    Idle,
    /// Then work to go on with.
    Ahead,
}

impl Scheduler {
    pub(crate) fn grant(&mut self, now: Now) {
        let mut everyone = false;
        for live in self.campaigns.values_mut() {
            everyone |= std::mem::take(&mut live.has_new_work) && live.is_running();
        }
        let hungry = std::mem::take(&mut self.hungry);
        let order = self.campaigns_by_claim();
        if order.is_empty() {
            return;
        }
        let load = |(name, worker): (&String, &Worker)| {
            worker
                .takes_work()
                .then(|| (worker.leased_runs() * 1000 / worker.record.machine.slots, name.clone()))
        };
        let mut names: Vec<(u32, String)> = match everyone {
            true => self.workers.iter().filter_map(load).collect(),
            false => hungry.iter().filter_map(|name| load(self.workers.get_key_value(name)?)).collect(),
        };
        names.sort();
        for round in [Round::Idle, Round::Ahead] {
            for (_, name) in &names {
                let mut shares = 0;
                for &campaign in &order {
                    while self.lend(name, campaign, round, now) {}
                    let holds =
                        || self.workers[name].shares.get(&campaign).is_some_and(|share| share.runs > 0);
                    shares += usize::from(order.len() > CAMPAIGNS_PER_WORKER && holds());
                    if shares == CAMPAIGNS_PER_WORKER {
                        break;
                    }
                }
            }
        }
    }

    /// By priority; then every user's first campaign before anyone's second; then the least served.
    fn campaigns_by_claim(&self) -> Vec<CampaignId> {
        let mut campaigns: Vec<_> =
            self.campaigns.values().filter(|live| live.is_running() && !live.queues.is_empty()).collect();
        campaigns.sort_by_key(|live| {
            (Reverse(live.campaign.settings.priority), live.lent_millis, Reverse(live.campaign.submitted))
        });
        let mut seen: BTreeMap<&str, u32> = BTreeMap::new();
        let mut ranked = Vec::new();
        for LiveCampaign { campaign, .. } in campaigns {
            let rank = seen.entry(&campaign.user).or_default();
            *rank += 1;
            ranked.push((Reverse(campaign.settings.priority), *rank, ranked.len(), campaign.id));
        }
        ranked.sort();
        ranked.into_iter().map(|(.., id)| id).collect()
    }

    /// Grants one lease, if the worker has room for one. True if it may have room for another.
    fn lend(&mut self, name: &str, campaign: CampaignId, round: Round, now: Now) -> bool {
        let (Some(worker), Some(live)) = (self.workers.get_mut(name), self.campaigns.get_mut(&campaign))
        else {
            return false;
        };
        if live.queues.is_empty() || !live.admits(&worker.record.machine) {
            return false;
        }
        let server = Server { name, kind: &worker.kind, platforms: &worker.record.machine.platforms };
        let share = worker.shares.entry(campaign).or_default();
        let mut picker = Picker { live, share, machine: &worker.record.machine, server };
        let (picked, is_full) = picker.pick(round);
        if picked.is_empty() {
            return false;
        }
        self.newest_lease.0 += 1;
        let lease = describe(live, self.newest_lease, &picked);
        let record = LeaseRecord {
            id: lease.id,
            campaign,
            worker: name.to_owned(),
            runs: lease.runs.clone(),
            lapsed: false,
        };
        self.open_lease(&record, picked.into_iter().collect(), now);
        self.output.changes.push(Change::Lease(record));
        self.output.orders.push((name.to_owned(), Order::Lease(lease)));
        is_full
    }
}

struct Picker<'a> {
    live: &'a mut LiveCampaign,
    share: &'a mut Share,
    machine: &'a Machine,
    server: Server<'a>,
}

impl Picker<'_> {
    /// The runs of one lease, and whether it ended only because a lease can hold no more.
    fn pick(&mut self, round: Round) -> (Vec<(Run, Lent)>, bool) {
        let slots = self.live.slots_on(self.machine);
        let guess = self.live.run_lengths.guess_millis();
        let fleet_slots = self.live.fleet.slots.max(1);
        let is_alone = self.live.fleet.workers <= 1;
        let fair_millis = self.live.fair_millis();
        let (mut runs, mut millis) = (self.share.runs, self.share.millis);
        let mut picked = Vec::new();
        let mut setups = BTreeSet::new();
        while let Some(turn) = self.next_turn().filter(|_| self.live.can_afford_run()) {
            let state = self.live.state(turn.cell);
            let crowd =
                self.live.plan.setup(self.live.cell(turn.cell)).options.conditions.oversubscribe.max(1);
            let slots = slots * crowd;
            let under_jtreg = self.live.no_replay(turn.cell)
                || state.not_replayable.is_some()
                || state.recent_millis.is_none();
            let horizon = if under_jtreg { JTREG_HORIZON_MILLIS } else { HORIZON_MILLIS };
            // A share is topped up only when half of it is gone, so that leases are not small.
            let fill = if picked.is_empty() { 2 } else { 1 };
            let has_room = millis < u64::from(slots) * horizon.min(fair_millis) / fill
                && runs < slots * MAX_RUNS_PER_SLOT / fill as u32
                && (state.recent_millis.is_some()
                    || self.live.leased_runs(turn.cell) < u64::from(2 * fleet_slots * crowd));
            // The rest of a pass is left to the workers that have those cells warm, unless this one would idle.
            let is_poaching = turn.ordinal >= SPREAD && !self.share.warm.contains(&turn.cell);
            let looks_ahead = is_alone || round == Round::Ahead && !is_poaching;
            if runs >= slots && !(looks_ahead && (has_room || is_alone && runs < 2 * slots)) {
                break;
            }
            setups.insert(self.live.cell(turn.cell).setup);
            if picked.len() >= MAX_RUNS_PER_LEASE || setups.len() > MAX_JOBS_PER_LEASE {
                return (picked, true);
            }
            let run = Run { cell: turn.cell, ordinal: turn.ordinal };
            let together = match self.live.partner(run).filter(|(partner, _)| self.is_next(*partner)) {
                Some((partner, true)) => vec![partner, run],
                Some((partner, false)) => vec![run, partner],
                None => vec![run],
            };
            for run in together {
                let lent = Lent {
                    position: picked.len() as u32,
                    millis: self.live.state(run.cell).recent_millis.unwrap_or(guess),
                    no_replay: self.live.no_replay(run.cell),
                    recalled: false,
                };
                self.live.lease(run);
                self.live.lent_millis += u64::from(lent.millis);
                if !is_alone && self.share.warm.insert(run.cell) {
                    self.share.warm_turns.insert((run.ordinal + 1, run.cell));
                }
                (runs, millis) = (runs + 1, millis + u64::from(lent.millis));
                picked.push((run, lent));
            }
        }
        (picked, false)
    }

    /// Whether it is the next run of its cell, and the worker can serve it.
    fn is_next(&self, run: Run) -> bool {
        self.live.place(run.cell).is_some_and(|place| {
            place.turn.ordinal == run.ordinal && self.live.servers.suits(&place.key, self.server)
        })
    }

    /// A run of the earliest pass that the worker can serve.
    fn next_turn(&mut self) -> Option<Turn> {
        let queues =
            self.live.queues.by_key.iter().filter(|(key, _)| self.live.servers.suits(key, self.server));
        let (&first, queue) = queues
            .filter_map(|(_, queue)| Some((queue.turns.first()?, queue)))
            .min_by_key(|(turn, _)| *turn)?;
        if first.ordinal < SPREAD {
            let mut pass =
                queue.turns.iter().take(SPREAD_SEARCH).take_while(|turn| turn.ordinal == first.ordinal);
            return Some(pass.find(|turn| !self.share.warm.contains(&turn.cell)).copied().unwrap_or(first));
        }
        while let Some(&(guess, cell)) =
            self.share.warm_turns.first().filter(|(ordinal, _)| *ordinal <= first.ordinal)
        {
            let place =
                self.live.place(cell).filter(|place| self.live.servers.suits(&place.key, self.server));
            match place.map(|place| place.turn) {
                Some(turn) if turn.ordinal <= first.ordinal => return Some(turn),
                Some(turn) => self.share.warm_turns.insert((turn.ordinal, cell)),
                None => self.share.warm.remove(&cell),
            };
            self.share.warm_turns.remove(&(guess, cell));
        }
        Some(first)
    }
}

fn describe(live: &LiveCampaign, id: LeaseId, picked: &[(Run, Lent)]) -> Lease {
    let (plan, settings) = (&live.plan, &live.campaign.settings);
    let (mut jobs, mut cells) = (BTreeMap::new(), BTreeMap::new());
    for (run, lent) in picked {
        let Entry::Vacant(entry) = cells.entry(run.cell) else { continue };
        let cell = live.cell(run.cell);
        let alone = live.state(run.cell).strikes >= STRIKES_TO_ISOLATE;
        entry.insert(LeasedCell {
            id: cell.id,
            setup: cell.setup,
            test: plan.test(cell).clone(),
            no_replay: lent.no_replay,
            alone,
            one_copy_at_a_time: live.state(run.cell).collision.is_some(),
        });
        jobs.entry(cell.setup).or_insert_with(|| Job::of(plan, plan.setup(cell)));
    }
    let terms = Terms {
        user: live.campaign.user.clone(),
        priority: settings.priority,
        slots: settings.slots,
        wait_after_failure: settings.stop.max_failures.is_some() || settings.fail_fast,
        fail_fast: settings.fail_fast,
    };
    let runs = picked.iter().map(|&(run, _)| run).collect();
    Lease { id, campaign: live.campaign.id, terms, jobs, cells: cells.into_values().collect(), runs }
}
