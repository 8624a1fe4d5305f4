//! What a campaign has found out: the answer to its question, and its gate's verdict.

use jtfarm_model::stats::percent;
use jtfarm_model::{Answer, Bisection, Report, Reproducer, Search, Stage};
use maud::{Markup, html};

use super::sites::sites;
use super::{Site, Text, cell_address, command, run_address, table};
use crate::formats::Document;

pub fn verdicts(document: &Document, site: Site) -> Markup {
    html! {
        @if let Some(statement) = document.answer() {
            section.answer {
                h2 { (Text(&statement.headline)) }
                ul { @for line in &statement.details { li { (Text(line)) } } }
                @match &document.report.campaign.answer {
                    Some(Answer::Hunt(found) | Answer::Minimize(found)) => (search(document, found, site)),
                    Some(Answer::Bisection(bisection)) => (builds(document.report, bisection, site)),
                    _ => {}
                }
            }
        }
        @if let Some(gate) = document.gate().and_then(|gate| gate.statement()) {
            section.answer { h2 { (Text(&gate.headline)) } @for line in &gate.details { p { (Text(line)) } } }
        }
    }
}

fn search(document: &Document, search: &Search, site: Site) -> Markup {
    let report = document.report;
    let run = |found: &Reproducer| {
        let id = found.run.id(report.campaign.id);
        site.link(run_address(id), id.short())
    };
    html! {
        ol.stages { @for stage in [Stage::Searching, Stage::Shrinking, Stage::Measuring, Stage::Done] {
            li aria-current=[(stage == search.stage).then_some("step")] { (stage) }
        } }
        @if let Some(found) = &search.reproducer {
            (sites(found))
            (patch(found, crate::answer::patch_introduction(&found.patch)))
            @if let Some(text) = &document.reproducer { (command(text)) p { "This is the command of run " (run(found)) "." } }
        }
        @for found in &search.others {
            h3 { "Also in " (Text(&report.cells[found.control_cell.0 as usize].label.test)) ": " (Text(crate::answer::title(report, &found.signature))) }
            (sites(found))
            (patch(found, "This patch has the same effect:"))
            p { "Run " (run(found)) " failed so." }
        }
    }
}

fn patch(found: &Reproducer, introduction: &str) -> Markup {
    html! {
        @if !found.patch.is_empty() {
            p { (introduction) }
            pre.command { @for line in found.patch.lines() {
                // A patch in which a tab has become spaces does not apply.
                @let text = html! { @for (index, part) in line.split('\t').enumerate() { @if index > 0 { "\t" } (Text(part)) } };
                @if line.starts_with('+') && !line.starts_with("+++") { ins { (text) } } @else { (text) } "\n"
            } }
        }
    }
}

fn builds(report: &Report, bisection: &Bisection, site: Site) -> Markup {
    html! {
        (table("Builds", &["Build", "Failures", "Estimated chance that it is the first bad one"], html! {
            @for (cell, chance) in report.cells.iter().zip(&bisection.probabilities) { tr {
                td { (site.link(cell_address(report.campaign.id, cell.cell), Text(&cell.label.jdk))) }
                td { @if cell.tally.trials() > 0 { (cell.tally.failures()) " of " (cell.tally.trials()) } @else { span.faint { "no runs" } } }
                td { progress value=(chance) {} " " (percent((chance * 1000.0).round() / 1000.0)) "%" }
            } }
        }))
        p.faint { "The first build's figure is the chance that all builds fail alike." }
    }
}
