//! Notices the processes and threads of a run as they appear in `/proc`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use itertools::Itertools;
use procfs::process::Process;

/// A new thread has its parent's name until it has set its own.
const NAMING_TIME: Duration = Duration::from_millis(200);

/// A process, or a thread of one.
#[derive(Clone)]
pub struct Task {
    pub process: i32,
    pub id: i32,
    pub kind: TaskKind,
    pub first_seen: Instant,
}

#[derive(Clone, PartialEq)]
pub enum TaskKind {
    /// A process that the test has started.
    Child,
    Thread {
        name: String,
    },
}

#[derive(Default)]
pub struct Tasks {
    /// The process that starts the test's JVMs.
    root: i32,
    /// Whether each process on the machine descends from it.
    processes: HashMap<i32, bool>,
    threads: HashMap<i32, Task>,
}

fn numbered_entries(directory: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

impl Tasks {
    pub fn below(root: i32) -> Self {
        Self { root, processes: HashMap::new(), threads: HashMap::new() }
    }

    /// The threads that were alive at the last look.
    pub fn threads(&self) -> impl Iterator<Item = &Task> {
        self.threads.values()
    }

    /// Whether it was there, and the run's, at the last look.
    pub fn is_alive(&self, task: &Task) -> bool {
        self.processes.get(&task.process) == Some(&true) && self.threads.contains_key(&task.id)
    }

    /// Those that have appeared or got a new name since the last look.
    pub fn look(&mut self) -> Vec<Task> {
        let (now, mut news) = (Instant::now(), Vec::new());
        let all: HashSet<i32> = numbered_entries("/proc").collect();
        self.processes.retain(|process, _| all.contains(process));
        for &process in all.iter().sorted() {
            self.descends(process, now, &mut news);
        }
        let mut threads = HashMap::new();
        for (&process, _) in self.processes.iter().filter(|(_, descends)| **descends) {
            for id in numbered_entries(&format!("/proc/{process}/task")) {
                let known = self.threads.remove(&id);
                let first_seen = known.as_ref().map_or(now, |task| task.first_seen);
                if now - first_seen > NAMING_TIME {
                    threads.extend(known.map(|task| (id, task)));
                } else if let Ok(name) = fs::read(format!("/proc/{process}/task/{id}/comm")) {
                    let name = String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned();
                    let task = Task { process, id, kind: TaskKind::Thread { name }, first_seen };
                    if known.is_none_or(|known| known.kind != task.kind) {
                        news.push(task.clone());
                    }
                    threads.insert(id, task);
                }
            }
        }
        self.threads = threads;
        news
    }

    fn descends(&mut self, process: i32, now: Instant, news: &mut Vec<Task>) -> bool {
        if let Some(&descends) = self.processes.get(&process) {
            return descends;
        }
        // Entered first, so that a number that was used again cannot close a circle.
        self.processes.insert(process, false);
        let Ok(parent) = Process::new(process).and_then(|it| it.stat()).map(|stat| stat.ppid) else {
            return false;
        };
        let is_child = parent != self.root && self.descends(parent, now, news);
        if is_child {
            news.push(Task { process, id: process, kind: TaskKind::Child, first_seen: now });
        }
        let descends = is_child || parent == self.root;
        self.processes.insert(process, descends);
        descends
    }
}
