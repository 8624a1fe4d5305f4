//! Sequential tests by betting. Each is the wealth of a gambler whose bets are fair or worse while a
//! hypothesis holds, so by Ville's inequality it then ever reaches `1 / error` with a chance of at
//! most `error`.

use std::f64::consts::FRAC_PI_2;

use serde::{Deserialize, Serialize};

use super::{Sample, boundary};
use crate::Side;

/// The chance of a wrong claim in each direction. Of 5%, this leaves 1% for single tests and signatures.
pub const PAIRED_ERROR: f64 = 0.02;
/// The chance of clearing a test that is worse than allowed. With [`PAIRED_ERROR`] for wrongly taking it to be
/// better, which loosens what is allowed, that makes 5%.
const CLEARING_ERROR: f64 = 0.03;
const BOUND_ERROR: f64 = 0.05;

/// The log of the mean wealth over bets that are spread evenly on 0 to 1.
fn log_mean_wealth<const BETS: usize>(log_wealth: impl Fn(f64) -> f64) -> f64 {
    let logs: [f64; BETS] = std::array::from_fn(|bet| log_wealth((bet as f64 + 0.5) / BETS as f64));
    let most = logs.iter().copied().fold(f64::MIN, f64::max);
    most + (logs.iter().map(|log| (log - most).exp()).sum::<f64>() / BETS as f64).ln()
}

/// The side of `bound` on which the rate has been shown to lie.
pub fn side_of(sample: Sample, bound: f64) -> Option<Side> {
    let side = if sample.estimate() < bound { Side::Below } else { Side::Above };
    let other_rate = |bet: f64| match side {
        Side::Below => bound * bet * bet,
        Side::Above => bound.powf(1.0 - bet * bet),
    };
    let wealth = log_mean_wealth::<16>(|bet| sample.log_likelihood(other_rate(bet)));
    (wealth - sample.log_likelihood(bound) >= -BOUND_ERROR.ln()).then_some(side)
}

/// How many passes in a row show that the rate is below `bound`.
pub fn passes_to_settle(bound: f64) -> u64 {
    let is_open = |passes: f64| side_of(Sample::new(0, passes as u64), bound).is_none();
    boundary(0.0, 10.0 / bound, is_open).round() as u64
}

/// Pairs of runs, one of each arm, by which of the two failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pairs {
    pub only_a: u64,
    pub only_b: u64,
    pub both: u64,
}

/// An estimate with an interval that holds however often it is looked at. `None` is unknown or infinite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    pub estimate: Option<f64>,
    pub low: f64,
    pub high: Option<f64>,
}

impl Pairs {
    pub fn count(&mut self, a_failed: bool, b_failed: bool) {
        self.only_a += u64::from(a_failed && !b_failed);
        self.only_b += u64::from(b_failed && !a_failed);
        self.both += u64::from(a_failed && b_failed);
    }

    pub fn a(self) -> u64 {
        self.only_a + self.both
    }

    pub fn b(self) -> u64 {
        self.only_b + self.both
    }

    /// The pairs in which either run failed.
    pub fn failed(self) -> u64 {
        self.only_a + self.only_b + self.both
    }

    pub fn swapped(self) -> Self {
        Self { only_a: self.only_b, only_b: self.only_a, ..self }
    }

    /// The log of the wealth of a gambler who bets that B's rate is less than `ratio` times A's plus `excess`.
    ///
    /// The gambler wins `ratio` stakes when A fails, loses one when B does, and wins `excess` in each of the
    /// `count` pairs. That needs no independence within a pair, whose runs share a seed and a host.
    fn log_wealth(self, count: u64, ratio: f64, excess: f64) -> f64 {
        let neither = count.saturating_sub(self.failed());
        let wins = [(self.only_a, ratio), (self.only_b, -1.0), (self.both, ratio - 1.0), (neither, 0.0)];
        log_mean_wealth::<64>(|bet| {
            let stake = (bet * FRAC_PI_2).sin();
            let seen = wins.iter().filter(|(times, _)| *times > 0);
            seen.map(|&(times, win)| times as f64 * (stake * (win + excess)).ln_1p()).sum()
        })
    }

    /// Whether B's rate is shown to be less than `ratio` times A's.
    pub fn shows_below(self, ratio: f64, error: f64) -> bool {
        self.log_wealth(0, ratio, 0.0) >= -error.ln()
    }

    /// Whether B is shown to fail more than A.
    pub fn shows_b_fails_more(self, error: f64) -> bool {
        self.only_b > self.only_a && self.swapped().shows_below(1.0, error)
    }

    /// Whether `count` pairs, of which these are the ones that failed, show that B's rate is less than `margin`
    /// times A's plus `tolerance`. Unlike a ratio alone, passes can show this.
    pub fn shows_within(self, count: u64, margin: f64, tolerance: f64) -> bool {
        self.log_wealth(count, margin, tolerance) >= -CLEARING_ERROR.ln()
    }

    /// B's rate over A's.
    pub fn ratio(self) -> Ratio {
        const WIDEST: f64 = 30.0;
        let high = |pairs: Self| {
            let is_plausible = |log: f64| !pairs.shows_below(log.exp(), PAIRED_ERROR);
            (pairs.a() > 0).then(|| boundary(-WIDEST, WIDEST, is_plausible).exp())
        };
        Ratio {
            estimate: (self.a() > 0).then(|| self.b() as f64 / self.a() as f64),
            low: high(self.swapped()).map_or(0.0, f64::recip),
            high: high(self),
        }
    }
}

/// How many pairs without a failure show that B's rate is below `tolerance`.
pub fn pairs_to_clear(tolerance: f64) -> u64 {
    let is_open = |count: f64| !Pairs::default().shows_within(count as u64, 1.0, tolerance);
    boundary(0.0, 10.0 / tolerance, is_open).round() as u64
}

/// The rate that B is shown to be below by this many pairs without a failure.
pub fn bound_after_clean_pairs(count: u64) -> f64 {
    boundary(0.0, 1.0, |tolerance| !Pairs::default().shows_within(count, 1.0, tolerance))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seven_failures_on_one_side_decide_and_six_do_not() {
        let shows = |only_a| Pairs { only_a, ..Pairs::default() }.shows_below(1.0, PAIRED_ERROR);
        assert_eq!((shows(6), shows(7)), (false, true));
    }

    #[test]
    fn the_interval_of_a_ratio_agrees_with_the_test() {
        let ratio = Pairs { only_a: 7, ..Pairs::default() }.ratio();
        assert!(ratio.estimate == Some(0.0) && ratio.low == 0.0 && ratio.high.unwrap() < 1.0, "{ratio:?}");
        let ratio = Pairs { only_a: 400, only_b: 100, both: 0 }.ratio();
        assert!((0.15..0.25).contains(&ratio.low) && (0.25..0.4).contains(&ratio.high.unwrap()), "{ratio:?}");
        assert_eq!(Pairs::default().ratio(), Ratio::default());
    }

    #[test]
    fn clean_pairs_clear_a_test_no_sooner_than_an_exact_test_would() {
        let pairs = pairs_to_clear(0.01);
        assert!(0.99_f64.powi(pairs as i32) < CLEARING_ERROR && pairs < 500, "{pairs}");
        assert!(bound_after_clean_pairs(pairs) <= 0.01 && bound_after_clean_pairs(pairs - 1) > 0.01);
        assert!(!Pairs { only_b: 1, ..Pairs::default() }.shows_within(pairs, 2.0, 0.01));
        assert_eq!(bound_after_clean_pairs(0), 1.0);
    }

    #[test]
    fn a_bound_is_settled_on_either_side() {
        let passes = passes_to_settle(0.01);
        assert!((299..=450).contains(&passes), "{passes}");
        assert_eq!(side_of(Sample::new(0, passes), 0.01), Some(Side::Below));
        assert_eq!(side_of(Sample::new(0, passes - 1), 0.01), None);
        assert_eq!(side_of(Sample::new(3, 5), 0.01), Some(Side::Above));
    }
}
