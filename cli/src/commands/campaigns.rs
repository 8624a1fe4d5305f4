//! Listing, cancelling and deleting campaigns.

use std::time::Duration;

use anyhow::Result;
use jtfarm_model::{Campaign, RunRecord};
use jtfarm_proto::from_wire;
use jtfarm_proto::v1::control_request::Action;

use super::follow::follow;
use crate::farm::{Farm, collect, refer};
use crate::view::campaigns::Summary;
use crate::view::progress::Progress;
use crate::view::{self};

/// How long `cancel` waits for workers to stop, so that a `delete` can follow at once.
const WIND_UP: Duration = Duration::from_secs(10);

pub async fn list(farm: &Farm, json: bool) -> Result<()> {
    let campaigns: Vec<Campaign> = collect(farm.connection.campaigns().list(()).await?).await?;
    view::campaigns::print_list(&campaigns, json)
}

pub async fn runs(farm: &Farm, reference: &str, json: bool) -> Result<()> {
    let report = farm.report(reference).await?;
    let mut blocks =
        farm.connection.campaigns().list_runs(refer(&report.campaign.id.to_string())).await?.into_inner();
    let mut runs: Vec<RunRecord> = Vec::new();
    while let Some(block) = blocks.message().await? {
        runs.append(&mut from_wire(block.runs)?);
    }
    runs.sort_by_key(|record| record.run);
    view::campaigns::print_runs(&report, &runs, json)
}

pub async fn cancel(farm: &Farm, reference: &str, json: bool) -> Result<()> {
    let campaign = farm.control(reference, Action::Cancel(())).await?;
    let id = campaign.id.to_string();
    tokio::time::timeout(WIND_UP, follow(farm, &id, false, &mut Progress::new(&campaign)))
        .await
        .unwrap_or(Ok(()))?;
    if json {
        view::print_json(&Summary::of(&farm.campaign(&id).await?))
    } else {
        view::print(&format!("Cancelled {}", campaign.id.short()))
    }
}

pub async fn delete(farm: &Farm, references: &[String], json: bool) -> Result<()> {
    // All are looked up first: `last` and names would mean another campaign after each deletion.
    let mut ids = Vec::new();
    for reference in references {
        ids.push(farm.campaign(reference).await?.id);
    }
    ids.sort();
    ids.dedup();
    for id in &ids {
        farm.connection.campaigns().delete(refer(&id.to_string())).await?;
        if !json {
            view::print(&format!("Deleted {}", id.short()))?;
        }
    }
    if json { view::print_json(&serde_json::json!({ "deleted": ids })) } else { Ok(()) }
}
