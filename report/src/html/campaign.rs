//! One campaign: its answer, its changes, its heat map and its causes.

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;
use jtfarm_model::stats::percent;
use jtfarm_model::text::shorten;
use jtfarm_model::{Answer, Format, Report, Stage};
use maud::{Markup, html};
use strum::VariantArray;

use super::heat_map::{Filter, Grid, legend};
use super::{
    Page, Site, Text, block, campaign_address, cell_address, command, figures, file_start, run_address,
    signature_address, state, table,
};
use crate::baseline::{Changes, Kind};
use crate::findings::findings;
use crate::formats::Document;
use crate::naming::{Naming, reason, setup_in_full};
use crate::{campaign_name, duration, timestamp};

const MOST_ROWS: usize = 30;

pub fn campaign(document: &Document, filter: &Filter) -> Page {
    let (report, site) = (document.report, Site::Dashboard);
    let naming = Naming::of(report.cells.iter().map(|cell| &cell.label));
    let grid = Grid::new(report, &naming, filter);
    // Each part keeps its place, so that a live update leaves the form alone.
    let body = html! {
        div { (summary(document, &naming, site)) }
        h2 { "Cells" }
        (grid.form())
        div { (grid.page()) }
        (legend())
        div { (causes(report, site, MOST_ROWS)) }
        div { (not_run(report, &naming, site, MOST_ROWS)) }
        h2 { "Export" }
        p { @for format in Format::VARIANTS { a href={ (campaign_address(report.campaign.id)) "/report/" (format) } { (format) } " \u{2002}" } }
    };
    Page {
        title: campaign_name(&report.campaign),
        section: "/",
        is_live: !report.campaign.is_at_rest(),
        body,
    }
}

pub fn write_file(document: &Document, out: &mut impl Write) -> io::Result<()> {
    let (report, site, filter) = (document.report, Site::File, Filter::default());
    let naming = Naming::of(report.cells.iter().map(|cell| &cell.label));
    let grid = Grid::new(report, &naming, &filter);
    let first = html! { (summary(document, &naming, site)) (causes(report, site, usize::MAX)) h2 { "Cells" } (legend()) };
    let last = html! {
        (not_run(report, &naming, site, usize::MAX))
        @for group in &report.signatures {
            h2 { (Text(&group.signature.id)) " " (Text(&group.signature.title)) }
            (block(&group.signature.lines))
            @if let Some(text) = document.commands.get(&group.signature.id) { (command(text)) }
        }
        h2 { "Environment" }
        ul {
            @for build in document.builds { li { "JDK " (Text(&build.name)) ": " (Text(crate::build_in_full(build))) } }
            @for (host, machine) in &document.machines { li { (Text(host)) ": " (Text(machine)) } }
        }
    };
    out.write_all(file_start(&campaign_name(&report.campaign)).as_bytes())?;
    [first]
        .into_iter()
        .chain(grid.whole())
        .chain([last])
        .try_for_each(|part| out.write_all(part.0.as_bytes()))?;
    writeln!(out, "</main></body></html>")
}

fn summary(document: &Document, naming: &Naming, site: Site) -> Markup {
    let (report, campaign) = (document.report, &document.report.campaign);
    let (tally, stop) = (campaign.progress.tally, campaign.settings.stop);
    let of = campaign.progress.remaining.filter(|&runs| runs > 0).map(|runs| tally.runs() + runs);
    let limit = of.or(stop.budget).filter(|_| !campaign.is_at_rest());
    html! {
        h1 { @if let Some(answer) = &campaign.answer { (answer.command()) " " } (Text(campaign_name(campaign))) " " (state(campaign)) }
        p.faint { (Text(naming.heading().trim_end().replace('\n', " · "))) }
        (figures(&[
            ("Runs", of.map_or(tally.runs().to_string(), |all| format!("{} of {all}", tally.runs()))),
            ("Failures", tally.failures().to_string()),
            ("Cells", report.cells.len().to_string()),
            ("Time", duration(campaign.elapsed)),
            ("Budget", stop.budget.map(|runs| format!("{runs} runs")).unwrap_or_default()),
            ("Submitted", format!("{} by {}", timestamp(campaign.submitted), campaign.user)),
            ("Cancelled by", campaign.cancelled_by.clone().unwrap_or_default()),
        ]))
        div {
            @if let Some(limit) = limit { progress max=(limit) value=(tally.runs()) aria-label="Runs" {} }
            @for notice in &campaign.progress.notices { p.bad { (Text(document.coordinator.add_to(notice))) } }
        }
        (answer(document, site))
        @if let Some(gate) = document.gate().and_then(|gate| gate.statement()) {
            section.answer { h2 { (Text(&gate.headline)) } @for line in &gate.details { p { (Text(line)) } } }
        }
        @if let Some(it) = &document.changes { (changes(report, it, site)) }
    }
}

fn answer(document: &Document, site: Site) -> Markup {
    let (report, answer) = (document.report, &document.report.campaign.answer);
    let Some(statement) = document.answer() else { return html! {} };
    html! {
        section.answer {
            h2 { (Text(&statement.headline)) }
            @if let Some(Answer::Hunt(search) | Answer::Minimize(search)) = answer {
                ol.stages { @for stage in [Stage::Searching, Stage::Shrinking, Stage::Measuring, Stage::Done] {
                    li aria-current=[(stage == search.stage).then_some("step")] { (stage) }
                } }
            }
            ul { @for line in &statement.details { li { (Text(line)) } } }
            @if let Some(patch) = crate::answer::patch(report) {
                p { (crate::answer::PATCH_INTRODUCTION) }
                pre.command { @for line in patch.lines() { @if line.starts_with('+') { strong { (Text(line)) } } @else { (Text(line)) } "\n" } }
            }
            @if let Some((found, text)) = answer.as_ref().and_then(Answer::reproducer).zip(document.reproducer.as_ref()) {
                (command(text))
                p { "This is the command of run " (site.link(run_address(found.run.id(report.campaign.id)), found.run.id(report.campaign.id).short())) "." }
            }
            @if let Some(Answer::Bisection(bisection)) = answer {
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
    }
}

fn changes(report: &Report, changes: &Changes, site: Site) -> Markup {
    let id = report.campaign.id;
    let rows = html! {
        @for it in changes.signatures.iter().take(MOST_ROWS) { tr {
            td.bad[it.change <= Kind::Worse] { (it.word()) }
            td.long { (site.link(signature_address(it.of.seen_in, &it.of.id), Text(shorten(&it.of.title, 160)))) small { (Text(it.of.place())) } }
            td { (it.counts()) }
        } }
        @for it in changes.cells.iter().take(MOST_ROWS) { tr {
            td.bad[it.change <= Kind::Worse] { (it.word()) }
            td.long { (site.link(cell_address(id, it.of.cell), Text(&it.of.label.test))) " " small { (Text(setup_in_full(&it.of.label))) } }
            td { (it.counts()) }
        } }
    };
    html! {
        h2 { "Changes" }
        p { (changes.headline()) " " (site.link(campaign_address(changes.baseline), if site == Site::File { "" } else { "See the baseline" })) }
        @if !rows.0.is_empty() { (table("Changes", &["Change", "Signature or cell", "Failures"], rows)) }
        @if changes.signatures.len().max(changes.cells.len()) > MOST_ROWS { p.faint { "There are more; the JSON export has them all." } }
    }
}

fn causes(report: &Report, site: Site, most: usize) -> Markup {
    let findings = findings(report);
    html! {
        @if !report.signatures.is_empty() {
            h2 { "Causes" }
            (table("Causes", &["Runs", "Cause", "Goes with", "Signature"], html! {
                @for group in report.signatures.iter().take(most) { tr {
                    td.number data-name="Runs" { (group.count) }
                    td.long {
                        (site.link(signature_address(report.campaign.id, &group.signature.id), Text(shorten(&group.signature.title, 200))))
                        @if let Some(bug) = &group.bug { " " span.badge { (Text(bug)) } }
                    }
                    td.long { @for it in findings.iter().filter(|it| it.signature == group.signature.id) { div { (Text(it.claim.to_string())) } } }
                    td { code { (Text(&group.signature.id)) } }
                } }
            }))
            @if report.signatures.len() > most { p.faint { "And " (report.signatures.len() - most) " more; the exports have them all." } }
        }
    }
}

fn not_run(report: &Report, naming: &Naming, site: Site, most: usize) -> Markup {
    let reasons =
        report.cells.iter().filter_map(|cell| Some((cell.not_run.as_ref()?, cell))).into_group_map();
    let reasons = reasons
        .iter()
        .sorted_by_key(|(reason, cells)| (!reason.kind.is_shortfall(), Reverse(cells.len()), **reason));
    html! {
        @if reasons.len() > 0 {
            h2 { "Why cells did not run" }
            @let more = reasons.len().saturating_sub(most);
            (table("Why cells did not run", &["Cells", "Reason", "For example"], html! {
                @for (not_run, cells) in reasons.take(most) { tr {
                    td.number data-name="Cells" { (cells.len()) }
                    td.long { (Text(reason(not_run))) }
                    td.long { (site.link(cell_address(report.campaign.id, cells[0].cell), Text(naming.name(&cells[0].label)))) }
                } }
            }))
            @if more > 0 { p.faint { "And " (more) " more reasons; each cell's page has its own." } }
        }
    }
}
