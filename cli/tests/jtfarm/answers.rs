//! Machine conditions, and the commands that ask a question.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::lab::{Finished, Lab, SKIPPED_EXCEPTION, cells, copy_jdk, counts, text};
use crate::remote::Remote;

const FAIL_IF_SET: &str =
    r#"if (Boolean.getBoolean("a") && Boolean.getBoolean("b")) throw new AssertionError("both");"#;

fn example(name: &str) -> String {
    format!("{}/../examples/bugs/{name}.java", env!("CARGO_MANIFEST_DIR"))
}

fn shell(command: &Value) -> std::process::Output {
    std::process::Command::new("sh").args(["-c", text(command)]).output().unwrap()
}

#[test]
fn flags_that_only_upset_the_suites_probe_are_no_reproducer() {
    let lab = Lab::new();
    // Without this tag, new flags would need no probe.
    lab.test("Plain", "@requires vm.opt.x.Xcomp == null", "");
    lab.write("suite/TEST.ROOT", "requiredVersion=6+1\nrequires.extraPropDefns=Probe.java\n");
    let probe = r#"
        import java.util.*;
        import java.util.stream.*;
        public class Probe implements java.util.concurrent.Callable<Map<String, String>> {
            public Map<String, String> call() {
                if (Boolean.getBoolean("upset")) throw new IllegalStateException();
                return java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments().stream()
                    .filter(flag -> flag.startsWith("-Xmi") || flag.startsWith("-Xss"))
                    .collect(Collectors.toMap(flag -> "vm.opt.x." + flag.substring(1).split("[0-9]")[0], flag -> ""));
            }
        }
    "#;
    lab.write("suite/Probe.java", probe);
    let tries = "--no-default-candidates --try -Xmixed --try -Xss3m --try -Dupset=true";
    let report = lab.json(&format!("hunt -n 3 {tries} -- -Xmixed -Xss2m suite"));
    let tried = |flag: &str| {
        let has_it = |cell: &&Value| cell["axes"].as_object().unwrap().values().any(|it| it == flag);
        cells(&report).iter().find(has_it).unwrap()
    };
    assert_eq!(tried("-Xmixed")["passed"], 3, "{report}");
    assert_eq!(tried("-Xss3m")["not_run"]["detail"], "the suite's probe fails when -Xss is given twice");
    assert_eq!(tried("-Dupset=true")["failed"], 3);
    assert!(
        report["reproducer"].is_null() && report["side_effects"].as_array().unwrap().len() == 1,
        "{report}"
    );
}

#[test]
fn each_run_has_its_own_condition_and_no_other() {
    let lab = Lab::new();
    let body = r#"
        var worker = ProcessHandle.current().parent().get();
        while (!Files.readString(Path.of("/proc/" + worker.pid() + "/cmdline")).contains("local-farm")) worker = worker.parent().get();
        Path mark = Files.createFile(NOTES.resolve("running." + turn()));
        long busy = 0, beside = 0;
        for (int look = 0; look < 15; look++, Thread.sleep(20)) {
            long now = 0;
            for (Path thread : Files.list(Path.of("/proc/" + worker.pid() + "/task")).toArray(Path[]::new)) {
                try { if (Files.readString(thread.resolve("comm")).startsWith("jt-load")) now++; } catch (java.io.IOException gone) {}
            }
            busy = Math.max(busy, now);
            beside = Math.max(beside, Files.list(NOTES).filter(it -> it.toString().contains("running.")).count());
        }
        Files.delete(mark);
        throw new AssertionError("saw " + Runtime.getRuntime().availableProcessors() + " " + busy + " " + beside);"#;
    lab.test("Looks", "", body);
    let conditions = ["", "cpus=1", "load=1", "idle", "oversubscribe=3", "processors=9", "cpus=1000"];
    let options = conditions.iter().map(|it| format!("--condition '{it}'")).join(" ");
    let report = lab.json(&format!("run -n 5 --slots 2 {options} suite"));
    assert_eq!(counts(&cells(&report)[6]), "requires");

    let cores = std::thread::available_parallelism().unwrap().get();
    let mut most_at_once = [0; 6];
    for run in lab.json("artifacts").as_array().unwrap() {
        let seen =
            text(&run["status"]).rsplit(' ').take(3).map(|it| it.parse::<usize>().unwrap()).collect_vec();
        let cell = run["cell"].as_u64().unwrap() as usize;
        let expected = [(cores, 0), (1, 0), (cores, cores), (cores, 0), (cores, 0), (9, 0)][cell];
        assert_eq!((seen[2], seen[1]), expected, "{}", conditions[cell]);
        most_at_once[cell] = most_at_once[cell].max(seen[0]);
        if cell == 1 && run["ordinal"] == 1 {
            assert_eq!(run["conditions"]["cpus"], 1);
            assert!(
                text(&lab.json(&format!("repro {} --print", text(&run["run"])))["command"])
                    .starts_with("taskset -c 0-0 ")
            );
        }
    }
    assert!(most_at_once[3] == 1 && most_at_once[4] > 2, "{most_at_once:?}");
    assert!([0, 1, 2, 5].iter().all(|&cell| most_at_once[cell] <= 2), "{most_at_once:?}");
}

#[test]
fn a_hunt_with_its_defaults_finds_the_bug_that_needs_one_processor() {
    let lab = Lab::new();
    let hunted = lab.jtfarm(&format!(
        "--json hunt --slots 2 --flags -XX:ActiveProcessorCount=2 {}",
        example("NestedTasks")
    ));
    let reproducer = &hunted.json()["reproducer"];
    assert!(hunted.code == 0 && hunted.stderr.contains("The budget is 2000 runs"), "{}", hunted.stderr);
    assert_eq!(reproducer["added"], json!(["-XX:ActiveProcessorCount=1"]));
    assert_eq!(
        (&reproducer["fresh"], &reproducer["control"]["failures"]),
        (&json!({"failures": 12, "trials": 12}), &json!(0))
    );
    assert!(String::from_utf8_lossy(&shell(&reproducer["command"]).stdout).contains("TimeoutException"));
}

#[test]
fn a_hunt_does_not_pass_off_what_a_candidate_causes_and_says_when_its_budget_ran_out() {
    let lab = Lab::new();
    lab.test("Fills", "@requires vm.gc != \"Serial\"", "System.out.println(new byte[40 << 20].length);");
    lab.write(
        "mine.toml",
        "[[candidates]]\nflags = '-XX:+UseSerialGC'\n[[candidates]]\nflags = ['-Xmx16m']\n",
    );
    let hunted = lab.jtfarm(
        "hunt --no-default-candidates --candidates mine.toml --try -XX:+NoSuchFlag --budget 12 suite",
    );
    assert_eq!(hunted.code, 3, "{}", hunted.stderr);
    for words in [
        "No reproducer",
        "Not reported",
        "OutOfMemoryError",
        "Not tried (2 cells)",
        "The budget ran out first",
    ] {
        assert!(hunted.stdout.contains(words), "{words}: {}", hunted.stdout);
    }
    assert_eq!(lab.json("report")["reproducer"], Value::Null);
}

#[test]
fn stress_flags_get_a_seed_that_the_command_repeats() {
    let lab = Lab::new();
    let body = r#"var flags = java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments();
        if (flags.contains("-XX:+StressGCM")) throw new AssertionError(flags.stream().filter(it -> it.startsWith("-XX:StressSeed")).findFirst().get());"#;
    lab.test("Stressed", "", body);
    let report = lab.json("hunt --no-default-candidates --try '-XX:+UnlockDiagnosticVMOptions -XX:+StressGCM' --match StressSeed suite");
    assert_eq!(report["reproducer"]["flags"], json!(["-XX:+UnlockDiagnosticVMOptions", "-XX:+StressGCM"]));
    let runs = lab.json("artifacts");
    let seeds = runs
        .as_array()
        .unwrap()
        .iter()
        .map(|run| text(&run["status"]).rsplit(' ').next().unwrap())
        .collect_vec();
    assert!(seeds.iter().unique().count() > 10, "{seeds:?}");
    let command = lab.json(&format!("repro --print {}", text(&runs[3]["run"])));
    assert!(text(&command["command"]).contains(&format!("{} ", seeds[3])), "{command}");
}

#[test]
fn minimizing_on_a_farm_goes_on_after_the_coordinator_is_killed() {
    let (remote, coordinator) = Remote::start("");
    let _worker = remote.worker("one", "");
    remote.lab.test("Both", "", &format!("turn(); {FAIL_IF_SET}"));
    let id = remote
        .jtfarm("minimize --detach --flags '-Dx=1 -Da=true -XX:+UnlockExperimentalVMOptions -Db=true' suite")
        .stdout;
    crate::lab::wait_until(|| remote.lab.notes("Both.turn").len() > 5);
    drop(coordinator);
    let _coordinator = remote.coordinator("");
    let watched = remote.jtfarm(&format!("--json watch {id}"));
    assert_eq!((watched.code, &watched.json()["reproducer"]["flags"]), (0, &json!(["-Da=true", "-Db=true"])));
}

#[test]
fn compare_tells_flags_and_trees_apart() {
    let lab = Lab::new();
    lab.test("dir/Both", "", FAIL_IF_SET);
    let worse = lab.jtfarm("--json compare --b-flags -Db=true -- -Da=true suite/dir/Both.java");
    let report = worse.json();
    assert_eq!(
        (worse.code, text(&report["verdict"]), &report["comparison"]["b"]["trials"]),
        (1, "b_fails_more", &json!(7))
    );
    assert!(report["totals"]["failed"].as_u64().unwrap() <= 16, "{report}");

    lab.write("fixed/TEST.ROOT", "");
    lab.write(
        "fixed/dir/Both.java",
        "/* @test */ public class Both { public static void main(String[] args) {} }",
    );
    let fixed =
        lab.jtfarm("compare --tolerance 5% --b-tests fixed --flags '-Da=true -Db=true' suite/dir/Both.java");
    assert!(
        fixed.code == 0
            && fixed.stdout.contains("A fails more than B.")
            && fixed.stdout.contains("could still happen in up to 86% of a test"),
        "{}{}",
        fixed.stdout,
        fixed.stderr
    );

    let clean = lab.jtfarm("compare --a-flags -Dx=1 -n 10 suite");
    assert!(
        clean.code == 3
            && clean.stdout.contains("neither has failed")
            && clean.stdout.contains("A: 0 of 10, below"),
        "{}",
        clean.stdout
    );
}

#[test]
fn compare_names_a_rare_regression_behind_a_test_that_got_better() {
    let lab = Lab::new();
    lab.test("Fixed", "", r#"if (!Boolean.getBoolean("b")) throw new AssertionError("old");"#);
    // The first failure in B comes well after the seven pairs that show that A fails more in total.
    lab.test("Rare", "", r#"if (Boolean.getBoolean("b") && turn() > 13) throw new AssertionError("new");"#);
    let short = lab.jtfarm("compare --slots 1 --b-flags -Db=true -n 10 suite");
    for words in
        ["A has more failures in total, but", "1 of 2 tests shown to be no worse", "The budget ran out first"]
    {
        assert!(short.code == 3 && short.stdout.contains(words), "{words}: {}", short.stdout);
    }
    assert!(short.stderr.contains("Clearing B takes at least 1792 runs"), "{}", short.stderr);

    let extended = lab.jtfarm("extend last -n 100");
    assert!(
        extended.code == 1 && extended.stdout.contains("B fails more than A in Rare.java."),
        "{}",
        extended.stdout
    );
    let report = lab.json("report");
    let worst = &report["comparison"]["tests"][0];
    assert_eq!((text(&worst["test"]), text(&worst["verdict"])), ("Rare.java", "b_fails_more"));
    assert_eq!(report["comparison"]["clearance"]["pooled"], "a_fails_more");
}

#[test]
fn an_arm_that_never_reaches_the_test_proves_no_fix_and_spends_no_budget() {
    let lab = Lab::new();
    lab.test("Bug", "", r#"throw new AssertionError("the bug");"#);
    lab.write("typo/TEST.ROOT", "");
    lab.write("typo/Bug.java", "/* @test */ public class Bug { oops }");
    for (arm, cause) in
        [("--b-tests typo", "before the test starts"), ("--b-flags -XX:+NoSuchFlag", "NoSuchFlag")]
    {
        let Finished { code, stdout, .. } =
            lab.jtfarm(&format!("compare {arm} --match 'the bug' suite/Bug.java"));
        assert!(code == 3 && stdout.contains("no test has run in both A and B"), "{stdout}");
        assert!(stdout.contains(cause) && !stdout.contains("budget ran out"), "{stdout}");
    }
}

#[test]
fn one_run_that_misses_the_test_does_not_stop_its_cell() {
    let lab = Lab::new();
    let body = r#"int turn = turn();
        if (turn == 6) {
            System.out.println("Error occurred during initialization of VM\nCould not reserve enough space for object heap");
            Runtime.getRuntime().halt(1);
        }
        throw new Error(turn < 10 ? "other" : "boom");"#;
    lab.test("Mixed", "", body);
    let report = lab.json("run --slots 1 --until-below 10% --match boom suite");
    assert!(
        report["signatures"].as_array().unwrap().iter().any(|it| it["kind"] == "vm_start_up"),
        "{report}"
    );
    assert_eq!(cells(&report)[0]["settled"], "above", "{report}");
}

#[test]
fn a_question_takes_the_signatures_of_one_rule_for_one_failure() {
    let lab = Lab::new();
    let body =
        r#"if (Boolean.getBoolean("b")) throw new Error("port clash"); throw new Exception("port clash");"#;
    lab.test("Clashes", "", body);
    lab.jtfarm("rules add --bug JDK-1 --pattern 'port clash'");
    let report = lab.json("compare --tolerance 30% --b-flags -Db=true suite");
    assert_eq!(report["signatures"][0]["merged"].as_array().unwrap().len(), 1);
    assert_eq!(
        (text(&report["verdict"]), text(&report["comparison"]["signatures"][0]["signature"])),
        ("no_difference", "JDK-1")
    );
}

#[test]
fn bisect_finds_the_first_bad_build() {
    let lab = Lab::new();
    (1..=5).for_each(|build| copy_jdk(&lab.path(&format!("b{build}"))));
    lab.test(
        "Regressed",
        "",
        r#"if (System.getProperty("test.jdk").matches(".*b[45]")) throw new AssertionError("new");"#,
    );
    let builds = (1..=5).map(|build| format!("--jdk n{build}=b{build}")).join(" ");
    let found = lab.jtfarm(&format!("--json bisect --rate 90% {builds} suite"));
    let report = found.json();
    assert_eq!((found.code, text(&report["first_bad"])), (0, "n4"));
    let confirmed = "Confirmed with 95% confidence on fresh runs: n3 failed 0 of";
    assert!(lab.jtfarm("report").stdout.contains(confirmed), "{report}");

    let alike = lab.jtfarm("bisect --rate 5% --jdk n4=b4 --jdk n5=b5 suite");
    assert!(alike.code == 3 && alike.stdout.contains("There is no first bad build"), "{}", alike.stdout);
    assert!(alike.stderr.contains("240 runs at a rate of 5.0%, of which 83% confirm it"), "{}", alike.stderr);

    let clean = lab.jtfarm("bisect --jdk n1=b1 --jdk n2=b2 --budget 10 suite");
    for words in ["No build has failed.", "The newest that has run, n2: 0 of", "The budget ran out first"] {
        assert!(clean.code == 3 && clean.stdout.contains(words), "{words}: {}", clean.stdout);
    }
}

#[test]
fn until_below_settles_each_cell_and_the_report_says_what_failures_go_with() {
    let lab = Lab::new();
    lab.test("Both", "", FAIL_IF_SET);
    let report = lab.json("run --until-below 20% --axis a= --axis a=-Da=true --flags -Db=true suite");
    assert_eq!(cells(&report).iter().map(|cell| text(&cell["settled"])).collect_vec(), ["below", "above"]);
    assert_eq!(cells(&report)[0]["passed"], 17);
    assert!(text(&report["findings"][0]["claim"]).contains("with -Da=true"), "{report}");
    lab.write("suite/SkippedException.java", SKIPPED_EXCEPTION);
    lab.test(
        "Skips",
        "@compile SkippedException.java\n@run main Skips",
        "if (turn() % 3 > 0) throw new jtreg.SkippedException();",
    );
    let short = lab.jtfarm("run --until-below 1% -n 6 suite");
    assert!(short.code == 3 && short.stdout.contains("2 undecided"), "{}", short.stdout);
}

#[test]
fn a_question_that_cannot_be_asked_is_refused_with_the_cause() {
    let lab = Lab::new();
    lab.test("One", "", "");
    lab.test("Two", "", "");
    lab.write("typo.toml", "[[candidates]]\nflag = '-Xint'\n");
    for (line, cause) in [
        ("compare suite", "say how A and B differ"),
        ("compare --a-flags -Xint --margin 1 suite", "a margin is"),
        ("compare --a-flags -Xint --tolerance 0.000001% suite", "a tolerance is"),
        ("compare --b-tests notes suite/One.java", "there is no `suite/One.java` in"),
        ("minimize suite/One.java", "flags to shrink"),
        ("minimize --flags -Xint suite", "one test"),
        ("bisect suite/One.java", "2 to 1000 builds"),
        ("hunt --max-failures 1 suite", "--budget"),
        ("hunt --candidates typo.toml suite", "did you mean `flags`?"),
        ("run --until-below 1 suite", "write it as 1%"),
        ("run --condition cpu=1 suite", "is no condition"),
    ] {
        let refused = lab.jtfarm(line);
        assert!(refused.code == 2 && refused.stderr.contains(cause), "{line}: {}", refused.stderr);
    }
}
