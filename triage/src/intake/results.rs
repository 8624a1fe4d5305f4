//! Counts each run of a test once, however many of the inputs tell of it, and groups the failures.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::text::counted;
use jtfarm_model::{Outcome, Signature};
use serde::Serialize;

use super::Triage;
use super::crash_files::{CrashFiles, LoneLog, mentions_in};
use super::spool::{Spool, Text};
use crate::diagnose_result;

/// Past this many different results in logs and XML, further ones are counted at once, without a look for
/// the same run in other inputs. That bounds the memory.
const MOST_REMEMBERED: usize = 500_000;

/// The failures that have one cause.
#[derive(Debug, Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub signature: Signature,
    /// The ids that version 1 of signatures gives those of its failures whose id has changed.
    pub former_ids: BTreeSet<String>,
    pub count: u64,
    /// How many of them come from input that lacks the test's output.
    pub without_output: u64,
    pub tests: BTreeSet<String>,
    pub files: BTreeSet<String>,
}

/// How much an input says of a run, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    ResultFile,
    ConsoleWithOutput,
    XmlWithOutput,
    XmlWithoutOutput,
    StatusOnly,
    VerdictOnly,
}

/// Hashes of the things by which two inputs can be seen to tell of the same run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Marks {
    verdict: u64,
    status: u64,
    /// The last action's messages, which have its times and its process.
    messages: u64,
    times: u64,
}

impl Marks {
    fn of(jtr: &Jtr) -> Self {
        // A console may have lost a line's last spaces, or its letters outside ASCII.
        let hash = |part: &str, text: &str| {
            let mut hasher = DefaultHasher::new();
            let letters: Vec<u8> = text.bytes().filter(u8::is_ascii_alphanumeric).collect();
            (part, jtr.property("test"), jtr.status.verdict as u8, letters).hash(&mut hasher);
            hasher.finish()
        };
        let action = jtr.sections.last().filter(|section| section.name != "script_messages");
        Self {
            verdict: hash("verdict", ""),
            status: hash("status", &jtr.status.reason),
            messages: hash("messages", action.map_or("", |section| section.stream("messages"))),
            times: hash("times", &[jtr.property("start"), jtr.property("elapsed")].concat()),
        }
    }
}

/// A result, or several alike in one log.
struct Found {
    test: String,
    file: Rc<Path>,
    detail: Detail,
    marks: Marks,
    count: u64,
    /// How many of them the last file that had any has had.
    in_last_file: (Rc<Path>, u64),
    mentions: Vec<String>,
    failure: Option<Failure>,
}

struct Failure {
    /// From the result alone.
    signature: Rc<Signature>,
    has_crashed: bool,
    /// The result as a .jtr file, if files that belong to it may yet change its signature.
    text: Option<Text>,
}

#[derive(Default)]
pub struct Results {
    found: Vec<Found>,
    /// Where the results of logs and XML are in `found`.
    places: HashMap<(Detail, Marks, Option<String>), usize>,
    signatures: HashMap<String, Rc<Signature>>,
    last_file: Option<Rc<Path>>,
    /// The directories in which jtreg would have retained the files of tests.
    retained: HashSet<PathBuf>,
    /// The logs whose totals count failures, with the count.
    expected: Vec<(PathBuf, u64)>,
    counts: Counts,
}

impl Results {
    /// `output` is searched for the names of crash logs, and `keep` is called if the result may be needed again.
    pub fn add(
        &mut self,
        file: &Path,
        jtr: &Jtr,
        detail: Detail,
        output: &str,
        keep: impl FnOnce() -> io::Result<Text>,
    ) -> io::Result<()> {
        let has_failed =
            matches!(jtr.status.verdict, StatusKind::Failed | StatusKind::Error) && !jtr.status.is_ignored();
        self.counts.ignored += u64::from(jtr.status.is_ignored());
        // A log can have tens of millions of such lines.
        if !has_failed && detail >= Detail::StatusOnly && self.places.len() >= MOST_REMEMBERED {
            self.counts.results += 1;
            return Ok(());
        }
        let diagnosis = has_failed.then(|| diagnose_result(jtr, &[]));
        let file =
            self.last_file.take().filter(|last| last.as_os_str() == file).unwrap_or_else(|| file.into());
        self.last_file = Some(file.clone());
        let (test, marks) = (jtr.property("test"), Marks::of(jtr));
        if detail == Detail::ResultFile {
            self.retained.insert(file.with_extension(""));
        } else {
            let key = (detail, marks, diagnosis.as_ref().map(|(_, signature)| signature.counting_key()));
            if let Some(&place) = self.places.get(&key) {
                self.found[place].repeat_in(file);
                return Ok(());
            }
            if self.places.len() >= MOST_REMEMBERED {
                self.counts.add(test, &file, detail, 1, diagnosis.as_ref().map(|(_, signature)| signature));
                return Ok(());
            }
            self.places.insert(key, self.found.len());
        }
        let mentions = mentions_in(output);
        let failure = match diagnosis {
            Some((outcome, signature)) => Some(Failure {
                signature: self
                    .signatures
                    .entry(signature.counting_key())
                    .or_insert(signature.into())
                    .clone(),
                has_crashed: outcome == Outcome::Crashed,
                text: (detail == Detail::ResultFile || !mentions.is_empty()).then(keep).transpose()?,
            }),
            None => None,
        };
        let (test, in_last_file) = (test.to_owned(), (file.clone(), 1));
        self.found.push(Found { test, file, detail, marks, count: 1, in_last_file, mentions, failure });
        Ok(())
    }

    /// A .jtr file that has been added under another path.
    pub fn add_copy(&mut self, file: &Path) {
        self.retained.insert(file.with_extension(""));
        self.counts.repeated += 1;
    }

    pub fn expect_failures(&mut self, log: &Path, count: u64) {
        self.expected.extend((count > 0).then(|| (log.to_owned(), count)));
    }

    /// Whether jtreg has retained this file of one of the tests.
    pub fn has_retained(&self, file: &Path) -> bool {
        file.ancestors().skip(1).any(|directory| self.retained.contains(directory))
    }

    pub fn finish(self, mut crash_files: CrashFiles, spool: &Spool) -> io::Result<Triage> {
        let Self { mut found, mut counts, expected, .. } = self;
        found.sort_by_key(|it| it.detail);
        let mut told = Told::default();
        for result in found {
            if told.has(&result) {
                counts.repeated += result.count;
                continue;
            }
            told.add(&result);
            let retained = (result.detail == Detail::ResultFile).then(|| result.file.with_extension(""));
            let logs = crash_files.logs_of(&result.file, retained.as_deref(), &result.mentions);
            let mut failure = result.failure;
            if let Some(Failure { signature, has_crashed, text: Some(text) }) = &mut failure {
                let files = crash_files.read(&logs, retained.as_deref(), spool)?;
                if !files.is_empty() {
                    let jtr = Jtr::parse(&spool.read(text)?).map_err(io::Error::other)?;
                    let (outcome, with_files) = diagnose_result(&jtr, &files);
                    (*signature, *has_crashed) = (with_files.into(), outcome == Outcome::Crashed);
                }
            }
            crash_files.assign(&logs, failure.as_ref().is_some_and(|it| it.has_crashed));
            let signature = failure.as_ref().map(|it| &*it.signature);
            counts.add(&result.test, &result.file, result.detail, result.count, signature);
        }
        let mut notes = Vec::new();
        for (log, lone) in crash_files.lone_logs(spool)? {
            match lone {
                LoneLog::Failure(signature) => _ = counts.add_failures("", log, 1, &signature),
                LoneLog::NoFailure => {
                    notes.push(format!("{} is a dump that was asked for, and no failure.", log.display()))
                }
            }
        }
        Ok(counts.into_triage(notes, &expected))
    }
}

impl Found {
    /// A run that shows its times and its process is the same run in another log, such as that of a job's step.
    fn repeat_in(&mut self, file: Rc<Path>) {
        let before = if Rc::ptr_eq(&self.in_last_file.0, &file) { self.in_last_file.1 } else { 0 };
        self.in_last_file = (file, before + 1);
        self.count = match self.detail {
            Detail::StatusOnly | Detail::VerdictOnly => self.count + 1,
            _ => self.count.max(before + 1),
        };
    }
}

/// The marks of the runs that have been counted, each with the detail of its input.
#[derive(Default)]
struct Told(HashSet<(u64, Detail)>);

impl Told {
    fn add(&mut self, result: &Found) {
        let Marks { verdict, status, messages, times } = result.marks;
        self.0.extend([verdict, status, messages, times].map(|mark| (mark, result.detail)));
    }

    /// Whether an input with more detail has told of this run. Two inputs are compared by the best mark that both have.
    fn has(&self, result: &Found) -> bool {
        use Detail::*;
        let has = |mark, details: &[Detail]| details.iter().any(|&detail| self.0.contains(&(mark, detail)));
        let Marks { verdict, status, messages, times } = result.marks;
        let with_status = [ResultFile, ConsoleWithOutput, XmlWithOutput, XmlWithoutOutput];
        match result.detail {
            ResultFile => false,
            ConsoleWithOutput => has(messages, &[ResultFile]),
            XmlWithOutput | XmlWithoutOutput => {
                has(times, &[ResultFile]) || has(status, &[ConsoleWithOutput])
            }
            StatusOnly => has(status, &with_status),
            VerdictOnly => has(verdict, &with_status) || has(verdict, &[StatusOnly]),
        }
    }
}

#[derive(Default)]
struct Counts {
    results: u64,
    /// The results that were left out because another input has the same run.
    repeated: u64,
    /// jtreg's totals count a test that has `@ignore` as an error.
    ignored: u64,
    groups: BTreeMap<String, Group>,
}

impl Counts {
    fn add(&mut self, test: &str, file: &Path, detail: Detail, count: u64, failure: Option<&Signature>) {
        self.results += count;
        if let Some(signature) = failure {
            let group = self.add_failures(test, file, count, signature);
            group.without_output += if detail >= Detail::XmlWithoutOutput { count } else { 0 };
        }
    }

    fn add_failures(&mut self, test: &str, file: &Path, count: u64, signature: &Signature) -> &mut Group {
        let group = self.groups.entry(signature.id.clone()).or_insert_with(|| Group {
            signature: Signature { former: None, ..signature.clone() },
            former_ids: BTreeSet::new(),
            count: 0,
            without_output: 0,
            tests: BTreeSet::new(),
            files: BTreeSet::new(),
        });
        group.count += count;
        group.former_ids.extend(signature.former_id().cloned());
        group.tests.extend((!test.is_empty()).then(|| test.to_owned()));
        group.files.insert(file.display().to_string());
        group
    }

    fn into_triage(self, mut notes: Vec<String>, expected: &[(PathBuf, u64)]) -> Triage {
        const ADVICE: &str = "add the work directory, or run jtreg with -verbose:fail,error";
        let signatures = self.groups.into_values().sorted_by_key(|group| Reverse(group.count)).collect_vec();
        let failures: u64 = signatures.iter().map(|group| group.count).sum();
        let without_output: u64 = signatures.iter().map(|group| group.without_output).sum();
        if self.repeated > 0 {
            let repeated = counted(self.repeated, "result");
            notes.push(format!("Counted once: {repeated} that more than one of the inputs has."));
        }
        if without_output > 0 {
            notes.push(format!(
                "Grouped by jtreg's status alone: {}. jtreg's XML and its shorter console formats leave out the \
                 output that tells causes apart, so the id may differ from that of the .jtr file; {ADVICE}.",
                counted(without_output, "failure")
            ));
        }
        let missing =
            expected.iter().filter(|(_, count)| *count > failures + self.ignored).map(|(log, count)| {
                let count = counted(*count, "failure");
                format!(
                    "{}: jtreg's totals count {count}, and the input shows {failures}; {ADVICE}",
                    log.display()
                )
            });
        Triage {
            results: self.results,
            signatures,
            unreadable: missing.collect(),
            notes,
            is_all_unknown: false,
        }
    }
}
