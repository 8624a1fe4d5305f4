//! One run: its output, its files and the command that runs it again.

use bytesize::ByteSize;
use jtfarm_model::{Campaign, FailureReport};
use maud::html;

use super::{
    Page, Text, block, cell_address, command, figures, run_address, signature_address, table, trail,
};
use crate::hints::CoordinatorOption;
use crate::{duration, timestamp};

/// Something of a run's files that is shown on its page.
pub struct Preview {
    pub title: String,
    pub text: String,
    pub is_open: bool,
}

pub fn run(
    campaign: &Campaign,
    run: &FailureReport,
    again: &str,
    previews: &[Preview],
    coordinator: &CoordinatorOption,
) -> Page {
    let FailureReport { label, failure, counted } = run;
    let evidence = &failure.evidence;
    let body = html! {
        (trail(campaign))
        h1 { "Run " (failure.id.short()) " " span.badge.bad[failure.outcome.is_failure()] { (failure.outcome) @if !counted { ", not counted" } } }
        p { a href=(cell_address(campaign.id, failure.run.cell)) { (Text(&label.test)) } }
        (super::cell::setup(label))
        (figures(&[
            ("Ended", timestamp(failure.ended)), ("Time", duration(failure.duration)), ("Host", failure.host.clone()),
            ("Load average", if evidence.status.is_empty() { String::new() } else { format!("{:.1}", evidence.load) }),
            ("Run by", failure.way.to_string()),
            ("Seed", failure.seed.map_or_else(|| "default".to_owned(), |seed| seed.to_string())),
            ("Disturbed by", evidence.disturbed.disturbances.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")),
        ]))
        @for signature in &evidence.signatures {
            section.answer { p { a href=(signature_address(campaign.id, &signature.id)) { (Text(&signature.title)) } } }
        }
        @if evidence.status.is_empty() { p.faint { "The output of this run was not kept. " code { "run --keep-passing" } " keeps that of passing runs." } } @else { p.faint { (Text(&evidence.status)) } }
        h2 { "To run it again" }
        (command(&coordinator.command(&format!("repro {}", failure.id.short()))))
        (command(again))
        @if !evidence.predecessors.is_empty() {
            details { summary { "Its agent JVM had run " (jtfarm_model::text::counted(evidence.predecessors.len() as u64, "other test")) } (block(&evidence.predecessors.join("\n"))) }
        }
        @if !evidence.artifacts.is_empty() {
            h2 { "Files" }
            (table("Files", &["File", "Size"], html! {
                @for (index, artifact) in evidence.artifacts.iter().enumerate() { tr {
                    td.long { @match &artifact.dropped {
                        None => a href={ (run_address(failure.id)) "/files/" (index) } { (Text(&artifact.name)) },
                        Some(why) => { (Text(&artifact.name)) " " small { "not kept: " (Text(why)) } }
                    } }
                    td.number { (ByteSize(artifact.size)) }
                } }
            }))
        }
        @if !previews.is_empty() { h2 { "Output" } }
        @for preview in previews { details open[preview.is_open] { summary { (Text(&preview.title)) } (block(&preview.text)) } }
    };
    Page::new(format!("Run {}", failure.id.short()), "/", false, body)
}
