//! Decides which worker runs what, and counts every run exactly once.
//!
//! There is no I/O and no clock here. Events and the time go in; [`Scheduler::poll`] gives the
//! changes to commit and the orders to send once they are committed.

mod blame;
mod campaign;
mod cell;
mod census;
mod control;
mod fleet;
mod forecast;
mod granting;
mod leases;
mod queues;
mod rebalancing;
mod run_lengths;
mod servers;
mod shortage;
mod steering;
pub mod strategy;
mod unsaved;
mod unserved;
mod waiting;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jtfarm_model::{Campaign, CampaignId, Change, LeaseId, Order, Saved, Tally};

use crate::blame::Blame;
use crate::campaign::LiveCampaign;
pub use crate::census::Census;
pub use crate::control::{Control, Refusal};
use crate::leases::LiveLease;
pub use crate::workers::{Hello, WorkerRefusal};
use crate::workers::{Worker, Workers};

/// The time since the Unix epoch, from a clock that never goes back.
pub type Now = Duration;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// A lease lapses when its worker has not claimed it for this long.
    pub lease_timeout: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self { lease_timeout: Duration::from_secs(120) }
    }
}

pub struct Scheduler {
    policy: Policy,
    /// A campaign is dropped once it is at rest; the store has it.
    campaigns: BTreeMap<CampaignId, LiveCampaign>,
    workers: Workers,
    leases: BTreeMap<LeaseId, LiveLease>,
    newest_lease: LeaseId,
    blame: Blame,
    /// Workers that may have room for more.
    hungry: BTreeSet<String>,
    /// The set of workers that can be given work has changed.
    fleet_changed: bool,
    next_tick: Now,
    /// When the reasons for which campaigns wait are next brought up to date.
    next_explanation: Now,
    tally: Tally,
    lapsed_leases: u64,
    output: Output,
}

#[derive(Debug, Default)]
pub struct Output {
    pub changes: Vec<Change>,
    /// By worker.
    pub orders: Vec<(String, Order)>,
}

/// [`Scheduler::poll`] should be called at least this often.
pub const TICK: Duration = Duration::from_millis(250);

impl Scheduler {
    pub fn new(policy: Policy, saved: Saved, now: Now) -> Self {
        let mut scheduler = Self {
            policy,
            campaigns: BTreeMap::new(),
            workers: saved
                .workers
                .into_iter()
                .map(|record| (record.machine.name.clone(), Worker::absent(record, now)))
                .collect(),
            leases: BTreeMap::new(),
            // A coordinator restored from a backup must not issue an id that its workers have seen.
            newest_lease: saved.newest_lease.max(LeaseId(now.as_micros() as u64)),
            blame: Blame::default(),
            hungry: BTreeSet::new(),
            fleet_changed: true,
            next_tick: now,
            next_explanation: now,
            tally: Tally::default(),
            lapsed_leases: 0,
            output: Output::default(),
        };
        for campaign in saved.campaigns {
            scheduler.load(campaign, now);
        }
        scheduler.restore_leases(saved.leases, now);
        scheduler.interrupt_tethered(now);
        scheduler
    }

    pub fn campaign(&self, id: CampaignId) -> Option<&Campaign> {
        self.campaigns.get(&id).map(|live| &live.campaign)
    }

    pub fn is_idle(&self) -> bool {
        self.campaigns.is_empty()
    }

    pub fn poll(&mut self, now: Now) -> Output {
        let ticked = now >= self.next_tick;
        if ticked {
            self.next_tick = now + TICK;
            self.expire_workers(now);
            self.expire_leases(now);
        }
        if std::mem::take(&mut self.fleet_changed) {
            self.next_explanation = now;
            for campaign in self.campaigns.values_mut() {
                campaign.survey(self.workers.values());
            }
        }
        for campaign in self.campaigns.values_mut() {
            campaign.advance(now, &self.workers);
            campaign.steer();
        }
        self.recall_unwanted();
        self.grant(now);
        if ticked {
            self.rebalance(now);
        }
        self.campaigns.values_mut().for_each(LiveCampaign::conclude);
        let has_one_at_rest = self.campaigns.values().any(|live| live.campaign.is_at_rest());
        // No campaign may be shown to wait for one that has ended, and that one is now stored for the last time.
        if now >= self.next_explanation || has_one_at_rest {
            self.next_explanation = now + waiting::INTERVAL;
            self.explain_waits(now);
        }
        for campaign in self.campaigns.values_mut() {
            campaign.drain_changes(&mut self.output.changes);
        }
        if ticked || has_one_at_rest {
            self.quarantine_sick_workers();
        }
        self.forget_campaigns_at_rest();
        std::mem::take(&mut self.output)
    }

    fn forget_campaigns_at_rest(&mut self) {
        let before = self.campaigns.len();
        self.campaigns.retain(|_, live| !live.campaign.is_at_rest());
        if self.campaigns.len() < before {
            for worker in self.workers.values_mut() {
                worker.shares.retain(|campaign, _| self.campaigns.contains_key(campaign));
            }
            self.hungry.extend(self.workers.keys().cloned());
        }
    }
}
