//! Writes runs as jtreg does, and reads files as `jtfarm triage` does.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use jtfarm_jtreg::jtr::{Jtr, Section};
use jtfarm_jtreg::status::Status;
use jtfarm_triage::intake::{Intake, Triage};
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

use crate::sample::*;

pub const RULE: &str = "--------------------------------------------------";

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn as_jtr(run: &Sample) -> String {
    let status = Status::parse(&run.status).unwrap();
    let streams = [("messages", &run.messages), ("System.out", &run.stdout), ("System.err", &run.stderr)];
    let streams = streams.map(|(name, text)| (name.to_owned(), text.clone())).into();
    let sections = vec![Section { name: run.action.clone(), streams, status: Some(status.clone()) }];
    Jtr { properties: HashMap::from([("test".to_owned(), run.test.clone())]), sections, status }.to_string()
}

pub fn as_console_entry(run: &Sample) -> String {
    let Sample { test, action, status, messages, stdout, stderr, .. } = run;
    format!(
        "TEST: {test}\nTEST JDK: /jdk\n\nACTION: {action} -- {status}\nREASON: User specified action\n\
         TIME:   1.0 seconds\nmessages:\n{messages}configuration:\nSTDOUT:\n{stdout}STDERR:\n{stderr}rerun:\n\
         cd /work\n\nTEST RESULT: {status}\n{RULE}\n"
    )
}

pub fn read_stream(content: impl AsRef<[u8]>) -> Triage {
    let mut intake = Intake::default();
    intake.add_stream(Path::new("input"), &mut content.as_ref());
    intake.finish().unwrap()
}

pub fn read_paths(root: &Path, names: &[&str]) -> Triage {
    let mut intake = Intake::default();
    intake.add_paths(&names.iter().map(|name| root.join(name)).collect::<Vec<_>>()).unwrap();
    intake.finish().unwrap()
}

/// Writes `files`, and reads those that are `named`.
pub fn read_files(files: &[(&str, &[u8])], named: &[&str]) -> Triage {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    read_paths(root.path(), named)
}

/// The id of each failure, sorted.
pub fn ids(triage: &Triage) -> Vec<String> {
    let groups = triage.signatures.iter();
    let mut ids: Vec<_> = groups.flat_map(|it| vec![it.signature.id.clone(); it.count as usize]).collect();
    ids.sort();
    ids
}

#[test]
fn a_javacore_is_a_failure_only_for_an_event_that_no_result_names() {
    const NAME: &str = "work/scratch/javacore.20240101.100000.4242.0002.txt";
    let requested =
        JAVACORE.replace("Dump Event \"gpf\" (00002000) received", "Dump Requested By User (00100000)");
    for named in ["work", NAME] {
        let triage = read_files(&[(NAME, requested.as_bytes())], &[named]);
        assert!(triage.signatures.is_empty() && triage.unreadable.is_empty() && !triage.is_all_unknown);
        assert_eq!(triage.notes.len(), usize::from(named == NAME));
    }
    let full =
        JAVACORE.replace("\"gpf\"", "\"systhrow\" Detail \"java/lang/OutOfMemoryError\" \"Java heap space\"");
    let alone = read_files(&[(NAME, full.as_bytes())], &[NAME]);
    assert_eq!(alone.signatures[0].signature.title, "OutOfMemoryError: Java heap space");

    let threw =
        threw("java.lang.OutOfMemoryError").stderr(&format!("JVMDUMP010I Java dump written to /{NAME}\n"));
    for (run, javacore) in [(threw, &*full), (exited(255).stderr(OPENJ9_FAULT), JAVACORE)] {
        for named in [&["work"][..], &["work/Shop.jtr", NAME]] {
            let files = [("work/Shop.jtr", &*as_jtr(&run).into_bytes()), (NAME, javacore.as_bytes())];
            assert_eq!(ids(&read_files(&files, named)), [run.id()]);
        }
    }
}

#[test]
fn a_run_that_several_inputs_have_counts_once_with_its_crash_log() {
    let run = exited(134).messages("Process id: 4242\n").stdout(&banner(ASSERT)).log(ASSERT);
    let (jtr, console) = (as_jtr(&run), as_console_entry(&run));
    let later = console.replace("Process id: 4242", "Process id: 4242\nstarted: a day later");
    let files = [
        ("work/Shop.jtr", jtr.as_bytes()),
        ("work/scratch/hs_err_pid4242.log", ASSERT.as_bytes()),
        ("logs/job.txt", console.as_bytes()),
        ("logs/step.txt", console.as_bytes()),
        ("summary.log", b"FAILED: Shop.java#id0\n"),
        ("later.log", later.as_bytes()),
    ];
    for (named, runs) in [
        (&["work", "logs", "summary.log"][..], 1),
        (&["logs", "work/scratch/hs_err_pid4242.log"], 1),
        (&["work", "later.log"], 2),
    ] {
        let triage = read_files(&files, named);
        assert_eq!((triage.results, ids(&triage)), (runs as u64, vec![run.id(); runs]), "{named:?}");
    }
}

#[test]
fn each_of_several_joined_result_files_counts() {
    let runs = [exited(3), exited(134).stdout(&banner(ASSERT)).log(ASSERT).in_test("Bank.java")];
    let joined = runs.each_ref().map(as_jtr).concat();
    let mut expected = runs.map(|run| run.id());
    expected.sort();
    let files = [("all.txt", joined.as_bytes()), ("hs_err_pid4242.log", ASSERT.as_bytes())];
    assert_eq!(ids(&read_files(&files, &["."])), expected);
    let cut = read_stream(&joined[..joined.rfind("test result: ").unwrap()]);
    assert_eq!((cut.results, cut.unreadable.len()), (1, 1));
}

#[test]
fn crashes_with_one_process_number_each_keep_their_own_log() {
    let logs = [ASSERT.to_owned(), ASSERT.replace("assert(", "assert(!")];
    let runs = logs.each_ref().map(|log| exited(134).stdout(&banner(log)).log(log));
    let (results, mut expected) = (runs.each_ref().map(as_jtr), runs.map(|run| run.id()));
    expected.sort();
    assert_ne!(expected[0], expected[1]);
    for [a, a_log, b, b_log] in
        [["w/A.jtr", "w/A", "w/B.jtr", "w/B"], ["a/T.jtr", "a/scratch", "b/T.jtr", "b/scratch"]]
    {
        let [a_log, b_log] = [a_log, b_log].map(|directory| format!("{directory}/hs_err_pid4242.log"));
        let files = [(a, &results[0]), (&*a_log, &logs[0]), (b, &results[1]), (&*b_log, &logs[1])];
        assert_eq!(ids(&read_files(&files.map(|(name, text)| (name, text.as_bytes())), &["."])), expected);
    }
}
