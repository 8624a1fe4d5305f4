//! Decides when a replayable cell runs under jtreg all the same.

use std::time::Duration;

use jtfarm_model::{Execution, TallyByWay, Way};

/// The share of a cell's time that stays under jtreg, as a net for gross faults of replay.
const CONTROL_SHARE: f64 = 0.02;
/// What jtreg adds to a run, until that has been measured.
const JTREG_OVERHEAD: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Controls {
    tally: TallyByWay,
    replay_time: Duration,
    is_under_way: bool,
    finished: u32,
    time: Duration,
}

impl Controls {
    pub fn count(&mut self, execution: &Execution) {
        self.tally[execution.way].count(execution.outcome);
        if execution.way != Way::Jtreg {
            self.replay_time += execution.duration;
        }
    }

    pub fn start(&mut self) {
        self.is_under_way = true;
    }

    pub fn withdraw(&mut self) {
        self.is_under_way = false;
    }

    pub fn finish(&mut self, time: Duration) {
        self.is_under_way = false;
        self.finished += 1;
        self.time += time;
    }

    /// A failure in a shared agent may be an earlier test's doing, so a control, which has the agent to itself,
    /// cannot be compared with it. The cell gets fresh agents until one of those runs has passed.
    pub fn need_fresh_agent(&self) -> bool {
        let has_passed_alone = self.tally[Way::Replay].passed > 0;
        self.tally[Way::SharedAgent].failures() > 0 && !has_passed_alone
    }

    pub fn are_due(&self) -> bool {
        let (replays, alone) = (self.tally.replayed().runs(), self.tally[Way::Replay]);
        if replays == 0 || self.is_under_way {
            return false;
        }
        // Replays that all fail get a control each. A rare failure gets none, as none could confirm it.
        let is_suspicious = self.tally[Way::Jtreg].failures() == 0
            && u64::from(self.finished) < alone.failures().pow(2) / alone.runs().max(1);
        is_suspicious || self.have_time_for_one()
    }

    /// Whether one more would keep them within their share of the time.
    pub fn have_time_for_one(&self) -> bool {
        let mean_replay = self.replay_time.div_f64(self.tally.replayed().runs().max(1) as f64);
        let cost = self.time.checked_div(self.finished).unwrap_or(mean_replay + JTREG_OVERHEAD);
        !self.is_under_way && self.time + cost <= self.replay_time.mul_f64(CONTROL_SHARE)
    }

    pub fn have_no_jtreg_run(&self) -> bool {
        self.tally[Way::Jtreg].runs() == 0
    }
}

#[cfg(test)]
mod tests {
    use jtfarm_model::Outcome;

    use super::*;

    /// The controls among 10,000 runs of a 0.1 s test that takes 2 s under jtreg and passes there.
    fn controls(fails_every: u64) -> u32 {
        let mut controls = Controls::default();
        for run in 1..=10_000 {
            if controls.are_due() {
                controls.finish(Duration::from_secs(2));
                controls.tally[Way::Jtreg].count(Outcome::Passed);
            } else {
                let outcome = if run % fails_every == 0 { Outcome::Failed } else { Outcome::Passed };
                controls.tally[Way::Replay].count(outcome);
                controls.replay_time += Duration::from_millis(100);
            }
        }
        controls.finished
    }

    #[test]
    fn controls_take_a_fiftieth_of_the_time_unless_replays_fail_often() {
        assert_eq!((controls(u64::MAX), controls(1000), controls(1)), (9, 9, 5000));
    }
}
