//! Runs a test once under jtreg, with no timeout and with its JVMs in the user's terminal.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use jtfarm_jtreg::agent::AGENT_ID_MESSAGE;
use jtfarm_jtreg::install::harness_java;
use jtfarm_jtreg::invocation::{Invocation, RunOptions};
use jtfarm_jtreg::jtr::{Jtr, PRINTED_STREAMS, result_stem};
use jtfarm_jtreg::observer::{self, Observed};
use jtfarm_jtreg::secrets::{HiddenLines, Secrets};
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::text::{printable, printable_lines};
use jtfarm_model::{ExecutionMode, Job, OptionName, TIMEOUT_FACTORS};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use super::Reproduction;
use super::debugger::{Debuggers, plain_command};
use super::launcher::{Launch, Launchers};
use crate::arguments::TerminalArguments;
use crate::commands::kept_runs;
use crate::farm::Farm;
use crate::{Exit, FarmFailed, view};

/// How the `messages` of an action say what it is.
const REASON: &str = "reason: ";
const AGENT_NOT_STARTED: &str = "the agent JVM has ended before it could start the test. If it may have refused \
                                 a flag, the same command without --foreground, --debug and --gdb names that flag";

/// The action in which the stored run failed.
struct FailedAction {
    name: String,
    reason: String,
}

struct Session {
    directory: PathBuf,
    debuggers: Debuggers,
    failed: Option<FailedAction>,
    secrets: Secrets,
    streams: BTreeMap<String, HiddenLines>,
    /// Of the action that jtreg has come to.
    reason: String,
    /// What jtreg has said for itself.
    console: String,
    /// Each gives back its launch, and whether it was debugged.
    jvms: JoinSet<Result<(Launch, bool)>>,
    is_debugging: bool,
    has_debugged: bool,
    /// The process of an agent that has been started and has yet to connect to jtreg.
    awaited_agent: Option<PathBuf>,
}

/// jtreg has a process group of its own, so that the terminal's signals reach only the test and its debugger.
struct Jtreg {
    process: Child,
    group: Option<Pid>,
}

impl Drop for Jtreg {
    fn drop(&mut self) {
        let _ = self.group.map(|group| rustix::process::kill_process_group(group, Signal::KILL));
    }
}

pub async fn run(
    farm: Farm,
    reproduction: Reproduction,
    arguments: &TerminalArguments,
    cores: bool,
) -> Result<Exit> {
    let debuggers = Debuggers::check(arguments)?;
    let stored = kept_runs::result_file(&farm, &reproduction.run.failure).await?;
    let failed = stored.as_ref().and_then(|stored| {
        let section = stored.jtr.failed_section()?;
        Some(FailedAction { name: section.name.clone(), reason: section.message(REASON)?.trim().to_owned() })
    });
    let (directory, _lock) = take_directory(&farm.data_dir)?;
    drop(farm);
    if cores {
        let most = rustix::process::getrlimit(Resource::Core).maximum;
        rustix::process::setrlimit(Resource::Core, Rlimit { current: most, maximum: most })?;
    }
    let Reproduction { job, suite, .. } = reproduction;
    let disturbances = job.options.disturbances.iter().map(ToString::to_string);
    let unapplied: Vec<String> = job.options.conditions.words().into_iter().chain(disturbances).collect();
    if !unapplied.is_empty() {
        view::note(&printable(&format!("In the foreground it runs without {}.", unapplied.join(" "))));
    }
    let mut session = Session {
        directory,
        debuggers,
        failed,
        secrets: Secrets::of(&job.options),
        streams: BTreeMap::new(),
        reason: String::new(),
        console: String::new(),
        jvms: JoinSet::new(),
        is_debugging: false,
        has_debugged: false,
        awaited_agent: None,
    };
    let mut launchers = Launchers::install(&job.build.jdk, &session.directory)
        .with_context(|| format!("cannot use the JDK {}", job.build.jdk))?;
    let jtreg = session.start_jtreg(job, &suite.tests[0].name, &launchers)?;
    let has_ended = session.follow(jtreg, &mut launchers).await;
    session.show_output(true);
    session.jvms.shutdown().await;
    if has_ended? { session.conclude(&suite.tests[0].name) } else { Ok(Exit::Interrupted) }
}

/// The first that no other session has. It is emptied, so a session's files last until the next one.
fn take_directory(data_dir: &Path) -> Result<(PathBuf, File)> {
    let parent = jtfarm_worker::plain_directory(&data_dir.join("foreground"))?;
    for number in 1.. {
        let lock = File::create(parent.join(format!("{number}.lock")))?;
        if lock.try_lock().is_ok() {
            let directory = parent.join(number.to_string());
            jtfarm_bundle::remove_tree(&directory);
            // Its files are as the test left them, with any secrets.
            DirBuilder::new().mode(0o700).create(&directory)?;
            return Ok((directory, lock));
        }
    }
    unreachable!("some number is free")
}

impl Session {
    fn start_jtreg(&self, mut job: Job, test: &str, launchers: &Launchers) -> Result<Jtreg> {
        let real_jdk = std::mem::replace(&mut job.build.jdk, launchers.jdk.clone());
        let options = &mut job.options;
        let variable = |name: &str| options.environment.get(name).map(String::as_str);
        let jdks: Vec<&str> = options.values(OptionName::CompileJdk).chain([real_jdk.as_str()]).collect();
        let java = harness_java(variable("JTREG_JAVA"), variable("JAVA_HOME"), &jdks);
        let parent = self.directory.parent().expect("it is one of several");
        let classes = jtfarm_worker::compile_observer(&java, &job.build.jtreg, parent)?;

        options.other.retain(|option| !matches!(option.name, OptionName::Observer | OptionName::ObserverDir));
        options.other.extend(observer::options(&classes, observer::CLASS_WITHOUT_TIMEOUTS));
        // jtreg then starts the compiler by itself.
        if !options.has(OptionName::CompileJdk) && self.failed.as_ref().is_none_or(|it| it.name != "compile")
        {
            options.other.push(OptionName::CompileJdk.with(real_jdk));
        }
        if options.mode == ExecutionMode::AgentVm && self.debuggers.any() {
            // jtreg gives up on an agent after two minutes of silence, times this.
            options.timeout_factor = Some(*TIMEOUT_FACTORS.end());
            // Drivers do not get this flag, which has no effect, so no agent runs both them and other actions.
            options.java_options.push("-da:jtfarm.NoSuchClass".to_owned());
        }
        job.keep.passing_files = vec!["*".to_owned()];
        let invocation = Invocation {
            timeout_handler: None,
            job: &job,
            run_options: &RunOptions::default(),
            java: &java,
            work: &format!("{}/work", self.directory.display()),
            lock: &format!("{}/exclusive.lock", parent.display()),
            concurrency: 1,
            observer: None,
            tests: job.predecessors.iter().map(|earlier| earlier.name.as_str()).chain([test]).collect(),
        };
        let words = invocation.words();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(&job.options.environment).current_dir(&self.directory);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(self.directory.join("jtreg.log"))?);
        let process =
            command.process_group(0).spawn().with_context(|| format!("cannot start {}", words[0]))?;
        Ok(Jtreg { group: process.id().and_then(|id| Pid::from_raw(id as i32)), process })
    }

    /// False if it was interrupted.
    async fn follow(&mut self, mut jtreg: Jtreg, launchers: &mut Launchers) -> Result<bool> {
        // Ctrl-\ is for the JVM, which dumps its threads and lives on.
        let _handled = signal(SignalKind::quit())?;
        let mut interrupts = signal(SignalKind::interrupt())?;
        let mut terminations = signal(SignalKind::terminate())?;
        let mut hangups = signal(SignalKind::hangup())?;
        let mut lines = BufReader::new(jtreg.process.stdout.take().expect("it is piped")).split(b'\n');
        let (mut is_open, mut ended) = (true, Vec::new());
        while is_open || self.is_debugging {
            tokio::select! {
                // jtreg names an action before it starts its JVM, so its lines are read first.
                biased;
                _ = terminations.recv() => return Ok(false),
                _ = hangups.recv() => return Ok(false),
                _ = interrupts.recv() => if !(self.is_debugging && self.debuggers.has_gdb()) {
                    return Ok(false);
                },
                line = lines.next_segment(), if is_open => match line? {
                    Some(line) => self.hear(&String::from_utf8_lossy(&line)),
                    None => is_open = false,
                },
                launch = launchers.next() => self.start_jvm(launch?)?,
                Some(jvm) = self.jvms.join_next() => {
                    let (launch, was_debugged) = jvm??;
                    // jtreg would go on waiting for it, for minutes or hours.
                    ensure!(
                        self.awaited_agent.as_ref() != Some(&launch.process),
                        FarmFailed(AGENT_NOT_STARTED.to_owned())
                    );
                    self.is_debugging &= !was_debugged;
                    ended.push(launch);
                }
            }
        }
        Ok(true)
    }

    fn hear(&mut self, line: &str) {
        match Observed::parse(line) {
            Some(Observed { stream: "messages", text, .. }) => {
                if let Some(reason) = text.strip_prefix(REASON) {
                    reason.trim().clone_into(&mut self.reason);
                } else if text.starts_with(AGENT_ID_MESSAGE) {
                    self.awaited_agent = None;
                }
            }
            Some(Observed { stream, text, .. }) if PRINTED_STREAMS.contains(&stream) => {
                // A jtreg that does not name its agents has connected too, if a test prints.
                self.awaited_agent = None;
                self.streams.entry(stream.to_owned()).or_default().push(&text);
                self.show_output(false);
            }
            Some(_) => {}
            None => self.console.extend([line, "\n"]),
        }
    }

    fn show_output(&mut self, has_ended: bool) {
        for (stream, lines) in &mut self.streams {
            let text = lines.take(&self.secrets, has_ended);
            match stream.as_str() {
                _ if text.is_empty() => {}
                "System.err" | "stderr" => view::note(&printable_lines(&text)),
                _ => drop(view::print(&printable_lines(&text))),
            }
        }
    }

    /// Whether the JVM that jtreg starts now is one to debug. An agent may go on to run later actions of its kind.
    fn is_wanted(&self, launch: &Launch) -> bool {
        let is_driver = |reason: &str| reason.contains(": run driver");
        match &self.failed {
            Some(failed) if launch.is_agent() => is_driver(&failed.reason) == is_driver(&self.reason),
            Some(failed) => failed.reason == self.reason,
            None => !self.reason.contains("ClassFileInstaller"),
        }
    }

    fn start_jvm(&mut self, mut launch: Launch) -> Result<()> {
        // One terminal and one port serve one JVM at a time.
        let is_debugged = self.debuggers.any() && !self.is_debugging && self.is_wanted(&launch);
        self.has_debugged |= is_debugged;
        self.is_debugging |= is_debugged;
        if launch.is_agent() {
            self.awaited_agent = Some(launch.process.clone());
        }
        let mut command = if is_debugged {
            self.debuggers.command(&mut launch, &self.directory)?
        } else {
            plain_command(&launch)?
        };
        let mut jvm =
            command.spawn().with_context(|| format!("cannot start {}", launch.program.display()))?;
        if let Some(pid) = jvm.id().filter(|_| !(is_debugged && self.debuggers.has_gdb())) {
            let action = self.reason.split_once(": ").map_or(self.reason.as_str(), |(_, action)| action);
            view::note(&printable(&format!("Process {pid}: {action}")));
        }
        self.jvms.spawn(async move {
            let status = jvm.wait().await?;
            launch.end(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))?;
            Ok((launch, is_debugged))
        });
        Ok(())
    }

    fn conclude(mut self, test: &str) -> Result<Exit> {
        let stem = format!("{}/work/{}", self.directory.display(), result_stem(test));
        let Ok(bytes) = fs::read(format!("{stem}.jtr")) else {
            self.console += &fs::read_to_string(self.directory.join("jtreg.log")).unwrap_or_default();
            self.secrets.hide(&mut self.console);
            bail!(FarmFailed(format!("jtreg did not run the test. It said:\n{}", self.console)));
        };
        let mut status = Jtr::parse(&String::from_utf8_lossy(&bytes))?.status;
        self.secrets.hide(&mut status.reason);
        view::note(&printable(&status.to_string()));
        if self.debuggers.any() && !self.has_debugged {
            view::note(
                "No JVM was debugged, since jtreg started none for the action that failed in that run.",
            );
        }
        view::note(&format!("Until the next run in the foreground, its files are in {stem} and {stem}.jtr"));
        Ok(match status.verdict {
            _ if status.is_skip() => Exit::Inconclusive,
            StatusKind::Passed => Exit::Success,
            _ => Exit::Failures,
        })
    }
}
