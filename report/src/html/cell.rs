//! One cell: its counts, and its runs against the time limit and over time.

use std::time::Duration;

use jtfarm_model::{Campaign, CellLabel, CellReport, RunRecord, SignatureReport};
use maud::{Markup, html};

use super::{
    Page, Text, charts, figures, history_address, interval_note, run_address, signature_address, table, trail,
};
use crate::duration;
use crate::naming::{reason, variation};

/// How many of a cell's newest runs its page is given.
pub const MOST_RUNS: usize = 2000;
const MOST_ROWS: usize = 20;

pub(super) fn setup(label: &CellLabel) -> Markup {
    html! {
        p {
            "JDK " (Text(&label.jdk)) " · " (label.platform) " · " (label.mode) " · "
            @if !variation(label).is_empty() { code { (Text(variation(label))) } " · " }
            a href=(history_address(&label.test)) { "History of this test" }
        }
    }
}

/// `runs` come newest first. `timeouts` are those of the test's actions, the shortest first.
pub fn cell(
    campaign: &Campaign,
    cell: &CellReport,
    causes: &[SignatureReport],
    runs: &[RunRecord],
    timeouts: &[Duration],
) -> Page {
    let (CellReport { label, tally, rate, .. }, id) = (cell, campaign.id);
    let count = |count: u64| if count > 0 { count.to_string() } else { String::new() };
    let (failed, others): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.outcome.is_failure());
    let rows = |name, runs: &[&RunRecord]| {
        html! {
            @if !runs.is_empty() {
                h2 { (name) }
                (table(name, &["Run", "Outcome", "Time", "Run by", "Host"], html! {
                    @for run in runs.iter().take(MOST_ROWS) { tr {
                        td { a href=(run_address(run.run.id(id))) { code { (run.run.id(id).short()) } } }
                        td { (run.outcome) } td.number { (duration(Duration::from_millis(run.millis.into()))) } td { (run.way) } td { (Text(&run.host)) }
                    } }
                }))
            }
        }
    };
    let body = html! {
        (trail(campaign))
        h1 { (Text(&label.test)) }
        (setup(label))
        (figures(&[
            ("Failures (95% interval)", rate.map(|rate| rate.describe((*tally).into())).unwrap_or_default()),
            ("Passed", count(tally.passed)), ("Failed", count(tally.failed)), ("Crashed", count(tally.crashed)),
            ("Timed out", count(tally.timed_out)), ("Skipped", count(tally.skipped)), ("Host faults", count(tally.host_faults)),
            ("Replayed", count(cell.replayed)),
            ("Fails beside a copy of itself", crate::naming::collision(cell).unwrap_or_default()),
            ("Not run", cell.not_run.as_ref().map(reason).unwrap_or_default()),
            ("Not replayed, because", cell.not_replayable.clone().unwrap_or_default()),
        ]))
        div { (interval_note(rate.iter().copied())) }
        div { @if !causes.is_empty() {
            h2 { "Causes" }
            ul { @for group in causes { li { (group.count) " × " a href=(signature_address(id, &group.signature.id)) { (Text(&group.signature.title)) } } } }
        } }
        div { @if !runs.is_empty() {
            h2 { "Durations" }
            p.faint { "A dot is a run that did not fail, and a cross one that did. " @if !timeouts.is_empty() && tally.timed_out > 0 { "A run that timed out is drawn at its timeout, without the time for compiling and for thread dumps. " } @if runs.len() == MOST_RUNS { "These are the newest " (MOST_RUNS) "." } }
            (charts::durations(id, runs, timeouts))
        } }
        div { @if !failed.is_empty() { h2 { "Failures over time" } (charts::failures(runs)) } }
        div { (rows("Newest failures", &failed)) }
        div { (rows("Newest other runs", &others)) }
    };
    Page::new(&label.test, "/", !campaign.is_at_rest(), body)
}
