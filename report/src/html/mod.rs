//! The dashboard's pages, and the report as one HTML file.
//!
//! maud escapes all markup. [`Text`] also spells out control characters, so use it for whatever comes
//! from tests and users.

mod answer;
mod campaign;
mod cell;
mod charts;
mod filter;
mod heat_map;
mod history;
mod lists;
mod page;
mod run;
mod signature;
mod sites;

use std::fmt::Display;

pub use campaign::{Chosen, MOST_ROWS, Neighbours, campaign, write_file};
pub use cell::{MOST_RUNS, cell};
pub use filter::Filter;
pub use history::history;
use jtfarm_model::stats::{IntervalMethod, Rate};
use jtfarm_model::text::printable_lines;
use jtfarm_model::{Campaign, CampaignId, CampaignState, RunId};
pub use lists::{campaigns, workers};
use maud::{Markup, Render, html};
pub use page::{Page, SCRIPT, STYLE};
pub use run::{Preview, run};
pub use signature::{MOST_EXAMPLES, signature};

use crate::status;

struct Text<T>(T);

impl<T: AsRef<str>> Render for Text<T> {
    fn render_to(&self, buffer: &mut String) {
        printable_lines(self.0.as_ref()).render_to(buffer);
    }
}

/// One of jtfarm's own messages, which put commands and names between backticks.
struct Message<T>(T);

impl<T: AsRef<str>> Render for Message<T> {
    fn render(&self) -> Markup {
        html! {
            @for (index, part) in self.0.as_ref().split('`').enumerate() {
                @if index % 2 == 1 { code { (Text(part)) } } @else { (Text(part)) }
            }
        }
    }
}

/// Where a page is shown. A file has nothing to link to.
#[derive(Clone, Copy, PartialEq)]
enum Site {
    Dashboard,
    File,
}

impl Site {
    fn link(self, address: String, content: impl Render) -> Markup {
        html! { @if self == Self::Dashboard { a href=(address) { (content) } } @else { span { (content) } } }
    }
}

fn campaign_address(id: CampaignId) -> String {
    format!("/campaigns/{id}")
}

fn cell_address(id: CampaignId, cell: impl Display) -> String {
    format!("/campaigns/{id}/cells/{cell}")
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn signature_address(id: CampaignId, signature: &str) -> String {
    format!("/campaigns/{id}/signatures/{}", encoded(signature))
}

fn run_address(id: RunId) -> String {
    format!("/runs/{id}")
}

fn history_address(test: &str) -> String {
    format!("/history?test={}", encoded(test))
}

/// A table that scrolls by itself, and by keyboard, where the screen is narrow.
fn table(name: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll.cards tabindex="0" role="region" aria-label=(name) {
            table { thead { tr { @for heading in headings { th scope="col" { (heading) } } } } tbody { (rows) } }
        }
    }
}

/// Those without a value are left out.
fn figures(figures: &[(&str, String)]) -> Markup {
    html! { dl.figures { @for (name, value) in figures.iter().filter(|it| !it.1.is_empty()) { div { dt { (name) } dd { (Text(value)) } } } } }
}

fn block(text: &str) -> Markup {
    html! { pre tabindex="0" { (Text(text)) } }
}

fn command(text: &str) -> Markup {
    html! { pre.command { (Text(text)) } }
}

fn state(campaign: &Campaign) -> Markup {
    let is_waiting = status::is_waiting(campaign);
    html! { span.badge.waiting[is_waiting].running[campaign.state == CampaignState::Running && !is_waiting] { (status::state(campaign)) } }
}

/// Says why the intervals are wider than those of a fixed number of runs, if any of them is.
fn interval_note(mut rates: impl Iterator<Item = Rate>) -> Markup {
    html! { @if rates.any(|rate| rate.method == IntervalMethod::ConfidenceSequence) { p.faint { (Message(crate::WIDER_INTERVALS)) } } }
}

fn trail(campaign: &Campaign) -> Markup {
    html! { p.faint { "Campaign " a href=(campaign_address(campaign.id)) { (Text(crate::campaign_name(campaign))) } } }
}

/// The start of the last part if `from` lies beyond it, as in a link to a list that has shrunk.
fn page_start(from: usize, size: usize, total: usize) -> usize {
    if from < total { from } else { total.saturating_sub(1) / size * size }
}

/// Links to the parts before and after `from`. `address` makes one for the part that starts at its argument.
fn pager(noun: &str, from: usize, size: usize, total: usize, address: impl Fn(usize) -> String) -> Markup {
    html! {
        @if total > size {
            p {
                (noun) " " (from + 1) " to " (total.min(from.saturating_add(size))) " of " (total) ". "
                @if from > 0 { a href=(address(from.saturating_sub(size))) { "Previous" } " " }
                @if from.saturating_add(size) < total { a href=(address(from + size)) { "Next" } }
            }
        }
    }
}
