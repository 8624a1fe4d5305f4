use jtfarm_jtreg::jtr::Jtr;
use jtfarm_model::FailureKind::*;
use jtfarm_triage::{diagnose_result, host_fault, recording_fault};

use crate::sample::*;

const REFUSAL: &str = "Unrecognized VM option 'Frob'\nDid you mean 'Frab'?\n\
                       Error: Could not create the Java Virtual Machine.\nError: A fatal exception has occurred.\n";

#[test]
fn a_timeout_is_where_the_tests_thread_waits() {
    let run = ended(TIMED_OUT).messages(THREADS);
    assert!(
        !run.is(Timeout, "Timeout of main, waiting in Shop.count at CountDownLatch.await")
            .groups_across_tests()
    );
    assert_eq!(run.id(), run.with("MainThread", "AgentVMThread").with("Unsafe.park", "Unsafe.doze").id());
    assert_ne!(run.id(), run.with("Shop.ring", "Shop.refund").id());
    assert_ne!(run.id(), run.clone().action("driver").id());
    ended(TIMED_OUT).is(Timeout, "Timeout of main, with no stack of the test's thread");
}

#[test]
fn a_hang_is_one_cause_in_whichever_file_its_stack_is() {
    let jtr = format!(
        "#Test Results (version 2)\ntest=Shop.java\n#section:main\nresult: {TIMED_OUT}\n\ntest result: {TIMED_OUT}\n"
    );
    let title = |file: &str| diagnose_result(&Jtr::parse(&jtr).unwrap(), &[file.to_owned()]).1.title;
    let expected = "Timeout of main, waiting in Shop.count at CountDownLatch.await";
    let escaped = THREADS.replace('"', "&quot").replace('<', "&lt;").replace('>', "&gt;");
    assert_eq!(title(&format!("<html>\n<pre>\n{escaped}\n</pre>")), expected);
    let json = r#"{
          {
            "name": "AgentVMThread",
            "state": "WAITING",
            "stack": [
              "java.base\/java.lang.VirtualThread.park(VirtualThread.java:763)",
              "java.base\/java.util.concurrent.CountDownLatch.await(CountDownLatch.java:230)",
              "Shop.count(Shop.java:40)",
              "Shop.ring(Shop.java:30)"
            ]"#;
    assert_eq!(title(json), expected);
    assert_eq!(title(&json.replace(r#""state": "WAITING","#, "")), expected);
    assert_eq!(title(&json.replace("WAITING", "RUNNABLE")), "Timeout of main, still running in Shop.count");
    assert_eq!(title("<html>"), "Timeout of main, with no stack of the test's thread");
}

#[test]
fn a_busy_thread_is_one_cause_wherever_it_is_caught() {
    let run = ended(TIMED_OUT).messages(THREADS).with("WAITING (parking)", "RUNNABLE");
    run.is(Timeout, "Timeout of main, still running in Shop.ring");
    assert_eq!(run.id(), run.with("Shop.count", "Shop.add").with("CountDownLatch.await", "Other.call").id());
    assert_ne!(run.id(), run.with("Shop.ring", "Shop.refund").id());
}

#[test]
fn a_rejected_option_is_one_cause_in_tests_and_probes() {
    let run = exited(1).stderr(REFUSAL);
    run.is(VmStartUp, "Unrecognized VM option 'Frob'");
    assert_eq!(run.id(), Sample::default().action("probe").stderr(REFUSAL).id());
    assert_ne!(run.id(), run.with("Frob", "Frib").id());
    // The test ran on after this refusal, so it was a child's.
    run.stderr(&format!("{REFUSAL}{}", "the test goes on\n".repeat(6))).is(BareExit, "Exit code 1");
}

#[test]
fn a_compile_error_is_the_first_one() {
    let output = "/a/Till.java:3: error: cannot find symbol\n  jam();\n  ^\n  symbol:   method jam()\n\
                  /a/Shop.java:9: error: later\n2 errors\n";
    let run = ended("Failed. Compilation failed: Compilation failed").action("compile").stdout(output);
    assert!(run.is(CompileError, "Till.java: cannot find symbol: method jam()").groups_across_tests());
    assert_eq!(
        run.id(),
        run.clone()
            .stdout("")
            .stderr(output)
            .with("/a/Till.java:3", "/b/Till.java:4")
            .with("later", "x")
            .id()
    );
    assert_ne!(run.id(), run.with("jam", "open").id());
}

#[test]
fn an_agent_error_drops_the_agents_number() {
    let run =
        ended("Error. Agent error: java.lang.Exception: Agent 3 is gone; check console log for details");
    assert!(!run.is(AgentError, "Agent error: java.lang.Exception: Agent <n> is gone").groups_across_tests());
    assert_eq!(run.id(), run.with("Agent 3", "Agent 12").id());
}

#[test]
fn a_bare_exit_is_a_crash_only_by_a_fatal_signal() {
    let crashed: Vec<_> = (0..256).filter(|&code| exited(code).crashed()).collect();
    assert_eq!(crashed, [132, 134, 135, 139]);
    assert!(!exited(137).is(BareExit, "Exit code 137 (SIGKILL)").groups_across_tests());
    assert_ne!(exited(1).id(), exited(2).id());
}

#[test]
fn faults_of_hosts_and_recordings_group_by_their_words() {
    let host = host_fault("cannot reach build7/10.0.0.1:80", "one");
    assert_eq!((host.kind, &host.id), (HostFault, &host_fault("cannot reach other/10.0.0.2:81", "two").id));
    assert_ne!(host.id, host_fault("disk full", "one").id);

    let recording = recording_fault("absent entry in pool jdk.types.Method", "id 7");
    assert_eq!((recording.kind, recording.title.as_str()), (Jfr, "absent entry in pool jdk.types.Method"));
    assert_ne!(recording.id, recording_fault("absent entry in pool jdk.types.Symbol", "id 7").id);
}
