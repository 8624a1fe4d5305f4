//! Joins a cell's disturbances to its replays. Only a replay has classes of its own that can be rewritten.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use jtfarm_disturb::{Armed, CannotDisturb, Effect, Instrument, JdkClasses, RunEnd, SourcePath};
use jtfarm_jtreg::recipe::{NotReplayable, Recipe, Step};
use jtfarm_model::{CampaignId, CellId, Digest, NotRun, NotRunKind, Outcome};
use jtfarm_worker_core::{Attempt, CacheChange, CellMode, Finished};
use rustix::process::Pid;

use super::Task;

/// Past this, all are forgotten, which costs each test that is still hunted one more observed run.
const MOST_REMEMBERED: usize = 2000;
/// A test that has had no run for this long is forgotten too, since the lines of a JDK take megabytes.
const REMEMBERED_FOR: Duration = Duration::from_secs(1800);
/// How often jtreg may fail to get to a test's last action.
const MOST_INCOMPLETE_CAPTURES: u32 = 6;

/// What a worker has learnt of the tests that it disturbs.
#[derive(Default)]
pub struct Instruments {
    /// Cells that differ only in their disturbances share one.
    by_test: Mutex<HashMap<Digest, (Arc<Instrument>, Instant)>>,
    /// By the JDK and the top of the tests' tree. A JDK does not change during a campaign.
    jdks: Mutex<HashMap<(CampaignId, PathBuf, PathBuf), Weak<JdkClasses>>>,
    incomplete_captures: Mutex<HashMap<(CampaignId, CellId), u32>>,
}

impl Instruments {
    fn of(&self, task: &Task, recipe: &Recipe, classes: &Path) -> io::Result<Arc<Instrument>> {
        let identity = (task.assignment.job.campaign, &task.ready.job, &task.assignment.runs[0].cell.test);
        let key = Digest::of(&serde_json::to_vec(&identity)?);
        let mut all = self.by_test.lock().expect("no holder of the lock panics");
        all.retain(|_, (_, last_used)| last_used.elapsed() < REMEMBERED_FOR);
        if all.len() >= MOST_REMEMBERED && !all.contains_key(&key) {
            all.clear();
        }
        let new = || {
            let sources = source_path(recipe, &task.ready.job.suite_root);
            (Arc::new(Instrument::new(classes, &sources, self.jdk(task, &sources.top))), Instant::now())
        };
        let (instrument, last_used) = all.entry(key).or_insert_with(new);
        *last_used = Instant::now();
        Ok(instrument.clone())
    }

    fn jdk(&self, task: &Task, top: &Path) -> Option<Arc<JdkClasses>> {
        let jdk = Path::new(&task.ready.job.build.jdk);
        let key = (task.assignment.job.campaign, jdk.to_owned(), top.to_owned());
        let mut all = self.jdks.lock().expect("no holder of the lock panics");
        all.retain(|_, classes| classes.strong_count() > 0);
        let classes =
            all.get(&key).and_then(Weak::upgrade).or_else(|| JdkClasses::of(jdk, top).map(Arc::new))?;
        all.insert(key, Arc::downgrade(&classes));
        Some(classes)
    }

    fn may_capture_again(&self, campaign: CampaignId, cell: CellId) -> bool {
        let mut all = self.incomplete_captures.lock().expect("no holder of the lock panics");
        if all.len() >= MOST_REMEMBERED {
            all.clear();
        }
        let count = all.entry((campaign, cell)).or_default();
        *count += 1;
        *count < MOST_INCOMPLETE_CAPTURES
    }
}

/// jtreg tells every test where its sources are.
fn source_path(recipe: &Recipe, suite_root: &str) -> SourcePath {
    let property = |name: &str| {
        let prefix = format!("-D{name}=");
        let mut values = recipe.steps.iter().filter_map(|step| match &step.request {
            Some(request) => request.properties.iter().find(|it| it.0 == name).map(|it| it.1.as_str()),
            None => step.words.iter().find_map(|word| word.strip_prefix(&prefix)),
        });
        values.next().unwrap_or_default()
    };
    // OpenJDK's suites and their libraries are in `test`, and its patches start above that.
    let above_tests =
        Path::new(suite_root).ancestors().take(3).find(|it| it.ends_with("test")).and_then(Path::parent);
    SourcePath {
        test: property("test.src").into(),
        libraries: property("test.src.path").split(':').map(PathBuf::from).collect(),
        top: above_tests.unwrap_or(Path::new(suite_root)).to_owned(),
    }
}

fn refusal(why: impl ToString) -> Attempt {
    Attempt::not_run(NotRun::new(NotRunKind::CannotDisturb, why.to_string()))
}

/// One replay of a cell that has disturbances.
pub struct DisturbedRun(Armed);

impl DisturbedRun {
    /// Rewrites `classes`, which must be the run's own copy. The inner error is why the cell cannot run. This blocks.
    pub fn arm(task: &Task, recipe: &Recipe, classes: &Path) -> io::Result<Result<Self, Attempt>> {
        let Task { context, ready, assignment, .. } = task;
        let instrument = context.conditions.instruments.of(task, recipe, classes)?;
        let seed = assignment.seed.unwrap_or(assignment.runs[0].run.ordinal.into());
        match instrument.arm(
            &ready.disturbances,
            seed.cast_unsigned(),
            classes,
            &classes.with_extension("probes"),
        ) {
            Ok(armed) => Ok(Ok(Self(armed))),
            Err(CannotDisturb::Io(error)) => Err(error),
            Err(why) => Ok(Err(refusal(why))),
        }
    }

    /// Call this before each step, with the keeper that will run it.
    pub fn begin(&self, step: &mut Step, keeper: Pid) -> io::Result<()> {
        step.timeout = self.0.limit(step.timeout);
        step.add_jvm_options(self.0.jvm_options(), self.0.passes_options_on());
        self.0.watch(keeper.as_raw_pid())
    }

    /// Records with the result what was done to the run. This blocks.
    pub fn conclude(&self, finished: &mut Finished) {
        // Only jtreg has a timeout handler, and the cell cannot go there.
        let is_for_handler = |change: &mut _| {
            matches!(change, CacheChange::Mode(CellMode::JtregOnly(NotReplayable::Option(_))))
        };
        finished.cache_change.take_if(is_for_handler);
        let Attempt::Ran(ran) = &mut finished.attempt else { return };
        let end = match ran.execution.outcome {
            Outcome::Passed => RunEnd::Passed,
            Outcome::TimedOut => RunEnd::TimedOut,
            Outcome::Failed | Outcome::Crashed => {
                RunEnd::Failed { signature: ran.execution.signatures().first().map_or("", |it| &it.id) }
            }
            Outcome::Skipped | Outcome::HostFault | Outcome::Collision => return,
        };
        match self.0.finish(end, ran.execution.duration) {
            Effect::Observed => finished.attempt = Attempt::Again,
            Effect::Void => {
                (ran.execution.outcome, ran.execution.evidence, ran.files) = (Outcome::Skipped, None, None)
            }
            Effect::Disturbed(disturbed) => {
                if let Some(evidence) = &mut ran.execution.evidence {
                    evidence.disturbed = disturbed;
                }
            }
        }
    }
}

/// Nothing is disturbed under jtreg, so such a run of a disturbed cell only serves to capture it.
pub fn discard_result(task: &Task, index: usize, finished: &mut Finished) {
    let Attempt::Ran(ran) = &finished.attempt else { return };
    let (cell, instruments) = (&task.assignment.runs[index].cell, &task.context.conditions.instruments);
    finished.attempt = match &finished.cache_change {
        _ if cell.no_replay => refusal("only replays can be disturbed, and replay is turned off"),
        Some(CacheChange::Mode(CellMode::Replayable)) => Attempt::Again,
        Some(CacheChange::Mode(CellMode::JtregOnly(reason))) if *reason != NotReplayable::Incomplete => {
            refusal(format!("only replays can be disturbed, and {reason}"))
        }
        _ if instruments.may_capture_again(task.assignment.job.campaign, cell.id) => Attempt::Again,
        _ => refusal(format!("it does not get to its last action: {}", ran.execution.cause())),
    };
}
