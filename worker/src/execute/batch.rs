//! Runs tests of one job in one jtreg process, and takes each result as jtreg announces it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jtfarm_jtreg::agent::{AgentUse, AgentUsers};
use jtfarm_jtreg::capture::Capture;
use jtfarm_jtreg::invocation::{ANNOUNCEMENT_PREFIX, Announcement, Invocation, RecipeShape, RunOptions};
use jtfarm_jtreg::jtr::{Jtr, Section, result_stem, without_query};
use jtfarm_jtreg::recipe::NotReplayable;
use jtfarm_jtreg::rerun::{Rerun, jvm_options};
use jtfarm_jtreg::selection::has_changed;
use jtfarm_jtreg::status::Status;
use jtfarm_model::{NotRun, NotRunKind, OptionName, Test, Way};
use jtfarm_triage::PROBE;
use jtfarm_worker_core::{Attempt, CacheChange, CellMode, Finished, Isolation, TaskProgress};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::console::{filtered, probe_failed, ran_to_its_end, refusal};
use super::interference::{Interrupted, settle, unless_starved, wait_for_room};
use super::predecessors::Predecessors;
use super::supervision::{Interference, Supervision};
use super::verdict::{Completed, LastJvm, judge};
use super::{Executor, Task, Tell, agent_users, broken, host_fault, record_agent_use};
use crate::cache::Company;
use crate::context::blocking;
use crate::keeper::{Command, Ended, Reply, Request};
use crate::workspace::{Sandbox, exclusive_lock_file};

/// jtreg has no limit of its own on its start-up, so it gets that of an action, and this on top.
const START_UP_SECONDS: u32 = 120;
const START_UP_GRACE: Duration = Duration::from_secs(20);
/// Beyond a test's own limits, which jtreg enforces itself unless it hangs.
const TEST_GRACE: Duration = Duration::from_secs(20);
/// The time that jtreg gives a timeout handler, unless it is told otherwise.
const HANDLER_SECONDS: u64 = 300;
/// jtreg gives a free thread its next test at once, so one that stays free has no more to get.
const IDLE_THREAD: Duration = Duration::from_millis(300);
const CONSOLE_LIMIT: usize = 200_000;

pub struct Batch(Arc<Task>);

/// The directories and options of one jtreg process.
struct WorkDirectory {
    sandbox: Sandbox,
    work: String,
    run_options: RunOptions,
    agent_users: Mutex<AgentUsers>,
}

/// What jtreg has left of one test.
struct TestResult {
    jtr: Jtr,
    text: String,
    /// How the test can be run from now on, unless the cache could not be written.
    mode: Option<CellMode>,
    agent_use: AgentUse,
}

struct Tracking<'a> {
    tell: Tell<'a>,
    unstarted: BTreeSet<usize>,
    running: BTreeMap<usize, Instant>,
    last_word: Instant,
    /// How many tests jtreg has started.
    started: usize,
    predecessors: Predecessors<'a>,
}

impl Tracking<'_> {
    fn has_begun(&self) -> bool {
        self.started > 0
    }

    fn finish(&mut self, index: usize, finished: impl Into<Finished>) {
        self.unstarted.remove(&index);
        self.running.remove(&index);
        (self.tell)(TaskProgress::Finished(index, finished.into()));
    }

    /// Those that a failure of the whole process falls on.
    fn blamed(&self) -> Vec<usize> {
        if self.running.is_empty() {
            self.unstarted.first().copied().into_iter().collect()
        } else {
            self.running.keys().copied().collect()
        }
    }
}

impl Executor for Batch {
    async fn run(task: Arc<Task>, tell: Tell<'_>) {
        let predecessors = Predecessors::new(&task.ready.job.predecessors);
        let unstarted = (0..task.assignment.runs.len()).collect();
        let mut tracking = Tracking {
            tell,
            unstarted,
            running: BTreeMap::new(),
            last_word: Instant::now(),
            started: 0,
            predecessors,
        };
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

    /// All that jtreg is given.
    fn tests(&self) -> Vec<&Test> {
        let counted = self.0.assignment.runs.iter().map(|run| &run.cell.test);
        counted.chain(&self.0.ready.job.predecessors).collect()
    }

    async fn attempt(
        self: Arc<Self>,
        cancel: &CancellationToken,
        tracking: &mut Tracking<'_>,
    ) -> io::Result<()> {
        let batch = self.clone();
        let (place, changed) = blocking(move || batch.make_work_directory()).await?;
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
                        Ok((
                            index,
                            self.failure(&place, index, &ended, jvm.as_ref(), has_begun, started.elapsed())?,
                        ))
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

    /// Also gives the tests that are no longer what was submitted.
    fn make_work_directory(&self) -> io::Result<(WorkDirectory, Vec<usize>)> {
        let sandbox = self.0.context.workspace.sandbox()?;
        let work = format!("{}/work", sandbox.directory);
        fs::create_dir(&work)?;
        self.0.ready.cache.classes.seed(
            Path::new(&work),
            self.0.assignment.slots,
            &self.tests(),
            &self.0.cancel,
        )?;
        let run_options =
            RunOptions::new(&self.0.ready.job.options, Some(&sandbox.temporary), self.0.assignment.seed);
        let changed = (0..self.0.assignment.runs.len())
            .filter(|&index| has_changed(&self.0.ready.job.suite_root, self.test(index)))
            .collect();
        Ok((WorkDirectory { sandbox, work, run_options, agent_users: agent_users().into() }, changed))
    }

    async fn follow(
        self: &Arc<Self>,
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
            let deadline = self.deadline(tracking).filter(|_| !timed_out);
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
                        let (batch, place) = (self.clone(), place.clone());
                        blocking(move || batch.read(&place, &test)).await?;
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
        self: &Arc<Self>,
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
        let (batch, place, is_in_order) = (self.clone(), place.clone(), tracking.predecessors.are_in_order);
        let finished = match blocking(move || batch.read_result(&place, index, is_in_order)).await {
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

    /// When jtreg itself is taken to hang. There is no telling how long an exclusive test waits for its turn.
    fn deadline(&self, tracking: &Tracking) -> Option<Instant> {
        let factor = f64::from(self.0.ready.job.options.timeout_factor.unwrap_or(1.0));
        let after = |start: Instant, seconds: u32, grace| {
            start.checked_add(Duration::try_from_secs_f64(f64::from(seconds) * factor).ok()? + grace)
        };
        if tracking.running.is_empty() && tracking.predecessors.running().is_none() {
            return after(tracking.last_word, START_UP_SECONDS, START_UP_GRACE);
        }
        let options = &self.0.ready.job.options;
        let given =
            options.values(OptionName::TimeoutHandlerTimeout).find_map(|seconds| seconds.parse::<u32>().ok());
        let seconds = given.filter(|&seconds| seconds > 0).map_or(HANDLER_SECONDS, u64::from);
        let handler = Duration::from_secs(if options.has(OptionName::TimeoutHandler) { seconds } else { 0 });
        let deadline = |(test, start): (&Test, Instant)| {
            let seconds = if test.exclusive { test.time_limit.saturating_mul(20) } else { test.time_limit };
            after(start, seconds, TEST_GRACE + handler).filter(|_| seconds > 0)
        };
        let running = tracking.running.iter().map(|(&index, &start)| (self.test(index), start));
        let predecessor = tracking.predecessors.running().map(|test| (test, tracking.last_word));
        // The last, so that no test that is within its limits is cut off.
        running.chain(predecessor).map(deadline).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// Reads a test's result, and keeps in the cache what it shows.
    fn read(&self, place: &WorkDirectory, test: &Test) -> io::Result<TestResult> {
        let file = format!("{}/{}.jtr", place.work, result_stem(&test.name));
        let text = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
        let jtr = Jtr::parse(&text).map_err(io::Error::other)?;
        let capture = Capture {
            jtr: &jtr,
            test,
            job: &self.0.ready.job,
            work: &place.work,
            run_options: &place.run_options,
        };
        let captured = self.0.ready.cache.capture(
            &capture,
            Company { tests: self.tests().len(), threads: self.0.assignment.slots },
            fs::metadata(&file)?.modified()?,
        );
        // A recipe that was derived for it says nothing of whether jtreg would come as far as its actions.
        let has_run = self.0.ready.selection.note(test, &jtr);
        let mode = captured
            .map(|mode| if has_run { mode } else { CellMode::JtregOnly(NotReplayable::Incomplete) })
            .inspect_err(|error| tracing::warn!(%error, test = test.name, "cannot cache a test"))
            .ok();
        let agent_use = place.agent_users.lock().expect("no holder of the lock panics").add(&test.name, &jtr);
        Ok(TestResult { jtr, text, mode, agent_use })
    }

    fn read_result(&self, place: &WorkDirectory, index: usize, is_in_order: bool) -> io::Result<Finished> {
        let (Task { ready, assignment, .. }, test) = (&*self.0, self.test(index));
        let TestResult { jtr, text, mut mode, agent_use } = self.read(place, test)?;
        let stem = format!("{}/{}", place.work, result_stem(&test.name));
        let shape = RecipeShape::of(&ready.job.options, assignment.seed);
        if ready.job.predecessors.iter().any(|test| ready.cache.captured(test, shape).is_none()) {
            mode = Some(CellMode::JtregOnly(NotReplayable::Predecessor));
        }
        let can_be_replayed = mode == Some(CellMode::Replayable) && !assignment.runs[index].cell.no_replay;
        let cache_change = mode.map(CacheChange::Mode);
        // Only a replay can run the tests in the order that is wanted.
        if !is_in_order && can_be_replayed {
            return Ok(Finished { cache_change, ..Attempt::Again.into() });
        }

        let completed = Completed {
            jtr: &jtr,
            jtr_text: Some(&text),
            scratch: Path::new(&stem),
            last_jvm: last_jvm(&jtr),
            way: Way::Jtreg,
            duration: Duration::from_millis(jtr.elapsed_millis().unwrap_or(0)),
            seed: place.run_options.seed(),
            is_sample: self.0.assignment.runs[index].is_sample,
        };
        let mut attempt = judge(&self.0, &completed)?;
        record_agent_use(&ready.job, &mut attempt, agent_use);
        jtfarm_bundle::remove_tree(Path::new(&stem));
        Ok(Finished { attempt, cache_change, isolation: None })
    }

    /// jtreg hung, died, or could not start a JVM with the job's flags.
    fn failure(
        &self,
        place: &WorkDirectory,
        index: usize,
        ended: &Ended,
        jvm: Option<&Ended>,
        has_begun: bool,
        duration: Duration,
    ) -> io::Result<Attempt> {
        let status = match &ended.thread_dumps {
            Some(_) => Status::timed_out("jtreg", duration.as_millis()),
            None if !has_begun && probe_failed(ended) => {
                let code =
                    ended.stdout.lines().find_map(|line| line.strip_prefix("exit code: ")?.parse().ok());
                Status::unexpected_exit(code.unwrap_or(1))
            }
            None => {
                return Ok(host_fault(
                    &format!("jtreg ended early, with exit code {}", ended.code),
                    &ended.stderr,
                    Way::Jtreg,
                ));
            }
        };
        let messages =
            ended.thread_dumps.as_deref().or(jvm.map(|_| ended.stdout.as_str())).unwrap_or_default();
        let Ended { stdout, stderr, .. } = jvm.unwrap_or(ended);
        let streams = [("messages", messages), ("System.out", stdout), ("System.err", stderr)];
        let section = Section {
            name: if has_begun { "jtreg" } else { PROBE }.to_owned(),
            streams: streams.map(|(name, text)| (name.to_owned(), text.to_owned())).into(),
            status: Some(status.clone()),
        };
        let jtr = Jtr {
            properties: [("test".to_owned(), self.test(index).name.clone())].into(),
            sections: vec![section],
            status,
        };
        let scratch = Path::new(&place.work).join("scratch");
        judge(
            &self.0,
            &Completed {
                jtr: &jtr,
                jtr_text: None,
                scratch: &scratch,
                last_jvm: None,
                way: Way::Jtreg,
                duration,
                seed: place.run_options.seed(),
                is_sample: self.0.assignment.runs[index].is_sample,
            },
        )
    }
}

/// As far as jtreg's result says: it gives an exit code only where it did not expect it.
fn last_jvm(jtr: &Jtr) -> Option<LastJvm> {
    let exit_code = jtr.status.unexpected_exit_code()?;
    let command =
        Rerun::parse(jtr.failed_section()?.stream("rerun")).map(|rerun| rerun.words).unwrap_or_default();
    Some(LastJvm { exit_code, options: jvm_options(&command).to_vec() })
}
