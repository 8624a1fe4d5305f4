use jtfarm_model::{Conclusion, Report};
use jtfarm_report::gate::conclusion;

use crate::{Row, changes, report};

/// A campaign with `--fail-on new`, all of whose failures are known.
pub fn gated(rows: &[Row]) -> Report {
    let mut report = report(rows);
    report.campaign.settings.tolerates_known = true;
    report.signatures.iter_mut().for_each(|group| group.bug = Some("JDK-1".to_owned()));
    report
}

fn judge(now: &Report, before: &Report) -> Conclusion {
    conclusion(now, Some(&changes(now, &[before])))
}

#[test]
fn a_known_failure_passes_only_while_it_is_no_worse() {
    let night = |failures, runs| gated(&[("T", "", "h", failures, runs)]);
    assert_eq!(judge(&night(20, 20), &night(6, 30)), Conclusion::Failures);
    assert_eq!(judge(&night(6, 20), &night(6, 30)), Conclusion::Good);
    assert_eq!(judge(&night(6, 30), &night(20, 20)), Conclusion::Good);
}

#[test]
fn a_known_failure_that_spreads_to_another_test_fails_the_gate() {
    let before = gated(&[("Flaky", "", "h", 200, 1000), ("Sound", "", "h", 0, 20)]);
    let hidden_by_the_total = gated(&[("Flaky", "", "h", 170, 1000), ("Sound", "", "h", 20, 20)]);
    assert_eq!(judge(&hidden_by_the_total, &before), Conclusion::Failures);
    let found = changes(&hidden_by_the_total, &[&before]).statement().details;
    assert!(found[0].starts_with("Worse: 0123456789ab AssertionError in Sound ["), "{found:?}");

    let with_new_test = |failures| gated(&[("Flaky", "", "h", 200, 1000), ("Added", "", "h", failures, 20)]);
    assert_eq!(judge(&with_new_test(20), &before), Conclusion::Failures);
    assert_eq!(judge(&with_new_test(5), &before), Conclusion::Good);
}

#[test]
fn a_known_failure_is_not_hidden_by_another_that_it_replaces() {
    let (mut before, now) = (gated(&[("T", "", "h", 15, 20)]), gated(&[("T", "", "h", 15, 20)]));
    before.signatures[0].signature.id = "another".to_owned();
    assert_eq!(judge(&now, &before), Conclusion::Failures);
}

#[test]
fn a_series_can_start_but_a_named_baseline_must_have_the_failing_cells() {
    let (mut now, other_build) = (gated(&[("T", "", "h", 20, 20)]), gated(&[("T", "21", "h", 0, 20)]));
    assert_eq!((conclusion(&now, None), judge(&now, &other_build)), (Conclusion::Good, Conclusion::Good));
    now.campaign.settings.baseline = Some("ci/nightly".to_owned());
    assert_eq!(conclusion(&now, None), Conclusion::Inconclusive, "it has been deleted");
    assert_eq!(judge(&now, &other_build), Conclusion::Inconclusive);
}
