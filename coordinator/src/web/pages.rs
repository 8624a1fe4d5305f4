//! Reads what each page shows.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::response::{Html, IntoResponse};
use itertools::Itertools;
use jtfarm_model::{CellId, Format};
use jtfarm_report::history::History;
use jtfarm_report::html::{self, Filter, Page};
use jtfarm_store::{Result, StoreError};
use serde::Deserialize;

use super::Reply;
use super::previews::previews;
use crate::Coordinator;
use crate::baselines::NamedBaseline;
use crate::references::{self, Whose};
use crate::rendering::{self, FLAKY_DAYS, Overrides, Topic};
use crate::reproduction::command;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    from: u32,
    test: String,
    /// Empty when a form's field is.
    days: String,
}

impl Listing {
    fn days(&self) -> Result<Option<u32>> {
        let days = Some(self.days.trim()).filter(|days| !days.is_empty());
        days.map(|days| {
            days.parse().map_err(|_| StoreError::Refused(format!("`{days}` is no number of days")))
        })
        .transpose()
    }
}

async fn show(
    coordinator: Coordinator,
    page: impl FnOnce(&Coordinator) -> Result<Page> + Send + 'static,
) -> Reply {
    Ok(Html(coordinator.blocking(|it| Ok(page(it)?.render())).await?).into_response())
}

pub async fn campaigns(State(it): State<Coordinator>, Query(listing): Query<Listing>) -> Reply {
    show(it, move |it| Ok(html::campaigns(&it.store.campaigns()?, listing.from as usize, &it.option()))).await
}

pub async fn campaign(
    State(it): State<Coordinator>,
    Path(campaign): Path<String>,
    Query(filter): Query<Filter>,
) -> Reply {
    show(it, move |it @ Coordinator { store, .. }| {
        let campaign = references::find(store, &campaign, Whose::Anyone)?;
        let baseline = (!filter.baseline.is_empty())
            .then(|| NamedBaseline { reference: filter.baseline.clone(), user: campaign.user.clone() });
        let overrides = Overrides { baseline, tolerates_known: None };
        let reading = it.read(&campaign, &Topic::Report { all: false }, Format::Html, &overrides)?;
        let plan = store.plan(campaign.id)?;
        Ok(html::campaign(&reading.document(store, &plan)?, &filter))
    })
    .await
}

pub async fn cell(State(it): State<Coordinator>, Path((campaign, cell)): Path<(String, u32)>) -> Reply {
    show(it, move |Coordinator { store, .. }| {
        let campaign = references::find(store, &campaign, Whose::Anyone)?;
        let (counts, causes) = store.report_on_cell(campaign.id, CellId(cell))?;
        let plan = store.plan(campaign.id)?;
        let cell = plan.cell(counts.cell).expect("a plan only grows");
        let runs: Vec<_> = store.runs_of_cell(campaign.id, cell.id)?.take(html::MOST_RUNS).try_collect()?;
        let limit = Duration::from_secs(plan.test(cell).time_limit.into());
        let limit = limit.mul_f32(plan.setup(cell).options.timeout_factor.unwrap_or(1.0));
        Ok(html::cell(&campaign, &counts, &causes, &runs, Some(limit).filter(|limit| !limit.is_zero())))
    })
    .await
}

pub async fn signature(
    State(it): State<Coordinator>,
    Path((campaign, name)): Path<(String, String)>,
) -> Reply {
    show(it, move |Coordinator { store, .. }| {
        let report = store.report(references::find(store, &campaign, Whose::Anyone)?.id)?;
        let group = rendering::signature(&report, &name)?;
        let runs = rendering::examples(store, &report, group, html::MOST_EXAMPLES)?;
        let seen = rendering::signatures_seen(store, None)?;
        Ok(html::signature(
            &report,
            group,
            &runs,
            group.present_and_former_ids().find_map(|id| seen.iter().find(|it| it.signature.id == *id)),
        ))
    })
    .await
}

pub async fn run(State(it): State<Coordinator>, Path(run): Path<String>) -> Reply {
    show(it, move |it @ Coordinator { store, .. }| {
        let run = store.find_run(&run)?;
        Ok(html::run(
            &store.campaign(run.failure.campaign)?,
            &run,
            &command(store, &run)?,
            &previews(store, &run.failure),
            &it.option(),
        ))
    })
    .await
}

pub async fn history(State(it): State<Coordinator>, Query(listing): Query<Listing>) -> Reply {
    show(it, move |Coordinator { store, .. }| {
        let (test, from) = (listing.test.trim(), listing.from as usize);
        Ok(match listing.days()? {
            days if !test.is_empty() => {
                html::history(&rendering::history_of_test(store, test, days)?, test, days, from)
            }
            days => {
                let days = days.unwrap_or(FLAKY_DAYS);
                html::history(&rendering::flakiest_tests(store, days)?, test, Some(days), from)
            }
        })
    })
    .await
}

pub async fn signatures(State(it): State<Coordinator>, Query(listing): Query<Listing>) -> Reply {
    show(it, move |Coordinator { store, .. }| {
        let history = History::of_signatures(rendering::signatures_seen(store, listing.days()?)?);
        Ok(html::history(&history, "", listing.days()?, listing.from as usize))
    })
    .await
}

pub async fn workers(State(it): State<Coordinator>, Query(listing): Query<Listing>) -> Reply {
    let workers = it.workers().await?;
    show(it, move |_| Ok(html::workers(&workers, listing.from as usize))).await
}
