//! Runs tests of one job in one jtreg process, and takes each result as jtreg announces it.

mod predecessors;
mod tracking;
mod work_directory;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jtfarm_jtreg::invocation::{ANNOUNCEMENT_PREFIX, Announcement, Invocation};
use jtfarm_jtreg::jtr::without_query;
use jtfarm_jtreg::selection::has_changed;
use jtfarm_model::{NotRun, NotRunKind, Test};
use jtfarm_worker_core::{Attempt, Finished, Isolation, TaskProgress};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::tracking::{START_UP_GRACE, Tracking};
use self::work_directory::WorkDirectory;
use super::console::{filtered, probe_failed, ran_to_its_end, refusal};
use super::interference::{Interrupted, settle, unless_starved, wait_for_room};
use super::supervision::{Interference, Supervision};
use super::{Executor, Task, Tell, broken};
use crate::context::blocking;
use crate::keeper::{Command, Ended, Reply, Request};
use crate::workspace::exclusive_lock_file;

/// jtreg gives a free thread its next test at once, so one that stays free has no more to get.
const IDLE_THREAD: Duration = Duration::from_millis(300);
const CONSOLE_LIMIT: usize = 200_000;

pub struct Batch(Arc<Task>);

impl Executor for Batch {
    async fn run(task: Arc<Task>, tell: Tell<'_>) {
        let mut tracking = Tracking::new(&task, tell);
        if let Err(error) = Arc::new(Self(task.clone())).attempt(&task.cancel, &mut tracking).await {
            for index in tracking.blamed() {
                tracking.finish(index, broken(&task, &error).await);
            }
        }
    }
}

impl Batch {
    /// Without it the tests still run, and only a timeout lacks its stack.
    async fn timeout_handler(&self) -> Option<PathBuf> {
        if !jtfarm_jtreg::timeout_handler::is_needed(&self.0.ready.job.options) {
            return None;
        }
        let (ready, parent) = (self.0.ready.clone(), self.0.context.workspace.root.clone());
        let compile = move || {
            crate::jtreg_plugins::compile_timeout_handler(&ready.java, &ready.job.build.jtreg, &parent)
        };
        blocking(compile)
            .await
            .inspect_err(|error| tracing::warn!(%error, "virtual threads cannot be dumped"))
            .ok()
    }

    fn test(&self, index: usize) -> &Test {
        &self.0.assignment.runs[index].cell.test
    }

    /// The runs whose tests are no longer what was submitted.
    fn edited_tests(&self) -> Vec<usize> {
        let indexes = 0..self.0.assignment.runs.len();
        indexes.filter(|&index| has_changed(&self.0.ready.job.suite_root, self.test(index))).collect()
    }

    async fn attempt(
        self: Arc<Self>,
        cancel: &CancellationToken,
        tracking: &mut Tracking<'_>,
    ) -> io::Result<()> {
        let batch = self.clone();
        let (place, changed) = blocking(move || {
            Ok::<_, io::Error>((WorkDirectory::new(batch.0.clone())?, batch.edited_tests()))
        })
        .await?;
        for index in changed {
            let detail = "the test has been edited since the campaign began; start a new one";
            tracking.finish(index, Attempt::not_run(NotRun::new(NotRunKind::InputsChanged, detail)));
        }
        if tracking.unstarted.is_empty() {
            return Ok(());
        }
        let place = Arc::new(place);
        let task = self.0.clone();
        let mut supervision = Supervision::begin(&task.context, &place.sandbox)?;
        supervision.run_tests_of(&task);
        let started = Instant::now();
        let run = async {
            let ended = self.follow(&mut supervision, &place, tracking).await?;
            let jvm = if probe_failed(&ended) && !tracking.has_begun() {
                self.ask_jvm(&mut supervision, &place).await?
            } else {
                None
            };
            Ok::<_, io::Error>((ended, jvm))
        };
        let ended = cancel.run_until_cancelled(run).await;
        let jtreg_exit = match &ended {
            Some(Ok((Ended { code, thread_dumps: None, .. }, _))) if tracking.has_begun() => Some(*code),
            _ => None,
        };
        if let Some(interference) = supervision.sweep(tracking.blamed().is_empty(), jtreg_exit).await {
            let seed = place.run_options.seed();
            blocking(move || drop(place)).await;
            supervision.end();
            return self.settle(interference, seed, tracking).await;
        }
        let (open, blamed, has_begun) = (tracking.unstarted.clone(), tracking.blamed(), tracking.has_begun());
        let was_running = !tracking.running.is_empty();
        let conclude = move || match ended.transpose()? {
            None => Ok(Vec::new()),
            Some((ended, _)) if !was_running && ran_to_its_end(&ended) => {
                Ok(open.into_iter().map(|it| (it, Attempt::not_run(filtered(self.test(it))))).collect())
            }
            // It is not known which of them made jtreg hang.
            Some((Ended { thread_dumps: Some(_), .. }, _)) if blamed.len() > 1 => {
                Ok(blamed.into_iter().map(|index| (index, Attempt::Again)).collect())
            }
            Some((ended, jvm)) => match refusal(&ended, &self.0.context).filter(|_| !has_begun) {
                Some(reason) => {
                    Ok(open.into_iter().map(|index| (index, Attempt::not_run(reason.clone()))).collect())
                }
                None => blamed
                    .into_iter()
                    .map(|index| {
                        Ok((index, place.failure(index, &ended, jvm.as_ref(), has_begun, started.elapsed())?))
                    })
                    .collect(),
            },
        };
        let attempts: io::Result<Vec<(usize, Attempt)>> = blocking(conclude).await;
        let starved =
            supervision.starved_since(tracking.running.values().min().unwrap_or(&started).into_std());
        supervision.end();
        for (index, attempt) in attempts? {
            let isolation = matches!(attempt, Attempt::Again).then_some(Isolation::OwnProcess);
            tracking.finish(index, unless_starved(&task, Finished { isolation, ..attempt.into() }, starved));
        }
        Ok(())
    }

    async fn settle(
        &self,
        interference: Interference,
        seed: Option<i64>,
        tracking: &mut Tracking<'_>,
    ) -> io::Result<()> {
        // What a test that has ended left behind may be to blame as well.
        let was_alone =
            self.0.assignment.runs.len() == 1 || tracking.started == 1 && tracking.running.len() == 1;
        wait_for_room(&self.0, &interference).await;
        for index in tracking.blamed() {
            let duration = tracking.running.get(&index).map_or(Duration::ZERO, Instant::elapsed);
            let run = Interrupted { index, was_alone, duration, seed, output: String::new() };
            let (task, interference) = (self.0.clone(), interference.clone());
            tracking.finish(index, blocking(move || settle(&task, &interference, run)).await?);
        }
        Ok(())
    }

    async fn follow(
        &self,
        supervision: &mut Supervision<'_>,
        place: &Arc<WorkDirectory>,
        tracking: &mut Tracking<'_>,
    ) -> io::Result<Ended> {
        let observer = self.0.live.observer(self.0.context.workspace.root.clone()).await;
        let timeout_handler = self.timeout_handler().await;
        let invocation = Invocation {
            job: &self.0.ready.job,
            run_options: &place.run_options,
            java: &self.0.ready.java,
            work: &place.work,
            lock: &exclusive_lock_file(),
            concurrency: self.0.assignment.slots,
            observer: observer.as_deref(),
            timeout_handler: timeout_handler.as_deref(),
            tests: tracking.unstarted.iter().map(|&index| self.test(index).name.as_str()).collect(),
        };
        let command = Command {
            words: invocation.words(),
            environment: self.0.ready.job.options.environment.clone(),
            directory: place.sandbox.directory.clone(),
            cpus: Vec::new(),
            output_limit: CONSOLE_LIMIT,
            announce: Some(ANNOUNCEMENT_PREFIX.to_owned()),
        };
        supervision.send(&Request::Run(self.0.conditions.adjust(command))).await?;
        let indexes: HashMap<&str, usize> = (0..self.0.assignment.runs.len())
            .map(|index| (without_query(&self.test(index).name), index))
            .collect();
        let (mut slots, mut timed_out, mut unread) = (self.0.assignment.slots, false, None);
        loop {
            let needed = (tracking.running.len() as u32).max(1);
            let idle_at =
                if tracking.unstarted.is_empty() { Instant::now() } else { tracking.last_word + IDLE_THREAD };
            let deadline = tracking.deadline().filter(|_| !timed_out);
            let reply = tokio::select! {
                biased;
                reply = supervision.receive() => reply?,
                () = tokio::time::sleep_until(idle_at), if tracking.has_begun() && needed < slots => {
                    slots = needed;
                    (tracking.tell)(TaskProgress::Narrowed(slots));
                    continue;
                }
                () = tokio::time::sleep_until(deadline.unwrap_or(idle_at)), if deadline.is_some() => {
                    timed_out = true;
                    supervision.send(&Request::TimeOut { jstack: self.0.ready.jstack() }).await?;
                    continue;
                }
            };
            let line = match reply {
                Reply::Announced(line) => line,
                Reply::Ended(ended) => {
                    // jtreg has left a predecessor out.
                    if let Some(index) = unread {
                        self.take_result(supervision, place, index, tracking).await;
                    }
                    return Ok(ended);
                }
                other => return Err(other.into_error()),
            };
            match Announcement::parse(&line) {
                Some(Announcement::Started(name)) => {
                    tracking.started += 1;
                    tracking.predecessors.started(name);
                    if let Some(index) = indexes.get(name).and_then(|index| tracking.unstarted.take(index)) {
                        tracking.running.insert(index, Instant::now());
                        (tracking.tell)(TaskProgress::Started(index));
                    }
                }
                Some(Announcement::Finished(name)) => {
                    if let Some(test) = tracking.predecessors.finished().cloned() {
                        let place = place.clone();
                        blocking(move || place.read_predecessor(&test)).await?;
                    }
                    let is_open = |index: &usize| {
                        tracking.running.contains_key(index) || tracking.unstarted.contains(index)
                    };
                    unread = indexes.get(name).copied().filter(is_open).or(unread);
                    // The result would end the task, and those that are still to come would have no recipes.
                    if let Some(index) = unread.take_if(|_| tracking.predecessors.have_all_run()) {
                        self.take_result(supervision, place, index, tracking).await;
                    }
                }
                None => {}
            }
            tracking.last_word = Instant::now();
        }
    }

    async fn take_result(
        &self,
        supervision: &Supervision<'_>,
        place: &Arc<WorkDirectory>,
        index: usize,
        tracking: &mut Tracking<'_>,
    ) {
        // The test stays among those that were running, since its result may come of the shortage.
        if supervision.is_stopped().await {
            return;
        }
        let start = tracking.running.get(&index).unwrap_or(&tracking.last_word);
        let starved = supervision.starved_since(start.into_std());
        let (place, is_in_order) = (place.clone(), tracking.predecessors.are_in_order);
        let finished = match blocking(move || place.read_result(index, is_in_order)).await {
            Ok(finished) => unless_starved(&self.0, finished, starved),
            Err(error) => broken(&self.0, &error).await.into(),
        };
        tracking.finish(index, finished);
    }

    /// A JVM says on standard output why it cannot start, and jtreg drops that of its probe. So it is asked again.
    /// `None` unless it refuses again.
    async fn ask_jvm(
        &self,
        supervision: &mut Supervision<'_>,
        place: &WorkDirectory,
    ) -> io::Result<Option<Ended>> {
        let job = &self.0.ready.job;
        let java = [format!("{}/bin/java", job.build.jdk)].into_iter();
        let command = Command {
            words: java.chain(job.options.flags().cloned()).chain(["-version".to_owned()]).collect(),
            environment: job.options.environment.clone(),
            directory: place.sandbox.directory.clone(),
            cpus: Vec::new(),
            output_limit: CONSOLE_LIMIT,
            announce: None,
        };
        supervision.send(&Request::Run(self.0.conditions.adjust(command))).await?;
        if let Ok(Ok(Reply::Ended(jvm @ Ended { code: 1, .. }))) =
            tokio::time::timeout(START_UP_GRACE, supervision.receive()).await
        {
            return Ok(Some(jvm));
        }
        Ok(None)
    }
}
