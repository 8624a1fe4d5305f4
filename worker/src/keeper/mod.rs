//! A small process between the worker and a run's processes.
//!
//! It adopts whatever they leave behind, and kills all of it when it is told to or when its standard
//! input closes. So nothing outlives a run, even if the worker is killed.

mod agents;
pub(crate) mod capture;
mod family;
mod held_streams;
pub(crate) mod processes;
mod serve;
mod stream;

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
pub use serve::main;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

use self::family::KILL_PATIENCE;
use self::processes::Mark;
use crate::limits::{RunGroup, RunGroups};
use crate::live::LiveOutput;

/// The first argument of a keeper.
pub const ARGUMENT: &str = "--keeper";
/// Without `jtfarm` in it, so that `pkill jtfarm` spares the one who cleans up.
const NAME: &str = "jt-keeper";

#[derive(Serialize, Deserialize)]
pub(crate) struct Command {
    pub words: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub directory: String,
    /// The processors that it is pinned to, if any.
    pub cpus: Vec<usize>,
    /// Of each stream only the start and the end are kept, this many bytes in all.
    pub output_limit: usize,
    /// Only for jtreg. Lines of standard output that start with this are passed on as they come.
    pub announce: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Run(Command),
    /// Dump the threads of the running JVMs with this program, and then kill them.
    TimeOut {
        jstack: String,
    },
    /// Kill the running process and all others at once.
    Kill,
    /// Start a JVM that stays while other requests are served.
    StartAgent(Command),
    /// Give what the agent with this process id has printed since the last time.
    TakeAgentOutput(i32),
    /// The same, and kill all processes. With a `jstack`, dump their threads first.
    EndAgent {
        pid: i32,
        jstack: Option<String>,
    },
    /// The agents have been told to exit, so give them a moment before the next request. There is no reply.
    WaitForAgents,
    /// Kill whatever is left.
    Sweep,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Announced(String),
    Ended(Ended),
    CannotStart(String),
    /// With its process id.
    AgentStarted(i32),
    AgentOutput(AgentOutput),
    Swept,
}

impl Reply {
    /// For a reply that is not the one that was waited for.
    pub fn into_error(self) -> io::Error {
        match self {
            Self::CannotStart(why) => io::Error::other(why),
            _ => io::Error::other("the keeper is out of step"),
        }
    }
}

/// What an agent's process has printed itself. A test's `System.out` and `System.err` go over its socket.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentOutput {
    pub stdout: String,
    pub stderr: String,
    pub has_exited: bool,
    pub thread_dumps: Option<String>,
}

/// What holds for a process that a request starts. It goes with every request.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Settings {
    allows_cores: bool,
    is_live: bool,
}

/// One line of a keeper's standard output.
#[derive(Serialize, Deserialize)]
enum Message {
    Reply(Reply),
    /// Only jtreg says which test has printed it.
    Output {
        test: Option<String>,
        stream: String,
        text: String,
    },
}

/// The process has exited and its pipes have closed, which is what jtreg waits for too.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub pid: i32,
    /// 128 plus the signal, if one ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The last line of standard error that reports to jtreg.
    pub status_line: Option<String>,
    /// `Some` if it timed out.
    pub thread_dumps: Option<String>,
}

pub(crate) struct Keeper {
    process: Child,
    pub pid: Pid,
    /// Only on a worker that has been given a control group.
    pub group: Option<RunGroup>,
    /// Its next processes may write core files as large as the hard limit allows.
    pub allows_cores: bool,
    /// Where their output goes as it comes.
    pub live: LiveOutput,
    mark: Mark,
    requests: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
}

pub(crate) struct Keepers {
    /// Those that have nothing left to keep.
    idle: Mutex<Vec<Keeper>>,
    groups: Option<RunGroups>,
}

impl Default for Keepers {
    fn default() -> Self {
        Self { idle: Mutex::default(), groups: RunGroups::take_over() }
    }
}

impl Keepers {
    pub fn take(&self) -> io::Result<Keeper> {
        while let Some(mut keeper) = self.idle.lock().expect("no holder of the lock panics").pop() {
            if keeper.process.try_wait()?.is_none() {
                return Ok(keeper);
            }
        }
        let mark = Mark::random();
        // It stays in this directory, since under qemu-user this path can stand for a relative one.
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.arg0(NAME).arg(ARGUMENT).arg(mark.0.to_string()).env_clear().process_group(0);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pid = process.id().and_then(|id| Pid::from_raw(id as i32)).expect("it has not been waited for");
        let group = self.groups.as_ref().map(|groups| groups.make_for(pid)).transpose()?;
        let (requests, replies) = process.stdin.take().zip(process.stdout.take()).expect("both are piped");
        let (replies, live) = (BufReader::new(replies).lines(), LiveOutput::default());
        Ok(Keeper { process, pid, group, allows_cores: false, live, mark, requests, replies })
    }

    /// It has been swept. One that has died is dropped when its turn comes.
    pub fn put_back(&self, mut keeper: Keeper) {
        (keeper.allows_cores, keeper.live) = Default::default();
        self.idle.lock().expect("no holder of the lock panics").push(keeper);
    }
}

impl Keeper {
    /// Returns once every process that the keeper started, and all of theirs, are gone.
    ///
    /// Gives the number of the signal that ended the keeper, if one did.
    pub async fn sweep(&mut self) -> Option<i32> {
        let swept = async {
            self.send(&Request::Sweep).await?;
            while !matches!(self.receive().await?, Reply::Swept) {}
            Ok::<(), io::Error>(())
        };
        if let Ok(Ok(())) = tokio::time::timeout(2 * KILL_PATIENCE, swept).await {
            return None;
        }
        self.kill_orphans().await;
        let status = self.process.wait().await.ok()?;
        status.signal().or(status.code().map(|code| code - 128)).filter(|&signal| signal > 0)
    }

    pub async fn send(&mut self, request: &Request) -> io::Result<()> {
        // A test may have stopped its parent.
        let _ = rustix::process::kill_process(self.pid, Signal::CONT);
        let settings = Settings { allows_cores: self.allows_cores, is_live: self.live.is_on() };
        self.requests
            .write_all(format!("{}\n", serde_json::to_string(&(request, settings))?).as_bytes())
            .await
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> io::Result<Reply> {
        loop {
            let line = self.replies.next_line().await?.ok_or_else(|| {
                io::Error::other("the jtfarm process that supervises the run has ended; unless it was killed, the worker's log says why")
            })?;
            match serde_json::from_str(&line)? {
                Message::Reply(reply) => return Ok(reply),
                Message::Output { test: Some(test), stream, text } => {
                    self.live.write_for_test(&test, &stream, &text)
                }
                Message::Output { test: None, stream, text } => self.live.write(&stream, &text),
            }
            // Output that never pauses must not keep the caller from seeing its timeout.
            tokio::task::yield_now().await;
        }
    }

    /// Passes live output on while no reply is due, since the keeper would otherwise have to stop reading it.
    pub async fn forward_output(&mut self) -> ! {
        if self.live.is_on() {
            // A keeper that has ended is found out at the next request.
            let _ = self.receive().await;
        }
        std::future::pending().await
    }

    /// Does the work of a keeper that is dead or does not answer, and kills it too.
    async fn kill_orphans(&self) {
        let (mark, keeper) = (self.mark, self.pid);
        let _ = rustix::process::kill_process(keeper, Signal::KILL);
        if let Some(group) = &self.group {
            group.kill();
        }
        let kill = move || {
            let deadline = std::time::Instant::now() + KILL_PATIENCE;
            let mut killed = Vec::new();
            loop {
                let round = processes::kill_all(|| mark.bearers().iter().map(|it| it.pid).collect());
                if round.is_empty() || std::time::Instant::now() > deadline {
                    break;
                }
                killed.extend(round.into_iter().filter_map(Pid::from_raw).filter(|&pid| pid != keeper));
                std::thread::sleep(Duration::from_millis(5));
            }
            // As the first process of a container, the worker has become their parent.
            for pid in killed {
                let _ = rustix::process::waitpid(Some(pid), WaitOptions::NOHANG);
            }
        };
        let _ = tokio::task::spawn_blocking(kill).await;
    }
}
