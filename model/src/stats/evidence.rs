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

/// The log of a bound on the chance that a part has this many of the failures or more, if within each
/// group every run is as likely to fail as any other. Each group is given as the part and the whole.
///
/// This is Chernoff's bound for draws with replacement, which also holds for draws without.
pub fn log_chance_of_excess(groups: &[(Sample, Sample)]) -> f64 {
    let observed: f64 = groups.iter().map(|(part, _)| part.failures as f64).sum();
    let bound = |tilt: f64| {
        let log_moment = |(part, whole): &(Sample, Sample)| {
            // Either the failures are dealt among the runs, or the part's runs among the outcomes.
            let draws = |count: u64, chance: f64| count as f64 * (chance * tilt.exp_m1()).ln_1p();
            draws(whole.failures, part.trials as f64 / whole.trials.max(1) as f64)
                .min(draws(part.trials, whole.estimate()))
        };
        groups.iter().map(log_moment).sum::<f64>() - tilt * observed
    };
    (0..40).map(|step| bound(0.01 * 1.2_f64.powi(step))).fold(0.0, f64::min)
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
    fn an_excess_is_judged_within_each_group() {
        let chance = |groups: &[(u64, u64, u64, u64)]| {
            let groups: Vec<_> =
                groups.iter().map(|&(a, b, c, d)| (Sample::new(a, b), Sample::new(c, d))).collect();
            log_chance_of_excess(&groups).exp()
        };
        assert!((0.000_97..0.001).contains(&chance(&[(10, 50, 10, 100)])), "all ten failures in one half");
        assert_eq!(
            chance(&[(90, 90, 100, 100), (0, 10, 0, 100)]),
            1.0,
            "it only ran more of what always fails"
        );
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
