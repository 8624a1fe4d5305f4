//! Hunts that name a line, and sites as conditions.

use std::process::Command;

use serde_json::json;

use crate::lab::{Lab, cells, text};

/// Nothing but a collection before line 7 makes it fail.
const WEAK: &str = "/* @test */
public class Weak {
    public static void main(String[] args) {
        int length = args.length;
        var weak = new java.lang.ref.WeakReference<>(new Object());
        // The object is unreachable from here on.
        weak.get().hashCode();
        System.out.println(length);
    }
}
";

#[test]
fn a_hunt_names_the_line_and_its_site_proves_a_fix_that_has_moved_it() {
    let lab = Lab::new();
    lab.write("suite/Weak.java", WEAK);
    lab.write("gc.toml", "candidates = [{ condition = 'disturb=gc' }]");
    let report = lab.json("hunt --no-default-candidates --candidates gc.toml -- -agentvm suite");
    let found = &report["reproducer"];
    let site = json!({"file": "Weak.java", "line": 7, "thread": "AgentVMThread", "action": "gc", "millis": null, "hits": null});
    assert_eq!(found["sites"], json!([site]), "{report}");
    assert_eq!(
        (&found["fresh"], &found["control"]["failures"]),
        (&json!({"failures": 12, "trials": 12}), &json!(0))
    );
    let markdown = lab.jtfarm("report --format markdown").stdout;
    for words in ["Fails when a collection comes before Weak.java:7", "+        System.gc();"] {
        assert!(markdown.contains(words), "{markdown}");
    }
    assert!(!lab.jtfarm("history Weak.java").stdout.contains("gc"));

    // A run with random disturbances is repeated with those that it had.
    let random = lab.json("run -n 100 --max-failures 1 --condition disturb=gc -- -agentvm suite");
    let again = lab.json(&format!("repro -n 3 {}", text(&random["signatures"][0]["example_run"])));
    assert!(cells(&again)[0]["disturbances"].to_string().contains("gc=Weak.java:7"), "{again}");
    assert_eq!(cells(&again)[0]["failed"], 3, "{again}");

    lab.write("ci.jtr", &lab.jtfarm(&format!("artifacts {} Weak.jtr", text(&found["run"]))).stdout);
    let aimed = lab.jtfarm("hunt --dry-run --like ci.jtr suite").stderr;
    assert!(aimed.contains(&format!("Aiming at {}", text(&found["signature"]))), "{aimed}");

    let fixed = WEAK.replace("new Object()", "args").replace("        int length", "\n\n        int length");
    lab.write("fixed/TEST.ROOT", "");
    lab.write("fixed/Weak.java", &fixed.replace("println(length)", "println(args)"));
    let condition = text(&found["condition"]);
    let compared = lab.json(&format!(
        "compare --a-tests suite --b-tests fixed --condition '{condition}' --match NullPointer -- -agentvm suite/Weak.java"
    ));
    assert_eq!(compared["verdict"], "a_fails_more", "{compared}");

    lab.write("weak.patch", text(&found["patch"]));
    assert!(
        Command::new("git")
            .args(["apply", "../weak.patch"])
            .current_dir(lab.path("suite"))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(lab.json("run -n 1 --no-replay suite")["signatures"][0]["id"], found["signature"]);
}

#[test]
fn a_run_that_was_not_disturbed_never_passes_for_one_that_was() {
    let lab = Lab::new();
    lab.write("suite/Weak.java", WEAK);
    let conditions = ["gc=Weak.java:4", "gc=Weak.java:7:thread=other", "gc=Weak.java:6"];
    let options = conditions.map(|it| format!("--condition '{it}'")).join(" ");
    let report = lab.json(&format!("run -n 1 {options} suite"));
    let [harmless, unreached, comment] = cells(&report) else { panic!("{report}") };
    assert_eq!((&harmless["passed"], &harmless["replayed"]), (&json!(1), &json!(1)), "{report}");
    assert_eq!(unreached["skipped"], 1, "{report}");
    assert_eq!(comment["not_run"]["detail"], "Weak.java:6 has no code", "{report}");

    let report = lab.json("run -n 1 --no-replay --condition gc=Weak.java:7 suite");
    assert_eq!(cells(&report)[0]["not_run"]["kind"], "cannot_disturb", "{report}");
}

#[test]
fn pauses_in_one_thread_after_another_are_no_hang() {
    let lab = Lab::new();
    let source = "/* @test */ public class Chain { public static void main(String[] args) throws Exception {
        for (int i = 0; i < 50; i++) {
            Thread thread = new Thread(() ->
                System.out.println());
            thread.start();
            thread.join();
        } } }";
    lab.write("suite/Chain.java", source);
    let report = lab.json("run -n 1 --condition 'pause=Chain.java:4:500ms timeout=6s' suite");
    assert_eq!([&report["totals"]["skipped"], &report["totals"]["timed_out"]], [1, 0], "{report}");
}

#[test]
fn a_hunt_takes_the_tests_that_a_branch_has_touched() {
    let lab = Lab::new();
    let git = |words: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@example.org"]).args(words.split(' '));
        assert!(git.current_dir(lab.path("")).output().unwrap().status.success(), "{words}");
    };
    for name in ["Same", "Edited", "Committed", "Removed"] {
        lab.write(&format!("suite/{name}.java"), "/* @test */");
    }
    lab.write("suite/deep/UsesHelper.java", "/* @test\n * @build Helper */");
    lab.write("suite/Other.java", "/* @test\n * @build HelperOfOther */");
    lab.write("suite/Helper.java", "class Helper {}");
    ["init -b trunk", "add suite", "commit -m first", "switch -c topic"].into_iter().for_each(git);
    let refusal = lab.jtfarm("hunt --dry-run --changed-since trunk").stderr;
    assert!(refusal.contains("no test has changed since `trunk`"), "{refusal}");

    lab.write("suite/Committed.java", "/* @test */ ");
    ["rm suite/Removed.java", "commit -am second"].into_iter().for_each(git);
    lab.write("suite/Edited.java", "/* @test */ ");
    lab.write("suite/New one.java", "/* @test */");
    lab.write("suite/Helper.java", "class Helper { }");
    let report = lab.json("hunt --dry-run --changed-since trunk");
    let tests: Vec<&str> = cells(&report).iter().map(|cell| text(&cell["test"])).collect();
    assert_eq!(tests, ["Committed.java", "Edited.java", "New one.java", "deep/UsesHelper.java"]);

    (0..140).for_each(|number| lab.write(&format!("suite/many/T{number}.java"), "/* @test */"));
    let many = lab.jtfarm("hunt --dry-run suite/many").stderr;
    assert!(many.contains("140 cells are too many to try the default flags on"), "{many}");
}
