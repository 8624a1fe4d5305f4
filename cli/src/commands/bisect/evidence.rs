//! Which runs of a commit show the failure that is looked for, which show its absence, and which show nothing.

use std::collections::BTreeMap;

use jtfarm_model::stats::Sample;
use jtfarm_model::{NotRun, Signature};
use regex::Regex;

/// A commit is given up after this many runs that show nothing, if it has had no others.
const MOST_VOID_RUNS: u64 = 8;

/// What the farm has counted of a commit.
#[derive(Clone, Debug, Default)]
pub struct Results {
    pub passed: u64,
    pub skipped: u64,
    /// The signatures of each run that failed.
    pub failures: Vec<Vec<Signature>>,
    /// Why none of its cells runs.
    pub refusal: Option<NotRun>,
}

impl Results {
    pub fn runs(&self) -> u64 {
        self.passed + self.skipped + self.failures.len() as u64
    }

    pub fn add(&mut self, other: &Self) {
        (self.passed, self.skipped) = (self.passed + other.passed, self.skipped + other.skipped);
        self.failures.extend(other.failures.iter().cloned());
        self.refusal.clone_from(&other.refusal);
    }

    /// Each signature with the number of runs that have it first, the commonest first.
    pub fn causes(&self) -> Vec<(&Signature, u64)> {
        let mut counts = BTreeMap::new();
        for signature in self.failures.iter().filter_map(|it| it.first()) {
            counts.entry(&signature.id).or_insert((signature, 0)).1 += 1;
        }
        let mut causes = Vec::from_iter(counts.into_values());
        causes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        causes
    }
}

/// Judges a commit's failures by those at the ends of the range.
pub struct Judge<'a> {
    aim: Option<&'a Regex>,
    /// The titles of their failures. An id can depend on a line number, which moves from commit to commit.
    at_bad_end: Vec<&'a str>,
    at_good_end: Vec<&'a str>,
    bad_end_passes: bool,
}

impl<'a> Judge<'a> {
    pub fn new(aim: Option<&'a Regex>, bad_end: &'a Results, good_end: &'a Results) -> Self {
        let titles = |end: &'a Results| end.causes().into_iter().map(|(it, _)| it.title.as_str()).collect();
        Self {
            aim,
            at_bad_end: titles(bad_end),
            at_good_end: titles(good_end),
            bad_end_passes: bad_end.passed > 0,
        }
    }

    fn is_target(&self, signatures: &[Signature]) -> bool {
        match self.aim {
            Some(aim) => signatures.iter().any(|it| it.matches(aim)),
            None => signatures.first().is_some_and(|it| self.at_bad_end.contains(&it.title.as_str())),
        }
    }

    /// The error says why the commit cannot be judged.
    pub fn sample(&self, results: &Results) -> Result<Sample, String> {
        // A commit that only ever fails in some new way is broken otherwise, and may never get as far as the bug.
        let can_work = results.passed > 0 || results.failures.iter().any(|it| self.is_target(it));
        let mut sample = Sample::new(0, results.passed);
        for signatures in &results.failures {
            let is_known = signatures.first().is_some_and(|it| {
                [&self.at_bad_end, &self.at_good_end].iter().any(|titles| titles.contains(&it.title.as_str()))
            });
            // If the test always fails, its message may well have changed along the way.
            let is_expected = is_known || self.aim.is_none() && !self.bad_end_passes;
            if self.is_target(signatures) {
                sample.count(true);
            } else if (can_work || is_expected) && !signatures.first().is_some_and(Signature::precedes_test) {
                sample.count(self.aim.is_none());
            }
        }
        match (&results.refusal, results.causes().first()) {
            (Some(refusal), _) if sample.trials == 0 => {
                Err(format!("cannot run the test: {}", refusal.detail))
            }
            _ if sample.trials > 0 || results.runs() < MOST_VOID_RUNS => Ok(sample),
            (_, Some((cause, _))) => Err(format!("always fails in another way: {}", cause.title)),
            (_, None) => Err("skips the test".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use jtfarm_model::FailureKind;
    use jtfarm_triage::{FailedRun, diagnose};

    use super::*;

    /// Each letter is a run: `.` passes, `s` is skipped, `c` does not compile, and any other is that exception.
    fn results(runs: &str) -> Results {
        let signature = |letter: char| {
            let kind = if letter == 'c' { FailureKind::CompileError } else { FailureKind::Exception };
            let some = diagnose(&FailedRun::default()).signature;
            vec![Signature { id: letter.into(), title: letter.into(), kind, ..some }]
        };
        let [passed, skipped] = ['.', 's'].map(|letter| runs.matches(letter).count() as u64);
        let failures = runs.chars().filter(|it| !".s".contains(*it)).map(signature).collect();
        Results { passed, skipped, failures, refusal: None }
    }

    fn judge(aim: Option<&str>, [bad, good]: [&str; 2], runs: &str) -> String {
        let (aim, bad, good) = (aim.map(|it| Regex::new(it).unwrap()), results(bad), results(good));
        let sample = Judge::new(aim.as_ref(), &bad, &good).sample(&results(runs));
        sample.map_or_else(|reason| reason, |it| format!("{} of {}", it.failures, it.trials))
    }

    #[test]
    fn any_failure_counts_unless_the_commit_is_broken_otherwise() {
        assert_eq!(judge(None, ["X..", ".."], "XY..sc"), "2 of 4");
        assert_eq!(judge(None, ["X..", ".."], "YYY"), "0 of 0");
        assert_eq!(judge(None, ["X..", ".."], "YYYYYYYY"), "always fails in another way: Y");
        assert_eq!(judge(None, ["XX", ".."], "YYY"), "3 of 3");
        assert_eq!(judge(None, ["XX", ".."], "cccccccc"), "always fails in another way: c");
        assert_eq!(judge(None, ["cc", ".."], "cc"), "2 of 2");
        assert_eq!(judge(None, ["X.", ".."], "ssssssss"), "skips the test");
    }

    #[test]
    fn with_an_aim_other_failures_are_runs_that_did_not_show_it() {
        assert_eq!(judge(Some("^X$"), ["XY.", ".."], "XYZ.c"), "1 of 4");
        assert_eq!(judge(Some("^X$"), ["XX", "YY"], "YY"), "0 of 2");
        assert_eq!(judge(Some("^X$"), ["XX", "YY"], "ZZ"), "0 of 0");
    }
}
