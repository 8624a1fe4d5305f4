//! Gathers from the store what a report's formats and the history need.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use jtfarm_model::{
    Campaign, CampaignId, Conclusion, FailureReport, Format, Plan, Report, Rules, SignatureReport,
    class_as_path, names_test,
};
use jtfarm_report::baseline::Changes;
use jtfarm_report::formats::{Document, causes, markdown, runs};
use jtfarm_report::hints::CoordinatorOption;
use jtfarm_report::history::{History, Seen, flakiest, lines};
use jtfarm_report::rerun::Rerun;
use jtfarm_store::{Result, Store, StoreError};

use crate::Coordinator;
use crate::baselines::{self, NamedBaseline};
use crate::failure_output::FailureOutput;
use crate::reproduction::{command, reproducer_command};

/// How far back the flakiest tests are looked for, unless it is said.
pub const FLAKY_DAYS: u32 = 30;
/// Each command takes the reading of a run's output.
const MOST_COMMANDS: usize = 100;
/// A search for a part of a name is refused if it finds more tests than this.
const MOST_TESTS_FOUND: usize = 200;

/// What is to be written of a campaign.
pub enum Topic {
    Report { all: bool },
    Runs,
    Causes,
    Cause(String),
}

/// What a reader wants otherwise than the campaign's settings have it.
#[derive(Default)]
pub struct Overrides {
    pub baseline: Option<NamedBaseline>,
    pub tolerates_known: Option<bool>,
}

/// A campaign's report, and what has changed if there is a baseline.
pub struct Reading {
    pub report: Report,
    pub changes: Option<Changes>,
    pub rerun: Option<Rerun>,
    /// For the commands that its documents suggest.
    pub coordinator: CoordinatorOption,
}

impl Coordinator {
    /// How anyone reaches this farm.
    pub(crate) fn option(&self) -> CoordinatorOption {
        self.identity.as_ref().map(|identity| CoordinatorOption::new(&identity.address)).unwrap_or_default()
    }

    pub(crate) fn read(
        &self,
        campaign: &Campaign,
        topic: &Topic,
        format: Format,
        overrides: &Overrides,
    ) -> Result<Reading> {
        let tolerates_known = overrides.tolerates_known.unwrap_or(campaign.settings.tolerates_known);
        let shows_changes = !matches!(format, Format::Junit | Format::Csv | Format::ProblemList);
        // A gate's conclusion depends on the baseline, whether or not the format shows it.
        let candidates = match topic {
            Topic::Report { .. } if shows_changes || tolerates_known => {
                baselines::candidates(&self.store, campaign, overrides.baseline.as_ref())?
            }
            _ => Vec::new(),
        };
        let (mut report, changes) = baselines::compare(&self.store, campaign, candidates)?;
        let settings = &mut report.campaign.settings;
        settings.tolerates_known = tolerates_known;
        if let Some(named) = &overrides.baseline {
            settings.baseline = Some(named.reference.clone());
        }
        let rerun = baselines::sort_rerun(&self.store, &report, overrides.baseline.as_ref())?;
        Ok(Reading { report, changes, rerun, coordinator: self.option() })
    }

    /// Writes a report as the dashboard offers it for download.
    pub(crate) fn export(
        &self,
        campaign: &Campaign,
        format: Format,
        overrides: &Overrides,
        out: &mut impl Write,
    ) -> Result<()> {
        let topic = Topic::Report { all: format == Format::Text };
        render(&self.store, &self.read(campaign, &topic, format, overrides)?, &topic, format, out)
    }
}

impl Reading {
    pub fn conclusion(&self) -> Conclusion {
        match &self.rerun {
            Some(rerun) => rerun.conclusion(&self.report),
            None => jtfarm_report::gate::conclusion(&self.report, self.changes.as_ref()),
        }
    }

    /// The campaign with which most cells are compared.
    pub fn baseline(&self) -> Option<CampaignId> {
        self.changes.as_ref().map(|changes| changes.baseline).or_else(|| self.rerun.as_ref()?.baseline)
    }

    pub fn document<'a>(&'a self, store: &Store, plan: &'a Plan) -> Result<Document<'a>> {
        Ok(Document {
            report: &self.report,
            builds: &plan.builds,
            reproducer: reproducer_command(store, &self.report)?,
            changes: self.changes.as_ref(),
            rerun: self.rerun.as_ref(),
            failed_runs: None,
            coordinator: &self.coordinator,
            commands: BTreeMap::new(),
            machines: BTreeMap::new(),
            all: false,
        })
    }
}

pub fn render(
    store: &Store,
    reading: &Reading,
    topic: &Topic,
    format: Format,
    out: &mut impl Write,
) -> Result<()> {
    let report = &reading.report;
    let json = format == Format::Json;
    match topic {
        Topic::Report { all } => {
            let plan = store.plan(report.campaign.id)?;
            let mut document = reading.document(store, &plan)?;
            if matches!(format, Format::Html | Format::Markdown) {
                let is_short = format == Format::Markdown && !all;
                add_surroundings(
                    store,
                    &mut document,
                    if is_short { markdown::MOST_SIGNATURES } else { MOST_COMMANDS },
                )?;
            }
            let output = (format == Format::Junit).then(|| FailureOutput::find(store, report)).transpose()?;
            let failed_runs = output.as_ref().map(|output| output as _);
            Ok(Document { all: *all, failed_runs, ..document }.write(format, out)?)
        }
        _ if !json && format != Format::Text => {
            Err(StoreError::Refused(format!("only a report can be written as {format}")))
        }
        Topic::Runs => runs::write(report, store.runs(report.campaign.id)?.flatten_ok(), json, out),
        Topic::Causes => Ok(causes::write_list(report, &reading.coordinator, json, out)?),
        Topic::Cause(name) => {
            let group = signature(report, name)?;
            let runs = examples(store, report, group, if json { usize::MAX } else { causes::MOST_RUNS })?;
            Ok(causes::write_one(report, group, &runs, &reading.coordinator, json, out)?)
        }
    }
}

pub fn signature<'a>(report: &'a Report, name: &str) -> Result<&'a SignatureReport> {
    let id = report.campaign.id.short();
    let missing = || {
        format!(
            "signature in this campaign that alone starts with `{name}`; `jtfarm failures {id}` lists them"
        )
    };
    report.signature(name).ok_or_else(|| StoreError::NotFound(missing()))
}

pub fn examples(
    store: &Store,
    report: &Report,
    group: &SignatureReport,
    most: usize,
) -> Result<Vec<FailureReport>> {
    let runs = store.failures(report.campaign.id, &group.present_and_former_ids().cloned().collect_vec())?;
    let is_of_group =
        |run: &FailureReport| run.failure.evidence.signatures.iter().any(|it| group.contains(it));
    runs.filter_ok(is_of_group).take(most).collect()
}

fn add_surroundings(store: &Store, document: &mut Document, commands: usize) -> Result<()> {
    let report = document.report;
    for group in report.signatures.iter().take(commands) {
        let run = store.find_run(&group.example_run.to_string())?;
        document.commands.insert(group.signature.id.clone(), command(store, &run)?);
    }
    let hosts: HashSet<&String> =
        report.signatures.iter().flat_map(|it| &it.occurrences).map(|it| &it.host).collect();
    let machines = store.workers()?.into_iter().map(|worker| worker.machine);
    document.machines =
        machines.filter(|it| hosts.contains(&it.name)).map(|it| (it.name.clone(), it.summary())).collect();
    Ok(())
}

fn since(days: Option<u32>) -> SystemTime {
    let start = days.and_then(|days| SystemTime::now().checked_sub(Duration::from_secs(86_400) * days));
    start.unwrap_or(SystemTime::UNIX_EPOCH)
}

/// The tests that people would call `name`, or else those that have it in their names, in any case.
pub fn history_of_test(store: &Store, name: &str, days: Option<u32>) -> Result<History> {
    let (campaigns, path) = (store.campaigns_since(since(days))?, &class_as_path(name));
    let named = campaigns
        .iter()
        .map(|campaign| store.past_cells(campaign, Some(path), |test, _| names_test(path, test)));
    let mut cells: Vec<_> = named.flatten_ok().try_collect()?;
    if !cells.is_empty() {
        return Ok(History::Test(lines(cells)));
    }
    let (parts, mut found) = ([name.to_lowercase(), name.replace('.', "/").to_lowercase()], HashSet::new());
    for campaign in &campaigns {
        cells.extend(store.past_cells(campaign, None, |test, _| {
            let lower = test.to_lowercase();
            let matches = parts.iter().any(|part| lower.contains(part));
            found.extend(matches.then(|| test.to_owned()));
            matches && found.len() <= MOST_TESTS_FOUND
        })?);
        if found.len() > MOST_TESTS_FOUND {
            let message = format!(
                "more than {MOST_TESTS_FOUND} tests have `{name}` in their names; give more of the name"
            );
            return Err(StoreError::Refused(message));
        }
    }
    Ok(History::Test(lines(cells)))
}

/// Hunts and the like are left out, since they make tests fail on purpose.
pub fn flakiest_tests(store: &Store, days: u32) -> Result<History> {
    let mut campaigns = store.campaigns_since(since(Some(days)))?;
    campaigns.retain(|campaign| campaign.answer.is_none() && !campaign.settings.is_repro);
    let mut failing = HashSet::new();
    for campaign in campaigns.iter().filter(|campaign| campaign.progress.tally.failures() > 0) {
        store.past_cells(campaign, None, |test, cells| {
            failing.extend(cells.iter().find(|(.., tally)| tally.failures() > 0).map(|_| test.to_owned()));
            false
        })?;
    }
    let cells =
        campaigns.iter().map(|campaign| store.past_cells(campaign, None, |test, _| failing.contains(test)));
    Ok(History::Flakiest(flakiest(cells.flatten_ok().try_collect()?)))
}

/// Those that were last seen within `days`.
pub fn signatures_seen(store: &Store, days: Option<u32>) -> Result<Vec<Seen>> {
    let (mut all, since) = (Seen::all(store.sightings()?, &Rules::new(&store.rules()?)), since(days));
    all.retain(|seen| seen.last().last >= since);
    Ok(all)
}
