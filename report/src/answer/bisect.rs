//! What `bisect` has found, in words.

use itertools::Itertools;
use jtfarm_model::stats::{IntervalMethod, Sample, percent};
use jtfarm_model::{Bisection, Claim, Confirmation, Report};

use super::{MOST_NAMED, Statement, rate};

/// Builds that are less likely than this to be the first bad one are not named.
const UNLIKELY: f64 = 0.01;

pub fn statement(report: &Report, bisection: &Bisection) -> Statement {
    let Bisection { samples, is_final, confirmation, .. } = bisection;
    if samples.iter().all(|sample| sample.failures == 0) {
        return nothing_failed(report, samples);
    }
    let mut details = Vec::new();
    if !is_final || confirmation.is_none() {
        details.extend(likely_builds(report, bisection));
    }
    if let Some(Confirmation { older, newer, older_runs, newer_runs, .. }) = *confirmation {
        let runs = |build: u32, Sample { failures, trials }| {
            format!("{} failed {failures} of {trials}", name(report, build))
        };
        let state = if *is_final { "Confirmed with 95% confidence" } else { "Not yet confirmed" };
        details.push(format!(
            "{state} on fresh runs: {}, and {}",
            runs(older, older_runs),
            runs(newer, newer_runs)
        ));
    }
    if report.campaign.settings.aim.is_none() && report.signatures.len() > 1 {
        details
            .push("The failures have several causes, and all were counted; --match aims at one.".to_owned());
    }
    Statement { headline: headline(report, bisection), details }
}

fn name(report: &Report, build: u32) -> &str {
    &report.cells[build as usize].label.jdk
}

fn nothing_failed(report: &Report, samples: &[Sample]) -> Statement {
    let newest = samples.iter().rposition(|sample| sample.trials > 0);
    let runs = |build: usize| {
        let runs = rate(samples[build], IntervalMethod::ConfidenceSequence);
        format!("The newest that has run, {}: {runs}", name(report, build as u32))
    };
    let what = if report.campaign.settings.aim.is_some() { "failed in that way" } else { "failed" };
    Statement { headline: format!("No build has {what}."), details: newest.map(runs).into_iter().collect() }
}

/// An answer that was stored before answers were confirmed can be final without a confirmation, and can name
/// the first build.
fn headline(report: &Report, Bisection { first_bad, is_final, confirmation, .. }: &Bisection) -> String {
    let name = |build| name(report, build);
    match (*first_bad, *confirmation) {
        _ if !is_final => "The first bad build has not been found.".to_owned(),
        (Some(0), _) => format!("Already the first build, {}, is bad.", name(0)),
        (Some(build), _) => {
            format!("The first bad build is {}; the last good one is {}.", name(build), name(build - 1))
        }
        (None, Some(Confirmation { claim: Claim::NoRise, older, newer, .. })) => format!(
            "There is no first bad build: {} fails already, and {} less than twice as often. Try older builds.",
            name(older),
            name(newer)
        ),
        (None, Some(Confirmation { claim: Claim::Rise, older, newer, .. })) => format!(
            "{} is good and {} is bad, and the builds between them do not run.",
            name(older),
            name(newer)
        ),
        (None, None) => "The first bad build is next to builds that do not run.".to_owned(),
    }
}

fn likely_builds(report: &Report, Bisection { probabilities, is_final, .. }: &Bisection) -> Vec<String> {
    let likely = (0..).zip(probabilities).filter(|(_, chance)| **chance >= UNLIKELY);
    let line = |(build, &chance): (u32, &f64)| match build {
        _ if *is_final => format!("{}% that it is {}", percent(chance), name(report, build)),
        0 => format!("An estimated {}% that all builds fail alike", percent(chance)),
        _ => format!("An estimated {}% that it is {}", percent(chance), name(report, build)),
    };
    likely.sorted_by(|a, b| b.1.total_cmp(a.1)).take(MOST_NAMED).map(line).collect()
}
