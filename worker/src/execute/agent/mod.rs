//! Runs actions in jtreg's own agent JVMs, as jtreg does under `-agentvm`.

mod connection;

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use jtfarm_jtreg::agent::AGENT_ID_MESSAGE;
use jtfarm_jtreg::agent::protocol::AgentRequest;
use jtfarm_jtreg::recipe::{Step, StepKind};
use jtfarm_jtreg::status::{Status, StatusKind};
use rustix::process::Pid;
use tokio::net::TcpListener;

use self::connection::Connection;
use super::Task;
use super::action::{ActionEnd, command_for};
use super::supervision::Supervision;
use crate::keeper::capture::Capture;
use crate::keeper::{AgentOutput, Reply, Request};

/// jtreg's limits on an agent's start and on its silence, before the timeout factor.
const CONNECT_LIMIT: Duration = Duration::from_secs(60);
const SILENCE_LIMIT: Duration = Duration::from_secs(120);
const START_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The agents of one work directory: one for each command, so that drivers have their own.
#[derive(Default)]
pub struct Agents {
    idle: Vec<Agent>,
    started: u32,
}

struct Agent {
    /// The words and variables of the steps that it serves.
    command: (Vec<String>, BTreeMap<String, String>),
    id: u32,
    pid: i32,
    connection: Connection,
}

/// An action that is about to run.
pub struct AgentAction<'a> {
    pub task: &'a Task,
    pub step: &'a Step,
    pub request: &'a AgentRequest,
    pub scratch: &'a str,
    pub output_limit: usize,
}

impl Agents {
    pub async fn run(
        &mut self,
        supervision: &mut Supervision<'_>,
        action: &AgentAction<'_>,
    ) -> io::Result<ActionEnd> {
        let agent = match self.take_idle(supervision, action.step).await? {
            Some(agent) => Ok(agent),
            None => {
                self.started += 1;
                Agent::start(supervision, action, self.started).await?
            }
        };
        let end = match agent {
            Ok(mut agent) => {
                let end = agent.run(supervision, action).await?;
                self.idle.push(agent);
                end
            }
            Err(output) => action_end(Status::agent_not_started(), String::new(), output, Vec::new()),
        };
        // jtreg drops the agent after an error, and the keeper has killed them all.
        if end.status.verdict == StatusKind::Error {
            self.idle.clear();
        }
        Ok(end)
    }

    /// What it has printed since its last action belongs to no test.
    async fn take_idle(
        &mut self,
        supervision: &mut Supervision<'_>,
        step: &Step,
    ) -> io::Result<Option<Agent>> {
        let serves = |agent: &Agent| (&agent.command.0, &agent.command.1) == (&step.words, &step.environment);
        let Some(index) = self.idle.iter().position(serves) else { return Ok(None) };
        let agent = self.idle.swap_remove(index);
        let output = ask_for_output(supervision, &Request::TakeAgentOutput(agent.pid)).await?;
        Ok((!output.has_exited).then_some(agent))
    }

    pub fn is_empty(&self) -> bool {
        self.idle.is_empty()
    }

    /// Lets the agents run their shutdown hooks, as under jtreg. A sweep must follow.
    pub async fn close(&mut self, supervision: &mut Supervision<'_>) {
        if self.is_empty() {
            return;
        }
        for agent in self.idle.drain(..) {
            agent.connection.close().await;
        }
        // If the keeper is gone, the sweep finds that out.
        let _ = supervision.send(&Request::WaitForAgents).await;
    }
}

impl Agent {
    /// Gives what the JVM printed if it ends or hangs before it has connected.
    async fn start(
        supervision: &mut Supervision<'_>,
        action: &AgentAction<'_>,
        id: u32,
    ) -> io::Result<Result<Self, AgentOutput>> {
        let AgentAction { task, step, scratch, .. } = *action;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut command = command_for(task, step, scratch, action.output_limit);
        command.words = step.agent_command(id, listener.local_addr()?.port());
        supervision.send(&Request::StartAgent(command)).await?;
        let pid = match supervision.receive().await? {
            Reply::AgentStarted(pid) => pid,
            other => return Err(other.into_error()),
        };
        let exit = async {
            while Pid::from_raw(pid).is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok()) {
                tokio::time::sleep(START_CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            accepted = listener.accept() => {
                let command = (step.words.clone(), step.environment.clone());
                return Ok(Ok(Self { command, id, pid, connection: Connection::new(accepted?.0)? }));
            }
            () = supervision.stopped() => {}
            _ = tokio::time::timeout(scaled(task, CONNECT_LIMIT), exit) => {}
        }
        ask_for_output(supervision, &Request::EndAgent { pid, jstack: None }).await.map(Err)
    }

    async fn run(
        &mut self,
        supervision: &mut Supervision<'_>,
        action: &AgentAction<'_>,
    ) -> io::Result<ActionEnd> {
        let AgentAction { task, step, .. } = *action;
        let request = action.request.encode().map_err(io::Error::other)?;
        let mut streams: Vec<(String, Capture)> = Vec::new();
        let mut keep = |name: &str, text: &str| match streams.iter_mut().find(|(known, _)| known == name) {
            Some((_, capture)) => capture.push(text.as_bytes()),
            None => {
                let mut capture = Capture::new(action.output_limit);
                capture.push(text.as_bytes());
                streams.push((name.to_owned(), capture));
            }
        };
        let answer = self.connection.ask(&request, scaled(task, SILENCE_LIMIT), |name: &str, text: &str| {
            task.live.write(name, text);
            keep(name, text);
        });
        let limit = step.timeout.unwrap_or(Duration::MAX);
        let (status, jstack) = tokio::select! {
            biased;
            () = supervision.stopped() => (Status::agent_lost("the worker has stopped the agent"), None),
            answer = tokio::time::timeout(limit, answer) => match answer {
                Ok(Ok(status)) if step.kind == StepKind::Java => (status.into_verdict(step.expect_failure), None),
                Ok(Ok(status)) => (status.into_compile_verdict(step.expect_failure), None),
                Ok(Err(error)) => (Status::agent_lost(&error.to_string()), None),
                Err(_) => {
                    (Status::agent_timed_out(&step.action, limit.as_secs(), self.id), Some(task.ready.jstack()))
                }
            },
        };
        let request = match status.verdict {
            StatusKind::Error => Request::EndAgent { pid: self.pid, jstack },
            _ => Request::TakeAgentOutput(self.pid),
        };
        let output = ask_for_output(supervision, &request).await?;
        let messages = format!("{AGENT_ID_MESSAGE}{}\nProcess id: {}\n", self.id, self.pid);
        Ok(action_end(status, messages, output, streams))
    }
}

fn scaled(task: &Task, limit: Duration) -> Duration {
    limit.mul_f32(task.ready.job.options.timeout_factor.unwrap_or(1.0))
}

async fn ask_for_output(supervision: &mut Supervision<'_>, request: &Request) -> io::Result<AgentOutput> {
    supervision.send(request).await?;
    match supervision.receive().await? {
        Reply::AgentOutput(output) => Ok(output),
        other => Err(other.into_error()),
    }
}

/// `sent` came over the socket, where the stream without a name holds the agent's own messages.
fn action_end(
    status: Status,
    messages: String,
    output: AgentOutput,
    sent: Vec<(String, Capture)>,
) -> ActionEnd {
    let mut messages = format!("Mode: agentvm [replayed]\n{messages}");
    let mut streams = vec![("stdout".to_owned(), output.stdout), ("stderr".to_owned(), output.stderr)];
    for (name, capture) in sent {
        if name.is_empty() {
            messages += &capture.into_text()
        } else {
            streams.push((name, capture.into_text()))
        }
    }
    ActionEnd { status, messages, thread_dumps: output.thread_dumps, streams, exit_code: None }
}
