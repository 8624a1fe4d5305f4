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
/// Rates that are less likely than the likeliest by this much on the log scale are left out, to save time.
const NEGLIGIBLE: f64 = 12.0;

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

/// Some rates, and their chance together with each first bad build. The last is for no bad build at all.
struct Hypothesis {
    rates: Rates,
    weights: Vec<f64>,
}

pub struct Posterior(Vec<Hypothesis>);

fn entropy(chance: f64) -> f64 {
    [chance, 1.0 - chance].iter().filter(|&&it| it > 0.0).map(|it| -it * it.ln()).sum()
}

/// The log of a sample's chance at this rate. A posterior needs thousands, so the logs are taken once.
fn log_likelihood_at(rate: f64) -> impl Fn(Sample) -> f64 {
    // A finite stand-in for the log of 0 gives 0 when nothing has failed.
    let (failure, pass) = (rate.ln().max(-1e6), (-rate).ln_1p());
    move |sample| sample.failures as f64 * failure + sample.passes() as f64 * pass
}

impl Posterior {
    pub fn of(prior: &Prior, builds: &[Sample]) -> Self {
        let all = builds.iter().copied().sum::<Sample>();
        let mut before = vec![Sample::default()];
        builds.iter().for_each(|&build| before.push(before[before.len() - 1] + build));
        let mut hypotheses = Vec::new();
        for &(rates, log_prior) in &prior.0 {
            let (good, bad) = (log_likelihood_at(rates.good), log_likelihood_at(rates.bad));
            let mut weights: Vec<f64> =
                before.iter().map(|&before| log_prior + good(before) + bad(all - before)).collect();
            // Builds that all fail alike are all bad.
            if rates.good > 0.0 {
                weights[builds.len()] = f64::NEG_INFINITY;
            }
            let most = weights.iter().copied().fold(f64::MIN, f64::max);
            hypotheses.push((Hypothesis { rates, weights }, most));
        }
        let most = hypotheses.iter().map(|(_, most)| *most).fold(f64::MIN, f64::max);
        let likely = hypotheses.into_iter().filter(|(_, own)| *own >= most - NEGLIGIBLE);
        let mut posterior = Self(likely.map(|(hypothesis, _)| hypothesis).collect());
        posterior.change_weights(|log| (log - most).exp());
        posterior.normalize();
        posterior
    }

    fn change_weights(&mut self, change: impl Fn(f64) -> f64) {
        for hypothesis in &mut self.0 {
            hypothesis.weights.iter_mut().for_each(|weight| *weight = change(*weight));
        }
    }

    fn normalize(&mut self) {
        let total: f64 = self.0.iter().map(|it| it.weights.iter().sum::<f64>()).sum();
        self.change_weights(|weight| weight / total);
    }

    /// Takes in passes of a build, whether they are real or only expected.
    pub fn add_passes(&mut self, build: u32, passes: usize) {
        for Hypothesis { rates, weights } in &mut self.0 {
            let chance = |rate: f64| (1.0 - rate).powi(passes as i32).max(1e-9);
            let (if_bad, if_good) = weights.split_at_mut(build as usize + 1);
            let (bad, good) = (chance(rates.bad), chance(rates.good));
            if_bad.iter_mut().for_each(|weight| *weight *= bad);
            if_good.iter_mut().for_each(|weight| *weight *= good);
        }
        self.normalize();
    }

    /// For each first bad build, the sum of the hypotheses' weights, each multiplied by `factor` of its rates.
    fn sums(&self, factor: impl Fn(Rates) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.0[0].weights.len()];
        for Hypothesis { rates, weights } in &self.0 {
            let factor = factor(*rates);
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
        let (mut sum, mut chance) = (0.0, f64::MIN_POSITIVE);
        for Hypothesis { rates, weights } in &self.0 {
            let weight: f64 = weights[first_bad.clone()].iter().sum();
            (sum, chance) = (sum + weight * value(*rates), chance + weight);
        }
        sum / chance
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
