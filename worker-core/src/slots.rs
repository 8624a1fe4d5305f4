//! The tasks that hold a worker's slots.

use std::collections::BTreeMap;

use jtfarm_model::{CampaignId, Conditions};

use crate::campaign::Ticket;
use crate::cell::Purpose;
use crate::collision::Trial;
use crate::task::TaskId;
use crate::{JobId, Now};

/// A replay, or a jtreg process.
pub struct Task {
    pub job: JobId,
    pub slots: u32,
    /// By index. `None` once a run is finished or withdrawn.
    pub runs: Vec<Option<Placed>>,
    pub conditions: Conditions,
    /// Nothing else may start while it runs.
    pub has_whole_worker: bool,
    pub began: Now,
    /// A test has started in it. To wind it up before that could undo the same start for ever.
    pub has_begun: bool,
    pub is_cancelled: bool,
}

impl Task {
    pub fn is_batch(&self) -> bool {
        self.runs.len() > 1
    }
}

/// A run in a task.
pub struct Placed {
    pub ticket: Ticket,
    pub purpose: Purpose,
    /// The part that it has in a check for collisions.
    pub trial: Option<Trial>,
    /// It is run only for that check. Its ticket belongs to a failure that is held back.
    pub is_extra: bool,
    pub started: Option<Now>,
    pub was_beside_copy: bool,
}

impl Placed {
    pub fn new(ticket: Ticket, purpose: Purpose, trial: Option<Trial>, is_extra: bool) -> Self {
        Self { ticket, purpose, trial, is_extra, started: None, was_beside_copy: false }
    }
}

#[derive(Default)]
pub struct Slots {
    pub tasks: BTreeMap<TaskId, Task>,
    last_id: u64,
    /// When the worker was last empty. Since then all tasks have had the same shared conditions.
    pub busy_since: Now,
}

impl Slots {
    pub fn add(&mut self, task: Task) -> TaskId {
        if self.tasks.is_empty() {
            self.busy_since = task.began;
        }
        self.last_id += 1;
        self.tasks.insert(TaskId(self.last_id), task);
        TaskId(self.last_id)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Placed> {
        self.tasks.values().flat_map(|task| task.runs.iter().flatten())
    }

    pub fn held(&self) -> u32 {
        self.tasks.values().map(|task| task.slots).sum()
    }

    pub fn held_by(&self, campaign: CampaignId) -> u32 {
        self.tasks.values().filter(|task| task.job.campaign == campaign).map(|task| task.slots).sum()
    }

    /// The conditions that every running task feels; `None` if there is no task.
    pub fn shared_conditions(&self) -> Option<Conditions> {
        self.tasks.values().next().map(|task| task.conditions.shared())
    }

    pub fn suits(&self, conditions: Conditions) -> bool {
        self.shared_conditions().is_none_or(|shared| shared == conditions.shared())
    }

    /// Notes that a run has begun, and which runs of the same test it meets.
    pub fn start(&mut self, id: TaskId, index: usize, now: Now) -> Option<&Placed> {
        let mut run = self.tasks.get_mut(&id)?.runs[index].take()?;
        let others = self.tasks.values_mut().flat_map(|task| task.runs.iter_mut().flatten());
        for other in
            others.filter(|other| other.started.is_some() && other.ticket.test() == run.ticket.test())
        {
            // Exclusive tests take turns by a lock, although their tasks overlap.
            let meet = !run.ticket.cell.test.exclusive;
            other.was_beside_copy |= meet;
            run.was_beside_copy |= meet;
        }
        run.started = Some(now);
        let task = self.tasks.get_mut(&id)?;
        task.has_begun = true;
        Some(task.runs[index].insert(run))
    }
}
