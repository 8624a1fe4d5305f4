//! How likely each build is to be the first bad one, by Bayes' rule over the rates that builds may have.
//!
//! This only chooses runs and bets. If its assumptions are wrong, an answer costs more runs and is as sure.

use std::ops::RangeInclusive;

use jtfarm_model::stats::Sample;

/// The rates that a bad build may have, evenly spread on a log scale.
const RATES: i32 = 28;
const RATE_STEP: f64 = std::f64::consts::FRAC_1_SQRT_2;
/// Even a rate of 100% is not taken to rule out a pass.
const HIGHEST_RATE: f64 = 0.98;
/// Each gets its rate to this power as its prior weight: what people bisect is seldom very rare.
const RATE_TILT: f64 = 0.8;
/// The prior chance that a guess at the rate is about right, and how far off its log then tends to be.
const GUESS_IS_RIGHT: f64 = 0.9;
const GUESS_SPREAD: f64 = 0.25;
/// How often good builds may fail, as a fraction of how often bad ones do, each with its prior chance.
const BACKGROUNDS: [(f64, f64); 4] = [(0.0, 0.7), (0.0625, 0.12), (0.25, 0.1), (0.5, 0.08)];
/// The prior odds that all builds fail alike, against one of them being the first bad one.
const ALL_ALIKE_ODDS: f64 = 0.1;
/// Rates that are less likely than the likeliest by this much on the log scale are left out, to save time.
const NEGLIGIBLE: f64 = 9.0;

/// How often good and bad builds fail.
#[derive(Clone, Copy)]
pub struct Rates {
    pub good: f64,
    pub bad: f64,
}

/// The rates that builds may have, each with the log of its prior chance.
pub struct Prior(Vec<(Rates, f64)>);

impl Prior {
    pub fn new(guess: Option<f64>) -> Self {
        let rates: Vec<f64> = (0..RATES).map(|step| HIGHEST_RATE * RATE_STEP.powi(step)).collect();
        let chances = |weight: &dyn Fn(f64) -> f64| -> Vec<f64> {
            let total: f64 = rates.iter().map(|&rate| weight(rate)).sum();
            rates.iter().map(|&rate| weight(rate) / total).collect()
        };
        let mut chances_of_rates = chances(&|rate| rate.powf(RATE_TILT));
        if let Some(guess) = guess.map(|guess| guess.max(rates[rates.len() - 1])) {
            let near = chances(&|rate| (-((rate / guess).ln() / GUESS_SPREAD).powi(2) / 2.0).exp());
            for (chance, near) in chances_of_rates.iter_mut().zip(near) {
                *chance += GUESS_IS_RIGHT * (near - *chance);
            }
        }
        let with_backgrounds = |(bad, chance): (f64, f64)| {
            BACKGROUNDS.map(|(fraction, share)| (Rates { good: bad * fraction, bad }, (chance * share).ln()))
        };
        Self(rates.into_iter().zip(chances_of_rates).flat_map(with_backgrounds).collect())
    }
}

/// Some rates, and their weight together with each first bad build. The last is for no bad build at all.
struct Hypothesis {
    rates: Rates,
    weights: Vec<f64>,
}

pub struct Posterior {
    hypotheses: Vec<Hypothesis>,
    /// The sum of all weights.
    total: f64,
}

fn entropy(chance: f64) -> f64 {
    [chance, 1.0 - chance].iter().filter(|&&it| it > 0.0).map(|it| -it * it.ln()).sum()
}

/// The logs of the chances of a failure and of a pass. The first is finite, so that no failures add 0.
fn log_chances(rate: f64) -> (f64, f64) {
    (rate.ln().max(-1e6), (-rate).ln_1p())
}

impl Posterior {
    pub fn of(prior: &Prior, builds: &[Sample]) -> Self {
        // The failures and passes of the builds before each.
        let mut before = vec![(0.0, 0.0)];
        let mut all = Sample::default();
        for &build in builds {
            all = all + build;
            before.push((all.failures as f64, all.passes() as f64));
        }
        let mut in_logs = Vec::new();
        for &(rates, log_prior) in &prior.0 {
            let (good, bad) = (log_chances(rates.good), log_chances(rates.bad));
            let if_all_bad = log_prior + all.log_likelihood(rates.bad);
            let log_weight = |(failures, passes): &(f64, f64)| {
                if_all_bad + failures * (good.0 - bad.0) + passes * (good.1 - bad.1)
            };
            let mut weights: Vec<f64> = before.iter().map(log_weight).collect();
            weights[0] += (ALL_ALIKE_ODDS * builds.len() as f64).ln();
            // Builds that all fail alike are all bad.
            if rates.good > 0.0 {
                weights[builds.len()] = f64::NEG_INFINITY;
            }
            let most = weights.iter().copied().fold(f64::MIN, f64::max);
            in_logs.push((Hypothesis { rates, weights }, most));
        }
        let most = in_logs.iter().map(|(_, most)| *most).fold(f64::MIN, f64::max);
        let mut posterior = Self { hypotheses: Vec::new(), total: 0.0 };
        for (mut hypothesis, _) in in_logs.into_iter().filter(|(_, own)| *own >= most - NEGLIGIBLE) {
            for weight in &mut hypothesis.weights {
                *weight = (*weight - most).exp();
                posterior.total += *weight;
            }
            posterior.hypotheses.push(hypothesis);
        }
        posterior
    }

    /// Takes in passes of a build, whether they are real or only expected.
    pub fn add_passes(&mut self, build: u32, passes: usize) {
        let mut total = 0.0;
        for Hypothesis { rates, weights } in &mut self.hypotheses {
            let (if_bad, if_good) = weights.split_at_mut(build as usize + 1);
            for (weights, rate) in [(if_bad, rates.bad), (if_good, rates.good)] {
                // Dividing by the old total keeps the weights from dwindling to zero.
                let factor = (1.0 - rate).powi(passes as i32).max(1e-9) / self.total;
                for weight in weights {
                    *weight *= factor;
                    total += *weight;
                }
            }
        }
        self.total = total;
    }

    /// For each first bad build, the sum of its chances with all rates, each multiplied by `factor` of those.
    fn sums(&self, factor: impl Fn(Rates) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.hypotheses[0].weights.len()];
        for Hypothesis { rates, weights } in &self.hypotheses {
            let factor = factor(*rates) / self.total;
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight * factor);
        }
        sums
    }

    /// For each build, the chance that it is the first bad one. The last is for no bad build at all.
    pub fn chances(&self) -> Vec<f64> {
        self.sums(|_| 1.0)
    }

    /// The mean of `value`, given that the first bad build is one of these.
    pub fn mean_given(&self, first_bad: RangeInclusive<usize>, value: impl Fn(Rates) -> f64) -> f64 {
        let sum = |sums: Vec<f64>| sums[first_bad.clone()].iter().sum::<f64>();
        sum(self.sums(value)) / sum(self.chances()).max(f64::MIN_POSITIVE)
    }

    /// For each build, the mutual information between one run's result and which build is the first bad one.
    pub fn information(&self) -> Vec<f64> {
        let chances = self.chances();
        // What each first bad build adds to the chance of a failure and to its noise, in a good and a bad build.
        let shares = |rate: fn(Rates) -> f64| -> Vec<(f64, f64)> {
            let with_noise = |(fails, &chance): (f64, &f64)| {
                (fails, chance * entropy(fails / chance.max(f64::MIN_POSITIVE)))
            };
            self.sums(rate).into_iter().zip(&chances).map(with_noise).collect()
        };
        let (in_good, in_bad) = (shares(|rates| rates.good), shares(|rates| rates.bad));
        let (mut fails, mut noise) = in_good.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let next = |(good, bad): (&(f64, f64), &(f64, f64))| {
            (fails, noise) = (fails + bad.0 - good.0, noise + bad.1 - good.1);
            entropy(fails) - noise
        };
        in_good.iter().zip(&in_bad).take(chances.len() - 1).map(next).collect()
    }
}
