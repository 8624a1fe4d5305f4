//! The words of `make test`, and pasted jtreg lines.

use itertools::Itertools;
use serde_json::Value;

use crate::lab::*;

const MAKEFILE: &str = "JTREG_AUTO_TIMEOUT_FACTOR := 4\nJTREG_AUTO_TIMEOUT_FACTOR := 10\nProblemList-Xcomp.txt\n\
                        -Dtest.boot.jdk=\n-e:TEST_IMAGE_DIR=\n";

/// Two suites, and two configured builds of the machine's JDK.
fn source_tree() -> Lab {
    let lab = Lab::new();
    lab.write("make/RunTests.gmk", MAKEFILE);
    for (suite, groups) in
        [("hotspot/jtreg", "tier1=gc\nempty=\n"), ("jdk", "tier1=jdk/jfr\njdk_lang=java\nempty=java")]
    {
        lab.write(&format!("test/{suite}/TEST.ROOT"), "groups=TEST.groups\nkeys=slow\n");
        lab.write(&format!("test/{suite}/TEST.groups"), groups);
    }
    for test in ["hotspot/jtreg/gc/G", "jdk/jdk/jfr/event/E", "jdk/java/lang/A", "jdk/java/lang/B"] {
        lab.write(&format!("test/{test}.java"), "/* @test */");
    }
    lab.write("test/jdk/java/lang/Helper.java", "");
    lab.write("test/jdk/ProblemList-Xcomp.txt", "java/lang/A.java 1 generic-all");
    lab.write("test/jdk/ProblemList-Virtual.txt", "java/lang/B.java 2 generic-all");
    for level in ["release", "fastdebug"] {
        let (build, top, boot) = (format!("build/linux-{level}"), lab.path(""), lab.path("notes"));
        let spec =
            format!("TOPDIR := {}\nDEBUG_LEVEL := {level}\nBOOT_JDK := {}\n", top.display(), boot.display());
        lab.write(&format!("{build}/spec.gmk"), &format!("{spec}export LC_ALL := POSIX\n"));
        lab.write(&format!("{build}/images/test/jtreg_test_thread_factory/jtregTestThreadFactory.jar"), "");
        std::os::unix::fs::symlink(jdk(), lab.path(&format!("{build}/images/jdk"))).unwrap();
    }
    lab
}

/// The classes of the cells that would run.
fn runnable(plan: &Value) -> String {
    let tests = cells(plan).iter().filter(|cell| cell["not_run"].is_null()).map(|cell| text(&cell["test"]));
    tests.map(|test| test.rsplit('/').next().unwrap().replace(".java", "")).sorted().join(" ")
}

#[test]
fn selections_are_those_of_make() {
    let lab = source_tree();
    for (words, expected) in [
        ("tier1", "E G"),
        ("TEST=:tier1", "E G"),
        ("make test-tier1", "E G"),
        ("make test-only 'TEST=hotspot:tier1 jdk_lang'", "A B G"),
        ("jtreg:test/hotspot:tier1", "G"),
        ("empty", "A B"),
        ("hotspot/gc", "G"),
        ("gc/G.java", "G"),
        ("jfr/event/", "E"),
        ("'TEST=java/lang/*.java'", "A B"),
        ("'java/lang/A.java?junit-select:class:A'", "A?junit-select:class:A"),
    ] {
        assert_eq!(runnable(&lab.json(&format!("run --dry-run CONF=release {words}"))), expected, "{words}");
    }
    for (words, complaint) in [
        ("tier1", "several configurations: linux-fastdebug, linux-release"),
        ("tier1 CONF=slow", "no configuration matches CONF=slow"),
        ("tier1 CONF_NAME=release", "no configuration matches CONF_NAME=release"),
        ("teir1", "did you mean `tier1`?"),
        ("TEST=gtest:Log", "TEST=gtest/GTestWrapper.java '-e:GTEST_FILTER=Log*'"),
        ("micro:java.lang", "use make"),
        ("make images", "run `make images` first"),
        ("tier1 JTREG=TIMEOUT_FACTER=2", "did you mean `TIMEOUT_FACTOR`?"),
        ("tier1 JTREG=ASSERT=yes", "it needs true or false"),
        ("tier1 'JTREG=RETRY_COUNT=1;REPEAT_COUNT=1'", "cannot go together"),
        ("tier1 TEST_OPTS=JCOV=true", "make jcov-test"),
        ("tier1 CONF=release JTREG=EXTRA_PROBLEM_LISTS=Gone.txt", "there is no such file"),
        ("tier1 CONF=release JTREG=AOT_JDK=onestep", "run `make test-image`"),
        ("test/jdk -testThreadFactory:Virtual", "run `make test-image`"),
    ] {
        let refused = lab.jtfarm(&format!("run --dry-run {words}"));
        assert!(refused.code == 2 && refused.stderr.contains(complaint), "{words}: {}", refused.stderr);
    }
}

#[test]
fn variables_choose_the_build_and_the_options() {
    let lab = source_tree();
    let plan = |words: &str, environment: &[(&str, &str)]| {
        let mut command = lab.command(&format!("--json {words} --dry-run"));
        Finished::from(command.envs(environment.iter().copied()).output().unwrap()).json()
    };
    let builds = |plan: Value| {
        cells(&plan).iter().map(|cell| format!("{} {}", text(&cell["jdk"]), text(&cell["mode"]))).join(", ")
    };
    assert_eq!(builds(plan("run gc CONF='!release'", &[])), "fastdebug agentvm");
    assert_eq!(builds(plan("run gc SPEC=build/linux-release/spec.gmk", &[("CONF", "x")])), "release agentvm");
    assert_eq!(builds(plan("bisect gc CONF=", &[])), "fastdebug agentvm, release agentvm");
    assert_eq!(builds(plan("run", &[("CONF", "fast"), ("TEST", "gc")])), "fastdebug agentvm");
    assert_eq!(builds(plan("run gc CONF=fast --preset none", &[])), "fastdebug othervm");
    let elsewhere = tempfile::tempdir().unwrap();
    let line =
        format!("--json run --dry-run tier1 SPEC={}", lab.path("build/linux-release/spec.gmk").display());
    assert_eq!(
        runnable(&Finished::from(lab.command(&line).current_dir(&elsewhere).output().unwrap()).json()),
        "E G"
    );
    // jtreg's own words mean what they do outside a source tree.
    assert!(builds(plan("run jtreg test/hotspot/jtreg/gc", &[("CONF", "fast")])).ends_with("othervm"));
    assert!(builds(plan("run test/hotspot/jtreg/gc", &[("JTREG", "/opt/jtreg")])).ends_with("othervm"));

    let keywords = "JTREG='REPEAT_COUNT=5;JAVA_OPTIONS=-Xcomp%20-Xmx2g;ASSERT=false'";
    let repeated =
        plan(&format!("run jdk_lang CONF=fast {keywords} TEST_JOBS=3"), &[("TEST_VM_OPTS", "-Da=b")]);
    let arguments = repeated["jtreg_arguments"][0].as_array().unwrap().iter().skip(1).map(text).join(" ");
    assert_eq!(
        arguments.replace(lab.path("").to_str().unwrap(), ""),
        "-agentvm -timeoutFactor:10 -automatic -ignore:quiet -e:JIB_DATA_DIR \
         -e:TEST_IMAGE_DIR=build/linux-fastdebug/images/test -exclude:test/jdk/ProblemList-Xcomp.txt \
         -vmoption:-XX:MaxRAMPercentage=8.33333 -vmoption:-Dtest.boot.jdk=notes -vmoption:-Da=b \
         -javaoption:-Xcomp -javaoption:-Xmx2g"
    );
    assert_eq!((runnable(&repeated).as_str(), &repeated["slots"]), ("B", &3.into()));
    assert_eq!([&repeated["stop"]["runs"], &repeated["stop"]["max_failures"]], [5, 1]);
    assert_eq!(runnable(&plan("run jdk_lang CONF=fast JTREG=TEST_THREAD_FACTORY=Virtual", &[])), "A");
    assert_eq!(
        runnable(&plan(&format!("run jdk_lang CONF=fast {keywords} JTREG_RUN_PROBLEM_LISTS=true"), &[])),
        "A"
    );
    for question in ["hunt", "minimize --flags=-Xint", "compare --b-flags=-Xint"] {
        let asked = plan(&format!("{question} TEST=java/lang/B.java CONF=fast {keywords}"), &[]);
        assert_eq!((&asked["stop"]["runs"], &asked["cells"][0]["mode"]), (&5.into(), &"agentvm".into()));
    }
}

#[test]
fn a_retry_keeps_its_failure_and_status_picks_by_the_last_result() {
    let lab = source_tree();
    lab.write("suite/TEST.ROOT", "defaultExecMode=agentvm\n");
    lab.test("Flaky", "", "if (turn() == 0) throw new Error();");
    lab.test("Broken", "", "throw new Error();");
    lab.test("Sound", "", r#"if (!System.getenv("LC_ALL").equals("POSIX")) throw new Error();"#);
    let retried = lab.jtfarm("run suite CONF=release JTREG='RETRY_COUNT=2;TEST_MODE=othervm'");
    assert!(
        retried.code == 1 && retried.stdout.contains("Flaky.java passed after 1 failure"),
        "{}",
        retried.stdout
    );
    let report = lab.json("report");
    let tally = |test| ["passed", "failed"].map(|count| cell(&report, test)[count].as_u64().unwrap());
    assert_eq!(["Broken", "Flaky", "Sound"].map(tally), [[0, 3], [1, 1], [1, 0]]);

    lab.test("New", "", "");
    let picked = |status: &str| lab.json(&format!("run --dry-run jtreg -status:{status} suite"));
    assert_eq!(
        ["fail", "pass", "notRun,error"].map(|it| runnable(&picked(it))),
        ["Broken", "Flaky Sound", "New"]
    );
    assert_eq!(picked("fail")["cells"][0]["mode"], "agentvm");

    std::fs::remove_file(lab.path("notes/Flaky.turn.0")).unwrap();
    assert_eq!(lab.jtfarm("run --retries 1 -othervm suite/Flaky.java").code, 0);
    assert_eq!(lab.json("report")["cells"][0]["failed"], 1);
    assert_eq!(runnable(&picked("fail")), "Broken");

    lab.jtfarm("report --work-dir work");
    assert_eq!(runnable(&picked("notRun -w:work")), "Broken New Sound");
}

#[test]
fn a_hunt_leaves_out_a_test_that_is_listed_for_a_flag_that_it_adds() {
    let lab = source_tree();
    lab.write(
        "test/jdk/java/lang/A.java",
        "/* @test */ public class A { public static void main(String[] a) {} }",
    );
    let report = lab
        .json("hunt TEST=java/lang/A.java CONF=release -othervm --no-default-candidates --try=-Xcomp -n 2");
    let tried = cells(&report).iter().find(|cell| cell["axes"]["tried"] == "-Xcomp").unwrap();
    assert_eq!(tried["not_run"]["detail"], "listed in ProblemList-Xcomp.txt 1");
}
