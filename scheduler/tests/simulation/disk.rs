//! Stands in for the store, and checks the rules of counting on every commit.

use std::collections::BTreeMap;

use jtfarm_model::*;

#[derive(Default)]
pub struct Disk {
    campaigns: BTreeMap<CampaignId, Campaign>,
    plans: BTreeMap<CampaignId, Plan>,
    strategies: BTreeMap<CampaignId, StrategyState>,
    cells: BTreeMap<CampaignId, BTreeMap<CellId, CellState>>,
    leases: BTreeMap<LeaseId, LeaseRecord>,
    workers: BTreeMap<String, WorkerRecord>,
    newest_lease: LeaseId,
    /// The newest lease of each run.
    epochs: BTreeMap<(CampaignId, Run), LeaseId>,
    pub counted: BTreeMap<(CampaignId, Run), RunResult>,
    pub superseded: Vec<RunResult>,
}

impl Disk {
    pub fn commit(&mut self, changes: Vec<Change>) {
        for change in changes {
            match change {
                Change::Campaign(campaign) => drop(self.campaigns.insert(campaign.id, *campaign)),
                Change::Plan(id, plan) => drop(self.plans.insert(id, plan)),
                Change::Strategy(id, memory) => drop(self.strategies.insert(id, memory)),
                Change::Cell(id, cell, state) => drop(self.cells.entry(id).or_default().insert(cell, state)),
                Change::Worker(record) => drop(self.workers.insert(record.machine.name.clone(), record)),
                Change::WorkerGone(name) => drop(self.workers.remove(&name)),
                Change::LeaseOver(id) => drop(self.leases.remove(&id)),
                Change::Lease(record) => {
                    if !record.lapsed {
                        assert!(record.id > self.newest_lease, "lease ids must grow");
                        self.newest_lease = record.id;
                        self.epochs
                            .extend(record.runs.iter().map(|&run| ((record.campaign, run), record.id)));
                    }
                    self.leases.insert(record.id, record);
                }
                Change::Result(result) if result.superseded => self.superseded.push(result),
                Change::Result(result) => {
                    let key = (result.campaign, result.run);
                    assert_eq!(result.lease, self.epochs[&key], "only the current epoch's result may count");
                    assert!(self.counted.insert(key, result).is_none(), "{key:?} was counted twice");
                }
            }
        }
    }

    pub fn campaign(&self, id: CampaignId) -> SavedCampaign {
        let cells = self.cells.get(&id).cloned().unwrap_or_default();
        SavedCampaign {
            campaign: self.campaigns[&id].clone(),
            plan: self.plans[&id].clone(),
            cells,
            strategy: self.strategies.get(&id).cloned(),
        }
    }

    pub fn saved(&self) -> Saved {
        let live = self.campaigns.values().filter(|campaign| !campaign.is_at_rest());
        Saved {
            campaigns: live.map(|campaign| self.campaign(campaign.id)).collect(),
            leases: self.leases.values().cloned().collect(),
            workers: self.workers.values().cloned().collect(),
            newest_lease: self.newest_lease,
        }
    }
}
