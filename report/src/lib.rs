//! What a campaign's results say, and the formats that say it.
//!
//! Everything here is a function of the model's report. Text from tests and users stays text in
//! every format.

pub mod answer;
pub mod baseline;
mod causes;
mod chance;
pub mod cost;
pub mod findings;
pub mod formats;
pub mod gate;
pub mod hints;
pub mod history;
pub mod html;
pub mod naming;
mod polluters;
pub mod recheck;
pub mod rerun;
pub mod status;
pub mod table;

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use jtfarm_model::stats::Sample;
use jtfarm_model::{Build, Campaign};

/// Goes with rates whose intervals are confidence sequences, since the same counts have a narrower one elsewhere.
pub const WIDER_INTERVALS: &str =
    "The number of runs was not fixed beforehand, so intervals are wider than those of a plain `-n N`.";

/// `nightly 3524fa79`, or only the id.
pub fn campaign_name(campaign: &Campaign) -> String {
    format!("{} {}", campaign.settings.name, campaign.id.short()).trim_start().to_owned()
}

fn build_in_full(build: &Build) -> String {
    let parts = [&build.version, &build.platform.to_string(), &build.debug_level, &build.jdk];
    parts.into_iter().filter(|part| !part.is_empty()).join(", ")
}

/// Orders cells by their failure rate, and then puts those that ran before those that did not.
fn severity(Sample { failures, trials }: Sample) -> (u64, bool) {
    ((failures << 30).div_ceil(trials.max(1)), trials > 0)
}

fn date(time: SystemTime) -> String {
    timestamp(time)[..10].to_owned()
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// `0.4s`, `12s`, `3m 12s` or `8h 5m`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}
