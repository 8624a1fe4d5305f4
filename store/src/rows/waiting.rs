//! The rows that say why a campaign waits.

use super::*;

enumerations! {
    WorkerState { Active = 0, Away = 1, Paused = 2, SetAside = 3, Draining = 4, Drained = 5, Quarantined = 6 }
}

choices! {
    Wait {
        #[prost(message, optional, tag = 1)] queued: Queued = Queued,
        #[prost(message, optional, tag = 2)] unserved: Unserved = Unserved,
        #[prost(message, optional, tag = 3)] stranded: Stranded = Stranded,
    }
    Shortage {
        #[prost(message, optional, tag = 1)] missing: MissingWorker = Missing,
        #[prost(message, optional, tag = 2)] unavailable: UnavailableWorkers = Unavailable,
    }
}

stored_as_row!(Shortage);

structs! {
    Queued {
        #[prost(uint32, tag = 1)] place: u32,
        #[prost(uint32, tag = 2)] tied: u32,
        #[prost(message, optional, tag = 3)] behind: Option<SlotHolder>,
        #[prost(message, optional, tag = 4)] starts_in: Option<Time>,
    }
    SlotHolder {
        #[prost(bytes = "vec", tag = 1)] campaign: Vec<u8>,
        #[prost(string, tag = 2)] name: String,
        #[prost(string, tag = 3)] user: String,
        #[prost(sint32, tag = 4)] priority: i32,
    }
    Unserved {
        #[prost(uint32, tag = 1)] cells: u32,
        #[prost(message, optional, tag = 2)] shortage: Option<Shortage>,
        #[prost(message, optional, tag = 3)] gives_up_in: Option<Time>,
    }
    Stranded {
        #[prost(string, tag = 1)] worker: String,
        #[prost(message, optional, tag = 2)] taken_back_in: Option<Time>,
    }
    MissingWorker {
        #[prost(string, repeated, tag = 1)] names: Vec<String>,
        #[prost(string, repeated, tag = 2)] labels: Vec<String>,
        #[prost(uint32, optional, tag = 3)] platform: Option<u32>,
        #[prost(bool, tag = 4)] besides_those_tried: bool,
    }
    UnavailableWorkers {
        #[prost(message, repeated, tag = 1)] workers: Vec<UnavailableWorker>,
        #[prost(uint32, tag = 2)] others: u32,
    }
    UnavailableWorker {
        #[prost(string, tag = 1)] name: String,
        #[prost(bool, tag = 2)] connected: bool,
        #[prost(uint32, tag = 3)] state: u32,
    }
}
