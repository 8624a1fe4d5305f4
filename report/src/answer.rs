//! What `compare`, `bisect`, `hunt`, `minimize` and `--until-below` have found, in words.

use std::collections::BTreeMap;

use itertools::Itertools;
use jtfarm_jtreg::problem_list::platform_word;
use jtfarm_model::stats::{IntervalMethod, Rate, Ratio, Sample, percent};
use jtfarm_model::text::{counted, shorten};
use jtfarm_model::{
    Answer, Bisection, CampaignState, CellReport, Claim, Clearance, Comparison, Confirmation, NotRunKind,
    Platform, Report, Reproducer, Search, Side, SignatureReport, Stage, TestComparison, TestVerdict, Verdict,
};
use serde::Serialize;

use crate::naming::Naming;

/// Builds that are less likely than this to be the first bad one are not named.
const UNLIKELY: f64 = 0.01;
const MOST_NAMED: usize = 10;

/// The answer in one sentence, and lines that back it.
pub struct Statement {
    pub headline: String,
    pub details: Vec<String>,
}

pub fn statement(report: &Report) -> Option<Statement> {
    let mut statement = match &report.campaign.answer {
        None => {
            let settings = &report.campaign.settings;
            let of_list = settings.rechecks.as_ref().map(|list| rechecked(report, list));
            return of_list.or_else(|| settings.stop.until_below.map(|bound| bounds(report, bound)));
        }
        Some(Answer::Comparison(comparison)) => compared(report, comparison),
        Some(Answer::Bisection(bisection)) => bisected(report, bisection),
        Some(Answer::Hunt(search) | Answer::Minimize(search)) => searched(report, search),
    };
    if report.campaign.answer.as_ref().is_some_and(|answer| !answer.is_final()) {
        statement.details.extend(why_open(report));
    }
    Some(statement)
}

fn why_open(report: &Report) -> Option<String> {
    let campaign = &report.campaign;
    let runs = report.cells.iter().filter(|cell| cell.settled.is_none()).map(|cell| cell.tally.runs());
    let is_over = matches!(campaign.state, CampaignState::Finished | CampaignState::Incomplete);
    let id = campaign.id.short();
    (is_over && campaign.has_run_out(runs))
        .then(|| format!("The budget ran out first. `jtfarm extend {id}` gives it as much again."))
}

fn rate(sample: Sample, method: IntervalMethod) -> String {
    Rate::of(sample, method).map_or_else(|| "no runs".to_owned(), |rate| rate.describe(sample))
}

pub fn title(report: &Report, signature: &str) -> String {
    let is_it = |group: &&SignatureReport| group.key() == signature || group.ids().any(|id| id == signature);
    let group = report.signatures.iter().find(is_it).filter(|group| group.signature.title != signature);
    format!("{signature} {}", group.map(|group| shorten(&group.signature.title, 120)).unwrap_or_default())
        .trim_end()
        .to_owned()
}

fn times(ratio: f64) -> String {
    format!("{ratio:.*}", if ratio == 0.0 { 0 } else { (1.0 - ratio.log10().floor()).max(0.0) as usize })
}

fn effect(Ratio { estimate, low, high }: Ratio) -> Option<String> {
    match estimate.zip(high) {
        Some((estimate, high)) => Some(format!(
            "B fails {}× as often as A (95% interval {}–{}×)",
            times(estimate),
            times(low),
            times(high)
        )),
        None => (low > 0.0).then(|| format!("B fails at least {}× as often as A (95% bound)", times(low))),
    }
}

fn compared(report: &Report, comparison: &Comparison) -> Statement {
    let Comparison { verdict, margin, a, b, ratio, signatures, tests, clearance } = comparison;
    // With one test, its own line would only repeat those of the arms.
    let tests = if report.cells.len() > 2 { &tests[..] } else { &[] };
    let in_b = Naming::of(report.cells[report.cells.len() / 2..].iter().map(|cell| &cell.label));
    let name = |test: &TestComparison| in_b.name(&report.cells[test.cell.0 as usize].label);
    let worse = tests.iter().filter(|test| test.verdict == TestVerdict::BFailsMore).map(name).collect_vec();
    let headline = match verdict {
        Verdict::AFailsMore => "A fails more than B.".to_owned(),
        Verdict::BFailsMore => match &worse[..] {
            [test] => format!("B fails more than A in {test}."),
            [test, ..] => format!("B fails more than A in {test}, and not only there."),
            [] if ratio.low > 1.0 => "B fails more than A.".to_owned(),
            [] => "B fails more than A, in one way at least.".to_owned(),
        },
        Verdict::NoDifference => format!("No difference: the rates are within {margin}× of each other."),
        Verdict::Undecided if a.trials == 0 => "Undecided: no test has run in both arms.".to_owned(),
        Verdict::Undecided if a.failures + b.failures == 0 => "Undecided: neither has failed.".to_owned(),
        Verdict::Undecided => match clearance.as_ref().map(|it| it.pooled) {
            Some(Verdict::AFailsMore) => {
                "Undecided: A fails more in all, but B could still hide a rarer failure."
            }
            Some(Verdict::NoDifference) => {
                "Undecided: the totals are alike, but B could still hide a rarer failure."
            }
            _ => "Undecided.",
        }
        .to_owned(),
    };
    let firsts = [&report.cells[0].label, &report.cells[report.cells.len() / 2].label];
    let naming = Naming::of(firsts.into_iter());
    let arm = |((name, label), sample): ((&str, _), &Sample)| {
        format!("{name}: {}  [{}]", rate(*sample, IntervalMethod::ConfidenceSequence), naming.setup(label))
    };
    let mut details =
        ["A", "B"].into_iter().zip(firsts).zip([a, b]).map(arm).chain(effect(*ratio)).collect_vec();
    for one in signatures.iter().sorted_by_key(|one| std::cmp::Reverse(one.a + one.b)).take(MOST_NAMED) {
        let remark = match one.verdict {
            Verdict::AFailsMore => ", more in A",
            Verdict::BFailsMore => ", more in B",
            _ if one.a == 0 => ", seen only in B",
            _ => "",
        };
        details.push(format!("{} in A and {} in B{remark}: {}", one.a, one.b, title(report, &one.signature)));
    }
    details.extend(tests.iter().take(MOST_NAMED).map(|test| compared_test(test, &name(test))));
    if let Some(clearance) = clearance.as_ref().filter(|_| *verdict != Verdict::BFailsMore && a.trials > 0) {
        details.extend(cleared(clearance, *margin));
    }
    Statement { headline, details }
}

fn compared_test(
    TestComparison { a, b, verdict, worse_signatures, .. }: &TestComparison,
    name: &str,
) -> String {
    let remark = match verdict {
        TestVerdict::BFailsMore if worse_signatures.is_empty() => "more in B".to_owned(),
        TestVerdict::BFailsMore => format!("more of {} in B", worse_signatures.join(" and ")),
        TestVerdict::Incomplete => "cannot be cleared without its runs".to_owned(),
        TestVerdict::Undecided => "undecided".to_owned(),
        TestVerdict::Cleared => "cleared".to_owned(),
        TestVerdict::NotCompared => "left out".to_owned(),
    };
    format!("{name}: {} in A and {} in B of {}, {remark}", a.failures, b.failures, counted(a.trials, "pair"))
}

fn cleared(
    Clearance { tolerance, compared, cleared, unseen_below, .. }: &Clearance,
    margin: f64,
) -> Vec<String> {
    let mut lines = vec![format!(
        "Shown to fail less than {margin}× as often as in A, plus {}%: {cleared} of {}",
        percent(*tolerance),
        counted((*compared).into(), "test")
    )];
    if *unseen_below < 1.0 {
        lines.push(format!(
            "A failure that a test has shown in neither arm is below {}% in B",
            percent(*unseen_below)
        ));
    }
    lines
}

fn bisected(report: &Report, bisection: &Bisection) -> Statement {
    let Bisection { probabilities, samples, first_bad, is_final, confirmation } = bisection;
    let name = |build: usize| &report.cells[build].label.jdk;
    if samples.iter().all(|sample| sample.failures == 0) {
        let newest = samples.iter().rposition(|sample| sample.trials > 0);
        let runs = |build: usize| {
            let runs = rate(samples[build], IntervalMethod::ConfidenceSequence);
            format!("The newest that has run, {}: {runs}", name(build))
        };
        let what = if report.campaign.settings.aim.is_some() { "failed in that way" } else { "failed" };
        return Statement {
            headline: format!("No build has {what}."),
            details: newest.map(runs).into_iter().collect(),
        };
    }
    let confirmed = confirmation.filter(|_| *is_final);
    let headline = match (first_bad.map(|build| build as usize), confirmed) {
        (Some(0), _) => format!("Already the first build, {}, is bad.", name(0)),
        (Some(build), _) => {
            format!("The first bad build is {}; the last good one is {}.", name(build), name(build - 1))
        }
        (None, Some(Confirmation { claim: Claim::NoRise, older, newer, .. })) => format!(
            "There is no first bad build: {} fails already, and {} less than twice as often. Try older builds.",
            name(older as usize),
            name(newer as usize)
        ),
        (None, Some(Confirmation { claim: Claim::Rise, older, newer, .. })) => format!(
            "The first bad build comes after {} and is {} at the latest; those between them do not run.",
            name(older as usize),
            name(newer as usize)
        ),
        (None, None) if *is_final => "The first bad build is next to builds that do not run.".to_owned(),
        (None, None) => "The first bad build has not been found.".to_owned(),
    };
    let mut details = Vec::new();
    if confirmed.is_none() {
        let likely = probabilities.iter().enumerate().filter(|(_, chance)| **chance >= UNLIKELY);
        let likely = likely.sorted_by(|a, b| b.1.total_cmp(a.1)).take(MOST_NAMED);
        let caution = if *is_final { "" } else { "An unconfirmed estimate: " };
        details.extend(likely.map(|(build, chance)| match build {
            0 if !is_final => format!("{caution}{}% that all builds fail alike", percent(*chance)),
            _ => format!("{caution}{}% that it is {}", percent(*chance), name(build)),
        }));
    }
    if let Some(Confirmation { older, newer, older_runs, newer_runs, .. }) = confirmation {
        details.push(format!(
            "{} on fresh runs: {} failed {} of {}, and {} failed {} of {}",
            if *is_final { "Confirmed with 95% confidence" } else { "Not yet confirmed" },
            name(*older as usize),
            older_runs.failures,
            older_runs.trials,
            name(*newer as usize),
            newer_runs.failures,
            newer_runs.trials
        ));
    }
    if report.campaign.settings.aim.is_none() && report.signatures.len() > 1 {
        details
            .push("The failures have several causes, and all were counted; --match aims at one.".to_owned());
    }
    Statement { headline, details }
}

fn searched(report: &Report, Search { stage, reproducer, side_effects }: &Search) -> Statement {
    let aside = side_effects
        .iter()
        .map(|id| format!("Set aside, since a candidate causes it by itself: {}", title(report, id)));
    let Some(Reproducer { signature, variation, fresh, control, .. }) = reproducer else {
        return Statement { headline: "No reproducer has been found.".to_owned(), details: aside.collect() };
    };
    let is_unchanged = *variation == Default::default();
    let headline = match stage {
        _ if is_unchanged => "It fails with nothing added.".to_owned(),
        Stage::Shrinking => format!("The smallest reproducer so far is {variation}"),
        _ => format!("The smallest reproducer is {variation}"),
    };
    let method = if *stage == Stage::Done {
        IntervalMethod::ClopperPearson
    } else {
        IntervalMethod::ConfidenceSequence
    };
    let details = [
        Some(format!("Failure: {}", title(report, signature))),
        (fresh.trials > 0).then(|| format!("On fresh runs: {}", rate(*fresh, method))),
        (control.trials > 0).then(|| format!("Unchanged: {}", rate(*control, method))),
    ];
    Statement { headline, details: details.into_iter().flatten().chain(aside).collect() }
}

fn bounds(report: &Report, bound: f64) -> Statement {
    let count = |side| report.cells.iter().filter(|cell| cell.settled == Some(side)).count();
    let open = report.unsettled().count();
    let headline = format!(
        "{} shown to fail less often than {}%, {} more often, and {open} undecided.",
        counted(count(Side::Below) as u64, "cell"),
        percent(bound),
        count(Side::Above)
    );
    Statement { headline, details: why_open(report).filter(|_| open > 0).into_iter().collect() }
}

/// A problem list's entry whose test has not failed on a platform, with any build or flags.
#[derive(Serialize)]
pub struct Removable<'a> {
    test: &'a str,
    /// As a problem list writes it.
    platform: &'static str,
    runs: u64,
    /// The 95% bound on the failure rate, in the cell that has had the fewest runs.
    below: f64,
}

/// The cells of each listed test on each platform for which it is listed.
fn listed(report: &Report) -> BTreeMap<(&str, Platform), Vec<&CellReport>> {
    let is_listed =
        |cell: &&CellReport| cell.not_run.as_ref().is_none_or(|it| it.kind != NotRunKind::ProblemList);
    let cells = report.cells.iter().filter(is_listed);
    cells.into_group_map_by(|cell| (&*cell.label.test, cell.label.platform)).into_iter().collect()
}

pub fn removable(report: &Report) -> Vec<Removable<'_>> {
    let clean =
        listed(report).into_iter().filter(|(_, cells)| cells.iter().all(|cell| cell.tally.failures() == 0));
    let entries = clean.filter_map(|((test, platform), cells)| {
        // A cell that should have run, and has not, could hide the failure.
        let is_missing = |cell: &&CellReport| {
            cell.not_run.as_ref().map_or(cell.tally.runs() == 0, |it| it.kind.is_shortfall())
        };
        let below = cells
            .iter()
            .filter_map(|cell| Some(cell.rate?.high))
            .reduce(f64::max)
            .filter(|_| !cells.iter().any(is_missing))?;
        Some(Removable {
            test,
            platform: platform_word(platform),
            runs: cells.iter().map(|cell| cell.tally.trials()).sum(),
            below,
        })
    });
    entries.collect()
}

fn rechecked(report: &Report, list: &str) -> Statement {
    let (entries, removable) = (listed(report), removable(report));
    let failing = entries.values().filter(|cells| cells.iter().any(|cell| cell.tally.failures() > 0)).count();
    let headline = format!(
        "Of the tests in {list} that exist, by platform, {} could be taken off it, {failing} still fail, and {} could not be judged.",
        removable.len(),
        entries.len() - removable.len() - failing
    );
    let line = |it: &Removable| {
        format!("{} on {}: 0 of {}, below {}%", it.test, it.platform, it.runs, percent(it.below))
    };
    Statement { headline, details: removable.iter().map(line).collect() }
}

/// A few words for a progress line.
pub fn brief(answer: &Answer) -> String {
    match answer {
        Answer::Comparison(Comparison { a, b, .. }) => {
            format!("A {} and B {} of {}", a.failures, b.failures, counted(a.trials, "pair"))
        }
        Answer::Bisection(Bisection { confirmation: Some(confirmation), is_final, samples, .. }) => {
            let stage = if *is_final { "confirmed" } else { "confirming" };
            match confirmation.claim {
                Claim::Rise => format!("{stage} build {} of {}", confirmation.newer + 1, samples.len()),
                Claim::NoRise => format!("{stage} that all builds fail alike"),
            }
        }
        Answer::Bisection(Bisection { probabilities, .. }) => {
            let (build, chance) =
                (1..).zip(probabilities).max_by(|a, b| a.1.total_cmp(b.1)).unwrap_or((0, &0.0));
            format!("{}% that it is build {build} of {}", percent(*chance), probabilities.len())
        }
        Answer::Hunt(search) | Answer::Minimize(search) => match &search.reproducer {
            Some(reproducer) => {
                format!("{} {}", search.stage, shorten(&reproducer.variation.to_string(), 80))
            }
            None => search.stage.to_string(),
        },
    }
}
