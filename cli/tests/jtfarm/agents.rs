//! Tests that run in jtreg's agent JVMs, without jtreg.

use itertools::Itertools;

use crate::lab::{Lab, SKIPPED_EXCEPTION, causes, cell, cells, counts, text, wait_until};

const NOTE_PID: &str = r#"Files.writeString(NOTES.resolve(System.getProperty("test.name") + ".pid." + turn()), "" + ProcessHandle.current().pid());"#;

#[test]
fn every_ending_has_the_verdict_and_the_signature_that_it_has_under_jtreg() {
    let lab = Lab::new();
    lab.write("suite/jtreg/SkippedException.java", SKIPPED_EXCEPTION);
    // It outlasts the four seconds that the agent waits for it. jtreg would wait a minute for one that never ends.
    let stubborn = "long end = System.nanoTime() + 7_000_000_000L;
        new Thread(() -> { while (System.nanoTime() < end) try { Thread.sleep(100); } catch (Exception e) {} }).start();";
    let kept = r#"if (args[0].equals("set")) java.util.TimeZone.setDefault(java.util.TimeZone.getTimeZone("Asia/Tokyo"));
        else if (java.util.TimeZone.getDefault().getID().equals("Asia/Tokyo") != args[0].equals("same")) throw new Error();"#;
    let mixed =
        "@run main Mixed set\n@run main/othervm Mixed other\n@run driver Mixed other\n@run main Mixed same";
    let endings = [
        ("Crashes", "", "crash();", "crashed"),
        ("Exits", "", "System.exit(0);", "failed"),
        ("Expected", "@run main/fail Expected", "throw new Error();", "passed"),
        ("Fails", "", r#"System.out.println("é\0😀"); throw new Error("boom");"#, "failed"),
        ("Hangs", "@run main/timeout=10 Hangs", "Thread.sleep(600_000);", "timed_out"),
        ("LeavesThread", "", stubborn, "failed"),
        ("Mixed", mixed, kept, "passed"),
        ("Skips", "", "throw new jtreg.SkippedException();", "skipped"),
        ("Unexpected", "@run main/fail Unexpected", "", "failed"),
    ];
    endings.iter().for_each(|(name, tags, body, _)| lab.test(name, tags, body));
    let run = || lab.json("run --slots 1 -agentvm -timeoutFactor:0.4 -XX:-CreateCoredumpOnCrash suite");
    let (under_jtreg, replayed) = (run(), run());
    for (name, .., outcome) in endings {
        assert_eq!(counts(cell(&under_jtreg, name)), format!("1 {outcome}"), "{name}");
        assert_eq!(counts(cell(&replayed, name)), format!("1 {outcome}, 1 replayed"), "{name}");
    }
    assert_eq!(causes(&replayed), causes(&under_jtreg));
    assert!(causes(&replayed).iter().any(|(_, title, _)| title.contains("Hangs.main")), "{replayed}");
    wait_until(|| lab.processes("AgentServer").is_empty());
}

#[test]
fn a_repeat_gets_a_fresh_agent_and_a_pass_shares_one() {
    let lab = Lab::new();
    ["A", "B", "C"].iter().for_each(|name| lab.test(name, "", NOTE_PID));
    let report = lab.json("run -n 3 --slots 1 -agentvm suite");
    assert!(cells(&report).iter().all(|cell| counts(cell) == "3 passed, 2 replayed"), "{report}");
    let pids = lab.notes("A.java.pid");
    assert!(pids.iter().all_unique() && lab.notes("B.java.pid") == pids && lab.notes("C.java.pid") == pids);
    let runs = lab.json("report --runs");
    for pass in runs.as_array().unwrap().iter().into_group_map_by(|run| run["ordinal"].to_string()).values() {
        assert!(pass.iter().map(|run| &run["agents"][0]["agent"]).all_equal(), "{runs}");
        assert_eq!(pass.iter().map(|run| &run["agents"][0]["turn"]).collect_vec(), [0, 1, 2]);
    }

    assert_eq!(
        counts(&lab.json("run -n 3 --slots 1 -agentvm suite/A.java")["cells"][0]),
        "3 passed, 3 replayed"
    );
    assert_eq!(lab.notes("A.java.pid").iter().unique().count(), 6);
}

#[test]
fn the_test_that_spoils_an_agent_for_another_is_named() {
    let lab = Lab::new();
    let root_logger = r#"java.util.logging.Logger.getLogger("")"#;
    // A replay takes tests in this order, but jtreg would put the victim first, since it ignores case.
    lab.test("Innocent", "", "");
    lab.test("Polluter", "", &format!("{root_logger}.setLevel(java.util.logging.Level.OFF);"));
    lab.test("Quiet", "", "");
    let check =
        format!(r#"if (!{root_logger}.isLoggable(java.util.logging.Level.INFO)) throw new Error("silent");"#);
    lab.test("logs/Victim", "", &check);
    let report = lab.json("run -n 4 --slots 1 -agentvm suite");
    // After a failure in a shared agent, one run shows that a replay in a fresh agent passes.
    assert_eq!(counts(cell(&report, "logs/Victim")), "2 passed, 2 failed, 3 replayed");
    let cause = &report["signatures"][0];
    assert_eq!(cause["always_after"], serde_json::json!(["Innocent.java", "Polluter.java", "Quiet.java"]));
    let run = text(&cause["example_run"]);
    assert!(lab.jtfarm("report").stdout.contains(&format!("`jtfarm minimize {}`", &run[..13])));

    assert_eq!(counts(&lab.json(&format!("repro {run}"))["cells"][0]), "1 failed, 1 replayed");
    let answer = lab.jtfarm(&format!("minimize {run}")).stdout;
    assert!(
        answer.contains("logs/Victim.java fails only after Polluter.java in the same agent JVM."),
        "{answer}"
    );
    let again =
        lab.json("run -agentvm --condition after=Polluter.java --condition after=Quiet.java suite/logs");
    assert_eq!(
        cells(&again).iter().map(counts).collect_vec(),
        ["1 failed, 1 replayed", "1 passed, 1 replayed"]
    );
    let refused = lab.jtfarm("run --condition after=Polluter.java suite/logs");
    assert!(refused.code != 0 && refused.stderr.contains("needs -agentvm"), "{}", refused.stderr);
}
