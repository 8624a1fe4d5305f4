//! The crash logs and thread dumps among the inputs, and the results that they belong to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jtfarm_model::Signature;

use super::Input;
use super::spool::{Spool, Text};
use crate::text::{find, pattern};
use crate::{FailedRun, Version, crash, diagnose, reports_crash};

/// A test that crashes its children in a loop must not fill the memory.
const MOST_MENTIONS: usize = 1000;

#[derive(Default)]
pub struct CrashFiles {
    logs: BTreeMap<PathBuf, Log>,
    thread_dumps: BTreeMap<PathBuf, Text>,
    /// The logs by each of the words with which a test's output can refer to them.
    logs_by_mention: HashMap<String, BTreeSet<PathBuf>>,
}

struct Log {
    text: Text,
    /// A test may crash a child on purpose, but whoever names that child's log wants to see its cause.
    is_named_crash: bool,
    is_named: bool,
    has_result: bool,
}

/// A log that belongs to no result.
pub enum LoneLog {
    Failure(Box<Signature>),
    /// A javacore that was asked for. It is here only if the user has named it.
    NoFailure,
}

impl CrashFiles {
    pub fn add_log(&mut self, input: &Input, start: &str, text: Text) {
        let process = mentions_in(start).into_iter().find(|mention| mention.starts_with("pid="));
        for mention in process.into_iter().chain([input.name()]) {
            self.logs_by_mention.entry(mention).or_default().insert(input.path.clone());
        }
        let is_named_crash = input.is_named && reports_crash(start);
        self.logs.insert(
            input.path.clone(),
            Log { text, is_named_crash, is_named: input.is_named, has_result: false },
        );
    }

    pub fn add_thread_dump(&mut self, input: &Input, text: Text) {
        self.thread_dumps.insert(input.path.clone(), text);
    }

    /// The logs in the directory that jtreg retained for a `result`, and those that its output mentions.
    pub fn logs_of(&self, result: &Path, retained: Option<&Path>, mentions: &[String]) -> Vec<PathBuf> {
        let inside =
            retained.into_iter().flat_map(|directory| under(&self.logs, directory)).map(|(log, _)| log);
        // Process numbers repeat between work directories, so of each mention the nearest file is taken.
        let shared = |log: &&PathBuf| log.iter().zip(result).take_while(|(a, b)| a == b).count();
        let nearest = |mention| {
            let logs = self.logs_by_mention.get(mention)?;
            // A result's own directory sorts just before it, and so wins a tie.
            let neighbours =
                [logs.range(result.to_owned()..).next(), logs.range(..result.to_owned()).next_back()];
            neighbours.into_iter().flatten().max_by_key(shared)
        };
        inside.chain(mentions.iter().filter_map(nearest)).unique().cloned().collect()
    }

    /// The texts of `logs`, and of the thread dumps in a result's `retained` directory.
    pub fn read(&self, logs: &[PathBuf], retained: Option<&Path>, spool: &Spool) -> io::Result<Vec<String>> {
        let dumps = retained.into_iter().flat_map(|directory| under(&self.thread_dumps, directory));
        let texts = logs.iter().map(|log| &self.logs[log].text).chain(dumps.map(|(_, text)| text));
        texts.map(|text| spool.read(text)).collect()
    }

    /// Keeps `logs` from counting as failures of their own.
    pub fn assign(&mut self, logs: &[PathBuf], has_crashed: bool) {
        for path in logs {
            if let Some(log) = self.logs.get_mut(path) {
                log.has_result |= has_crashed || !log.is_named_crash;
            }
        }
    }

    pub fn lone_logs(&self, spool: &Spool) -> io::Result<Vec<(&Path, LoneLog)>> {
        let mut found = Vec::new();
        for (path, log) in self.logs.iter().filter(|(_, log)| !log.has_result) {
            match signature_of(&spool.read(&log.text)?) {
                Some(signature) => found.push((&**path, LoneLog::Failure(signature.into()))),
                None if log.is_named => found.push((&**path, LoneLog::NoFailure)),
                None => {}
            }
        }
        Ok(found)
    }
}

fn under<'a, T>(
    files: &'a BTreeMap<PathBuf, T>,
    directory: &'a Path,
) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    files.range(directory.to_owned()..).take_while(move |(file, _)| file.starts_with(directory))
}

fn signature_of(log: &str) -> Option<Signature> {
    if reports_crash(log) {
        Some(diagnose(&FailedRun { crash_logs: &[log], ..FailedRun::default() }).signature)
    } else if log.contains("1TISIGINFO") {
        crash::exception_in_javacore(log).map(|cause| cause.sign(""))
    } else if crash::quoted_in(log, &[], Version::Current).is_some() {
        Some(diagnose(&FailedRun { stderr: log, ..FailedRun::default() }).signature)
    } else {
        // The JVM got no further than to create the file.
        Some(crash::abort::cut_short().sign(""))
    }
}

pub fn has_mentions(output: &str) -> bool {
    ["hs_err_pid", "javacore.", ", pid="].iter().any(|word| find(output, word).is_some())
}

/// The names of logs, and each `pid=1, tid=2` of HotSpot's reports, which ties a log to its test whatever it is called.
pub fn mentions_in(output: &str) -> Vec<String> {
    let mention =
        pattern!(r"(?-u)hs_err_pid\d{1,20}\.log|javacore\.[\d.]{1,60}txt|pid=\d{1,20}, tid=\w{1,20}");
    mention
        .find_iter(output)
        .map(|found| found.as_str())
        .unique()
        .take(MOST_MENTIONS)
        .map(str::to_owned)
        .collect()
}
