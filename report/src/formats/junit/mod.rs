//! JUnit XML: a test suite for each setup, and a test case for each cell.

mod names;

use std::collections::BTreeSet;
use std::io::{self, Write};

use itertools::Itertools;
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_model::text::{printable, printable_lines};
use jtfarm_model::{CellReport, FailureKind, SignatureReport};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Document;
use crate::causes::by_cell;
use crate::naming::{reason, setup_in_full};

/// Of a longer stream, the middle is left out. Jenkins keeps no more than this by default.
const MOST_OUTPUT_BYTES: usize = 100_000;

/// A case fails just if its cell makes the campaign fail, so that a CI server and the exit status agree.
#[derive(Clone, Copy, PartialEq)]
enum CaseResult {
    Passed,
    Failed,
    /// It has only failures that `--fail-on new` tolerates, or is a rerun's cell on the baseline's build.
    Tolerated,
    PassedOnRetry,
    /// It should have run, and has not.
    Error,
    Skipped,
}

impl CaseResult {
    fn element(self) -> Option<&'static str> {
        match self {
            Self::Passed => None,
            Self::Failed => Some("failure"),
            Self::PassedOnRetry => Some("flakyFailure"),
            Self::Error => Some("error"),
            Self::Tolerated | Self::Skipped => Some("skipped"),
        }
    }
}

struct Case<'a> {
    cell: &'a CellReport,
    /// With their runs in this cell. Those without a bug come first, and then the commonest.
    causes: Vec<(&'a SignatureReport, u64)>,
    result: CaseResult,
}

fn cases<'a>(document: &Document<'a>) -> Vec<Case<'a>> {
    let report = document.report;
    let mut causes = by_cell(report);
    let retried: BTreeSet<_> = report.passed_on_retry().map(|cell| cell.cell).collect();
    let gate = document.gate();
    let is_tolerated = |(group, _): &(&SignatureReport, u64)| {
        group.bug.as_deref().zip(gate.as_ref()).is_some_and(|(bug, gate)| !gate.worse.contains(bug))
    };
    let failing_in_rerun = document.rerun.map(|rerun| rerun.failing_cells(report));
    let case = |cell: &'a CellReport| {
        let mut causes = causes.remove(&cell.cell).unwrap_or_default();
        causes.retain(|(group, _)| report.counts_against(group));
        causes.sort_by_key(|(group, count)| (group.bug.is_some(), std::cmp::Reverse(*count)));
        let has_lost_entry =
            causes.iter().any(|(group, _)| group.signature.kind == FailureKind::TestRecording);
        let tolerates = match &failing_in_rerun {
            Some(failing) => !failing.contains(&cell.cell),
            None => causes.iter().all(is_tolerated),
        };
        let result = match &cell.not_run {
            _ if retried.contains(&cell.cell) && !has_lost_entry => CaseResult::PassedOnRetry,
            _ if !causes.is_empty() && tolerates => CaseResult::Tolerated,
            _ if !causes.is_empty() || cell.tally.failures() > 0 => CaseResult::Failed,
            Some(not_run) if not_run.kind.is_shortfall() => CaseResult::Error,
            _ if cell.tally.trials() == 0 => CaseResult::Skipped,
            _ => CaseResult::Passed,
        };
        Case { cell, causes, result }
    };
    report.cells.iter().map(case).collect()
}

impl Case<'_> {
    fn seconds(&self) -> f64 {
        self.cell.mean_seconds * self.cell.tally.runs() as f64
    }

    fn bugs(&self) -> String {
        self.causes.iter().filter_map(|(group, _)| group.bug.as_ref()).join(", ")
    }

    fn message(&self) -> String {
        let Some((group, count)) = self.causes.first() else {
            return self.cell.not_run.as_ref().map_or_else(|| self.rate(), reason);
        };
        let known = if group.bug.is_some() { format!("Known as {}: ", self.bugs()) } else { String::new() };
        // A fault in a recording leaves its run a pass, so the cell's rate would not show it.
        let runs = match self.cell.tally.failures() {
            0 => format!("{count} of {}", self.cell.tally.trials()),
            _ => self.rate(),
        };
        format!("{known}{runs}: {}", group.signature.title)
    }

    fn rate(&self) -> String {
        let CellReport { rate, tally, .. } = self.cell;
        rate.map_or_else(|| "no run passed or failed".to_owned(), |rate| rate.describe((*tally).into()))
    }

    /// Each cause's lines, and then what the case's names leave out.
    fn details(&self, command: Option<String>) -> String {
        let causes = self.causes.iter().map(|(group, count)| {
            let known = group.bug.as_ref().map(|bug| format!(", known as {bug}")).unwrap_or_default();
            format!("{count} × {}{known}\n{}", group.signature.id, group.signature.lines)
        });
        let setup = (!self.causes.is_empty()).then(|| setup_in_full(&self.cell.label));
        causes.chain(setup).chain(command).join("\n\n")
    }

    fn write<W: Write>(&self, document: &Document, setup: &str, xml: &mut Writer<W>) -> io::Result<()> {
        let test = &self.cell.label.test;
        let attributes = [
            ("classname", printable(&names::of_class(setup, test))),
            ("name", printable(test)),
            ("time", format!("{:.3}", self.seconds())),
        ];
        let case = xml.create_element("testcase").with_attributes(borrowed(&attributes));
        let Some(element) = self.result.element() else { return case.write_empty().map(drop) };
        let run = document.failed_runs.and_then(|runs| runs.result_of(self.cell.cell));
        let command = run.as_ref().map(|(id, _)| {
            format!("To run it again: {}", document.coordinator.command(&format!("repro {}", id.short())))
        });
        let details = self.details(command);
        let write_content = |xml: &mut Writer<W>| {
            write_property(xml, "bug", &self.bugs())?;
            let kind = self.causes.first().map(|(group, _)| ("type", group.signature.kind.to_string()));
            let mut attributes = vec![("message", printable(&self.message()))];
            attributes.extend(kind.filter(|_| element != "skipped"));
            let result = xml.create_element(element).with_attributes(borrowed(&attributes));
            if self.result == CaseResult::PassedOnRetry {
                result.write_inner_content(|xml| write_text(xml, "stackTrace", &details))?;
            } else {
                result.write_text_content(BytesText::new(&printable_lines(&details)))?;
            }
            let Some((_, jtr)) = &run else { return Ok(()) };
            write_text(xml, "system-out", &output(jtr, &["System.out", "stdout", "direct"]))?;
            write_text(xml, "system-err", &output(jtr, &["System.err", "stderr"]))
        };
        case.write_inner_content(write_content).map(drop)
    }
}

/// What all actions have printed to these streams.
fn output(jtr: &Jtr, streams: &[&str]) -> String {
    let all = jtr.sections.iter().flat_map(|section| &section.streams);
    let text = all.filter(|(name, _)| streams.contains(&name.as_str())).map(|(_, text)| text).join("");
    if text.len() <= MOST_OUTPUT_BYTES {
        return text;
    }
    let is_boundary = |index: &usize| text.is_char_boundary(*index);
    let [end, start] = [MOST_OUTPUT_BYTES / 2, text.len() - MOST_OUTPUT_BYTES / 2]
        .map(|index| (0..=index).rfind(is_boundary).unwrap_or(0));
    format!("{}\n[{} bytes left out]\n{}", &text[..end], start - end, &text[start..])
}

fn write_text<W: Write>(xml: &mut Writer<W>, element: &str, text: &str) -> io::Result<()> {
    if !text.is_empty() {
        xml.create_element(element).write_text_content(BytesText::new(&printable_lines(text)))?;
    }
    Ok(())
}

fn write_property<W: Write>(xml: &mut Writer<W>, name: &str, value: &str) -> io::Result<()> {
    if !value.is_empty() {
        let attributes = [("name", name), ("value", &printable(value))];
        xml.create_element("properties").write_inner_content(|xml| {
            xml.create_element("property").with_attributes(attributes).write_empty().map(drop)
        })?;
    }
    Ok(())
}

fn totals(name: &str, cases: &[Case]) -> Vec<(&'static str, String)> {
    let count =
        |wanted| cases.iter().filter(|case| case.result.element() == Some(wanted)).count().to_string();
    vec![
        ("name", printable(name)),
        ("tests", cases.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
        ("time", format!("{:.3}", cases.iter().map(Case::seconds).sum::<f64>())),
    ]
}

fn borrowed<'a>(attributes: &'a [(&'a str, String)]) -> impl Iterator<Item = (&'a str, &'a str)> {
    attributes.iter().map(|(name, value)| (*name, value.as_str()))
}

pub fn write<W: Write>(document: &Document, out: &mut W) -> io::Result<()> {
    let (report, cases) = (document.report, cases(document));
    let setups = report.setups().map(|cells| &*cells[0].label.setup).collect_vec();
    let mut xml = Writer::new_with_indent(out, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all = totals(&crate::campaign_name(&report.campaign), &cases);
    xml.create_element("testsuites").with_attributes(borrowed(&all)).write_inner_content(|xml| {
        for (cells, name) in report.setups().zip(names::of_setups(&setups)) {
            let cases = &cases[cells[0].cell.0 as usize..][..cells.len()];
            let own = totals(&name, cases);
            xml.create_element("testsuite").with_attributes(borrowed(&own)).write_inner_content(|xml| {
                write_property(xml, "configuration", &setup_in_full(&cells[0].label))?;
                cases.iter().try_for_each(|case| case.write(document, &name, xml))
            })?;
        }
        Ok(())
    })?;
    writeln!(xml.get_mut())
}
