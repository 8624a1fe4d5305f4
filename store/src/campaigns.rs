//! The scheduler's state: committing it, reading it back and deleting it.

use std::collections::BTreeMap;

use jtfarm_model::{Campaign, CampaignId, CellId, CellState, Change, Failure, Plan, Saved, SavedCampaign};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::database::Writes;
use crate::keys::{Key, Table};
use crate::{Result, Store, StoreError, lock};

impl Store {
    /// Gives the failures that are new with this commit.
    pub fn commit(&self, changes: Vec<Change>) -> Result<Vec<Failure>> {
        let _writer = lock(&self.writer);
        let mut writes = Writes::default();
        let mut results = Vec::new();
        for change in changes {
            match change {
                Change::Campaign(campaign) => writes.put(Table::Campaign.of(campaign.id), &campaign),
                Change::Plan(id, plan) => writes.put(Table::Plan.of(id), &plan),
                Change::Cell(id, cell, state) => writes.put(Table::Cell.of(id).with_number(cell.0), &state),
                Change::Result(result) => results.push(result),
                Change::Lease(record) => {
                    if !record.lapsed {
                        writes.put(Key::newest_lease(), &record.id);
                    }
                    writes.put(Key::lease(record.id), &record);
                }
                Change::LeaseOver(id) => writes.remove(Key::lease(id)),
                Change::Worker(record) => writes.put(Table::Worker.all().with(&record.machine.name), &record),
                Change::WorkerGone(name) => writes.remove(Table::Worker.all().with(name)),
            }
        }
        let failures = self.write_results(results, &mut writes)?;
        self.database.commit(writes)?;
        Ok(failures)
    }

    pub fn saved(&self) -> Result<Saved> {
        let live = self.campaigns()?.into_iter().filter(|campaign| !campaign.is_at_rest());
        Ok(Saved {
            campaigns: live.map(|campaign| self.saved_campaign(campaign.id)).collect::<Result<_>>()?,
            leases: self.database.values(Table::Lease.all()).collect::<Result<_>>()?,
            workers: self.database.values(Table::Worker.all()).collect::<Result<_>>()?,
            newest_lease: self.database.get(&Key::newest_lease())?.unwrap_or_default(),
        })
    }

    /// The newest first.
    pub fn campaigns(&self) -> Result<Vec<Campaign>> {
        let mut campaigns: Vec<Campaign> =
            self.database.values(Table::Campaign.all()).collect::<Result<_>>()?;
        campaigns.sort_by_key(|campaign| std::cmp::Reverse(campaign.submitted));
        Ok(campaigns)
    }

    pub fn campaign(&self, id: CampaignId) -> Result<Campaign> {
        self.row_of(Table::Campaign, id)
    }

    pub fn plan(&self, id: CampaignId) -> Result<Plan> {
        self.row_of(Table::Plan, id)
    }

    fn row_of<T: DeserializeOwned>(&self, table: Table, id: CampaignId) -> Result<T> {
        self.database.get(&table.of(id))?.ok_or_else(|| StoreError::NotFound(format!("campaign {id}")))
    }

    /// By the start of its id, by its name (the newest of that name), or `last`.
    pub fn find_campaign(&self, reference: &str) -> Result<Campaign> {
        if let Ok(id) = Uuid::try_parse(reference) {
            return self.campaign(CampaignId(id));
        }
        let campaigns = self.campaigns()?;
        let named =
            campaigns.iter().find(|campaign| campaign.settings.name == reference && !reference.is_empty());
        let mut by_id = campaigns
            .iter()
            .filter(|campaign| !reference.is_empty() && campaign.id.to_string().starts_with(reference));
        match (named.or(campaigns.first().filter(|_| reference == "last")), by_id.next(), by_id.next()) {
            (Some(campaign), ..) | (None, Some(campaign), None) => Ok(campaign.clone()),
            (None, Some(_), Some(_)) => Err(StoreError::Ambiguous(reference.to_owned())),
            (None, None, _) => {
                Err(StoreError::NotFound(format!("campaign `{reference}`; `jtfarm list` shows them")))
            }
        }
    }

    pub fn saved_campaign(&self, id: CampaignId) -> Result<SavedCampaign> {
        Ok(SavedCampaign { campaign: self.campaign(id)?, plan: self.plan(id)?, cells: self.cells(id)? })
    }

    pub(crate) fn cells(&self, id: CampaignId) -> Result<BTreeMap<CellId, CellState>> {
        self.database
            .scan(Table::Cell.of(id))
            .map(|row| row.map(|(key, state)| (cell_of(&key), state)))
            .collect()
    }

    /// The campaign is gone when this returns; [`Store::finish_deletions`] frees its space.
    pub fn delete(&self, id: CampaignId) -> Result<()> {
        let _writer = lock(&self.writer);
        let mut writes = Writes::of(Table::Deleting.of(id), &id);
        writes.remove(Table::Campaign.of(id));
        self.database.commit(writes)
    }

    pub fn finish_deletions(&self) -> Result<()> {
        let _filing = lock(&self.filing);
        for id in self.database.values::<CampaignId>(Table::Deleting.all()) {
            let id = id?;
            for failure in self.database.values::<Failure>(Table::Failure.of(id)) {
                self.database.sled.remove(Table::RunIndex.all().with(failure?.id.to_string()).0)?;
            }
            self.volumes.remove_all(id)?;
            for table in Table::OF_CAMPAIGN.into_iter().chain([Table::Deleting]) {
                self.database.remove_prefix(&table.of(id))?;
            }
            self.database.sync()?;
        }
        Ok(())
    }
}

/// For a key that goes on with a cell's number.
pub fn cell_of(rest_of_key: &[u8]) -> CellId {
    CellId(rest_of_key.first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes)))
}
