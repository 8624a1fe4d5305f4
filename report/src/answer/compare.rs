//! What `compare` has found, in words.

use itertools::Itertools;
use jtfarm_model::stats::{IntervalMethod, Ratio, Sample, percent};
use jtfarm_model::text::counted;
use jtfarm_model::{
    Clearance, Comparison, Report, SignatureComparison, TestComparison, TestVerdict, Verdict,
};

use super::{MOST_NAMED, Statement, rate, title};
use crate::naming::Naming;

pub fn statement(report: &Report, comparison: &Comparison) -> Statement {
    let Comparison { verdict, margin, a, b, ratio, signatures, tests, clearance } = comparison;
    let (of_a, of_b) = report.cells.split_at(report.cells.len() / 2);
    // With one test, its own line would only repeat those of the arms.
    let tests = if of_b.len() > 1 { &tests[..] } else { &[] };
    let in_b = Naming::of(of_b.iter().map(|cell| &cell.label));
    let name = |test: &TestComparison| in_b.name(&report.cells[test.cell.0 as usize].label);
    let worse = tests.iter().filter(|test| test.verdict == TestVerdict::BFailsMore).map(name).collect_vec();

    let firsts = [&of_a[0].label, &of_b[0].label];
    let naming = Naming::of(firsts.into_iter());
    let arm = |((name, label), sample): ((&str, _), &Sample)| {
        format!("{name}: {}  [{}]", rate(*sample, IntervalMethod::ConfidenceSequence), naming.setup(label))
    };
    let mut details =
        ["A", "B"].into_iter().zip(firsts).zip([a, b]).map(arm).chain(effect(*ratio)).collect_vec();
    let commonest = signatures.iter().sorted_by_key(|one| std::cmp::Reverse(one.a + one.b));
    details.extend(commonest.take(MOST_NAMED).map(|one| signature_line(report, one)));
    details.extend(tests.iter().take(MOST_NAMED).map(|test| test_line(test, &name(test))));
    if let Some(clearance) = clearance.as_ref().filter(|_| *verdict != Verdict::BFailsMore && a.trials > 0) {
        details.extend(clearance_lines(clearance, *margin));
    }
    Statement { headline: headline(comparison, &worse), details }
}

/// `worse` names the tests that fail more in B.
fn headline(
    Comparison { verdict, margin, a, b, ratio, clearance, .. }: &Comparison,
    worse: &[String],
) -> String {
    match verdict {
        Verdict::AFailsMore => "A fails more than B.".to_owned(),
        Verdict::BFailsMore => match worse {
            [test] => format!("B fails more than A in {test}."),
            [test, ..] => format!("B fails more than A in several tests, such as {test}."),
            [] if ratio.low > 1.0 => "B fails more than A.".to_owned(),
            [] => "One kind of failure is more frequent in B than in A.".to_owned(),
        },
        Verdict::NoDifference => format!("No difference: the rates are within {margin}× of each other."),
        Verdict::Undecided if a.trials == 0 => "Undecided: no test has run in both A and B.".to_owned(),
        Verdict::Undecided if a.failures + b.failures == 0 => "Undecided: neither has failed.".to_owned(),
        Verdict::Undecided => {
            let totals = match clearance.as_ref().map(|it| it.pooled) {
                Some(Verdict::AFailsMore) => "A has more failures in total",
                Some(Verdict::NoDifference) => "the totals are alike",
                _ => return "Undecided.".to_owned(),
            };
            format!("Undecided: {totals}, but a rarer failure could still be worse in B.")
        }
    }
}

fn times(ratio: f64) -> String {
    format!("{ratio:.*}", if ratio == 0.0 { 0 } else { (1.0 - ratio.log10().floor()).max(0.0) as usize })
}

fn effect(Ratio { estimate, low, high }: Ratio) -> Option<String> {
    match estimate.zip(high) {
        Some((0.0, high)) => Some(format!(
            "B has not failed, and its failure rate is at most {}× that of A (95% bound)",
            times(high)
        )),
        Some((estimate, high)) => Some(format!(
            "B fails {}× as often as A (95% interval {}–{}×)",
            times(estimate),
            times(low),
            times(high)
        )),
        // A lower bound that is printed as 1.0 or less says nothing of B.
        None => (low >= 1.05).then(|| format!("B fails at least {}× as often as A (95% bound)", times(low))),
    }
}

fn signature_line(report: &Report, one: &SignatureComparison) -> String {
    let remark = match one.verdict {
        Verdict::AFailsMore => ", more in A",
        Verdict::BFailsMore => ", more in B",
        _ if one.a == 0 => ", seen only in B",
        _ => "",
    };
    format!("{} in A and {} in B{remark}: {}", one.a, one.b, title(report, &one.signature))
}

fn test_line(TestComparison { a, b, verdict, worse_signatures, .. }: &TestComparison, name: &str) -> String {
    let remark = match verdict {
        TestVerdict::BFailsMore if worse_signatures.is_empty() => "more in B".to_owned(),
        TestVerdict::BFailsMore => format!("more of {} in B", worse_signatures.join(" and ")),
        TestVerdict::Incomplete => "not judged, since it has not got its runs".to_owned(),
        TestVerdict::Undecided => "undecided".to_owned(),
        TestVerdict::Cleared => "no worse in B".to_owned(),
        TestVerdict::NotCompared => "not compared".to_owned(),
    };
    let runs = counted(a.trials, "run");
    format!("{name}: {} in A and {} in B, of {runs} each; {remark}", a.failures, b.failures)
}

fn clearance_lines(clearance: &Clearance, margin: f64) -> Vec<String> {
    let Clearance { tolerance, compared, cleared, unseen_below, .. } = *clearance;
    let mut lines = vec![format!(
        "{cleared} of {} shown to be no worse in B, which means a failure rate under {margin}× A's plus {}%",
        counted(compared.into(), "test"),
        percent(tolerance)
    )];
    if unseen_below < 1.0 {
        lines.push(format!(
            "A failure that has not been seen could still happen in up to {}% of a test's runs in B",
            percent(unseen_below)
        ));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_failure_in_b_is_given_as_a_bound() {
        let said = effect(Ratio { estimate: Some(0.0), low: 0.0, high: Some(0.31) }).unwrap();
        assert_eq!(said, "B has not failed, and its failure rate is at most 0.31× that of A (95% bound)");
    }
}
