//! What becomes of a run that exhausted the worker or killed its parent, or that was beside one that did.

use std::io;
use std::time::Duration;

use jtfarm_model::{Execution, FailureKind, Outcome};
use jtfarm_worker_core::{Attempt, Finished, Isolation, Ran};

use super::evidence::Gathering;
use super::supervision::Interference;
use super::verdict::keep;
use super::{Task, host_fault};
use crate::limits::{Exhaustion, Resource};

/// A run that had not ended when something interfered with its processes.
pub struct Interrupted {
    /// In the task's assignment.
    pub index: usize,
    /// No other test has run in the same processes.
    pub was_alone: bool,
    pub duration: Duration,
    pub seed: Option<i64>,
    /// As much as is known. jtreg takes a test's output with it when it is killed.
    pub output: String,
}

/// Until the run that needed the room has ended, another try would only be stopped again.
pub async fn wait_for_room(task: &Task, interference: &Interference) {
    if let Interference::MadeRoom(other) = interference {
        task.cancel.run_until_cancelled(other.cancelled()).await;
    }
}

pub fn settle(task: &Task, interference: &Interference, run: Interrupted) -> io::Result<Finished> {
    let again = |isolation| Finished { isolation, ..Attempt::Again.into() };
    let is_suspect = task.assignment.runs[run.index].is_suspect;
    Ok(match interference {
        Interference::MadeRoom(_) | Interference::JobEnded => again(None),
        _ if !run.was_alone => again(Some(Isolation::OwnProcess)),
        Interference::SharedShortage => again(Some(Isolation::WholeWorker)),
        &Interference::Exhaustion(Exhaustion { resource, held, capacity }) => {
            let title = format!("The run took all of the worker's {}", resource.name());
            let (held, capacity) = (resource.amount(held), resource.amount(capacity));
            let lines = format!("It was killed when it held {held}, of {capacity} in all.");
            let failure = fail(task, run, FailureKind::Exhaustion, &title, &lines)?;
            Finished { isolation: Some(Isolation::WholeWorker), ..failure.into() }
        }
        // Nothing says who sent a SIGKILL, and it may have been an administrator.
        Interference::ParentKilled(_) if !is_suspect => again(Some(Isolation::OwnProcess)),
        Interference::ParentKilled(signal) => {
            let title = "The test killed its parent process or its process group";
            let lines = format!("The process that started it was ended by {signal}.");
            fail(task, run, FailureKind::KilledParent, title, &lines)?.into()
        }
    })
}

/// A failure says nothing of its test if something other than a run had used up the `starved` resource.
pub fn unless_starved(task: &Task, finished: Finished, starved: Option<Resource>) -> Finished {
    match (&finished.attempt, starved) {
        (Attempt::Ran(ran), Some(resource)) if ran.execution.outcome.is_failure() => {
            let cause = format!("the machine ran out of {}", resource.name());
            let attempt = host_fault(&cause, ran.execution.cause(), task.assignment.way);
            Finished { attempt, ..finished }
        }
        _ => finished,
    }
}

fn fail(
    task: &Task,
    mut run: Interrupted,
    kind: FailureKind,
    title: &str,
    lines: &str,
) -> io::Result<Attempt> {
    let mut ran = Ran::from(Execution {
        seed: run.seed,
        ..Execution::new(Outcome::Failed, task.assignment.way, run.duration)
    });
    let mut gathering = Gathering::new(&task.context.staging, &task.ready.secrets)?;
    if !run.output.is_empty() {
        task.ready.secrets.hide(&mut run.output);
        gathering.add_text("output.txt", &run.output);
    }
    let test = &task.assignment.runs[run.index].cell.test.name;
    let signature = jtfarm_triage::observed_failure(kind, test, title, lines);
    keep(&mut ran, &format!("Failed. {title}"), vec![signature], gathering);
    Ok(Attempt::Ran(Box::new(ran)))
}
