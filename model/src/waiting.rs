//! Why a running campaign does not get its runs. The scheduler finds this out, and every view repeats it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CampaignId, Platform, WorkerState};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Queued(Queued),
    Unserved(Unserved),
    Stranded(Stranded),
}

/// Other campaigns have every slot that it could use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    /// One more than the number of campaigns of a higher priority that wait for the same workers.
    pub place: u32,
    /// The other waiting campaigns of its own priority. They take turns, so they share its place.
    pub tied: u32,
    /// The one with the highest priority among those that have the slots.
    pub behind: SlotHolder,
    /// Known if each campaign of a higher priority has an end in sight.
    pub starts_in: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotHolder {
    pub campaign: CampaignId,
    pub name: String,
    pub user: String,
    pub priority: i32,
}

/// No worker takes the runs of some cells. The campaign's other cells run meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unserved {
    pub cells: u32,
    pub shortage: Shortage,
    /// `None` while a worker has only paused, which is waited for without limit.
    pub gives_up_in: Option<Duration>,
}

/// All its runs that are out are with workers that have gone, and that may still hand in their results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stranded {
    pub worker: String,
    pub taken_back_in: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Missing(MissingWorker),
    Unavailable(UnavailableWorkers),
}

/// The farm knows no worker like this. Only the demands that it cannot meet are given, so there are none if
/// it has no worker at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MissingWorker {
    /// Any one of these.
    pub names: Vec<String>,
    /// All of these.
    pub labels: Vec<String>,
    pub platform: Option<Platform>,
    /// There are such workers, but they have tried the cells and cannot run them.
    pub besides_those_tried: bool,
}

/// The workers that could run the cells take no work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnavailableWorkers {
    /// The first few by name.
    pub workers: Vec<UnavailableWorker>,
    pub others: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnavailableWorker {
    pub name: String,
    pub connected: bool,
    pub state: WorkerState,
}

impl Wait {
    /// The same with its countdown, if it has one, at zero. It differs from an earlier one only if there is news.
    pub fn without_time(&self) -> Self {
        let zero = |time: Option<Duration>| time.and(Some(Duration::ZERO));
        match self.clone() {
            Self::Queued(queued) => Self::Queued(Queued { starts_in: zero(queued.starts_in), ..queued }),
            Self::Unserved(unserved) => {
                Self::Unserved(Unserved { gives_up_in: zero(unserved.gives_up_in), ..unserved })
            }
            Self::Stranded(stranded) => {
                Self::Stranded(Stranded { taken_back_in: Duration::ZERO, ..stranded })
            }
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing(missing) => missing.fmt(out),
            Self::Unavailable(UnavailableWorkers { workers, others }) => {
                let named: Vec<String> = workers.iter().map(ToString::to_string).collect();
                out.write_str(&named.join(", "))?;
                if *others > 0 { write!(out, ", and {others} more take no work either") } else { Ok(()) }
            }
        }
    }
}

impl fmt::Display for MissingWorker {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the farm has no worker")?;
        if !self.names.is_empty() {
            write!(out, " named `{}`", self.names.join("` or `"))?;
        }
        if !self.labels.is_empty() {
            let plural = if self.labels.len() > 1 { "s" } else { "" };
            write!(out, " with the label{plural} `{}`", self.labels.join("` and `"))?;
        }
        if let Some(platform) = self.platform {
            write!(out, " for {platform}")?;
        }
        if self.besides_those_tried {
            out.write_str(" besides those that could not run the test")?;
        }
        Ok(())
    }
}

impl fmt::Display for UnavailableWorker {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, connected, state } = self;
        match state {
            WorkerState::Away => write!(out, "worker {name} is gone"),
            _ if *connected => write!(out, "worker {name} is {state}"),
            _ => write!(out, "worker {name} is {state} and gone"),
        }
    }
}
