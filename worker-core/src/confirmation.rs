//! Failures that the campaign's flags or its JFR recording may have caused, held back until more tries
//! have shown whether they did.
//!
//! Only a cell's first failure is held, and only while the cell has never been seen to work. The
//! further tries are not counted: if they clear the campaign, the held failure is the run's result.

use jtfarm_model::{NotRun, NotRunKind, Outcome, Run};

use crate::task::Ran;

/// A flaky test fails and passes in step with JFR this often with a chance of at most 0.2%.
const JFR_TRIES: u32 = 8;

#[derive(Default)]
pub struct Confirmation {
    held: Option<Held>,
    flags_work: bool,
    jfr_is_harmless: bool,
}

struct Held {
    run: Run,
    ran: Box<Ran>,
    /// How many further tries have pointed at JFR. The even ones are without it.
    tries: u32,
}

pub enum Resolution {
    Report(Box<Ran>),
    TryAgain,
    Refuse(NotRun),
}

impl Confirmation {
    /// The cell's other runs wait until this one is resolved.
    pub fn held_run(&self) -> Option<Run> {
        self.held.as_ref().map(|held| held.run)
    }

    pub fn next_try_is_without_jfr(&self) -> bool {
        self.held
            .as_ref()
            .is_some_and(|held| held.ran.flag_conflict.is_none() && held.tries.is_multiple_of(2))
    }

    pub fn abandon(&mut self) {
        self.held = None;
    }

    /// `has_jfr` says whether the campaign records with JFR.
    pub fn resolve(&mut self, run: Run, ran: Box<Ran>, has_jfr: bool) -> Resolution {
        match self.held.take_if(|held| held.run == run) {
            Some(held) => self.resolve_further_try(held, *ran),
            None => self.resolve_first_try(run, ran, has_jfr),
        }
    }

    fn resolve_first_try(&mut self, run: Run, ran: Box<Ran>, has_jfr: bool) -> Resolution {
        let outcome = ran.execution.outcome;
        let blames_flags = ran.flag_conflict.is_some() && !self.flags_work;
        let blames_jfr = has_jfr && outcome.is_failure() && !self.jfr_is_harmless;
        if !blames_flags && !blames_jfr {
            self.flags_work |= outcome != Outcome::HostFault;
            self.jfr_is_harmless |= outcome == Outcome::Passed;
            return Resolution::Report(ran);
        }
        match self.held {
            None => self.held = Some(Held { run, ran, tries: 0 }),
            // One is held at a time. A failure beside it is not thrown away, but a conflict can be had again.
            Some(_) if !blames_flags => return Resolution::Report(ran),
            Some(_) => {}
        }
        Resolution::TryAgain
    }

    fn resolve_further_try(&mut self, mut held: Held, ran: Ran) -> Resolution {
        let outcome = ran.execution.outcome;
        let points_at_jfr =
            if held.tries.is_multiple_of(2) { outcome == Outcome::Passed } else { outcome.is_failure() };
        if held.ran.flag_conflict.is_some() {
            if let Some(conflict) = ran.flag_conflict.filter(|_| !self.flags_work) {
                return Resolution::Refuse(NotRun::new(NotRunKind::InvalidFlags, conflict));
            }
        } else if points_at_jfr && !self.jfr_is_harmless {
            held.tries += 1;
            if held.tries < JFR_TRIES {
                self.held = Some(held);
                return Resolution::TryAgain;
            }
            let detail = format!(
                "drop --jfr for this test, which passes without JFR and fails with it: {}",
                held.ran.execution.cause()
            );
            return Resolution::Refuse(NotRun::new(NotRunKind::FailsUnderJfr, detail));
        }
        (self.flags_work, self.jfr_is_harmless) = (true, true);
        Resolution::Report(held.ran)
    }
}

#[cfg(test)]
mod tests {
    use jtfarm_model::{CellId, Execution, Way};

    use super::*;

    /// `C` is a conflict of flags, `F` another failure and `P` a pass; lower case is a try without JFR.
    fn check(tries: &str, has_jfr: bool) -> String {
        let mut confirmation = Confirmation::default();
        for letter in tries.chars() {
            assert_eq!(confirmation.next_try_is_without_jfr(), letter.is_lowercase(), "{tries}");
            let outcome = if letter.eq_ignore_ascii_case(&'P') { Outcome::Passed } else { Outcome::Failed };
            let execution = Execution::new(outcome, Way::Jtreg, Default::default());
            let ran = Ran { flag_conflict: (letter == 'C').then(String::new), ..execution.into() };
            match confirmation.resolve(Run { cell: CellId(0), ordinal: 0 }, ran.into(), has_jfr) {
                Resolution::TryAgain => {}
                Resolution::Report(ran) => return ran.execution.outcome.to_string(),
                Resolution::Refuse(reason) => return reason.kind.to_string(),
            }
        }
        "undecided".to_owned()
    }

    #[test]
    fn only_what_comes_again_is_blamed_on_the_campaign() {
        assert_eq!(check("CC", false), "invalid_flags");
        assert_eq!(check("CP", false), "failed");
        assert_eq!(check("F", false), "failed");
        assert_eq!(check("Ff", true), "failed");
        assert_eq!(check("FpFpP", true), "failed");
        assert_eq!(check("FpFpFpFpF", true), "fails_under_jfr");
    }
}
