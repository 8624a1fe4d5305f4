//! Groups the failures in files that jtreg or a JVM left, with no campaign.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_jtreg::read_text;
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::text::{counted, printable};
use jtfarm_model::{Outcome, Signature};
use jtfarm_triage::{FailedRun, diagnose, diagnose_result, is_crash_log, is_thread_dump, reports_crash};
use jtfarm_worker::read_crash_log;
use serde::Serialize;
use walkdir::WalkDir;

use crate::view;
use crate::{Exit, FarmFailed};
use jtfarm_report::table::Table;

const MOST_FILES_SHOWN: usize = 3;
/// This much of a file tells what it is.
const START_BYTES: u64 = 16 << 10;

#[derive(Serialize)]
struct Group {
    #[serde(flatten)]
    signature: Signature,
    count: usize,
    tests: BTreeSet<String>,
    files: Vec<String>,
}

#[derive(Default, Serialize)]
struct Triage {
    results: u64,
    signatures: Vec<Group>,
    /// Files that could not be read, each with the reason.
    unreadable: Vec<String>,
}

pub fn execute(paths: &[PathBuf], json: bool) -> Result<Exit> {
    let files = Files::find(paths)?;
    ensure!(
        files.results.len() + files.logs.len() > 0,
        "there is no .jtr or hs_err file there; name a jtreg work directory, or such files"
    );
    let unknown = |file: &PathBuf| format!("{}: it is neither a .jtr file nor a crash log", file.display());
    let mut triage = Triage { unreadable: files.unknown.iter().map(unknown).collect(), ..Triage::default() };
    let mut groups: BTreeMap<String, Group> = BTreeMap::new();
    let mut add = |signature: Signature, test: &str, file: &Path| {
        let new =
            || Group { signature: signature.clone(), count: 0, tests: BTreeSet::new(), files: Vec::new() };
        let group = groups.entry(signature.id.clone()).or_insert_with(new);
        group.count += 1;
        group.tests.extend(Some(test.to_owned()).filter(|test| !test.is_empty()));
        group.files.push(file.display().to_string());
    };
    let mut lone_logs = files.logs.clone();
    for file in &files.results {
        let text = read_text(file)?;
        let jtr = match Jtr::parse(&text) {
            Ok(jtr) => jtr,
            Err(error) => {
                triage.unreadable.push(format!("{}: {error}", file.display()));
                continue;
            }
        };
        triage.results += 1;
        let own = files.logs_of(file, &text);
        let mut has_crashed = false;
        if matches!(jtr.status.verdict, StatusKind::Failed | StatusKind::Error) && !jtr.status.is_ignored() {
            let retained = file.with_extension("").read_dir().into_iter().flatten().flatten();
            let dumps =
                retained.map(|entry| entry.path()).filter(|path| is_thread_dump(&path.to_string_lossy()));
            let paths = own.iter().copied().cloned().chain(dumps.sorted());
            let texts: Vec<String> = paths.map(|path| read_crash_log(&path)).try_collect()?;
            let (outcome, signature) = diagnose_result(&jtr, &texts);
            add(signature, jtr.property("test"), file);
            has_crashed = outcome == Outcome::Crashed;
        }
        // A test may crash a child on purpose, but whoever names that child's log wants to see its cause.
        for log in own.into_iter().filter(|log| has_crashed || !files.named.contains(*log)) {
            lone_logs.remove(log);
        }
    }
    for log in &lone_logs {
        let text = read_crash_log(log).with_context(|| format!("cannot read {}", log.display()))?;
        add(diagnose(&FailedRun { crash_logs: &[&text], ..FailedRun::default() }).signature, "", log);
    }
    triage.signatures = groups.into_values().sorted_by_key(|group| std::cmp::Reverse(group.count)).collect();
    if json {
        view::print_json(&triage)?
    } else {
        view::print(&describe(&triage))?
    }
    ensure!(
        triage.unreadable.is_empty(),
        FarmFailed(format!("{} could not be read", counted(triage.unreadable.len() as u64, "file")))
    );
    Ok(if triage.signatures.is_empty() { Exit::Success } else { Exit::Failures })
}

/// What lies at and under the paths that the user has named.
#[derive(Default)]
struct Files {
    named: BTreeSet<PathBuf>,
    results: BTreeSet<PathBuf>,
    logs: BTreeSet<PathBuf>,
    /// Named files that are of neither kind.
    unknown: BTreeSet<PathBuf>,
    /// The logs by each of the words with which a test's output can refer to them.
    logs_by_mention: HashMap<String, Vec<PathBuf>>,
}

impl Files {
    /// A .jtr file that is named brings the files that jtreg retained beside it.
    fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut files = Self::default();
        for path in paths {
            let path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
            let mut directory = path.clone();
            if !path.is_dir() {
                let start = start_of(&path).with_context(|| format!("cannot read {}", path.display()))?;
                files.named.insert(path.clone());
                files.add(&path, &start);
                directory.set_extension("");
                if !(files.results.contains(&path) && directory.is_dir()) {
                    continue;
                }
            }
            for entry in WalkDir::new(directory) {
                let entry = entry?;
                if entry.file_type().is_file() {
                    // Tests leave files that nobody may read. One that its name makes ours is reported later.
                    files.add(entry.path(), &start_of(entry.path()).unwrap_or_default());
                }
            }
        }
        Ok(files)
    }

    /// The content decides. The name speaks only for a file that is too damaged to be known by its start.
    fn add(&mut self, file: &Path, start: &str) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_named = self.named.contains(file);
        // Tests also save their children's output, which has only the head of a report and would count it twice.
        let is_whole_log =
            start.starts_with("0SECTION") || start.starts_with('#') && start.contains("\n---------------  ");
        let is_result = start.trim_start_matches('\u{feff}').starts_with("#Test Results (version ");
        if !is_result && (is_crash_log(&name) || (is_named || is_whole_log) && reports_crash(start)) {
            self.logs.insert(file.to_owned());
            for mention in processes_in(start).take(1).chain([&*name]) {
                self.logs_by_mention.entry(mention.to_owned()).or_default().push(file.to_owned());
            }
        } else if is_result || name.ends_with(".jtr") {
            self.results.insert(file.to_owned());
        } else if is_named {
            self.unknown.insert(file.to_owned());
        }
    }

    /// Those in the test's retained directory, and those that its output mentions.
    fn logs_of(&self, result: &Path, text: &str) -> Vec<&PathBuf> {
        let retained = result.with_extension("");
        let inside = self.logs.range(retained.clone()..).take_while(|log| log.starts_with(&retained));
        let names =
            text.match_indices("hs_err_pid").filter_map(|(at, _)| text[at..].split_whitespace().next());
        // Process numbers repeat between work directories, so of each mention the nearest file is taken.
        let shared = |log: &&PathBuf| log.iter().zip(result).take_while(|(a, b)| a == b).count();
        let nearest = |mention| self.logs_by_mention.get(mention)?.iter().max_by_key(shared);
        inside.chain(names.chain(processes_in(text)).filter_map(nearest)).unique().collect()
    }
}

/// Each `pid=1, tid=2` of HotSpot's reports. It ties a log to the test that printed it, whatever the log is called.
fn processes_in(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| Some(line[line.find(", pid=")? + 2..].trim_end()))
}

fn start_of(file: &Path) -> Result<String> {
    // Each file is read twice, which a pipe does not allow.
    ensure!(file.is_file(), "it is no regular file; save its content in one");
    let mut start = Vec::new();
    File::open(file)?.take(START_BYTES).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

fn describe(triage: &Triage) -> String {
    let failures: usize = triage.signatures.iter().map(|group| group.count).sum();
    let mut table = Table::new(["count", "signature", "cause"]);
    for Group { signature, count, tests, files } in &triage.signatures {
        table.row([count.to_string(), signature.id.clone(), signature.title.clone()]);
        let more = (files.len() > MOST_FILES_SHOWN).then(|| {
            format!("and {} more, of {}", files.len() - MOST_FILES_SHOWN, counted(tests.len() as u64, "test"))
        });
        files
            .iter()
            .take(MOST_FILES_SHOWN)
            .chain(&more)
            .for_each(|file| table.row([String::new(), String::new(), format!("  {file}")]));
    }
    let (results, causes) =
        (counted(triage.results, "result"), counted(triage.signatures.len() as u64, "cause"));
    let unreadable = triage.unreadable.iter().map(|line| printable(line)).join("\n");
    format!(
        "{results}, {}, {causes}\n\n{}\n{unreadable}",
        counted(failures as u64, "failure"),
        table.render("  ")
    )
}
