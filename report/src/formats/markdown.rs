//! A report to paste into a bug: rates, environment, the failure's lines and its command.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use jtfarm_model::stats::{Rate, Sample};
use jtfarm_model::text::{counted, printable, printable_lines};
use jtfarm_model::{CellReport, SignatureReport};

use super::Document;
use crate::answer::{Statement, patch, patch_introduction};
use crate::causes::{cells_by_test, runs_by_cell};
use crate::chance::sample;
use crate::findings::{Finding, findings};
use crate::naming::{reason, variation};

pub const MOST_SIGNATURES: usize = 10;
const MOST_ROWS: usize = 30;

/// Longer than any run of backticks in the text.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|character| character != '`').map(str::len).max().unwrap_or(0).max(least - 1) + 1)
}

/// In a code span nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let (text, ticks) = (printable(text), backticks(text, 1));
    let pad = if text.starts_with('`') || text.ends_with('`') { " " } else { "" };
    if text.trim().is_empty() { String::new() } else { format!("{ticks}{pad}{text}{pad}{ticks}") }
}

fn block(language: &str, text: &str) -> String {
    format!("{0}{language}\n{1}\n{0}", backticks(text, 3), printable_lines(text))
}

/// Each cell comes with its runs that count as failures here.
fn table<'a>(cells: impl Iterator<Item = (&'a CellReport, Sample)>, most: usize) -> String {
    let cells = cells.sorted_by_key(|(_, sample)| Reverse(crate::severity(*sample))).collect_vec();
    let row = |&(CellReport { label, rate, not_run, .. }, sample): &(&CellReport, Sample)| {
        let result = match (rate.and_then(|rate| Rate::of(sample, rate.method)), not_run) {
            (Some(rate), _) => rate.describe(sample),
            (None, Some(not_run)) => code(&reason(not_run)),
            (None, None) => "no verdicts".to_owned(),
        };
        let columns = [
            code(&label.test),
            code(&label.jdk),
            label.platform.to_string(),
            code(&variation(label)),
            result,
        ];
        format!("| {} |", columns.map(|column| column.replace('|', "\\|")).join(" | "))
    };
    let more = (cells.len() > most).then(|| format!("\nand {} more cells.", cells.len() - most));
    let head =
        "| Test | JDK | Platform | Flags | Failures (95% interval) |\n|---|---|---|---|---|".to_owned();
    [head].into_iter().chain(cells.iter().take(most).map(row)).chain(more).join("\n")
}

fn cause(
    document: &Document,
    group: &SignatureReport,
    cells: Vec<&CellReport>,
    findings: &[Finding],
    most: usize,
) -> Vec<String> {
    let signature = &group.signature;
    let bug = group.bug.as_ref().map(|bug| format!(", known as {}", code(bug))).unwrap_or_default();
    let claims = findings.iter().filter(|it| it.signature == signature.id);
    let claims = claims.map(|it| format!("\n- {}: {}", code(&it.claim.to_string()), it.evidence)).join("");
    let counts: HashMap<_, _> = runs_by_cell(group).collect();
    let runs_of =
        |cell: &CellReport| sample(counts.get(&cell.cell).copied().unwrap_or(0), cell.tally.trials());
    let mut parts = vec![
        format!("### {}", code(&signature.title)),
        format!("Signature {} in {}{bug}.\n{claims}", code(&signature.id), counted(group.count, "run"))
            .trim_end()
            .to_owned(),
        table(cells.into_iter().map(|cell| (cell, runs_of(cell))), most),
        block("text", &signature.lines),
    ];
    parts.extend(
        document.commands.get(&signature.id).map(|it| format!("To run it again:\n\n{}", block("sh", it))),
    );
    parts
}

pub fn render(document: &Document) -> String {
    let Document { report, builds, reproducer, changes, machines, all, .. } = document;
    let campaign = &report.campaign;
    let (findings, tally) = (findings(report), campaign.progress.tally);
    let (most_rows, most_causes) = if *all { (usize::MAX, usize::MAX) } else { (MOST_ROWS, MOST_SIGNATURES) };
    let mut parts = vec![
        format!("## {} in {}", counted(tally.failures(), "failure"), counted(tally.runs(), "run")),
        format!(
            "jtfarm campaign {}, {}{}, submitted {} by {}.",
            code(&crate::campaign_name(campaign)),
            campaign.state,
            campaign.cancelled_by.as_ref().map(|user| format!(" by {}", code(user))).unwrap_or_default(),
            crate::timestamp(campaign.submitted),
            code(&campaign.user)
        ),
    ];
    let gate = document.gate().and_then(|gate| gate.statement());
    for Statement { headline, details } in
        [document.answer(), gate, changes.map(|it| it.statement())].into_iter().flatten()
    {
        parts.push(block("text", &[headline].into_iter().chain(details).join("\n  ")));
    }
    parts.extend(
        patch(report).map(|patch| format!("{}\n\n{}", patch_introduction(patch), block("diff", patch))),
    );
    parts.extend(reproducer.iter().map(|command| block("sh", command)));
    if report.signatures.is_empty() {
        parts.push(table(report.cells.iter().map(|cell| (cell, cell.tally.into())), most_rows));
    }
    let groups = report.signatures.iter().take(most_causes).collect_vec();
    for (group, tests) in groups.iter().zip(cells_by_test(report, &groups)) {
        parts.extend(cause(document, group, tests.concat(), &findings, most_rows));
    }
    parts.extend(
        (report.signatures.len() > most_causes)
            .then(|| format!("And {} more causes.", report.signatures.len() - most_causes)),
    );

    let builds = builds
        .iter()
        .map(|build| format!("- JDK {}: {}", code(&build.name), code(&crate::build_in_full(build))));
    let hosts = machines.iter().into_group_map_by(|(_, machine)| *machine).into_iter().sorted();
    let hosts =
        hosts.map(|(machine, hosts)| format!("- {}: {}", counted(hosts.len() as u64, "host"), code(machine)));
    parts.extend(["### Environment".to_owned(), builds.unique().chain(hosts).join("\n")]);
    parts.join("\n\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_code_span_or_block() {
        assert_eq!(code("a`` <b>\n"), "```a`` <b>\\n```");
        assert_eq!(code("`"), "`` ` ``");
        assert_eq!(block("", "x\n````\n# y"), "`````\nx\n````\n# y\n`````");
    }
}
