//! Crashes of which there is no whole log, and the details that tell them apart.

use jtfarm_model::FailureKind::*;

use crate::sample::*;

pub const CUT_SHORT: &str = "#\n# A fatal error has been detected by the Java Runtime Environment:\n#\n#  ";

pub fn printed_guarantee(frame: &str) -> Sample {
    exited(134).stdout(&format!(
        "{CUT_SHORT}Internal Error (/src/till.cpp:12), pid=4242, tid=7\n#  Error: ShouldNotReachHere()\n#\n\
         # JRE version: 21\n# Problematic frame:\n# V  [libjvm.so+0x1c]  {frame}()+0x16c\n#\n"
    ))
}

pub fn in_c_library(symbol: &str) -> Sample {
    let frame = format!("C  [libc.so.6+0x10]  {symbol}+0x60");
    exited(134).log(&format!(
        "{CUT_SHORT}SIGSEGV (0xb) at pc=0x1, pid=4242, tid=7\n# Problematic frame:\n# {frame}\n\n\
         Native frames: (J=compiled)\n{frame}\nj  shop.Till.ring()V+0\n"
    ))
}

pub fn openj9_with(lines: &str) -> Sample {
    exited(255).stderr(&OPENJ9_FAULT.replace("Target=", &format!("{lines}\nTarget=")))
}

pub fn backtrace(names: &[&str]) -> String {
    let frames = names.iter().map(|name| format!("\n{name} (0x00007F3A10002000 [libj9gc29.so+0x84cd8])"));
    format!("----------- Stack Backtrace -----------{}", frames.collect::<String>())
}

#[test]
fn the_printed_frame_stands_in_for_a_lost_log() {
    let printed = printed_guarantee("Till::ring");
    printed.is(VmError, "Error: ShouldNotReachHere() (till.cpp, Till::ring)");
    let log = format!("{}\nNative frames: (J)\nV  [libjvm.so+0x1c]  Till::ring()+0x16c\n", printed.stdout);
    assert_eq!(printed.id(), printed.clone().log(&log).id());
    assert_ne!(printed.id(), printed_guarantee("Till::open").id());
}

#[test]
fn a_report_that_was_cut_short_is_told_by_the_last_words() {
    let silent = checked("Expected to get exit value of [0]", CUT_SHORT, 134);
    silent.is(VmError, "Crash with a report that was cut short");
    let child = silent.with("stderr: []", "stderr: [free(): invalid pointer\n]");
    child.is(VmError, "Crash with a report that was cut short: free(): invalid pointer");
    assert!(child.crashed() && !child.groups_across_tests());
    assert_ne!(child.id(), child.with("free(): invalid pointer", "the driver gave up").id());
    assert_eq!(child.id(), exited(134).stdout(CUT_SHORT).stderr("hello\nfree(): invalid pointer\n").id());
    assert_eq!(exited(134).stdout(CUT_SHORT).log(SIGNAL).id(), exited(134).log(SIGNAL).id());
    let without_report = exited(134).stderr("pure virtual method called\n");
    without_report.is(BareExit, "Exit code 134 (SIGABRT): pure virtual method called");
}

#[test]
fn a_symbol_of_the_c_library_keeps_its_underscores() {
    for (symbol, function) in [
        ("make_request", "make_request"),
        ("_int_malloc", "_int_malloc"),
        ("__GI___pthread_mutex_lock", "pthread_mutex_lock"),
        ("pthread_cond_wait@@GLIBC_2", "pthread_cond_wait"),
        ("__libc_free", "free"),
        ("__memmove_avx_unaligned_erms", "memmove"),
    ] {
        in_c_library(symbol).is(Signal, &format!("SIGSEGV in C {function}, under shop.Till.ring"));
    }
}

#[test]
fn openj9_is_told_by_its_backtrace_or_compiled_method() {
    let title = |end| format!("OpenJ9 Segmentation error, vmState 0x00020011, libj9gc29.so, {end}");
    let named = openj9_with(&backtrace(&["scan+0x18", "collect+0x2"]));
    named.is(OpenJ9, &title("scan"));
    openj9_with(&backtrace(&["", "collect+0x2"])).is(OpenJ9, &title("under collect"));
    openj9_with("Compiled_method=shop/Till.ring(I)V").is(OpenJ9, &title("compiled shop.Till.ring"));
    assert_eq!(named.id(), openj9_with("Symbol=scan").id());

    let stack = backtrace(&["dump+0x1", "mainSynchSignalHandler+0x2", "", "scan+0x18"]);
    let stack: String = stack.lines().skip(1).map(|frame| format!("4XENATIVESTACK      {frame}\n")).collect();
    assert_eq!(
        named.id(),
        exited(255).log(&format!("{JAVACORE}1XMCURTHDINFO  Current thread\n{stack}")).id()
    );
}
