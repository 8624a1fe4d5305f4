//! For how long a recurring campaign has had each of its causes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use jtfarm_model::{Campaign, CampaignId, Report, SignatureReport};
use jtfarm_report::history::{FailingSince, Seen};
use jtfarm_report::html::MOST_ROWS;
use jtfarm_store::{Result, Store};

use crate::rendering::signatures_seen;

/// A cause in shared code can have thousands of tests. A campaign that ran none of this many is taken to have run none.
const MOST_TESTS_LOOKED_FOR: usize = 10;

/// By the id of each cause that a page shows. `earlier` has the campaigns of its series, the newest first.
pub fn failing_since(
    store: &Store,
    report: &Report,
    earlier: &[Arc<Campaign>],
) -> Result<HashMap<String, FailingSince>> {
    if earlier.is_empty() || report.signatures.is_empty() {
        return Ok(HashMap::new());
    }
    let seen = signatures_seen(store, None)?;
    let of_group = |group: &SignatureReport| {
        let sightings = Seen::of(group, &seen).into_iter().flat_map(|seen| &seen.sightings);
        let had_it = sightings.map(|sighting| sighting.campaign).collect();
        Ok((group.signature.id.clone(), row_of(store, report, group, earlier, &had_it)?))
    };
    report.signatures.iter().take(MOST_ROWS).map(of_group).collect()
}

fn row_of(
    store: &Store,
    report: &Report,
    group: &SignatureReport,
    earlier: &[Arc<Campaign>],
    had_it: &HashSet<CampaignId>,
) -> Result<FailingSince> {
    let Campaign { id, submitted, .. } = report.campaign;
    let mut since = FailingSince { campaign: id, submitted, in_a_row: 1, first_seen_earlier: None };
    let Some(oldest) = earlier.iter().rposition(|campaign| had_it.contains(&campaign.id)) else {
        return Ok(since);
    };
    for campaign in &earlier[..=oldest] {
        if had_it.contains(&campaign.id) {
            (since.campaign, since.submitted) = (campaign.id, campaign.submitted);
            since.in_a_row += 1;
        } else if ran_its_tests(store, report, group, campaign)? {
            since.first_seen_earlier = Some(earlier[oldest].submitted);
            break;
        }
    }
    Ok(since)
}

/// A night on which the tests did not run says nothing of whether they failed.
fn ran_its_tests(
    store: &Store,
    report: &Report,
    group: &SignatureReport,
    other: &Arc<Campaign>,
) -> Result<bool> {
    let labels = group.occurrences.iter().map(|found| &report.cells[found.cell.0 as usize].label);
    for label in labels.unique_by(|label| (&label.suite, &label.test)).take(MOST_TESTS_LOOKED_FOR) {
        let cells = store.past_cells(other, Some(&label.test), |test, _| test == label.test)?;
        if cells.iter().any(|cell| cell.label.suite == label.suite && cell.tally.trials() > 0) {
            return Ok(true);
        }
    }
    Ok(false)
}
