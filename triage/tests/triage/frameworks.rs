use jtfarm_model::FailureKind::*;

use crate::sample::*;

#[test]
fn junit_is_the_same_under_every_jtreg() {
    let thrown = trace(
        "java.lang.AssertionError: jammed 7",
        &["org.junit.Assert.fail(Assert.java:1)", "a.Shop.ring(Shop.java:9)"],
    );
    let summary = "Failures (1):\n  JUnit Vintage:Shop:ring\n    MethodSource [className = 'a.Shop', methodName = 'ring']\n    \
                   => java.lang.AssertionError: jammed 8\n       org.junit.Assert.fail(Assert.java:1)\n       a.Shop.ring(Shop.java:9)\n";
    let reports = [
        format!("JavaTest Message: JUnit Failure: ring[2](a.Shop): jammed 7\n{thrown}"),
        summary.to_owned(),
        format!("STARTED    a.Shop::ring 'ring'\n{thrown}FAILED     a.Shop::ring 'ring' [3ms]\n"),
        format!(
            "[10:00:00.001] STARTED    a.Shop::ring '[1] x'\n{thrown}[10:00:00.002] FAILED     a.Shop::ring '[1] x' [1ms]\n"
        ),
    ];
    let runs = reports.map(|report| threw("java.lang.Exception: JUnit test failure").stderr(&report));
    for run in &runs {
        assert_eq!(run.is(TestMethods, "ring: AssertionError: jammed <n> in Shop.ring").id(), runs[0].id());
    }
}

#[test]
fn testng_is_the_set_of_failing_methods() {
    let failure = |method: &str, arguments: &str| {
        let thrown = trace("java.lang.AssertionError: jammed", &[&format!("Shop.{method}(Shop.java:9)")]);
        format!("test Shop.{method}({arguments}): failure [2ms]\n{thrown}test Shop.fine(): success [0ms]\n")
    };
    let run = |reports: &[String]| threw("java.lang.Exception: failures: 2").stdout(&reports.concat());
    let both = run(&[failure("ring", "1"), failure("refund", "")]);
    both.is(TestMethods, "refund: AssertionError: jammed in Shop.refund (and 1 more)");
    let again = run(&[failure("refund", ""), failure("ring", "\"two\nlines\""), failure("ring", "a@1f")]);
    assert_eq!(both.id(), again.with("failures: 2", "config failures: 0, test failures: 3").id());
    assert_eq!(both.id(), both.with("test Shop", "[10:00:00.001] test Shop").id());
    assert_ne!(both.id(), run(&[failure("ring", "1")]).id());
    assert!(!both.groups_across_tests());
}

#[test]
fn ir_failures_are_methods_and_rules() {
    let run =
        threw("compiler.lib.ir_framework.driver.irmatching.IRViolationException: see above").stderr(IR_RULES);
    assert!(!run.is(IrRule, "IR rule 1 of Sums.subtract failed (and 1 more)").groups_across_tests());
    assert_eq!(
        run.id(),
        run.with("public int shop.Sums.add(int,int)", "shop.Sums::add").with("4242", "0").id()
    );
    assert_ne!(run.id(), run.with("@IR rule 2", "@IR rule 3").id());
    assert_ne!(run.id(), run.with("Sums.add", "Sums.multiply").id());
}

#[test]
fn the_ir_frameworks_own_exception_does_not_count() {
    let run = threw("compiler.lib.ir_framework.driver.TestVMException: see above").stderr(IR_TEST_VM);
    run.is(Exception, "RuntimeException: wrong sum <n> in Sums.run");
    let crash = ASSERT.replace("com.sun.javatest.regtest.agent.MainWrapper", "TestVM");
    assert_eq!(run.log(&crash).diagnosis().signature.kind, VmError);
}

#[test]
fn gtest_failures_are_cases() {
    let run = threw("java.lang.AssertionError: gtest execution failed; exit code = 2.").stdout(GTEST);
    run.is(Gtest, "gtest Ledger.balances_vm failed");
    assert_eq!(run.id(), run.with("= 2.", "= 2. the failed tests: [Ledger::balances_vm]").stdout("").id());
    assert_ne!(run.id(), run.with("balances_vm", "closes_vm").id());
    run.stdout("[ RUN      ] Ledger.closes_vm\n").is(Gtest, "gtest Ledger.closes_vm did not finish");
}
