//! From the command line and the campaign file to a submission. Nothing here starts a JVM.

mod axes;
mod builds;
pub mod candidates;
mod exclusions;
mod file;
mod matrix;
pub mod questions;
mod recheck;
pub mod sending;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jtfarm_jtreg::command_line::{CommandLine, Output};
use jtfarm_jtreg::install::default_jdk;
use jtfarm_model::{ARM, ExecutionMode, MAX_SLOTS, Settings, StopRule, Submission};

use self::axes::{Axes, UNNAMED, Value};
use self::builds::{named, resolve};
use self::file::{BuildEntry, CampaignFile};
use self::matrix::Matrix;
pub use self::matrix::{suite_stamp, variables};
use crate::arguments::{Common, FailOn, RunArguments, run_options};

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
    #[allow(dead_code)]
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
}

fn here() -> Result<PathBuf> {
    std::env::current_dir().context("cannot find the current directory")
}

pub fn plan(arguments: &RunArguments, common: &Common) -> Result<Planned> {
    plan_arm(arguments, common, &Arm::default())
}

/// The cells that a question starts from.
fn plan_question(arguments: &RunArguments, common: &Common) -> Result<Planned> {
    plan_arm(arguments, common, &Arm::default())
}

fn plan_arm(arguments: &RunArguments, common: &Common, arm: &Arm) -> Result<Planned> {
    let (here, is_remote) = (here()?, common.remote().is_some());
    let file = match &arguments.file {
        Some(path) => CampaignFile::read(path)?,
        None => CampaignFile::default(),
    };
    let mut command_line = command_line(arguments, &file, &here)?;
    let mut settings = settings(arguments, &file, is_remote)?;
    settings.slots = arguments.slots.or(command_line.concurrency).or(file.slots);
    if let Some(list) = &arguments.recheck {
        recheck::apply(&resolve(&here, list), &mut command_line, &mut settings)?;
    }
    let recording = arguments
        .jfr
        .as_ref()
        .map(|settings| (settings, &here))
        .or(file.jfr.as_ref().map(|settings| (settings, &file.directory)));
    if let Some((settings, directory)) = recording {
        record(&mut command_line, settings, directory)?;
    }
    ensure!(
        !command_line.tests.is_empty(),
        "no test is named; give files, directories or groups, as you would to jtreg"
    );

    let matrix = &arguments.matrix;
    let platforms = if matrix.platform.is_empty() { &file.platforms } else { &matrix.platform };
    let jtreg = matrix
        .jtreg
        .clone()
        .or(command_line.program.clone().and_then(|program| program.jtreg))
        .or(file.jtreg.as_ref().map(|path| resolve(&file.directory, path)));
    let entries = match arm.build.map(named) {
        Some((name, path)) if resolve(&here, path).join("spec.gmk").exists() => {
            vec![(BuildEntry { name, dir: Some(path.into()), ..BuildEntry::default() }, here.clone())]
        }
        Some((name, path)) => {
            vec![(BuildEntry { name, jdk: Some(path.into()), ..BuildEntry::default() }, here.clone())]
        }
        None => build_entries(arguments, &file, &command_line, &here)?,
    };
    let named_here = !arguments.jtreg_arguments.is_empty() && command_line.tests != file.tests.0;
    let test_directory =
        command_line.base.clone().unwrap_or(if named_here { here.clone() } else { file.directory.clone() });
    if let Some(tree) = arm.tests {
        for selector in &mut command_line.tests {
            *selector = questions::in_tree(selector, &test_directory, &resolve(&here, tree))?;
        }
    }
    let matrix = Matrix {
        candidates: builds::candidates(&entries, platforms, jtreg.as_deref())?,
        axes: axes(arguments, &file, arm, &here)?,
        exclusions: exclusions::parse(&file.exclude)?,
        checks_exclusions: !named_here
            && matrix.jdk.len()
                + matrix.build.len()
                + matrix.platform.len()
                + matrix.axis.len()
                + matrix.flags.len()
                + matrix.condition.len()
                + usize::from(arm.build.is_some())
                == 0,
        test_directory,
        preset: matrix.preset.or(file.preset),
        // This machine says nothing of a worker's, and too small a share would fail tests for want of heap.
        slots: settings
            .slots
            .unwrap_or_else(|| if is_remote { 1 } else { jtfarm_worker::machine::default_slots() }),
        command_line,
        is_remote,
    };
    let mut plan = matrix.expand()?;
    for (setup, name) in plan.setups.iter_mut().zip(arm.name.into_iter().cycle()) {
        setup.axes.insert(ARM.to_owned(), name.to_owned());
    }
    let sent = arguments
        .farm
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

fn settings(arguments: &RunArguments, file: &CampaignFile, is_remote: bool) -> Result<Settings> {
    let (stop, farm) = (arguments.stop.rule(), &arguments.farm);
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
        rechecks: None,
        stale_entries: Vec::new(),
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
    ensure!(
        is_remote || farm.worker.len() + farm.label.len() == 0,
        "--worker and --label pick workers of a shared farm; name it with --coordinator"
    );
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

/// The file's options come first, so that those on the command line override them.
fn command_line(arguments: &RunArguments, file: &CampaignFile, here: &Path) -> Result<CommandLine> {
    let lists = file
        .problem_lists
        .0
        .iter()
        .map(|list| format!("-exclude:{}", resolve(&file.directory, list).display()));
    let written: Vec<String> = file.jtreg_options.0.iter().cloned().chain(lists).collect();
    let mut written = CommandLine::parse(&written, &file.directory, &[])?;
    written.tests.extend(file.tests.0.iter().cloned());
    Ok(written.followed_by(CommandLine::parse(&arguments.jtreg_arguments, here, &run_options())?))
}

fn build_entries(
    arguments: &RunArguments,
    file: &CampaignFile,
    command_line: &CommandLine,
    here: &Path,
) -> Result<Vec<(BuildEntry, PathBuf)>> {
    let jdk = |text: &String| {
        let (name, path) = named(text);
        BuildEntry { name, jdk: Some(path.to_owned()), ..BuildEntry::default() }
    };
    let directory = |text: &String| {
        let (name, path) = named(text);
        BuildEntry { name, dir: Some(path.into()), ..BuildEntry::default() }
    };
    let typed = arguments.matrix.jdk.iter().map(jdk).chain(arguments.matrix.build.iter().map(directory));
    let mut entries: Vec<_> = typed.map(|entry| (entry, here.to_owned())).collect();
    if entries.is_empty() {
        entries.extend(
            file.jdk
                .0
                .iter()
                .map(jdk)
                .chain(file.builds.iter().cloned())
                .map(|entry| (entry, file.directory.clone())),
        );
    }
    if entries.is_empty() {
        let home = command_line.jdk.clone().map_or_else(default_jdk, Ok)?;
        entries
            .push((BuildEntry { jdk: Some(builds::text(&home)?), ..BuildEntry::default() }, here.to_owned()));
    }
    Ok(entries)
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
