//! Ids that have changed since jtfarm 0.1.0, `triage` on standard input, and hunts that aim at what it reads.

use std::fs::File;
use std::process::Command;

use itertools::Itertools;
use serde_json::Value;

use crate::lab::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/triage");

/// Each failing test with the bug that is known for it.
fn bugs(report: &Value) -> Vec<String> {
    let groups = report["signatures"].as_array().unwrap().iter();
    let found = groups.flat_map(|group| {
        group["occurrences"].as_array().unwrap().iter().map(move |it| {
            let cell = &report["cells"][it["cell"].as_u64().unwrap() as usize];
            format!("{} {}", text(&cell["test"]), group["bug"].as_str().unwrap_or("unknown"))
        })
    });
    found.sorted().collect()
}

/// Today the failures of `Counts` are two causes, and those of `Known` and `Unknown` are one.
#[test]
fn rules_baselines_and_history_of_the_first_release_mean_the_same_failures() {
    let lab = Lab::new();
    let script = format!("tar xzf {FIXTURES}/data.tar.gz && cp -r {FIXTURES}/suite .");
    assert!(Command::new("sh").args(["-c", &script]).current_dir(lab.path("")).status().unwrap().success());
    let known = ["Counts.java#a JDK-2", "Counts.java#b JDK-2", "Known.java JDK-1", "Unknown.java unknown"];
    let before = lab.json("report");
    assert_eq!(bugs(&before), known);

    let after = lab.json("run --name nightly suite");
    assert_eq!(bugs(&after), known);
    assert_eq!(after["changes"]["signatures"], Value::Array(Vec::new()), "{}", after["changes"]);
    let history = lab.json("history --signatures");
    let rows = history.as_array().unwrap().iter();
    let rows = rows.map(|it| (text(&it["id"]), it["runs"].as_u64().unwrap())).sorted().collect_vec();
    assert_eq!(rows, [("50b220443180", 2), ("c36c47d7f3d2", 4), ("f21439ff1ff8", 2)]);

    // Without the rules today's groups show, and the baseline still knows each of them.
    lab.jtfarm("rules remove JDK-1");
    lab.jtfarm("rules remove JDK-2");
    let plain = lab.json("report");
    let counts = plain["signatures"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap());
    assert_eq!(counts.collect_vec(), [2, 1, 1]);
    assert_eq!(plain["changes"]["signatures"], Value::Array(Vec::new()), "{}", plain["changes"]);

    lab.jtfarm("artifacts -o saved");
    let packed = Command::new("tar").args(["czf", "saved.tgz", "saved"]).current_dir(lab.path("")).status();
    assert!(packed.unwrap().success());
    let archive = File::open(lab.path("saved.tgz")).unwrap();
    let piped = Finished::from(lab.command("triage --json -").stdin(archive).output().unwrap());
    let shared = &piped.json()["signatures"][0];
    assert_eq!((piped.code, &shared["id"]), (1, &plain["signatures"][0]["id"]));
    assert_eq!(shared["former_ids"], serde_json::json!(["50b220443180", "f21439ff1ff8"]));
}

/// What a CI's log has of a test that threw `Error: MESSAGE`.
fn console_entry(test: &str, message: &str) -> String {
    let status = format!("Failed. Execution failed: `main' threw exception: java.lang.Error: {message}");
    let entry = format!(
        "TEST: {test}\nTEST JDK: /jdk\n\nACTION: main -- {status}\nREASON: Assumed action\nmessages:\nSTDOUT:\n\
         STDERR:\njava.lang.Error: {message}\n\tat Shop.main(Shop.java:1)\n\nTEST RESULT: {status}\n{}",
        "-".repeat(50)
    );
    entry.lines().map(|line| format!("[2027-01-05T10:00:00.000Z] {line}\n")).collect()
}

#[test]
fn a_hunt_aims_at_the_failures_of_its_own_tests_in_a_console_log() {
    let lab = Lab::new();
    for test in ["Shop", "Fine", "Brief"] {
        lab.test(test, "", "");
    }
    let failures = [("Other.java", "elsewhere"), ("Shop.java", "jammed"), ("Shop.java", "empty")];
    let log = failures.map(|(test, message)| console_entry(test, message)).concat();
    lab.write("consoleText", &(log + "Passed: Fine.java\nFAILED: Brief.java\n"));
    lab.write("make.log", "make: nothing to be done\n");

    let found = lab.json("triage consoleText");
    let of_shop = found["signatures"].as_array().unwrap().iter().filter(|it| it["tests"][0] == "Shop.java");
    let expected =
        of_shop.map(|it| format!("Aiming at {} {}", text(&it["id"]), text(&it["title"]))).collect_vec();
    assert_eq!(expected.len(), 2);
    for like in ["consoleText suite/Shop.java", "- suite"] {
        let mut hunt = lab.command(&format!("hunt --dry-run --like {like}"));
        let hunt = Finished::from(hunt.stdin(File::open(lab.path("consoleText")).unwrap()).output().unwrap());
        let aims = hunt.stderr.lines().filter(|line| line.starts_with("Aiming")).collect_vec();
        assert!(hunt.code == 0 && aims == expected, "{}", hunt.stderr);
    }

    for (like, words) in [
        ("consoleText suite/Fine.java", "consoleText: it has no failure of Fine.java, only of "),
        ("consoleText suite/Brief.java", "it lacks the output of Brief.java"),
        ("make.log suite", "it has no results of jtreg's"),
    ] {
        let refused = lab.jtfarm(&format!("hunt --like {like}"));
        assert!(refused.code == 2 && refused.stderr.contains(words), "{}", refused.stderr);
    }
}
