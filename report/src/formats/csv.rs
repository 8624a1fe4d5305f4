//! One row for each cell, for spreadsheets.

use std::io::{self, Write};

use itertools::Itertools;
use jtfarm_model::text::printable;
use jtfarm_model::{CellReport, Report};

use crate::causes::by_cell;
use crate::naming::{flags, reason};

const HEADINGS: [&str; 19] = [
    "suite",
    "test",
    "jdk",
    "platform",
    "debug_level",
    "flags",
    "conditions",
    "passed",
    "failed",
    "crashed",
    "timed_out",
    "skipped",
    "host_faults",
    "rate",
    "low",
    "high",
    "mean_seconds",
    "signatures",
    "not_run",
];

/// A spreadsheet would take a field that starts like a formula for one, and JVM flags all do.
fn inert(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (mut rows, causes) = (csv::Writer::from_writer(out), by_cell(report));
    rows.write_record(HEADINGS)?;
    for CellReport { cell, label, tally, rate, mean_seconds, not_run, .. } in &report.cells {
        let (platform, flags) = (label.platform.to_string(), flags(&label.flags));
        let conditions = label.condition_words().join(" ");
        let names =
            [&label.suite, &label.test, &label.jdk, &platform, &label.debug_level, &flags, &conditions];
        let counts =
            [tally.passed, tally.failed, tally.crashed, tally.timed_out, tally.skipped, tally.host_faults];
        let rates =
            rate.map(|it| [it.estimate, it.low, it.high].map(|it| it.to_string())).unwrap_or_default();
        let causes = causes.get(cell).into_iter().flatten();
        let signatures =
            causes.map(|(group, _)| format!("{} {}", group.signature.id, group.signature.title)).join("; ");
        let last = [
            format!("{mean_seconds:.3}"),
            inert(&signatures),
            inert(&not_run.as_ref().map(reason).unwrap_or_default()),
        ];
        rows.write_record(
            names
                .map(|name| inert(name))
                .into_iter()
                .chain(counts.map(|it| it.to_string()))
                .chain(rates)
                .chain(last),
        )?;
    }
    rows.flush()
}
