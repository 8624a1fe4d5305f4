//! Causes, rules, recordings and reproduction.

use std::process::Command;

use itertools::Itertools;
use serde_json::Value;

use crate::lab::{Finished, Lab, cell, counts, jdk, text};

fn groups(report: &Value) -> Vec<(u64, Option<&str>)> {
    report["signatures"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| (group["count"].as_u64().unwrap(), group["bug"].as_str()))
        .collect()
}

#[test]
fn rules_merge_groups_and_tell_known_failures_from_new() {
    let lab = Lab::new();
    lab.test(
        "Varies",
        "",
        r#"throw new Error(new String[] {"apple", "apple", "apple", "pear", "pear", "plum"}[turn() % 6]);"#,
    );
    let run = |options: &str| lab.jtfarm(&format!("run --json -n 3 --flags -Da --flags -Db {options} suite"));
    let report = run("").json();
    assert_eq!(groups(&report), [(3, None), (2, None), (1, None)]);
    let id = |index: usize| text(&report["signatures"][index]["id"]);
    let shown = lab.json(&format!("failures last {}", &id(0)[..6]));
    assert_eq!(
        (shown["by"]["test"]["Varies.java"].as_u64(), shown["runs"].as_array().unwrap().len()),
        (Some(3), 3)
    );
    assert_eq!(shown["by"]["flags"].as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), 3);

    lab.jtfarm(&format!("rules add --merge fruit {} {}", id(1), id(2)));
    lab.jtfarm("rules add --bug JDK-8000001 --pattern 'Error: ap+le'");
    assert_eq!(groups(&lab.json("failures")), [(3, Some("JDK-8000001")), (3, None)]);
    assert_eq!(run("--fail-on new").code, 1);
    lab.jtfarm("rules remove fruit");
    lab.jtfarm("rules add --bug JDK-8000001 --pattern 'pear|plum'");
    assert_eq!((run("--fail-on new").code, run("").code), (0, 1));
    assert_eq!(groups(&lab.json("failures --regroup")), [(6, Some("JDK-8000001"))]);
    assert_eq!(lab.jtfarm("rules add --bug JDK-2 --pattern '.*'").code, 2);
}

#[test]
fn a_run_is_reproduced_with_its_seed_by_jtfarm_and_by_a_plain_shell() {
    let lab = Lab::new();
    let body = r#"
        String seed = System.getProperty("jdk.test.lib.random.seed", "default");
        if (turn() == 2) Files.writeString(NOTES.resolve("bad"), seed);
        boolean isBad = Files.exists(NOTES.resolve("bad")) && Files.readString(NOTES.resolve("bad")).equals(seed);
        if (isBad && System.getProperty("odd").equals("a b;$x*") && System.getenv("MINE").equals("m")) throw new Error("bad seed");
    "#;
    lab.test("Seeded", "", body);
    let mut command = lab.command(r#"run --json -n 4 --slots 1 --flags "'-Dodd=a b;\$x*'" -e:MINE suite"#);
    let report = Finished::from(command.env("MINE", "m").output().unwrap()).json();
    let (signature, run) = (&report["signatures"][0]["id"], text(&report["signatures"][0]["example_run"]));
    let passing = text(&lab.json("report --runs")[1]["run"]).to_owned();

    let again = lab.json(&format!("repro {run} -n 3"));
    assert_eq!((&again["cells"][0]["failed"], &again["signatures"][0]["id"]), (&3.into(), signature));
    assert_eq!(lab.jtfarm(&format!("repro {passing}")).code, 0);

    let line = lab.jtfarm(&format!("repro {run} --print")).stdout;
    std::fs::create_dir(lab.path("work")).unwrap();
    let shell = Finished::from(
        Command::new("sh").arg("-c").arg(&line).env("TMPDIR", lab.path("work")).output().unwrap(),
    );
    assert_eq!(shell.code, 2, "{line}\n{}{}", shell.stdout, shell.stderr);
    let triaged = lab.jtfarm("triage --json work");
    assert_eq!((triaged.code, &triaged.json()["signatures"][0]["id"]), (1, signature));
}

#[test]
fn triage_takes_a_crash_log_with_its_test_or_alone() {
    let lab = Lab::new();
    lab.test("Crashes", "@run main/othervm -XX:-CreateCoredumpOnCrash Crashes", "crash();");
    let report = lab.json("run suite");
    lab.jtfarm(&format!("artifacts {} -o saved", text(&report["signatures"][0]["example_run"])));
    for path in ["saved", "saved/scratch"] {
        let found = &lab.json(&format!("triage {path}"))["signatures"];
        assert_eq!(
            (found.as_array().unwrap().len(), &found[0]["id"], &found[0]["count"]),
            (1, &report["signatures"][0]["id"], &1.into())
        );
    }
}

/// The names of the runs' recordings that the JDK's own tool reads to their end, by outcome.
fn recordings(lab: &Lab, test: &str) -> Vec<String> {
    let runs = lab.json("artifacts -o saved");
    let of_test = runs.as_array().unwrap().iter().filter(|run| text(&run["test"]).starts_with(test));
    let files = of_test.flat_map(|run| {
        run["artifacts"].as_array().unwrap().iter().map(move |artifact| (run, text(&artifact["name"])))
    });
    let read = |(run, name): (&Value, &str)| {
        let path = lab.path(&format!("saved/{}/{name}", text(&run["run"])));
        let printed = Command::new(jdk().join("bin/jfr"))
            .args(["print", "--events", "jdk.JVMInformation"])
            .arg(&path)
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&printed.stdout).contains("MainWrapper"), "{name}: {printed:?}");
        assert_eq!(lab.jtfarm(&format!("jfr check {}", path.display())).code, 0);
        format!("{} {}", text(&run["outcome"]), text(&run["way"]))
    };
    files.filter(|(_, name)| name.ends_with(".jfr")).map(read).collect()
}

#[test]
fn jfr_records_failures_timeouts_and_passes_without_changing_the_selection() {
    let lab = Lab::new();
    // As OpenJDK's own probe does for `vm.flagless`.
    let probe = "public class Probe implements java.util.concurrent.Callable<java.util.Map<String, String>> {
        public java.util.Map<String, String> call() {
            String flags = System.getProperty(\"test.java.opts\") + java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments();
            return java.util.Map.of(\"flagless\", \"\" + !flags.contains(\"-XX:\"));
        } }";
    lab.write("probe/Probe.java", probe);
    lab.write(
        "suite/TEST.ROOT",
        "requiredVersion=6+1\nrequires.extraPropDefns=../probe/Probe.java\nrequires.properties=flagless\n",
    );
    lab.test("Flagless", "@requires flagless", "if (turn() == 2) throw new Error();");
    lab.test("Hangs", "@run main/timeout=6 Hangs", "if (turn() > 0) Thread.sleep(600_000);");
    let report = lab.json("run -n 3 --slots 1 --jfr suite");
    assert_eq!(counts(cell(&report, "Flagless")), "2 passed, 1 failed, 2 replayed");
    assert_eq!(recordings(&lab, "Flagless"), ["passed jtreg", "passed replay", "failed replay"]);
    assert_eq!(recordings(&lab, "Hangs"), ["passed jtreg", "timed_out replay", "timed_out jtreg"]);
    assert_eq!(lab.json("jfr diff --campaign last")["verdict"], "too_few_recordings");
}

#[test]
fn a_test_that_fails_only_under_jfr_is_reported_as_that() {
    let lab = Lab::new();
    lab.test("Minds", "", r#"if (jdk.jfr.FlightRecorder.isInitialized()) throw new Error("JFR is on");"#);
    lab.test("Fails", "", "throw new Error();");
    let report = lab.json("run --jfr=profile suite");
    assert_eq!(
        [counts(cell(&report, "Minds")), counts(cell(&report, "Fails"))],
        ["fails_under_jfr", "1 failed"]
    );
    assert!(
        lab.jtfarm("report").stdout.contains("Minds.java: cannot run with --jfr: drop --jfr for this test")
    );
}

#[test]
fn a_fault_in_a_recording_is_a_finding_that_leaves_the_verdict_alone() {
    let lab = Lab::new();
    // The JVM's own dump is replaced by one that is cut short.
    let spoil = r#"
        Path file = Path.of("hotspot-pid-1-id-1-spoilt.jfr");
        try (var recording = new jdk.jfr.Recording()) { recording.start(); recording.dump(file); }
        Files.write(file, java.util.Arrays.copyOf(Files.readAllBytes(file), 1000));
    "#;
    lab.test("Spoils", "", spoil);
    let unasked = lab.jtfarm("run --json suite");
    assert_eq!(
        (unasked.code, groups(&unasked.json()).len()),
        (0, 0),
        "a test may write a broken recording on purpose"
    );

    let finished = lab.jtfarm("run --json --jfr --max-failures 2 --match truncated --slots 1 suite");
    let report = finished.json();
    assert_eq!((finished.code, counts(&report["cells"][0]).as_str()), (1, "2 passed, 1 replayed"));
    assert_eq!((text(&report["signatures"][0]["kind"]), groups(&report)), ("jfr", vec![(2, None)]));
    let runs = lab.json("artifacts");
    assert!(
        runs[0]["artifacts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|artifact| text(&artifact["name"]))
            .contains("scratch/hotspot-pid-1-id-1-spoilt.jfr")
    );
}
