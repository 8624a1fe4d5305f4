//! Comparisons in which one test or signature could hide another.

use jtfarm_model::*;
use jtfarm_scheduler::strategy::strategy;

use crate::{Behaviour, Coins, allowing_for_chance, ask, failure, quantile, trials};

/// A test's signatures, each with its rate in A and in B.
type Test<'a> = &'a [(&'a str, f64, f64)];

const QUESTION: Question = Question::Compare(Compare { margin: 2.0, tolerance: None });
const FLAKY: Test = &[("common", 0.5, 0.5)];
const FIXED: Test = &[("common", 0.5, 0.0)];
const CLEAN: Test = &[];

fn behaviour(tests: &[Test], cell: CellId) -> Behaviour {
    let (is_b, test) = (cell.0 as usize >= tests.len(), tests[cell.0 as usize % tests.len()]);
    Some(test.iter().map(|&(signature, a, b)| (failure(signature), if is_b { b } else { a })).collect())
}

/// The answers within the command's default budget, and their median cost.
fn compare(tests: &[Test], trials: u64) -> (Vec<Comparison>, u64) {
    let cells = 2 * tests.len() as u32;
    let once = |seed| match ask(&QUESTION, cells, 20_000, seed, &|cell, _| behaviour(tests, cell)) {
        (Answer::Comparison(comparison), runs) => (comparison, runs),
        other => panic!("{other:?}"),
    };
    let (answers, costs) = (0..trials).map(once).unzip();
    (answers, quantile(costs, 0.5))
}

fn share(answers: &[Comparison], holds: impl Fn(&Comparison) -> bool) -> f64 {
    answers.iter().filter(|answer| holds(answer)).count() as f64 / answers.len() as f64
}

fn clears_b(answer: &Comparison) -> bool {
    matches!(answer.verdict, Verdict::AFailsMore | Verdict::NoDifference)
}

/// The last test is the one that is worse in B. At least `named` of the answers must list it first.
fn check_worse(tests: &[Test], named: f64) {
    let trials = trials(30);
    let (answers, cost) = compare(tests, trials);
    let last = CellId(2 * tests.len() as u32 - 1);
    let is_blamed = |test: &TestComparison| test.verdict == TestVerdict::BFailsMore;
    let cleared = share(&answers, clears_b);
    let found = share(&answers, |it| {
        it.verdict == Verdict::BFailsMore && it.tests[0].cell == last && is_blamed(&it.tests[0])
    });
    let others = share(&answers, |it| it.tests.iter().any(|test| test.cell != last && is_blamed(test)));
    let figures = format!(
        "compare, {tests:?}: of {trials}, {cleared} clear B, {found} name the worse test and {others} another, \
         median {cost} runs"
    );
    println!("{figures}");
    assert!(cleared.max(others) <= allowing_for_chance(0.05, trials), "{figures}");
    assert!(1.0 - found <= allowing_for_chance(1.0 - named, trials), "{figures}");
}

#[test]
fn a_flaky_test_does_not_hide_a_rare_one() {
    check_worse(&[FLAKY, &[("rare", 0.0, 0.01)]], 0.9);
    check_worse(&[FLAKY, &[("common", 0.01, 0.05)]], 0.9);
}

#[test]
fn a_test_that_got_better_does_not_hide_one_that_got_worse() {
    check_worse(&[FIXED, &[("common", 0.0, 0.03)]], 0.9);
}

#[test]
fn a_common_signature_does_not_hide_a_rare_one() {
    check_worse(&[&[("common", 0.5, 0.5), ("rare", 0.0, 0.01)]], 0.9);
    // Neither the second test nor the signature is much worse in all.
    check_worse(&[FLAKY, &[("other", 0.5, 0.5), ("common", 0.0, 0.03)]], 0.9);
}

#[test]
fn many_tests_and_signatures_raise_no_more_false_alarms() {
    let rare: Test = &[("rare", 0.01, 0.01)];
    let mixed: Test = &[("common", 0.1, 0.1), ("other", 0.05, 0.05), ("rare", 0.01, 0.01)];
    let trials = trials(30);
    let (answers, cost) =
        compare(&[FLAKY, FLAKY, mixed, mixed, rare, rare, CLEAN, CLEAN, CLEAN, CLEAN], trials);
    let wrong = share(&answers, |it| {
        let mut verdicts = it.signatures.iter().map(|one| one.verdict).chain([it.verdict]);
        verdicts.any(|verdict| matches!(verdict, Verdict::AFailsMore | Verdict::BFailsMore))
    });
    let cleared = share(&answers, clears_b);
    println!(
        "compare, ten equal tests: of {trials}, {wrong} claim a difference and {cleared} clear B, median {cost} runs"
    );
    assert!(wrong <= allowing_for_chance(0.05, trials) && 1.0 - cleared <= allowing_for_chance(0.15, trials));
}

#[test]
fn a_test_that_never_fails_is_cleared_down_to_a_stated_bound() {
    let cases: [(&[Test], _, _); 3] = [
        (&[FLAKY, CLEAN], 0.0099..=0.01, 2000),
        // Beside a test that got better, the bound is that of the test with the fewest runs.
        (&[FIXED, CLEAN], 0.6..=0.65, 1100),
        (&[&[("x", 1.0, 0.0)]], 0.85..=0.87, 14),
    ];
    for (tests, bounds, most) in cases {
        let (answers, cost) = compare(tests, 1);
        let Some(Clearance { cleared, unseen_below, .. }) = answers[0].clearance else { panic!() };
        println!("compare, {tests:?}: {cost} runs, bound {unseen_below}");
        assert!(clears_b(&answers[0]) && cleared as usize == tests.len(), "{answers:?}");
        assert!(bounds.contains(&unseen_below) && cost <= most, "{unseen_below} {cost}");
    }
}

#[test]
fn a_test_that_should_have_run_in_b_keeps_b_from_being_cleared() {
    for (falls_short, verdict) in [(false, Verdict::AFailsMore), (true, Verdict::Undecided)] {
        let behave = |cell, _: &Variation| behaviour(&[FIXED, CLEAN], cell).filter(|_| cell != CellId(3));
        let (mut coins, mut strategy) =
            (Coins { falls_short, ..Coins::new(4, 1, &behave) }, strategy(&QUESTION, 4, false));
        let runs = coins.serve(&mut *strategy, 20_000, &|_, _| None);
        let Answer::Comparison(answer) = strategy.answer(&coins) else { panic!() };
        assert_eq!(
            (answer.verdict, answer.tests[0].verdict == TestVerdict::Incomplete),
            (verdict, falls_short)
        );
        assert!(runs < 300, "{runs}");
    }
}

#[test]
fn a_fix_of_the_failure_that_is_aimed_at_needs_no_search_for_others() {
    let behave = |cell, _: &Variation| behaviour(&[&[("x", 1.0, 0.0)]], cell);
    let (mut coins, mut strategy) = (Coins::new(2, 1, &behave), strategy(&QUESTION, 2, true));
    let runs = coins.serve(&mut *strategy, 20_000, &|_, _| None);
    assert!(matches!(
        strategy.answer(&coins),
        Answer::Comparison(Comparison { verdict: Verdict::AFailsMore, .. })
    ));
    assert_eq!(runs, 14);
}
