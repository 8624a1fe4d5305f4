//! Runs `tests/suite` under real jtreg, in both of its modes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use jtfarm_jtreg::jtr::Jtr;
use jtfarm_model::FailureKind::{self, *};
use jtfarm_triage::intake::Triage;

use crate::inputs::{ids, read_paths, read_stream};
use crate::sample::Sample;

const EXPECTED: &[(&str, FailureKind, &str)] = &[
    ("Children_deliberate", Exception, "AssertionError: the report lacks a section in Children.main"),
    ("Children_option", OutputAnalyzer, "Child JVM did not start: Unrecognized VM option 'NoSuchOption'"),
    ("Children_throw", OutputAnalyzer, "Child JVM threw IllegalStateException: child <n> gave up"),
    ("Children_write", Signal, "SIGSEGV in V "),
    ("Direct_agent", AgentError, "Agent communication error"),
    ("Direct_collectors", VmStartUp, "Multiple garbage collectors selected"),
    ("Direct_exit", BareExit, "Exit code 3"),
    ("Direct_fill", VmError, "fatal error: OutOfMemory encountered: Java heap space"),
    ("Direct_library", MissingNativeLibrary, "Native library absent was not found"),
    ("Direct_nativepath", MissingNativeLibrary, "The test has native code"),
    ("Direct_option", VmStartUp, "Unrecognized VM option 'NoSuchOption'"),
    ("Direct_recording", Jfr, "JFR reader: IOException: Not a Flight Recorder file"),
    ("Direct_tag", TestError, "Bad action for script: nonsense"),
    ("Direct_write", Signal, "SIGSEGV in V "),
    ("Endings_complained", BareExit, "no event came in <n> ns"),
    ("Endings_counted", Exception, "NumberFormatException: For input string: \"none\" in Endings.main"),
    ("Endings_dumped", Exception, "A check failed in Endings.main"),
    ("Endings_imitated", Exception, "IllegalStateException: <told> & \"apart\" in Endings.main"),
    ("Hangs", Timeout, "Timeout of main, waiting in Hangs.awaitReply at CountDownLatch.await"),
    ("Starved", NativeOutOfMemory, "Out of native memory: mmap failed for committing reserved memory"),
    (
        "Throws_first",
        Exception,
        "RuntimeException: took <n> ns for java.lang.Object@<n> in <path> in Throws.first",
    ),
    ("Throws_firstAgain", Exception, "RuntimeException: took"),
    ("Throws_second", Exception, "RuntimeException: took"),
    ("Uncompiled_one", CompileError, "Broken.java: cannot find symbol: method absent()"),
    ("Uncompiled_two", CompileError, "Broken.java: cannot find symbol: method absent()"),
    ("WithJUnit", TestMethods, "compares: AssertionFailedError: expected <value> but was <value>"),
    ("WithTestNg", TestMethods, "compares: AssertionError: expected <value> but was <value>"),
];

#[test]
fn real_failures_group_by_cause() {
    let work = tempfile::tempdir().unwrap();
    let first = run_suite(work.path(), &["-agentvm", "."]);
    check_other_sources(work.path(), first.len());
    assert!(first.keys().eq(EXPECTED.iter().map(|(name, ..)| name)), "{:?}", first.keys());

    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for &(name, kind, title) in EXPECTED {
        let diagnosis = first[name].diagnosis();
        let signature = &diagnosis.signature;
        assert!(signature.kind == kind && signature.title.starts_with(title), "{name}: {signature:#?}");
        assert_eq!(diagnosis.crashed, matches!(kind, Signal | VmError | NativeOutOfMemory), "{name}");
        groups.entry(diagnosis.signature.id).or_default().push(name);
    }
    let mut merged: Vec<_> = groups.into_values().filter(|group| group.len() > 1).collect();
    merged.sort();
    assert_eq!(
        merged,
        [
            ["Children_write", "Direct_write"],
            ["Throws_first", "Throws_firstAgain"],
            ["Uncompiled_one", "Uncompiled_two"]
        ]
    );
    assert_eq!(first["Children_deliberate"].logs.len(), 1);
    for name in ["Direct_write", "Direct_fill"] {
        assert_eq!(
            Sample::default().log(&first[name].logs[0]).id(),
            first[name].id(),
            "the lone log of {name}"
        );
    }

    // The same work directory, so that nothing is compiled twice.
    let again = [
        "Throws.java#first",
        "Direct.java#write",
        "Hangs.java",
        "Uncompiled.java#two",
        "WithJUnit.java",
        "WithTestNg.java",
    ];
    let second =
        run_suite(work.path(), &[&["-othervm", "-javaoption:-XX:+UseSerialGC"], &again[..]].concat());
    let rerun: Vec<_> = second.iter().filter(|(name, run)| run.messages != first[*name].messages).collect();
    assert_eq!(rerun.len(), again.len());
    for (name, run) in rerun {
        assert_eq!(run.id(), first[name].id(), "{:#?}\n{:#?}", run.diagnosis(), first[name].diagnosis());
    }
}

/// The console log gives each test the id that its .jtr file does, and with the XML no run counts twice.
fn check_other_sources(work: &Path, results: usize) {
    let by_test = |triage: Triage| -> BTreeMap<String, String> {
        assert_eq!(
            (triage.results as usize, ids(&triage).len(), &triage.unreadable),
            (results, results, &vec![])
        );
        let groups = triage.signatures.into_iter();
        groups.flat_map(|it| it.tests.into_iter().map(move |test| (test, it.signature.id.clone()))).collect()
    };
    let named = |ending: &str| -> Vec<String> {
        let paths =
            walkdir::WalkDir::new(work).into_iter().map(|it| it.unwrap().path().display().to_string());
        paths.filter(|path| path.ends_with(ending)).collect()
    };
    let logs = named(".log");
    let logs = logs
        .iter()
        .map(String::as_str)
        .filter(|log| !log.contains("Children_deliberate") && !log.contains("jtData"));
    assert_eq!(by_test(read_paths(work, &logs.collect::<Vec<_>>())), by_test(read_paths(work, &["."])));
    let xml: String = named(".jtr.xml").iter().map(|file| read(Path::new(file))).collect();
    assert_eq!(by_test(read_stream(xml)).len(), results);
}

/// Every result in `work` after running jtreg there, by the name of its .jtr file.
fn run_suite(work: &Path, arguments: &[&str]) -> BTreeMap<String, Sample> {
    let jdk = jdk();
    let jtreg = env::var_os("JT_HOME").map_or_else(|| PathBuf::from("/usr/share/jtreg"), PathBuf::from);
    let output = Command::new(jdk.join("bin/java"))
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite"))
        .args(["-XX:TieredStopAtLevel=1", "-jar"])
        .arg(jtreg.join("lib/jtreg.jar"))
        .args([
            "-noreport",
            "-xml",
            "-verbose:fail,error",
            "-retain:all",
            "-vmoption:-XX:TieredStopAtLevel=1",
        ])
        .arg(format!("-jdk:{}", jdk.display()))
        .arg(format!("-workDir:{}", work.display()))
        .args(arguments)
        .output()
        .expect("java starts");
    assert!(matches!(output.status.code(), Some(2 | 3)), "{output:?}");
    fs::write(work.join("console.log"), output.stdout).unwrap();
    let results = files_in(work).filter(|path| path.extension().is_some_and(|extension| extension == "jtr"));
    results
        .map(|path| (path.file_stem().unwrap().to_string_lossy().into_owned(), read_result(&path)))
        .collect()
}

fn read_result(path: &Path) -> Sample {
    let jtr = Jtr::parse(&read(path)).unwrap();
    let logs = files_in(&path.with_extension("")).filter(|log| log.to_string_lossy().contains("hs_err_pid"));
    let run = Sample {
        test: jtr.property("test").into(),
        status: jtr.status.to_string(),
        logs: logs.map(|log| read(&log)).collect(),
        ..Sample::default()
    };
    match jtr.failed_section() {
        Some(section) => run
            .action(&section.name)
            .messages(section.stream("messages"))
            .stdout(section.stdout())
            .stderr(section.stream("System.err")),
        None => run,
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

fn files_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path())
}

fn jdk() -> PathBuf {
    env::var_os("JAVA_HOME").map(PathBuf::from).unwrap_or_else(|| {
        let path = env::var_os("PATH").unwrap_or_default();
        let java = env::split_paths(&path).find_map(|directory| directory.join("java").canonicalize().ok());
        java.expect("java is on the PATH").ancestors().nth(2).unwrap().to_owned()
    })
}
