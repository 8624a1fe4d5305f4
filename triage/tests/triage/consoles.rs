use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::inputs::*;
use crate::properties::samples;
use crate::sample::*;

/// How CI systems and build tools mark the line of this number.
const MARKS: &[fn(usize, &str) -> String] = &[
    |_, line| format!("{line}\n"),
    |_, line| format!("{line}\r\n"),
    |_, line| format!("{}  \n", line.replacen(' ', "\u{a0}", 1)),
    |at, line| format!("[2027-01-05T10:00:{:02}.{:03}Z] {line}\n", at % 60, at % 1000),
    |at, line| format!("10:00:{:02}  {line}", at % 60).trim_end().to_owned() + "\n",
    |at, line| {
        format!("\u{feff}2027-01-05T10:00:00.{at:07}Z {line}\n")
            .replace('\u{feff}', ["\u{feff}", ""][at.min(1)])
    },
    |at, line| format!("linux-x64 / test (tier1)\tRun tests\t2027-01-05T10:00:00.{at:07}Z {line}\n"),
    |at, line| format!("\u{1b}[8mha:////4AAA{at}==\u{1b}[0m\u{1b}[1;31m{line}\u{1b}[0m\n"),
    |at, line| format!("linux\tRun tests\t2027-01-05T10:00:00.{at:07}Z ^[[36;1m{line}^[[0m\n"),
    |_, line| format!("\u{fffd}[31m{line}\u{241b}[m\n"),
    |at, line| format!("1:00:{:02} {} CEST {line}\n", at % 60, ["AM", "PM"][at % 2]),
    |at, line| format!("2027-01-05 10:00:00,{:03} - INFO - {line}\n", at % 1000),
    |at, line| format!("[{:5}.0s] [linux]      [exec] {line}\n", at * 7),
    |_, line| {
        format!("2027-01-05T10:00:00Z {}{line}\n", if line.starts_with("java.") { "##[error]" } else { "" })
    },
];

fn marked(log: &str, mark: usize) -> String {
    log.lines().enumerate().map(|(at, line)| MARKS[mark](at, line)).collect()
}

fn runs() -> Vec<Sample> {
    samples().into_iter().map(|run| Sample { logs: Vec::new(), ..run }).collect()
}

fn log_of(runs: &[Sample]) -> String {
    let entries: String = runs.iter().map(|run| as_console_entry(run) + "Passed: town/Fine.java\n").collect();
    format!(
        "Building target 'test'\nTEST: not one of jtreg's\n{RULE}\n{entries}Test results: failed: {}\n",
        runs.len()
    )
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn a_failure_keeps_its_id_under_any_marks(
        runs in prop::collection::vec(select(runs()), 1..4),
        mark in 0..MARKS.len(),
    ) {
        let triage = read_stream(marked(&log_of(&runs), mark));
        let mut expected: Vec<_> = runs.iter().map(Sample::id).collect();
        expected.sort();
        prop_assert_eq!((triage.results, ids(&triage), triage.unreadable), (2 * runs.len() as u64, expected, vec![]));
    }

    #[test]
    fn a_log_that_ends_inside_a_failed_action_never_looks_good(run in select(runs()), cut in any::<Index>()) {
        let entry = as_console_entry(&run);
        let (from, to) = (entry.find("TIME:").unwrap(), entry.find("TEST RESULT").unwrap());
        let triage = read_stream(&entry.as_bytes()[..from + cut.index(to - from)]);
        prop_assert_eq!(ids(&triage).len(), 1);
        prop_assert_eq!(triage.unreadable, ["input: its entry for Shop.java#id0 is cut short"]);
    }
}

#[test]
fn an_entry_without_its_end_does_not_swallow_the_next() {
    let entry = as_console_entry(&exited(3));
    let triage =
        read_stream(format!("{}{RULE}\n{}", &entry[..entry.find("rerun:").unwrap()], marked(&entry, 3)));
    assert_eq!((ids(&triage), triage.unreadable.len()), (vec![exited(3).id(); 2], 1));
}

#[test]
fn the_short_formats_give_their_failures_and_say_what_they_lack() {
    let status = exited(3).status;
    for log in [
        format!("runner finished test: Shop.java#id0\n{status}\n"),
        format!("{RULE}\nTEST: Shop.java#id0\n  main: 0.1 seconds\nTEST RESULT: {status}\n{RULE}\n"),
    ] {
        let triage = read_stream(marked(&log, 3));
        assert_eq!((ids(&triage), triage.signatures[0].without_output), (vec![exited(3).id()], 1));
    }
    let summary = read_stream(
        "Passed: A.java\nFAILED: B.sh\nError:  C.java#x\nFAILED: ring\nIt FAILED: D.java\n10:00:00 TEST FAILED: E.java\n",
    );
    assert_eq!((summary.results, ids(&summary).len()), (3, 2));
    assert!(summary.notes[0].contains("-verbose:fail,error"));

    let totals = read_stream("Test results: passed: 1,200; failed: 1,001; error: 1\n");
    assert!(totals.unreadable[0].contains("count 1002 failures, and the input shows 0"));
    assert!(read_stream("make: nothing to be done\n").is_all_unknown);
}

#[test]
fn an_entry_or_a_line_of_any_length_keeps_its_ending() {
    let run = threw_at("java.lang.Error: late", &["Shop.main(Shop.java:1)"]);
    let chatter = format!("{}\n", "z".repeat(1 << 16)).repeat(200);
    let long =
        run.clone().stdout(&format!("{chatter}{}\n", "y".repeat(2 << 20))).stderr(&(chatter + &run.stderr));
    assert_eq!(ids(&read_stream(as_console_entry(&long))), [run.id()]);
}
