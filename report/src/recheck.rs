//! `--recheck`: which entries of a problem list can be taken off it.

use std::collections::BTreeMap;

use itertools::Itertools;
use jtfarm_jtreg::problem_list::platform_word;
use jtfarm_model::stats::percent;
use jtfarm_model::text::counted;
use jtfarm_model::{CampaignState, CellReport, NotRunKind, Platform, Report};
use serde::Serialize;

use crate::answer::Statement;

/// The failure rate that an entry must be shown to be under, unless `--until-below` gives another.
const DEFAULT_BOUND: f64 = 0.01;
/// The chance that an entry is cleared although its test fails at the bound.
const ERROR: f64 = 0.05;

/// An entry is a listed test on one platform, with all builds and flags.
#[derive(Serialize)]
pub struct Recheck<'a> {
    #[serde(skip)]
    report: &'a Report,
    #[serde(skip)]
    list: &'a str,
    #[serde(rename = "removable_below")]
    bound: f64,
    removable: Vec<CleanEntry<'a>>,
    needs_more_runs: Vec<CleanEntry<'a>>,
    stale_entries: &'a [String],
    #[serde(skip)]
    failing: usize,
    #[serde(skip)]
    not_run: usize,
}

/// An entry that has run wherever it should, and has never failed.
#[derive(Serialize)]
struct CleanEntry<'a> {
    test: &'a str,
    /// As a problem list writes it.
    platform: &'static str,
    runs: u64,
    /// The 95% bound on the failure rate, in the cell that has had the fewest runs.
    below: f64,
    /// How many more passes that cell needs.
    more_runs: u64,
}

/// How many passes in a row show that a test fails less often than `bound`.
///
/// This holds under every stop rule, since a test that has never failed has passed its first runs, and a
/// test that fails at the bound does that with a chance of at most [`ERROR`].
fn passes_needed(bound: f64) -> u64 {
    (ERROR.ln() / (-bound).ln_1p()).ceil() as u64
}

impl<'a> Recheck<'a> {
    /// `None` unless the campaign rechecks a list.
    pub fn of(report: &'a Report) -> Option<Self> {
        let settings = &report.campaign.settings;
        let mut recheck = Self {
            report,
            list: settings.rechecks.as_ref()?,
            bound: settings.stop.until_below.unwrap_or(DEFAULT_BOUND),
            removable: Vec::new(),
            needs_more_runs: Vec::new(),
            stale_entries: &settings.stale_entries,
            failing: 0,
            not_run: 0,
        };
        let mut entries: BTreeMap<(&str, Platform), Vec<&CellReport>> = BTreeMap::new();
        for cell in &report.cells {
            if cell.not_run.as_ref().is_none_or(|it| it.kind != NotRunKind::ProblemList) {
                entries.entry((&cell.label.test, cell.label.platform)).or_default().push(cell);
            }
        }
        entries.into_iter().for_each(|((test, platform), cells)| recheck.judge(test, platform, &cells));
        Some(recheck)
    }

    fn judge(&mut self, test: &'a str, platform: Platform, cells: &[&CellReport]) {
        // A cell that should have run, and has not, could hide the failure.
        let is_missing = |cell: &&CellReport| {
            cell.not_run.as_ref().map_or(cell.tally.runs() == 0, |it| it.kind.is_shortfall())
        };
        let trials = cells.iter().map(|cell| cell.tally.trials()).filter(|&trials| trials > 0);
        match trials.clone().min() {
            _ if cells.iter().any(|cell| cell.tally.failures() > 0) => self.failing += 1,
            Some(fewest) if !cells.iter().any(is_missing) => {
                let entry = CleanEntry {
                    test,
                    platform: platform_word(platform),
                    runs: trials.sum(),
                    below: -(ERROR.ln() / fewest as f64).exp_m1(),
                    more_runs: passes_needed(self.bound).saturating_sub(fewest),
                };
                if entry.more_runs == 0 {
                    self.removable.push(entry)
                } else {
                    self.needs_more_runs.push(entry)
                }
            }
            _ => self.not_run += 1,
        }
    }

    pub fn statement(&self) -> Statement {
        let (list, bound, campaign) = (self.list, percent(self.bound), &self.report.campaign);
        let others = [
            (self.needs_more_runs.len(), "needing more runs"),
            (self.failing, "still failing"),
            (self.not_run, "not run"),
            (self.stale_entries.len(), "stale"),
        ];
        let others =
            others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        let cleared = format!("{} shown to fail less often than {bound}%", self.removable.len());
        let headline =
            format!("Entries of {list}, by platform: {}.", [cleared].into_iter().chain(others).join(", "));

        let name = |it: &CleanEntry| format!("{} on {} (0 of {})", it.test, it.platform, it.runs);
        let mut details =
            self.removable.iter().map(|it| format!("Can be taken off: {}", name(it))).collect_vec();
        for entry in &self.needs_more_runs {
            details.push(format!("Needs {}: {}", counted(entry.more_runs, "more run"), name(entry)));
        }
        details.extend(
            self.stale_entries.iter().map(|test| format!("Stale, since there is no such test: {test}")),
        );
        let most_needed = self.needs_more_runs.iter().map(|it| it.more_runs).max();
        if let Some(runs) = most_needed.filter(|_| campaign.state == CampaignState::Finished) {
            // Without a limit on failures, the entries that still fail would get all of those runs too.
            let id = campaign.id.short();
            details.push(format!("`jtfarm extend {id} -n {runs} --max-failures 1` gives them those runs."));
        }
        Statement { headline, details }
    }
}
