//! Reads what each page shows.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::response::{Html, IntoResponse};
use itertools::Itertools;
use jtfarm_model::{CellId, Disturbance, JtregOptions, Test};
use jtfarm_report::history::{History, Seen};
use jtfarm_report::html::{self, Page};
use jtfarm_store::{Result, StoreError};
use serde::Deserialize;

use super::Reply;
use super::campaign::about;
use super::previews::previews;
use crate::Coordinator;
use crate::rendering::{self, FLAKY_DAYS};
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

pub async fn show(
    coordinator: Coordinator,
    page: impl FnOnce(&Coordinator) -> Result<Page> + Send + 'static,
) -> Reply {
    let render = |it: &Coordinator| {
        // Nothing is stored while the disk is low, so no campaign can say this of itself.
        let page = match it.store.free_bytes()? < it.options.free_space_floor {
            true => page(it)?.with_warning(
                "The coordinator's disk is nearly full. All work is paused until it has more room.",
            ),
            false => page(it)?,
        };
        Ok(page.render())
    };
    Ok(Html(coordinator.blocking(render).await?).into_response())
}

pub async fn campaigns(State(it): State<Coordinator>, Query(listing): Query<Listing>) -> Reply {
    show(it, move |it| Ok(html::campaigns(&it.store.campaigns()?, listing.from as usize, &it.option()))).await
}

pub async fn cell(State(it): State<Coordinator>, Path((reference, cell)): Path<(String, u32)>) -> Reply {
    show(it, move |Coordinator { store, .. }| {
        about(store, &reference, |campaign| {
            let (counts, causes) = store.report_on_cell(campaign.id, CellId(cell))?;
            let plan = store.plan(campaign.id)?;
            let cell = plan.cell(counts.cell).expect("a plan only grows");
            let runs: Vec<_> =
                store.runs_of_cell(campaign.id, cell.id)?.take(html::MOST_RUNS).try_collect()?;
            Ok(html::cell(
                &campaign,
                &counts,
                &causes,
                &runs,
                &timeouts(plan.test(cell), &plan.setup(cell).options),
            ))
        })
    })
    .await
}

/// When the test's actions time out with these options, the shortest first.
fn timeouts(test: &Test, options: &JtregOptions) -> Vec<Duration> {
    let shortened_to = options.disturbances.iter().filter_map(|disturbance| match disturbance {
        Disturbance::Timeout { seconds } => Some(Duration::from_secs((*seconds).into())),
        _ => None,
    });
    let (most, factor) = (shortened_to.min().unwrap_or(Duration::MAX), options.timeout_factor.unwrap_or(1.0));
    // jtreg drops the fraction of a second.
    let scaled = |&seconds: &u32| Duration::from_secs((seconds as f32 * factor) as u64).min(most);
    test.timeouts.iter().map(scaled).filter(|timeout| !timeout.is_zero()).dedup().collect()
}

pub async fn signature(
    State(it): State<Coordinator>,
    Path((reference, name)): Path<(String, String)>,
) -> Reply {
    show(it, move |Coordinator { store, .. }| {
        about(store, &reference, |campaign| {
            let report = store.report(campaign.id)?;
            let group = rendering::signature(&report, &name)?;
            let runs = rendering::examples(store, &report, group, html::MOST_EXAMPLES)?;
            let seen = rendering::signatures_seen(store, None)?;
            Ok(html::signature(&report, group, &runs, Seen::of(group, &seen)))
        })
    })
    .await
}

pub async fn run(State(it): State<Coordinator>, Path(run): Path<String>) -> Reply {
    show(it, move |it @ Coordinator { store, .. }| {
        let run = store.find_run(&run)?;
        about(store, &run.failure.campaign.to_string(), |campaign| {
            Ok(html::run(
                &campaign,
                &run,
                &command(store, &run)?,
                &previews(store, &run.failure),
                &it.option(),
            ))
        })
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
