//! Takes back runs that wait on one worker when others could start them sooner.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jtfarm_model::{CampaignId, LeaseId, Run};

use crate::workers::Worker;
use crate::{Now, Scheduler};

/// A run is not moved just for having waited, unless it has waited this long.
const LEAST_WAIT: Duration = Duration::from_secs(10);

/// A run that is leased, but probably has no slot yet.
struct Waiting {
    /// How many wait ahead of it.
    depth: usize,
    /// It would wait even if its campaign had the worker to itself.
    is_surplus: bool,
    lease: LeaseId,
    run: Run,
}

impl Scheduler {
    pub(crate) fn rebalance(&mut self, now: Now) {
        let mut idle: BTreeMap<&str, (&Worker, u32)> = BTreeMap::new();
        // A sick worker is idle because it can run nothing, and runs must not be taken back for its sake.
        let is_sound =
            |worker: &Worker| worker.fault.is_none() && !self.blame.suspects(&worker.record.machine.name);
        for worker in self.workers.values().filter(|worker| worker.takes_work() && is_sound(worker)) {
            if let Some(slots @ 1..) = worker.record.machine.slots.checked_sub(worker.leased_runs()) {
                idle.entry(&worker.kind).or_insert((worker, 0)).1 += slots;
            }
        }
        // A lease whose runs were longer than was thought would otherwise make a long tail.
        let fair: BTreeMap<_, _> = self
            .campaigns
            .iter()
            .map(|(id, live)| (*id, Duration::from_millis(live.fair_millis())))
            .collect();
        let is_stale = |id: &LeaseId| {
            let lease = &self.leases[id];
            !lease.lapsed && now - lease.granted > LEAST_WAIT.max(fair[&lease.campaign])
        };
        let donors = self
            .workers
            .values()
            .filter(|worker| worker.connected && (!idle.is_empty() || worker.leases.iter().any(is_stale)));
        let mut waiting: Vec<Waiting> = donors.flat_map(|worker| self.waiting_on(worker)).collect();
        waiting.sort_by_key(|waiting| Reverse(waiting.depth));

        let mut recalls: BTreeMap<LeaseId, Vec<Run>> = BTreeMap::new();
        for Waiting { lease, run, is_surplus, .. } in waiting {
            let live = &self.campaigns[&self.leases[&lease].campaign];
            // Runs that share slots do not wait. Half of a pair would be moved mostly when the other half is slow.
            let is_crowded = live.plan.setup(live.cell(run.cell)).options.conditions.oversubscribe > 0;
            if live.fleet.workers <= 1 || is_crowded && !is_stale(&lease) || live.partner(run).is_some() {
                continue;
            }
            let platform = live.plan.build(live.plan.setup(live.cell(run.cell))).platform;
            let taker = idle.iter_mut().find(|(_, (worker, slots))| {
                let machine = &worker.record.machine;
                *slots > 0
                    && live.slots_on(machine) == machine.slots
                    && live.admits(machine)
                    && machine.platforms.contains(&platform)
                    && live.wants(run, worker.server(), true)
            });
            match taker {
                Some((_, (_, slots))) => *slots -= 1,
                None if is_surplus && is_stale(&lease) => {}
                None => continue,
            }
            recalls.entry(lease).or_default().push(run);
        }
        for (lease, runs) in recalls {
            self.recall(lease, runs);
        }
    }

    fn waiting_on(&self, worker: &Worker) -> Vec<Waiting> {
        let slots = worker.record.machine.slots;
        if worker.leased_runs() <= slots {
            return Vec::new();
        }
        let leases =
            worker.leases.iter().map(|id| (*id, &self.leases[id])).filter(|(_, lease)| !lease.lapsed);
        let mut runs: Vec<_> = leases
            .flat_map(|(id, lease)| lease.pending.iter().map(move |(run, lent)| (id, *lent, *run)))
            .collect();
        let priority = |id: &LeaseId| self.campaigns[&self.leases[id].campaign].campaign.settings.priority;
        runs.sort_by_cached_key(|(id, lent, _)| (Reverse(priority(id)), *id, lent.position));
        let mut held: BTreeMap<CampaignId, u32> = BTreeMap::new();
        let mut waiting = Vec::new();
        for (index, (lease, lent, run)) in runs.into_iter().enumerate() {
            let held = held.entry(self.leases[&lease].campaign).or_default();
            *held += 1;
            if index >= slots as usize && !lent.recalled {
                waiting.push(Waiting { depth: waiting.len(), is_surplus: *held > slots, lease, run });
            }
        }
        waiting
    }
}
