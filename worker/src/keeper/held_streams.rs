//! Frees jtreg from processes that hold the output of an action that is over.
//!
//! When an action times out, jtreg kills its JVM and closes the pipes. Its reads of them go on as long as
//! a child of that JVM has the other end, and some builds of jtreg wait for those reads. Only jtreg has
//! the thread dump, so the child is killed and jtreg is left to report the timeout itself.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use procfs::process::{FDPermissions, FDTarget, Process};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;

use super::processes::{self, ProcessTable};

/// Shorter than the life of any action that times out, with its JVM's start and its thread dump.
const INTERVAL: Duration = Duration::from_millis(200);
const AGENT_CLASS: &str = "com.sun.javatest.regtest.agent.AgentServer";

/// A pipe's inode.
type Pipe = u64;

#[derive(Default)]
struct HeldStreams {
    /// The pipes that jtreg had open for reading at the last look.
    open: HashSet<Pipe>,
    /// The output of each agent VM. jtreg does not close it, but waits a minute for its end.
    agents: HashMap<i32, HashSet<Pipe>>,
    /// Pipes from which jtreg wants no more.
    abandoned: HashSet<Pipe>,
    /// Processes that are known not to descend from the keeper, and are not read again.
    unrelated: HashSet<i32>,
}

pub async fn release_forever(jtreg: i32) -> ! {
    let mut streams = HeldStreams::default();
    loop {
        tokio::time::sleep(INTERVAL).await;
        streams.look(jtreg);
    }
}

impl HeldStreams {
    fn look(&mut self, jtreg: i32) {
        let keeper = std::process::id() as i32;
        let pids: HashSet<i32> = processes::pids().filter(|&pid| pid != keeper).collect();
        self.unrelated.retain(|pid| pids.contains(pid));
        let table = ProcessTable::of(pids.difference(&self.unrelated).copied());
        let newcomers = self.unrelated.iter().chain(&[0]).flat_map(|&pid| table.descendants(pid));
        self.unrelated.extend(newcomers.map(|it| it.pid).collect::<Vec<_>>());

        let open = pipes(jtreg, FDPermissions::READ).into_values().collect();
        self.abandoned.extend(self.open.difference(&open));
        self.open = open;

        let ended = self.agents.extract_if(|pid, _| !pids.contains(pid));
        self.abandoned.extend(ended.flat_map(|(_, output)| output));
        for child in table.children(jtreg) {
            if !self.agents.contains_key(&child.pid) && is_agent(child.pid) {
                let output = pipes(child.pid, FDPermissions::WRITE).into_iter().filter(|(fd, _)| *fd <= 2);
                self.agents.insert(child.pid, output.map(|(_, pipe)| pipe).collect());
            }
        }

        if !self.abandoned.is_empty() {
            self.kill_holders(&table, keeper, jtreg);
        }
    }

    /// Only orphans are killed. While jtreg starts a process, it has both ends of the pipes for a moment.
    fn kill_holders(&mut self, table: &ProcessTable, keeper: i32, jtreg: i32) {
        let under_jtreg: HashSet<i32> = table.descendants(jtreg).iter().map(|it| it.pid).collect();
        let mut held = HashSet::new();
        for pid in table.descendants(keeper).iter().map(|it| it.pid).filter(|&pid| pid != jtreg) {
            for (fd, pipe) in pipes(pid, FDPermissions::WRITE) {
                // A daemon that holds up no read may be what the test's next action talks to.
                if self.abandoned.contains(&pipe) && has_reader(pid, fd) {
                    held.insert(pipe);
                    if !under_jtreg.contains(&pid) {
                        processes::signal(pid, Signal::KILL);
                    }
                }
            }
        }
        // A holder may not be an orphan yet, or may just have started another.
        self.abandoned = held;
    }
}

fn is_agent(pid: i32) -> bool {
    let words = Process::new(pid).and_then(|process| process.cmdline());
    words.is_ok_and(|words| words.iter().any(|word| word == AGENT_CLASS))
}

/// By file descriptor.
fn pipes(pid: i32, access: FDPermissions) -> HashMap<i32, Pipe> {
    let files = Process::new(pid).and_then(|process| process.fd()).into_iter().flatten().flatten();
    files
        .filter_map(|file| match file.target {
            FDTarget::Pipe(pipe) if file.mode().contains(access) => Some((file.fd, pipe)),
            _ => None,
        })
        .collect()
}

/// A read that is under way keeps its end of a pipe open, though its descriptor has been closed.
fn has_reader(pid: i32, fd: i32) -> bool {
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let Ok(pipe) = rustix::fs::open(format!("/proc/{pid}/fd/{fd}"), flags, Mode::empty()) else {
        return false;
    };
    let mut polled = [PollFd::new(&pipe, PollFlags::OUT)];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
        && !polled[0].revents().contains(PollFlags::ERR)
}
