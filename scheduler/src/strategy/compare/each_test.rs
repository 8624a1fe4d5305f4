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
    usual: Tolerance,
    /// For the signatures of a test that fails less in B.
    if_better: Tolerance,
    /// The campaign has a pattern, and all that matches it is one failure.
    is_aimed: bool,
}

#[derive(Clone, Copy)]
struct Tolerance {
    rate: f64,
    /// The pairs that rule out a failure of that rate which has not been seen at all.
    least_pairs: u64,
}

impl Tolerance {
    fn new(rate: f64) -> Self {
        Self { rate, least_pairs: pairs_to_clear(rate) }
    }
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
            usual: Tolerance::new(question.tolerance()),
            if_better: Tolerance::new(question.tolerance() * TOLERANCE_FACTOR_IF_BETTER),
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
        let is_better = test.verdict == Verdict::AFailsMore;
        if is_better && self.is_aimed {
            return true;
        }
        let Tolerance { rate, least_pairs } = if is_better { self.if_better } else { self.usual };
        let is_within = |pairs: Pairs| pairs.shows_within(test.pairs, self.margin, rate);
        test.pairs >= least_pairs
            && (is_better || is_within(test.failures))
            && test.signatures.iter().all(|one| is_within(one.pairs))
    }
}
