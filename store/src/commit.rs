//! Stores one step of the scheduler.

use std::collections::BTreeMap;

use jtfarm_model::{CampaignId, Change};

use crate::artifacts::Artifacts;
use crate::campaigns::Campaigns;
use crate::database::Writes;
use crate::rows::{Cell, LeaseChange, NewRun, News, Page, ToRow};
use crate::table::Value;
use crate::tables::{CAMPAIGNS, PLANS, STRATEGIES, UNFILED, WORKERS};
use crate::{Result, Stored, evidence, outbox};

pub fn commit(
    campaigns: &Campaigns,
    artifacts: &Artifacts,
    changes: Vec<Change>,
    events: impl FnOnce(&[Stored]) -> Result<Vec<String>>,
) -> Result<Vec<Stored>> {
    let (mut journal, database) = (campaigns.journal(), &campaigns.database);
    let (mut writes, mut page, mut news) =
        (Writes::default(), Page::default(), BTreeMap::<CampaignId, News>::new());
    let (mut stored, mut plans, mut has_history) = (Vec::new(), Vec::new(), false);
    for change in changes {
        match change {
            Change::Campaign(campaign) => {
                if campaign.is_at_rest() && campaign.progress.tally.runs() > 0 {
                    writes.put(UNFILED.at(campaign.id), &());
                    has_history = true;
                }
                writes.put(CAMPAIGNS.at(campaign.id), &campaign);
            }
            Change::Plan(id, plan) => {
                writes.put(PLANS.at(id), &plan);
                plans.push((id, plan));
            }
            Change::Strategy(id, state) => writes.put(STRATEGIES.at(id), &state),
            Change::Cell(id, cell, state) => {
                news.entry(id).or_default().cells.push(Cell { id: cell.0, state: state.to_bytes().into() })
            }
            Change::Result(result) => {
                if !result.superseded {
                    let signatures =
                        result.execution.signatures().iter().map(|it| it.counting_key()).collect();
                    let run = NewRun { record: result.record().to_row(), signatures };
                    news.entry(result.campaign).or_default().runs.push(run);
                }
                stored.extend(evidence::write(database, artifacts, result, &mut writes)?);
            }
            Change::Lease(record) => {
                page.newest_lease = page.newest_lease.max(record.id.0);
                page.leases.push(LeaseChange { id: record.id.0, record: record.to_row() });
            }
            Change::LeaseOver(id) => page.leases.push(LeaseChange { id: id.0, record: None }),
            Change::Worker(record) => writes.put(WORKERS.at(record.machine.name.clone()), &record),
            Change::WorkerGone(name) => writes.remove(WORKERS.at(name)),
        }
    }
    outbox::add(database, events(&stored)?, &mut writes)?;
    page.news = news.into_iter().map(|(id, news)| News { campaign: id.to_row(), ..news }).collect();
    journal.append(page, &mut writes)?;
    database.commit(writes)?;
    for (id, plan) in plans {
        campaigns.cache_plan(id, plan);
    }
    if journal.is_full() || has_history {
        campaigns.fold_and_file(&mut journal)?;
    }
    Ok(stored)
}
