//! How often the search is right in 1,000 commits, and how long it takes beside `git bisect run`.
//!
//! `JTFARM_TRIALS` sets the number of trials, and `--nocapture` shows the figures.

use crate::*;

const COMMITS: usize = 1000;

/// Returns its time as a share of git's, when git's script is as often right and checks the ends too.
fn measure(rates @ [good, bad]: [f64; 2], costs: Costs) -> f64 {
    let trials = std::env::var("JTFARM_TRIALS").map_or(40_u64, |count| count.parse().unwrap());
    let (mut right, mut seconds, mut builds, mut abandoned) = (0, 0.0, 0, 0);
    for seed in 0..trials {
        // The step is coprime to the number of places, so that few trials still spread over all of them.
        let first = 1 + seed as usize * 617 % COMMITS;
        let rate = |commit, _| Some(if commit >= first { bad } else { good });
        let outcome = simulate(regression(&line(COMMITS + 1)), costs, seed, rate);
        right += u64::from(outcome.suspects() == [first]);
        seconds += outcome.seconds / trials as f64;
        (builds, abandoned) = (builds + outcome.built.len(), abandoned + outcome.abandoned);
    }
    // Even if none was wrong, the trials do not show that none ever is.
    let share = right.min(trials - 1) as f64 / trials as f64;
    let git = git_bisect::fastest(COMMITS, rates, costs, share);
    let at_95 = git_bisect::fastest(COMMITS, rates, costs, 0.95);
    let ratio = seconds / (git.seconds + git.seconds_for_ends);
    println!(
        "{good} then {bad}, {} slots: right in {right} of {trials}, {:.0} min, {:.1} builds and {:.1} abandoned; \
         git with {} of {}: {ratio:.2} with the ends and {:.2} without; git at 95%: {:.2} and {:.2}",
        costs.slots,
        seconds / 60.0,
        builds as f64 / trials as f64,
        f64::from(abandoned) / trials as f64,
        git.failures,
        git.repeats,
        seconds / git.seconds,
        seconds / (at_95.seconds + at_95.seconds_for_ends),
        seconds / at_95.seconds,
    );
    assert!(right as f64 >= 0.95 * trials as f64, "{good} then {bad}: right in {right} of {trials}");
    ratio
}

#[test]
fn a_rare_failure_is_found_sooner_than_by_git() {
    for rates in [[0.0, 0.02], [0.002, 0.02], [0.0, 0.1], [0.01, 0.1]] {
        assert!(measure(rates, COSTS) < 1.0, "{rates:?}");
    }
}

#[test]
fn a_common_failure_takes_about_as_long_as_its_builds() {
    for rates in [[0.0, 0.5], [0.05, 0.5]] {
        assert!(measure(rates, COSTS) < 1.05, "{rates:?}");
    }
}

#[test]
fn good_commits_may_fail_a_third_as_often() {
    assert!(measure([0.5 / 3.0, 0.5], COSTS) < 1.0);
}
