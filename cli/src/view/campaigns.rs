//! Campaigns at a glance, and the list of one campaign's runs.

use anyhow::Result;
use itertools::Itertools;
use jtfarm_model::{
    Campaign, CampaignId, CampaignState, CellId, Outcome, Report, RunId, RunRecord, Tally, Way,
};
use serde::Serialize;

use super::cells::Naming;
use super::table::Table;

#[derive(Serialize)]
pub struct Summary<'a> {
    campaign: CampaignId,
    state: CampaignState,
    name: &'a str,
    user: &'a str,
    submitted: String,
    seconds: f64,
    cell_count: u32,
    totals: Tally,
    remaining: Option<u64>,
    notices: &'a [String],
}

impl<'a> Summary<'a> {
    pub fn of(campaign: &'a Campaign) -> Self {
        Self {
            campaign: campaign.id,
            state: campaign.state,
            name: &campaign.settings.name,
            user: &campaign.user,
            submitted: super::timestamp(campaign.submitted),
            seconds: campaign.elapsed.as_secs_f64(),
            cell_count: campaign.progress.cells,
            totals: campaign.progress.tally,
            remaining: campaign.progress.remaining,
            notices: &campaign.progress.notices,
        }
    }
}

pub fn print_list(campaigns: &[Campaign], json: bool) -> Result<()> {
    if json {
        return super::print_json(&campaigns.iter().map(Summary::of).collect_vec());
    }
    let mut table = Table::new([
        "campaign",
        "name",
        "user",
        "submitted",
        "state",
        "cells",
        "runs",
        "failures",
        "first test",
    ]);
    let users_differ = !campaigns.iter().map(|campaign| &campaign.user).all_equal();
    for Campaign { id, user, submitted, settings, subject, state, progress, .. } in campaigns {
        table.row([
            id.short(),
            settings.name.clone(),
            if users_differ { user.clone() } else { String::new() },
            super::timestamp(*submitted),
            state.to_string(),
            progress.cells.to_string(),
            progress.tally.runs().to_string(),
            progress.tally.failures().to_string(),
            subject.clone(),
        ]);
    }
    super::print(&if campaigns.is_empty() {
        "There are no campaigns yet; `jtfarm run` starts one.".to_owned()
    } else {
        table.render("")
    })
}

pub fn print_runs(report: &Report, runs: &[RunRecord], json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Run<'a> {
        run: RunId,
        cell: CellId,
        ordinal: u32,
        outcome: Outcome,
        way: Way,
        seconds: f64,
        seed: Option<i64>,
        host: &'a str,
        counted: bool,
    }
    let runs = runs.iter().map(|RunRecord { run, outcome, way, millis, seed, host }| Run {
        run: run.id(report.campaign.id),
        cell: run.cell,
        ordinal: run.ordinal,
        outcome: *outcome,
        way: *way,
        seconds: f64::from(*millis) / 1000.0,
        seed: *seed,
        host,
        counted: *outcome != Outcome::HostFault
            && (*way == Way::Jtreg || report.cells[run.cell.0 as usize].set_aside.is_none()),
    });
    if json {
        return super::print_json(&runs.collect_vec());
    }
    let naming = Naming::of(report.cells.iter().map(|cell| &cell.label));
    let mut table = Table::new(["run", "cell", "ordinal", "outcome", "way", "seconds", "seed", "host"]);
    for run in runs {
        table.row([
            run.run.to_string(),
            naming.name(&report.cells[run.cell.0 as usize].label),
            run.ordinal.to_string(),
            format!("{}{}", run.outcome, if run.counted { "" } else { " (not counted)" }),
            run.way.to_string(),
            format!("{:.3}", run.seconds),
            run.seed.map_or_else(|| "default".to_owned(), |seed| seed.to_string()),
            run.host.to_owned(),
        ]);
    }
    super::print(&table.render(""))
}
