//! Reads what a campaign's own page shows, and tells open pages when their campaign has changed.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use jtfarm_model::{Campaign, Digest, Format, Report};
use jtfarm_report::baseline::{Baseline, Changes};
use jtfarm_report::html::{self, Chosen, Filter, Neighbours, Page};
use jtfarm_store::{Result, Store};
use serde::Deserialize;

use super::Reply;
use super::pages::show;
use crate::Coordinator;
use crate::baselines::NamedBaseline;
use crate::failing_since::failing_since;
use crate::references::{self, Whose};
use crate::rendering::{Overrides, Topic};

/// Of its own series, and as many again of others.
const MOST_BASELINES: usize = 20;

#[derive(Deserialize)]
pub struct Reference {
    campaign: String,
}

/// The baseline that an address names, where an empty one means the campaign's own.
pub fn overrides(campaign: &Campaign, baseline: &str) -> Overrides {
    let named = NamedBaseline { reference: baseline.to_owned(), user: campaign.user.clone() };
    Overrides { baseline: (!baseline.is_empty()).then_some(named), ..Overrides::default() }
}

/// Makes a page about the campaign that `reference` means, which follows it while it is open.
pub fn about(store: &Store, reference: &str, page: impl FnOnce(Campaign) -> Result<Page>) -> Result<Page> {
    let campaign = references::find(store, reference, Whose::Anyone)?;
    // The version is read first, so that a change while the page is made is not missed.
    let version = version_of(store, &campaign)?;
    Ok(page(campaign)?.following(reference, version))
}

pub async fn version(
    State(it): State<Coordinator>,
    Query(Reference { campaign }): Query<Reference>,
) -> Reply {
    let read = move |Coordinator { store, .. }: &Coordinator| {
        Ok(version_of(store, &references::find(store, &campaign, Whose::Anyone)?)?)
    };
    Ok(it.blocking(read).await?.into_response())
}

/// It changes when the campaign stops or goes on, when its series does, and with the rules. A report can take
/// seconds to read, and this takes none.
fn version_of(store: &Store, campaign: &Campaign) -> Result<String> {
    let stage = |it: &Campaign| (it.id, it.state, it.is_at_rest().then_some(it.elapsed));
    let newest = store.campaigns()?.into_iter().find(|other| is_same_series(other, campaign));
    let parts = (stage(campaign), newest.as_ref().map(stage), store.rules()?);
    Ok(Digest::of(format!("{parts:?}").as_bytes()).to_string())
}

/// A rerun has only cells that failed, so it is no part of one.
fn is_same_series(a: &Campaign, b: &Campaign) -> bool {
    [a, b].iter().all(|it| !it.settings.name.is_empty() && it.settings.reruns.is_none())
        && (&a.user, &a.settings.name) == (&b.user, &b.settings.name)
}

pub async fn page(
    State(it): State<Coordinator>,
    Path(reference): Path<String>,
    Query(filter): Query<Filter>,
) -> Reply {
    show(it, move |it @ Coordinator { store, .. }| {
        about(store, &reference, |campaign| {
            let overrides = overrides(&campaign, &filter.baseline);
            let reading = it.read(&campaign, &Topic::Report { all: false }, Format::Html, &overrides)?;
            let selection = filter.select(&reading.report);
            let narrowed = selection.narrow(&reading.report);
            let narrowed_changes = match narrowed.as_ref().zip(reading.changes.as_ref()) {
                Some((narrowed, whole)) => changes_within(store, narrowed, whole)?,
                None => None,
            };
            let (report, changes) = match &narrowed {
                Some(narrowed) => (narrowed, narrowed_changes.as_ref()),
                None => (&reading.report, reading.changes.as_ref()),
            };
            let chosen = Chosen { filter: &filter, selection: &selection, report, changes };
            let plan = store.plan(campaign.id)?;
            Ok(html::campaign(&reading.document(store, &plan)?, &chosen, &neighbours(store, report)?))
        })
    })
    .await
}

/// Compares some of a campaign's cells with the campaigns that the whole of it was compared with.
fn changes_within(store: &Store, narrowed: &Report, whole: &Changes) -> Result<Option<Changes>> {
    let mut baseline = Baseline::new(narrowed);
    for source in &whole.baselines {
        baseline.add(&store.report(source.campaign)?);
    }
    Ok(Changes::since(&baseline))
}

fn neighbours(store: &Store, report: &Report) -> Result<Neighbours> {
    let (campaign, mut others) = (&report.campaign, store.campaigns()?);
    let newer =
        others.iter().find(|it| is_same_series(it, campaign)).filter(|it| it.id != campaign.id).cloned();
    others.retain(|it| {
        it.id != campaign.id
            && it.is_at_rest()
            && it.progress.tally.trials() > 0
            && it.answer.is_some() == campaign.answer.is_some()
    });
    let (series, unrelated): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| is_same_series(it, campaign));
    let earlier: Vec<Campaign> = series.into_iter().filter(|it| it.submitted < campaign.submitted).collect();
    let baselines =
        earlier.iter().take(MOST_BASELINES).chain(unrelated.iter().take(MOST_BASELINES)).cloned().collect();
    let earlier: Vec<_> = earlier.into_iter().map(Arc::new).collect();
    Ok(Neighbours { baselines, newer, failing_since: failing_since(store, report, &earlier)? })
}
