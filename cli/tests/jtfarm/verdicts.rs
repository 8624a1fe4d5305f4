//! Replay gives jtreg's verdict, or leaves the test to jtreg.

use itertools::Itertools;

use crate::lab::{Lab, SKIPPED_EXCEPTION, cell, cells, counts, text};

#[test]
fn a_test_that_passes_when_recorded_can_still_fail_crash_hang_or_skip() {
    let lab = Lab::new();
    lab.write("suite/jtreg/SkippedException.java", SKIPPED_EXCEPTION);
    lab.test("Fails", "", r#"if (turn() > 0) throw new IllegalStateException("turn " + System.nanoTime());"#);
    lab.test("Crashes", "@run main/othervm -XX:-CreateCoredumpOnCrash Crashes", "if (turn() > 0) crash();");
    lab.test("Hangs", "@run main/timeout=4 Hangs", "if (turn() > 0) Thread.sleep(600_000);");
    lab.test("Skips", "", "if (turn() > 0) throw new jtreg.SkippedException();");
    let finished = lab.jtfarm("run --json -n 3 --slots 1 suite");
    let report = finished.json();
    // A replay that fails where jtreg has not is followed by a control run.
    assert_eq!(counts(cell(&report, "Fails")), "1 passed, 2 failed, 1 replayed");
    assert_eq!(counts(cell(&report, "Crashes")), "1 passed, 2 crashed, 1 replayed");
    assert_eq!(counts(cell(&report, "Hangs")), "1 passed, 2 timed_out, 1 replayed");
    assert_eq!(counts(cell(&report, "Skips")), "1 passed, 2 skipped, 2 replayed");
    assert_eq!(finished.code, 1);

    let signatures = report["signatures"].as_array().unwrap();
    let groups =
        signatures.iter().map(|it| (text(&it["kind"]), it["count"].as_u64().unwrap())).sorted().collect_vec();
    assert_eq!(groups, [("exception", 2), ("signal", 2), ("timeout", 2)], "each way must give one signature");
    let replayed = |kind: &str, file: &str| {
        let run = text(&signatures.iter().find(|it| it["kind"] == kind).unwrap()["example_run"]);
        assert_eq!(lab.json(&format!("artifacts {run}"))[0]["way"], "replay");
        lab.jtfarm(&format!("artifacts {run} {file}")).stdout
    };
    assert!(replayed("timeout", ".jtr").contains("at Hangs.main"), "it needs a thread dump");
    assert!(replayed("signal", "hs_err").contains("SIGSEGV"));
}

#[test]
fn every_rule_of_jtregs_verdict_holds_both_ways() {
    let lab = Lab::new();
    lab.write("suite/jtreg/SkippedException.java", SKIPPED_EXCEPTION);
    lab.write("suite/Later.java", "public class Later { public static void main(String[] args) {} }");
    lab.write(
        "suite/some.policy",
        "grant { permission java.util.PropertyPermission \"granted\", \"read\"; permission java.util.PropertyPermission \"test.jdk\", \"read\"; };",
    );
    let status = |line: &str, code: u8| {
        format!(r#"System.err.print("{line}"); System.err.flush(); Runtime.getRuntime().halt({code});"#)
    };
    let cases = [
        ("ExitsZero", "", "System.exit(0);".to_owned(), "failed"),
        ("Exits95", "", "System.exit(95);".to_owned(), "passed"),
        ("Exits97", "", "System.exit(97);".to_owned(), "failed"),
        ("StatusMidLine", "", r#"System.err.print("no newline");"#.to_owned(), "passed"),
        ("StatusOnStdout", "", r#"System.out.println("STATUS:Failed.x");"#.to_owned(), "passed"),
        ("LastStatusWins", "", r#"System.err.println("STATUS:Failed.x");"#.to_owned(), "passed"),
        ("StatusAndCodeDisagree", "", status("STATUS:Failed.x\\n", 95), "failed"),
        ("StatusWithoutNewline", "", status("STATUS:Failed.x", 95), "failed"),
        ("Killed", "", r#"new ProcessBuilder("sh", "-c", "kill -9 $PPID").start(); Thread.sleep(60_000);"#.to_owned(), "failed"),
        ("ExpectedFailure", "@run main/fail ExpectedFailure", "throw new Error();".to_owned(), "passed"),
        ("UnexpectedPass", "@run main/fail UnexpectedPass", String::new(), "failed"),
        ("ExitIsNoExpectedFailure", "@run main/fail ExitIsNoExpectedFailure", "System.exit(1);".to_owned(), "failed"),
        ("HiddenSkip", "@run main HiddenSkip skip\n@run main HiddenSkip", "if (args.length > 0) throw new jtreg.SkippedException();".to_owned(), "skipped"),
        ("ImitatesResult", "", r#"System.out.println("\nresult: Passed. é\\\n\n\ntest result: Passed. x"); throw new Error();"#.to_owned(), "failed"),
        ("ImitatesRunner", "", r#"throw new Error("\nrunner finished test: ImitatesRunner.java\nProgram timed out ");"#.to_owned(), "failed"),
        ("ClosedStdin", "", "if (System.in.read() != -1) throw new Error();".to_owned(), "passed"),
        ("SharedScratch", "@run main SharedScratch 0\n@run main SharedScratch 1", r#"if (new java.io.File(".").list().length != Integer.parseInt(args[0])) throw new Error(); Files.createFile(Path.of(args[0]));"#.to_owned(), "passed"),
        ("BuildsLater", "@run main BuildsLater\n@run main Later", String::new(), "passed"),
        ("CompilesFirst", "@compile CompilesFirst.java\n@run main CompilesFirst", String::new(), "passed"),
        ("Policy", "@run main/othervm/policy=some.policy Policy", r#"System.getProperty("granted"); try { System.getProperty("other"); } catch (SecurityException denied) { return; } throw new Error();"#.to_owned(), "passed"),
    ];
    // The security manager is gone from JDK 24 on.
    let has_policies = jtfarm_jtreg::install::feature_version(&crate::lab::jdk()) < Some(24);
    let cases = cases.iter().filter(|(name, ..)| has_policies || *name != "Policy");
    cases.clone().for_each(|(name, tags, body, _)| lab.test(name, tags, body));
    let (under_jtreg, replayed) = (lab.json("run suite"), lab.json("run suite"));
    for (name, .., outcome) in cases {
        assert_eq!(counts(cell(&under_jtreg, name)), format!("1 {outcome}"), "{name}");
        assert_eq!(counts(cell(&replayed, name)), format!("1 {outcome}, 1 replayed"), "{name}");
    }
    let ids = |report: &serde_json::Value| {
        report["signatures"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {}", it["id"], it["kind"]))
            .sorted()
            .collect_vec()
    };
    assert_eq!(ids(&under_jtreg), ids(&replayed));
}

#[test]
fn what_cannot_be_replayed_runs_under_jtreg_and_says_why() {
    let lab = Lab::new();
    lab.write("suite/Shell.sh", "# @test\nexit 0\n");
    lab.test("Quotes", "@run main Quotes 'a b'", "if (args.length != 2) throw new Error();");
    lab.test("EmptyArgument", "@run main EmptyArgument ${test.compiler.opts} x", "");
    lab.test("StopsEarly", "@run main StopsEarly\n@run main StopsEarly", "throw new Error();");
    let report = lab.json("run -n 2 --slots 1 suite");
    let expected = [
        ("Shell", "2 passed", "it has a `shell` action"),
        ("Quotes", "2 passed", "jtreg prints its command ambiguously"),
        ("EmptyArgument", "2 passed", "jtreg prints its command ambiguously"),
        ("StopsEarly", "2 failed", "no run has reached the test's last action"),
    ];
    assert_eq!(cells(&report).len(), expected.len());
    for (name, outcomes, why) in expected {
        let cell = cell(&report, name);
        assert_eq!((counts(cell).as_str(), text(&cell["not_replayable"])), (outcomes, why), "{name}");
    }
}

#[test]
fn replays_that_differ_from_jtreg_are_set_aside_and_done_again() {
    let lab = Lab::new();
    lab.test("Unfaithful", "", r#"if (replayed()) throw new Error("replayed" + (char) ('g' + turn()));"#);
    let finished = lab.jtfarm("run --json -n 14 --slots 1 suite");
    let report = finished.json();
    assert_eq!((counts(&report["cells"][0]).as_str(), finished.code), ("14 passed", 0));
    let set_aside = &report["cells"][0]["set_aside"]["failed"];
    assert!(set_aside.as_u64() >= Some(5), "{report}");
    let signatures = report["signatures"].as_array().unwrap();
    let sum = |key: &str| signatures.iter().filter_map(|it| it[key].as_u64()).sum::<u64>();
    assert_eq!((sum("count"), Some(sum("uncounted"))), (0, set_aside.as_u64()));
    // Each failure has its own signature, and so its own line as it comes.
    let last = finished.stderr.lines().rfind(|line| line.starts_with("FAILED")).unwrap();
    assert!(last.contains("(not counted)") && finished.stderr.contains("set aside"), "{}", finished.stderr);
}

#[test]
fn exclusive_tests_never_overlap_and_others_fill_every_slot() {
    let lab = Lab::new();
    lab.write("suite/alone/TEST.properties", "exclusiveAccess.dirs=.\n");
    let exclusive =
        r#"Path held = Files.createFile(NOTES.resolve("held")); Thread.sleep(200); Files.delete(held);"#;
    lab.test("alone/One", "", exclusive);
    lab.test("alone/Two", "", exclusive);
    let report = lab.json("run -n 4 --slots 3 suite/alone");
    assert!(
        cells(&report).iter().all(|cell| cell["passed"] == 4 && cell["replayed"].as_u64() >= Some(2)),
        "{report}"
    );

    // After the first, no run ends until three are running at once.
    let meet = r#"if (turn() > 0) while (!Files.exists(NOTES.resolve("Meets.turn.3"))) Thread.sleep(10);"#;
    lab.test("Meets", "@run main/timeout=60 Meets", meet);
    assert_eq!(lab.json("run -n 4 --slots 3 suite/Meets.java")["cells"][0]["passed"], 4);
}
