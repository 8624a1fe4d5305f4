//! Finds out whether a failure needs a second copy of its test, as one over a fixed port or path does.
//!
//! jtreg never runs a test beside itself, so such a failure is the farm's doing. A failure that came beside
//! a copy is held back while the test runs in pairs, alone, and alone on a loaded machine. If it ever
//! comes without a copy it counts, and so does one that pairs do not bring back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jtfarm_model::{FailureKind, Outcome, Signature};

use crate::Now;
use crate::campaign::Ticket;
use crate::task::Ran;

/// Pairs must bring the failure back this often. A test that fails as often alone, or under load, then
/// passes as many runs of each kind with a chance well under 1%.
const FAILURES_IN_PAIRS: u32 = 6;
/// How long pairs go on without the failure. They stop sooner after many, and a slow test gets one.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_QUIET_PAIRS: u32 = 20;
/// For a failure that itself says that something is taken, which a test may hold for only a moment.
const PATIENCE_IF_TAKEN: Duration = Duration::from_secs(60);
const SIGNS_OF_TAKEN: [&str; 5] =
    ["BindException", "already in use", "AlreadyExists", "already exists", "FileLock"];
/// These bound the runs that a flaky test spends on checks.
const MOST_CHECKS: u32 = 8;
const MOST_CHECKS_OF_A_SIGNATURE: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    Pair,
    Alone,
    AloneUnderLoad,
}

impl Trial {
    pub fn copies(self) -> u32 {
        if self == Self::Pair { 2 } else { 1 }
    }
}

/// A result with the run that it is for.
pub type Ticketed = (Ticket, Box<Ran>);

/// What one campaign's runs have shown of one test, whatever the flags.
#[derive(Default)]
pub struct Copies {
    /// Only one copy may run at a time.
    collide: bool,
    /// The signature that showed it, if this worker found out.
    proof: Option<String>,
    seen_alone: BTreeSet<String>,
    checks_by_signature: BTreeMap<String, u32>,
    check: Option<Check>,
}

struct Check {
    signature: String,
    /// Never empty. The first is of the cell that is tried.
    held: Vec<Ticketed>,
    says_taken: bool,
    /// A test that has never passed probably never does, and one run alone shows that.
    starts_alone: bool,
    runs_in_pairs: u32,
    failures_in_pairs: u32,
    runs_alone: u32,
    runs_under_load: u32,
    /// The runs in pairs since the last failure, and the time that they took.
    quiet_runs: u32,
    quiet_time: Duration,
}

enum Next {
    Try(Trial),
    Count,
    SetAside,
}

impl Check {
    fn next(&self) -> Next {
        if self.failures_in_pairs < FAILURES_IN_PAIRS {
            let is_quiet = match self.says_taken {
                true => self.quiet_time >= PATIENCE_IF_TAKEN,
                false => self.quiet_time >= PATIENCE || self.quiet_runs >= 2 * MOST_QUIET_PAIRS,
            };
            if self.runs_alone < (2 * self.failures_in_pairs).max(self.starts_alone.into()) {
                Next::Try(Trial::Alone)
            } else if is_quiet && self.quiet_runs >= 2 {
                Next::Count
            } else {
                Next::Try(Trial::Pair)
            }
        } else if self.runs_alone < self.runs_in_pairs {
            Next::Try(Trial::Alone)
        } else if self.runs_under_load < self.runs_in_pairs {
            Next::Try(Trial::AloneUnderLoad)
        } else {
            Next::SetAside
        }
    }

    fn count(&mut self, trial: Trial, ran: &Ran, took: Duration) {
        let failed = cause(ran).is_some_and(|cause| cause.id == self.signature);
        match trial {
            Trial::Pair if failed => {
                (self.runs_in_pairs, self.failures_in_pairs) =
                    (self.runs_in_pairs + 1, self.failures_in_pairs + 1);
                (self.quiet_runs, self.quiet_time) = (0, Duration::ZERO);
            }
            Trial::Pair => {
                (self.runs_in_pairs, self.quiet_runs) = (self.runs_in_pairs + 1, self.quiet_runs + 1);
                self.quiet_time += took / 2;
            }
            // Another worker on the machine ran a copy all the same.
            _ if failed => {}
            Trial::Alone => self.runs_alone += 1,
            Trial::AloneUnderLoad => self.runs_under_load += 1,
        }
    }
}

/// The signature of a failure that a second copy could have caused.
fn cause(ran: &Ran) -> Option<&Signature> {
    let signature = ran.execution.signatures().first().filter(|_| ran.execution.outcome.is_failure())?;
    let is_its_own = matches!(signature.kind, FailureKind::Exhaustion | FailureKind::KilledParent);
    (!is_its_own && !signature.precedes_test()).then_some(signature)
}

impl Copies {
    pub fn collide(&self) -> bool {
        self.collide
    }

    /// Another worker has found out.
    pub fn assume_collisions(&mut self) {
        self.collide = true;
    }

    pub fn is_being_checked(&self) -> bool {
        self.check.is_some()
    }

    /// What to try once no run of the test is going, with a ticket of the cell to try it on.
    pub fn next_trial(&self) -> Option<(Trial, &Ticket)> {
        let check = self.check.as_ref()?;
        match check.next() {
            Next::Try(trial) => Some((trial, &check.held[0].0)),
            Next::Count | Next::SetAside => None,
        }
    }

    /// Takes note of any run of the test. `started` and `now` are when it began and ended.
    pub fn observe(&mut self, ran: &Ran, trial: Option<Trial>, started: Now, now: Now) {
        if let Some(cause) = cause(ran).filter(|_| !ran.was_beside_copy) {
            self.seen_alone.insert(cause.id.clone());
        }
        if let (Some(check), Some(trial)) = (&mut self.check, trial) {
            check.count(trial, ran, now - started);
        }
    }

    /// Gives the result back unless it is held. `has_passed` says whether its cell ever has.
    pub fn offer(&mut self, (ticket, mut ran): Ticketed, has_passed: bool) -> Option<Ticketed> {
        let suspect = cause(&ran).filter(|cause| ran.was_beside_copy && !self.seen_alone.contains(&cause.id));
        let Some(Signature { id, title, lines, .. }) = suspect else { return Some((ticket, ran)) };
        if self.collide {
            // A JVM should not crash whatever its neighbours do, so only the crash that was checked is excused.
            if ran.execution.outcome != Outcome::Crashed || self.proof.as_ref() == Some(id) {
                ran.execution.outcome = Outcome::Collision;
                ran.execution.evidence.iter_mut().for_each(|evidence| evidence.signatures.clear());
            }
            return Some((ticket, ran));
        }
        if let Some(check) = &mut self.check {
            check.held.push((ticket, ran));
            return None;
        }
        if self.checks_by_signature.values().sum::<u32>() >= MOST_CHECKS
            || self.checks_by_signature.get(id) >= Some(&MOST_CHECKS_OF_A_SIGNATURE)
        {
            return Some((ticket, ran));
        }
        *self.checks_by_signature.entry(id.clone()).or_default() += 1;
        self.check = Some(Check {
            signature: id.clone(),
            says_taken: SIGNS_OF_TAKEN.iter().any(|sign| title.contains(sign) || lines.contains(sign)),
            held: vec![(ticket, ran)],
            starts_alone: !has_passed,
            runs_in_pairs: 0,
            failures_in_pairs: 0,
            runs_alone: 0,
            runs_under_load: 0,
            quiet_runs: 0,
            quiet_time: Duration::ZERO,
        });
        None
    }

    /// The held results, if the check has come to an end.
    pub fn release(&mut self) -> Vec<Ticketed> {
        let is_over = |check: &mut Check| {
            self.collide
                || self.seen_alone.contains(&check.signature)
                || !matches!(check.next(), Next::Try(_))
        };
        let Some(check) = self.check.take_if(is_over) else { return Vec::new() };
        if matches!(check.next(), Next::SetAside) && !self.seen_alone.contains(&check.signature) {
            (self.collide, self.proof) = (true, Some(check.signature.clone()));
        }
        let mut released = Vec::new();
        for result in check.held {
            let is_cleared =
                !self.collide && cause(&result.1).is_some_and(|cause| cause.id == check.signature);
            // A failure with another signature may need a check of its own.
            released.extend(if is_cleared { Some(result) } else { self.offer(result, true) });
        }
        released
    }

    /// Forgets the held results of runs that have been taken back.
    pub fn retain(&mut self, mut is_open: impl FnMut(&Ticket) -> bool) {
        self.check.iter_mut().for_each(|check| check.held.retain(|(ticket, _)| is_open(ticket)));
        self.check.take_if(|check| check.held.is_empty());
    }
}
