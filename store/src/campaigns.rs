//! The scheduler's state: committing it, reading it back and deleting it.

use std::sync::Arc;

use jtfarm_model::{Campaign, CampaignId, Change, Failure, Plan, Saved, SavedCampaign, WorkerRecord};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::database::{Writes, pack, unpack};
use crate::journal::Page;
use crate::keys::{Key, Table};
use crate::{Result, Store, StoreError, Stored, lock, strategies};

const CACHED_PLANS: usize = 4;

impl Store {
    /// Gives the evidence that is new with this commit.
    pub fn commit(&self, changes: Vec<Change>) -> Result<Vec<Stored>> {
        let mut journal = lock(&self.writer);
        let (mut writes, mut page) = (Writes::default(), Page::default());
        let (mut stored, mut at_rest, mut plans) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::Campaign(campaign) => {
                    at_rest.extend(
                        (campaign.is_at_rest() && campaign.progress.tally.runs() > 0).then_some(campaign.id),
                    );
                    writes.put(Table::Campaign.of(campaign.id), &campaign);
                }
                Change::Plan(id, plan) => {
                    writes.put(Table::Plan.of(id), &plan);
                    plans.push((id, Arc::new(plan)));
                }
                Change::Strategy(id, state) => {
                    writes.put_bytes(Table::Strategy.of(id), strategies::encode(&state))
                }
                Change::Cell(id, cell, state) => {
                    page.news.entry(id).or_default().cells.push((cell, pack(&state).into()))
                }
                Change::Result(result) => {
                    if !result.superseded {
                        let ids = result.execution.signatures().iter().map(|it| it.id.clone()).collect();
                        page.news.entry(result.campaign).or_default().runs.push((result.record(), ids));
                    }
                    stored.extend(self.write_evidence(result, &mut writes)?);
                }
                Change::Lease(record) => {
                    page.newest_lease = page.newest_lease.max(record.id);
                    page.leases.insert(record.id, Some(pack(&record).into()));
                }
                Change::LeaseOver(id) => drop(page.leases.insert(id, None)),
                Change::Worker(record) => writes.put(Table::Worker.all().with(&record.machine.name), &record),
                Change::WorkerGone(name) => writes.remove(Table::Worker.all().with(name)),
            }
        }
        journal.append(page, &mut writes);
        at_rest.iter().for_each(|&id| writes.put(Table::Unfiled.of(id), &id));
        self.database.commit(writes)?;
        for (id, plan) in plans {
            self.cache_plan(id, plan);
        }
        if journal.is_full() || !at_rest.is_empty() {
            self.fold(&mut journal)?;
            self.file_histories()?;
        }
        Ok(stored)
    }

    pub fn workers(&self) -> Result<Vec<WorkerRecord>> {
        self.database.values(Table::Worker.all()).collect()
    }

    pub fn saved(&self) -> Result<Saved> {
        self.fold(&mut lock(&self.writer))?;
        let live = self.campaigns()?.into_iter().filter(|campaign| !campaign.is_at_rest());
        Ok(Saved {
            campaigns: live.map(|campaign| self.saved_campaign(campaign.id)).collect::<Result<_>>()?,
            leases: self
                .database
                .scan_bytes(Table::Lease.all())
                .map(|row| unpack(&row?.1))
                .collect::<Result<_>>()?,
            workers: self.workers()?,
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

    pub fn plan(&self, id: CampaignId) -> Result<Arc<Plan>> {
        let cached = lock(&self.plans).iter().find(|(known, _)| *known == id).map(|(_, plan)| plan.clone());
        cached.map_or_else(|| Ok(self.cache_plan(id, self.row_of(Table::Plan, id)?)), Ok)
    }

    /// A plan only grows, so of two that race here the longer is the newer.
    fn cache_plan(&self, id: CampaignId, mut plan: Arc<Plan>) -> Arc<Plan> {
        let mut plans = lock(&self.plans);
        if let Some((_, known)) =
            plans.iter().position(|(known, _)| *known == id).and_then(|at| plans.remove(at))
        {
            plan = std::cmp::max_by_key(plan, known, |plan| plan.setups.len());
        }
        if plans.len() == CACHED_PLANS {
            plans.pop_front();
        }
        plans.push_back((id, plan.clone()));
        plan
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
        let _writer = self.folded(id)?;
        Ok(SavedCampaign {
            campaign: self.campaign(id)?,
            plan: Plan::clone(&*self.plan(id)?),
            cells: self.cells(id).collect::<Result<_>>()?,
            strategy: self
                .database
                .get_bytes(&Table::Strategy.of(id))?
                .as_deref()
                .map(strategies::decode)
                .transpose()?,
        })
    }

    /// The campaign is gone when this returns; [`Store::finish_deletions`] frees its space.
    pub fn delete(&self, id: CampaignId) -> Result<()> {
        let _writer = self.folded(id)?;
        lock(&self.plans).retain(|(cached, _)| *cached != id);
        let mut writes = Writes::of(Table::Deleting.of(id), &id);
        writes.remove(Table::Campaign.of(id));
        self.database.commit(writes)
    }

    pub fn finish_deletions(&self) -> Result<()> {
        let _removal = self.removal.write().expect("no holder of the lock panics");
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
