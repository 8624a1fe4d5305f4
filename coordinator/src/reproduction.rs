//! What is needed to run a stored run again.

use jtfarm_jtreg::environment::is_harmless_variable;
use jtfarm_jtreg::reproduction::{pin_seeds, shell_command};
use jtfarm_model::{Disturbance, Failure, FailureReport, Job, Report};
use jtfarm_store::{Result, Store, StoreError};
use jtfarm_triage::is_crash_log;

/// How much of each file is searched for seeds.
const OUTPUT_BYTES: u64 = 4 << 20;

/// The run's job, with the seeds that it had as flags and the tests that came before it in its agent JVMs.
pub fn pinned_job(store: &Store, failure: &Failure) -> Result<Job> {
    let plan = store.plan(failure.campaign)?;
    let cell = plan.cell(failure.run.cell).ok_or_else(|| StoreError::NotFound("such cell".to_owned()))?;
    let setup = plan.setup(cell);
    let mut job = Job::of(&plan, setup);
    let texts =
        failure.evidence.artifacts.iter().filter(|it| it.name.ends_with(".jtr") || is_crash_log(&it.name));
    let output: String =
        texts.filter_map(|it| store.artifact_text(failure.campaign, it, OUTPUT_BYTES)).collect();
    if job.options.disturbances.iter().any(Disturbance::is_random) {
        job.options.disturbances.clone_from(&failure.evidence.disturbed.disturbances);
    }
    // What those tests left in the agent JVM may be why the run failed.
    if job.options.after.is_empty() {
        job.options.after.clone_from(&failure.evidence.predecessors);
        job.predecessors = plan.suite(setup).named(&job.options.after).cloned().collect();
    }
    pin_seeds(&mut job.options, failure.seed, &output);
    Ok(job)
}

/// Fit for any viewer: variables that may be secrets are left to the shell that runs it.
pub fn command(store: &Store, FailureReport { label, failure, .. }: &FailureReport) -> Result<String> {
    let mut job = pinned_job(store, failure)?;
    job.options.environment.retain(|name, _| is_harmless_variable(name));
    Ok(shell_command(&job, &label.test))
}

/// The command of what a hunt or a minimization has found.
pub fn reproducer_command(store: &Store, report: &Report) -> Result<Option<String>> {
    let reproducer = report.campaign.answer.as_ref().and_then(|answer| answer.reproducer());
    let run = reproducer.map(|it| store.find_run(&it.run.id(report.campaign.id).to_string())).transpose()?;
    run.map(|run| command(store, &run)).transpose()
}
