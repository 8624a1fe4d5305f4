//! The messages that say why a campaign waits.

use super::*;

choices! {
    Wait in wait { Queued, Unserved, Stranded }
    Shortage in shortage { Missing, Unavailable }
}

enumerations! {
    WorkerState { Active, Away, Paused, SetAside, Draining, Drained, Quarantined }
}

messages! {
    Queued { place, tied, behind, starts_in }
    SlotHolder { campaign, name, user, priority }
    Unserved { cells, shortage, gives_up_in }
    Stranded { worker, taken_back_in }
    MissingWorker { names, labels, platform, besides_those_tried }
    UnavailableWorkers { workers, others }
    UnavailableWorker { name, connected, state }
}

impl Wire<Option<v1::Shortage>> for Shortage {
    fn into_wire(self) -> Option<v1::Shortage> {
        Some(self.into_wire())
    }

    fn from_wire(wire: Option<v1::Shortage>) -> Result<Self, Malformed> {
        Self::from_wire(wire.ok_or(Malformed("Shortage"))?)
    }
}
