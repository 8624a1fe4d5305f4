//! Tests a bisection's likely answer on fresh pairs of runs, by bets that are fair or worse if it is false.
//!
//! All attempts together have [`ERROR`] to stake, and a claim is confirmed when its stake has grown to 1. One
//! that is given up returns what is left of its stake, but no winnings. So the sum that has not been staked, or
//! has been staked on false claims, cannot grow on average, and by Ville's inequality it reaches 1 with a chance
//! of at most [`ERROR`]. That holds whatever the builds' rates are, and however claims and bets are chosen.

use jtfarm_bisect::Posterior;
use jtfarm_model::stats::Sample;
use jtfarm_model::{Attempt, Claim, Confirmation};

pub const ERROR: f64 = 0.05;
/// An attempt gets this share of the error that is left.
const SHARE: f64 = 0.75;
/// The most of its wealth that an attempt bets on one pair.
const HIGHEST_BET: f64 = 0.99;
/// [`Claim::NoRise`] is that the newest build fails less than this many times as often as the oldest.
const NO_RISE_RATIO: f64 = 2.0;
/// The bet on that which wins fastest if the two fail alike.
const NO_RISE_BET: f64 = (NO_RISE_RATIO - 1.0) / (2.0 * NO_RISE_RATIO);

pub fn begin(claim: Claim, [older, newer]: [u32; 2], error_spent: f64) -> Attempt {
    let (older_runs, newer_runs) = (Sample::default(), Sample::default());
    let confirmation = Confirmation { claim, older, newer, older_runs, newer_runs };
    Attempt { confirmation, error: SHARE * (ERROR - error_spent), wealth: 1.0 }
}

/// Counts a pair. The posterior must not have seen it, or the bet would not be fair.
pub fn count(attempt: &mut Attempt, [older_failed, newer_failed]: [bool; 2], posterior: &Posterior) {
    let confirmation = &mut attempt.confirmation;
    confirmation.older_runs.count(older_failed);
    confirmation.newer_runs.count(newer_failed);
    let [older, newer] = [older_failed, newer_failed].map(f64::from);
    attempt.wealth *= match confirmation.claim {
        Claim::Rise if older_failed == newer_failed => 1.0,
        Claim::Rise => 1.0 + bet_on_rise(confirmation, posterior) * (newer - older),
        Claim::NoRise => 1.0 + NO_RISE_BET * (NO_RISE_RATIO * older - newer),
    };
}

/// Kelly's bet: the one that wins fastest if the claim is true and the rates are what they seem to be.
fn bet_on_rise(confirmation: &Confirmation, posterior: &Posterior) -> f64 {
    let first_bad = || confirmation.older as usize + 1..=confirmation.newer as usize;
    let wins = posterior.mean_given(first_bad(), |rates| rates.bad * (1.0 - rates.good));
    let loses = posterior.mean_given(first_bad(), |rates| rates.good * (1.0 - rates.bad));
    ((wins - loses) / (wins + loses + f64::MIN_POSITIVE)).clamp(0.0, HIGHEST_BET)
}

pub fn has_succeeded(attempt: &Attempt) -> bool {
    attempt.error * attempt.wealth >= 1.0
}

/// How much of the allowed error is gone if the attempt is given up now.
pub fn error_lost(attempt: &Attempt) -> f64 {
    attempt.error * (1.0 - attempt.wealth).max(0.0)
}
