//! One signature in one campaign, and how it is spread.

use std::cmp::Reverse;

use itertools::Itertools;
use jtfarm_model::{FailureReport, Report, SignatureReport};
use maud::html;

use super::{Page, Text, block, cell_address, figures, run_address, table, trail};
use crate::causes::spread;
use crate::findings::findings;
use crate::history::Seen;
use crate::naming::Naming;
use crate::{duration, timestamp};

pub const MOST_EXAMPLES: usize = 25;
const MOST_VALUES: usize = 8;

pub fn signature(
    report: &Report,
    group: &SignatureReport,
    runs: &[FailureReport],
    seen: Option<&Seen>,
) -> Page {
    let (signature, naming) = (&group.signature, Naming::of(report.cells.iter().map(|cell| &cell.label)));
    let body = html! {
        (trail(&report.campaign))
        h1 { (Text(&signature.title)) }
        (figures(&[
            ("Signature", group.ids().join(" + ")),
            ("Kind", signature.kind.to_string().replace('_', " ")),
            ("Runs", group.count.to_string()),
            ("Known as", group.bug.clone().unwrap_or_default()),
            ("First seen", seen.map(|it| timestamp(it.first())).unwrap_or_default()),
            ("Last seen", seen.map(|it| timestamp(it.last().last)).unwrap_or_default()),
            ("Campaigns", seen.map(|it| it.sightings.len().to_string()).unwrap_or_default()),
        ]))
        div { @for it in findings(report).iter().filter(|it| it.signature == signature.id) {
            section.answer { p { b { (Text(it.claim.to_string())) } ": " (it.evidence) } }
        } }
        (block(&signature.lines))
        h2 { "Spread" }
        (table("Spread", &["By", "Value", "Runs", "Share"], html! {
            @for (name, counts) in spread(report, group) {
                @for (index, (value, count)) in counts.iter().sorted_by_key(|(_, count)| Reverse(**count)).take(MOST_VALUES).enumerate() { tr {
                    th scope="row" { @if index == 0 { (name) } }
                    td.long { @if value.is_empty() { "(none)" } (Text(value)) }
                    td.number data-name="Runs" { (count) } td { progress max=(group.count) value=(count) {} }
                } }
                @if counts.len() > MOST_VALUES { tr { td {} td.faint colspan="3" { "and " (counts.len() - MOST_VALUES) " more" } } }
            }
        }))
        h2 { "Runs" }
        (table("Runs", &["Run", "Outcome", "Time", "Host", "Cell"], html! {
            @for FailureReport { label, failure, counted } in runs { tr {
                td { a href=(run_address(failure.id)) { code { (failure.id.short()) } } }
                td { (failure.outcome) @if !counted { " (not counted)" } }
                td.number { (duration(failure.duration)) } td { (Text(&failure.host)) }
                td.long { a href=(cell_address(failure.campaign, failure.run.cell)) { (Text(naming.name(label))) } }
            } }
        }))
        @if runs.len() == MOST_EXAMPLES { p.faint { "These are the first " (MOST_EXAMPLES) ". Each cell's page has its own." } }
    };
    Page::new(&signature.title, "/", !report.campaign.is_at_rest(), body)
}
