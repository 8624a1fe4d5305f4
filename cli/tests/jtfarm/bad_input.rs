//! Each mistake gets one message that names its cause and its mend, and starts nothing.

use crate::lab::{Lab, copy_jdk, counts, jdk, text};

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    lab.write("suite/Helper.java", "class Helper {}");
    lab.write("loose/Loose.java", "/* @test */");
    let file = |name: &str, text: &str| {
        lab.write(&format!("{name}.toml"), &format!("tests = [\"suite\"]\n{text}\n"))
    };
    file("key", "max_failures = 1");
    file("unit", "duration = 10");
    file("late", "[axes]\ngc = [\"\"]\nruns = 3");
    file("exclude", "axes.gc = [\"-XX:+UseZGC\"]\nexclude = [{ gc = \"-XX:+UseZgc\" }]");
    let axes: String = (0..14).map(|axis| format!("--axis a{axis}=-Da --axis a{axis}=-Db ")).collect();
    let cases = [
        ("suite/Plian.java", "did you mean `Plain.java`?"),
        ("suite/Helper.java", "has no tests"),
        ("suite/Plain.java#id1", "has no test `#id1`; it has: Plain.java"),
        ("suite:tier1", "has no group `tier1`"),
        ("loose/Loose.java", "put a TEST.ROOT file"),
        ("-ea", "no test is named"),
        ("--jdk /nowhere suite", "/nowhere is not a JDK"),
        ("--build suite suite", "it has no spec.gmk"),
        ("--jtreg suite suite", "there is no jtreg.jar there"),
        ("--platform x86_32 suite", "no build is for x86_32"),
        ("--flgas -Xint suite", "did you mean `--flags`?"),
        ("-- -timeoutFacter:2 suite", "did you mean `-timeoutFactor`?"),
        ("--flags 'Xint' suite", "is no JVM flag"),
        ("--flags '\"-Da' suite", "has a quote that is not closed"),
        ("--axis -Xint suite", "write it as --axis NAME='FLAGS'"),
        ("-k:slwo suite", "does not list the keyword `slwo`; did you mean `slow`?"),
        ("--duration 0s suite", "must be above zero"),
        ("--jfr -agentvm suite", "use -othervm"),
        ("--jfr=mine.jfc suite", "there is no file `mine.jfc`"),
        ("--coordinator farm.invalid suite", "pipe a join string into `jtfarm login`"),
        ("-f key.toml", "line 2: there is no key `max_failures`; did you mean `max-failures`?"),
        ("-f unit.toml", "a time needs a unit"),
        ("-f late.toml", "must stand above that heading"),
        ("-f exclude.toml", "which no cell has; did you mean `-XX:+UseZGC`?"),
        (&format!("{axes} suite"), "16384 combinations of build, suite and flags and the limit is 10000"),
    ];
    for (arguments, message) in cases {
        let finished = lab.jtfarm(&format!("run {arguments}"));
        assert!(finished.stderr.contains(message), "{arguments}: {}", finished.stderr);
        assert_eq!(
            (finished.code, finished.stderr.lines().count(), finished.stdout.as_str()),
            (2, 1, ""),
            "{arguments}"
        );
    }
    assert!(!lab.path("data").exists());
}

#[test]
fn a_jdk_without_a_release_file_has_a_version_and_keeps_its_name() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    copy_jdk(&lab.path("nameless"));
    std::fs::remove_file(lab.path("nameless/release")).unwrap();
    lab.jtfarm("run --jdk nameless -- -k:slow suite");
    let banner = std::process::Command::new(jdk().join("bin/java")).arg("-version").output().unwrap().stderr;
    let banner = String::from_utf8(banner).unwrap();
    let version = banner.split_once("(build ").unwrap().1.split_once(')').unwrap().0;
    let report = lab.jtfarm("report --format markdown").stdout;
    assert!(report.contains(&format!("- JDK `nameless`: `{version}, ")), "{report}");
}

#[test]
fn triage_knows_a_file_by_its_content_and_skips_none_that_is_named() {
    let lab = Lab::new();
    let log = include_str!("../../../triage/tests/fixtures/assert.txt");
    let banner: String = log.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
    let result = |output: &str, status: &str| {
        format!(
            "#Test Results (version 2)\ntest=A.java\n#section:main\n----------System.out:(1/{})----------\n\
             {output}result: {status}\n\ntest result: {status}\n",
            output.len()
        )
    };
    lab.write("Ok.jtr", &result("", "Passed. Execution successful"));
    lab.write("Ok/hs_err_pid4242.log", log);
    lab.write("renamed.txt", &result(&banner, "Failed. Unexpected exit from test [exit code: 134]"));
    lab.write("logs/crash.log", log);
    lab.write("logs/output.log", &banner);
    lab.write("plain.txt", "nothing of note");
    for (paths, code, results, failures) in [
        ("Ok.jtr", 0, 1, 0),
        ("Ok.jtr logs/crash.log", 1, 1, 1),
        ("Ok.jtr Ok/hs_err_pid4242.log", 1, 1, 1),
        ("Ok.jtr renamed.txt", 1, 2, 1),
        ("renamed.txt logs/crash.log", 1, 1, 1),
        ("logs", 1, 0, 1),
        ("Ok.jtr plain.txt", 3, 1, 0),
    ] {
        let finished = lab.jtfarm(&format!("triage --json {paths}"));
        let found = finished.json();
        let counts = found["signatures"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap());
        assert_eq!(
            (finished.code, &found["results"], counts.sum::<u64>()),
            (code, &results.into(), failures),
            "{paths}"
        );
        assert_eq!(found["unreadable"].to_string().contains("plain.txt"), code == 3, "{paths}");
    }
}

#[test]
fn an_agent_that_crashes_without_a_log_has_crashed() {
    let lab = Lab::new();
    lab.test("Crashes", "", "crash();");
    let report =
        lab.json("run --flags '-XX:+ErrorFileToStdout -XX:-CreateCoredumpOnCrash' -- -agentvm suite");
    assert_eq!(counts(&report["cells"][0]), "1 crashed");
    assert!(text(&report["signatures"][0]["title"]).starts_with("SIGSEGV in "), "{report}");
}
