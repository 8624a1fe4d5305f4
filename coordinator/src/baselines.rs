//! Chooses the campaigns that a campaign is compared with, and reads no more of them than it needs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jtfarm_model::{Campaign, CampaignId, CampaignState, Report, Submission};
use jtfarm_report::baseline::{Baseline, Changes, MissingCells};
use jtfarm_report::rerun::Rerun;
use jtfarm_store::{Result, Store, StoreError};

use crate::references::{Found, Whose, resolve};

/// The search for cells that the newest candidate lacks ends after this many cells of older ones. Without a
/// limit, the first report of each new test would read the whole history.
const MOST_CELLS_SEARCHED: u64 = 5_000_000;
/// The store files a campaign's history in this many parts, of which a look for one test reads one.
const PARTS_OF_A_HISTORY: u64 = 256;
/// A name that has had no campaign for this long, such as that of a merged branch, no longer keeps its builds.
const BUILDS_KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);

/// A baseline that a reader asks for, instead of the campaign's own.
pub struct NamedBaseline {
    pub reference: String,
    /// The user whose campaigns a plain name means.
    pub user: String,
}

/// The campaigns of one user and name that can be a baseline, the newest first.
fn series<'a>(
    campaigns: &'a [Campaign],
    user: &'a str,
    name: &'a str,
    are_questions: bool,
) -> impl Iterator<Item = &'a Campaign> {
    campaigns.iter().filter(move |it| {
        (&*it.user, &*it.settings.name) == (user, name)
            && it.answer.is_some() == are_questions
            // A rerun has only cells that failed.
            && it.settings.reruns.is_none()
            && it.progress.tally.trials() > 0
            && matches!(it.state, CampaignState::Finished | CampaignState::Incomplete)
    })
}

fn has_not_ended(reference: &str) -> StoreError {
    StoreError::NotFound(format!("earlier campaign `{reference}` that ran to its end, to be the baseline"))
}

/// Checks a submission's baseline, and gives it in the form that is stored: a whole id or `USER/NAME`.
pub fn stored_reference(store: &Store, submission: &Submission, user: &str) -> Result<Option<String>> {
    let name = &submission.settings.name;
    // A campaign's own series is the default, and the first of a series has nothing before it.
    let is_own_series = |it: &&String| !name.is_empty() && (*it == name || **it == format!("{user}/{name}"));
    let Some(reference) =
        submission.settings.baseline.as_ref().filter(|it| !it.is_empty() && !is_own_series(it))
    else {
        return Ok(None);
    };
    let campaigns = store.campaigns()?;
    Ok(Some(match resolve(&campaigns, reference, Whose::Only(user))? {
        Found::ByIdOrLast(campaign) => campaign.id.to_string(),
        Found::ByName(Campaign { user, settings, .. }) => {
            let mut ended = series(&campaigns, user, &settings.name, submission.plan.question.is_some());
            ended.next().ok_or_else(|| has_not_ended(reference))?;
            format!("{user}/{}", settings.name)
        }
    }))
}

/// The campaigns whose cells may be compared with those of `campaign`, the newest first.
pub fn candidates(
    store: &Store,
    campaign: &Campaign,
    named: Option<&NamedBaseline>,
) -> Result<Vec<Campaign>> {
    let (own_name, stored) = (&*campaign.settings.name, campaign.settings.baseline.as_deref());
    let (is_question, is_rerun) = (campaign.answer.is_some(), campaign.settings.reruns.is_some());
    if named.is_none() && stored.is_none() && (own_name.is_empty() || is_question || is_rerun) {
        return Ok(Vec::new());
    }
    let campaigns = store.campaigns()?;
    let earlier = |user: &str, name: &str| -> Vec<Campaign> {
        let all = series(&campaigns, user, name, is_question);
        all.filter(|other| other.submitted < campaign.submitted).cloned().collect()
    };
    let Some(NamedBaseline { reference, user }) = named else {
        // A user's name has no slash, and neither has an id. A baseline that has been deleted gives nothing.
        return Ok(match stored.map(|reference| (reference, reference.split_once('/'))) {
            None => earlier(&campaign.user, own_name),
            Some((_, Some((user, name)))) => earlier(user, name),
            Some((id, None)) => campaigns.iter().filter(|it| it.id.to_string() == id).cloned().collect(),
        });
    };
    let found = match resolve(&campaigns, reference, Whose::Only(user))? {
        Found::ByIdOrLast(other) if other.id == campaign.id => {
            let message = format!("`{reference}` is this campaign; name another as its baseline");
            return Err(StoreError::Refused(message));
        }
        Found::ByIdOrLast(other) => vec![other.clone()],
        Found::ByName(other) if other.user == campaign.user && other.settings.name == own_name => {
            earlier(&campaign.user, own_name)
        }
        Found::ByName(other) => {
            series(&campaigns, &other.user, &other.settings.name, is_question).cloned().collect()
        }
    };
    if found.is_empty() { Err(has_not_ended(reference)) } else { Ok(found) }
}

/// The campaign's report, and what has changed in each cell since the newest candidate that ran it.
/// A rerun is compared by [`sort_rerun`] instead.
pub fn compare(
    store: &Store,
    campaign: &Campaign,
    candidates: Vec<Campaign>,
) -> Result<(Report, Option<Changes>)> {
    if campaign.settings.reruns.is_some() {
        return Ok((store.report(campaign.id)?, None));
    }
    let mut candidates = candidates.into_iter();
    let (report, newest) = std::thread::scope(|scope| {
        let newest = candidates.next().map(|newest| scope.spawn(move || store.report(newest.id)));
        let report = store.report(campaign.id);
        (report, newest.map(|it| it.join().expect("reading a report does not panic")))
    });
    let report = report?;
    let Some(newest) = newest else { return Ok((report, None)) };
    let mut baseline = Baseline::new(&report);
    baseline.add(&newest?);
    let mut searched = 0;
    while candidates.len() > 0
        && let Some(missing) = baseline.missing_cells()
        && let Some(older) = next_with_any(store, &mut candidates, &missing, &mut searched)?
    {
        baseline.add(&store.report(older.id)?);
    }
    let changes = Changes::since(&baseline);
    Ok((report, changes))
}

/// `None` unless the report is that of a rerun.
pub fn sort_rerun(store: &Store, report: &Report, named: Option<&NamedBaseline>) -> Result<Option<Rerun>> {
    let Some(first) = report.campaign.settings.reruns else { return Ok(None) };
    let first = match store.report(first) {
        Err(StoreError::NotFound(_)) => None,
        read => Some(read?),
    };
    let baseline = candidates(store, &report.campaign, named)?.first().map(|it| store.report(it.id));
    Ok(Rerun::of(report, first.as_ref(), baseline.transpose()?.as_ref()))
}

/// The campaigns on whose builds a rerun may be asked for: the last of each name, and the one before it.
pub fn latest_of_each_name(campaigns: &[Campaign]) -> HashSet<CampaignId> {
    let is_recent = |it: &&Campaign| it.submitted.elapsed().unwrap_or_default() < BUILDS_KEPT_FOR;
    let named = campaigns.iter().filter(is_recent).filter(|it| !it.settings.name.is_empty());
    let names = named.map(|it| (&it.user, &it.settings.name)).unique();
    names.flat_map(|(user, name)| series(campaigns, user, name, false).take(2)).map(|it| it.id).collect()
}

/// The next candidate that has verdicts for a missing cell. The tests' history shows that without a report.
fn next_with_any(
    store: &Store,
    candidates: &mut impl Iterator<Item = Campaign>,
    missing: &MissingCells,
    searched: &mut u64,
) -> Result<Option<Arc<Campaign>>> {
    let tests = missing.tests().len() as u64;
    for candidate in candidates.map(Arc::new) {
        if *searched >= MOST_CELLS_SEARCHED {
            break;
        }
        let size = u64::from(candidate.progress.cells);
        let looks: Vec<Option<&str>> = if tests < size.min(PARTS_OF_A_HISTORY) {
            *searched += tests * size.div_ceil(PARTS_OF_A_HISTORY);
            missing.tests().map(Some).collect()
        } else {
            *searched += size;
            vec![None]
        };
        for test in looks {
            let cells = store.past_cells(&candidate, test, |test, _| missing.has_test(test))?;
            if cells.iter().any(|cell| cell.tally.trials() > 0 && missing.contains(&cell.label)) {
                return Ok(Some(candidate));
            }
        }
    }
    Ok(None)
}
