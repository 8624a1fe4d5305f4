use jtfarm_model::*;

use crate::{Behaviour, allowing_for_chance, ask, failure, trials};

/// The default of the command.
const BUDGET: u64 = 5000;

fn bisect(builds: u32, told: Option<f64>, seed: u64, rate: impl Fn(u32) -> Option<f64>) -> (Bisection, u64) {
    let behave = |cell: CellId, _: &Variation| -> Behaviour { Some(vec![(failure("x"), rate(cell.0)?)]) };
    match ask(&Question::Bisect(Bisect { rate: told }), builds, BUDGET, seed, &behave) {
        (Answer::Bisection(bisection), runs) => (bisection, runs),
        other => panic!("{other:?}"),
    }
}

/// The number of builds, the rate that is given, and the true rates of good and of bad builds.
type Case = (u32, Option<f64>, f64, f64);

/// Tries every place of the first bad build, and checks that at most 5% of the answers are wrong, that at most
/// `open` of them are missing, and that the mean cost is at most `runs`. Each allows for chance.
fn check((builds, told, good, bad): Case, trials: u64, open: f64, runs: f64) {
    let (mut wrong, mut unanswered, mut costs, mut squares) = (0, 0, 0, 0);
    for seed in 0..trials {
        // The step is coprime to the number of places, so that few trials still spread over all of them.
        let first = 1 + (seed * 101 % u64::from(builds - 1)) as u32;
        let (bisection, cost) =
            bisect(builds, told, seed, |build| Some(if build >= first { bad } else { good }));
        wrong += u64::from(bisection.is_final && bisection.first_bad != (bad > good).then_some(first));
        unanswered += u64::from(!bisection.is_final);
        (costs, squares) = (costs + cost, squares + cost * cost);
    }
    let [wrong, unanswered, mean, square] =
        [wrong, unanswered, costs, squares].map(|sum| sum as f64 / trials as f64);
    let deviation = ((square - mean * mean) / trials as f64).sqrt();
    let figures = format!(
        "bisect, {builds} builds, {good:.3} then {bad}, told {told:?}: of {trials}, {wrong:.4} wrong and {unanswered:.4} open, \
         mean {mean:.0} ± {deviation:.0} runs"
    );
    println!("{figures}");
    assert!(wrong <= allowing_for_chance(0.05, trials), "{figures}");
    assert!(unanswered <= allowing_for_chance(open, trials) && mean - 3.0 * deviation <= runs, "{figures}");
}

#[test]
fn the_right_rate_saves_runs() {
    check((64, Some(0.05), 0.0, 0.05), trials(20), 0.0, 460.0);
    check((64, None, 0.0, 0.05), trials(10), 0.0, 560.0);
    check((64, None, 0.0, 0.5), trials(60), 0.0, 55.0);
    check((8, Some(0.05), 0.0, 0.05), trials(30), 0.0, 340.0);
}

#[test]
fn a_wrong_rate_only_costs_runs() {
    check((64, Some(0.5), 0.0, 0.05), trials(10), 0.0, 600.0);
    check((64, Some(0.005), 0.0, 0.05), trials(5), 0.01, 1300.0);
}

#[test]
fn good_builds_may_fail_too() {
    check((64, Some(0.05), 0.005, 0.05), trials(5), 0.01, 1000.0);
    check((8, Some(0.05), 0.05 / 3.0, 0.05), trials(20), 0.05, 2000.0);
    check((8, Some(0.05), 0.025, 0.05), trials(15), 0.4, 3700.0);
    check((64, Some(0.05), 0.1, 0.3), trials(20), 0.01, 550.0);
    check((64, None, 0.25, 0.5), trials(20), 0.01, 550.0);
}

#[test]
fn builds_that_all_fail_alike_have_no_first_bad_one() {
    check((8, Some(0.05), 0.05, 0.05), trials(20), 0.15, 2200.0);
    check((64, None, 0.3, 0.3), trials(20), 0.01, 350.0);
    check((64, None, 1.0, 1.0), 1, 0.0, 50.0);
    // With two builds, every claim of a rise that the search makes is a false one that must be caught.
    check((2, Some(0.2), 0.2, 0.2), trials(200), 0.01, 400.0);
}

#[test]
fn a_build_that_does_not_run_is_not_told_from_the_next() {
    let (bisection, _) =
        bisect(8, None, 1, |build| (build != 4).then_some(if build > 4 { 0.5 } else { 0.0 }));
    let Confirmation { claim, older, newer, .. } = bisection.confirmation.unwrap();
    assert!(bisection.is_final && bisection.first_bad.is_none());
    assert_eq!((claim, older, newer), (Claim::Rise, 3, 5));

    let (bisection, runs) = bisect(2, None, 1, |build| (build == 1).then_some(0.5));
    assert!(!bisection.is_final && runs < 100, "one build alone has nothing to be compared with: {runs}");
}

#[test]
fn passes_do_not_end_the_search_for_a_rare_bug() {
    let right = (0..10).filter(|&seed| {
        bisect(2, Some(0.5), seed, |build| Some(if build == 1 { 0.005 } else { 0.0 })).0.first_bad == Some(1)
    });
    assert!(right.count() >= 9);
    let (bisection, runs) = bisect(8, Some(0.1), 1, |_| Some(0.0));
    assert!(
        !bisection.is_final && bisection.confirmation.is_none() && runs >= BUDGET,
        "{bisection:?} {runs}"
    );
}
