//! Which of a campaign's cells its page is about, and the form that chooses them.

use std::collections::HashSet;

use itertools::Itertools;
use jtfarm_model::{Campaign, CellLabel, CellReport, Report, Tally};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::Text;
use crate::naming::variation;
use crate::{campaign_name, timestamp};

/// The query of a campaign's page.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    test: String,
    flags: String,
    platform: String,
    jdk: String,
    show: Show,
    /// Where the heat map starts.
    pub(super) row: u32,
    pub(super) column: u32,
    /// The campaign to compare with.
    pub baseline: String,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Show {
    #[default]
    #[serde(alias = "")]
    All,
    Failing,
    NotRun,
}

/// The cells that a filter lets through.
pub struct Selection {
    /// By cell.
    is_shown: Vec<bool>,
}

impl Filter {
    pub fn select(&self, report: &Report) -> Selection {
        let [test, flags] = [&self.test, &self.flags].map(|text| text.trim().to_lowercase());
        let mut is_shown = Vec::with_capacity(report.cells.len());
        for cells in report.setups() {
            let setup = &cells[0].label;
            let has_setup = (self.platform.is_empty() || setup.platform.to_string() == self.platform)
                && (self.jdk.is_empty() || setup.jdk == self.jdk)
                && variation(setup).to_lowercase().contains(&flags);
            let has_test =
                |cell: &CellReport| test.is_empty() || cell.label.test.to_lowercase().contains(&test);
            is_shown.extend(cells.iter().map(|cell| has_setup && has_test(cell)));
        }
        let is_of_interest: fn(&CellReport) -> bool = match self.show {
            Show::All => return Selection { is_shown },
            Show::Failing => |cell| cell.tally.failures() > 0,
            Show::NotRun => |cell| cell.not_run.is_some(),
        };
        // Such a test keeps its other cells, which it is compared with.
        let found =
            report.cells.iter().zip(&is_shown).filter(|(cell, is_shown)| **is_shown && is_of_interest(cell));
        let tests: HashSet<_> = found.map(|(cell, _)| (&cell.label.suite, &cell.label.test)).collect();
        for (cell, is_shown) in report.cells.iter().zip(&mut is_shown) {
            *is_shown &= tests.contains(&(&cell.label.suite, &cell.label.test));
        }
        Selection { is_shown }
    }

    /// A link to the same page with this query, so that a page which was opened by a name keeps it.
    pub(super) fn address(&self) -> String {
        format!("?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    /// `baselines` are the campaigns that are offered for comparison.
    pub(super) fn form(&self, report: &Report, baselines: &[Campaign]) -> Markup {
        let of_setups = |value: fn(&CellLabel) -> String| {
            report
                .setups()
                .map(|cells| value(&cells[0].label))
                .unique()
                .map(|it| (it.clone(), it))
                .collect_vec()
        };
        let (platforms, builds) =
            (of_setups(|label| label.platform.to_string()), of_setups(|label| label.jdk.clone()));
        let shows = [(Show::Failing, "With failures"), (Show::NotRun, "With cells that did not run")];
        let shows = shows.map(|(show, text)| (show.to_string(), text.to_owned())).into();
        let shown = if self.show == Show::All { String::new() } else { self.show.to_string() };
        let described = |it: &Campaign| format!("{}, {}", campaign_name(it), timestamp(it.submitted));
        let baselines = baselines.iter().map(|it| (it.id.to_string(), described(it))).collect_vec();
        html! {
            form role="search" {
                label { "Test" input type="search" name="test" value=(self.test); }
                label { "Flags" input type="search" name="flags" value=(self.flags); }
                @if platforms.len() > 1 || !self.platform.is_empty() { (choice("platform", "Platform", "All", platforms, &self.platform)) }
                @if builds.len() > 1 || !self.jdk.is_empty() { (choice("jdk", "JDK", "All", builds, &self.jdk)) }
                (choice("show", "Show", "All tests", shows, &shown))
                (choice("baseline", "Baseline", "Default", baselines, &self.baseline))
                button { "Apply" }
            }
        }
    }
}

/// `options` are values with their texts. A value that came in the address is kept even if it is none of them.
fn choice(
    name: &str,
    title: &str,
    default: &str,
    mut options: Vec<(String, String)>,
    chosen: &str,
) -> Markup {
    options.insert(0, (String::new(), default.to_owned()));
    if !options.iter().any(|(value, _)| value == chosen) {
        options.push((chosen.to_owned(), chosen.to_owned()));
    }
    html! {
        label { (title) select name=(name) { @for (value, text) in options { option value=(value) selected[value == chosen] { (Text(text)) } } } }
    }
}

impl Selection {
    pub(super) fn has(&self, cell: &CellReport) -> bool {
        self.is_shown[cell.cell.0 as usize]
    }

    pub(super) fn count(&self) -> usize {
        self.is_shown.iter().filter(|&&is_shown| is_shown).count()
    }

    /// The report as it would be had the other cells got no runs, or `None` if there are no others. They keep
    /// their places, since a cell's id is its index.
    pub fn narrow(&self, report: &Report) -> Option<Report> {
        if self.count() == report.cells.len() {
            return None;
        }
        let mut narrowed = report.clone();
        for cell in narrowed.cells.iter_mut().filter(|cell| !self.has(cell)) {
            (cell.tally, cell.rate, cell.not_run, cell.hosts) = (Tally::default(), None, None, Vec::new());
        }
        for group in &mut narrowed.signatures {
            group.occurrences.retain(|found| self.is_shown[found.cell.0 as usize]);
            group.count = group.occurrences.iter().map(|found| found.count).sum();
        }
        narrowed.signatures.retain(|group| group.count > 0);
        narrowed.signatures.sort_by_key(|group| std::cmp::Reverse(group.count));
        narrowed.campaign.progress.tally = narrowed.cells.iter().map(|cell| cell.tally).sum();
        Some(narrowed)
    }
}
