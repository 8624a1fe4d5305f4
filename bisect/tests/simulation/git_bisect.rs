//! What `git bisect run` costs with a script that repeats the test, worked out exactly.
//!
//! The script is the best of its kind: it knows the true rates, calls a commit bad at some number of failures,
//! and stops repeating as soon as its verdict is settled.

use jtfarm_bisect::Costs;

#[derive(Clone, Copy)]
pub struct Script {
    pub repeats: usize,
    pub failures: usize,
    /// The chance that it names the right commit.
    pub right: f64,
    /// Without the ends, which git takes on trust.
    pub seconds: f64,
    pub seconds_for_ends: f64,
}

/// The fastest script that is right at least this often.
pub fn fastest(commits: usize, [good, bad]: [f64; 2], costs: Costs, right: f64) -> Script {
    let with_failures = |failures| {
        let script = |repeats| script(commits, [good, bad], costs, repeats, failures);
        // More repeats catch more bad commits, until they catch good ones too.
        let [fewest, most] = [1.0, 12.0].map(|factor| (factor * failures as f64 / bad) as usize);
        let counts = std::iter::successors(Some(fewest), |&it| Some(it + 1 + it / 200));
        let mut scripts = counts.take_while(|&it| it <= most).map(script);
        let mut best = 0.0;
        let mut is_past_best = |script: &Script| script.right < std::mem::replace(&mut best, script.right);
        scripts.find(|it| it.right >= right || is_past_best(it)).filter(|it| it.right >= right)
    };
    (1..100).find_map(with_failures).expect("some script is right that often")
}

fn script(commits: usize, rates: [f64; 2], costs: Costs, repeats: usize, failures: usize) -> Script {
    let [(good_fails, good_runs), (bad_fails, bad_runs)] = rates.map(|it| verdict(it, repeats, failures));
    // Each step meets a good or a bad commit with the same chance.
    let steps = (commits as f64).log2();
    let seconds_for_ends = 2.0 * costs.build + (good_runs + bad_runs) * costs.run;
    let right = ((1.0 - good_fails + bad_fails) / 2.0).powf(steps);
    Script { repeats, failures, right, seconds: steps * seconds_for_ends / 2.0, seconds_for_ends }
}

/// The chance that a commit is called bad, and the mean number of runs that the verdict takes.
fn verdict(rate: f64, repeats: usize, failures: usize) -> (f64, f64) {
    // The chance of being undecided with each number of failures.
    let mut open = vec![0.0; failures];
    let (mut called_bad, mut runs) = (0.0, 0.0);
    open[0] = 1.0;
    for left in (0..repeats).rev() {
        runs += open.iter().sum::<f64>();
        called_bad += open[failures - 1] * rate;
        for seen in (0..failures).rev() {
            let chance = open[seen] * (1.0 - rate) + if seen > 0 { open[seen - 1] * rate } else { 0.0 };
            open[seen] = if seen + left >= failures { chance } else { 0.0 };
        }
    }
    (called_bad, runs)
}

#[test]
fn a_verdict_is_worked_out_rightly() {
    assert_eq!(verdict(0.5, 2, 1), (0.75, 1.5));
    assert_eq!(verdict(0.5, 3, 2), (0.5, 2.5));
    assert_eq!(verdict(0.0, 10, 1), (0.0, 10.0));
}
