//! A test's history, the flakiest tests, and signatures first and last seen.

use itertools::Itertools;
use jtfarm_model::text::shorten;
use maud::{Markup, html};

use super::{
    Page, Text, cell_address, history_address, interval_note, page_start, pager, signature_address, table,
};
use crate::history::{Flaky, History, Line, Seen, mark, suites_differ};
use crate::naming::{setup_in_full, variation};
use crate::{campaign_name, date, timestamp};

const PER_PAGE: usize = 100;

/// `test` and `days` are what was asked for.
pub fn history(history: &History, test: &str, days: Option<u32>, from: usize) -> Page {
    let form = html! {
        form role="search" {
            @if !matches!(history, History::Signatures(_)) { label { "Test, or part of its name" input type="search" name="test" value=(test); } }
            label { "Last days" input type="number" name="days" min="1" value=[days]; }
            button { "Show" }
        }
    };
    let days = days.map(|days| days.to_string()).unwrap_or_default();
    let (title, section, content) = match history {
        History::Test(lines) => (
            test,
            "/history",
            html! {
                @let from = page_start(from, PER_PAGE, lines.len());
                (of_test(&lines[from..], suites_differ(lines.iter())))
                (pager("Rows", from, PER_PAGE, lines.len(), |from| format!("{}&days={days}&from={from}", history_address(test))))
            },
        ),
        History::Flakiest(tests) => ("Flaky tests", "/history", flakiest(tests)),
        History::Signatures(all) => (
            "Signatures",
            "/signatures",
            html! {
                @let from = page_start(from, PER_PAGE, all.len());
                (signatures(&all[from..]))
                (pager("Signatures", from, PER_PAGE, all.len(), |from| format!("/signatures?days={days}&from={from}")))
            },
        ),
    };
    Page::new(title, section, false, html! { h1 { (Text(title)) } (form) (content) })
}

fn strip(line: &Line) -> Markup {
    html! {
        td.strip { @for cell in line.recent() {
            @let (class, sign) = match mark(cell) { '.' => ("l0", '✓'), '!' => ("l2", '!'), 'x' => ("l4", '✕'), _ => ("none", '–') };
            @let about = format!("{}, {}: {} of {} runs failed", campaign_name(&cell.campaign), date(cell.campaign.submitted), cell.tally.failures(), cell.tally.trials());
            a class=(class) href=(cell_address(cell.campaign.id, cell.cell)) title=(Text(&about)) aria-label=(Text(&about)) { (sign) }
        } }
    }
}

fn key() -> Markup {
    html! { p.legend { span.l0 { "✓ no run failed" } span.l2 { "! some did" } span.l4 { "✕ all did" } small { " One mark for each campaign, the newest on the right." } } }
}

fn of_test(lines: &[Line], shows_suites: bool) -> Markup {
    html! {
        @if lines.is_empty() { p { "No campaign that has stopped has run a test with this in its name." } }
        @for ((test, suite), lines) in &lines.iter().take(PER_PAGE).chunk_by(|line| (&line.label().test, &line.label().suite)) {
            h2 { (Text(test)) @if shows_suites { " " small { "in " (Text(suite)) } } }
            (table("History", &["Platform", "JDK", "Campaigns", "Failures (95% interval)", "Flags", "First failed", "Last failed"], html! {
                @for line in lines { tr {
                    td { (line.label().platform) } td data-name="JDK" { (Text(&line.label().jdk)) }
                    (strip(line))
                    td.bad[line.sample.failures > 0] { (line.describe_rate()) }
                    td.long { code { (Text(variation(line.label()))) } }
                    @for (name, time) in [("First failed", line.failed().next()), ("Last failed", line.failed().next_back())] { td data-name=(name) { (time.map(date).unwrap_or_default()) } }
                } }
            }))
        }
        (key())
        (interval_note(lines.iter().filter_map(|line| line.rate)))
    }
}

fn flakiest(tests: &[Flaky]) -> Markup {
    let shows_suites = suites_differ(tests.iter().flat_map(|flaky| &flaky.lines));
    html! {
        p.faint { "Tests that have both passed and failed with the same JDK, platform and flags. The rate is that of those runs alone." }
        @if tests.is_empty() { p { "There are none." } } @else {
            (table("Flaky tests", &["Test", "Failures (95% interval)", "Platforms", "Since", "Worst with", "Its campaigns"], html! {
                @for flaky in tests { tr {
                    td.long { a href=(history_address(flaky.test())) { (Text(flaky.test())) } @if shows_suites { " " small { "in " (Text(flaky.suite())) } } }
                    td { (flaky.describe_rate()) } td { (flaky.platforms()) }
                    td data-name="Since" { (flaky.span().map(|(first, _)| date(first)).unwrap_or_default()) }
                    td.long data-name="Worst with" { (Text(setup_in_full(flaky.lines[0].label()))) }
                    (strip(&flaky.lines[0]))
                } }
            }))
            (key())
            (interval_note(tests.iter().filter_map(|flaky| flaky.rate)))
        }
    }
}

fn signatures(all: &[Seen]) -> Markup {
    html! {
        @if all.is_empty() { p { "No failure has been seen." } } @else {
            (table("Signatures", &["Cause", "Runs", "Campaigns", "First seen", "Last seen", "Signature"], html! {
                @for seen in all.iter().take(PER_PAGE) { tr {
                    td.long {
                        a href=(signature_address(seen.last().campaign, &seen.signature.id)) { (Text(shorten(&seen.signature.title, 200))) }
                        @if let Some(bug) = &seen.bug { " " span.badge { (Text(bug)) } }
                    }
                    td.number data-name="Runs" { (seen.runs()) } td.number data-name="Campaigns" { (seen.sightings.len()) }
                    td data-name="First seen" { (timestamp(seen.first())) } td data-name="Last seen" { (timestamp(seen.last().last)) }
                    td { code { (Text(&seen.signature.id)) } @if !seen.merged.is_empty() { small.below { " and " (seen.merged.len()) " more" } } }
                } }
            }))
        }
    }
}
