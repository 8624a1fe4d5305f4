//! Listing, reporting on, cancelling and deleting campaigns.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::command_line::Retain;
use jtfarm_model::{Campaign, Format};
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Wire, v1};
use jtfarm_report::formats::json::Summary;

use super::follow::follow;
use super::rendered;
use super::results::Wanted;
use crate::arguments::ReportArguments;
use crate::farm::{Farm, collect};
use crate::view::progress::ProgressDisplay;
use crate::{Exit, view};

/// How long `cancel` waits for workers to stop, so that a `delete` can follow at once.
const WIND_UP: Duration = Duration::from_secs(10);

pub async fn list(farm: &Farm, json: bool) -> Result<()> {
    let campaigns: Vec<Campaign> = collect(farm.connection.campaigns().list(()).await?).await?;
    view::campaigns::print_list(&campaigns, &farm.option, json)
}

pub async fn report(farm: &Farm, arguments: ReportArguments, json: bool) -> Result<Exit> {
    let ReportArguments { campaign, all, runs, format, work_dir, xml, report_dir, gate } = arguments;
    ensure!(
        !json || matches!(format, Format::Text | Format::Json),
        "--json and --format {format} ask for two formats"
    );
    if work_dir.is_some() || report_dir.is_some() {
        let retain = Retain { passed: true, failed: true, errors: true, patterns: Vec::new() };
        let wanted = Wanted {
            work_directory: work_dir,
            report_directory: report_dir,
            xml,
            retain,
            ..Wanted::default()
        };
        let id = farm.campaign(&campaign.campaign).await?.id;
        wanted.check()?;
        wanted.deliver(farm, id, json).await?;
    }
    let request = v1::RenderRequest {
        format: if json { Format::Json } else { format }.into_wire(),
        all,
        topic: runs.then_some(v1::render_request::Topic::Runs(())),
        ..rendered::request(farm, &campaign.campaign, &gate, json)
    };
    let first = rendered::print(farm.connection.campaigns().render(request).await?).await?;
    // A script that only saves the report of a campaign with failures must not be stopped by it.
    if gate.fail_on.is_some() { rendered::exit(&first) } else { Ok(Exit::Success) }
}

pub async fn cancel(farm: &Farm, reference: &str, force: bool, json: bool) -> Result<()> {
    let target = farm.target("Cancel", reference, force).await?;
    let campaign = farm.control(&target, Action::Cancel(())).await?;
    let id = campaign.id.to_string();
    let watch = v1::WatchRequest { campaign: id.clone(), ..Default::default() };
    tokio::time::timeout(WIND_UP, follow(farm, &watch, &mut ProgressDisplay::new(&campaign, &farm.option)))
        .await
        .unwrap_or(Ok(()))?;
    if json {
        view::print_json(&Summary::of(&farm.campaign(&id).await?))
    } else {
        view::print(&format!("Cancelled {}", campaign.id.short()))
    }
}

pub async fn delete(farm: &Farm, references: &[String], force: bool, json: bool) -> Result<()> {
    // All are looked up first: `last` and names would mean another campaign after each deletion, and a
    // refusal of one should leave all in place.
    let mut targets = Vec::new();
    for reference in references {
        targets.push(farm.target("Delete", reference, force).await?);
    }
    targets.sort_by_key(|target| target.id);
    targets.dedup_by_key(|target| target.id);
    for target in &targets {
        farm.connection.campaigns().delete(target.request()).await?;
        if !json {
            view::print(&format!("Deleted {}", target.id.short()))?;
        }
    }
    let ids = targets.iter().map(|target| target.id).collect_vec();
    if json { view::print_json(&serde_json::json!({ "deleted": ids })) } else { Ok(()) }
}
