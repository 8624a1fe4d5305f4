//! Simulates pairs of campaigns under each stop rule, and counts how often a change is claimed.
//!
//! `cargo test --release --test report error_rates -- --ignored --nocapture` prints the figures in the manual.

use std::collections::VecDeque;

use itertools::Itertools;
use jtfarm_model::stats::{Sample, log_evidence_of_difference, side_of};
use jtfarm_model::{Conclusion, Report};
use jtfarm_report::gate::conclusion;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::changes;
use crate::gate::gated;

#[derive(Clone, Copy, Debug)]
enum Rule {
    Fixed,
    /// Runs that have started when the limit is reached still count, and `slots` of them run at once.
    MaxFailures {
        limit: u64,
        slots: usize,
    },
    /// With the baseline's mean rate as the bound.
    UntilBelow,
    /// Up to four times as many runs, for as long as the cell does not yet look worse than in the baseline.
    Extend,
}

const RULES: [Rule; 6] = [
    Rule::Fixed,
    Rule::MaxFailures { limit: 1, slots: 1 },
    Rule::MaxFailures { limit: 5, slots: 1 },
    Rule::MaxFailures { limit: 5, slots: 8 },
    Rule::UntilBelow,
    Rule::Extend,
];

struct Suite {
    name: &'static str,
    runs: u64,
    /// Each test's failure rate in the baseline, and after a regression.
    rates: Vec<(f64, f64)>,
}

fn suites() -> [Suite; 4] {
    let flakes = (0..20).map(|test| 0.01 * f64::from(test + 1)).map(|rate| (rate, rate));
    [
        Suite { name: "1 test, 30 runs, 20% to 90%", runs: 30, rates: vec![(0.2, 0.9)] },
        Suite { name: "1 test, 300 runs, 1% to 20%", runs: 300, rates: vec![(0.01, 0.2)] },
        Suite {
            name: "20 flakes and a sound test, 50 runs, that one to 80%",
            runs: 50,
            rates: flakes.chain([(0.0, 0.8)]).collect(),
        },
        Suite { name: "200 tests, 3 runs, 0.2% to 5%", runs: 3, rates: vec![(0.002, 0.05); 200] },
    ]
}

impl Suite {
    fn bound(&self) -> f64 {
        self.rates.iter().map(|(before, _)| before).sum::<f64>() / self.rates.len() as f64
    }

    fn cell(&self, rule: Rule, rate: f64, baseline: Sample, random: &mut SmallRng) -> Sample {
        let (slots, most_runs) = match rule {
            Rule::MaxFailures { slots, .. } => (slots, self.runs),
            Rule::Extend => (1, 4 * self.runs),
            Rule::Fixed | Rule::UntilBelow => (1, self.runs),
        };
        let stops = |seen: Sample| match rule {
            Rule::Fixed => false,
            Rule::MaxFailures { limit, .. } => seen.failures >= limit,
            Rule::UntilBelow => side_of(seen, self.bound()).is_some(),
            Rule::Extend => {
                let is_worse = seen.estimate() > baseline.estimate();
                seen.trials >= self.runs && is_worse && log_evidence_of_difference(seen, baseline) > 3.0
            }
        };
        let (mut seen, mut running) = (Sample::default(), VecDeque::new());
        while seen.trials + (running.len() as u64) < most_runs && (seen.trials == 0 || !stops(seen)) {
            running.push_back(random.random_bool(rate));
            if running.len() == slots {
                seen.count(running.pop_front().unwrap());
            }
        }
        running.into_iter().for_each(|failed| seen.count(failed));
        seen
    }

    fn campaign(
        &self,
        rule: Rule,
        is_worse: bool,
        baseline: Option<&Report>,
        random: &mut SmallRng,
    ) -> Report {
        let names = (0..self.rates.len()).map(|test| format!("T{test}")).collect_vec();
        let rows = self.rates.iter().enumerate().map(|(test, &(before, after))| {
            let earlier = baseline.map(|report| report.cells[test].tally.into()).unwrap_or_default();
            let sample = self.cell(rule, if is_worse { after } else { before }, earlier, random);
            (&*names[test], "", "h", sample.failures, sample.trials)
        });
        let mut report = gated(&rows.collect_vec());
        let campaign = &mut report.campaign;
        match rule {
            Rule::Fixed => {}
            Rule::MaxFailures { limit, .. } => campaign.settings.stop.max_failures = Some(limit as u32),
            Rule::UntilBelow => campaign.settings.stop.until_below = Some(self.bound()),
            Rule::Extend => campaign.extended = true,
        }
        report
    }

    /// The shares of `pairs` in which any change is claimed, and in which the gate fails.
    fn simulate(&self, [earlier, later]: [Rule; 2], is_worse: bool, pairs: u32) -> (f64, f64) {
        let mut random = SmallRng::seed_from_u64(1);
        let (mut claims, mut failures) = (0, 0);
        for _ in 0..pairs {
            let before = self.campaign(earlier, false, None, &mut random);
            let now = self.campaign(later, is_worse, Some(&before), &mut random);
            let found = changes(&now, &[&before]);
            claims +=
                u32::from(!found.cells.is_empty() || found.signatures.iter().any(|it| it.beyond_chance));
            failures += u32::from(conclusion(&now, Some(&found)) == Conclusion::Failures);
        }
        (f64::from(claims) / f64::from(pairs), f64::from(failures) / f64::from(pairs))
    }
}

#[test]
fn without_a_change_none_is_claimed_under_any_stop_rule() {
    let [one_test, ..] = suites();
    for rule in RULES {
        for rules in [[Rule::Fixed, rule], [rule, rule]] {
            let (claims, _) = one_test.simulate(rules, false, 100);
            assert!(claims <= 0.05, "{rules:?}: {claims}");
        }
    }
}

#[test]
fn a_large_change_fails_the_gate_under_rules_that_stop_at_failures() {
    let [one_test, .., many_tests] = suites();
    for (suite, rule) in [(&one_test, RULES[3]), (&one_test, Rule::Extend), (&many_tests, RULES[1])] {
        let (_, failures) = suite.simulate([Rule::Fixed, rule], true, 20);
        assert!(failures >= 0.8, "{}, {rule:?}: {failures}", suite.name);
    }
}

#[test]
#[ignore = "it takes minutes"]
fn print_the_figures() {
    const PAIRS: u32 = 1000;
    println!(
        "suite | rule | false claims, worst over the baseline's rules | false gate failures | regressions caught"
    );
    for (suite, rule) in suites().iter().cartesian_product(RULES) {
        let baselines = [Rule::Fixed, rule];
        let unchanged = baselines.map(|earlier| suite.simulate([earlier, rule], false, PAIRS));
        let (claims, failures) = (unchanged[0].0.max(unchanged[1].0), unchanged[0].1.max(unchanged[1].1));
        let (_, caught) = suite.simulate([Rule::Fixed, rule], true, PAIRS);
        println!("{} | {rule:?} | {claims:.3} | {failures:.3} | {caught:.3}", suite.name);
        assert!(claims <= 0.05);
    }
}
