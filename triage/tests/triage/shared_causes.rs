use jtfarm_model::FailureKind::*;

use crate::sample::*;

/// The same exception from the same `frames`, as two tests get it.
pub fn in_two_tests(exception: &str, frames: &[&str]) -> [Sample; 2] {
    ["Shop", "Bank"].map(|test| {
        let own = format!("{test}.main({test}.java:{})", test.as_bytes()[0]);
        threw_at(exception, &[frames, &[&own]].concat()).in_test(&format!("town/{test}.java#id0"))
    })
}

fn is_one_cause(exception: &str, frames: &[&str]) -> bool {
    let [one, other] = in_two_tests(exception, frames);
    one.id() == other.id()
}

#[test]
fn an_exception_from_shared_code_is_one_cause() {
    const OPEN: &str = "lib.Vault.open(Vault.java:9)";
    let [locked, _] = in_two_tests("java.lang.IllegalStateException: the key is lost", &[OPEN]);
    locked.is(Exception, "IllegalStateException: the key is lost in Vault.open");
    assert!(is_one_cause("java.lang.IllegalStateException: the key is lost", &[OPEN]));
    assert!(is_one_cause("java.io.IOException: no pipe", &["jdk.test.lib.Utils.pipe(Utils.java:1)"]));
    assert!(is_one_cause("java.lang.Error: docker is not installed", &["Box.checkDocker(Box.java:1)"]));
    assert!(is_one_cause("java.lang.Error: cannot find gdb", &["Box.requireTool(Box.java:1)"]));
    assert_eq!(locked.id(), locked.with("Vault.java:9", "Vault.java:10").id());

    let [blank, _] = in_two_tests("java.lang.NullPointerException", &[OPEN]);
    assert!(is_one_cause("java.lang.NullPointerException", &[OPEN]));
    assert_ne!(blank.id(), blank.with("Vault.java:9", "Vault.java:10").id());

    let report = |sample: &Sample| format!("test A.b(): failure\n{}", sample.stderr);
    let in_testng = threw("java.lang.Exception: failures: 1").stdout(&report(&locked));
    assert_eq!(in_testng.id(), locked.id());
}

#[test]
fn a_shared_check_fails_for_each_tests_own_reason() {
    for (exception, frames) in [
        (
            "java.lang.RuntimeException: No events",
            &["jdk.test.lib.Asserts.fail(Asserts.java:1)", "lib.Events.has(Events.java:2)"][..],
        ),
        ("java.lang.RuntimeException: sizes differ", &["lib.Sums.checkSizes(Sums.java:1)"]),
        ("java.lang.RuntimeException: it never came", &["lib.Sums.waitFor(Sums.java:1)"]),
        ("java.lang.RuntimeException: Test failed", &["lib.Runner.run(Runner.java:1)"]),
        ("java.lang.AssertionError", &["lib.Runner.run(Runner.java:1)"]),
        ("java.lang.OutOfMemoryError: Java heap space", &["lib.Runner.run(Runner.java:1)"]),
        (
            "java.net.BindException: Address already in use",
            &["java.base/sun.nio.ch.Net.bind0(Native Method)"],
        ),
        ("java.lang.ClassNotFoundException: Foo", &[]),
        ("java.lang.RuntimeException: Expected 'No route to host'", &[]),
    ] {
        assert!(!is_one_cause(exception, frames), "{exception}");
    }
    let own_helper = threw_at("java.lang.Error: the key is lost", &["Helper.open(Shop.java:9)"]);
    assert_ne!(own_helper.id(), own_helper.with("Shop.java", "Bank.java").in_test("Bank.java").id());
}

#[test]
fn what_the_machine_lacks_is_one_cause() {
    for (exception, frames) in [
        ("java.io.IOException: No space left on device", &[][..]),
        ("java.awt.HeadlessException: ", &[]),
        ("java.net.UnknownHostException: box: Name or service not known", &[]),
        ("java.lang.OutOfMemoryError: unable to create native thread: possibly out of memory", &[]),
        ("java.io.IOException: Cannot run program \"/bin/gdb\": error=2, No such file or directory", &[]),
        ("java.lang.NoClassDefFoundError: org/junit/Assert", &[]),
        ("java.lang.InternalError: no zones", &["java.base/sun.util.Zones.<clinit>(Zones.java:1)"]),
    ] {
        assert!(is_one_cause(exception, frames), "{exception}");
    }
    let unrun = |why| threw(&format!("java.io.IOException: Cannot run program \"gdb\": {why}")).id();
    assert_eq!(unrun("error=13, Permission denied"), unrun("Exec failed, error: 13 (Permission denied) "));
    assert_ne!(unrun("error=13, Permission denied"), unrun("error=2, No such file or directory"));
    let [full, _] = in_two_tests("java.io.FileNotFoundException: a.txt (No space left on device)", &[]);
    assert_eq!(full.id(), threw("java.io.IOException: No space left on device").id());
    assert!(ended("Error. Test Class Exception: Can't find library: /test/lib").groups_across_tests());
    assert!(ended("Error. Cannot get VM for test: java.net.SocketTimeoutException").groups_across_tests());
    let unloaded = ended("Error. Can't load test: java.lang.ClassNotFoundException: Shop");
    assert_eq!(unloaded.id(), unloaded.with("Shop", "Bank").in_test("Bank.java").id());
    assert!(!ended("Error. Parse Exception: No class provided for `main'").groups_across_tests());
}
