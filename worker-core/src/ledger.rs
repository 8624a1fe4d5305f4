//! A worker's half of the lease protocol: what it holds, and what it has yet to get across.

use std::collections::BTreeMap;

use jtfarm_model::{CampaignId, Ending, Heartbeat, Lease, LeaseId, Recall, Run, RunReport, RunningCell};

#[derive(Default)]
pub struct Ledger {
    newest: LeaseId,
    leases: BTreeMap<LeaseId, Held>,
    outbox: BTreeMap<u64, RunReport>,
    next_sequence: u64,
    /// Reports from this one on have not been sent on the present connection.
    unsent: u64,
}

struct Held {
    campaign: CampaignId,
    /// The runs without a report, and whether each has started.
    open: BTreeMap<Run, bool>,
    /// Reports that the coordinator does not have in full. The lease is held until it does.
    unsettled: u32,
}

impl Ledger {
    /// Goes on with the reports that an earlier process left. Its other runs are given up.
    pub fn with_reports(reports: impl IntoIterator<Item = RunReport>) -> Self {
        let mut ledger = Self::default();
        for report in reports {
            let held = Held { campaign: report.campaign, open: BTreeMap::new(), unsettled: 0 };
            ledger.leases.entry(report.lease).or_insert(held).unsettled += 1;
            ledger.newest = ledger.newest.max(report.lease);
            ledger.next_sequence = ledger.next_sequence.max(report.sequence + 1);
            ledger.outbox.insert(report.sequence, report);
        }
        ledger
    }

    /// False for a lease that came twice or too late. Running it could count the quicker of two results.
    pub fn accept(&mut self, lease: &Lease) -> bool {
        if lease.id <= self.newest {
            return false;
        }
        self.newest = lease.id;
        let open = lease.runs.iter().map(|&run| (run, false)).collect();
        self.leases.insert(lease.id, Held { campaign: lease.campaign, open, unsettled: 0 });
        true
    }

    /// Whether the run still lacks a report.
    pub fn is_open(&self, lease: LeaseId, run: Run) -> bool {
        self.leases.get(&lease).is_some_and(|held| held.open.contains_key(&run))
    }

    /// A run that has started is not given back by an ordinary recall.
    pub fn set_started(&mut self, lease: LeaseId, run: Run, started: bool) {
        if let Some(flag) = self.leases.get_mut(&lease).and_then(|held| held.open.get_mut(&run)) {
            *flag = started;
        }
    }

    /// `None` if the run has been reported already, as when it was recalled.
    pub fn end(&mut self, lease: LeaseId, run: Run, ending: Ending) -> Option<&RunReport> {
        let held = self.leases.get_mut(&lease)?;
        held.open.remove(&run)?;
        held.unsettled += 1;
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        Some(self.outbox.entry(sequence).or_insert(RunReport {
            sequence,
            lease,
            campaign: held.campaign,
            run,
            ending,
        }))
    }

    /// Gives runs back, and says whether there were any. Whatever executes them should stop.
    pub fn recall(&mut self, recall: &Recall) -> bool {
        let Some(held) = self.leases.get(&recall.lease) else { return false };
        let runs: Vec<Run> = if recall.abort {
            held.open.keys().copied().collect()
        } else {
            recall.runs.iter().copied().filter(|run| held.open.get(run) == Some(&false)).collect()
        };
        for &run in &runs {
            self.end(recall.lease, run, Ending::Returned);
        }
        !runs.is_empty()
    }

    pub fn has_unsent(&self) -> bool {
        self.outbox.range(self.unsent..).next().is_some()
    }

    pub fn take_unsent(&mut self, most: usize) -> Vec<RunReport> {
        let reports: Vec<RunReport> =
            self.outbox.range(self.unsent..).take(most).map(|(_, report)| report.clone()).collect();
        self.unsent = reports.last().map_or(self.unsent, |last| last.sequence + 1);
        reports
    }

    /// What was sent may have been lost.
    pub fn send_again(&mut self) {
        self.unsent = 0;
    }

    pub fn unacknowledged(&self) -> impl Iterator<Item = &RunReport> {
        self.outbox.values()
    }

    /// The caller must [`settle`](Self::settle) each of these once its artifacts are across too.
    pub fn acknowledge(&mut self, sequences: &[u64]) -> Vec<RunReport> {
        sequences.iter().filter_map(|sequence| self.outbox.remove(sequence)).collect()
    }

    /// True if that was the last of its lease.
    pub fn settle(&mut self, report: &RunReport) -> bool {
        let Some(held) = self.leases.get_mut(&report.lease) else { return false };
        held.unsettled -= 1;
        let is_over = held.unsettled == 0 && held.open.is_empty();
        if is_over {
            self.leases.remove(&report.lease);
        }
        is_over
    }

    pub fn is_empty(&self) -> bool {
        self.leases.is_empty()
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let running = self.leases.values().flat_map(|held| {
            let started = held.open.iter().filter(|(_, started)| **started);
            started.map(|(run, _)| RunningCell { campaign: held.campaign, cell: run.cell })
        });
        Heartbeat {
            newest: self.newest,
            held: self.leases.keys().copied().collect(),
            running: running.collect(),
            paused: None,
        }
    }
}
