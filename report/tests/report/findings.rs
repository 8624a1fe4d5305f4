use itertools::Itertools;
use jtfarm_report::findings::findings;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{Row, report};

fn claims(rows: &[Row]) -> Vec<String> {
    findings(&report(rows)).into_iter().map(|finding| finding.claim.to_string()).collect()
}

/// Platforms × compilers × machines × a flag that does nothing, with 40 runs each.
fn matrix(mut failures: impl FnMut(&str) -> u64) -> Vec<String> {
    let axes = [
        ["x86_64", "x86_32"],
        ["", "-Xcomp"],
        ["", "-XX:ActiveProcessorCount=32 -XX:MaxRAM=128g"],
        ["", "-ea"],
    ];
    let setups =
        axes.iter().multi_cartesian_product().map(|values| values.into_iter().join(" ")).collect_vec();
    claims(&setups.iter().map(|setup| ("T.java", setup.as_str(), "h", failures(setup), 40)).collect_vec())
}

#[test]
fn only_what_matters_is_named() {
    let when =
        |words: &'static [&str]| move |setup: &str| 10 * u64::from(words.iter().all(|it| setup.contains(it)));
    assert_eq!(matrix(when(&["x86_32"])), ["only on x86_32"]);
    assert_eq!(
        matrix(when(&["-Xcomp", "MaxRAM"])),
        ["only with -XX:ActiveProcessorCount=32 and -XX:MaxRAM=128g and -Xcomp"]
    );
    assert_eq!(matrix(|setup| 5 * u64::from(!setup.contains("-ea"))), ["only without -ea"]);
    assert_eq!(matrix(|setup| if setup.contains("-Xcomp") { 20 } else { 1 }), ["more often with -Xcomp"]);
}

#[test]
fn a_host_and_a_vm_are_named() {
    assert_eq!(
        claims(&[("T", "", "a", 0, 50), ("T", "", "b", 9, 50), ("T", "", "c", 0, 50)]),
        ["only on host b"]
    );
    assert_eq!(
        claims(&[("T", "", "a", 0, 8), ("T", "-zero", "a", 8, 8)]),
        ["always fails on the -zero VM, and only there"]
    );
    assert_eq!(claims(&[("T", "openj9", "a", 8, 8)]), ["in every run, so it is not intermittent"]);
}

#[test]
fn a_platform_is_not_blamed_for_a_test_that_runs_only_there() {
    let rows =
        [("Own", "x86_32", "a", 30, 100), ("Other", "x86_32", "a", 0, 100), ("Other", "x86_64", "a", 0, 100)];
    assert_eq!(claims(&rows), [""; 0]);
}

#[test]
fn chance_alone_is_rarely_given_a_name() {
    let mut random = SmallRng::seed_from_u64(1);
    for rate in [0.005, 0.02, 0.3] {
        let mut draw = |_: &str| (0..40).filter(|_| random.random_bool(rate)).count() as u64;
        assert!((0..200).filter(|_| !matrix(&mut draw).is_empty()).count() <= 10);
    }
}
