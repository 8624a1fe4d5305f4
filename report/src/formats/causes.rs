//! The output of `jtfarm failures`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Result, Write};

use crate::causes::spread;
use crate::hints::CoordinatorOption;
use crate::naming::Naming;
use crate::table::Table;
use itertools::Itertools;
use jtfarm_model::text::{counted, printable, shorten};
use jtfarm_model::{FailureReport, Report, SignatureReport};
use serde::Serialize;

use super::json::{FailureJson, write as write_json};

const MOST_VALUES: usize = 6;
pub const MOST_RUNS: usize = 10;

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    group: &'a SignatureReport,
    by: BTreeMap<&'static str, BTreeMap<String, u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Vec<FailureJson<'a>>>,
}

/// The causes that no rule ties to a bug come first, and then the known ones under a heading of their own.
pub fn summary(report: &Report, limit: usize) -> String {
    let (known, new): (Vec<_>, Vec<_>) = report.signatures.iter().partition(|group| group.bug.is_some());
    let section = |(heading, groups): (&str, &Vec<&SignatureReport>)| {
        let mut table = Table::new(["runs", "bug", "signature", "example run", "cause"]);
        for SignatureReport { signature, count, uncounted, example_run, bug, .. } in groups.iter().take(limit)
        {
            let runs = if *uncounted > 0 {
                format!("{count} (+{uncounted} not counted)")
            } else {
                count.to_string()
            };
            table.row([
                runs,
                bug.clone().unwrap_or_default(),
                signature.id.clone(),
                example_run.short(),
                signature.title.clone(),
            ]);
        }
        let more = if groups.len() > limit {
            format!("  and {} more\n", groups.len() - limit)
        } else {
            String::new()
        };
        format!("{heading}\n{}{more}", table.render("  "))
    };
    let sections = [
        (if known.is_empty() { "Causes" } else { "Causes with no known bug" }, &new),
        ("Known causes", &known),
    ];
    sections.into_iter().filter(|(_, groups)| !groups.is_empty()).map(section).join("\n")
}

pub fn write_list(
    report: &Report,
    coordinator: &CoordinatorOption,
    json: bool,
    out: &mut impl Write,
) -> Result<()> {
    if json {
        let groups = report.signatures.iter().map(|group| Json {
            group,
            by: spread(report, group).into(),
            runs: None,
        });
        return write_json(
            out,
            &serde_json::json!({ "campaign": report.campaign.id, "signatures": groups.collect_vec() }),
        );
    }
    let id = report.campaign.id.short();
    writeln!(
        out,
        "{}",
        match report.signatures.first() {
            None => format!("Campaign {id} has no failures."),
            Some(first) => format!(
                "{}\n`{}` shows one in full.",
                summary(report, usize::MAX),
                coordinator.command(&format!("failures {id} {}", first.signature.id))
            ),
        }
    )
}

pub fn write_one(
    report: &Report,
    group: &SignatureReport,
    runs: &[FailureReport],
    coordinator: &CoordinatorOption,
    json: bool,
    out: &mut impl Write,
) -> Result<()> {
    if json {
        return write_json(
            out,
            &Json {
                group,
                by: spread(report, group).into(),
                runs: Some(runs.iter().map(FailureJson::of).collect()),
            },
        );
    }
    let signature = &group.signature;
    let known = group.bug.as_ref().map(|bug| format!(", known as {bug}")).unwrap_or_default();
    let heading = format!(
        "Signature {} ({}), {}{known}",
        group.ids().join(" + "),
        signature.kind,
        counted(group.count, "run")
    );
    let lines = signature.lines.lines().map(|line| format!("  {}", printable(line))).join("\n");

    let mut by = Table::new(["by", "runs", ""]);
    for (name, counts) in spread(report, group) {
        for (index, (value, count)) in
            counts.iter().sorted_by_key(|(_, count)| Reverse(**count)).take(MOST_VALUES).enumerate()
        {
            by.row([
                if index == 0 { name } else { "" }.to_owned(),
                count.to_string(),
                if value.is_empty() { "(none)" } else { value }.to_owned(),
            ]);
        }
        if counts.len() > MOST_VALUES {
            by.row([String::new(), String::new(), format!("and {} more", counts.len() - MOST_VALUES)]);
        }
    }
    let naming = Naming::of(report.cells.iter().map(|cell| &cell.label));
    let mut table = Table::new(["run", "outcome", "run by", "time", "load average", "host", "cell"]);
    for FailureReport { label, failure, counted } in runs.iter().take(MOST_RUNS) {
        let outcome = format!("{}{}", failure.outcome, if *counted { "" } else { " (not counted)" });
        let (time, load) = (crate::duration(failure.duration), format!("{:.1}", failure.evidence.load));
        table.row([
            failure.id.short(),
            outcome,
            failure.way.to_string(),
            time,
            load,
            failure.host.clone(),
            shorten(&naming.name(label), 100),
        ]);
    }
    let next = coordinator.add_to(&format!(
        "`jtfarm artifacts {0}` lists a run's files, and `jtfarm repro {0}` runs it again.",
        group.example_run.short()
    ));
    writeln!(
        out,
        "{}\n{}\n\n{lines}\n\n{}\n{}\n{next}",
        printable(&signature.title),
        printable(&heading),
        by.render("  "),
        table.render("  ")
    )
}
