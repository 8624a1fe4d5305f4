//! Whether one arm fails more than the other, by sequential tests on pairs of runs.
//!
//! B fails more if the sum of all tests, one signature, one test or one signature of a test shows that.
//! Any other verdict of the sum is given only when every test has been cleared by itself.

mod each_test;
mod signatures;

use std::cmp::Reverse;

use jtfarm_model::stats::{PAIRED_ERROR, Pairs, Sample, bound_after_clean_pairs};
use jtfarm_model::{
    Answer, CellId, Clearance, CompareState, Comparison, SignatureComparison, SignaturePairs, StrategyState,
    Symptom, TestComparison, TestPairs, TestVerdict, Verdict,
};

use self::each_test::{TestJudge, is_cleared, is_worse};
use super::pairs::{NextPair, is_aimed, is_refused, take_pair};
use super::{Cells, Misfit, Strategy, require, require_possible};

/// The chance of any wrong claim about a signature of all tests together, in each direction.
const SIGNATURE_ERROR: f64 = 0.0025;
/// The answer is sent to clients with every change.
const MOST_LISTED_TESTS: usize = 50;

pub struct Compare {
    question: jtfarm_model::Compare,
    judge: TestJudge,
    state: CompareState,
}

impl Compare {
    /// `tests` is the number of cells in each arm.
    pub fn new(tests: u32, question: &jtfarm_model::Compare, is_aimed: bool) -> Self {
        let state = CompareState { tests: vec![TestPairs::default(); tests as usize], ..Default::default() };
        Self { question: question.clone(), judge: TestJudge::new(tests, question, is_aimed), state }
    }

    fn test_count(&self) -> u32 {
        self.state.tests.len() as u32
    }

    fn arms(&self, test: u32) -> [CellId; 2] {
        [CellId(test), CellId(self.test_count() + test)]
    }

    fn count(&mut self, test: u32, symptoms: [Option<Symptom>; 2]) {
        let state = &mut self.state;
        state.pairs += 1;
        state.pooled.count(is_aimed(&symptoms[0]), is_aimed(&symptoms[1]));
        state.has_new_failures |= symptoms.iter().any(Option::is_some);
        signatures::count(&mut state.signatures, symptoms.each_ref().map(Option::as_ref));
        self.judge.count(&mut state.tests[test as usize], &symptoms);
    }

    /// Only at the end of a pass, where every test has had the same weight.
    fn judge_pool(&mut self) {
        let state = &mut self.state;
        signatures::judge(&mut state.signatures, SIGNATURE_ERROR);
        // A test that is broken in both arms would make the rates alike before the others have had their say.
        let broken: u64 = state.tests.iter().map(|test| test.both_in_a_row).sum();
        let broken = if broken < state.pairs { broken } else { 0 };
        let rest = Pairs { both: state.pooled.both.saturating_sub(broken), ..state.pooled };
        let is_within = |pairs: Pairs| pairs.shows_below(self.question.margin, PAIRED_ERROR);
        match signatures::difference(state.pooled, PAIRED_ERROR) {
            Verdict::BFailsMore => state.pooled_verdict = Verdict::BFailsMore,
            // Cleared tests may have stopped since, and the rest cannot speak for all in B's favour.
            _ if state.pooled_verdict != Verdict::Undecided => {}
            Verdict::Undecided if is_within(rest) && is_within(rest.swapped()) => {
                state.pooled_verdict = Verdict::NoDifference;
            }
            verdict => state.pooled_verdict = verdict,
        }
    }

    fn is_pool_decided(&self) -> bool {
        self.state.pooled_verdict != Verdict::Undecided
            && !signatures::any_is_suspicious(&self.state.signatures)
    }

    fn needs_runs(&self, test: u32) -> bool {
        !(is_cleared(&self.state.tests[test as usize]) && self.is_pool_decided())
    }

    fn test_verdict(&self, test: u32, pairs: &TestPairs, cells: &dyn Cells) -> TestVerdict {
        let arms = self.arms(test);
        if is_worse(pairs) {
            TestVerdict::BFailsMore
        } else if is_cleared(pairs) {
            TestVerdict::Cleared
        } else if arms.iter().any(|&cell| cells.fell_short(cell)) {
            TestVerdict::Incomplete
        } else if is_refused(cells, arms) {
            TestVerdict::NotCompared
        } else {
            TestVerdict::Undecided
        }
    }

    fn verdict(&self, cells: &dyn Cells) -> Verdict {
        let CompareState { pooled_verdict, signatures, tests, .. } = &self.state;
        let is_done = |(test, pairs)| {
            matches!(self.test_verdict(test, pairs, cells), TestVerdict::Cleared | TestVerdict::NotCompared)
        };
        if *pooled_verdict == Verdict::BFailsMore
            || signatures::any_is_worse(signatures)
            || tests.iter().any(is_worse)
        {
            Verdict::BFailsMore
        } else if self.is_pool_decided() && (0..).zip(tests).all(is_done) {
            *pooled_verdict
        } else {
            Verdict::Undecided
        }
    }

    /// Says whether the question is still open.
    fn use_results(&mut self, cells: &mut dyn Cells) -> bool {
        let mut is_open = self.verdict(cells) == Verdict::Undecided;
        let mut passed_over = 0;
        while is_open && passed_over < self.test_count() {
            let test = self.state.next_test;
            match self.needs_runs(test).then(|| take_pair(cells, self.arms(test))) {
                Some(NextPair::Missing) => break,
                None | Some(NextPair::Refused) => passed_over += 1,
                Some(NextPair::Void) => passed_over = 0,
                Some(NextPair::Taken(symptoms)) => {
                    passed_over = 0;
                    self.count(test, symptoms);
                }
            }
            self.state.next_test = (test + 1) % self.test_count();
            if self.state.next_test == 0 {
                if std::mem::take(&mut self.state.has_new_failures) {
                    self.judge_pool();
                }
                is_open = self.verdict(cells) == Verdict::Undecided;
            }
        }
        is_open
    }

    /// The tests that are worth listing, the worst first.
    fn listed_tests(&self, verdict: Verdict, cells: &dyn Cells) -> Vec<TestComparison> {
        let mut listed = Vec::new();
        for (test, pairs) in (0..).zip(&self.state.tests) {
            let named = (verdict == Verdict::BFailsMore).then(|| self.judge.named(pairs));
            let pairs = named.as_ref().unwrap_or(pairs);
            let (verdict, [_, cell]) = (self.test_verdict(test, pairs, cells), self.arms(test));
            if pairs.failures.failed() > 0 || verdict == TestVerdict::Incomplete {
                let worse = pairs.signatures.iter().filter(|one| one.verdict == Verdict::BFailsMore);
                listed.push(TestComparison {
                    test: cells.test_name(cell).to_owned(),
                    cell,
                    a: Sample::new(pairs.failures.a(), pairs.pairs),
                    b: Sample::new(pairs.failures.b(), pairs.pairs),
                    verdict,
                    worse_signatures: worse.map(|one| one.signature.clone()).collect(),
                });
            }
        }
        listed.sort_by_key(|it| (it.verdict, Reverse(it.b.failures as i64 - it.a.failures as i64)));
        listed.truncate(MOST_LISTED_TESTS);
        listed
    }

    fn clearance(&self, cells: &dyn Cells) -> Clearance {
        let tests = (0..).zip(&self.state.tests);
        let compared: Vec<(TestVerdict, u64)> = tests
            .map(|(test, pairs)| (self.test_verdict(test, pairs, cells), pairs.pairs))
            .filter(|(verdict, _)| *verdict != TestVerdict::NotCompared)
            .collect();
        Clearance {
            pooled: self.state.pooled_verdict,
            tolerance: self.question.tolerance(),
            compared: compared.len() as u32,
            cleared: compared.iter().filter(|(verdict, _)| *verdict == TestVerdict::Cleared).count() as u32,
            unseen_below: bound_after_clean_pairs(
                compared.iter().map(|(_, pairs)| *pairs).min().unwrap_or(0),
            ),
        }
    }
}

impl Strategy for Compare {
    fn steer(&mut self, cells: &mut dyn Cells) {
        let is_open = self.use_results(cells);
        let is_wanted = |test| is_open && self.needs_runs(test) && !is_refused(cells, self.arms(test));
        let wanted: Vec<bool> = (0..self.test_count()).map(is_wanted).collect();
        let running = wanted.iter().filter(|&&is_wanted| is_wanted).count() as u32;
        let for_slots = (2 * cells.slots()).div_ceil(running.max(1));
        for ((test, pairs), is_wanted) in (0..).zip(&self.state.tests).zip(wanted) {
            // Runs further ahead would be in vain if an early one is slow and decides.
            let ahead = for_slots.max((pairs.pairs / 4) as u32) + 1;
            self.arms(test).into_iter().for_each(|cell| cells.want(cell, if is_wanted { ahead } else { 0 }));
        }
    }

    fn answer(&self, cells: &dyn Cells) -> Answer {
        let CompareState { pairs, pooled, signatures, .. } = &self.state;
        let describe = |one: &SignaturePairs| SignatureComparison {
            signature: one.signature.clone(),
            a: one.pairs.a(),
            b: one.pairs.b(),
            verdict: one.verdict,
        };
        let verdict = self.verdict(cells);
        Answer::Comparison(Comparison {
            verdict,
            margin: self.question.margin,
            a: Sample::new(pooled.a(), *pairs),
            b: Sample::new(pooled.b(), *pairs),
            ratio: pooled.ratio(),
            signatures: signatures.iter().map(describe).collect(),
            tests: self.listed_tests(verdict, cells),
            clearance: Some(self.clearance(cells)),
        })
    }

    fn state(&self) -> StrategyState {
        StrategyState::Compare(self.state.clone())
    }

    fn restore(&mut self, state: StrategyState, _: u32) -> Result<(), Misfit> {
        let StrategyState::Compare(state) = state else { return Err(Misfit::KIND) };
        require(
            state.tests.len() == self.state.tests.len() && state.next_test < self.test_count(),
            "it has another number of tests",
        )?;
        require_possible_pairs(state.pairs, state.pooled, &state.signatures)?;
        for test in &state.tests {
            require_possible_pairs(test.pairs, test.failures, &test.signatures)?;
        }
        let streaks = state.tests.iter().map(|test| test.both_in_a_row).fold(0, u64::saturating_add);
        require_possible(Sample::new(streaks, state.pairs))?;
        self.state = state;
        Ok(())
    }

    fn paired_with(&self, cell: CellId) -> Option<CellId> {
        Some(CellId((cell.0 + self.test_count()) % (2 * self.test_count())))
    }
}

fn require_possible_pairs(count: u64, all: Pairs, signatures: &[SignaturePairs]) -> Result<(), Misfit> {
    signatures.iter().map(|one| one.pairs).chain([all]).try_for_each(|Pairs { only_a, only_b, both }| {
        require_possible(Sample::new(only_a.saturating_add(only_b).saturating_add(both), count))
    })
}
