//! The keeper's own side: starts processes, reads their output and reaps them.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use jtfarm_jtreg::status::STATUS_PREFIX;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Signal};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

use super::agents::Agents;
use super::capture::LineWatcher;
use super::family::Family;
use super::processes::Mark;
use super::stream::{Forwarder, Forwarding, Stream};
use super::{Command, Ended, Message, NAME, Reply, Request, Settings, held_streams};

const JSTACK_LIMIT: Duration = Duration::from_secs(30);
const MOST_JVMS_TO_DUMP: usize = 4;
const DUMP_LIMIT: usize = 1 << 20;
/// Runs are refused the last processes that their user may have, which the worker needs to stop them.
const SPARED_PROCESSES: u64 = 16;
const KILLED: i32 = 128 + Signal::KILL.as_raw();

type Requests = Lines<BufReader<pipe::Receiver>>;

/// Runs a keeper until its standard input closes, or a signal ends it.
pub fn main() -> io::Result<()> {
    rustix::thread::set_name(&std::ffi::CString::new(NAME)?)?;
    let mark = std::env::args().nth(2).and_then(|mark| mark.parse().ok()).map(Mark);
    let mark = mark.ok_or_else(|| io::Error::other("only a worker starts a keeper"))?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (family, agents) = (Family::new(mark)?, Agents::default());
        // The keeper stands in for jtreg, so the same signals end it. A JVM lives through SIGQUIT.
        let _handled = signal(SignalKind::quit())?;
        let mut terminations = signal(SignalKind::terminate())?;
        let mut interrupts = signal(SignalKind::interrupt())?;
        let mut hangups = signal(SignalKind::hangup())?;
        let mut requests =
            BufReader::new(pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?).lines();
        let ended_by = tokio::select! {
            // The test's processes may have had the same signal, so their end must not be reported first.
            biased;
            _ = terminations.recv() => Some(Signal::TERM),
            _ = interrupts.recv() => Some(Signal::INT),
            _ = hangups.recv() => Some(Signal::HUP),
            _ = serve(&family, &agents, &mut requests) => None,
            () = agents.read_forever() => None,
            () = family.reap_forever() => None,
        };
        family.kill_all().await;
        match ended_by {
            Some(signal) => std::process::exit(128 + signal.as_raw()),
            None => Ok(()),
        }
    })
}

async fn serve(family: &Family, agents: &Agents, requests: &mut Requests) -> io::Result<()> {
    loop {
        let (request, settings) = next(requests).await?;
        let sweep = match request {
            Request::Run(command) => match start(family, &command, settings) {
                Ok(process) => {
                    let (pid, is_jtreg) = (process.pid.as_raw_pid(), command.announce.is_some());
                    tokio::select! {
                        sweep = supervise(family, agents, process, requests) => sweep?,
                        never = held_streams::release_forever(pid), if is_jtreg => never,
                    }
                }
                Err(error) => reply(cannot_start(&command, &error)).map(|()| false)?,
            },
            Request::StartAgent(command) => match agents.start(family, &command, settings) {
                Ok(pid) => reply(Reply::AgentStarted(pid.as_raw_pid())).map(|()| false)?,
                Err(error) => reply(cannot_start(&command, &error)).map(|()| false)?,
            },
            Request::TakeAgentOutput(pid) => {
                reply(Reply::AgentOutput(agents.take_output(family, to_pid(pid)?))).map(|()| false)?
            }
            Request::EndAgent { pid, jstack } => {
                let output = agents.end(family, to_pid(pid)?, jstack.as_deref()).await;
                reply(Reply::AgentOutput(output)).map(|()| false)?
            }
            Request::WaitForAgents => {
                agents.wait_for_exits(family).await;
                false
            }
            // The process ended just in time.
            Request::TimeOut { .. } | Request::Kill => false,
            Request::Sweep => true,
        };
        if sweep {
            family.kill_all().await;
            agents.forget();
            reply(Reply::Swept)?;
        }
    }
}

fn cannot_start(command: &Command, error: &io::Error) -> Reply {
    Reply::CannotStart(format!("cannot start {}: {error}", command.words[0]))
}

fn to_pid(pid: i32) -> io::Result<Pid> {
    Pid::from_raw(pid).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

async fn next(requests: &mut Requests) -> io::Result<(Request, Settings)> {
    Ok(serde_json::from_str(&requests.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?)?)
}

fn reply(reply: Reply) -> io::Result<()> {
    say(&Message::Reply(reply))
}

pub(super) fn say(message: &Message) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(message)?)
}

/// True if a sweep was asked for meanwhile.
async fn supervise(
    family: &Family,
    agents: &Agents,
    mut process: Process,
    requests: &mut Requests,
) -> io::Result<bool> {
    let jstack = tokio::select! {
        code = process.finish(family) => return reply(Reply::Ended(process.ended(code, None))).map(|()| false),
        request = next(requests) => match request?.0 {
            Request::TimeOut { jstack } => jstack,
            Request::Kill => {
                family.kill_all().await;
                return reply(Reply::Ended(process.ended(KILLED, None))).map(|()| false);
            }
            _ => return Ok(true),
        },
    };
    let (pid, idle) = (process.pid, agents.pids());
    let keep_reading = async {
        process.finish(family).await;
        std::future::pending().await
    };
    let dumps = tokio::select! {
        dumps = dump_threads(family, pid, &idle, &jstack) => Some(dumps),
        never = keep_reading => never,
        request = next(requests) => match request?.0 {
            Request::Kill => None,
            _ => return Ok(true),
        },
    };
    family.kill_all().await;
    agents.forget();
    reply(Reply::Ended(process.ended(KILLED, dumps))).map(|()| false)
}

/// Of the `agents`, only one that is `first` has anything to show.
pub(super) async fn dump_threads(family: &Family, first: Pid, agents: &[Pid], jstack: &str) -> String {
    let mut jvms = family.jvms();
    jvms.retain(|pid| *pid == first || !agents.contains(pid));
    jvms.sort_by_key(|&pid| pid != first);
    let mut dumps = String::new();
    for pid in jvms.into_iter().take(MOST_JVMS_TO_DUMP) {
        dumps += &format!("Running jstack on process {}\n", pid.as_raw_pid());
        let number = pid.as_raw_pid().to_string();
        let (code, printed) = run_tool(family, &[jstack, &number]).await;
        dumps += &printed;
        // A JVM has such a thread once it has run virtual ones, which jstack leaves out. The JVM writes the file
        // in its own directory, under the name that OpenJDK's failure handler would give it.
        if pid == first && printed.contains("\"VirtualThread-") {
            let jcmd = std::path::Path::new(jstack).with_file_name("jcmd").display().to_string();
            let file = format!("{}{number}.0", jtfarm_triage::JSON_DUMP_PREFIX);
            dumps +=
                &run_tool(family, &[&jcmd, &number, "Thread.dump_to_file", "-format=json", &file]).await.1;
        }
        // A JVM that cannot be attached to may still print its threads on standard output.
        if code != Some(0) && rustix::process::kill_process(pid, Signal::QUIT).is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    dumps
}

/// Its exit code if it ends in time, and all that it has printed.
async fn run_tool(family: &Family, words: &[&str]) -> (Option<i32>, String) {
    let command = Command {
        words: words.iter().map(|&word| word.to_owned()).collect(),
        environment: Default::default(),
        directory: "/".to_owned(),
        cpus: Vec::new(),
        output_limit: DUMP_LIMIT,
        announce: None,
    };
    let Ok(mut process) = start(family, &command, Settings::default()) else { return (None, String::new()) };
    let code = tokio::time::timeout(JSTACK_LIMIT, process.finish(family)).await.ok();
    let ended = process.ended(0, None);
    (code, ended.stdout + &ended.stderr)
}

struct Process {
    pid: Pid,
    stdout: Stream,
    stderr: Stream,
    status_line: Option<String>,
}

fn start(family: &Family, command: &Command, settings: Settings) -> io::Result<Process> {
    let (pid, [stdout, stderr]) = spawn(family, command, settings)?;
    let (out, err) = match (settings.is_live, &command.announce) {
        (false, _) => (Forwarding::Nothing, Forwarding::Nothing),
        (true, Some(_)) => (Forwarding::Observed(LineWatcher::new("")), Forwarding::Nothing),
        (true, None) => {
            (Forwarding::All(Forwarder::new("System.out")), Forwarding::All(Forwarder::new("System.err")))
        }
    };
    let stdout = Stream::new(stdout, command.output_limit, command.announce.as_deref(), out);
    let stderr = Stream::new(stderr, command.output_limit, Some(STATUS_PREFIX), err);
    Ok(Process { pid, stdout, stderr, status_line: None })
}

/// Gives the process's standard output and standard error too.
pub(super) fn spawn(
    family: &Family,
    command: &Command,
    settings: Settings,
) -> io::Result<(Pid, [pipe::Receiver; 2])> {
    let mut builder = std::process::Command::new(&command.words[0]);
    // It shares the keeper's process group, as a test shares jtreg's, so a signal to that group is noticed.
    builder.args(&command.words[1..]).env_clear().envs(&command.environment).current_dir(&command.directory);
    builder.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let pinned = (!command.cpus.is_empty()).then(|| crate::conditions::cpu_set(&command.cpus));
    let mut process_limit = rustix::process::getrlimit(Resource::Nproc);
    process_limit.current = process_limit.current.map(|most| most.saturating_sub(SPARED_PROCESSES));
    let mut core_limit = rustix::process::getrlimit(Resource::Core);
    if settings.allows_cores {
        core_limit.current = core_limit.maximum;
    }
    #[allow(unsafe_code)]
    // SAFETY: the closure makes system calls and allocates nothing.
    unsafe {
        builder.pre_exec(move || {
            pinned.iter().try_for_each(|cpus| rustix::thread::sched_setaffinity(None, cpus))?;
            rustix::process::setrlimit(Resource::Nproc, process_limit)?;
            rustix::process::setrlimit(Resource::Core, core_limit)?;
            offer_to_oom_killer();
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
        });
    }
    #[allow(clippy::zombie_processes, reason = "the family reaps every child")]
    let mut child = builder.spawn()?;
    drop(child.stdin.take());
    family.forget(Pid::from_child(&child));
    let open = |pipe: Option<OwnedFd>| pipe::Receiver::from_owned_fd(pipe.expect("it is piped"));
    let pipes =
        [open(child.stdout.take().map(OwnedFd::from))?, open(child.stderr.take().map(OwnedFd::from))?];
    Ok((Pid::from_child(&child), pipes))
}

/// If memory runs out all the same, the kernel should kill a test and not the worker.
fn offer_to_oom_killer() {
    let file = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty());
    let _ = file.and_then(|file| rustix::io::write(file, b"1000"));
}

impl Process {
    /// Safe to cancel and call again.
    async fn finish(&mut self, family: &Family) -> i32 {
        let announce = |line| drop(reply(Reply::Announced(line)));
        tokio::join!(self.stdout.drain(announce), self.stderr.drain(|line| self.status_line = Some(line)));
        family.exit_code(self.pid).await
    }

    fn ended(self, code: i32, thread_dumps: Option<String>) -> Ended {
        let (stdout, stderr) = (self.stdout.into_text(), self.stderr.into_text());
        Ended {
            pid: self.pid.as_raw_pid(),
            code,
            stdout,
            stderr,
            status_line: self.status_line,
            thread_dumps,
        }
    }
}
