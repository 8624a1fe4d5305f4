//! Evidence that two rates differ.

use super::Sample;

/// The log of an e-value against "both samples have one rate".
///
/// If they do, the chance that this ever reaches `ln(1 / error)` is at most `error`, however often
/// it is looked at and however runs are shared between the two.
pub fn log_evidence_of_difference(a: Sample, b: Sample) -> f64 {
    let both = a + b;
    a.log_mixture() + b.log_mixture() - both.log_likelihood(both.estimate())
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_gross_difference_shows_within_a_dozen_runs() {
        assert!(log_evidence_of_difference(Sample::new(6, 6), Sample::new(0, 6)) > 100_f64.ln());
        assert!(log_evidence_of_difference(Sample::new(1, 500), Sample::new(0, 10)) < 0.0);
    }

    #[test]
    fn equal_rates_rarely_look_different() {
        let mut random = SmallRng::seed_from_u64(2);
        let alarms = (0..400).filter(|_| {
            let mut samples = [Sample::default(); 2];
            (0..500).any(|_| {
                let side = &mut samples[usize::from(random.random_bool(0.1))];
                *side = *side + Sample::new(u64::from(random.random_bool(0.3)), 1);
                log_evidence_of_difference(samples[0], samples[1]) > 20_f64.ln()
            })
        });
        assert!(alarms.count() <= 20);
    }
}
