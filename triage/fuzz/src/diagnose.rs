//! Gives `diagnose` any text as a crash log and as each stream, under every sort of status.

#![no_main]

use jtfarm_triage::{FailedRun, diagnose};

const ENDINGS: &[(&str, &str)] = &[
    ("", ""),
    ("main", "Failed. Unexpected exit from test [exit code: 1]"),
    ("shell", "Failed. Execution failed: exit code 1"),
    ("compile", "Failed. Compilation failed: Compilation failed"),
    ("main", "Error. Program `java' timed out"),
    ("main", "Error. Agent communication error: java.io.EOFException"),
    ("main", "Failed. `main' threw exception: java.lang.RuntimeException"),
    ("junit", "Failed. `main' threw exception: java.lang.Exception: JUnit test failure"),
    ("testng", "Failed. `main' threw exception: java.lang.Exception: failures: 1"),
    ("main", "Failed. `main' threw exception: java.lang.AssertionError: gtest execution failed"),
    ("driver", "Failed. `main' threw exception: compiler.lib.ir_framework.driver.TestVMException"),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    let own_status = ("main", text.lines().last().unwrap_or(""));
    // The length picks the ending, so that a plain log or .jtr file is a good seed.
    let (action, status) = ENDINGS.get(bytes.len() % (ENDINGS.len() + 2)).copied().unwrap_or(own_status);
    let printed = FailedRun {
        test: "A.java",
        action,
        status,
        messages: text,
        stdout: text,
        stderr: text,
        ..FailedRun::default()
    };
    let of_agent = FailedRun { agent_stdout: text, stdout: "", stderr: "", ..printed };
    for run in [printed, of_agent, FailedRun { crash_logs: &[text], stdout: "", ..printed }] {
        let signature = diagnose(&run).signature;
        assert!((1..=200).contains(&signature.title.chars().count()) && !signature.title.contains('\n'));
        assert!(signature.lines.len() <= 3 * 1024 && signature.lines.lines().count() <= 40);
    }
});
