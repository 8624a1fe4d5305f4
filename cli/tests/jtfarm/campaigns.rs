//! Starting, stopping, following and removing campaigns.

use itertools::Itertools;

use crate::lab::{Lab, SKIPPED_EXCEPTION, cell, cells, counts, text, wait_until};

#[test]
fn a_cell_that_does_not_run_says_why_and_is_not_repeated() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    lab.test("Requires", "@requires os.family == \"windows\"", "");
    lab.test("Module", "@modules no.such.module", "");
    lab.test("Listed", "", "");
    lab.test("Slow", "@key slow", "");
    lab.test("Ignored", "@ignore not yet\n@run main Ignored", "");
    lab.test("Serial", "@run main/othervm -XX:+UseSerialGC Serial", "");
    lab.test("Broken", "@run main/othervm -XX:+NoSuchFlag Broken", "");
    lab.write("ProblemList.txt", "listed.JAVA 8000001 linux-all\r\nPlain.java 8000002 windows-all\r\n");
    let report = lab.json("run -n 2 --slots 1 --flags -XX:+UseParallelGC --flags -XX:+Unheard -exclude:ProblemList.txt -k:!slow suite");
    let expected = [
        ("Plain", "2 passed, 1 replayed"),
        ("Requires", "requires"),
        ("Module", "modules"),
        ("Listed", "problem_list"),
        ("Slow", "keyword"),
        ("Ignored", "ignored"),
        ("Serial", "invalid_flags"),
        ("Broken", "2 failed, 1 replayed"),
    ];
    for (name, outcome) in expected {
        assert_eq!(counts(cell(&report, name)), outcome, "{name}");
    }
    assert_eq!(cell(&report, "Requires")["not_run"]["detail"], "@requires os.family == \"windows\"");
    let unheard = cells(&report)[8..].iter().map(|cell| text(&cell["not_run"]["detail"])).counts();
    assert_eq!(unheard["Unrecognized VM option 'Unheard'"], 6);
    assert_eq!(report["state"], "finished");
}

#[test]
fn flags_are_invalid_however_the_jvm_words_its_refusal() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    let cases = [
        ("-Xms2g -Xmx1g", "Initial heap size"),
        ("-XX:+UseSerialGC -XX:+UseParallelGC", "Multiple garbage collectors"),
        ("-XX:+UseEpsilonGC", "is experimental"),
        ("-Xss1k", "stack size specified is too small"),
        ("-Xunheard", "Unrecognized option"),
        ("--add-modules=unheard", "Module unheard not found"),
    ];
    let report = lab.json(&format!(
        "run {} suite",
        cases.iter().map(|(flags, _)| format!("--flags '{flags}'")).join(" ")
    ));
    for (cell, (flags, words)) in cells(&report).iter().zip_eq(cases) {
        assert!(
            counts(cell) == "invalid_flags" && text(&cell["not_run"]["detail"]).contains(words),
            "{flags}: {cell}"
        );
    }
}

#[test]
fn a_campaign_in_which_nothing_was_tested_is_an_error() {
    let lab = Lab::new();
    lab.write("suite/jtreg/SkippedException.java", SKIPPED_EXCEPTION);
    lab.test("Requires", "@requires os.family == \"windows\"", "");
    lab.test("Skips", "", "throw new jtreg.SkippedException();");
    let cases = [
        ("suite/Requires.java", "error: nothing ran (requires: @requires os.family"),
        ("suite/Skips.java", "error: nothing was tested"),
        (
            "-J-XX:+Unheard suite/Skips.java",
            "error: nothing ran (setup failed: jtreg stopped: Unrecognized VM option 'Unheard'",
        ),
    ];
    for (arguments, message) in cases {
        let finished = lab.jtfarm(&format!("run {arguments}"));
        assert!(finished.code == 3 && finished.stderr.contains(message), "{}", finished.stderr);
    }
}

#[test]
fn stop_rules_end_cells_and_campaigns() {
    let lab = Lab::new();
    lab.test("Fails", "", r#"throw new Error(turn() == 3 ? "wanted" : "other");"#);
    assert_eq!(lab.json("run --max-failures 1 --match wanted --slots 1 suite")["cells"][0]["failed"], 4);
    let report = lab.json("run --max-failures 2 --slots 1 suite");
    assert_eq!(
        (&report["cells"][0]["failed"], text(&report["cells"][0]["rate"]["method"])),
        (&2.into(), "confidence_sequence")
    );
    assert_eq!(lab.json("extend --max-failures 1")["cells"][0]["failed"], 3);

    // The limit passes during the first run, which still counts.
    lab.test("Slow", "", "Thread.sleep(2000);");
    let report = lab.json("run --duration 1500ms --slots 1 suite/Slow.java");
    assert_eq!((text(&report["state"]), counts(&report["cells"][0]).as_str()), ("finished", "1 passed"));
}

#[test]
fn a_second_terminal_shares_the_farm_and_outlasts_the_first() {
    let lab = Lab::new();
    let wait_for =
        |note| format!(r#"turn(); while (!Files.exists(NOTES.resolve("{note}"))) Thread.sleep(10);"#);
    lab.test("First", "", &wait_for("Second.turn.0"));
    lab.test("Second", "", &wait_for("go"));
    let first = lab.spawn("run --json --slots 2 --name first suite/First.java");
    wait_until(|| lab.notes("First.turn").len() == 1);
    assert_eq!(lab.json("list")[0]["state"], "running");
    let watcher = lab.spawn("watch --json first");
    let second = lab.spawn("run --json --slots 2 suite/Second.java");
    assert_eq!(first.finish().json(), watcher.finish().json());
    lab.write("notes/go", "");
    assert_eq!(counts(&second.finish().json()["cells"][0]), "1 passed");
}

#[test]
fn a_short_campaign_need_not_wait_for_a_long_jtreg_process() {
    let lab = Lab::new();
    let slow_until_short_has_run =
        r#"turn(); if (!Files.exists(NOTES.resolve("started"))) Thread.sleep(3000);"#;
    (0..20).for_each(|index| lab.test(&format!("long/Test{index}"), "", slow_until_short_has_run));
    lab.test(
        "Short",
        "",
        r#"Files.writeString(NOTES.resolve("started"), "" + NOTES.toFile().list().length);"#,
    );
    let long = lab.spawn("run --json --slots 2 -agentvm suite/long");
    wait_until(|| !lab.notes("Test").is_empty());
    assert_eq!(lab.jtfarm("run suite/Short.java").code, 0);
    assert!(lab.notes("started")[0].parse::<u32>().unwrap() < 20, "it waited for all of them");
    assert!(cells(&long.finish().json()).iter().all(|cell| counts(cell) == "1 passed"));
}

#[test]
fn a_detached_campaign_is_cancelled_and_deleted_with_its_files() {
    let lab = Lab::new();
    lab.test("Fails", "", r#"Files.writeString(Files.createDirectory(Path.of("a")).resolve("left.txt"), "left"); throw new Error("\u001b[2J");"#);
    let id = lab.jtfarm("run --duration 1h --detach suite").stdout.trim().to_owned();
    wait_until(|| lab.json(&format!("report {id}"))["totals"]["failed"].as_u64() >= Some(3));
    assert!(lab.jtfarm(&format!("delete {id}")).stderr.contains("cancel it first"));
    assert_eq!(lab.json(&format!("cancel {}", &id[..6]))["state"], "cancelled");
    assert!(lab.jtfarm("extend").stderr.contains("was cancelled"));
    for command in ["report", "failures", "list"] {
        assert!(!lab.jtfarm(command).stdout.contains('\x1b'));
    }

    let runs = lab.json("artifacts -o saved");
    assert_eq!(runs.as_array().unwrap().len() as u64, lab.json("report")["totals"]["failed"]);
    for run in runs.as_array().unwrap() {
        assert_eq!(
            std::fs::read_to_string(lab.path(&format!("saved/{}/scratch/a/left.txt", text(&run["run"]))))
                .unwrap(),
            "left"
        );
    }
    assert_eq!(lab.jtfarm(&format!("delete {id}")).code, 0);
    assert_eq!(lab.json("list"), serde_json::json!([]));
    assert_eq!(lab.path("data/local/volumes").read_dir().unwrap().count(), 0);
    assert_eq!(lab.jtfarm(&format!("artifacts {}", text(&runs[0]["run"]))).code, 2);
}

#[test]
fn long_and_odd_paths_work() {
    let lab = Lab::new();
    lab.test("a b/Plain", "", "");
    let report = lab.json(&format!("run -n 2 --slots 1 --data-dir 'é {}' 'suite/a b'", "long/".repeat(30)));
    assert_eq!(counts(&report["cells"][0]), "2 passed, 1 replayed");
}

#[test]
fn a_cell_that_the_budget_never_reached_is_no_success() {
    let lab = Lab::new();
    ["One", "Two"].iter().for_each(|name| lab.test(name, "", ""));
    let short = lab.jtfarm("--json run -n 1 --budget 1 suite");
    let report = short.json();
    assert_eq!((short.code, text(&report["state"])), (3, "incomplete"));
    assert_eq!(cells(&report).iter().map(counts).collect::<Vec<_>>(), ["1 passed", "not_reached"]);
    assert!(lab.jtfarm("report --format junit").stdout.contains("<error"));
    assert_eq!(lab.jtfarm("extend").code, 0);
}
