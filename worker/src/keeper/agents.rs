//! The keeper's side of agent JVMs, which stay alive from one request to the next.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::task::Poll;
use std::time::Duration;

use jtfarm_jtreg::jtr::without_agent_separators;
use rustix::process::Pid;
use tokio::net::unix::pipe;

use super::capture::Capture;
use super::family::Family;
use super::serve::{dump_threads, spawn};
use super::stream::Forwarder;
use super::{AgentOutput, Command, Settings};

/// An agent in which a test has left a thread may never exit by itself.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const READ_BYTES: usize = 64 << 10;
/// As many reads as the largest pipe takes. A process that keeps writing must not hold up the answer.
const LAST_READS: usize = 16;

#[derive(Default)]
pub struct Agents {
    /// The standard output and standard error of each.
    streams: RefCell<HashMap<Pid, [Stream; 2]>>,
}

struct Stream {
    /// `None` once it has closed.
    pipe: Option<pipe::Receiver>,
    capture: Capture,
    limit: usize,
    /// Only for live output.
    forwarder: Option<Forwarder>,
}

impl Agents {
    pub(super) fn start(&self, family: &Family, command: &Command, settings: Settings) -> io::Result<Pid> {
        let ((pid, [stdout, stderr]), limit) = (spawn(family, command, settings)?, command.output_limit);
        let streams = [(stdout, "stdout"), (stderr, "stderr")].map(|(pipe, name)| Stream {
            pipe: Some(pipe),
            capture: Capture::new(limit),
            limit,
            forwarder: settings.is_live.then(|| Forwarder::new(name)),
        });
        self.streams.borrow_mut().insert(pid, streams);
        Ok(pid)
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.streams.borrow().keys().copied().collect()
    }

    /// An agent would block if nobody read its pipes. This must be polled after anything that starts one.
    pub async fn read_forever(&self) {
        let mut buffer = vec![0; READ_BYTES];
        std::future::poll_fn(|context| {
            for stream in self.streams.borrow_mut().values_mut().flatten() {
                while let Some(pipe) =
                    stream.pipe.as_ref().filter(|it| it.poll_read_ready(context).is_ready())
                {
                    match pipe.try_read(&mut buffer) {
                        Ok(length @ 1..) => stream.push(&buffer[..length]),
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                        _ => stream.pipe = None,
                    }
                }
            }
            Poll::Pending
        })
        .await
    }

    pub fn take_output(&self, family: &Family, pid: Pid) -> AgentOutput {
        let mut streams = self.streams.borrow_mut();
        let [stdout, stderr] =
            streams.get_mut(&pid).map(|it| it.each_mut().map(Stream::take)).unwrap_or_default();
        let has_exited = !streams.contains_key(&pid) || family.has_exited(pid);
        AgentOutput { stdout, stderr, has_exited, thread_dumps: None }
    }

    /// Kills all of the keeper's processes, after it has dumped this agent's threads if there is a `jstack`.
    pub async fn end(&self, family: &Family, pid: Pid, jstack: Option<&str>) -> AgentOutput {
        let thread_dumps = match jstack {
            Some(jstack) => Some(dump_threads(family, pid, &self.pids(), jstack).await),
            None => None,
        };
        family.kill_all().await;
        let output = self.take_output(family, pid);
        self.forget();
        AgentOutput { has_exited: true, thread_dumps, ..output }
    }

    pub async fn wait_for_exits(&self, family: &Family) {
        let exits = async {
            for pid in self.pids() {
                family.exit_code(pid).await;
            }
        };
        let _ = tokio::time::timeout(EXIT_PATIENCE, exits).await;
    }

    /// They have all been killed.
    pub fn forget(&self) {
        self.streams.borrow_mut().clear();
    }
}

impl Stream {
    fn push(&mut self, bytes: &[u8]) {
        self.capture.push(bytes);
        if let Some(forwarder) = &mut self.forwarder {
            forwarder.push(bytes);
        }
    }

    /// All that has been written since the last time, with what is still in the pipe.
    fn take(&mut self) -> String {
        let mut buffer = vec![0; READ_BYTES];
        for _ in 0..LAST_READS {
            let Some(Ok(length @ 1..)) = self.pipe.as_ref().map(|it| rustix::io::read(it, &mut buffer))
            else {
                break;
            };
            self.push(&buffer[..length]);
        }
        without_agent_separators(&std::mem::replace(&mut self.capture, Capture::new(self.limit)).into_text())
    }
}
