//! A lease's life: reports, recalls, and its end by completion or by silence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jtfarm_model::{
    Acknowledgement, CampaignId, Change, Ending, LeaseId, LeaseRecord, Order, Recall, Run, RunReport,
    RunResult,
};

use crate::{Now, Scheduler, cell};

/// How long a worker that has lost a lease can still hand in that lease's failures.
const KEEP_LAPSED: Duration = Duration::from_secs(24 * 3600);

pub struct LiveLease {
    pub campaign: CampaignId,
    pub worker: String,
    /// The runs that have not been reported. Only these can be.
    pub pending: BTreeMap<Run, Lent>,
    pub lapsed: bool,
    aborted: bool,
    pub granted: Now,
    pub last_claimed: Now,
}

#[derive(Clone, Copy)]
pub struct Lent {
    /// Its place in the lease.
    pub position: u32,
    pub millis: u32,
    pub no_replay: bool,
    pub recalled: bool,
}

impl Scheduler {
    /// The runs must have been taken from the campaign, unless the lease has lapsed.
    pub(crate) fn open_lease(&mut self, record: &LeaseRecord, pending: BTreeMap<Run, Lent>, now: Now) {
        let Some(worker) = self.workers.get_mut(&record.worker) else { return };
        worker.leases.insert(record.id);
        if let Some(live) = self.campaigns.get_mut(&record.campaign).filter(|_| !record.lapsed) {
            live.leases.insert(record.id);
            let share = worker.shares.entry(record.campaign).or_default();
            share.runs += pending.len() as u32;
            share.millis += pending.values().map(|lent| u64::from(lent.millis)).sum::<u64>();
        }
        let (campaign, worker, lapsed) = (record.campaign, record.worker.clone(), record.lapsed);
        self.leases.insert(
            record.id,
            LiveLease { campaign, worker, pending, lapsed, aborted: false, granted: now, last_claimed: now },
        );
    }

    /// Every lease gets a full timeout again, since its worker could not have claimed it meanwhile.
    pub(crate) fn restore_leases(&mut self, mut records: Vec<LeaseRecord>, now: Now) {
        // A run that stands in two leases was given back by the older one.
        records.sort_by_key(|record| std::cmp::Reverse(record.id));
        for mut record in records {
            let mut live = self.campaigns.get_mut(&record.campaign);
            record.lapsed |= live.is_none();
            let millis = live.as_ref().map_or(0, |live| live.run_lengths.guess_millis());
            let open = record
                .runs
                .iter()
                .zip(0..)
                .filter(|(run, _)| record.lapsed || live.as_mut().is_some_and(|live| live.lease(**run)));
            let pending = open
                .map(|(&run, position)| (run, Lent { position, millis, no_replay: false, recalled: false }))
                .collect();
            self.open_lease(&record, pending, now);
        }
    }

    /// Acknowledges all reports. Those that are not the current word on a run of this worker change no count.
    pub fn report(&mut self, worker: &str, reports: Vec<RunReport>, now: Now) {
        let sequences = reports.iter().map(|report| report.sequence).collect();
        for report in reports {
            self.take_report(worker, report, now);
        }
        self.output.orders.push((worker.to_owned(), Order::Acknowledge(Acknowledgement { sequences })));
        self.hungry.insert(worker.to_owned());
    }

    fn take_report(&mut self, name: &str, report: RunReport, now: Now) {
        let RunReport { lease: id, run, ending, .. } = report;
        let Some(lease) = self.leases.get_mut(&id).filter(|lease| lease.worker == name) else { return };
        let Some(lent) = lease.pending.remove(&run) else { return };
        let (campaign, superseded) = (lease.campaign, lease.lapsed);
        if !superseded {
            self.release_share(name, campaign, lent);
            let live = self.campaigns.get_mut(&campaign).expect("a campaign with a lease is not at rest");
            match &ending {
                Ending::Ran(execution) => {
                    live.count(run, execution);
                    live.last_result = Some(now);
                    self.note_outcome(name, execution.outcome);
                    self.fleet_changed |=
                        self.blame.note(&mut self.campaigns, name, (campaign, run.cell), execution);
                }
                Ending::NotRun(reason) => {
                    live.update(run.cell, |state| {
                        cell::refuse(state, &self.workers[name].kind, reason.clone())
                    });
                    live.give_back(run);
                }
                Ending::WorkerFault(fault) => {
                    live.give_back(run);
                    if live.servers.set_aside(name, live.inputs(run.cell), fault) {
                        tracing::warn!(worker = name, %campaign, %fault, "set aside");
                        (self.fleet_changed, live.has_shrunk) = (true, true);
                    }
                    // The cell's place in its queue may not have changed, but others must be offered it.
                    live.has_new_work = true;
                    self.workers.get_mut(name).into_iter().for_each(|it| it.fault = Some(fault.to_string()));
                }
                Ending::Returned => live.give_back(run),
            }
        }
        if let Ending::Ran(execution) = ending
            && (!superseded || !execution.signatures().is_empty())
        {
            let result = RunResult {
                campaign,
                lease: id,
                run,
                host: name.to_owned(),
                received: now,
                superseded,
                execution,
            };
            self.output.changes.push(Change::Result(result));
        }
    }

    fn release_share(&mut self, worker: &str, campaign: CampaignId, lent: Lent) {
        if let Some(share) = self.workers.get_mut(worker).and_then(|worker| worker.shares.get_mut(&campaign))
        {
            share.runs -= 1;
            share.millis -= u64::from(lent.millis);
        }
    }

    /// Makes the coordinator's view of a worker's leases agree with the worker's own.
    pub(crate) fn reconcile_leases(&mut self, name: &str, newest: LeaseId, held: &[LeaseId], now: Now) {
        let held: BTreeSet<LeaseId> = held.iter().copied().collect();
        let known = self.workers[name].leases.clone();
        for &id in known.difference(&held).filter(|&&id| id <= newest) {
            self.close_lease(id);
        }
        for id in held {
            // Recalls are repeated, since one may have been lost.
            let recall = match self.leases.get_mut(&id).filter(|lease| known.contains(&id) && !lease.lapsed) {
                Some(lease) => {
                    lease.last_claimed = now;
                    let runs =
                        lease.pending.iter().filter(|(_, lent)| lent.recalled).map(|(&run, _)| run).collect();
                    Recall { lease: id, abort: lease.aborted, runs }
                }
                None => Recall { lease: id, abort: true, runs: Vec::new() },
            };
            if recall.abort || !recall.runs.is_empty() {
                self.output.orders.push((name.to_owned(), Order::Recall(recall)));
            }
        }
    }

    /// Puts a lease's unreported runs back into the queue. From now on nothing under it counts.
    fn lapse(&mut self, id: LeaseId) {
        let lease = self.leases.get_mut(&id).expect("the lease is known");
        if std::mem::replace(&mut lease.lapsed, true) {
            return;
        }
        let (campaign, worker, pending) = (lease.campaign, lease.worker.clone(), lease.pending.clone());
        for &lent in pending.values() {
            self.release_share(&worker, campaign, lent);
        }
        let live = self.campaigns.get_mut(&campaign).expect("a campaign with a lease is not at rest");
        live.leases.remove(&id);
        pending.into_keys().for_each(|run| live.give_back(run));
    }

    fn close_lease(&mut self, id: LeaseId) {
        self.lapse(id);
        if let Some(worker) = self.leases.remove(&id).and_then(|lease| self.workers.get_mut(&lease.worker)) {
            worker.leases.remove(&id);
        }
        self.output.changes.push(Change::LeaseOver(id));
    }

    pub(crate) fn expire_leases(&mut self, now: Now) {
        let limit = |lease: &LiveLease| if lease.lapsed { KEEP_LAPSED } else { self.policy.lease_timeout };
        let overdue = self.leases.iter().filter(|(_, lease)| now - lease.last_claimed > limit(lease));
        for (id, lapsed) in overdue.map(|(&id, lease)| (id, lease.lapsed)).collect::<Vec<_>>() {
            if lapsed { self.close_lease(id) } else { self.revoke(id) }
        }
    }

    fn revoke(&mut self, id: LeaseId) {
        self.lapse(id);
        self.lapsed_leases += 1;
        let lease = &self.leases[&id];
        tracing::warn!(lease = %id, worker = lease.worker, campaign = %lease.campaign, "lease lapsed");
        let runs = lease.pending.keys().copied().collect();
        let record =
            LeaseRecord { id, campaign: lease.campaign, worker: lease.worker.clone(), runs, lapsed: true };
        self.output.changes.push(Change::Lease(record));
    }

    /// Stops what campaigns no longer want. A run that has started is left to finish, however slow
    /// it is, unless its campaign has been stopped by hand.
    pub(crate) fn recall_unwanted(&mut self) {
        let mut recalls = Vec::new();
        for live in self.campaigns.values_mut() {
            if !std::mem::take(&mut live.has_shrunk) {
                continue;
            }
            for id in &live.leases {
                let lease = &self.leases[id];
                let server = self.workers[&lease.worker].server();
                let unwanted =
                    lease.pending.iter().filter(|(run, lent)| !live.wants(**run, server, lent.no_replay));
                recalls.push((*id, live.is_running().then(|| unwanted.map(|(&run, _)| run).collect())));
            }
        }
        for (id, runs) in recalls {
            match runs {
                Some(runs) => self.recall(id, runs),
                None => self.abort(id),
            }
        }
    }

    fn abort(&mut self, id: LeaseId) {
        let lease = self.leases.get_mut(&id).expect("the lease is known");
        if !self.workers[&lease.worker].connected {
            return self.revoke(id);
        }
        lease.aborted = true;
        self.output
            .orders
            .push((lease.worker.clone(), Order::Recall(Recall { lease: id, abort: true, runs: Vec::new() })));
    }

    /// Asks for these runs back, unless they have started.
    pub(crate) fn recall(&mut self, id: LeaseId, mut runs: Vec<Run>) {
        let lease = self.leases.get_mut(&id).expect("the lease is known");
        runs.retain(|run| {
            lease.pending.get_mut(run).is_some_and(|lent| !std::mem::replace(&mut lent.recalled, true))
        });
        if !runs.is_empty() {
            // Ahead of acknowledgements, which would let the worker start what is recalled here.
            self.output
                .orders
                .insert(0, (lease.worker.clone(), Order::Recall(Recall { lease: id, abort: false, runs })));
        }
    }

    pub(crate) fn recall_waiting(&mut self, worker: &str) {
        for id in self.workers[worker].leases.clone() {
            let lease = &self.leases[&id];
            if !lease.lapsed {
                self.recall(id, lease.pending.keys().copied().collect());
            }
        }
    }
}
