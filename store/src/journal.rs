//! Results and leases are committed to a journal, one row for a whole commit, and later folded into the tables.
//!
//! A commit then costs the same however the results are spread over cells, and however much is stored.
//! Whatever reads cells, runs or hosts folds first.

use std::collections::BTreeMap;

use jtfarm_model::{CampaignId, LeaseId};

use crate::database::{Database, Writes};
use crate::rows::{FromRow, LeaseChange, LeaseRecord, News, Page};
use crate::tables::{JOURNAL, LEASES, NEWEST_LEASE};
use crate::{Result, blocks, hosts};

/// Bounds the memory that the journal takes, and the pause of a fold.
const MOST_ENTRIES: usize = 200_000;
const MOST_PAGES: u32 = 5000;

/// What the journal's pages hold.
#[derive(Default)]
pub struct Journal {
    news: BTreeMap<CampaignId, News>,
    /// `None` for one that is over. Most are before they are folded.
    leases: BTreeMap<u64, Option<LeaseRecord>>,
    newest_lease: u64,
    /// The table has no lease after this one.
    newest_folded: u64,
    pages: u32,
    entries: usize,
}

impl Journal {
    pub fn read(database: &Database) -> Result<Self> {
        let mut journal =
            Self { newest_folded: database.get(&NEWEST_LEASE.at(()))?.unwrap_or(0), ..Self::default() };
        for page in database.values(JOURNAL.all()) {
            journal.remember(page?)?;
        }
        Ok(journal)
    }

    /// The caller must commit `writes`.
    pub fn append(&mut self, page: Page, writes: &mut Writes) -> Result<()> {
        if page.news.is_empty() && page.leases.is_empty() {
            return Ok(());
        }
        writes.put(JOURNAL.at(self.pages), &page);
        self.remember(page)
    }

    fn remember(&mut self, page: Page) -> Result<()> {
        self.pages += 1;
        self.newest_lease = self.newest_lease.max(page.newest_lease);
        for LeaseChange { id, record } in page.leases {
            self.entries += 1;
            match record {
                None if id > self.newest_folded => self.leases.remove(&id),
                record => self.leases.insert(id, record),
            };
        }
        for News { campaign, cells, runs } in page.news {
            self.entries += cells.len() + runs.len();
            let news = self.news.entry(CampaignId::from_row(campaign)?).or_default();
            news.cells.extend(cells);
            news.runs.extend(runs);
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.entries >= MOST_ENTRIES || self.pages >= MOST_PAGES
    }

    pub fn has_news_of(&self, campaign: CampaignId) -> bool {
        self.news.contains_key(&campaign)
    }

    /// This need not be synced: if it is lost, the journal's pages are back.
    pub fn fold(&mut self, database: &Database) -> Result<()> {
        let mut writes = Writes::default();
        for (&campaign, news) in &self.news {
            blocks::fold_cells(database, campaign, &news.cells, &mut writes)?;
            hosts::fold(database, campaign, &news.runs, &mut writes)?;
            blocks::fold_runs(database, campaign, &news.runs, &mut writes)?;
        }
        for (&id, record) in &self.leases {
            match record {
                Some(record) => writes.put(LEASES.at(LeaseId(id)), record),
                None => writes.remove(LEASES.at(LeaseId(id))),
            }
        }
        let newest_folded = self.newest_folded.max(self.newest_lease);
        if newest_folded > self.newest_folded {
            writes.put(NEWEST_LEASE.at(()), &newest_folded);
        }
        (0..self.pages).for_each(|page| writes.remove(JOURNAL.at(page)));
        database.apply(writes)?;
        *self = Self { newest_folded, ..Self::default() };
        Ok(())
    }
}
