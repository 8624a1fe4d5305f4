//! A campaign's cells as a grid of tests by setups.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use jtfarm_model::stats::percent;
use jtfarm_model::{ARM, CellLabel, CellReport, Report};
use maud::{Markup, html};

use super::filter::{Filter, Selection};
use super::{Site, Text, cell_address, history_address, page_start, pager};
use crate::naming::{Naming, reason, variation};

const ROWS_PER_PAGE: usize = 50;
const COLUMNS_PER_PAGE: usize = 36;
/// With more setups than this, and fewer tests, the setups are the rows.
const FEW_COLUMNS: usize = 6;

/// One test or one setup.
struct Track<'a> {
    label: &'a CellLabel,
    /// Its cells, each with the number of the track that crosses it there.
    cells: Vec<(usize, &'a CellReport)>,
}

pub struct Grid<'a> {
    report: &'a Report,
    naming: &'a Naming,
    /// The worst first.
    tests: Vec<Track<'a>>,
    /// By platform and build.
    setups: Vec<&'a CellLabel>,
}

impl<'a> Grid<'a> {
    pub fn new(report: &'a Report, naming: &'a Naming, selection: &Selection) -> Self {
        let builds: HashMap<&str, usize> =
            report.setups().map(|cells| &*cells[0].label.jdk).unique().zip(0..).collect();
        // A question's setups are in an order of their own.
        let order = |label: &CellLabel| {
            report.campaign.answer.is_none().then(|| (label.platform, builds[&*label.jdk]))
        };
        let shown = report.setups().filter(|cells| cells.iter().any(|cell| selection.has(cell)));
        let (mut setups, mut columns) = (Vec::new(), HashMap::new());
        let (mut tests, mut rows) = (Vec::<Track>::new(), HashMap::new());
        for cells in shown.sorted_by_key(|cells| order(&cells[0].label)) {
            // The suites of one build and set of flags share a column.
            let label = &cells[0].label;
            let column = *columns
                .entry((&label.jdk, label.platform, &label.axes, variation(label)))
                .or_insert(setups.len());
            setups.extend((column == setups.len()).then_some(label));
            for cell in cells.iter().filter(|cell| selection.has(cell)) {
                let row = *rows.entry((&label.suite, &cell.label.test)).or_insert(tests.len());
                tests.extend((row == tests.len()).then(|| Track { label: &cell.label, cells: Vec::new() }));
                tests[row].cells.push((column, cell));
            }
        }
        tests.sort_by_cached_key(|track| {
            Reverse(track.cells.iter().map(|(_, cell)| crate::severity(cell.tally.into()).0).max())
        });
        Self { report, naming, tests, setups }
    }

    /// The part that the filter asks for.
    pub fn page(&self, filter: &Filter) -> Markup {
        let columns = if self.is_turned() { ROWS_PER_PAGE * 5 } else { COLUMNS_PER_PAGE };
        let row = page_start(filter.row as usize, ROWS_PER_PAGE, self.tests.len());
        let column = page_start(filter.column as usize, columns, self.setups.len());
        let tests = &self.tests[row..self.tests.len().min(row + ROWS_PER_PAGE)];
        let address = |row: usize, column: usize| {
            let mut moved = filter.clone();
            (moved.row, moved.column) = (row as u32, column as u32);
            moved.address()
        };
        html! {
            @if tests.is_empty() { p { "No cell matches." } } @else {
                (self.table(tests, column..self.setups.len().min(column + columns), Site::Dashboard))
            }
            (pager("Tests", row, ROWS_PER_PAGE, self.tests.len(), |row| address(row, column)))
            (pager("Configurations", column, columns, self.setups.len(), |column| address(row, column)))
        }
    }

    /// All of it, in tables that are each small enough to hold in memory.
    pub fn whole(&self) -> impl Iterator<Item = Markup> {
        self.tests.chunks(500).map(|tests| self.table(tests, 0..self.setups.len(), Site::File))
    }

    fn is_turned(&self) -> bool {
        self.setups.len() > FEW_COLUMNS && self.tests.len() == 1
            || self.report.campaign.answer.is_some() && self.tests.len() <= FEW_COLUMNS
    }

    fn table(&self, tests: &[Track], columns: std::ops::Range<usize>, site: Site) -> Markup {
        let at = |test: &Track, column: usize| {
            let found = test.cells.iter().find(|(own, _)| *own == column);
            found.map_or_else(|| html! { td {} }, |(_, cell)| self.cell(cell, site))
        };
        let test_name = |label: &CellLabel| {
            let (directory, file) = label.test.rsplit_once('/').unwrap_or(("", &label.test));
            let suite = if self.naming.suites_differ { &label.suite } else { "" };
            let place = [suite, directory].into_iter().filter(|part| !part.is_empty()).join(": ");
            html! { (site.link(history_address(&label.test), Text(file))) small { (Text(place)) } }
        };
        let builds = self.setups[columns.clone()]
            .iter()
            .map(|it| (it.axes.get(ARM), it.platform, &it.jdk))
            .dedup_with_count();
        let arm = |arm: Option<&String>| html! { @if let Some(arm) = arm { b.arm { (Text(arm)) } " " } };
        html! {
            div.scroll.map tabindex="0" role="region" aria-label="Failure rates" {
                table.heat {
                    @if self.is_turned() {
                        thead { tr { td {} @for test in tests { th scope="col" { (test_name(test.label)) } } } }
                        tbody { @for column in columns { tr {
                            th scope="row" { (arm(self.setups[column].axes.get(ARM))) (Text(self.naming.setup(self.setups[column]))) }
                            @for test in tests { (at(test, column)) }
                        } } }
                    } @else {
                        thead {
                            tr { td rowspan="2" {} @for (span, (side, platform, jdk)) in builds { th scope="colgroup" colspan=(span) { span { (arm(side)) (platform) " · " (Text(jdk)) } } } }
                            tr { @for column in columns.clone() { th scope="col" {
                                @for flag in self.naming.columns(self.setups[column])[3].split(' ') { div { (Text(flag)) } }
                            } } }
                        }
                        tbody { @for test in tests { tr {
                            th scope="row" { (test_name(test.label)) }
                            @for column in columns.clone() { (at(test, column)) }
                        } } }
                    }
                }
            }
        }
    }

    fn cell(&self, cell: &CellReport, site: Site) -> Markup {
        let (failures, trials) = (cell.tally.failures(), cell.tally.trials());
        let (class, first, second) = match (cell.rate, &cell.not_run) {
            (Some(rate), _) if failures == 0 => {
                ("l0", format!("✓ 0/{trials}"), format!("below {}%", percent(rate.high)))
            }
            (Some(rate), _) => {
                let class = ["l1", "l2", "l3", "l4"]
                    [[0.01, 0.1, 0.5].partition_point(|&level| level <= rate.estimate)];
                let [estimate, low, high] = [rate.estimate, rate.low, rate.high].map(percent);
                (class, format!("✕ {failures}/{trials}"), format!("{estimate}% ({low}–{high})"))
            }
            (None, Some(not_run)) => {
                ("none", "not run".to_owned(), not_run.kind.to_string().replace('_', " "))
            }
            (None, None) if cell.tally.skipped > 0 => ("none", "skipped".to_owned(), String::new()),
            (None, None) => ("none", "no runs".to_owned(), String::new()),
        };
        let content = html! { @if failures > 0 { b { (first) } } @else { (first) } " " small { (second) } };
        html! {
            td class=(class) title=[cell.not_run.as_ref().map(|it| Text(reason(it)))] {
                (site.link(cell_address(self.report.campaign.id, cell.cell), content))
            }
        }
    }
}

pub fn legend() -> Markup {
    html! {
        p.legend {
            span.l0 { "✓ no failure" } span.l1 { "✕ under 1%" } span.l2 { "✕ to 10%" } span.l3 { "✕ to 50%" } span.l4 { "✕ more" }
            small { " Failures of runs, with the rate and its 95% interval." }
        }
    }
}
