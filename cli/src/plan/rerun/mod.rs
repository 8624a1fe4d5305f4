//! A campaign of just the cells that failed in another, with the same builds, flags and conditions.

mod builds;
mod cells;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use jtfarm_model::{CampaignId, CellId, Plan, Report, Settings, StopRule, Submission};
use jtfarm_proto::{from_wire, v1};
use jtfarm_report::rerun::is_on_baseline_build;

use self::cells::FailedCells;
use crate::arguments::{FailOn, RerunArguments};
use crate::farm::{Farm, refer};

/// Enough to tell a test that always fails from a flaky one.
const RUNS: u32 = 10;

/// `None` if nothing has failed. Unless this is a dry run, a shared farm has been sent the files that it lacks.
pub async fn plan(farm: &Farm, report: &Report, arguments: &RerunArguments) -> Result<Option<Submission>> {
    let campaign = &report.campaign;
    ensure!(
        campaign.answer.is_none(),
        "only the failures of `run` can be run again; after a hunt, minimize, compare or bisect, use `jtfarm repro RUN`"
    );
    super::check_worker_choice(&arguments.workers, !farm.is_local())?;
    let mut settings = settings(report, arguments, farm.is_local());
    settings.stop.validate()?;
    let failed = failed_cells(report);
    if failed.is_empty() {
        return Ok(None);
    }

    let mut cells = FailedCells::of(plan_of(farm, campaign.id).await?, &failed);
    let files = builds::Files { farm, sends: !farm.is_local() && !arguments.dry_run };
    if farm.is_local() {
        cells.use_tests_as_they_are()?;
    }
    builds::replace(&mut cells, &files, &arguments.jdk, &arguments.build).await?;
    if !arguments.baseline_jdk.is_empty() {
        builds::add_baseline_jdks(&mut cells, &files, &arguments.baseline_jdk).await?;
    } else if let Some(baseline) = baseline_of(farm, campaign.id, arguments.baseline.as_deref()).await? {
        builds::add_builds_of_baseline(&mut cells, farm, baseline, &plan_of(farm, baseline).await?).await?;
        settings.baseline = Some(baseline.to_string());
    }
    let mut plan = cells.into_plan();
    plan.keep.live = false;
    plan.validate()?;
    Ok(Some(Submission { settings, plan }))
}

/// A cell whose runs all passed has failed too if its recordings have made the campaign fail.
fn failed_cells(report: &Report) -> HashSet<CellId> {
    let groups = report.signatures.iter().filter(|group| report.counts_against(group));
    let with_causes: HashSet<CellId> =
        groups.flat_map(|group| &group.occurrences).map(|it| it.cell).collect();
    let cells = report.cells.iter().filter(|cell| !is_on_baseline_build(&cell.label));
    cells.filter(|it| it.tally.failures() > 0 || with_causes.contains(&it.cell)).map(|it| it.cell).collect()
}

fn settings(report: &Report, arguments: &RerunArguments, is_local: bool) -> Settings {
    let (id, first, choice) = (report.campaign.id, &report.campaign.settings, &arguments.workers);
    let stop = arguments.stop.rule();
    let picks_workers = choice.worker.len() + choice.label.len() > 0;
    Settings {
        name: arguments.name.clone().unwrap_or_else(|| format!("rerun-of-{}", id.short())),
        // With only a limit on failures, a cell that no longer fails would run for ever.
        stop: StopRule { runs: stop.runs.or((!stop.has_budget()).then_some(RUNS)), ..stop },
        reruns: Some(id),
        tolerates_known: arguments.fail_on.map_or(first.tolerates_known, |fail_on| fail_on == FailOn::New),
        strict_jfr: first.strict_jfr,
        no_replay: first.no_replay,
        slots: first.slots,
        priority: choice.priority.unwrap_or(first.priority),
        workers: if picks_workers { &choice.worker } else { &first.workers }.clone(),
        labels: if picks_workers { &choice.label } else { &first.labels }.clone(),
        wait_for_workers: choice.wait_for_workers.filter(|_| !is_local).unwrap_or(first.wait_for_workers),
        tethered: is_local && !arguments.detach,
        ..Settings::default()
    }
}

async fn plan_of(farm: &Farm, campaign: CampaignId) -> Result<Plan> {
    Ok(from_wire(farm.connection.campaigns().get_plan(refer(&campaign.to_string())).await?.into_inner())?)
}

/// The one that the campaign's report is compared with, or would be with `--baseline NAMED`.
async fn baseline_of(farm: &Farm, campaign: CampaignId, named: Option<&str>) -> Result<Option<CampaignId>> {
    if named == Some("") {
        return Ok(None);
    }
    let request = v1::RenderRequest {
        campaign: campaign.to_string(),
        baseline: named.unwrap_or_default().to_owned(),
        ..Default::default()
    };
    let first_part = farm.connection.campaigns().render(request).await?.into_inner().message().await?;
    Ok(from_wire(first_part.and_then(|part| part.baseline))?)
}
