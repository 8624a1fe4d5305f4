//! Campaigns at a glance.

use anyhow::Result;
use itertools::Itertools;
use jtfarm_model::Campaign;
use jtfarm_report::formats::json::Summary;
use jtfarm_report::hints::CoordinatorOption;
use jtfarm_report::table::Table;

pub fn print_list(campaigns: &[Campaign], coordinator: &CoordinatorOption, json: bool) -> Result<()> {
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
    let shows_users =
        coordinator.is_shared_farm() || !campaigns.iter().map(|campaign| &campaign.user).all_equal();
    for Campaign { id, user, submitted, settings, subject, state, progress, .. } in campaigns {
        table.row([
            id.short(),
            settings.name.clone(),
            if shows_users { user.clone() } else { String::new() },
            jtfarm_report::timestamp(*submitted),
            state.to_string(),
            progress.cells.to_string(),
            progress.tally.runs().to_string(),
            progress.tally.failures().to_string(),
            subject.clone(),
        ]);
    }
    super::print(&if campaigns.is_empty() {
        coordinator.add_to("There are no campaigns yet; `jtfarm run` starts one.")
    } else {
        table.render("")
    })
}
