//! A cell's runs over time, as SVG.

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use jtfarm_model::stats::Sample;
use jtfarm_model::{CampaignId, Outcome, RunRecord};
use maud::{Markup, html};

use super::run_address;

const LEFT: f64 = 84.0;
const RIGHT: f64 = 742.0;
const TOP: f64 = 26.0;
const BARS: usize = 40;

/// Maps the times at which runs ended to the width of a chart.
struct Times(u64, u64);

impl Times {
    fn of(runs: &[RunRecord]) -> Self {
        let (first, last) =
            runs.iter().map(|run| run.ended_millis).minmax().into_option().unwrap_or_default();
        Self(first, last.max(first + 1))
    }

    fn share(&self, run: &RunRecord) -> f64 {
        (run.ended_millis - self.0) as f64 / (self.1 - self.0) as f64
    }

    fn frame(&self, name: &str, bottom: f64, content: Markup) -> Markup {
        let time = |millis| crate::timestamp(SystemTime::UNIX_EPOCH + Duration::from_millis(millis));
        html! {
            div.scroll tabindex="0" role="region" aria-label=(name) {
                svg viewBox={ "0 0 760 " (bottom + 28.0) } {
                    (content)
                    text x=(LEFT) y=(bottom + 20.0) { (time(self.0)) }
                    text x=(RIGHT) y=(bottom + 20.0) text-anchor="end" { (time(self.1)) }
                }
            }
        }
    }
}

fn level(y: f64, label: &str) -> Markup {
    html! { line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {} text x=(LEFT - 10.0) y=(y + 4.0) text-anchor="end" { (label) } }
}

/// A run's own length takes in compiling and jtreg's timeout handler, so one that timed out is put at the
/// longest timeout that it can have reached.
fn length(run: &RunRecord, timeouts: &[Duration]) -> Duration {
    let measured = Duration::from_millis(run.millis.into());
    let reached = timeouts.iter().rfind(|&&timeout| run.outcome == Outcome::TimedOut && timeout <= measured);
    reached.copied().unwrap_or(measured)
}

/// On a log scale, since a test's limit is often a thousand times its length.
pub fn durations(campaign: CampaignId, runs: &[RunRecord], timeouts: &[Duration]) -> Markup {
    const BOTTOM: f64 = 210.0;
    let (times, log) = (Times::of(runs), |time: Duration| time.as_secs_f64().max(0.001).log10());
    let logs = runs.iter().map(|run| length(run, timeouts)).chain(timeouts.iter().copied()).map(log);
    let (low, high) = logs.minmax().into_option().unwrap_or_default();
    let (low, high) = (low.floor(), (high + 0.15).max(low.floor() + 1.0));
    let y = |log: f64| (BOTTOM - (log - low) / (high - low) * (BOTTOM - TOP)).round();
    let place =
        |run: &RunRecord| ((LEFT + times.share(run) * (RIGHT - LEFT)).round(), y(log(length(run, timeouts))));
    let (failed, others): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.outcome.is_failure());
    times.frame("Durations", BOTTOM, html! {
        @for power in low as i32..=high as i32 { (level(y(power.into()), &format!("{} s", 10_f64.powi(power)))) }
        @for &timeout in timeouts {
            @let y = y(log(timeout));
            line.limit x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
            text x=(RIGHT) y=(y - 9.0) text-anchor="end" { "timeout, " (crate::duration(timeout)) }
        }
        @for (x, y) in others.into_iter().map(place) { circle.passed cx=(x) cy=(y) r="3" {} }
        @for run in failed {
            @let (x, y) = place(run);
            // The table below has the same links, for the keyboard.
            a href=(run_address(run.run.id(campaign))) tabindex="-1" {
                path.failed d={ "M" (x - 4.0) " " (y - 4.0) "l8 8m0 -8l-8 8" } { title { (run.outcome) } }
            }
        }
    })
}

pub fn failures(runs: &[RunRecord]) -> Markup {
    const BOTTOM: f64 = 110.0;
    let (times, mut bars) = (Times::of(runs), [Sample::default(); BARS]);
    for run in runs {
        bars[((times.share(run) * BARS as f64) as usize).min(BARS - 1)].count(run.outcome.is_failure());
    }
    let (most, width) =
        (bars.iter().map(|bar| bar.failures).max().unwrap_or(0).max(1), (RIGHT - LEFT) / BARS as f64);
    times.frame("Failures over time", BOTTOM, html! {
        (level(BOTTOM, "0")) (level(TOP, &most.to_string()))
        @for (index, bar) in bars.iter().enumerate().filter(|(_, bar)| bar.failures > 0) {
            @let height = (bar.failures as f64 / most as f64 * (BOTTOM - TOP)).round();
            rect.failed x=((LEFT + index as f64 * width + 3.0).round()) y=(BOTTOM - height) width=(width.floor() - 6.0) height=(height) {
                title { (bar.failures) " of " (bar.trials) " runs" }
            }
        }
    })
}
