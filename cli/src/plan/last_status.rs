//! jtreg's `-status`: the tests that had some status the last time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};
use jtfarm_jtreg::command_line::LastStatus;
use jtfarm_jtreg::jtr::{Jtr, result_stem};
use jtfarm_jtreg::read_text;
use jtfarm_jtreg::selection::SelectedSuite;
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::{Campaign, CampaignState, CellId, FailureKind, Report};
use tonic::Code;

use crate::arguments::Common;
use crate::farm::{Farm, collect, refer};

/// A test that none of them ran counts as not run.
const MOST_CAMPAIGNS: usize = 50;

/// By the names of suite and test.
type Statuses = HashMap<(String, String), LastStatus>;

/// Leaves only the tests whose last status is `wanted`. That is in the work directory if one is named, as for jtreg,
/// and otherwise in the user's latest campaign that ran the test.
pub fn narrow(
    suites: &mut [SelectedSuite],
    wanted: &BTreeSet<LastStatus>,
    work_directory: Option<&Path>,
    common: &Common,
) -> Result<()> {
    let names = |suite: &SelectedSuite| {
        let name = suite.files.name();
        suite.tests.keys().map(|test| (name.clone(), test.clone())).collect::<Vec<_>>()
    };
    let tests: HashSet<_> = suites.iter().flat_map(names).collect();
    let statuses = match work_directory {
        Some(directory) => in_work_directory(tests, directory),
        None => tokio::task::block_in_place(|| {
            tokio::runtime::Handle::current().block_on(in_farm(tests, common))
        })?,
    };
    for suite in suites.iter_mut() {
        let name = suite.files.name();
        let last = |test: &String| statuses.get(&(name.clone(), test.clone())).unwrap_or(&LastStatus::NotRun);
        suite.tests.retain(|test, _| wanted.contains(last(test)));
    }
    let place = work_directory.map_or("your latest campaigns".to_owned(), |it| it.display().to_string());
    ensure!(
        suites.iter().any(|suite| !suite.tests.is_empty()),
        "-status leaves no test to run: {} of those named have a result in {place}, and none has that status",
        statuses.len()
    );
    Ok(())
}

fn in_work_directory(tests: HashSet<(String, String)>, directory: &Path) -> Statuses {
    let status = |(suite, test): &(String, String)| {
        // With several suites, each has a directory that is named after its root, and HotSpot's root is `jtreg`.
        let files =
            ["", suite, "jtreg"].map(|part| directory.join(part).join(format!("{}.jtr", result_stem(test))));
        let jtr = files.iter().find_map(|file| Jtr::parse(&read_text(file).ok()?).ok())?;
        match jtr.status.verdict {
            StatusKind::Passed => Some(LastStatus::Pass),
            StatusKind::Failed => Some(LastStatus::Fail),
            StatusKind::Error => Some(LastStatus::Error),
            StatusKind::NotRun => None,
        }
    };
    tests.into_iter().filter_map(|test| status(&test).map(|status| (test, status))).collect()
}

async fn in_farm(mut open: HashSet<(String, String)>, common: &Common) -> Result<Statuses> {
    let farm = Farm::open(common).await?;
    let user = match farm.connection.campaigns().get(refer("last")).await {
        Err(status) if status.code() == Code::NotFound => return Ok(Statuses::new()),
        last => last?.into_inner().user,
    };
    let campaigns: Vec<Campaign> = collect(farm.connection.campaigns().list(()).await?).await?;
    let own = campaigns.iter().filter(|it| it.user == user && it.state != CampaignState::Running);
    let mut statuses = Statuses::new();
    for campaign in own.take(MOST_CAMPAIGNS) {
        for (test, status) in in_campaign(&farm, campaign).await? {
            statuses.extend(open.take(&test).map(|test| (test, status)));
        }
        if open.is_empty() {
            break;
        }
    }
    Ok(statuses)
}

/// A test has failed if any of its runs has, in any cell, unless a retry then passed.
async fn in_campaign(farm: &Farm, campaign: &Campaign) -> Result<Statuses> {
    let Report { cells, signatures, .. } = crate::reports::fetch(farm, campaign.id).await?;
    let is_error =
        |kind| matches!(kind, FailureKind::Timeout | FailureKind::AgentError | FailureKind::TestError);
    let mut errors: HashMap<CellId, u64> = HashMap::new();
    for occurrences in
        signatures.iter().filter(|it| is_error(it.signature.kind)).flat_map(|it| &it.occurrences)
    {
        *errors.entry(occurrences.cell).or_default() += occurrences.count;
    }
    let mut statuses = Statuses::new();
    for cell in cells.iter().filter(|cell| cell.tally.runs() > 0) {
        let status = match cell.tally.failures() {
            0 => LastStatus::Pass,
            _ if campaign.settings.stop.retries.is_some() && cell.tally.passed > 0 => LastStatus::Pass,
            failures if errors.get(&cell.cell).is_some_and(|&errors| errors >= failures) => LastStatus::Error,
            _ => LastStatus::Fail,
        };
        let worst = statuses.entry((cell.label.suite.clone(), cell.label.test.clone())).or_insert(status);
        *worst = status.max(*worst);
    }
    Ok(statuses)
}
