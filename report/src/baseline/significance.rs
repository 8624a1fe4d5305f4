//! Whether one campaign fails more often than another, by a test that is valid for the way each of them stopped.

use jtfarm_model::stats::{Sample, log_evidence_of_difference};
use jtfarm_model::{Campaign, CampaignState};
use statrs::function::beta::{beta_reg, ln_beta};

use crate::chance::log_chance_of_more;

/// What decided how many runs a campaign's cells got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stopping {
    /// A count or a time, but no outcome.
    Fixed,
    /// `--max-failures` as well.
    AtFailures,
    /// Anything else, such as `--until-below`, or a person who has seen the results so far.
    Any,
}

impl Stopping {
    pub fn of(campaign: &Campaign) -> Self {
        let is_over = matches!(campaign.state, CampaignState::Finished | CampaignState::Incomplete);
        let settings = &campaign.settings;
        let has_other_rule = settings.stop.until_below.is_some() || settings.aim.is_some();
        if campaign.has_blind_counts() {
            Self::Fixed
        } else if is_over && !campaign.extended && !has_other_rule && campaign.answer.is_none() {
            Self::AtFailures
        } else {
            Self::Any
        }
    }
}

/// One cell's runs in one campaign.
#[derive(Clone, Copy)]
pub struct Runs {
    pub sample: Sample,
    pub stopping: Stopping,
}

/// The claim that a cell's failure rate is higher in one campaign than in the other.
#[derive(Clone, Copy)]
pub struct Excess {
    pub higher: Runs,
    pub lower: Runs,
}

impl Excess {
    /// If the two rates are the same, this is true with a chance of at most `exp(log_error)`.
    pub fn is_shown(self, log_error: f64) -> bool {
        let (higher, lower) = (self.higher.sample, self.lower.sample);
        let as_if_fixed = log_chance_of_more(&[(higher, higher + lower)], true);
        match (self.higher.stopping, self.lower.stopping) {
            (Stopping::Fixed, Stopping::Fixed) => as_if_fixed < log_error,
            // Most cells are nowhere near, and this spares them the slower tests.
            _ if as_if_fixed > log_error / 2.0 => false,
            // The e-value answers for both directions, so it may use the error of both.
            (Stopping::Any, Stopping::Any) => {
                -log_evidence_of_difference(higher, lower) < log_error + 2_f64.ln()
            }
            _ => self.log_chance_of_both_tails() < log_error,
        }
    }

    /// At a common rate, the two campaigns give independent p-values, which Fisher's method combines. The
    /// rate is unknown, so the one that explains the results best is taken.
    fn log_chance_of_both_tails(self) -> f64 {
        let Sample { trials, .. } = self.lower.sample;
        let passes = Runs { sample: Sample::new(self.lower.sample.passes(), trials), ..self.lower };
        let log_product = maximum(|rate| log_tail(self.higher, rate) + log_tail(passes, 1.0 - rate));
        log_product + (1.0 - log_product).ln()
    }
}

/// The log of a p-value for so many failures or more, at this rate.
///
/// A cell reaches its K-th failure within N runs just when N runs have K failures or more, so the binomial
/// tail also holds under `--max-failures`. Any other way to stop needs an e-value: the likelihood ratio,
/// averaged over the part of Jeffreys' prior that lies above the rate.
fn log_tail(Runs { sample, stopping }: Runs, rate: f64) -> f64 {
    let (failures, passes) = (sample.failures as f64, sample.passes() as f64);
    if sample.failures == 0 || stopping == Stopping::Any && rate >= sample.estimate() {
        return 0.0;
    }
    if stopping == Stopping::Any {
        let log_mass_above = |a: f64, b: f64| ln_beta(a, b) + beta_reg(b, a, 1.0 - rate).ln();
        let log_mixture = log_mass_above(failures + 0.5, passes + 0.5) - log_mass_above(0.5, 0.5);
        return (sample.log_likelihood(rate) - log_mixture).min(0.0);
    }
    let tail = beta_reg(failures, passes + 1.0, rate);
    // Chernoff's bound takes over where the tail is too small for a float.
    if tail.is_normal() {
        tail.ln()
    } else {
        sample.log_likelihood(rate) - sample.log_likelihood(sample.estimate())
    }
}

/// The highest value between 0 and 1 of a function that has one peak.
fn maximum(value: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..40 {
        let (middle, step) = (f64::midpoint(low, high), (high - low) / 20.0);
        if value(middle - step) < value(middle + step) {
            low = middle - step;
        } else {
            high = middle + step;
        }
    }
    value(f64::midpoint(low, high))
}

/// The same as [`Excess::is_shown`], for several cells together. Each has a rate of its own.
pub fn is_shown_overall(cells: &[Excess], log_error: f64) -> bool {
    if cells.iter().all(|it| (it.higher.stopping, it.lower.stopping) == (Stopping::Fixed, Stopping::Fixed)) {
        let groups: Vec<_> =
            cells.iter().map(|it| (it.higher.sample, it.higher.sample + it.lower.sample)).collect();
        return log_chance_of_more(&groups, true) < log_error;
    }
    // The first sees a clear change in several cells, and the second a failure or two in each of many.
    log_mean(log_evidence_of_rates(cells), log_evidence_of_first_failures(cells)) > -log_error
}

/// The product of the cells' e-values. Only half is staked on each, so that an unchanged cell costs little.
fn log_evidence_of_rates(cells: &[Excess]) -> f64 {
    let of_cell =
        |&Excess { higher: Runs { sample: higher, .. }, lower: Runs { sample: lower, .. } }: &Excess| {
            let is_higher = higher.estimate() > lower.estimate();
            log_mean(
                0.0,
                if is_higher { log_evidence_of_difference(higher, lower) } else { f64::NEG_INFINITY },
            )
        };
    cells.iter().map(of_cell).sum()
}

/// A sign test by betting, on which campaign failed first in each cell. No stop rule can change that.
///
/// Let the `higher` campaign make `pace` runs after each run of the other. At equal rates, its odds of failing
/// first are then at most `pace` to 1. Only counts are known, so a bet is won if even the latest place for its
/// first failure is early enough, and lost if the other campaign has failed at all.
fn log_evidence_of_first_failures(cells: &[Excess]) -> f64 {
    const STAKES: u32 = 32;
    let lost = cells.iter().filter(|it| it.lower.sample.failures > 0).count() as f64;
    let mut log_wealth = f64::NEG_INFINITY;
    for power in -8..=8_i32 {
        let pace = 2_f64.powi(power);
        let is_won = |it: &&Excess| {
            let (higher, lower) = (it.higher.sample, it.lower.sample);
            higher.failures > 0
                && lower.failures == 0
                && (higher.passes() + 1) as f64 <= pace * lower.trials as f64
        };
        let won = cells.iter().filter(is_won).count() as f64;
        // These shares of the first capital add up to less than 1.
        let log_share = (0.5_f64.powi(power.abs()) / 3.0 / f64::from(STAKES)).ln();
        for stake in (0..STAKES).map(|step| (f64::from(step) + 0.5) / f64::from(STAKES)) {
            log_wealth =
                log_sum(log_wealth, log_share + won * (stake / pace).ln_1p() + lost * (-stake).ln_1p());
        }
    }
    log_wealth
}

fn log_sum(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

fn log_mean(a: f64, b: f64) -> f64 {
    log_sum(a, b) - 2_f64.ln()
}
