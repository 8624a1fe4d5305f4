//! From a .jtr file to an outcome. Runs under jtreg and replayed runs both come through here.

use std::io;
use std::net::ToSocketAddrs;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_jtreg::rejection::collector_conflict;
use jtfarm_jtreg::secrets::Secrets;
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::text::shorten;
use jtfarm_model::{Evidence, Execution, NotRun, NotRunKind, Outcome, Signature, Way};
use jtfarm_triage::diagnose_result;
use jtfarm_worker_core::{Attempt, Ran};

use super::cores::missing_core;
use super::evidence::{Gathering, MAX_FILES};
use super::recordings::{self, Found};
use super::supervision::job_is_ending;
use super::{Task, index_of_test};
use crate::context::Context;
use crate::machine;
use crate::spool::staged;

/// The exit code of a `java` that could not create its JVM.
const LAUNCHER_FAILED: i32 = 1;
/// The exit code of a JVM that has had SIGTERM.
const TERMINATED: i32 = 143;
const STATUS_CHARACTERS: usize = 1000;

pub struct Completed<'a> {
    pub jtr: &'a Jtr,
    /// The file as jtreg wrote it; `None` if there is none.
    pub jtr_text: Option<&'a str>,
    /// Where the run left its files.
    pub scratch: &'a Path,
    pub last_jvm: Option<LastJvm>,
    pub way: Way,
    pub duration: Duration,
    pub seed: Option<i64>,
    /// Keep the campaign's recordings even if the run passes.
    pub is_sample: bool,
}

/// The JVM of the action with which a run ended.
pub struct LastJvm {
    pub exit_code: i32,
    /// Empty if they are not known.
    pub options: Vec<String>,
}

pub fn judge(task: &Task, completed: &Completed) -> io::Result<Attempt> {
    let Task { context, ready, .. } = task;
    let Completed { jtr, way, duration, seed, .. } = *completed;
    let mut ran = Ran::from(Execution { seed, ..Execution::new(Outcome::Passed, way, duration) });
    let index = index_of_test(&task.assignment, jtr.property("test"));
    index.into_iter().for_each(|index| task.live.catch_up(index, jtr));
    let has_passed = jtr.status.verdict == StatusKind::Passed;
    let recordings =
        recordings::examine(completed.scratch, ready.job.options.recording.is_some(), has_passed);
    let findings =
        recordings.iter().flat_map(|found| found.findings.clone()).unique_by(|finding| finding.id.clone());
    if has_passed {
        if jtr.has_skip() {
            ran.execution.outcome = Outcome::Skipped;
        }
        let is_kept = |found: &&Found| !found.findings.is_empty() || found.is_ours && completed.is_sample;
        let keeps_output =
            index.is_some_and(|index| ready.job.keep.keeps_passing(task.assignment.runs[index].run));
        if keeps_output || recordings.iter().any(|found| is_kept(&found)) {
            let mut gathering = Gathering::new(&context.staging, &ready.secrets)?;
            if keeps_output {
                add_result(&mut gathering, completed, ready.secrets.hidden_in(jtr).as_ref());
            }
            recordings
                .iter()
                .filter(is_kept)
                .take(MAX_FILES)
                .for_each(|found| gathering.add_file(completed.scratch, &found.path));
            if keeps_output {
                gathering.add_passing_files(completed.scratch, &ready.job.keep);
            }
            keep(&mut ran, &jtr.status.to_string(), findings.collect(), gathering);
        }
        return Ok(Attempt::Ran(Box::new(ran)));
    }
    if jtr.status.is_ignored() {
        return Ok(Attempt::not_run(NotRun::new(
            NotRunKind::Ignored,
            shorten(&jtr.status.reason, STATUS_CHARACTERS),
        )));
    }
    let is_terminated = completed.last_jvm.as_ref().is_some_and(|jvm| jvm.exit_code == TERMINATED);
    if is_terminated && tokio::runtime::Handle::current().block_on(job_is_ending(context)) {
        return Ok(Attempt::Again);
    }
    // A JDK that is being rebuilt fails in ways that say nothing of either version.
    if let Err(changed) = ready.check_jdk() {
        return Ok(Attempt::not_run(changed));
    }

    let output = jtr
        .failed_section()
        .map(|section| format!("{}{}", section.stdout(), section.stream("System.err")))
        .unwrap_or_default();
    let host_fault = host_fault(context, &format!("{}\n{output}", jtr.status));
    let unstarted = completed.last_jvm.as_ref().filter(|jvm| jvm.exit_code == LAUNCHER_FAILED);
    if let Some(conflict) = unstarted.and_then(|jvm| conflict_with_test(task, jvm, completed.scratch)) {
        return Ok(Attempt::not_run(conflict));
    }

    let mut gathering = Gathering::new(&context.staging, &ready.secrets)?;
    let hidden = ready.secrets.hidden_in(jtr);
    add_result(&mut gathering, completed, hidden.as_ref());
    let crash_logs = gathering.add_tree(completed.scratch);
    let missing_core = (ready.job.keep.cores && !gathering.has_core()).then(|| missing_core(&crash_logs));
    let (outcome, signature) = match host_fault {
        Some(signature) => (Outcome::HostFault, signature),
        None => diagnose(jtr, hidden.as_ref(), crash_logs, &ready.secrets),
    };

    if let Some(core) = missing_core.filter(|_| outcome == Outcome::Crashed) {
        gathering.list(core);
    }

    // Some tests quote a collector conflict that they caused on purpose, and fail for another reason.
    let is_the_failure = |conflict: &&str| unstarted.is_some() || signature.title.contains(conflict);
    let conflict = collector_conflict(&output, &ready.job.options).filter(is_the_failure);
    ran.flag_conflict = conflict.filter(|_| outcome == Outcome::Failed).map(str::to_owned);
    ran.execution.outcome = outcome;
    let signatures = [signature].into_iter().chain(findings).unique_by(|signature| signature.id.clone());
    keep(&mut ran, &hidden.as_ref().unwrap_or(jtr).status.to_string(), signatures.collect(), gathering);
    Ok(Attempt::Ran(Box::new(ran)))
}

/// Any viewer can read the .jtr file, so it is the `hidden` one if the run has shown a secret.
fn add_result(gathering: &mut Gathering, completed: &Completed, hidden: Option<&Jtr>) {
    let name = jtfarm_jtreg::jtr::result_stem(completed.jtr.property("test"));
    let text = match (hidden, completed.jtr_text) {
        (None, Some(text)) => text.to_owned(),
        _ => hidden.unwrap_or(completed.jtr).to_string(),
    };
    gathering.add_text(&format!("{}.jtr", name.rsplit('/').next().unwrap_or_default()), &text);
}

/// Asks the JVM whether the campaign's flags, together with the test's own, kept it from starting.
fn conflict_with_test(task: &Task, jvm: &LastJvm, scratch: &Path) -> Option<NotRun> {
    // jtreg keeps no scratch directory of a test that left no file.
    let scratch = scratch.to_str().filter(|_| scratch.is_dir());
    crate::flags::conflict_with_test(&task.context, &task.ready.job, &jvm.options, scratch)
}

/// The verdict and the id come from what the test really printed. The words come from the output without
/// secrets, since a title that shortens or rewrites a secret would still give a part of it away.
fn diagnose(
    jtr: &Jtr,
    hidden: Option<&Jtr>,
    mut crash_logs: Vec<String>,
    secrets: &Secrets,
) -> (Outcome, Signature) {
    let (outcome, signature) = diagnose_result(jtr, &crash_logs);
    let Some(hidden) = hidden else { return (outcome, signature) };
    crash_logs.iter_mut().for_each(|log| secrets.hide(log));
    (outcome, signature.worded_as(diagnose_result(hidden, &crash_logs).1))
}

pub fn keep(ran: &mut Ran, status: &str, signatures: Vec<Signature>, gathering: Gathering) {
    let (artifacts, files) = gathering.finish();
    let status = shorten(status, STATUS_CHARACTERS);
    ran.execution.evidence = Some(Box::new(Evidence {
        status,
        signatures,
        artifacts,
        load: machine::load_average(),
        ..Evidence::default()
    }));
    ran.files = Some(staged(files));
}

/// Only what the host bears out is the host's fault.
fn host_fault(context: &Context, output: &str) -> Option<Signature> {
    let line_with = |words: &str| output.lines().find(|line| line.contains(words));
    if let Some(line) = line_with("No space left on device").filter(|_| context.workspace.is_full()) {
        return Some(jtfarm_triage::host_fault("the disk is full", line));
    }
    let host = machine::host_name();
    let line = line_with(&format!("UnknownHostException: {host}"))?;
    (host.as_str(), 0)
        .to_socket_addrs()
        .is_err()
        .then(|| jtfarm_triage::host_fault("the host cannot resolve its own name", line))
}
