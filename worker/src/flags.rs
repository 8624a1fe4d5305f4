//! Asks a JVM whether it takes some flags, by starting it with them.

use std::io;
use std::time::{Duration, Instant};

use jtfarm_jtreg::rejection::{Objection, PRINT_FLAGS, ignored, refusal};
use jtfarm_jtreg::secrets::Secrets;
use jtfarm_model::text::shorten;
use jtfarm_model::{Job, NotRun, NotRunKind, WorkerFault};
use jtfarm_triage::is_crash_log;
use jtfarm_worker_core::Unusable;

use crate::context::Context;
use crate::execute::supervision::Supervision;
use crate::keeper::{Command, Ended, Reply, Request};
use crate::workspace::Sandbox;

/// A JVM that waits for a debugger never answers.
const PATIENCE: Duration = Duration::from_secs(20);
/// One that starts even once has taken the flags, and failed to start for a reason that is worth counting.
const TRIES: usize = 3;
const OUTPUT_LIMIT: usize = 1 << 20;
const REASON_CHARACTERS: usize = 1000;

enum Answer {
    /// With what it printed.
    Starts(String),
    Refuses(String),
    /// It crashed or hung, which is for the runs to show.
    Unclear,
}

/// This blocks. `directory` is where the JVM starts; by default a fresh one.
fn ask(context: &Context, job: &Job, flags: &[String], directory: Option<&str>) -> io::Result<Answer> {
    let mut refused = String::new();
    for _ in 0..TRIES {
        let sandbox = context.workspace.sandbox()?;
        let java = [format!("{}/bin/java", job.build.jdk)];
        let command = Command {
            words: [&java, flags, &[PRINT_FLAGS.to_owned(), "-version".to_owned()]].concat(),
            environment: job.options.environment.clone(),
            directory: directory.unwrap_or(&sandbox.directory).to_owned(),
            cpus: Vec::new(),
            output_limit: OUTPUT_LIMIT,
            announce: None,
        };
        let directory = command.directory.clone();
        let ended = tokio::runtime::Handle::current().block_on(run(context, &sandbox, command))?;
        let mut left = std::fs::read_dir(directory)?.flatten();
        let has_crashed = left.any(|file| is_crash_log(&file.file_name().to_string_lossy()));
        match ended {
            Some(Ended { code: 0, stdout, stderr, .. }) => return Ok(Answer::Starts(stderr + &stdout)),
            Some(Ended { code: ..128, stdout, stderr, .. }) if !has_crashed => {
                refused = stderr + &stdout;
                Secrets::of(&job.options).hide(&mut refused);
            }
            _ => return Ok(Answer::Unclear),
        }
    }
    Ok(Answer::Refuses(refused))
}

/// `None` if it takes too long, or if something interferes.
async fn run(context: &Context, sandbox: &Sandbox, command: Command) -> io::Result<Option<Ended>> {
    let mut supervision = Supervision::begin(context, sandbox)?;
    let started = Instant::now();
    supervision.send(&Request::Run(command)).await?;
    let reply = tokio::time::timeout(PATIENCE, supervision.receive()).await;
    let is_disturbed =
        supervision.sweep(false, None).await.is_some() || supervision.starved_since(started).is_some();
    supervision.end();
    if is_disturbed {
        return Ok(None);
    }
    match reply.ok().transpose()? {
        Some(Reply::Ended(ended)) => Ok(Some(ended)),
        Some(Reply::CannotStart(why)) => Err(io::Error::other(why)),
        _ => Ok(None),
    }
}

fn invalid(Objection { reason, flags }: Objection) -> NotRun {
    NotRun {
        unusable_flags: flags,
        ..NotRun::new(NotRunKind::InvalidFlags, shorten(&reason, REASON_CHARACTERS))
    }
}

/// Refuses a job whose JVM would reject or ignore any of its flags.
pub fn check_job(context: &Context, job: &Job) -> Result<(), Unusable> {
    let flags: Vec<String> = job.options.flags().cloned().collect();
    let fault = |why: &str| WorkerFault::new(format!("the JDK {} does not start: {why}", job.build.jdk));
    let ask = |flags| ask(context, job, flags, None).map_err(|error| fault(&error.to_string()));
    match ask(&flags)? {
        Answer::Starts(output) => ignored(&output, &flags).map_or(Ok(()), |it| Err(invalid(it).into())),
        Answer::Refuses(output) => match ask(&[])? {
            Answer::Refuses(output) => Err(fault(&refusal(&output, &[]).reason).into()),
            _ => Err(invalid(refusal(&output, &flags)).into()),
        },
        Answer::Unclear => Ok(()),
    }
}

/// Why a JVM with all of these options cannot start, if it can without the campaign's flags. A test
/// whose own flags are at fault is broken, and that is a failure.
pub fn conflict_with_test(
    context: &Context,
    job: &Job,
    options: &[String],
    scratch: Option<&str>,
) -> Option<NotRun> {
    let mut own = options.to_vec();
    for flag in job.options.flags() {
        // Only once each, since the test may have the same flag for itself.
        if let Some(position) = own.iter().position(|option| option == flag) {
            own.remove(position);
        }
    }
    if own.len() == options.len() {
        return None;
    }
    let Ok(Answer::Refuses(output)) = ask(context, job, options, scratch) else { return None };
    let flags: Vec<String> = job.options.flags().cloned().collect();
    matches!(ask(context, job, &own, scratch), Ok(Answer::Starts(_)))
        .then(|| invalid(refusal(&output, &flags)))
}
