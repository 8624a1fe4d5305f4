//! Sorts the failures of a campaign by what came of running their cells again.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jtfarm_model::stats::Sample;
use jtfarm_model::text::{counted, shorten};
use jtfarm_model::{
    ARM, CampaignId, CampaignState, CellId, CellLabel, CellReport, Conclusion, Platform, Report, RunId,
    SetupLabel, SignatureReport,
};
use serde::Serialize;

use crate::answer::Statement;
use crate::baseline::significance::{Excess, Runs, Stopping};
use crate::causes::by_cell;
use crate::chance::sample;
use crate::naming::Naming;

/// The axis that names the build on which a cell first failed, if it now runs on another.
pub const FIRST_BUILD: &str = "build";
/// What [`ARM`] is for the cells on the baseline's build.
pub const BASELINE_ARM: &str = "baseline";
/// The chance that any failure is called more frequent than in the baseline although it is not.
const ERROR: f64 = 0.05;
const MOST_LINES_PER_KIND: usize = 20;

#[derive(Serialize)]
pub struct Rerun {
    /// The campaign whose failures these are.
    pub of: CampaignId,
    pub baseline: Option<CampaignId>,
    /// One for each cause in each cell, in the order of their kinds.
    pub failures: Vec<SortedFailure>,
}

#[derive(Serialize)]
pub struct SortedFailure {
    pub kind: Kind,
    pub cell: CellId,
    pub test: String,
    #[serde(skip)]
    cell_name: String,
    pub signature: String,
    pub title: String,
    pub bug: Option<String>,
    pub example_run: RunId,
    /// In the campaign that is run again. `None` if that has been deleted.
    pub first: Option<Sample>,
    pub again: Sample,
    /// In the runs that this campaign has made on the baseline's build.
    pub on_baseline_build: Option<Sample>,
    /// In the baseline's own runs.
    pub in_baseline_campaign: Option<Sample>,
    /// Whether it is shown to be more frequent than in the baseline.
    pub beyond_chance: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It has failed again, no rule names it, and the baseline has not had it.
    New,
    /// It is known or the baseline has it too, but it is now more frequent.
    Worse,
    Known,
    AlsoOnBaseline,
    NotRepeated,
    /// No run of its cell has passed or failed.
    NotRun,
}

impl Kind {
    fn words(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Worse => "worse than in the baseline",
            Self::Known => "known",
            Self::AlsoOnBaseline => "also in the baseline",
            Self::NotRepeated => "not seen again",
            Self::NotRun => "not run again",
        }
    }
}

pub fn is_on_baseline_build(setup: &SetupLabel) -> bool {
    setup.axes.get(ARM).is_some_and(|arm| arm == BASELINE_ARM)
}

/// What a cell is known by in every campaign, whichever build it runs on now.
#[derive(PartialEq, Eq, Hash)]
struct CellKey<'a> {
    suite: &'a str,
    test: &'a str,
    platform: Platform,
    first_build: &'a str,
    axis_values: Vec<&'a String>,
}

impl<'a> CellKey<'a> {
    fn of(label: &'a CellLabel) -> Self {
        let axes = label.axes.iter().filter(|(name, _)| ![ARM, FIRST_BUILD].contains(&name.as_str()));
        Self {
            suite: &label.suite,
            test: &label.test,
            platform: label.platform,
            first_build: label.axes.get(FIRST_BUILD).unwrap_or(&label.jdk),
            axis_values: axes.map(|(_, value)| value).filter(|value| !value.is_empty()).sorted().collect(),
        }
    }
}

/// What one campaign has seen of a cell.
struct CellResults<'a> {
    trials: u64,
    stopping: Stopping,
    /// With the runs that have each.
    causes: Vec<(&'a SignatureReport, u64)>,
}

impl CellResults<'_> {
    fn runs_with(&self, cause: &SignatureReport) -> Runs {
        let failures =
            self.causes.iter().filter(|(group, _)| group.is_same_cause(cause)).map(|(_, count)| count).sum();
        Runs { sample: sample(failures, self.trials), stopping: self.stopping }
    }
}

/// The results in `report` of the tests that `rerun` has, either on the baseline's build or on the others.
fn results<'a>(
    report: &'a Report,
    rerun: &Report,
    on_baseline_build: bool,
) -> HashMap<CellKey<'a>, CellResults<'a>> {
    let tests: HashSet<&String> = rerun.cells.iter().map(|cell| &cell.label.test).collect();
    let (mut causes, stopping) = (by_cell(report), Stopping::of(&report.campaign));
    let cells = report.cells.iter().filter(|cell| tests.contains(&cell.label.test));
    cells
        .filter(|cell| is_on_baseline_build(&cell.label) == on_baseline_build)
        .map(|cell| {
            let own = causes.remove(&cell.cell).into_iter().flatten();
            let causes = own.filter(|(group, _)| rerun.counts_against(group));
            let results = CellResults { trials: cell.tally.trials(), stopping, causes: causes.collect() };
            (CellKey::of(&cell.label), results)
        })
        .collect()
}

impl Rerun {
    /// `None` unless `report` is that of a rerun. `first` is that of the campaign that it runs again.
    pub fn of(report: &Report, first: Option<&Report>, baseline: Option<&Report>) -> Option<Self> {
        let of = report.campaign.settings.reruns?;
        let (again, on_baseline_build) = (results(report, report, false), results(report, report, true));
        let [at_first, in_baseline_campaign] =
            [first, baseline].map(|other| other.map(|it| results(it, report, false)).unwrap_or_default());

        let cells = report.cells.iter().filter(|cell| !is_on_baseline_build(&cell.label));
        let mut naming = Naming::of(cells.clone().map(|cell| &cell.label));
        naming.tests_differ = true;
        let causes = cells.flat_map(|cell| {
            let key = CellKey::of(&cell.label);
            let now = &again[&key];
            let earlier = at_first.get(&key).into_iter().flat_map(|results| &results.causes);
            let gone = earlier.filter(|(group, _)| now.runs_with(group).sample.failures == 0);
            now.causes.iter().chain(gone).map(move |(group, _)| (cell, *group))
        });
        let causes = causes.collect_vec();
        let log_error = (ERROR / causes.len() as f64).ln();

        let sort = |(cell, group): (&CellReport, &SignatureReport)| {
            let key = CellKey::of(&cell.label);
            let now = again[&key].runs_with(group);
            let [first, fresh, stored] = [&at_first, &on_baseline_build, &in_baseline_campaign]
                .map(|all| all.get(&key).filter(|results| results.trials > 0).map(|it| it.runs_with(group)));
            // The first campaign's runs are no part of this, since the cells were chosen for having failed there.
            let beyond_chance =
                fresh.or(stored).is_some_and(|lower| Excess { higher: now, lower }.is_shown(log_error));
            let baseline_has_it = [fresh, stored].iter().flatten().any(|runs| runs.sample.failures > 0);
            let kind = match (group.bug.is_some(), baseline_has_it) {
                _ if now.sample.trials == 0 => Kind::NotRun,
                (false, false) if now.sample.failures == 0 => Kind::NotRepeated,
                (false, false) => Kind::New,
                _ if beyond_chance => Kind::Worse,
                (true, _) => Kind::Known,
                (false, true) => Kind::AlsoOnBaseline,
            };
            SortedFailure {
                kind,
                cell: cell.cell,
                test: cell.label.test.clone(),
                cell_name: naming.name(&cell.label),
                signature: group.signature.id.clone(),
                title: group.signature.title.clone(),
                bug: group.bug.clone(),
                example_run: group.example_run,
                first: first.map(|runs| runs.sample),
                again: now.sample,
                on_baseline_build: fresh.map(|runs| runs.sample),
                in_baseline_campaign: stored.map(|runs| runs.sample),
                beyond_chance,
            }
        };
        let failures = causes.into_iter().map(sort).sorted_by_key(|failure| failure.kind).collect();
        Some(Self { of, baseline: baseline.map(|report| report.campaign.id), failures })
    }

    /// The cells that make the rerun fail. Those on the baseline's build never do.
    pub fn failing_cells(&self, report: &Report) -> HashSet<CellId> {
        let is_against = |failure: &&SortedFailure| match failure.kind {
            Kind::New | Kind::Worse => true,
            _ => failure.again.failures > 0 && !report.campaign.settings.tolerates_known,
        };
        self.failures.iter().filter(is_against).map(|failure| failure.cell).collect()
    }

    pub fn conclusion(&self, report: &Report) -> Conclusion {
        let mut cells = report.cells.iter().filter(|cell| !is_on_baseline_build(&cell.label));
        if !self.failing_cells(report).is_empty() {
            Conclusion::Failures
        } else if report.campaign.state == CampaignState::Finished
            && cells.all(|cell| cell.tally.trials() > 0)
        {
            Conclusion::Good
        } else {
            Conclusion::Inconclusive
        }
    }

    /// With `all`, no failure is left out.
    pub fn statement(&self, all: bool) -> Statement {
        let by_kind = || self.failures.chunk_by(|a, b| a.kind == b.kind);
        let counts = by_kind().map(|same| format!("{} {}", same.len(), same[0].kind.words())).join(", ");
        let headline = format!(
            "Failures of campaign {}, run again: {}.",
            self.of.short(),
            if counts.is_empty() { "none was seen again" } else { &counts }
        );
        let most = if all { usize::MAX } else { MOST_LINES_PER_KIND };
        let mut details = Vec::new();
        for same in by_kind() {
            details.extend(same.iter().take(most).map(SortedFailure::line));
            if same.len() > most {
                details.push(format!("and {} more like these; `report --all` shows them", same.len() - most));
            }
        }
        let lacks_baseline = |it: &&SortedFailure| it.kind == Kind::New && !it.has_baseline();
        if let count @ 1.. = self.failures.iter().filter(lacks_baseline).count() as u64 {
            details.push(format!(
                "There is no baseline for {}, so an older build may fail too; `jtfarm rerun {} --baseline-jdk PATH` \
                 tries one.",
                counted(count, "new failure"),
                self.of.short()
            ));
        }
        if let Some(failure) = self.failures.iter().find(|failure| failure.kind == Kind::NotRepeated) {
            details.push(format!(
                "A failure that is not seen again may be rare, or may need its seed or the tests before it in its \
                 JVM. `jtfarm repro {}` has those.",
                failure.example_run.short()
            ));
        }
        Statement { headline, details }
    }
}

impl SortedFailure {
    fn has_baseline(&self) -> bool {
        self.on_baseline_build.or(self.in_baseline_campaign).is_some()
    }

    fn line(&self) -> String {
        let mut kind = self.kind.words().to_owned();
        kind[..1].make_ascii_uppercase();
        if self.kind == Kind::New && self.has_baseline() && !self.beyond_chance {
            kind += ", though the baseline may have missed it by chance";
        }
        let bug = self.bug.as_ref().map(|bug| format!(" ({bug})")).unwrap_or_default();
        let samples = [
            (Some(self.again), "runs now"),
            (self.first, "originally"),
            (self.on_baseline_build, "on the baseline's build"),
            (self.in_baseline_campaign, "in the baseline campaign"),
        ];
        let counts = samples.iter().filter_map(|(sample, place)| {
            sample.map(|it| format!("{} of {} {place}", it.failures, it.trials))
        });
        let (cell, id, title) = (&self.cell_name, &self.signature, shorten(&self.title, 100));
        format!("{kind}{bug}: {cell}: {id} {title} ({})", counts.format(", "))
    }
}
