//! Finds out whether a test fails only because a paused thread has the probe's frames on its stack.
//!
//! No machine adds frames to a thread that it holds back, so such a failure is jtfarm's doing. A new failure is
//! followed by runs that do not count, with the same sites and a pause that waits for a lock. Half of them wait in
//! the probe, and half in the test's own method. The frames are to blame if just the first kind fails.

use std::collections::BTreeMap;

use crate::instrument::Disturbances;

/// Of each kind. A test that fails in half of all runs gives this picture with a chance of 1 in 256.
const RUNS_TO_BLAME_FRAMES: u32 = 4;
/// A check in which the failure does not come at all may have been unlucky.
const MOST_CHECKS_OF_A_SIGNATURE: u32 = 3;
const MOST_SIGNATURES: usize = 8;

/// Where a paused thread waits for its lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockPlace {
    InTest,
    InProbe,
}

/// One run of a check.
pub struct Trial {
    pub disturbances: Disturbances,
    pub place: LockPlace,
    /// Tells it from the runs of an earlier check that are still going.
    check: u32,
}

#[derive(Default)]
pub struct FrameCheck {
    checks_by_signature: BTreeMap<String, u32>,
    checks: u32,
    open: Option<Open>,
}

struct Open {
    signature: String,
    disturbances: Disturbances,
    started: u32,
    passes_in_test: u32,
    failures_in_probe: u32,
}

impl FrameCheck {
    pub fn blames_frames(&self) -> bool {
        self.open
            .as_ref()
            .is_some_and(|it| it.passes_in_test.min(it.failures_in_probe) >= RUNS_TO_BLAME_FRAMES)
    }

    /// Takes note of a failure that came with these disturbances.
    pub fn suspect(&mut self, signature: &str, disturbances: &Disturbances) {
        let checks = self.checks_by_signature.get(signature).copied().unwrap_or(0);
        let has_room = checks > 0 || self.checks_by_signature.len() < MOST_SIGNATURES;
        if self.open.is_none() && checks < MOST_CHECKS_OF_A_SIGNATURE && has_room {
            self.checks_by_signature.insert(signature.to_owned(), checks + 1);
            self.checks += 1;
            let (signature, disturbances) = (signature.to_owned(), disturbances.clone());
            self.open =
                Some(Open { signature, disturbances, started: 0, passes_in_test: 0, failures_in_probe: 0 });
        }
    }

    /// What must run instead of the next run with pauses, if anything.
    pub fn next_trial(&mut self) -> Option<Trial> {
        let open = self.open.as_mut()?;
        let place = if open.started % 2 == 0 { LockPlace::InTest } else { LockPlace::InProbe };
        open.started += 1;
        Some(Trial { disturbances: open.disturbances.clone(), place, check: self.checks })
    }

    pub fn learn(&mut self, trial: &Trial, has_passed: bool) {
        if trial.check != self.checks || self.blames_frames() {
            return;
        }
        let Some(open) = &mut self.open else { return };
        match (trial.place, has_passed) {
            (LockPlace::InTest, true) => open.passes_in_test += 1,
            (LockPlace::InProbe, false) => open.failures_in_probe += 1,
            (LockPlace::InTest, false) => {
                self.checks_by_signature.insert(open.signature.clone(), MOST_CHECKS_OF_A_SIGNATURE);
                self.open = None;
            }
            (LockPlace::InProbe, true) => self.open = None,
        }
    }
}
