//! One campaign: its totals, its answer, its changes, its heat map and its causes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};

use itertools::Itertools;
use jtfarm_model::text::{counted, shorten};
use jtfarm_model::{Campaign, Format, Report, SignatureReport};
use maud::{Markup, html};
use strum::VariantArray;

use super::answer::verdicts;
use super::filter::{Filter, Selection};
use super::heat_map::{Grid, legend};
use super::page::file_start;
use super::{
    Message, Page, Site, Text, block, campaign_address, cell_address, command, encoded, figures,
    interval_note, signature_address, state, table,
};
use crate::baseline::{Changes, Kind};
use crate::findings::findings;
use crate::formats::Document;
use crate::history::FailingSince;
use crate::naming::{Naming, reason, setup_in_full};
use crate::{campaign_name, date, duration, status, timestamp};

/// Of each table on a campaign's page but the heat map.
pub const MOST_ROWS: usize = 30;

/// What a campaign's page says of other campaigns.
pub struct Neighbours {
    /// Those that are offered as its baseline.
    pub baselines: Vec<Campaign>,
    /// The newest of its user and name, unless that is itself.
    pub newer: Option<Campaign>,
    /// By the id of each of its causes. It is empty if the campaign is no part of a series.
    pub failing_since: HashMap<String, FailingSince>,
}

/// The cells that the reader has chosen, and what they alone show.
pub struct Chosen<'a> {
    pub filter: &'a Filter,
    pub selection: &'a Selection,
    pub report: &'a Report,
    pub changes: Option<&'a Changes>,
}

pub fn campaign(document: &Document, chosen: &Chosen, neighbours: &Neighbours) -> Page {
    let (whole, site) = (document.report, Site::Dashboard);
    let &Chosen { filter, selection, report, .. } = chosen;
    let naming = Naming::of(whole.cells.iter().map(|cell| &cell.label));
    let is_filtered = selection.count() < whole.cells.len();
    let verdicts = verdicts(document, site);
    let baseline = if filter.baseline.is_empty() {
        String::new()
    } else {
        format!("?baseline={}", encoded(&filter.baseline))
    };
    // Each part keeps its place, so that a live update finds it again.
    let body = html! {
        div {
            (heading(whole, &naming))
            @if let Some(newer) = &neighbours.newer {
                p { "There is a newer campaign of this name: " a href=(campaign_address(newer.id)) { (Text(campaign_name(newer))) } " " (state(newer)) }
            }
        }
        div { (notices(document)) }
        (filter.form(whole, &neighbours.baselines))
        div { (totals(report, selection.count())) }
        div {
            @if is_filtered && !verdicts.0.is_empty() { p.faint { "The verdict is that of all cells, whatever the filter." } }
            (verdicts)
        }
        div { @if let Some(it) = chosen.changes { (changes(report, it, site)) } }
        h2 { "Cells" }
        div { (Grid::new(whole, &naming, selection).page(filter)) }
        div { (legend()) (interval_note(report.cells.iter().filter_map(|cell| cell.rate))) }
        div { (causes(report, &neighbours.failing_since, site, MOST_ROWS)) }
        div { (not_run(report, &naming, site, MOST_ROWS)) }
        h2 { "Export" @if is_filtered { " all cells" } }
        p { @for format in Format::VARIANTS { a href={ (campaign_address(whole.campaign.id)) "/report/" (format) (baseline) } { (format) } " \u{2002}" } }
    };
    Page::new(campaign_name(&whole.campaign), "/", !whole.campaign.is_at_rest(), body)
}

pub fn write_file(document: &Document, out: &mut impl Write) -> io::Result<()> {
    let (report, site) = (document.report, Site::File);
    let naming = Naming::of(report.cells.iter().map(|cell| &cell.label));
    let grid = Grid::new(report, &naming, &Filter::default().select(report));
    let first = html! {
        (heading(report, &naming)) (notices(document)) (totals(report, report.cells.len())) (verdicts(document, site))
        @if let Some(it) = document.changes { (changes(report, it, site)) }
        (causes(report, &HashMap::new(), site, usize::MAX))
        h2 { "Cells" } (legend()) (interval_note(report.cells.iter().filter_map(|cell| cell.rate)))
    };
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

fn heading(report: &Report, naming: &Naming) -> Markup {
    let campaign = &report.campaign;
    html! {
        h1 { @if let Some(answer) = &campaign.answer { (answer.command()) " " } (Text(campaign_name(campaign))) " " (state(campaign)) }
        p.faint { (Text(naming.heading().trim_end().replace('\n', " · "))) }
    }
}

fn notices(document: &Document) -> Markup {
    let progress = &document.report.campaign.progress;
    html! {
        @for wait in &progress.waits {
            section.answer.waiting {
                p.sentence { b { (Message(status::describe_wait(wait))) } }
                @if let Some(remedy) = status::remedy(wait) { p { (Message(document.coordinator.add_to(remedy))) } }
            }
        }
        @for notice in &progress.notices { p.bad { (Text(document.coordinator.add_to(notice))) } }
    }
}

/// `report` has the runs of `cells` of its cells.
fn totals(report: &Report, cells: usize) -> Markup {
    let (campaign, is_whole) = (&report.campaign, cells == report.cells.len());
    let (tally, settings) = (campaign.progress.tally, &campaign.settings);
    let of = campaign.progress.remaining.filter(|&runs| runs > 0 && is_whole).map(|runs| tally.runs() + runs);
    let limit = of.or(settings.stop.budget).filter(|_| is_whole && !campaign.is_at_rest());
    html! {
        (figures(&[
            ("Runs", of.map_or(tally.runs().to_string(), |all| format!("{} of {all}", tally.runs()))),
            ("Failures", tally.failures().to_string()),
            ("Cells", if is_whole { cells.to_string() } else { format!("{cells} of {}", report.cells.len()) }),
            ("Time", duration(campaign.elapsed)),
            ("Time left", status::time_left(campaign).unwrap_or_default()),
            ("Budget", settings.stop.budget.map(|runs| format!("{runs} runs")).unwrap_or_default()),
            ("Priority", if settings.priority == 0 { String::new() } else { settings.priority.to_string() }),
            ("Submitted", format!("{} by {}", timestamp(campaign.submitted), campaign.user)),
            ("Cancelled by", campaign.cancelled_by.clone().unwrap_or_default()),
        ]))
        @if let Some(limit) = limit { progress max=(limit) value=(tally.runs()) aria-label="Runs" {} }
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

fn causes(report: &Report, since: &HashMap<String, FailingSince>, site: Site, most: usize) -> Markup {
    let findings = findings(report);
    let headings = ["Runs", "Cause", "Where it happens", "Signature", "Failing since"];
    let headings = &headings[..headings.len() - usize::from(since.is_empty())];
    html! {
        @if !report.signatures.is_empty() {
            h2 { "Causes" }
            (table("Causes", headings, html! {
                @for group in report.signatures.iter().take(most) { tr {
                    td.number data-name="Runs" { (group.count) }
                    td.long {
                        (site.link(signature_address(report.campaign.id, &group.signature.id), Text(shorten(&group.signature.title, 200))))
                        @if let Some(bug) = &group.bug { " " span.badge { (Text(bug)) } }
                    }
                    td.long {
                        div { (Text(tests_with(group, report))) }
                        @for it in findings.iter().filter(|it| it.signature == group.signature.id) { div { (Text(it.claim.to_string())) } }
                    }
                    td { code { (Text(&group.signature.id)) } }
                    @if let Some(since) = since.get(&group.signature.id) { td data-name="Failing since" { (failing_since(since)) } }
                } }
            }))
            @if report.signatures.len() > most { p.faint { "And " (report.signatures.len() - most) " more; the exports have them all." } }
        }
    }
}

/// The name of the one test that has this cause, or how many have it.
fn tests_with(group: &SignatureReport, report: &Report) -> String {
    let labels = group
        .occurrences
        .iter()
        .filter_map(|it| report.cells.get(it.cell.0 as usize))
        .map(|cell| &cell.label);
    match labels.map(|label| (&label.suite, &label.test)).unique().exactly_one() {
        Ok((_, test)) => test.clone(),
        Err(tests) => counted(tests.count() as u64, "test"),
    }
}

fn failing_since(since: &FailingSince) -> Markup {
    html! {
        @if since.in_a_row > 1 {
            a href=(campaign_address(since.campaign)) { (date(since.submitted)) } ", " (counted(since.in_a_row.into(), "campaign")) " in a row"
        } @else { b { "this campaign" } }
        @if let Some(first) = since.first_seen_earlier { br; small { "on and off since " (date(first)) } }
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
