//! From the command line and the campaign file to a submission. Only the making of an AOT cache starts a JVM.

mod aot;
mod axes;
mod builds;
pub mod candidates;
mod changed_tests;
mod exclusions;
mod file;
mod last_status;
mod like;
mod make_test;
mod matrix;
mod predecessors;
pub mod questions;
mod recheck;
pub mod reproducer;
mod request;
pub mod rerun;
pub mod revisions;
pub mod sending;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jtfarm_jtreg::command_line::{CommandLine, Output};
use jtfarm_jtreg::preset::Keywords;
use jtfarm_model::{ARM, ExecutionMode, MAX_SLOTS, Settings, StopRule, Submission};

use self::aot::AotCaches;
pub use self::axes::flag_words;
use self::axes::{Axes, UNNAMED, Value};
pub use self::builds::unless_build;
use self::builds::{Candidate, resolve};
use self::file::CampaignFile;
use self::matrix::Matrix;
pub use self::matrix::{suite_stamp, variables};
use self::request::Request;
use crate::arguments::{Common, FailOn, RunArguments, WorkerChoice};
use crate::view;

/// Unless it is limited otherwise, `--until-below` gives a cell the runs in which the bound makes this many failures.
const FAILURES_AT_BOUND: f64 = 100.0;
const WAIT_FOR_WORKERS: Duration = Duration::from_secs(600);
/// No other will come, but the local one may have been stopped for a while.
pub const WAIT_FOR_LOCAL_WORKER: Duration = Duration::from_secs(15);

pub struct Planned {
    pub submission: Submission,
    /// What a remote farm needs besides the builds and suites.
    pub extra_files: Vec<PathBuf>,
    /// What jtreg's options ask to be printed and left on disk.
    pub output: Output,
    pub dry_run: bool,
    pub detach: bool,
}

/// What one arm of a comparison has for itself.
#[derive(Default)]
struct Arm<'a> {
    name: Option<&'a str>,
    build: Option<&'a str>,
    flags: &'a str,
    tests: Option<&'a Path>,
    /// Takes the place of the build and the tests that are named otherwise.
    revision: Option<&'a revisions::RevisionFiles>,
}

pub fn here() -> Result<PathBuf> {
    std::env::current_dir().context("cannot find the current directory")
}

/// What the cells are for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Runs,
    Question,
}

pub fn plan(arguments: &RunArguments, common: &Common) -> Result<Planned> {
    plan_for(Purpose::Runs, arguments, common, &Arm::default())
}

/// The cells that a question starts from.
fn plan_question(arguments: &RunArguments, common: &Common) -> Result<Planned> {
    plan_arm(arguments, common, &Arm::default())
}

fn plan_arm(arguments: &RunArguments, common: &Common, arm: &Arm) -> Result<Planned> {
    plan_for(Purpose::Question, arguments, common, arm)
}

/// Finds what is wrong with the options that need no build.
fn check_options(arguments: &RunArguments, file: &CampaignFile, here: &Path, is_remote: bool) -> Result<()> {
    settings(arguments, file, is_remote).and(axes(arguments, file, &Arm::default(), here)).map(drop)
}

fn campaign_file(arguments: &RunArguments) -> Result<CampaignFile> {
    arguments.file.as_deref().map_or_else(|| Ok(CampaignFile::default()), CampaignFile::read)
}

fn plan_for(purpose: Purpose, arguments: &RunArguments, common: &Common, arm: &Arm) -> Result<Planned> {
    let (here, is_remote) = (here()?, common.remote().is_some());
    let file = campaign_file(arguments)?;
    let mut request = Request::read(arguments, &file, arm, &here)?;
    let candidates = candidates(arguments, &file, &request, &here, is_remote)?;
    let mut settings = settings(arguments, &file, is_remote)?;
    settings.slots = arguments.slots.or(request.command_line.concurrency).or(file.slots);
    // This machine says nothing of a worker's, and too small a share would fail tests for want of heap.
    let default_slots = if is_remote { 1 } else { jtfarm_worker::machine::default_slots() };
    if let Some(keywords) = &request.keywords {
        count_as_make(keywords, purpose, arguments, &mut settings.stop)?;
        let scaled = keywords.jobs_factor.map(|factor| (factor * f64::from(default_slots)).round() as u32);
        let configured = candidates.iter().find_map(|candidate| candidate.spec.test_jobs).or(scaled);
        settings.slots =
            settings.slots.or(configured.filter(|_| !is_remote).map(|it| it.clamp(1, MAX_SLOTS)));
    }
    ensure!(
        purpose == Purpose::Runs || settings.stop.retries.is_none(),
        "this command counts every failure, and has no use for retries; leave them out"
    );
    if let Some(list) = &arguments.recheck {
        recheck::apply(&resolve(&here, list), &mut request, &mut settings)?;
    }
    let recording = arguments
        .jfr
        .as_ref()
        .map(|settings| (settings, &here))
        .or(file.jfr.as_ref().map(|settings| (settings, &file.directory)));
    if let Some((settings, directory)) = recording {
        record(&mut request.command_line, settings, directory)?;
    }
    let Request { command_line, mut tests, test_directory, replaces_tests, keywords, remarks, .. } = request;
    ensure!(
        !tests.sets.is_empty(),
        "no test is named; give files, directories or groups as you would to jtreg, or TEST= as you would to make"
    );
    if let Some(tree) = arm.tests.map(|tree| resolve(&here, tree)) {
        for selector in tests.sets.iter_mut().flatten() {
            *selector = questions::in_tree(selector, tests.top.as_ref().unwrap_or(&test_directory), &tree)?;
        }
    }
    remarks.iter().filter(|_| arm.revision.is_none()).for_each(|remark| view::note(remark));

    let matrix = &arguments.matrix;
    let aot = match keywords.as_ref().and_then(|keywords| keywords.aot) {
        Some(training) => Some(AotCaches {
            directory: common.data_dir()?.join("aot"),
            training,
            creates: !arguments.dry_run,
        }),
        None => None,
    };
    let matrix = Matrix {
        candidates,
        axes: axes(arguments, &file, arm, &here)?,
        exclusions: exclusions::parse(&file.exclude)?,
        checks_exclusions: !replaces_tests
            && command_line.statuses.is_empty()
            && matrix.jdk.len()
                + matrix.build.len()
                + matrix.platform.len()
                + matrix.axis.len()
                + matrix.flags.len()
                + matrix.condition.len()
                + usize::from(arm.build.is_some() || arm.revision.is_some())
                == 0,
        tests,
        test_directory,
        keywords,
        aot,
        flags_may_be_added: purpose == Purpose::Question,
        slots: settings.slots.unwrap_or(default_slots),
        command_line,
        common,
    };
    let mut plan = matrix.expand()?;
    if let Some(revision) = arm.revision {
        revision.adapt(&mut plan);
    }
    (plan.keep.cores, plan.keep.passing_runs) = (file.cores, file.keep_passing);
    for (setup, name) in plan.setups.iter_mut().zip(arm.name.into_iter().cycle()) {
        setup.axes.insert(ARM.to_owned(), name.to_owned());
    }
    let sent = arguments
        .send
        .iter()
        .map(|path| resolve(&here, path))
        .chain(file.send.iter().map(|path| resolve(&file.directory, path)));
    Ok(Planned {
        submission: Submission { settings, plan },
        extra_files: sent.collect(),
        output: matrix.command_line.output,
        dry_run: arguments.dry_run,
        detach: arguments.detach,
    })
}

fn candidates(
    arguments: &RunArguments,
    file: &CampaignFile,
    Request { command_line, builds, variables, .. }: &Request,
    here: &Path,
    is_remote: bool,
) -> Result<Vec<Candidate>> {
    let matrix = &arguments.matrix;
    let platforms = if matrix.platform.is_empty() { &file.platforms } else { &matrix.platform };
    let jtreg = (matrix.jtreg.clone())
        .or(variables.path("JT_HOME", here)?)
        .or(command_line.program.clone().and_then(|program| program.jtreg))
        .or(file.jtreg.as_ref().map(|path| resolve(&file.directory, path)));
    let mut candidates = builds::candidates(builds, platforms, jtreg.as_deref())?;
    for candidate in &mut candidates {
        candidate.compile_jdk = variables.path("JDK_FOR_COMPILE", here)?.or(candidate.compile_jdk.take());
        if is_remote {
            candidate.spec = std::mem::take(&mut candidate.spec).for_other_machines();
        }
        candidate.spec.override_with(variables, here)?;
    }
    Ok(candidates)
}

/// `REPEAT_COUNT` and `RETRY_COUNT`, where no option says otherwise.
fn count_as_make(
    keywords: &Keywords,
    purpose: Purpose,
    arguments: &RunArguments,
    stop: &mut StopRule,
) -> Result<()> {
    if let Some(runs) = keywords.repeat_count.filter(|_| arguments.stop.runs.is_none()) {
        stop.runs = Some(runs);
        // make stops repeating at the first failure. A question or a bound needs to see more than one.
        if purpose == Purpose::Runs && stop.until_below.is_none() {
            stop.max_failures.get_or_insert(1);
        }
    }
    stop.retries = arguments.retries.or(keywords.retry_count).or(stop.retries);
    Ok(stop.validate()?)
}

fn settings(arguments: &RunArguments, file: &CampaignFile, is_remote: bool) -> Result<Settings> {
    let (stop, farm) = (arguments.stop.rule(), &arguments.workers);
    let either = |typed: &Vec<String>, written: &Vec<String>| {
        if typed.is_empty() { written.clone() } else { typed.clone() }
    };
    let mut settings = Settings {
        name: arguments.name.clone().or(file.name.clone()).unwrap_or_default(),
        stop: StopRule {
            runs: stop.runs.or(file.runs),
            duration: stop.duration.or(file.duration),
            max_failures: stop.max_failures.or(file.max_failures),
            budget: stop.budget.or(file.budget),
            until_below: arguments.until_below.or(file.until_below),
            retries: arguments.retries.or(file.retries),
        },
        aim: arguments.aim.clone().or(file.aim.clone()),
        tolerates_known: arguments.fail_on.or(file.fail_on) == Some(FailOn::New),
        baseline: arguments.baseline.clone().or(file.baseline.clone()),
        fail_fast: file.fail_fast,
        rechecks: None,
        stale_entries: Vec::new(),
        reruns: None,
        is_repro: false,
        strict_jfr: arguments.strict_jfr || file.strict_jfr,
        no_replay: arguments.no_replay || file.no_replay,
        priority: farm.priority.or(file.priority).unwrap_or(0),
        slots: arguments.slots.or(file.slots),
        // A file that is written for a shared farm can be tried on the local one.
        workers: if is_remote { either(&farm.worker, &file.workers.0) } else { Vec::new() },
        labels: if is_remote { either(&farm.label, &file.labels.0) } else { Vec::new() },
        wait_for_workers: farm
            .wait_for_workers
            .or(file.wait_for_workers)
            .filter(|_| is_remote)
            .unwrap_or(if is_remote { WAIT_FOR_WORKERS } else { WAIT_FOR_LOCAL_WORKER }),
        tethered: !is_remote && !arguments.detach,
    };
    check_worker_choice(farm, is_remote)?;
    ensure!(
        settings.slots.is_none_or(|slots| (1..=MAX_SLOTS).contains(&slots)),
        "`slots` must be from 1 to {MAX_SLOTS}"
    );
    settings.stop.validate()?;
    if let Some(bound) = settings.stop.until_below.filter(|_| !settings.stop.has_budget()) {
        settings.stop.runs = Some((FAILURES_AT_BOUND / bound).round() as u32);
    }
    settings
        .aim
        .as_deref()
        .map(regex::Regex::new)
        .transpose()
        .context("--match needs a regular expression")?;
    Ok(settings)
}

fn check_worker_choice(choice: &WorkerChoice, is_remote: bool) -> Result<()> {
    ensure!(
        is_remote || choice.worker.len() + choice.label.len() == 0,
        "--worker and --label pick workers of a shared farm; name it with --coordinator"
    );
    Ok(())
}

fn record(command_line: &mut CommandLine, settings: &str, directory: &Path) -> Result<()> {
    // An agent JVM runs many tests, so its recording would be no one run's.
    ensure!(
        command_line.mode != Some(ExecutionMode::AgentVm),
        "--jfr needs a JVM for each test; use -othervm instead of -agentvm"
    );
    command_line.mode = Some(ExecutionMode::OtherVm);
    let options = &mut command_line.options;
    ensure!(
        !options.named_variables().any(|variable| variable.starts_with("JDK_JAVA_OPTIONS")),
        "--jfr sets JDK_JAVA_OPTIONS itself; give those options with --flags"
    );
    options.recording = Some(match settings {
        "default" | "profile" => settings.to_owned(),
        file => {
            let found = resolve(directory, file).canonicalize().ok().filter(|path| path.is_file());
            let path = builds::text(&found.with_context(|| {
                format!("there is no file `{file}`; --jfr takes `default`, `profile` or a .jfc file")
            })?)?;
            ensure!(
                !path.contains('"'),
                "the JVM cannot take a path with a double quote for its JFR settings; rename {path}"
            );
            path
        }
    });
    Ok(())
}

fn axes(arguments: &RunArguments, file: &CampaignFile, arm: &Arm, here: &Path) -> Result<Axes> {
    let (mut typed, mut written) = (Axes::default(), Axes::default());
    arguments.matrix.flags.iter().try_for_each(|flags| typed.add(UNNAMED, flags, here))?;
    for axis in &arguments.matrix.axis {
        let named = axis.split_once('=').filter(|(name, _)| !name.is_empty() && !name.starts_with('-'));
        let (name, flags) =
            named.with_context(|| format!("`--axis {axis}` has no name; write it as --axis NAME='FLAGS'"))?;
        typed.add(name, flags, here)?;
    }
    file.flags.0.iter().try_for_each(|flags| written.add(UNNAMED, flags, &file.directory))?;
    for (name, values) in &file.axes {
        let mend = || {
            format!(
                "in `[axes]`; a setting of the campaign must stand above that heading, and `{name}` is read as an axis"
            )
        };
        for flags in axes::strings(name, values).with_context(mend)? {
            written.insert(name, Value::of_flags(name, &flags, &file.directory).with_context(mend)?)?;
        }
    }
    arguments.matrix.condition.iter().try_for_each(|text| typed.add_condition(text))?;
    file.conditions.0.iter().try_for_each(|text| written.add_condition(text))?;
    typed.fill_from(written);
    if !arm.flags.is_empty() {
        typed.add("arm-flags", arm.flags, here)?;
    }
    Ok(typed)
}
