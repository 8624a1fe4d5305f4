//! Runs a captured test again without jtreg: the same commands, each in a fresh JVM.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jtfarm_jtreg::invocation::{RecipeShape, RunOptions};
use jtfarm_jtreg::jtr::{Jtr, Section};
use jtfarm_jtreg::recipe::{NotReplayable, Places, Step};
use jtfarm_jtreg::rerun::jvm_options;
use jtfarm_jtreg::status::{JavaExit, Status, StatusKind};
use jtfarm_model::{OptionName, Way};
use jtfarm_worker_core::{AssignedRun, Attempt, CacheChange, CellMode, Finished, TaskProgress};
use rustix::fs::FlockOperation;
use tokio_util::sync::CancellationToken;

use super::interference::{Interrupted, settle, unless_starved, wait_for_room};
use super::supervision::Supervision;
use super::verdict::{Completed, LastJvm, judge};
use super::{Executor, Task, Tell, broken};
use crate::cache::{Captured, copy_tree, fingerprint};
use crate::context::blocking;
use crate::keeper::{Command, Ended, Reply, Request};
use crate::workspace::{Sandbox, exclusive_lock_file};

/// jtreg's default.
const OUTPUT_LIMIT: usize = 100_000;
const MAX_OUTPUT_LIMIT: usize = 16 << 20;

pub struct Replay(Arc<Task>);

/// The directories and options of one replay.
struct WorkDirectory {
    captured: Arc<Captured>,
    sandbox: Sandbox,
    scratch: String,
    classes: PathBuf,
    /// Of a copy of the classes.
    fingerprint: Option<u64>,
    run_options: RunOptions,
}

struct Played {
    jtr: Jtr,
    duration: Duration,
    last_jvm: Option<LastJvm>,
}

impl Executor for Replay {
    async fn run(task: Arc<Task>, tell: Tell<'_>) {
        let finished = Arc::new(Self(task.clone())).attempt(&task.cancel).await;
        let finished = match finished {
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

    async fn attempt(self: Arc<Self>, cancel: &CancellationToken) -> io::Result<Finished> {
        let replay = self.clone();
        let Some(place) = blocking(move || replay.make_work_directory()).await? else {
            return Ok(Finished { cache_change: Some(CacheChange::ClassesLost), ..Attempt::Again.into() });
        };
        let task = self.0.clone();
        let (mut supervision, started) = (Supervision::begin(&task.context, &place.sandbox)?, Instant::now());
        let played = cancel.run_until_cancelled(self.play(&mut supervision, &place)).await;
        let jtr = played.as_ref().and_then(|played| played.as_ref().ok()).map(|played| &played.jtr);
        let has_passed = jtr.is_some_and(|jtr| jtr.status.verdict == StatusKind::Passed);

        if let Some(interference) = supervision.sweep(has_passed, None).await {
            let sections = jtr.iter().flat_map(|jtr| &jtr.sections);
            let run = Interrupted {
                index: 0,
                was_alone: true,
                duration: started.elapsed(),
                seed: place.run_options.seed(),
                output: sections.flat_map(|it| [it.stdout(), it.stream("System.err")]).collect(),
            };
            blocking(move || drop(place)).await;
            supervision.end();
            wait_for_room(&task, &interference).await;
            return blocking(move || settle(&self.0, &interference, run)).await;
        }
        let conclude = move || match played {
            Some(played) => played.and_then(|played| self.conclude(&place, played)),
            None => Ok(Attempt::Again.into()),
        };
        let starved = supervision.starved_since(started);
        let finished = blocking(conclude).await;
        supervision.end();
        Ok(unless_starved(&task, finished?, starved))
    }

    /// `None` if the cached classes have been changed.
    fn make_work_directory(&self) -> io::Result<Option<WorkDirectory>> {
        let Task { ready, assignment, .. } = &*self.0;
        let (test, shape) =
            (&self.assigned().cell.test, RecipeShape::of(&ready.job.options, assignment.seed));
        let Some(captured) = ready.cache.captured(test, shape) else { return Ok(None) };
        let sandbox = self.0.context.workspace.sandbox()?;
        let scratch = format!("{}/scratch", sandbox.directory);
        fs::create_dir(&scratch)?;
        let mut classes = captured.classes.directory.clone();
        if self.assigned().needs_own_classes {
            if !captured.classes.is_intact() {
                ready.cache.discard_classes(test, &captured.classes, false);
                return Ok(None);
            }
            let copy = Path::new(&sandbox.directory).join("classes");
            copy_tree(&classes, &copy)?;
            classes = copy;
        }
        let run_options =
            RunOptions::new(&self.0.ready.job.options, Some(&sandbox.temporary), self.0.assignment.seed);
        Ok(Some(WorkDirectory {
            fingerprint: self.assigned().needs_own_classes.then(|| fingerprint(&classes)),
            captured,
            sandbox,
            scratch,
            classes,
            run_options,
        }))
    }

    async fn play(&self, supervision: &mut Supervision<'_>, place: &WorkDirectory) -> io::Result<Played> {
        let recipe = &place.captured.recipe;
        let _exclusive = if recipe.exclusive { Some(self.wait_for_exclusive_access().await?) } else { None };
        let started = Instant::now();
        let (mut sections, mut last_jvm) = (Vec::new(), None);
        let mut status = Status::new(StatusKind::Error, "the recipe has no actions");
        for (index, step) in recipe.steps.iter().enumerate() {
            let step = step.fill(&Places {
                classes: &place.classes.to_string_lossy(),
                scratch: &place.scratch,
                argument_file: &format!("{}/{}.{index}.jta", place.sandbox.directory, step.action),
                run_options: &place.run_options,
            });
            // jtreg cannot start the next action either, and takes that for an error of the test's.
            if index > 0 && !Path::new(&place.scratch).is_dir() {
                status = Status::new(StatusKind::Error, "The test has removed its scratch directory");
                break;
            }
            step.files.iter().try_for_each(|(path, text)| fs::write(path, text))?;
            let ended = self.execute(supervision, &step, &place.scratch).await?;
            status = match step.timeout.filter(|_| ended.thread_dumps.is_some()) {
                Some(limit) => Status::timed_out(&step.words[0], limit.as_millis()),
                None => Status::of_java_exit(&JavaExit {
                    code: ended.code,
                    status_line: ended.status_line.as_deref(),
                    expect_failure: step.expect_failure,
                    code_must_agree: recipe.exit_code_must_agree,
                }),
            };
            last_jvm = Some(LastJvm { exit_code: ended.code, options: jvm_options(&step.words).to_vec() });
            sections.push(section(&step, ended, &status, &place.scratch));
            if status.verdict != StatusKind::Passed {
                break;
            }
        }
        let properties = [
            ("test", self.assigned().cell.test.name.clone()),
            ("testJDK", self.0.ready.job.build.jdk.clone()),
            ("jtregVersion", recipe.jtreg_version.clone()),
            ("execStatus", status.to_string()),
            ("replayedBy", format!("jtfarm {}", env!("CARGO_PKG_VERSION"))),
        ];
        let properties: HashMap<String, String> =
            properties.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Played { jtr: Jtr { properties, sections, status }, duration: started.elapsed(), last_jvm })
    }

    /// The same lock as jtreg's `-lock`.
    async fn wait_for_exclusive_access(&self) -> io::Result<File> {
        let path = self
            .0
            .ready
            .job
            .options
            .values(OptionName::Lock)
            .next()
            .map_or_else(exclusive_lock_file, str::to_owned);
        let file = File::options().create(true).append(true).open(path)?;
        loop {
            match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => return Ok(file),
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::ACCESS) => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn execute(
        &self,
        supervision: &mut Supervision<'_>,
        step: &Step,
        scratch: &str,
    ) -> io::Result<Ended> {
        let mut launcher = self.0.ready.job.options.launcher_options.iter().rev();
        // As in jtreg, the suite's own size comes before the launcher's.
        let of_suite = self.assigned().cell.test.max_output_size.map(|size| size as usize);
        let limit = of_suite.or_else(|| {
            launcher.find_map(|option| option.strip_prefix("-Djavatest.maxOutputSize=")?.parse().ok())
        });
        let command = Command {
            words: step.words.clone(),
            environment: step.environment.clone(),
            directory: scratch.to_owned(),
            cpus: Vec::new(),
            output_limit: limit.unwrap_or(OUTPUT_LIMIT).min(MAX_OUTPUT_LIMIT),
            announce: None,
        };
        supervision.send(&Request::Run(self.0.conditions.adjust(command))).await?;
        let reply =
            match tokio::time::timeout(step.timeout.unwrap_or(Duration::MAX), supervision.receive()).await {
                Ok(reply) => reply?,
                Err(_) => {
                    supervision.send(&Request::TimeOut { jstack: self.0.ready.jstack() }).await?;
                    supervision.receive().await?
                }
            };
        match reply {
            Reply::Ended(ended) => Ok(ended),
            Reply::CannotStart(why) => Err(io::Error::other(why)),
            _ => Err(io::Error::other("the keeper is out of step")),
        }
    }

    fn conclude(&self, place: &WorkDirectory, played: Played) -> io::Result<Finished> {
        let Played { ref jtr, duration, last_jvm } = played;
        let wrote_classes = match place.fingerprint {
            Some(before) => fingerprint(&place.classes) != before,
            None => !place.captured.classes.is_intact(),
        };
        // Classes that are gone were removed from the cache, which says nothing of this test.
        if wrote_classes && !place.classes.exists() {
            self.0.ready.cache.discard_classes(&self.assigned().cell.test, &place.captured.classes, false);
            return Ok(Finished { cache_change: Some(CacheChange::ClassesLost), ..Attempt::Again.into() });
        }
        let for_jtreg = |reason| Some(CacheChange::Mode(CellMode::JtregOnly(reason)));
        let cache_change = if wrote_classes {
            self.0.ready.cache.discard_classes(&self.assigned().cell.test, &place.captured.classes, true);
            for_jtreg(NotReplayable::WritesClasses)
        } else if jtr.status.is_timeout() && self.0.ready.job.options.has(OptionName::TimeoutHandler) {
            for_jtreg(NotReplayable::Option("-timeoutHandler".to_owned()))
        } else {
            self.assigned().needs_own_classes.then_some(CacheChange::ClassesUntouched)
        };
        // Shared classes that changed under a run may have decided its verdict.
        if wrote_classes && !self.assigned().needs_own_classes {
            return Ok(Finished { cache_change, ..Attempt::Again.into() });
        }
        let (scratch, seed) = (Path::new(&place.scratch), place.run_options.seed());
        let completed = Completed {
            jtr,
            jtr_text: None,
            scratch,
            last_jvm,
            way: Way::Replay,
            duration,
            seed,
            is_sample: self.assigned().is_sample,
        };
        Ok(Finished { attempt: judge(&self.0, &completed)?, cache_change, isolation: None })
    }
}

fn section(step: &Step, ended: Ended, status: &Status, scratch: &str) -> Section {
    let mut messages =
        format!("reason: {}\nMode: othervm [replayed]\nProcess id: {}\n", step.reason, ended.pid);
    if let Some(dumps) = ended.thread_dumps {
        messages += &format!("Timeout information:\n{dumps}\n--- Timeout information end.\n");
    }
    let streams = [
        ("messages", messages),
        ("System.out", ended.stdout),
        ("System.err", ended.stderr),
        ("rerun", step.shell_command(scratch)),
    ];
    Section {
        name: step.action.clone(),
        streams: streams.map(|(name, text)| (name.to_owned(), text)).into(),
        status: Some(status.clone()),
    }
}
