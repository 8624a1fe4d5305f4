use jtfarm_model::*;

use crate::{allowing_for_chance, ask, failure, quantile, trials};

type Arm<'a> = &'a [(&'a str, f64)];

fn compare(a: Arm, b: Arm, budget: u64, trials: u64) -> Vec<(Comparison, u64)> {
    let behave = |cell: CellId, _: &Variation| {
        Some([a, b][cell.0 as usize].iter().map(|&(signature, rate)| (failure(signature), rate)).collect())
    };
    let once = |seed| match ask(
        &Question::Compare(Compare { margin: 2.0, tolerance: None }),
        2,
        budget,
        seed,
        &behave,
    ) {
        (Answer::Comparison(comparison), runs) => (comparison, runs),
        other => panic!("{other:?}"),
    };
    (0..trials).map(once).collect()
}

fn share(results: &[(Comparison, u64)], holds: impl Fn(&Comparison) -> bool) -> f64 {
    results.iter().filter(|(comparison, _)| holds(comparison)).count() as f64 / results.len() as f64
}

fn cost(results: &[(Comparison, u64)], share: f64) -> u64 {
    quantile(results.iter().map(|(_, runs)| *runs).collect(), share)
}

#[test]
fn equal_rates_are_rarely_called_different() {
    for rate in [0.0002, 0.01, 0.1, 0.5] {
        let trials = trials(100) / if rate < 0.001 { 10 } else { 1 };
        let arm = [("x", rate * 0.6), ("y", rate * 0.3), ("z", rate * 0.1)];
        let claims = |it: &Comparison| {
            let mut verdicts = it.signatures.iter().map(|one| one.verdict).chain([it.verdict]);
            verdicts.any(|verdict| matches!(verdict, Verdict::AFailsMore | Verdict::BFailsMore))
        };
        let wrong = share(&compare(&arm, &arm, u64::MAX, trials), claims);
        println!("compare, both {rate}: a difference is claimed in {wrong} of {trials}");
        assert!(wrong <= allowing_for_chance(0.05, trials), "{wrong} at {rate}");
    }
}

#[test]
fn real_differences_are_cheap() {
    for (a, b, most) in [(0.1, 0.01, 220), (0.01, 0.0, 1700), (0.0002, 0.0, 85_000)] {
        let results =
            compare(&[("x", a)], &[("x", b)], u64::MAX, trials(200) / if a < 0.001 { 10 } else { 1 });
        let (right, median) = (share(&results, |it| it.verdict == Verdict::AFailsMore), cost(&results, 0.5));
        println!("compare, {a} against {b}: right in {right}, median {median} runs");
        assert!(right >= 0.99 && median <= most, "{right} {median}");
    }
}

#[test]
fn no_difference_is_rarely_wrong_and_can_be_reached() {
    let is_same = |it: &Comparison| it.verdict == Verdict::NoDifference;
    for (a, b) in [(0.1, 0.2), (0.02, 0.01), (0.8, 0.4)] {
        let results = compare(&[("x", a)], &[("x", b)], u64::MAX, trials(100));
        let wrong = share(&results, is_same);
        let ratio = b / a;
        let missed =
            share(&results, |it| it.ratio.low > ratio || it.ratio.high.is_some_and(|high| high < ratio));
        println!("compare, {a} against {b}: no difference in {wrong}, the interval misses in {missed}");
        assert!(wrong <= 0.05 && missed <= allowing_for_chance(0.04, trials(100)));
    }
    let results = compare(&[("x", 0.1)], &[("x", 0.1)], 3000, trials(100));
    let reached = share(&results, is_same);
    println!(
        "compare, both 0.1: no difference in {reached} within 3000 runs, median {}",
        cost(&results, 0.5)
    );
    assert!(reached >= 0.9);
}

#[test]
fn a_failure_that_is_swapped_for_another_is_seen() {
    let results = compare(&[("x", 0.1)], &[("y", 0.1)], u64::MAX, trials(100));
    let seen = share(&results, |it| it.verdict == Verdict::BFailsMore);
    println!("compare, one failure swapped for another: seen in {seen}, median {} runs", cost(&results, 0.5));
    assert!(seen >= 0.95);
}

#[test]
fn arms_that_never_fail_stay_undecided() {
    let (comparison, runs) = &compare(&[], &[], 500, 1)[0];
    assert_eq!((comparison.verdict, comparison.ratio.high, *runs), (Verdict::Undecided, None, 500));
}

#[test]
fn a_test_that_is_broken_in_both_arms_does_not_clear_the_others() {
    let behave = |cell: CellId, _: &Variation| {
        Some(vec![
            [(failure("broken"), 1.0), (failure("new"), if cell.0 == 3 { 0.05 } else { 0.0 })]
                [cell.0 as usize % 2]
                .clone(),
        ])
    };
    for seed in 0..20 {
        let (answer, _) =
            ask(&Question::Compare(Compare { margin: 2.0, tolerance: None }), 4, 20_000, seed, &behave);
        assert!(
            matches!(answer, Answer::Comparison(Comparison { verdict: Verdict::BFailsMore, .. })),
            "{answer:?}"
        );
    }
    assert_eq!(compare(&[("x", 1.0)], &[("x", 1.0)], 2000, 1)[0].0.verdict, Verdict::NoDifference);
}
