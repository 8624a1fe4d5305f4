//! Decides whether host faults are the machine's doing or the test's, by trying another of each.
//!
//! A cell that keeps faulting on one worker is taken from that worker, so the cell gets other machines and
//! the worker other tests. A worker is quarantined only if several tests fault there and then run elsewhere.
//! A cell is stopped only if no worker is left for it. Failures of tests never quarantine a worker, since it
//! may be the one machine that shows the bug.

use std::collections::{BTreeMap, BTreeSet};

use jtfarm_model::{CampaignId, CellId, Execution, NotRun, NotRunKind, Outcome};

use crate::campaign::LiveCampaign;
use crate::servers::worker_key;

const FAULTS_IN_A_ROW: u32 = 5;
const TESTS_TO_QUARANTINE: usize = 2;
/// A test that has faulted on a worker must then run this often elsewhere, unless it faulted less often.
const RUNS_ELSEWHERE: u32 = 3;
/// A cell that has never run is not carried through all of a large farm.
const MOST_WORKERS_TRIED: usize = 16;

/// One cell's host faults.
#[derive(Default)]
pub struct CellFaults {
    in_a_row: BTreeMap<String, u32>,
    /// It has faulted on a worker that then ran something, so its faults say nothing of any machine.
    faults_healthy_workers: bool,
}

/// A worker's host faults since its last other result.
#[derive(Default)]
struct Streak {
    cells: BTreeMap<(CampaignId, CellId), Faulted>,
    last_cause: String,
}

struct Faulted {
    test: String,
    faults: u32,
    /// The cell's runs before the first of them.
    runs_before: u64,
    has_run_elsewhere: bool,
}

#[derive(Default)]
pub struct Blame {
    streaks: BTreeMap<String, Streak>,
}

type Campaigns = BTreeMap<CampaignId, LiveCampaign>;

impl Blame {
    pub fn suspects(&self, worker: &str) -> bool {
        self.streaks.contains_key(worker)
    }

    /// Takes note of a result that has been counted. True if the cell has been taken from the worker.
    pub fn note(
        &mut self,
        campaigns: &mut Campaigns,
        worker: &str,
        (campaign, cell): (CampaignId, CellId),
        execution: &Execution,
    ) -> bool {
        if execution.outcome != Outcome::HostFault {
            for (campaign, cell) in
                self.streaks.remove(worker).into_iter().flat_map(|it| it.cells.into_keys())
            {
                let faults = campaigns.get_mut(&campaign).and_then(|live| live.host_faults.get_mut(&cell));
                faults.into_iter().for_each(|faults| faults.faults_healthy_workers = true);
            }
            let faults = campaigns.get_mut(&campaign).and_then(|live| live.host_faults.get_mut(&cell));
            if let Some(faults) = faults {
                faults.in_a_row.remove(worker);
            }
            return false;
        }
        let live = campaigns.get_mut(&campaign).expect("a campaign with a lease is not at rest");
        let streak = self.streaks.entry(worker.to_owned()).or_default();
        streak.last_cause = execution.cause().to_owned();
        let first = || Faulted {
            test: live.plan.test(live.cell(cell)).name.clone(),
            faults: 0,
            runs_before: live.state(cell).counted().runs(),
            has_run_elsewhere: false,
        };
        streak.cells.entry((campaign, cell)).or_insert_with(first).faults += 1;

        let in_a_row =
            live.host_faults.entry(cell).or_default().in_a_row.entry(worker.to_owned()).or_default();
        *in_a_row += 1;
        if *in_a_row < FAULTS_IN_A_ROW {
            return false;
        }
        *in_a_row = 0;
        let detail =
            format!("{FAULTS_IN_A_ROW} host faults in a row on {worker}, the last: {}", execution.cause());
        let reason = NotRun::new(NotRunKind::HostFaults, detail);
        live.servers.single_out(worker);
        live.update(cell, |state| {
            state.refused_by.insert(worker_key(worker), reason.clone());
            if state.refused_by.len() >= MOST_WORKERS_TRIED && state.counted().runs() == 0 {
                state.not_run = Some(reason);
            }
        });
        true
    }

    /// The workers that have been shown to be at fault, each with the reason.
    pub fn convict(&mut self, campaigns: &Campaigns) -> Vec<(String, String)> {
        let mut convicted = Vec::new();
        self.streaks.retain(|worker, streak| {
            for ((campaign, cell), faulted) in &mut streak.cells {
                let Some(live) = campaigns.get(campaign) else { continue };
                let runs_since = live.state(*cell).counted().runs().saturating_sub(faulted.runs_before);
                faulted.has_run_elsewhere = runs_since >= u64::from(faulted.faults.min(RUNS_ELSEWHERE))
                    && live.host_faults.get(cell).is_some_and(|faults| !faults.faults_healthy_workers);
            }
            streak.cells.retain(|(campaign, _), it| it.has_run_elsewhere || campaigns.contains_key(campaign));
            let proofs = streak.cells.values().filter(|faulted| faulted.has_run_elsewhere);
            let faults: u32 = proofs.clone().map(|faulted| faulted.faults).sum();
            let tests: BTreeSet<&String> = proofs.map(|faulted| &faulted.test).collect();
            if faults < FAULTS_IN_A_ROW || tests.len() < TESTS_TO_QUARANTINE {
                return !streak.cells.is_empty();
            }
            let reason = format!(
                "{faults} host faults in a row, in {} tests that run on other workers; the last: {}",
                tests.len(),
                streak.last_cause
            );
            convicted.push((worker.clone(), reason));
            false
        });
        convicted
    }

    /// An operator has released the worker, so it may have every cell again.
    pub fn pardon(&mut self, campaigns: &mut Campaigns, worker: &str) {
        self.streaks.remove(worker);
        let key = worker_key(worker);
        for live in campaigns.values_mut() {
            for cell in live.cell_ids() {
                if live.state(cell).refused_by.contains_key(&key) {
                    live.update(cell, |state| drop(state.refused_by.remove(&key)));
                }
            }
        }
    }
}
