//! Figures of the whole farm, for monitoring.

use std::collections::BTreeMap;

use jtfarm_model::{Tally, WorkerState};

use crate::Scheduler;

/// Arrays are by platform.
#[derive(Default)]
pub struct Census {
    /// Leased runs too, so that a pool which scales on this does not shrink while it works.
    pub queued_runs: [u64; 3],
    pub slots: [u64; 3],
    pub busy_slots: u64,
    pub running_campaigns: u64,
    /// By state.
    pub workers: BTreeMap<WorkerState, u64>,
    /// Since the scheduler started, as is the next.
    pub tally: Tally,
    pub lapsed_leases: u64,
}

impl Scheduler {
    pub fn census(&self) -> Census {
        let mut census = Census { tally: self.tally, lapsed_leases: self.lapsed_leases, ..Census::default() };
        for live in self.campaigns.values().filter(|live| live.is_running()) {
            census.running_campaigns += 1;
            let most = live.campaign.progress.remaining.unwrap_or(u64::MAX);
            census.queued_runs.iter_mut().zip(live.remaining).for_each(|(sum, runs)| *sum += runs.min(most));
        }
        for worker in self.workers.values() {
            let machine = &worker.record.machine;
            *census.workers.entry(worker.state()).or_default() += 1;
            census.busy_slots += u64::from(worker.leased_runs().min(machine.slots));
            for &platform in machine.platforms.iter().filter(|_| worker.takes_work()) {
                census.slots[platform as usize] += u64::from(machine.slots);
            }
        }
        census
    }
}
