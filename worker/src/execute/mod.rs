//! Executes a task's runs in one of the ways: many under one jtreg process, or one by replay.

mod action;
mod agent;
mod batch;
pub mod console;
mod cores;
pub mod disturbance;
pub mod evidence;
mod interference;
mod masking;
pub mod recordings;
mod replay;
mod scratch;
pub mod supervision;
mod verdict;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jtfarm_jtreg::agent::{AgentUse, AgentUsers};
use jtfarm_jtreg::secrets::Secrets;
use jtfarm_model::{Evidence, Execution, Job, Outcome, Way};
use jtfarm_worker_core::{Assignment, Attempt, Event, Finished, TaskProgress, Unusable};
use tokio_util::sync::CancellationToken;

pub use self::replay::IdleAgents;
use crate::conditions::Guards;
use crate::context::Context;
use crate::copies::RunningCopy;
use crate::jobs::ReadyJob;

/// An assignment, with all that is needed to execute it.
pub struct Task {
    pub context: Arc<Context>,
    pub ready: Arc<ReadyJob>,
    pub assignment: Assignment,
    pub conditions: Arc<Guards>,
    pub cancel: CancellationToken,
    pub live: crate::live::LiveOutput,
}

/// The index of the run of a test that jtreg has named.
pub fn index_of_test(assignment: &Assignment, test: &str) -> Option<usize> {
    use jtfarm_jtreg::jtr::without_query;
    assignment.runs.iter().position(|run| without_query(&run.cell.test.name) == without_query(test))
}

/// Where an executor says how its runs are going.
pub type Tell<'a> = &'a (dyn Fn(TaskProgress) + Sync);

/// One way of executing runs. Each ends in [`verdict::judge`], so that all ways count alike.
trait Executor {
    /// A run that has not been told of when this returns is tried again.
    async fn run(task: Arc<Task>, tell: Tell<'_>);
}

/// Does what every way of executing needs, around the executor of the task's way.
pub async fn execute(task: Task, send: impl Fn(Event) + Sync) {
    let task = Arc::new(task);
    let Task { context, ready, assignment, cancel, .. } = &*task;
    context.idle_agents.make_way_for(&task).await;
    let (runs, locks) = (&assignment.runs, context.workspace.copy_locks.as_deref());
    // Exclusive tests take turns by another lock, so their tasks may overlap although their runs do not.
    let locks_for = |index: usize| locks.filter(|_| !runs[index].cell.test.exclusive);
    let copies = Mutex::new(HashMap::new());
    let running_copies = || copies.lock().expect("no holder of the lock panics");
    if let ([run], Some(locks)) = (&runs[..], locks_for(0)) {
        let Some(copy) =
            cancel.run_until_cancelled(RunningCopy::start(locks, &run.cell.test, run.is_only_copy)).await
        else {
            return;
        };
        running_copies().extend(copy.map(|copy| (0, copy)));
    }
    let tell = |mut progress: TaskProgress| {
        task.live.follow(&progress);
        match &mut progress {
            TaskProgress::Started(index) if runs.len() > 1 => {
                let copy = locks_for(*index)
                    .and_then(|it| RunningCopy::has_started(it, &runs[*index].cell.test).ok());
                running_copies().extend(copy.map(|copy| (*index, copy)));
            }
            TaskProgress::Finished(index, finished) => {
                let copy = running_copies().remove(index);
                if let Attempt::Ran(ran) = &mut finished.attempt {
                    ran.was_beside_copy = copy.is_some_and(|copy| copy.has_met_another());
                }
                if assignment.way == Way::Jtreg && !ready.disturbances.is_empty() {
                    disturbance::discard_result(&task, *index, finished);
                }
                hide_secrets(&ready.secrets, &mut finished.attempt);
                // The worker is about to pause, and nothing that ends on a full disk can be trusted.
                if context.workspace.is_full() {
                    *finished = Finished { isolation: finished.isolation, ..Attempt::Again.into() };
                }
                let changed = ready.bundles.iter().filter(|&&bundle| context.checkouts.has_changed(bundle));
                changed.for_each(|&bundle| send(Event::BundleChanged(bundle)));
            }
            _ => {}
        }
        send(Event::Progress(assignment.id, progress));
    };
    match assignment.way {
        Way::Jtreg => batch::Batch::run(task.clone(), &tell).await,
        Way::Replay | Way::SharedAgent => replay::Replay::run(task.clone(), &tell).await,
    }
}

fn agent_users() -> AgentUsers {
    AgentUsers::new(uuid::Uuid::new_v4().as_fields().0)
}

fn record_agent_use(job: &Job, attempt: &mut Attempt, agent_use: AgentUse) {
    let Attempt::Ran(ran) = attempt else { return };
    if job.shares_agents {
        ran.execution.agents = agent_use.turns;
    }
    if let Some(evidence) = &mut ran.execution.evidence {
        evidence.predecessors = agent_use.predecessors;
    }
}

/// Covers what was made of a console or an error. A run's own output has been dealt with by its judge.
fn hide_secrets(secrets: &Secrets, attempt: &mut Attempt) {
    match attempt {
        Attempt::Ran(ran) => {
            let Some(Evidence { status, signatures, artifacts, .. }) = ran.execution.evidence.as_deref_mut()
            else {
                return;
            };
            let of_signatures = signatures.iter_mut().flat_map(|it| [&mut it.title, &mut it.lines]);
            let names = artifacts.iter_mut().map(|artifact| &mut artifact.name);
            of_signatures.chain(names).chain([status]).for_each(|text| secrets.hide(text));
        }
        Attempt::NotRun(Unusable::Refused(reason)) => secrets.hide(&mut reason.detail),
        Attempt::NotRun(Unusable::Fault(fault)) => secrets.hide(&mut fault.detail),
        Attempt::Again => {}
    }
}

pub fn host_fault(cause: &str, lines: &str, way: Way) -> Attempt {
    let evidence = Evidence {
        status: cause.to_owned(),
        signatures: vec![jtfarm_triage::host_fault(cause, lines)],
        load: crate::machine::load_average(),
        ..Evidence::default()
    };
    let execution = Execution {
        evidence: Some(Box::new(evidence)),
        ..Execution::new(Outcome::HostFault, way, Duration::ZERO)
    };
    Attempt::Ran(Box::new(execution.into()))
}

/// The worker's own means failed, so nothing can be said of the test.
async fn broken(task: &Task, error: &std::io::Error) -> Attempt {
    // What it lacked had been taken by a run, which says nothing of the host either.
    if task.context.limits.read_now().await {
        return Attempt::Again;
    }
    match task.context.check_directories() {
        Err(fault) => Attempt::not_run(fault),
        Ok(()) => host_fault(&format!("the worker cannot run the test: {error}"), "", task.assignment.way),
    }
}
