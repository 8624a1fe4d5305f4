//! Failures that may be the campaign's own doing, held back until more tries have shown whether they are.
//!
//! Only a cell's first failure is doubted, and only while the cell has never been seen to work. The
//! further tries are not counted: if they clear the campaign, the held failure is the run's result.

use jtfarm_model::{NotRun, NotRunKind, Outcome, Run};

use crate::execute::Ran;

/// A flaky test fails and passes in step with the recorder this often with a chance of at most 0.2%.
const JFR_TRIES: u32 = 8;

#[derive(Default)]
pub struct Doubts {
    held: Option<Held>,
    flags_work: bool,
    recorder_is_harmless: bool,
}

struct Held {
    run: Run,
    ran: Box<Ran>,
    /// How many further tries have borne the doubt out. For the recorder, the even ones are without it.
    tries: u32,
}

pub enum Resolution {
    Report(Box<Ran>),
    TryAgain,
    /// `of_job` if it holds for every test of the job.
    Refuse {
        reason: NotRun,
        of_job: bool,
    },
}

impl Doubts {
    /// The cell's other runs wait until this one is resolved.
    pub fn held_run(&self) -> Option<Run> {
        self.held.as_ref().map(|held| held.run)
    }

    pub fn next_try_is_unrecorded(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.ran.rejection.is_none() && held.tries % 2 == 0)
    }

    pub fn abandon(&mut self) {
        self.held = None;
    }

    /// `is_recorded` says whether the campaign records with JFR.
    pub fn resolve(&mut self, run: Run, ran: Box<Ran>, is_recorded: bool) -> Resolution {
        let outcome = ran.execution.outcome;
        let Some(mut held) = self.held.take_if(|held| held.run == run) else {
            let is_rejected = ran.rejection.is_some() && !self.flags_work;
            if is_rejected || is_recorded && outcome.is_failure() && !self.recorder_is_harmless {
                match self.held {
                    None => self.held = Some(Held { run, ran, tries: 0 }),
                    // One doubt at a time. A failure beside it is not thrown away, but a refusal of the flags can be had again.
                    Some(_) if !is_rejected => return Resolution::Report(ran),
                    Some(_) => {}
                }
                return Resolution::TryAgain;
            }
            self.flags_work |= outcome != Outcome::HostFault;
            self.recorder_is_harmless |= outcome == Outcome::Passed;
            return Resolution::Report(ran);
        };
        if held.ran.rejection.is_some() {
            if let Some(rejection) = ran.rejection.filter(|_| !self.flags_work) {
                return Resolution::Refuse {
                    reason: NotRun::new(NotRunKind::InvalidFlags, rejection.cause),
                    of_job: rejection.of_job,
                };
            }
        } else if !self.recorder_is_harmless
            && if held.tries % 2 == 0 { outcome == Outcome::Passed } else { outcome.is_failure() }
        {
            held.tries += 1;
            if held.tries < JFR_TRIES {
                self.held = Some(held);
                return Resolution::TryAgain;
            }
            let detail =
                format!("it fails with JFR on and passes with it off: {}", held.ran.execution.cause());
            return Resolution::Refuse {
                reason: NotRun::new(NotRunKind::FailsUnderJfr, detail),
                of_job: false,
            };
        }
        (self.flags_work, self.recorder_is_harmless) = (true, true);
        Resolution::Report(held.ran)
    }
}

#[cfg(test)]
mod tests {
    use jtfarm_model::{CellId, Execution, Way};

    use super::*;
    use crate::execute::Rejection;

    /// `R` is a rejection, `F` another failure and `P` a pass; lower case is a try without the recorder.
    fn check(tries: &str, is_recorded: bool) -> String {
        let mut doubts = Doubts::default();
        for letter in tries.chars() {
            assert_eq!(doubts.next_try_is_unrecorded(), letter.is_lowercase(), "{tries}");
            let outcome = if letter.eq_ignore_ascii_case(&'P') { Outcome::Passed } else { Outcome::Failed };
            let execution = Execution {
                outcome,
                way: Way::Jtreg,
                duration: Default::default(),
                seed: None,
                not_replayable: None,
                evidence: None,
            };
            let rejection = (letter == 'R').then(|| Rejection { cause: String::new(), of_job: false });
            match doubts.resolve(
                Run { cell: CellId(0), ordinal: 0 },
                Box::new(Ran { execution, files: None, rejection }),
                is_recorded,
            ) {
                Resolution::TryAgain => {}
                Resolution::Report(ran) => return ran.execution.outcome.to_string(),
                Resolution::Refuse { reason, .. } => return reason.kind.to_string(),
            }
        }
        "undecided".to_owned()
    }

    #[test]
    fn only_what_comes_again_is_blamed_on_the_campaign() {
        assert_eq!(check("RR", false), "invalid_flags");
        assert_eq!(check("RP", false), "failed");
        assert_eq!(check("F", false), "failed");
        assert_eq!(check("Ff", true), "failed");
        assert_eq!(check("FpFpP", true), "failed");
        assert_eq!(check("FpFpFpFpF", true), "fails_under_jfr");
    }
}
