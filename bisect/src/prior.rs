//! How often good and bad builds are expected to fail, before any has run.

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

/// How often good and bad builds fail.
#[derive(Clone, Copy)]
pub struct Rates {
    pub good: f64,
    pub bad: f64,
}

/// The rates that builds may have, each with the log of its prior chance.
pub struct Prior(pub(crate) Vec<(Rates, f64)>);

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
