//! Campaigns with their plans, and the journal of what has lately happened to them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use itertools::Itertools;
use jtfarm_model::{
    Campaign, CampaignId, CellId, CellState, LeaseId, LeaseRecord, Plan, Saved, SavedCampaign,
};

use crate::artifacts::Artifacts;
use crate::database::{Database, Writes};
use crate::journal::Journal;
use crate::rows::FromRow;
use crate::table::{Table, Value};
use crate::tables::{
    self, CAMPAIGNS, DELETING, FAILURES, LEASES, NEWEST_LEASE, PLANS, RUN_PLACES, STRATEGIES, WORKERS,
};
use crate::{Result, StoreError, blocks, history, lock};

const CACHED_PLANS: usize = 4;

pub struct Campaigns {
    pub database: Arc<Database>,
    /// Held from the first read of a change to its commit.
    journal: Mutex<Journal>,
    /// The plans that were last read, the newest last.
    plans: Mutex<VecDeque<(CampaignId, Arc<Plan>)>>,
}

impl Campaigns {
    pub fn open(database: Arc<Database>) -> Result<Self> {
        let campaigns =
            Self { journal: Mutex::new(Journal::read(&database)?), database, plans: Mutex::default() };
        campaigns.fold_and_file(&mut campaigns.journal())?;
        Ok(campaigns)
    }

    /// Nothing is committed to a campaign while the result is held.
    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    /// While the result is held, the tables have all that is committed of the campaign.
    pub fn folded(&self, id: CampaignId) -> Result<MutexGuard<'_, Journal>> {
        let mut journal = self.journal();
        if journal.has_news_of(id) {
            journal.fold(&self.database)?;
        }
        Ok(journal)
    }

    /// Also files the history of the campaigns that have come to rest.
    pub fn fold_and_file(&self, journal: &mut Journal) -> Result<()> {
        journal.fold(&self.database)?;
        history::file(self)
    }

    /// The newest first.
    pub fn all(&self) -> Result<Vec<Campaign>> {
        let mut campaigns: Vec<Campaign> = self.database.values(CAMPAIGNS.all()).try_collect()?;
        campaigns.sort_by_key(|campaign| std::cmp::Reverse(campaign.submitted));
        Ok(campaigns)
    }

    pub fn get(&self, id: CampaignId) -> Result<Campaign> {
        self.row_of(CAMPAIGNS, id)
    }

    pub fn plan(&self, id: CampaignId) -> Result<Arc<Plan>> {
        let cached = lock(&self.plans).iter().find(|(known, _)| *known == id).map(|(_, plan)| plan.clone());
        cached.map_or_else(|| Ok(self.cache_plan(id, self.row_of(PLANS, id)?)), Ok)
    }

    /// A plan only grows, so of two that race here the longer is the newer.
    pub fn cache_plan(&self, id: CampaignId, plan: Plan) -> Arc<Plan> {
        let (mut plans, mut plan) = (lock(&self.plans), Arc::new(plan));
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

    fn row_of<V: Value>(&self, table: Table<CampaignId, V>, id: CampaignId) -> Result<V> {
        self.database.get(&table.at(id))?.ok_or_else(|| StoreError::NotFound(format!("campaign {id}")))
    }

    pub fn saved(&self) -> Result<Saved> {
        self.journal().fold(&self.database)?;
        let live = self.all()?.into_iter().filter(|campaign| !campaign.is_at_rest());
        let leases = self.database.values(LEASES.all());
        Ok(Saved {
            campaigns: live.map(|campaign| self.saved_campaign(campaign.id)).try_collect()?,
            leases: leases.map(|row| Ok(LeaseRecord::from_row(row?)?)).collect::<Result<_>>()?,
            workers: self.database.values(WORKERS.all()).try_collect()?,
            newest_lease: LeaseId(self.database.get(&NEWEST_LEASE.at(()))?.unwrap_or(0)),
        })
    }

    pub fn saved_campaign(&self, id: CampaignId) -> Result<SavedCampaign> {
        let _journal = self.folded(id)?;
        let cells = blocks::cells(&self.database, id)
            .map(|cell| cell.and_then(|cell| Ok((CellId(cell.id), CellState::from_bytes(cell.state)?))));
        Ok(SavedCampaign {
            campaign: self.get(id)?,
            plan: Plan::clone(&*self.plan(id)?),
            cells: cells.try_collect()?,
            strategy: self.database.get(&STRATEGIES.at(id))?,
        })
    }

    pub fn delete(&self, id: CampaignId) -> Result<()> {
        let _journal = self.folded(id)?;
        lock(&self.plans).retain(|(cached, _)| *cached != id);
        let mut writes = Writes::of(DELETING.at(id), &());
        writes.remove(CAMPAIGNS.at(id));
        self.database.commit(writes)
    }

    pub fn finish_deletions(&self, artifacts: &Artifacts) -> Result<()> {
        for id in self.database.keys(DELETING.all()) {
            let id = id?;
            artifacts.remove_all(id)?;
            let mut writes = Writes::default();
            for failure in self.database.values(FAILURES.under(id)) {
                writes.remove(RUN_PLACES.at(failure?.id.to_string()));
            }
            self.database.apply(writes)?;
            tables::prefixes_of(id).iter().try_for_each(|prefix| self.database.remove_prefix(prefix))?;
            self.database.sync()?;
        }
        Ok(())
    }
}
