//! Judges one test of a comparison by itself, so that neither another test nor a common failure can hide it.

use jtfarm_model::stats::{PAIRED_ERROR, Pairs, pairs_to_clear};
use jtfarm_model::{Compare, Symptom, TOLERANCE_FACTOR_IF_BETTER, TestPairs, Verdict};

use super::signatures;
use crate::strategy::pairs::is_aimed;

/// The chance that any test is wrongly found to be worse, and as much again for any test's signature.
const TEST_ERROR: f64 = 0.0025;
/// Once B is known to fail more, the chance of wrongly naming any test for it, and as much again for signatures.
const NAMING_ERROR: f64 = 0.025;

pub struct TestJudge {
    tests: f64,
    margin: f64,
    tolerance: f64,
    /// The pairs that rule out a failure at that rate which has not been seen at all.
    least_pairs: u64,
    /// The campaign has a pattern, and all that matches it is one failure.
    is_aimed: bool,
}

pub fn is_worse(test: &TestPairs) -> bool {
    test.verdict == Verdict::BFailsMore || signatures::any_is_worse(&test.signatures)
}

pub fn is_cleared(test: &TestPairs) -> bool {
    test.is_within_tolerance && !is_worse(test) && !signatures::any_is_suspicious(&test.signatures)
}

impl TestJudge {
    pub fn new(tests: u32, question: &Compare, is_aimed: bool) -> Self {
        Self {
            tests: tests.into(),
            margin: question.margin,
            tolerance: question.tolerance(),
            least_pairs: pairs_to_clear(question.tolerance()),
            is_aimed,
        }
    }

    pub fn count(&self, test: &mut TestPairs, symptoms: &[Option<Symptom>; 2]) {
        let [a, b] = symptoms.each_ref().map(is_aimed);
        test.pairs += 1;
        test.failures.count(a, b);
        test.both_in_a_row = if a && b { test.both_in_a_row + 1 } else { 0 };
        if a || b {
            let aimed = symptoms.each_ref().map(|symptom| symptom.as_ref().filter(|it| it.aimed));
            signatures::count(&mut test.signatures, aimed);
            self.look_for_worse(test, TEST_ERROR);
            if test.verdict == Verdict::Undecided && test.failures.swapped().shows_b_fails_more(PAIRED_ERROR)
            {
                test.verdict = Verdict::AFailsMore;
            }
        }
        test.is_within_tolerance = test.is_within_tolerance || self.is_within_tolerance(test);
    }

    /// The test as it is reported once B is known to fail more. That cannot raise a false alarm any more, so
    /// less evidence is needed to say where.
    pub fn named(&self, test: &TestPairs) -> TestPairs {
        let mut test = test.clone();
        self.look_for_worse(&mut test, NAMING_ERROR);
        test
    }

    /// All tests share `error`.
    fn look_for_worse(&self, test: &mut TestPairs, error: f64) {
        if test.failures.shows_b_fails_more(error / self.tests) {
            test.verdict = Verdict::BFailsMore;
        }
        signatures::judge(&mut test.signatures, error / self.tests);
    }

    /// Clearing a worse test takes a mistake about that very test and signature, so the error needs no sharing.
    fn is_within_tolerance(&self, test: &TestPairs) -> bool {
        let is_within = |pairs: Pairs, rate: f64| pairs.shows_within(test.pairs, self.margin, rate);
        // A test that fails less in B is not worse, so only the failures that B has shown need an answer.
        if test.verdict == Verdict::AFailsMore {
            let (rate, mut seen) = (self.tolerance * TOLERANCE_FACTOR_IF_BETTER, test.signatures.iter());
            return self.is_aimed || seen.all(|one| one.pairs.b() == 0 || is_within(one.pairs, rate));
        }
        test.pairs >= self.least_pairs
            && is_within(test.failures, self.tolerance)
            && test.signatures.iter().all(|one| is_within(one.pairs, self.tolerance))
    }
}
