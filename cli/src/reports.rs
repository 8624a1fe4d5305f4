//! Fetches a campaign's results, for the commands that work with them rather than print them.

use anyhow::{Context, Result};
use jtfarm_model::{CampaignId, CellReport, Report, SignatureReport};
use jtfarm_proto::from_wire;

use crate::farm::{Farm, refer};

pub async fn fetch(farm: &Farm, id: CampaignId) -> Result<Report> {
    let mut parts = farm.connection.campaigns().get_report(refer(&id.to_string())).await?.into_inner();
    let first = parts.message().await?.context("the farm has sent an empty report")?;
    let mut report =
        Report { campaign: from_wire(first.campaign)?, cells: Vec::new(), signatures: Vec::new() };
    while let Some(part) = parts.message().await? {
        report.cells.extend(from_wire::<Vec<CellReport>, _>(part.cells)?);
        report.signatures.extend(from_wire::<Vec<SignatureReport>, _>(part.signatures)?);
    }
    Ok(report)
}
