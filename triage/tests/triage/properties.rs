use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::inputs::seeded;
use crate::partial_crashes::{CUT_SHORT, backtrace, openj9_with};
use crate::sample::*;
use crate::stock_endings::{exec_driver, gave_up, jammed};

pub fn samples() -> Vec<Sample> {
    let junit =
        format!("STARTED    Shop::ring\n{}FAILED     Shop::ring\n", EXCEPTION.replace("progress...", ""));
    vec![
        exited(134).stdout(&banner(ASSERT)).log(ASSERT),
        exited(134).log(SIGNAL),
        exited(1).stdout(NATIVE_MEMORY),
        exited(255).stderr(OPENJ9_FAULT).log(JAVACORE),
        exited(255).stderr(OPENJ9_ASSERT),
        ended(TIMED_OUT).messages(THREADS),
        checked("Expected to get exit value of [0]", &banner(SIGNAL), 134),
        threw("java.lang.RuntimeException: java.io.IOException: process 4242").stderr(EXCEPTION),
        threw("java.lang.Exception: JUnit test failure").stderr(&junit),
        threw("java.lang.Exception: failures: 1")
            .stdout(&format!("test Shop.ring(4242): failure\n{EXCEPTION}")),
        threw("compiler.lib.ir_framework.driver.irmatching.IRViolationException").stderr(IR_RULES),
        threw("compiler.lib.ir_framework.driver.TestVMException").stderr(IR_TEST_VM),
        threw("java.lang.AssertionError: gtest execution failed").stdout(GTEST),
        ended("Failed. Compilation failed").stdout("/build/one/Till.java:178: error: bad\n  x\n  ^\n"),
        exited(1).stdout("Error occurred during initialization of VM\nCannot read /build/one/a.jsa\n"),
        gave_up(&jammed(), "Some tests failed"),
        exited(97).stdout("# ERROR: /build/one/till.cpp, 4242: no event at 0x00007f3a10002000\n"),
        exec_driver("-cp, /build/one", 1).stdout("Error: Could not find or load main class shop.Till\n"),
        exited(134).stdout(CUT_SHORT).stderr("free(): invalid pointer: 0x00007f3a10002000\n"),
        openj9_with(&backtrace(&["", "scan+0x18"])),
    ]
}

#[track_caller]
fn assert_well_formed(sample: &Sample) {
    let signature = sample.diagnosis().signature;
    assert!(signature.id.len() == 12 && signature.id.bytes().all(|digit| digit.is_ascii_hexdigit()));
    assert!(
        (1..=200).contains(&signature.title.chars().count()) && !signature.title.contains(char::is_control)
    );
    assert!(signature.lines.len() <= 3 * 1024 && signature.lines.lines().count() <= 40);
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn pids_addresses_and_paths_do_not_change_the_id(
        sample in select(samples()),
        pid in 1..4_000_000_u32,
        address in any::<u64>(),
        directory in "(/[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,30}){1,12}",
    ) {
        let varied = sample.edited(|text| {
            text.replace("4242", &pid.to_string())
                .replace("00007f3a10002000", &format!("{address:016x}"))
                .replace("00007F3A10002000", &format!("{:08X}", address as u32))
                .replace("/build/one", &directory)
        });
        prop_assert_eq!(varied.id(), sample.id());
    }

    #[test]
    fn damaged_output_still_gets_a_signature(
        sample in select(samples()),
        edits in prop::collection::vec((any::<Index>(), 0..60_usize, "[\n\t :#()\\[\\]/.é\u{1b}0-9-]{0,4}"), 0..4),
        kept in prop::option::of(any::<Index>()),
    ) {
        assert_well_formed(&sample.edited(|text| {
            let mut letters: Vec<_> = text.chars().collect();
            // A damaged status would keep most samples from their readers.
            if text.contains('\n') {
                for (at, removed, inserted) in &edits {
                    let at = at.index(letters.len() + 1);
                    letters.splice(at..(at + removed).min(letters.len()), inserted.chars());
                }
                letters.truncate(kept.map_or(usize::MAX, |kept| kept.index(letters.len() + 1)));
            }
            letters.into_iter().collect()
        }));
    }
}

/// With this many repeats, a reader that went over the text again for each would take minutes.
#[test]
fn long_output_is_read_in_bounded_time() {
    for sample in samples() {
        for separator in ["\n", " "] {
            let long = sample.edited(|text| match text.contains('\n') {
                true => text.replace('\n', separator).repeat(500_000 / text.len()),
                false => text.to_owned(),
            });
            let start = Instant::now();
            assert_well_formed(&long);
            assert!(start.elapsed() < Duration::from_secs(20), "{}", sample.status);
        }
    }
}

#[test]
fn a_name_that_spans_lines_keeps_to_the_limits() {
    let report =
        format!("MethodSource [className = '{}', methodName = 'ring']\n=> a.Error\n", "a\n".repeat(50));
    assert_well_formed(&threw("java.lang.Exception: JUnit test failure").stderr(&report));
}
