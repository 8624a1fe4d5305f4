//! Workers coming, going and being held back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use jtfarm_model::{
    Admission, CampaignId, CellId, Change, Heartbeat, LeaseId, Machine, Outcome, RunningCell, RunningTest,
    Tally, WorkerRecord, WorkerState, WorkerStatus,
};

use crate::servers::Server;
use crate::{Now, Scheduler, cell};

/// An active worker that has been away this long is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);
/// When a connected worker was last seen is stored this often, for a coordinator that starts without it.
const SAVE_INTERVAL: Duration = Duration::from_secs(300);

/// By name. Hashed without a random key, so that a simulation repeats.
pub type Workers = HashMap<String, Worker, BuildHasherDefault<DefaultHasher>>;

pub struct Hello {
    pub machine: Machine,
    /// The token that it came with.
    pub owner: String,
    /// This is its process's first connection, so whatever it was running has died.
    pub restarted: bool,
    pub heartbeat: Heartbeat,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkerRefusal {
    #[error("the name `{0}` belongs to a worker with another token; choose another with --name")]
    NameTaken(String),
    #[error("there is no worker `{0}`")]
    Unknown(String),
}

pub struct Worker {
    pub record: WorkerRecord,
    pub kind: String,
    pub connected: bool,
    /// It has been silent for so long that nothing should wait for it.
    lost: bool,
    pub last_heard: Now,
    /// The store's value of the record's `last_seen`.
    saved_last_seen: Option<Now>,
    pub paused: Option<String>,
    /// Why it could not run the last work that it was given.
    pub fault: Option<String>,
    running: Vec<RunningCell>,
    pub leases: BTreeSet<LeaseId>,
    pub shares: BTreeMap<CampaignId, Share>,
    tally: Tally,
}

/// What a worker holds of one campaign.
#[derive(Default)]
pub struct Share {
    pub runs: u32,
    pub millis: u64,
    /// The cells whose classes and recipes it has, each with a guess at its next ordinal.
    pub warm_turns: BTreeSet<(u32, CellId)>,
    pub warm: BTreeSet<CellId>,
}

impl Worker {
    pub fn absent(record: WorkerRecord, now: Now) -> Self {
        Self {
            kind: record.machine.kind(),
            saved_last_seen: record.last_seen,
            record,
            connected: false,
            lost: false,
            last_heard: now,
            paused: None,
            fault: None,
            running: Vec::new(),
            leases: BTreeSet::new(),
            shares: BTreeMap::new(),
            tally: Tally::default(),
        }
    }

    /// Whether cells should wait for it, although it may be unable to take any just now.
    pub fn is_in_service(&self) -> bool {
        !self.lost && self.record.admission == Admission::Active
    }

    pub fn was_in_service_since(&self, time: Now) -> bool {
        self.record.admission == Admission::Active && self.last_heard >= time
    }

    /// A machine that has frozen or lost its network can leave its connection open for long.
    pub fn is_reachable(&self) -> bool {
        self.connected && !self.lost
    }

    pub fn takes_work(&self) -> bool {
        self.connected && self.is_in_service() && self.paused.is_none()
    }

    pub fn state(&self) -> WorkerState {
        self.record.admission.state(
            self.is_reachable(),
            self.paused.is_some(),
            self.fault.is_some(),
            self.leased_runs(),
        )
    }

    pub fn server(&self) -> Server<'_> {
        let Machine { name, platforms, .. } = &self.record.machine;
        Server { name, kind: &self.kind, platforms }
    }

    pub fn leased_runs(&self) -> u32 {
        self.shares.values().map(|share| share.runs).sum()
    }

    pub fn runs_held(&self, campaign: CampaignId) -> u32 {
        self.shares.get(&campaign).map_or(0, |share| share.runs)
    }

    /// As of its last heartbeat, less those that must have ended since.
    pub fn runs_started(&self, campaign: CampaignId) -> u32 {
        let started = self.running.iter().filter(|it| it.campaign == campaign && self.is_reachable());
        self.runs_held(campaign).min(started.count() as u32)
    }

    /// The change that stores its record.
    fn save(&mut self) -> Change {
        self.saved_last_seen = self.record.last_seen;
        Change::Worker(self.record.clone())
    }
}

impl Scheduler {
    pub fn connect(&mut self, hello: Hello, now: Now) -> Result<(), WorkerRefusal> {
        let Hello { mut machine, owner, restarted, heartbeat } = hello;
        machine.slots = machine.slots.max(1);
        let name = machine.name.clone();
        let worker =
            self.workers.entry(name.clone()).or_insert_with(|| Worker::absent(WorkerRecord::default(), now));
        if worker.record.owner != owner
            && (worker.connected || worker.leases.iter().any(|id| !self.leases[id].lapsed))
        {
            return Err(WorkerRefusal::NameTaken(name));
        }
        let record = WorkerRecord { machine, owner, ..worker.record.clone() };
        let new_owner = record.owner != worker.record.owner;
        if record != worker.record {
            self.output.changes.push(Change::Worker(record.clone()));
        }
        (worker.kind, worker.record, worker.connected) = (record.machine.kind(), record, true);
        self.fleet_changed = true;
        if restarted {
            self.blame_running_cells(&name);
            self.forget_faults(&name);
        }
        // A worker that comes from another farm would take lower ids for stale ones. No honest id is ahead of the clock.
        self.newest_lease =
            self.newest_lease.max(heartbeat.newest.min(LeaseId((now + FORGET_AFTER).as_micros() as u64)));
        // A grant that was sent on an earlier connection can no longer arrive.
        let held = if new_owner { Vec::new() } else { heartbeat.held };
        self.heartbeat(&name, Heartbeat { newest: LeaseId(u64::MAX), held, ..heartbeat }, now);
        Ok(())
    }

    pub fn disconnect(&mut self, name: &str) {
        if let Some(worker) = self.workers.get_mut(name) {
            worker.connected = false;
            self.output.changes.push(worker.save());
            self.next_explanation = Now::ZERO;
        }
    }

    pub fn heartbeat(&mut self, name: &str, heartbeat: Heartbeat, now: Now) {
        let Some(worker) = self.workers.get_mut(name) else { return };
        self.fleet_changed |= worker.lost || worker.paused != heartbeat.paused;
        (worker.lost, worker.last_heard) = (false, now);
        worker.record.last_seen = Some(now);
        if worker.saved_last_seen.is_none_or(|saved| now > saved + SAVE_INTERVAL) {
            self.output.changes.push(worker.save());
        }
        (worker.paused, worker.running) = (heartbeat.paused, heartbeat.running);
        self.hungry.insert(name.to_owned());
        self.reconcile_leases(name, heartbeat.newest, &heartbeat.held, now);
        if !self.workers[name].takes_work() {
            self.recall_waiting(name);
        }
    }

    pub fn admit(&mut self, name: &str, admission: Admission, reason: String) -> Result<(), WorkerRefusal> {
        let worker = self.workers.get_mut(name).ok_or_else(|| WorkerRefusal::Unknown(name.to_owned()))?;
        (worker.record.admission, worker.record.reason) = (admission, reason);
        self.output.changes.push(worker.save());
        self.fleet_changed = true;
        self.hungry.insert(name.to_owned());
        if admission == Admission::Active {
            self.forget_faults(name);
            self.blame.pardon(&mut self.campaigns, name);
        } else {
            self.recall_waiting(name);
        }
        Ok(())
    }

    /// A worker that has been restarted or released may have been mended.
    fn forget_faults(&mut self, name: &str) {
        self.workers.get_mut(name).into_iter().for_each(|worker| worker.fault = None);
        self.campaigns.values_mut().for_each(|live| live.servers.forget_faults(|other| other == name));
    }

    /// In no order.
    pub fn workers(&self) -> impl Iterator<Item = WorkerStatus> {
        self.workers.values().map(|worker| WorkerStatus {
            record: worker.record.clone(),
            connected: worker.is_reachable(),
            paused: worker.paused.clone(),
            fault: worker.fault.clone(),
            leased_runs: worker.leased_runs(),
            tally: worker.tally,
            running: self.running_tests(worker),
        })
    }

    fn running_tests(&self, worker: &Worker) -> Vec<RunningTest> {
        let mut tests = Vec::new();
        for (&campaign, live) in worker.shares.keys().filter_map(|id| self.campaigns.get_key_value(id)) {
            let started = worker.running.iter().filter(|it| it.campaign == campaign);
            let mut runs_by_cell: BTreeMap<CellId, u32> = BTreeMap::new();
            for running in started.take(worker.runs_started(campaign) as usize) {
                *runs_by_cell.entry(running.cell).or_default() += 1;
            }
            // A heartbeat may name any cell, so it is looked up with care.
            tests.extend(runs_by_cell.into_iter().filter_map(|(cell, runs)| {
                let test = live.plan.test(live.plan.cell(cell)?).name.clone();
                Some(RunningTest {
                    campaign,
                    campaign_name: live.campaign.settings.name.clone(),
                    cell,
                    test,
                    runs,
                })
            }));
        }
        tests
    }

    pub(crate) fn note_outcome(&mut self, name: &str, outcome: Outcome) {
        let Some(worker) = self.workers.get_mut(name) else { return };
        worker.tally.count(outcome);
        self.tally.count(outcome);
        if outcome != Outcome::HostFault {
            worker.fault = None;
        }
    }

    pub(crate) fn quarantine_sick_workers(&mut self) {
        for (name, reason) in self.blame.convict(&self.campaigns) {
            if self.workers.get(&name).is_some_and(|worker| worker.record.admission == Admission::Active) {
                tracing::warn!(worker = name, reason, "quarantined");
                self.admit(&name, Admission::Quarantined, reason).expect("the worker is known");
            }
        }
    }

    pub(crate) fn expire_workers(&mut self, now: Now) {
        let mut lost = Vec::new();
        for (name, worker) in &mut self.workers {
            if !worker.lost && now - worker.last_heard > self.policy.lease_timeout {
                worker.lost = true;
                lost.push(name.clone());
            }
        }
        for name in lost {
            tracing::warn!(worker = name, "lost");
            self.fleet_changed = true;
            self.blame_running_cells(&name);
        }
        self.workers.retain(|name, worker| {
            let gone = worker.lost
                && !worker.connected
                && worker.leases.is_empty()
                && now - worker.last_heard > FORGET_AFTER;
            let forget = gone && worker.record.admission == Admission::Active;
            self.output.changes.extend(forget.then(|| Change::WorkerGone(name.clone())));
            !forget
        });
    }

    fn blame_running_cells(&mut self, name: &str) {
        let Some(worker) = self.workers.get_mut(name) else { return };
        let running: BTreeSet<RunningCell> = std::mem::take(&mut worker.running).into_iter().collect();
        for RunningCell { campaign, cell } in running {
            let mut leases =
                worker.leases.iter().map(|id| &self.leases[id]).filter(|lease| lease.campaign == campaign);
            if leases.any(|lease| lease.pending.keys().any(|run| run.cell == cell))
                && let Some(live) = self.campaigns.get_mut(&campaign)
            {
                live.update(cell, cell::strike);
            }
        }
    }
}
