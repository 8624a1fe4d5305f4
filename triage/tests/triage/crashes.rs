use jtfarm_model::FailureKind::*;

use crate::sample::*;

const HARNESS: &str = "com.sun.javatest.regtest.agent.MainWrapper";
const ASSERT_TITLE: &str =
    "assert(is_open(page)) failed: page <n> of Widget is shut (ledger.cpp, Ledger::post)";

fn crash(log: &str) -> Sample {
    exited(134).stdout(&banner(log)).log(log)
}

fn childs_log() -> String {
    ASSERT.replace(HARNESS, "Child")
}

#[test]
fn an_assert_is_its_file_expression_and_function() {
    let run = crash(ASSERT);
    assert!(run.is(VmError, ASSERT_TITLE).crashed() && run.groups_across_tests());
    assert_eq!(
        run.id(),
        run.with(":178", ":190").with("Widget", "Gadget").with("unsigned long", "unsigned int").id()
    );
    assert_eq!(run.id(), Sample::default().log(ASSERT).id());
    assert_ne!(run.id(), run.with("Ledger::post", "Ledger::erase").id());
    assert_ne!(run.id(), run.with("is_open", "is_full").id());
    assert_ne!(run.id(), run.with("ledger.cpp", "diary.cpp").id());
}

#[test]
fn an_assert_of_false_is_told_by_its_message() {
    let run = crash(ASSERT).with("is_open(page)", "false");
    assert_ne!(run.id(), run.with("is shut", "is torn").id());
}

#[test]
fn a_signal_groups_across_tests_only_with_a_symbol() {
    let bare = crash(SIGNAL);
    assert!(!bare.is(Signal, "SIGSEGV in C unknown code, under Shop.ring").groups_across_tests());
    assert_ne!(bare.id(), bare.with("Shop.ring", "Shop.refund").id());

    let compiled =
        bare.with("C  0x0000000000000000", "J 77 c2 a.Till.open()V (9 bytes) @ 0x00007f01 [0x00007f00+0x1]");
    assert!(compiled.is(Signal, "SIGSEGV in J a.Till.open").groups_across_tests());
    assert_eq!(compiled.id(), compiled.with("J 77 c2", "J 1234% c1").with("Shop.ring", "Shop.refund").id());
    assert_ne!(compiled.id(), compiled.with("SIGSEGV", "SIGBUS").id());
}

#[test]
fn a_crash_in_the_c_library_belongs_to_its_caller() {
    let run = crash(SIGNAL).with("C  0x0000000000000000", "C  [libc.so.6+0x1a]  __memmove_avx_unaligned+0x2");
    run.is(Signal, "SIGSEGV in C memmove, under Shop.ring");
    assert_eq!(run.id(), run.with("avx_unaligned", "sse2").id());
    assert_ne!(run.id(), run.with("Shop.ring", "Shop.refund").id());
}

#[test]
fn native_memory_is_told_by_allocator_and_purpose() {
    let run = exited(1).stdout(NATIVE_MEMORY);
    assert!(
        run.is(NativeOutOfMemory, "Out of native memory: malloc failed for ChunkPool::allocate").crashed()
    );
    assert_eq!(run.id(), run.with("32744 bytes for", "8 bytes. Error detail:").in_test("Other.java").id());
    assert_ne!(run.id(), run.with("malloc", "mmap").id());
    assert_ne!(run.id(), run.with("ChunkPool::allocate", "AllocateHeap").id());
}

#[test]
fn a_full_code_cache_is_one_cause_however_it_shows() {
    const ERROR: &str = "java.lang.VirtualMachineError: Out of space in CodeCache for adapters";
    let fatal = exited(1).stdout(NATIVE_MEMORY).with("ChunkPool::allocate", "CodeCache: no room for stubs");
    fatal.is(CodeCacheFull, "The code cache is full");
    assert_eq!(fatal.id(), threw_at(ERROR, &["Shop.main(Shop.java:1)"]).id());
    assert_eq!(
        fatal.id(),
        exited(1).stdout(&format!("Error occurred during initialization of boot layer\n{ERROR}\n")).id()
    );
}

#[test]
fn openj9_is_told_by_its_first_event() {
    let fault = exited(255).stderr(OPENJ9_FAULT);
    assert!(fault.is(OpenJ9, "OpenJ9 Segmentation error, vmState 0x00020011, libj9gc29.so").crashed());
    assert_eq!(fault.id(), Sample::default().log(JAVACORE).id());
    assert_eq!(fault.id(), fault.clone().log(JAVACORE).id());
    assert_ne!(fault.id(), fault.with("0x00020011", "0x0005ff09").id());

    let assertion = exited(255).stderr(OPENJ9_ASSERT);
    assert!(assertion.is(OpenJ9, "OpenJ9 assertion ((0 == page->flags)) (Ledger.cpp)").groups_across_tests());
    assert_eq!(assertion.id(), assertion.with(":178", ":9").id());
}

#[test]
fn a_javacore_on_request_is_no_crash() {
    assert!(!ended(TIMED_OUT).log(&JAVACORE.replace("gpf", "user")).crashed());
}

#[test]
fn a_jvm_that_was_crashing_did_not_time_out() {
    ended(TIMED_OUT).log(ASSERT).is(VmError, ASSERT_TITLE);
    ended("Error. Agent communication error: java.io.EOFException").log(ASSERT).is(VmError, ASSERT_TITLE);
}

#[test]
fn an_agent_that_left_no_log_is_told_by_what_its_process_printed() {
    let lost = ended("Error. Agent communication error: java.io.EOFException");
    let printing = |stdout: &str, stderr: &str| Sample {
        agent_stdout: stdout.into(),
        agent_stderr: stderr.into(),
        ..lost.clone()
    };
    let jni = trace("FATAL ERROR in native method: bad ref 7", &["Shop.ring(Native Method)"]);
    for (agent, othervm) in [
        (printing(&banner(ASSERT), ""), exited(134).stdout(&banner(ASSERT))),
        (printing(ASSERT, "").messages("Process id: 4242\n"), crash(ASSERT)),
        (printing(&banner(ASSERT), ASSERT), crash(ASSERT)),
        (printing(NATIVE_MEMORY, ""), exited(1).stdout(NATIVE_MEMORY)),
        (printing("", OPENJ9_FAULT), exited(255).stderr(OPENJ9_FAULT)),
        (printing(&jni, ""), exited(134).stdout(&jni)),
    ] {
        assert_eq!((agent.id(), agent.crashed()), (othervm.id(), true), "{agent:#?}");
    }
    let hung = Sample { status: TIMED_OUT.into(), ..printing(ASSERT, "") };
    assert!(hung.messages("Process id: 4242\n").crashed());

    // A child that inherits the agent's streams prints there too.
    assert_eq!(printing(ASSERT, "").messages("Process id: 7\n").id(), lost.id());
    for run in [threw("a.Error: the child exited with 134"), ended(TIMED_OUT)] {
        assert_eq!(Sample { agent_stdout: ASSERT.into(), ..run.clone() }.id(), run.id());
    }
}

#[test]
fn a_childs_log_alone_is_no_cause() {
    let log = childs_log();
    for (run, kind) in
        [(ended(TIMED_OUT), Timeout), (threw("a.Error: no section"), Exception), (exited(3), BareExit)]
    {
        let diagnosis = run.log(&log).diagnosis();
        assert_eq!((diagnosis.signature.kind, diagnosis.crashed), (kind, false));
    }
    // Nor is its report, when the pid shows that it was not the test's JVM.
    assert!(!ended(TIMED_OUT).messages("Process id: 7\n").stdout(&banner(&log)).crashed());
}

#[test]
fn a_childs_crash_is_the_cause_unless_the_test_wanted_it() {
    let log = childs_log();
    let check = |complaint| checked(complaint, &banner(&log), 134).log(&log);
    let id = crash(ASSERT).id();
    assert_eq!(check("'Hello' missing from stdout").id(), id);
    assert_eq!(threw("a.Error: debuggee exited with 134").log(&log).id(), id);
    assert_eq!(ended("Failed. Execution failed: exit code 134").action("shell").log(&log).id(), id);

    let on_purpose = "runtime/ErrorHandling/Report.java";
    assert!(!check("'Hello' missing from stdout").in_test(on_purpose).crashed());
    assert!(!check("'Hello' missing from stdout").with("Child", "-XX:ErrorHandlerTest=1 Child").crashed());
    assert!(!check("'SIGSEGV' missing from stdout").crashed());
    assert!(check("Expected to get exit value of [0]").in_test(on_purpose).crashed());
    assert_eq!(crash(ASSERT).in_test(on_purpose).id(), id);
}

#[test]
fn the_tests_own_crash_comes_before_a_childs() {
    let child = SIGNAL.replace(HARNESS, "Child").replace("4242", "99");
    exited(134).stdout(&banner(&child)).log(ASSERT).log(&child).is(VmError, ASSERT_TITLE);
}

#[test]
fn a_jni_abort_is_told_by_its_message_and_method() {
    let run =
        exited(134).stdout(&trace("FATAL ERROR in native method: bad ref 7", &["Shop.ring(Native Method)"]));
    assert!(run.is(VmError, "FATAL ERROR in native method: bad ref <n>").crashed());
    assert_ne!(run.id(), run.with("ring", "refund").id());
}

#[test]
fn a_signal_that_was_sent_is_one_cause_wherever_it_found_the_thread() {
    let sent_by = |sender: &str, frame: &str| {
        let log = SIGNAL.replace("SIGSEGV (0xb)", "SIGILL (0x4)").replace("C  0x0000000000000000", frame);
        exited(134).log(&log.replace(", pid=", &format!(" (sent by {sender}), pid=")))
    };
    let handshake = sent_by("handshake timeout handler", "j  Shop.ring()V+1");
    handshake.is(Signal, "SIGILL sent by handshake timeout handler");
    assert_eq!(handshake.id(), sent_by("handshake timeout handler", "j  Shop.count()V+7").id());
    assert_ne!(handshake.id(), sent_by("safepoint timeout handler", "j  Shop.ring()V+1").id());
}
