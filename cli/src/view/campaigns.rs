//! Campaigns at a glance.

use anyhow::Result;
use itertools::Itertools;
use jtfarm_model::text::printable;
use jtfarm_model::{Campaign, Wait};
use jtfarm_report::formats::json::Summary;
use jtfarm_report::hints::CoordinatorOption;
use jtfarm_report::status;
use jtfarm_report::table::Table;
use serde::Serialize;

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    answer: Option<String>,
}

pub fn print_list(campaigns: &[Campaign], coordinator: &CoordinatorOption, json: bool) -> Result<()> {
    if json {
        let listed =
            campaigns.iter().map(|it| Listed { summary: Summary::of(it), answer: status::answer(it) });
        return super::print_json(&listed.collect_vec());
    }
    if campaigns.is_empty() {
        return super::print(&coordinator.add_to("There are no campaigns yet; `jtfarm run` starts one."));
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
        "time left",
        "first test",
        "answer",
    ]);
    let shows_users =
        coordinator.is_shared_farm() || !campaigns.iter().map(|campaign| &campaign.user).all_equal();
    let mut reasons = String::new();
    for campaign in campaigns {
        let Campaign { id, user, submitted, settings, subject, progress, answer, .. } = campaign;
        let answer = answer.as_ref().zip(status::answer(campaign));
        table.row([
            id.short(),
            settings.name.clone(),
            if shows_users { user.clone() } else { String::new() },
            jtfarm_report::timestamp(*submitted),
            status::state(campaign),
            progress.cells.to_string(),
            progress.tally.runs().to_string(),
            progress.tally.failures().to_string(),
            status::time_left(campaign).unwrap_or_default(),
            subject.clone(),
            answer.map(|(answer, words)| format!("{}: {words}", answer.command())).unwrap_or_default(),
        ]);
        for wait in &progress.waits {
            reasons += &format!("\n{}: {}", id.short(), printable(&status::describe_wait(wait)));
        }
    }
    super::print(&(table.render("") + &reasons))
}

/// For a command that leaves the campaign to itself.
pub fn note_waits(campaign: &Campaign, coordinator: &CoordinatorOption) {
    let notices = campaign.progress.notices.iter().cloned();
    for line in campaign.progress.waits.iter().map(explain).chain(notices) {
        super::note(&printable(&coordinator.add_to(&line)));
    }
}

/// Why it waits, and what can be done about it.
pub(super) fn explain(wait: &Wait) -> String {
    [status::describe_wait(wait).as_str()].into_iter().chain(status::remedy(wait)).join(". ")
}
