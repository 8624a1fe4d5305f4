//! `diff` finds planted differences, and seldom any others.

use jtfarm_jfr::{DiffResult, Summary, diff};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// Runs with many figures, from rare to common and from steady to wild, that also move together.
fn runs(random: &mut SmallRng, count: usize, pause_ms: f64) -> Vec<Summary> {
    let mut run = || {
        let mut summary = Summary::default();
        let load = random.random_range(0.9..1.1);
        for figure in 0..60 {
            let noise = random.random_range(-1.0..1.0) * f64::from(figure % 5) / 4.0;
            let count = 1.15_f64.powi(figure) * load * noise.exp();
            summary.contents.event_counts.add(&format!("Noise{figure}"), count as u64);
        }
        summary.gc.collections.total_ms = pause_ms * random.random_range(0.85..1.15);
        summary
    };
    (0..count).map(|_| run()).collect()
}

#[test]
fn a_planted_difference_comes_first() {
    let mut random = SmallRng::seed_from_u64(1);
    for (a, b) in [(5, 5), (4, 12), (15, 15)] {
        let result = diff(&runs(&mut random, a, 100.0), &runs(&mut random, b, 300.0));
        assert_eq!((result.verdict, result.figures_compared), (DiffResult::Different, 61));
        let first = &result.differences[0];
        assert_eq!(first.figure, "GC pauses (ms)");
        assert!(first.a.max < 115.0 && first.b.min > 255.0);
    }
}

#[test]
fn sets_that_are_alike_differ_in_about_one_comparison_in_twenty() {
    let mut random = SmallRng::seed_from_u64(2);
    let verdicts: Vec<_> =
        (0..400).map(|_| diff(&runs(&mut random, 3, 100.0), &runs(&mut random, 5, 100.0)).verdict).collect();
    let false_alarms = verdicts.iter().filter(|verdict| **verdict == DiffResult::Different).count();
    // The test rejects 2 of the 56 ways to deal these, so 14 are expected, give or take 4.
    assert!((3..=26).contains(&false_alarms), "{false_alarms}");
    assert!(!verdicts.contains(&DiffResult::TooFewRecordings));
}

#[test]
fn the_stated_least_numbers_of_recordings_are_the_real_ones() {
    let mut random = SmallRng::seed_from_u64(3);
    let mut compare = |a, b| diff(&runs(&mut random, a, 100.0), &runs(&mut random, b, 1e7));
    for (a, b) in [(4, 3), (5, 2), (19, 1)] {
        assert_eq!(compare(a, b).verdict, DiffResult::Different);
        assert_eq!(compare(b, a - 1).verdict, DiffResult::TooFewRecordings);
    }
    assert_eq!(compare(0, 30).verdict, DiffResult::TooFewRecordings);

    let pair = compare(1, 1);
    assert_eq!((pair.differences.len(), pair.unconfirmed[0].figure.as_str()), (0, "GC pauses (ms)"));
    assert!(pair.to_string().contains("Too few recordings"));
}
