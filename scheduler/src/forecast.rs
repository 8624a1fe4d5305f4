//! Estimates how long a campaign will take once it has its workers.

use std::time::Duration;

use crate::Now;
use crate::campaign::LiveCampaign;

/// How fast a campaign's results have come while it was not waiting. Unlike the lengths of its runs, this
/// takes in what lies between runs, and the slots that other campaigns take.
#[derive(Default)]
pub struct Pace {
    /// When it was last looked at, and its runs then.
    last: Option<(Now, u64)>,
    /// What comes before the first result, such as fetching a JDK, is no guide to the rest.
    has_result: bool,
    runs: u64,
    /// Up to the last result.
    time: Duration,
    time_since_result: Duration,
}

impl Pace {
    /// `was_waiting` is of the time since the last call.
    pub fn note(&mut self, now: Now, runs: u64, was_waiting: bool) {
        let Some((then, runs_then)) = self.last.replace((now, runs)) else { return };
        let new_runs = runs.saturating_sub(runs_then);
        if self.has_result && (new_runs > 0 || !was_waiting) {
            self.time_since_result += now - then;
        }
        if self.has_result && new_runs > 0 {
            self.runs += new_runs;
            self.time += std::mem::take(&mut self.time_since_result);
        }
        self.has_result |= new_runs > 0;
    }

    fn seconds_for(&self, runs: u64) -> f64 {
        if self.runs == 0 { 0.0 } else { self.time.as_secs_f64() * runs as f64 / self.runs as f64 }
    }
}

/// `None` without a limit on runs, or before a run has shown how long they take.
pub fn time_for_runs(live: &LiveCampaign) -> Option<Duration> {
    let runs = live.campaign.progress.remaining?;
    let mean_millis = live.run_lengths.mean_millis()?;
    let queued_and_leased =
        live.queues.millis(mean_millis) + u128::from(live.leased) * u128::from(mean_millis);
    // A budget may pay for only a part of what is in the queues.
    let share = runs as f64 / live.remaining.iter().sum::<u64>().max(1) as f64;
    let slots = runs.min(live.fleet.slots.into()).max(1);
    let by_lengths = queued_and_leased as f64 / 1000.0 * share / slots as f64;
    // The pace alone is far too high just after many slots have finished their first runs together.
    Duration::try_from_secs_f64(by_lengths.max(live.pace.seconds_for(runs))).ok()
}

/// The sooner of `estimate` and the end of the campaign's `--duration`.
pub fn within_duration(live: &LiveCampaign, estimate: Option<Duration>) -> Option<Duration> {
    let allowed =
        live.campaign.settings.stop.duration.map(|limit| limit.saturating_sub(live.campaign.elapsed));
    estimate.into_iter().chain(allowed).min()
}
