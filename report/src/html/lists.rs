//! The farm's campaigns, and its workers.

use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_model::{Campaign, WorkerState, WorkerStatus};
use maud::html;

use super::{Page, Text, campaign_address, figures, pager, state, table};
use crate::hints::CoordinatorOption;
use crate::{campaign_name, duration, timestamp};

const WORKERS: [&str; 10] =
    ["Name", "State", "Platforms", "Slots", "Leased", "Runs", "Failures", "Host faults", "Machine", "Labels"];
const PER_PAGE: usize = 100;

pub fn campaigns(campaigns: &[Campaign], from: usize, coordinator: &CoordinatorOption) -> Page {
    let rows = html! {
        @for campaign in campaigns.iter().skip(from).take(PER_PAGE) {
            @let (progress, tally) = (&campaign.progress, campaign.progress.tally);
            tr {
                td { a href=(campaign_address(campaign.id)) { (Text(campaign_name(campaign))) } }
                td { (state(campaign)) }
                td.number.bad[tally.failures() > 0] data-name="Failures" { (tally.failures()) }
                td.number data-name="Runs" { (tally.runs()) @if let Some(left @ 1..) = progress.remaining { " of " (tally.runs() + left) } }
                td.number data-name="Cells" { (progress.cells) }
                td.long {
                    @if let Some(answer) = &campaign.answer { b { (answer.command()) } " " }
                    (Text(campaign.subject.rsplit('/').next().unwrap_or_default()))
                    @if let Some(answer) = &campaign.answer { br; small { (Text(crate::answer::brief(answer))) } }
                }
                td { (timestamp(campaign.submitted)) } td.number { (duration(campaign.elapsed)) } td { (Text(&campaign.user)) }
            }
        }
    };
    let body = html! {
        h1 { "Campaigns" }
        @if campaigns.is_empty() { p { "There are none yet; " code { (coordinator.command("run")) } " starts one." } } @else {
            (table("Campaigns", &["Campaign", "State", "Failures", "Runs", "Cells", "First test", "Submitted", "Time", "User"], rows))
        }
        (pager("Campaigns", from, PER_PAGE, campaigns.len(), |from| format!("/?from={from}")))
    };
    Page { title: "Campaigns".to_owned(), section: "/", is_live: true, body }
}

/// Those that need attention come first.
pub fn workers(workers: &[WorkerStatus], from: usize) -> Page {
    let active = || workers.iter().filter(|worker| worker.state() == WorkerState::Active);
    let rows = html! {
        @for worker in workers.iter().sorted_by_key(|it| matches!(it.state(), WorkerState::Active | WorkerState::Away)).skip(from).take(PER_PAGE) {
            @let machine = &worker.record.machine;
            tr {
                td { (Text(&machine.name)) }
                td { span.badge.running[worker.state() == WorkerState::Active] { (worker.state()) } " " (Text(worker.why())) }
                td { (machine.platforms.iter().join(", ")) }
                @let counts = [machine.slots.into(), worker.leased_runs.into(), worker.tally.runs(), worker.tally.failures(), worker.tally.host_faults];
                @for (name, count) in WORKERS[3..].iter().zip(counts) { td.number data-name=(name) { (count) } }
                td.long { (Text(machine.summary())) }
                td { (Text(machine.labels.join(" "))) }
            }
        }
    };
    let body = html! {
        h1 { "Workers" }
        (figures(&[
            ("Active", format!("{} of {}", active().count(), workers.len())),
            ("Slots", active().map(|it| u64::from(it.record.machine.slots)).sum::<u64>().to_string()),
            ("Memory", ByteSize(active().map(|it| it.record.machine.memory_bytes).fold(0, u64::saturating_add)).to_string()),
        ]))
        (table("Workers", &WORKERS, rows))
        (pager("Workers", from, PER_PAGE, workers.len(), |from| format!("/workers?from={from}")))
        p.faint { "Runs are counted from the coordinator's start." }
    };
    Page { title: "Workers".to_owned(), section: "/workers", is_live: true, body }
}
