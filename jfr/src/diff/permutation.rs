//! Westfall and Young's step-down permutation test.
//!
//! If the two sides are alike, any other way to deal the recordings into sides is as likely as the
//! real one. A figure's p-value is the share of deals in which it, or any figure ranked below it,
//! scores as high as it really did. That allows for the number of figures and for their moving
//! together, and assumes nothing about how they are distributed.

use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::SmallRng;

/// Up to this many deals are all tried; beyond it, this many are drawn.
const MAX_DEALS: usize = 4000;

/// Sums taken in another order differ in their last bits, and must still count as ties.
const TIE_TOLERANCE: f64 = 1e-6;

/// One figure across all recordings, on a logarithmic scale and centred on its mean.
pub(super) struct Series {
    values: Vec<f64>,
    sum_of_squares: f64,
    /// Added to the measured noise, or 0,0,0,0 against 1,1,1,1 would outrank everything.
    least_noise: f64,
}

impl Series {
    pub fn new(raw: &[f64]) -> Self {
        let mean = raw.iter().map(|value| value.ln_1p()).sum::<f64>() / raw.len() as f64;
        let values: Vec<_> = raw.iter().map(|value| value.ln_1p() - mean).collect();
        // A count near n varies by about 1/√n of itself from chance alone.
        let least_noise = 0.02 + (-mean / 2.0).exp() / 2.0;
        Series { sum_of_squares: values.iter().map(|value| value * value).sum(), values, least_noise }
    }

    /// The gap between the recordings of `side` and the rest, in units of the noise within sides.
    fn score(&self, side: &[usize]) -> f64 {
        let (all, inside) = (self.values.len() as f64, side.len() as f64);
        let sum: f64 = side.iter().map(|&index| self.values[index]).sum();
        let gap = sum * all / (inside * (all - inside));
        let variance = (self.sum_of_squares - gap * sum).max(0.0) / (all - 2.0).max(1.0);
        gap.abs() / (variance + self.least_noise.powi(2)).sqrt()
    }
}

pub(super) struct Ranked {
    /// Into the series that were tested.
    pub index: usize,
    pub score: f64,
    pub p_value: f64,
}

/// Tests the first `a` values of each series against the other `b`; neither may be zero.
/// The highest score comes first.
pub(super) fn rank(series: &[Series], a: usize, b: usize) -> Vec<Ranked> {
    let real: Vec<_> = if a <= b { (0..a).collect() } else { (a..a + b).collect() };
    let mut ranked: Vec<_> = (series.iter().enumerate())
        .map(|(index, series)| Ranked { index, score: series.score(&real), p_value: 0.0 })
        .collect();
    ranked.sort_by(|x, y| y.score.total_cmp(&x.score));

    let deals = deals(real, a + b);
    let mut reached = vec![0_u32; ranked.len()];
    for deal in &deals {
        let mut highest = 0.0_f64;
        for (figure, reached) in ranked.iter().zip(&mut reached).rev() {
            highest = highest.max(series[figure.index].score(deal));
            *reached += u32::from(highest >= figure.score * (1.0 - TIE_TOLERANCE));
        }
    }
    let mut most = 0;
    for (figure, reached) in ranked.iter_mut().zip(reached) {
        most = reached.max(most);
        figure.p_value = f64::from(most) / deals.len() as f64;
    }
    ranked
}

/// The lowest p-value that sides of these sizes can give.
pub(super) fn least_p_value(a: usize, b: usize) -> f64 {
    // With equal sides, the real deal's mirror image scores the same.
    (if a == b { 2.0 } else { 1.0 } / deal_count(a.min(b), a + b)).min(1.0)
}

fn deal_count(side: usize, all: usize) -> f64 {
    (0..side).fold(1.0, |count, taken| count * (all - taken) as f64 / (taken + 1) as f64)
}

/// Ways to choose the smaller side, always including the real one.
fn deals(real: Vec<usize>, all: usize) -> Vec<Vec<usize>> {
    let side = real.len();
    if deal_count(side, all) <= MAX_DEALS as f64 {
        return (0..all).combinations(side).collect();
    }
    // A fixed seed gives the same recordings the same answer.
    let mut random = SmallRng::seed_from_u64(0);
    let drawn = (1..MAX_DEALS).map(|_| rand::seq::index::sample(&mut random, all, side).into_vec());
    drawn.chain([real]).collect()
}
