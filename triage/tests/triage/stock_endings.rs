use jtfarm_model::FailureKind::*;

use crate::sample::*;

const MAIN: &str = "Shop.main(Shop.java:40)";

/// A test that printed `earlier` and then threw with `message`.
pub fn gave_up(earlier: &str, message: &str) -> Sample {
    let sample = threw_at(&format!("java.lang.RuntimeException: {message}"), &[MAIN]);
    let stderr = format!("{earlier}{}", sample.stderr);
    sample.stderr(&stderr)
}

pub fn jammed() -> String {
    trace("java.lang.IllegalStateException: the till is jammed", &["Shop.ring(Shop.java:7)", MAIN])
}

pub fn exec_driver(flags: &str, code: i32) -> Sample {
    let message =
        format!("java.lang.AssertionError: [/jdk/bin/java, {flags}, shop.Till] exit code is {code}");
    threw_at(&message, &["ExecDriver.main(ExecDriver.java:137)"])
}

#[test]
fn a_summary_gives_way_to_the_trace_before_it() {
    for message in
        ["Some tests failed", "Test failed.", "TEST FAILED", "3 of 17 tests failed, see log", "Shop failed!"]
    {
        gave_up(&jammed(), message).is(Exception, "IllegalStateException: the till is jammed in Shop.ring");
    }
    let sample = gave_up(&jammed(), "Some tests failed");
    assert_ne!(sample.id(), sample.with("jammed", "empty").id());
    assert_eq!(sample.id(), gave_up(&jammed().repeat(3), "Some tests failed").id());
    assert_eq!(sample.id(), gave_up("", "Some tests failed").stdout(&jammed()).id());
    assert!(!sample.groups_across_tests());
    gave_up(&jammed(), "The refund failed").is(Exception, "RuntimeException: The refund failed in Shop.main");
    gave_up("", "Test failed").is(Exception, "RuntimeException: Test failed in Shop.main");
}

#[test]
fn a_trace_that_the_test_always_prints_hides_nothing() {
    let noise = trace("java.io.IOException: closed", &["Shop.close(Shop.java:3)", MAIN]);
    let announced = gave_up(&format!("Caught expected exception:\n{noise}{}", jammed()), "Test failed");
    assert_eq!(announced.id(), gave_up(&jammed(), "Test failed").id());
    let silent = gave_up(&format!("{noise}{}", jammed()), "Test failed");
    assert_ne!(silent.id(), silent.with("jammed", "empty").id());
    let only_noise = gave_up(&noise, "Test failed");
    assert_ne!(only_noise.id(), only_noise.with("Shop.java:40", "Shop.java:50").id());
}

#[test]
fn a_dumped_stack_is_told_by_its_line() {
    let frames = [
        "java.base/java.lang.Thread.dumpStack(Thread.java:1)",
        "Shop.fail(Shop.java:2)",
        "Shop.ring(Shop.java:7)",
    ];
    let dumped = format!("pears not equal to plums\n{}", trace("java.lang.Exception: Stack trace", &frames));
    let sample = gave_up(&dumped, "Some tests failed");
    sample.is(Exception, "A check failed in Shop.ring");
    assert!(sample.diagnosis().signature.lines.starts_with("pears not equal"));
    assert_eq!(sample.id(), sample.with("pears", "figs").id());
    assert_ne!(sample.id(), sample.with("Shop.java:7", "Shop.java:8").id());
}

#[test]
fn a_stack_without_a_heading_is_told_by_the_line_above_it() {
    let output = "attach failed, trying again\n[812ms] stopped at line 14\n\
                  \tat java.base/java.lang.Thread.getStackTrace(Thread.java:1)\n\tat Shop.ring(Shop.java:7)\n";
    let sample = gave_up(output, "Shop: failed");
    sample.is(Exception, "stopped at line <n>");
    assert_eq!(sample.id(), sample.with("[812ms] ", "").id());
    assert_ne!(sample.id(), sample.with("stopped at", "ran past").id());
}

#[test]
fn without_a_trace_the_first_line_that_tells_of_a_failure_is_the_reason() {
    let output = "Testing error handling\nfailed = 1\nFAILED: 12 coins are missing\nFAILED: so is the till\n";
    for sample in [gave_up("", "Test failed"), exited(1), exited(97)] {
        let title = sample.stdout(output).diagnosis().signature.title;
        assert_eq!(title, "FAILED: <n> coins are missing");
    }
    exited(137).stdout(output).is(BareExit, "Exit code 137 (SIGKILL)");
    exited(0).stdout(output).is(BareExit, "Exit code 0");
}

#[test]
fn a_complaint_of_vm_testbase_is_one_cause_however_the_test_ends() {
    let log = "[9:5:1.7] # ERROR: TEST FAILED\n[9:5:1.8] # ERROR: no event in 300 ms\n[9:5:2.0] # ERROR: so no thread\n";
    let exit = ended("Failed. Execution failed: Execution failed").stdout(log);
    exit.is(BareExit, "no event in <n> ms");
    assert_eq!(exit.id(), gave_up("", "Test failed").stdout(log).id());
    assert_eq!(exit.id(), exec_driver("-Xint", 97).stdout(log).id());
    assert_eq!(exit.id(), exit.with("so no thread", "so no frame").id());
    assert_ne!(exit.id(), exit.with("no event", "no reply").id());

    let thrown: String =
        format!("Unexpected exception:\n{}", jammed()).lines().map(|it| format!("# ERROR: {it}\n")).collect();
    exited(97).stdout(&thrown).is(Exception, "IllegalStateException: the till is jammed in Shop.ring");
}

#[test]
fn exec_driver_is_told_by_its_childs_code_and_not_by_the_flags() {
    let killed = exec_driver("-Xmixed, -ea", 137);
    killed.is(BareExit, "Child process: exit code 137 (SIGKILL)");
    assert_eq!(killed.id(), exec_driver(&"-XX:+UseZGC, ".repeat(200), 137).id());
    assert_ne!(killed.id(), exec_driver("-Xmixed, -ea", 97).id());
    let threw = exec_driver("-ea", 1).stdout(&format!("Exception in thread \"main\" {}", jammed()));
    threw.is(Exception, "IllegalStateException: the till is jammed in Shop.ring");
}

#[test]
fn a_child_that_could_not_load_its_main_class_says_which() {
    let output = "Error: Could not find or load main class shop.Till\n\
                  Caused by: java.lang.ClassNotFoundException: shop.Till\n";
    let sample = checked("Expected to get exit value of [0]", output, 1);
    sample.is(OutputAnalyzer, "Child JVM did not start: Could not find or load main class shop.Till");
    assert_eq!(sample.id(), exec_driver("-ea", 1).stdout(output).id());
    assert_eq!(sample.id(), exited(1).action("shell").stderr(output).id());
    assert_ne!(sample.id(), sample.with("Till", "Safe").id());
    assert_ne!(
        sample.id(),
        sample.with("ClassNotFoundException: shop.Till", "NoClassDefFoundError: shop/Coin").id()
    );
    assert!(
        !checked("'Error: gone' missing from stdout", output, 1)
            .diagnosis()
            .signature
            .title
            .contains("start")
    );
}
