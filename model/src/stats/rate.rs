//! 95% intervals for a failure rate.

use serde::Serialize;
use statrs::function::beta::beta_reg;

use super::{Sample, boundary};

const ERROR: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub method: IntervalMethod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IntervalMethod {
    /// Exact, for a number of runs that was fixed beforehand.
    ClopperPearson,
    /// Robbins' beta-binomial mixture: wider, but it holds whenever and whyever the runs stop.
    ConfidenceSequence,
}

impl Rate {
    pub fn of(sample: Sample, method: IntervalMethod) -> Option<Self> {
        if sample.trials == 0 {
            return None;
        }
        let estimate = sample.estimate();
        let (failures, passes) = (sample.failures as f64, sample.passes() as f64);
        let floor = sample.log_mixture() + ERROR.ln();
        let plausible = |rate: f64| match method {
            IntervalMethod::ClopperPearson if rate < estimate => {
                beta_reg(failures, passes + 1.0, rate) > ERROR / 2.0
            }
            IntervalMethod::ClopperPearson => beta_reg(failures + 1.0, passes, rate) < 1.0 - ERROR / 2.0,
            IntervalMethod::ConfidenceSequence => sample.log_likelihood(rate) > floor,
        };
        let bound = |end: f64| if estimate == end { end } else { boundary(estimate, end, plausible) };
        Some(Self { estimate, low: bound(0.0), high: bound(1.0), method })
    }

    /// `0 of 300, below 1.2%` or `3 of 100, 3.0% (0.62–8.5%)`.
    pub fn describe(&self, sample: Sample) -> String {
        let Sample { failures, trials } = sample;
        if failures == 0 {
            format!("0 of {trials}, below {}%", percent(self.high))
        } else {
            let (estimate, low, high) = (percent(self.estimate), percent(self.low), percent(self.high));
            format!("{failures} of {trials}, {estimate}% ({low}–{high}%)")
        }
    }
}

/// Two significant digits, and more where those would round up to 100.
pub fn percent(rate: f64) -> String {
    let value = rate * 100.0;
    let decimals = match value {
        0.0 | 100.0 => 0.0,
        99.5.. => (-0.01 - (100.0 - value).log10()).ceil().max(1.0),
        _ => (1.0 - value.log10().floor()).max(0.0),
    };
    format!("{value:.*}", decimals as usize)
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn describe(failures: u64, trials: u64) -> String {
        let sample = Sample::new(failures, trials);
        Rate::of(sample, IntervalMethod::ClopperPearson).unwrap().describe(sample)
    }

    #[test]
    fn fixed_counts_have_the_textbook_intervals() {
        assert_eq!(describe(0, 300), "0 of 300, below 1.2%");
        assert_eq!(describe(3, 100), "3 of 100, 3.0% (0.62–8.5%)");
        assert_eq!(describe(16, 16), "16 of 16, 100% (79–100%)");
        assert_eq!(describe(999, 1000), "999 of 1000, 99.9% (99–99.997%)");
        assert_eq!(describe(3, 200_000), "3 of 200000, 0.0015% (0.00031–0.0044%)");
        assert_eq!(describe(0, 10_000_000), "0 of 10000000, below 0.000037%");
    }

    #[test]
    fn huge_samples_match_the_normal_limit() {
        let rate = Rate::of(Sample::new(5_000_000, 10_000_000), IntervalMethod::ClopperPearson).unwrap();
        assert!((rate.high - 0.500_31).abs() < 1e-5 && (rate.low - 0.499_69).abs() < 1e-5, "{rate:?}");
    }

    #[test]
    fn only_the_confidence_sequence_survives_constant_looking() {
        let misses = |method| {
            let mut random = SmallRng::seed_from_u64(1);
            let missed = (0..150).filter(|_| {
                let mut sample = Sample::default();
                (0..40).any(|_| {
                    sample =
                        sample + Sample::new((0..20).filter(|_| random.random_bool(0.2)).count() as u64, 20);
                    let rate = Rate::of(sample, method).unwrap();
                    !(rate.low..=rate.high).contains(&0.2)
                })
            });
            missed.count()
        };
        assert!(misses(IntervalMethod::ConfidenceSequence) <= 7);
        assert!(misses(IntervalMethod::ClopperPearson) > 15);
    }
}
