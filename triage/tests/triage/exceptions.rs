use jtfarm_model::FailureKind::*;

use crate::sample::*;

const ASSERTS: &str = "jdk.test.lib.Asserts.fail(Asserts.java:1)";

#[test]
fn the_root_cause_of_the_reported_exception_counts() {
    let run = threw("java.lang.RuntimeException: java.io.IOException: process 4242").stderr(EXCEPTION);
    run.is(Exception, "IOException: process <n> left <path>/till.txt at <n> in Shop.lambda$ring");
    assert_eq!(
        run.id(),
        run.with("ring$3(Shop.java:30)", "ring$0(Shop.java:35)").in_test("Shop.java#id1").id()
    );
    assert_eq!(run.id(), run.with("java.lang.RuntimeException", "a.OtherWrapperException").id());
    assert_ne!(run.id(), run.with("lambda$ring$3", "refund").id());
    assert!(!run.groups_across_tests() && !run.crashed());
}

#[test]
fn measured_values_do_not_count() {
    let run = threw_at(
        "java.lang.RuntimeException: Too few: expected 49 >= 75",
        &[ASSERTS, "jdk.jfr.e.T.main(T.java:9)"],
    );
    run.is(Exception, "RuntimeException: Too few: expected <n> >= <n> in T.main");
    assert_eq!(run.id(), run.with("49 >= 75", "7 >= 100").with("T.java:9", "T.java:11").id());
}

#[test]
fn checks_with_stock_messages_are_told_by_their_lines() {
    let run = threw_at(
        "java.lang.RuntimeException: expected true, was false",
        &[ASSERTS, "Shop.main(Shop.java:9)"],
    );
    assert_ne!(run.id(), run.with("Shop.java:9", "Shop.java:10").id());
    assert_eq!(run.id(), run.with("Asserts.java:1", "Asserts.java:2").id());
}

#[test]
fn a_full_heap_is_one_cause_wherever_it_strikes() {
    let run = threw_at("java.lang.OutOfMemoryError: Java heap space", &["Shop.ring(Shop.java:9)"]);
    assert_eq!(
        run.id(),
        run.with("ring", "refund").with("Java heap space", "GC overhead limit exceeded").id()
    );
    assert_ne!(run.id(), run.with("Java heap space", "Metaspace").id());
}

#[test]
fn the_status_serves_when_the_trace_is_gone() {
    threw("java.net.BindException: port 8080 is in use").is(Exception, "BindException: port <n> is in use");
}

#[test]
fn a_missing_library_groups_by_its_name() {
    let run = threw("java.lang.UnsatisfiedLinkError: no till in java.library.path: /a:/b");
    run.is(MissingNativeLibrary, "Native library till was not found; give jtreg -nativepath");
    assert_eq!(
        run.id(),
        threw("java.lang.UnsatisfiedLinkError: Can't load library: /c/libtill.so").in_test("B").id()
    );
    let agent =
        "Error occurred during initialization of VM\nCould not find agent library till on the library path";
    assert_eq!(run.id(), exited(1).stdout(agent).id());
    assert_ne!(run.id(), run.with("till", "safe").id());
}

#[test]
fn the_jfr_reader_groups_by_message_pool_and_frame() {
    let wrapper = "java.io.IOException: Error parsing constant pool type jdk.types.Method at position 77";
    let parser = "jdk.jfr/jdk.jfr.internal.consumer.StringParser.parse(StringParser.java:1)";
    let root =
        trace("java.io.IOException: Unknown string encoding 9 one.jfr", &[parser, "Shop.main(Shop.java:1)"]);
    let run =
        threw(wrapper).stderr(&format!("{}Caused by: {root}", trace(wrapper, &["Shop.main(Shop.java:1)"])));
    run.is(
        Jfr,
        "JFR reader: IOException: Unknown string encoding <n> in StringParser.parse, pool jdk.types.Method",
    );
    assert_eq!(run.id(), run.with("one.jfr", "two.jfr").with("Shop", "Other").in_test("Other.java").id());
    assert_ne!(run.id(), run.with("jdk.types.Method", "java.lang.Class").id());
}

#[test]
fn an_output_check_is_told_by_the_childs_error() {
    let output = format!(
        "Exception in thread \"main\" {}",
        trace("a.TillError: jammed", &["Child.main(Child.java:1)"])
    );
    let run = checked("Expected to get exit value of [0]", &output, 1);
    assert!(run.is(OutputAnalyzer, "Child JVM threw TillError: jammed in Child.main").groups_across_tests());
    assert_eq!(run.id(), checked("'Hello' missing from stdout", &output, 1).id());
    assert_ne!(run.id(), run.with("jammed", "empty").id());
    assert!(!run.with("jammed", "Test failed").groups_across_tests());
}

#[test]
fn an_output_check_is_else_told_by_what_it_expected() {
    let run = checked("'Hello' missing from stdout", "Goodbye 1", 0);
    assert!(
        !run.is(OutputAnalyzer, "RuntimeException: 'Hello' missing from stdout in Shop.main")
            .groups_across_tests()
    );
    assert_eq!(run.id(), run.with("Goodbye 1", "anything").id());
    assert_ne!(run.id(), run.with("Hello", "Welcome").id());

    let exit = checked("Expected to get exit value of [0]", "", 3);
    assert_eq!(exit.id(), exit.with("of [0]", "of [0], exit value is: [3]").id());
    assert_ne!(exit.id(), exit.with("= 3", "= 137").id());
}
