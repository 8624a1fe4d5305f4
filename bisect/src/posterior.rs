//! How likely each build is to be the first bad one, by Bayes' rule over the rates that builds may have.

use std::ops::RangeInclusive;

use jtfarm_model::stats::Sample;

use crate::prior::{Prior, Rates};

/// The prior odds that all builds fail alike, against one of them being the first bad one.
pub(crate) const ALL_ALIKE_ODDS: f64 = 0.1;
/// Rates that are less likely than the likeliest by this much on the log scale are left out, to save time.
const NEGLIGIBLE: f64 = 9.0;

/// One way to divide the builds that have run into good and bad ones.
pub(crate) struct Division {
    /// Its prior chance, times any factor that all divisions share.
    pub weight: f64,
    /// The runs of the builds that it takes for good.
    pub good: Sample,
    pub has_bad_build: bool,
}

/// Some rates, and their weight together with each division.
struct Hypothesis {
    rates: Rates,
    weights: Vec<f64>,
}

pub struct Posterior {
    hypotheses: Vec<Hypothesis>,
    /// The sum of all weights.
    total: f64,
}

pub(crate) fn entropy(chance: f64) -> f64 {
    [chance, 1.0 - chance].iter().filter(|&&it| it > 0.0).map(|it| -it * it.ln()).sum()
}

/// The logs of the chances of a failure and of a pass. The first is finite, so that no failures add 0.
fn log_chances(rate: f64) -> (f64, f64) {
    (rate.ln().max(-1e6), (-rate).ln_1p())
}

impl Posterior {
    /// For builds in a row. Each may be the first bad one, and one more division is for no bad build at all.
    pub fn of_list(prior: &Prior, builds: &[Sample]) -> Self {
        let (mut divisions, mut before) = (Vec::new(), Sample::default());
        for &build in builds {
            divisions.push(Division { weight: 1.0, good: before, has_bad_build: true });
            before = before + build;
        }
        divisions.push(Division { weight: 1.0, good: before, has_bad_build: false });
        divisions[0].weight = ALL_ALIKE_ODDS * builds.len() as f64;
        Self::of(prior, before, &divisions)
    }

    /// `all` is the runs of all builds together.
    pub(crate) fn of(prior: &Prior, all: Sample, divisions: &[Division]) -> Self {
        let log_weights: Vec<f64> = divisions.iter().map(|division| division.weight.ln()).collect();
        let mut in_logs = Vec::new();
        for &(rates, log_prior) in &prior.0 {
            let (good, bad) = (log_chances(rates.good), log_chances(rates.bad));
            let if_all_bad = log_prior + all.log_likelihood(rates.bad);
            let log_weight = |(division, own): (&Division, &f64)| {
                // Builds that all fail alike are all bad.
                if rates.good > 0.0 && !division.has_bad_build {
                    return f64::NEG_INFINITY;
                }
                let (failures, passes) = (division.good.failures as f64, division.good.passes() as f64);
                if_all_bad + failures * (good.0 - bad.0) + passes * (good.1 - bad.1) + own
            };
            let weights: Vec<f64> = divisions.iter().zip(&log_weights).map(log_weight).collect();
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

    /// Takes in passes of a build of a list, whether they are real or only expected.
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

    /// For each division, the sum of its chances with all rates, each multiplied by `factor` of those.
    fn sums(&self, factor: impl Fn(Rates) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.hypotheses[0].weights.len()];
        for Hypothesis { rates, weights } in &self.hypotheses {
            let factor = factor(*rates) / self.total;
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight * factor);
        }
        sums
    }

    /// The chance of each division.
    pub fn chances(&self) -> Vec<f64> {
        self.sums(|_| 1.0)
    }

    /// The mean of `value`, given that the first bad build is one of these.
    pub fn mean_given(&self, first_bad: RangeInclusive<usize>, value: impl Fn(Rates) -> f64) -> f64 {
        let sum = |sums: Vec<f64>| sums[first_bad.clone()].iter().sum::<f64>();
        sum(self.sums(value)) / sum(self.chances()).max(f64::MIN_POSITIVE)
    }

    /// How often a bad build is expected to fail.
    pub(crate) fn bad_rate(&self) -> f64 {
        self.sums(|rates| rates.bad).iter().sum()
    }

    /// What each division adds to the chance of a failure and to its noise, in a good and in a bad build.
    fn shares(&self) -> [Vec<(f64, f64)>; 2] {
        let chances = self.chances();
        let shares = |rate: fn(Rates) -> f64| {
            let with_noise = |(fails, &chance): (f64, &f64)| {
                (fails, chance * entropy(fails / chance.max(f64::MIN_POSITIVE)))
            };
            self.sums(rate).into_iter().zip(&chances).map(with_noise).collect()
        };
        [shares(|rates| rates.good), shares(|rates| rates.bad)]
    }

    /// For each build of a list, the mutual information between one run's result and which division is right.
    pub fn information_in_list(&self) -> Vec<f64> {
        let [in_good, in_bad] = self.shares();
        let (mut fails, mut noise) = in_good.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let next = |(good, bad): (&(f64, f64), &(f64, f64))| {
            (fails, noise) = (fails + bad.0 - good.0, noise + bad.1 - good.1);
            entropy(fails) - noise
        };
        in_good.iter().zip(&in_bad).take(in_good.len() - 1).map(next).collect()
    }

    /// The same for builds in any order. `is_bad` takes the indexes of a division and a build.
    pub(crate) fn information(&self, builds: usize, is_bad: impl Fn(usize, usize) -> bool) -> Vec<f64> {
        let [in_good, in_bad] = self.shares();
        let of_build = |build| {
            let share = |division| if is_bad(division, build) { in_bad[division] } else { in_good[division] };
            let (fails, noise) =
                (0..in_good.len()).map(share).fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
            entropy(fails) - noise
        };
        (0..builds).map(of_build).collect()
    }
}
