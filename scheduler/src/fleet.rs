//! Counts the workers and slots that serve one campaign.

use jtfarm_model::Machine;

use crate::workers::Worker;

#[derive(Default)]
pub struct Fleet {
    pub workers: u32,
    pub slots: u32,
    /// Why one of them takes no work, for those who watch the campaign.
    pub paused: Option<String>,
}

impl Fleet {
    pub fn of(workers: &[&Worker], slots_on: impl Fn(&Machine) -> u32) -> Self {
        let mut fleet = Self::default();
        for worker in workers {
            fleet.workers += 1;
            fleet.slots += slots_on(&worker.record.machine);
            if let Some(reason) = &worker.paused {
                fleet.paused = Some(format!("worker {} has paused: {reason}", worker.record.machine.name));
            }
        }
        fleet
    }
}
