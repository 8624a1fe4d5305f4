//! The farm's campaigns, and its workers.

use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_model::{Campaign, WorkerState, WorkerStatus};
use maud::{Markup, html};

use super::{Message, Page, Text, campaign_address, cell_address, figures, page_start, pager, state, table};
use crate::hints::CoordinatorOption;
use crate::{campaign_name, duration, status, timestamp};

const PER_PAGE: usize = 100;
/// A large worker's other tests are folded away.
const MOST_RUNNING: usize = 4;

pub fn campaigns(campaigns: &[Campaign], from: usize, coordinator: &CoordinatorOption) -> Page {
    let from = page_start(from, PER_PAGE, campaigns.len());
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
                    (Text(campaign.subject.rsplit('/').next().unwrap_or_default()))
                    @if let Some((answer, words)) = campaign.answer.as_ref().zip(status::answer(campaign)) { div { b { (answer.command()) } ": " (Text(words)) } }
                    @for wait in &progress.waits { div.sentence.waiting { (Message(status::describe_wait(wait))) } }
                }
                td { (timestamp(campaign.submitted)) }
                td.number { (duration(campaign.elapsed)) @if let Some(left) = status::time_left(campaign) { small.below { " " (left) " left" } } }
                td { (Text(&campaign.user)) }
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
    Page::new("Campaigns", "/", true, body)
}

/// Those that need attention come first.
pub fn workers(workers: &[WorkerStatus], from: usize) -> Page {
    let from = page_start(from, PER_PAGE, workers.len());
    let connected = || workers.iter().filter(|worker| worker.connected);
    let active = || workers.iter().filter(|worker| worker.state() == WorkerState::Active);
    let in_order =
        workers.iter().sorted_by_key(|it| matches!(it.state(), WorkerState::Active | WorkerState::Away));
    // A worker that is draining still has busy slots, but offers no free ones.
    let slots = connected().map(|it| {
        if it.state() == WorkerState::Active {
            it.record.machine.slots.max(it.busy_slots())
        } else {
            it.busy_slots()
        }
    });
    let busy: u64 = connected().map(|it| u64::from(it.busy_slots())).sum();
    let headings = [
        "Name",
        "Connection",
        "State",
        "Busy slots",
        "Running",
        "Last seen",
        "Runs",
        "Failures",
        "Host faults",
        "Machine",
    ];
    let body = html! {
        h1 { "Workers" }
        (figures(&[
            ("Connected", format!("{} of {}", connected().count(), workers.len())),
            ("Taking work", active().count().to_string()),
            ("Busy slots", format!("{busy} of {}", slots.map(u64::from).sum::<u64>())),
            ("Memory", ByteSize(active().map(|it| it.record.machine.memory_bytes).fold(0, u64::saturating_add)).to_string()),
        ]))
        @if workers.is_empty() { p { "No worker has joined yet." } } @else {
            (table("Workers", &headings, html! { @for it in in_order.skip(from).take(PER_PAGE) { (worker(it)) } }))
        }
        (pager("Workers", from, PER_PAGE, workers.len(), |from| format!("/workers?from={from}")))
        p.faint { "Workers say what they are running every five seconds. Runs are counted from the coordinator's start." }
    };
    Page::new("Workers", "/workers", true, body)
}

fn worker(worker: &WorkerStatus) -> Markup {
    let (machine, tally) = (&worker.record.machine, worker.tally);
    let mut tests = worker.running.iter().map(|it| {
        html! {
            div {
                a href=(cell_address(it.campaign, it.cell)) { (Text(status::running_test(it))) }
                " " small { "for " (Text(status::campaign_label(&it.campaign_name, it.campaign))) }
            }
        }
    });
    html! {
        tr {
            td { b { (Text(&machine.name)) } }
            td { span.badge.running[worker.connected].bad[!worker.connected] { (status::connection(worker)) } }
            td.wrap {
                @if let Some(state) = status::worker_state(worker) { span.badge.waiting[state != WorkerState::Active] { (state.to_string().replace('_', " ")) } }
                @if !worker.why().is_empty() { " " small { (Text(worker.why())) } }
            }
            td.number data-name="Busy slots" { (status::busy_slots(worker)) }
            td.long.narrow {
                @for test in tests.by_ref().take(MOST_RUNNING) { (test) }
                @if tests.len() > 0 { details { summary { (tests.len()) " more" } @for test in tests { (test) } } }
            }
            td data-name="Last seen" { (status::last_seen(worker).unwrap_or_default()) }
            @for (name, count) in [("Runs", tally.runs()), ("Failures", tally.failures()), ("Host faults", tally.host_faults)] { td.number data-name=(name) { (count) } }
            td.long.narrow {
                (machine.platforms.iter().join(", ")) @for label in &machine.labels { " " span.badge { (Text(label)) } }
                small.below { " " (Text(machine.summary())) }
            }
        }
    }
}
