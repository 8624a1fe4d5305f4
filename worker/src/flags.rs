//! Asks a JVM whether it takes some flags, by starting it with them.

use std::io;
use std::time::{Duration, Instant};

use jtfarm_jtreg::derivation::names_file_of_flags;
use jtfarm_jtreg::rejection::{Objection, PRINT_FLAGS, ignored, refusal};
use jtfarm_jtreg::secrets::Secrets;
use jtfarm_model::text::shorten;
use jtfarm_model::{Job, NotRun, NotRunKind, WorkerFault};
use jtfarm_triage::is_crash_log;
use jtfarm_worker_core::Unusable;

use crate::cache::{cannot_cache, key, touch};
use crate::context::Context;
use crate::execute::supervision::Supervision;
use crate::keeper::{Command, Ended, Reply, Request};
use crate::workspace::Sandbox;

/// A JVM that waits for a debugger never answers.
const PATIENCE: Duration = Duration::from_secs(20);
/// One that starts even once has taken the flags, and failed to start for a reason that is worth counting.
const TRIES: usize = 3;
/// Under `-Xcomp` the question takes ten times as long without these, and compiling does not bear on the answer.
const COMPILE_NOTHING: [&str; 2] = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,*.*"];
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
        let spared = if flags.iter().any(|flag| flag == "-Xcomp") { &COMPILE_NOTHING[..] } else { &[] };
        let spared: Vec<String> = spared.iter().map(|&flag| flag.to_owned()).collect();
        let words = [&java, flags, &spared, &[PRINT_FLAGS.to_owned(), "-version".to_owned()]].concat();
        let directory = directory.unwrap_or(&sandbox.directory);
        let ended = run(context, &sandbox, command(job, words, directory))?;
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

/// A question to one of the job's JVMs.
pub fn command(job: &Job, words: Vec<String>, directory: &str) -> Command {
    Command {
        words,
        environment: job.options.environment.clone(),
        directory: directory.to_owned(),
        cpus: Vec::new(),
        output_limit: OUTPUT_LIMIT,
        announce: None,
    }
}

/// This blocks. `None` if it takes too long, or if something interferes.
pub fn run(context: &Context, sandbox: &Sandbox, command: Command) -> io::Result<Option<Ended>> {
    tokio::runtime::Handle::current().block_on(supervise(context, sandbox, command))
}

async fn supervise(context: &Context, sandbox: &Sandbox, command: Command) -> io::Result<Option<Ended>> {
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

/// Refuses a job whose JVM would reject or ignore any of its flags. The JVM is not asked again about flags that
/// it has taken. `jdk_identity` changes whenever any of the JDK's files does.
pub fn check_job(context: &Context, job: &Job, jdk_identity: &str) -> Result<(), Unusable> {
    let flags: Vec<String> = job.options.flags().cloned().collect();
    if flags.is_empty() {
        return Ok(());
    }
    let jvm = (&job.build.jdk, jdk_identity, &context.probes.machine_kind);
    let name = key(&(env!("CARGO_PKG_VERSION"), jvm, &flags, &job.options.environment));
    let taken = context.cache.directory("flags").map_err(cannot_cache)?.join(name);
    if taken.exists() && !flags.iter().any(|flag| names_file_of_flags(flag)) {
        touch(&taken);
        return Ok(());
    }
    check_flags(context, job, flags)?;
    Ok(std::fs::write(taken, "").map_err(cannot_cache)?)
}

fn check_flags(context: &Context, job: &Job, flags: Vec<String>) -> Result<(), Unusable> {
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
