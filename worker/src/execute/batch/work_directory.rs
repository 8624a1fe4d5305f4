//! The work directory of one jtreg process: what is put there beforehand, and the results that jtreg leaves.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use jtfarm_jtreg::agent::{AgentUse, AgentUsers};
use jtfarm_jtreg::capture::Capture;
use jtfarm_jtreg::invocation::{RecipeShape, RunOptions};
use jtfarm_jtreg::jtr::{Jtr, Section, result_stem};
use jtfarm_jtreg::recipe::NotReplayable;
use jtfarm_jtreg::rerun::{Rerun, jvm_options};
use jtfarm_jtreg::status::Status;
use jtfarm_model::{Test, Way};
use jtfarm_triage::PROBE;
use jtfarm_worker_core::{Attempt, CacheChange, CellMode, Finished};

use crate::cache::Company;
use crate::execute::console::probe_failed;
use crate::execute::verdict::{Completed, LastJvm, judge};
use crate::execute::{Task, agent_users, host_fault, record_agent_use};
use crate::keeper::Ended;
use crate::workspace::Sandbox;

/// The directories and options of one jtreg process.
pub struct WorkDirectory {
    task: Arc<Task>,
    pub sandbox: Sandbox,
    pub work: String,
    pub run_options: RunOptions,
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

impl WorkDirectory {
    /// It has the classes that are cached for the task's tests. This blocks.
    pub fn new(task: Arc<Task>) -> io::Result<Self> {
        let sandbox = task.context.workspace.sandbox()?;
        let work = format!("{}/work", sandbox.directory);
        fs::create_dir(&work)?;
        task.ready.cache.classes.seed(
            Path::new(&work),
            task.assignment.slots,
            &all_tests(&task),
            &task.cancel,
        )?;
        let run_options =
            RunOptions::new(&task.ready.job.options, Some(&sandbox.temporary), task.assignment.seed);
        Ok(Self { task, sandbox, work, run_options, agent_users: agent_users().into() })
    }

    /// Its verdict is of no interest, but its recipe and its agents are.
    pub fn read_predecessor(&self, test: &Test) -> io::Result<()> {
        self.read(test).map(drop)
    }

    /// Reads a test's result, and keeps in the cache what it shows.
    fn read(&self, test: &Test) -> io::Result<TestResult> {
        let file = format!("{}/{}.jtr", self.work, result_stem(&test.name));
        let text = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
        let jtr = Jtr::parse(&text).map_err(io::Error::other)?;
        let capture = Capture {
            jtr: &jtr,
            test,
            job: &self.task.ready.job,
            work: &self.work,
            run_options: &self.run_options,
        };
        let captured = self.task.ready.cache.capture(
            &capture,
            Company { tests: all_tests(&self.task).len(), threads: self.task.assignment.slots },
            fs::metadata(&file)?.modified()?,
        );
        // A recipe that was derived for it says nothing of whether jtreg would come as far as its actions.
        let has_run = self.task.ready.selection.note(test, &jtr);
        let mode = captured
            .map(|mode| if has_run { mode } else { CellMode::JtregOnly(NotReplayable::Incomplete) })
            .inspect_err(|error| tracing::warn!(%error, test = test.name, "cannot cache a test"))
            .ok();
        let agent_use = self.agent_users.lock().expect("no holder of the lock panics").add(&test.name, &jtr);
        Ok(TestResult { jtr, text, mode, agent_use })
    }

    pub fn read_result(&self, index: usize, is_in_order: bool) -> io::Result<Finished> {
        let (Task { ready, assignment, .. }, test) =
            (&*self.task, &self.task.assignment.runs[index].cell.test);
        let TestResult { jtr, text, mut mode, agent_use } = self.read(test)?;
        let stem = format!("{}/{}", self.work, result_stem(&test.name));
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
            seed: self.run_options.seed(),
            is_sample: self.task.assignment.runs[index].is_sample,
        };
        let mut attempt = judge(&self.task, &completed)?;
        record_agent_use(&ready.job, &mut attempt, agent_use);
        jtfarm_bundle::remove_tree(Path::new(&stem));
        Ok(Finished { attempt, cache_change, isolation: None })
    }

    /// jtreg hung, died, or could not start a JVM with the job's flags.
    pub fn failure(
        &self,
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
            properties: [("test".to_owned(), self.task.assignment.runs[index].cell.test.name.clone())].into(),
            sections: vec![section],
            status,
        };
        let scratch = Path::new(&self.work).join("scratch");
        judge(
            &self.task,
            &Completed {
                jtr: &jtr,
                jtr_text: None,
                scratch: &scratch,
                last_jvm: None,
                way: Way::Jtreg,
                duration,
                seed: self.run_options.seed(),
                is_sample: self.task.assignment.runs[index].is_sample,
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

/// All that jtreg is given.
fn all_tests(task: &Task) -> Vec<&Test> {
    let counted = task.assignment.runs.iter().map(|run| &run.cell.test);
    counted.chain(&task.ready.job.predecessors).collect()
}
