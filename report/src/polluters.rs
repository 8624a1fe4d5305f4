//! Failures that may be the doing of a test that used the same agent JVM before.

use itertools::Itertools;
use jtfarm_model::text::{counted, printable};
use jtfarm_model::{Report, Reproducer, SignatureReport, Variation, after_words};

use crate::hints::CoordinatorOption;

const MOST_NAMED: usize = 3;

/// The tests that a cell runs after, short enough for a column.
pub fn summary(after: &[String]) -> Vec<String> {
    match after {
        [first, .., last] if after.len() > MOST_NAMED => {
            vec![format!("after {} tests ({first} to {last})", after.len())]
        }
        _ => after_words(after),
    }
}

/// The latest are named, since a test's effects can be undone by those that follow it.
fn names(tests: &[String]) -> String {
    let (unnamed, named) = tests.split_at(tests.len().saturating_sub(MOST_NAMED));
    match unnamed.len() {
        0 => named.join(", "),
        more => format!("{} and {}", named.join(", "), counted(more as u64, "earlier test")),
    }
}

/// A section of a report, or nothing if every cause has also come in a fresh JVM.
pub fn suspects(report: &Report, limit: usize, coordinator: &CoordinatorOption) -> String {
    // Where the user or a search has chosen the predecessors, they are no news.
    if report.cells.iter().any(|cell| !cell.label.after.is_empty()) {
        return String::new();
    }
    let is_suspect = |group: &&SignatureReport| group.has_test_failures() && !group.always_after.is_empty();
    let groups = report.signatures.iter().filter(is_suspect).take(limit).collect_vec();
    let Some(first) = groups.first() else { return String::new() };
    let line = |group: &&SignatureReport| {
        let runs =
            if group.count == 1 { "its one run".to_owned() } else { format!("all {} runs", group.count) };
        printable(&format!("{}  {runs} came after {}", group.signature.id, names(&group.always_after)))
    };
    let command = coordinator.command(&format!("minimize {}", first.example_run.short()));
    format!(
        "Seen only in an agent JVM that other tests had used\n  {}\n`{command}` shows whether one of those tests causes it.\n",
        groups.iter().map(line).join("\n  ")
    )
}

/// What a search has found, if that is nothing but tests that must run first.
pub fn headline(report: &Report, reproducer: &Reproducer) -> Option<String> {
    let Reproducer { variation, control, control_cell, .. } = reproducer;
    let after = variation.after.clone();
    if after.is_empty() || *variation != (Variation { after, ..Variation::default() }) || control.trials == 0
    {
        return None;
    }
    let (test, polluters) =
        (&report.cells.get(control_cell.0 as usize)?.label.test, variation.after.join(" and "));
    let how = if control.failures == 0 { "only" } else { "more often" };
    Some(format!("{test} fails {how} after {polluters} in the same agent JVM."))
}
