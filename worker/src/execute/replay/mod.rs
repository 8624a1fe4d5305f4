//! Runs a captured test again without jtreg: the same commands, in fresh JVMs or in jtreg's agents.

mod compiling;
mod idle_agents;
mod own_jvm;
mod player;
mod work_directory;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use jtfarm_jtreg::invocation::{RecipeShape, RunOptions};
use jtfarm_jtreg::recipe::NotReplayable;
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::{MAX_TESTS_IN_AGENT, OptionName, Test, Way};
use jtfarm_worker_core::{AssignedRun, Attempt, CacheChange, CellMode, Finished, TaskProgress};

pub use self::idle_agents::IdleAgents;
use self::player::{Playable, Played, Player};
use self::work_directory::WorkDirectory;
use super::interference::{Interrupted, settle, unless_starved, wait_for_room};
use super::supervision::Supervision;
use super::verdict::{Completed, judge};
use super::{Executor, Task, Tell, broken, record_agent_use};
use crate::cache::{Captured, CapturedClasses};
use crate::context::blocking;

#[derive(Clone)]
pub struct Replay(Arc<Task>);

/// The tests of one run. All but the last only bring the agents into the state that they had in another run.
struct Sequence<T> {
    predecessors: Vec<T>,
    counted: T,
}

impl Executor for Replay {
    async fn run(task: Arc<Task>, tell: Tell<'_>) {
        let finished = match Self(task.clone()).attempt().await {
            Ok(finished) => finished,
            Err(error) => broken(&task, &error).await.into(),
        };
        tell(TaskProgress::Finished(0, finished));
    }
}

impl Replay {
    fn assigned(&self) -> &AssignedRun {
        &self.0.assignment.runs[0]
    }

    /// Whether the run may follow others in their agents, and leave its own to the next.
    fn may_share_agents(&self) -> bool {
        let (Task { ready, assignment, .. }, run) = (&*self.0, self.assigned());
        // A thread that a disturbance still holds must not be left to the next test.
        let is_disturbed = !ready.disturbances.is_empty();
        let must_be_apart = run.needs_fresh_agent || run.is_suspect || run.is_only_copy || is_disturbed;
        ready.job.shares_agents
            && !must_be_apart
            && !assignment.has_whole_worker
            && assignment.conditions.cpus == 0
    }

    async fn attempt(self) -> io::Result<Finished> {
        let (task, replay) = (self.0.clone(), self.clone());
        let Some(captured) = blocking(move || replay.look_up()).await else {
            return Ok(to_be_captured_again());
        };
        let idle = match captured.counted.1.recipe.uses_agents() {
            true => task.context.idle_agents.take(&task, self.may_share_agents()).await,
            false => None,
        };
        let ((keeper, used), replay) = (idle.unzip(), self.clone());
        let Some((mut directory, mut sequence)) = blocking(move || replay.lay_out(used, captured)).await?
        else {
            return Ok(to_be_captured_again());
        };
        if !task.ready.disturbances.is_empty() {
            let (task, copy, counted) = (task.clone(), directory.next_classes_directory(), sequence.counted);
            sequence.counted = match blocking(move || counted.disturb(&task, copy)).await? {
                Ok(disturbed) => disturbed,
                Err(refusal) => {
                    blocking(move || drop(directory)).await;
                    return Ok(refusal.into());
                }
            };
        }
        let mut supervision = match keeper {
            Some(keeper) => Supervision::resume(&task.context, &directory.sandbox, keeper),
            None => Supervision::begin(&task.context, &directory.sandbox)?,
        };
        supervision.run_tests_of(&task);
        let run_options = RunOptions::new(
            &task.ready.job.options,
            Some(&directory.sandbox.temporary),
            task.assignment.seed,
        );
        let (was_alone, started) = (directory.users.tests().len() == 0, Instant::now());
        let player = Player {
            task: &task,
            supervision: &mut supervision,
            directory: &mut directory,
            run_options: &run_options,
        };
        let played = task.cancel.run_until_cancelled(play_in_turn(player, &sequence)).await;
        let jtr = played.as_ref().and_then(|played| played.as_ref().ok()).map(|played| &played.jtr);
        let verdict = jtr.map(|jtr| jtr.status.verdict);
        let has_passed = verdict == Some(StatusKind::Passed);

        let agents_stay = matches!(verdict, Some(StatusKind::Passed | StatusKind::Failed))
            && self.may_share_agents()
            && !directory.agents.is_empty()
            && directory.users.tests().len() < MAX_TESTS_IN_AGENT
            && supervision.may_stay(has_passed).await;
        // After a failure the agents are killed instead, since their shutdown hooks could delete evidence.
        if has_passed && !agents_stay {
            directory.agents.close(&mut supervision).await;
        }
        if !agents_stay && let Some(interference) = supervision.sweep(has_passed, None).await {
            let sections = jtr.iter().flat_map(|jtr| &jtr.sections);
            let run = Interrupted {
                index: 0,
                was_alone,
                duration: started.elapsed(),
                seed: run_options.seed(),
                output: sections.flat_map(|it| [it.stdout(), it.stream("System.err")]).collect(),
            };
            blocking(move || drop(directory)).await;
            supervision.end();
            wait_for_room(&task, &interference).await;
            return blocking(move || settle(&self.0, &interference, run)).await;
        }
        let conclude = move || {
            let finished = match played {
                Some(played) => played.and_then(|played| {
                    self.conclude(&sequence.counted, &directory.scratch, run_options.seed(), played)
                }),
                None => Ok(Attempt::Again.into()),
            };
            (finished, (agents_stay && directory.empty_scratch()).then_some(directory))
        };
        let starved = supervision.starved_since(started);
        let (finished, directory) = blocking(conclude).await;
        match directory {
            Some(directory) => task.context.idle_agents.put(&task, supervision.pause(), directory),
            // Its agents are alive, and a keeper that is dropped kills them.
            None if agents_stay => drop(supervision.pause()),
            None => supervision.end(),
        }
        Ok(unless_starved(&task, finished?, starved))
    }

    /// `None` if one of the tests must be captured again.
    fn look_up(&self) -> Option<Sequence<(Test, Arc<Captured>)>> {
        let Task { ready, assignment, .. } = &*self.0;
        let shape = RecipeShape::of(&ready.job.options, assignment.seed);
        let captured = |test: &Test| Some((test.clone(), ready.cache.captured(test, shape)?));
        let predecessors = ready.job.predecessors.iter().map(captured).collect::<Option<_>>()?;
        Some(Sequence { predecessors, counted: captured(&self.assigned().cell.test)? })
    }

    /// `None` if the cached classes have been changed.
    fn lay_out(
        &self,
        used: Option<WorkDirectory>,
        sequence: Sequence<(Test, Arc<Captured>)>,
    ) -> io::Result<Option<(WorkDirectory, Sequence<Playable>)>> {
        let mut directory = used.map_or_else(|| WorkDirectory::new(&self.0.context.workspace), Ok)?;
        let mut playable = |(test, captured): (Test, Arc<Captured>)| {
            directory.add_agent_files(&captured.recipe)?;
            let classes = match &captured.classes {
                CapturedClasses::Compiled(snapshot) if snapshot.is_intact() => snapshot.directory.clone(),
                CapturedClasses::Compiled(snapshot) => {
                    self.0.ready.cache.discard_classes(&test, snapshot, false);
                    return Ok(None);
                }
                CapturedClasses::Initial(files) => {
                    let own = directory.next_classes_directory();
                    files.write(&own).map(|()| own)?
                }
            };
            Ok::<_, io::Error>(Some(Playable { test, captured, classes, disturbed: None }))
        };
        let predecessors: Option<Vec<Playable>> =
            sequence.predecessors.into_iter().map(&mut playable).collect::<io::Result<_>>()?;
        let sequence = predecessors.zip(playable(sequence.counted)?);
        Ok(sequence.map(|(predecessors, counted)| (directory, Sequence { predecessors, counted })))
    }

    fn conclude(
        &self,
        playable: &Playable,
        scratch: &str,
        seed: Option<i64>,
        played: Played,
    ) -> io::Result<Finished> {
        let Played { ref jtr, duration, last_jvm, agent_use } = played;
        let ready = &self.0.ready;
        // Classes that changed under a run may have decided its verdict. If they are gone, the test is not to blame.
        if let CapturedClasses::Compiled(snapshot) = &playable.captured.classes
            && !snapshot.is_intact()
        {
            ready.cache.discard_classes(&playable.test, snapshot, snapshot.directory.exists());
            return Ok(to_be_captured_again());
        }
        let needs_handler = jtr.status.is_timeout() && ready.job.options.has(OptionName::TimeoutHandler);
        let cache_change = needs_handler.then(|| {
            CacheChange::Mode(CellMode::JtregOnly(NotReplayable::Option("-timeoutHandler".to_owned())))
        });
        // Predecessors that the job names are part of its experiment, so the run counts as a plain replay.
        let has_shared = ready.job.predecessors.is_empty() && !agent_use.predecessors.is_empty();
        let completed = Completed {
            jtr,
            jtr_text: None,
            scratch: Path::new(scratch),
            last_jvm,
            way: if has_shared { Way::SharedAgent } else { Way::Replay },
            duration,
            seed,
            is_sample: self.assigned().is_sample,
        };
        let mut attempt = judge(&self.0, &completed)?;
        record_agent_use(&ready.job, &mut attempt, agent_use);
        let mut finished = Finished { attempt, cache_change, isolation: None };
        if let Some(disturbed) = &playable.disturbed {
            disturbed.conclude(&mut finished);
        }
        Ok(finished)
    }
}

fn to_be_captured_again() -> Finished {
    Finished { cache_change: Some(CacheChange::ClassesLost), ..Attempt::Again.into() }
}

async fn play_in_turn(mut player: Player<'_, '_>, sequence: &Sequence<Playable>) -> io::Result<Played> {
    for predecessor in &sequence.predecessors {
        player.play(predecessor).await?;
        player.directory.empty_scratch();
    }
    player.play(&sequence.counted).await
}
