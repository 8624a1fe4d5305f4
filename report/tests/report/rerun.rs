use std::sync::Arc;

use jtfarm_model::{ARM, CampaignId, Conclusion, Report};
use jtfarm_report::rerun::{BASELINE_ARM, FIRST_BUILD, Kind, Rerun};

use crate::report;

/// Failures and runs.
type Counts = (u64, u64);

fn of_one_cell((failures, runs): Counts) -> Report {
    report(&[("A", "-Xcomp", "h", failures, runs)])
}

/// The rerun is on a new build, and on the baseline's if there are counts for that.
fn rerun(again: Counts, on_baseline_build: Option<Counts>) -> Report {
    let rows = [("fix -Xcomp", Some(again)), ("old -Xcomp", on_baseline_build)];
    let rows: Vec<_> = rows.iter().filter_map(|&(setup, it)| Some(("A", setup, "h", it?.0, it?.1))).collect();
    let mut report = report(&rows);
    for (index, cell) in report.cells.iter_mut().enumerate() {
        let axes = &mut Arc::make_mut(&mut cell.label.setup).axes;
        axes.insert(FIRST_BUILD.to_owned(), "17".to_owned());
        axes.extend((index == 1).then(|| (ARM.to_owned(), BASELINE_ARM.to_owned())));
    }
    report.campaign.settings.reruns = Some(CampaignId::default());
    report
}

/// The kind of the one failure, and what the rerun comes to without `--fail-on new` and with it.
fn sort(mut report: Report, baseline: Option<&Report>) -> (Kind, [Conclusion; 2]) {
    let sorted = Rerun::of(&report, Some(&of_one_cell((1, 1))), baseline).unwrap();
    let [failure] = &sorted.failures[..] else { panic!("{} failures", sorted.failures.len()) };
    let conclusions = [false, true].map(|tolerates_known| {
        report.campaign.settings.tolerates_known = tolerates_known;
        sorted.conclusion(&report)
    });
    (failure.kind, conclusions)
}

#[test]
fn failures_are_sorted_by_rules_and_by_the_baseline() {
    use Conclusion::{Failures, Good, Inconclusive};
    let known = |mut report: Report| {
        report.signatures[0].bug = Some("JDK-1".to_owned());
        report
    };
    assert_eq!(sort(rerun((3, 10), Some((0, 10))), None), (Kind::New, [Failures, Failures]));
    assert_eq!(sort(rerun((3, 10), Some((2, 10))), None), (Kind::AlsoOnBaseline, [Failures, Good]));
    assert_eq!(sort(rerun((0, 10), Some((9, 10))), None), (Kind::AlsoOnBaseline, [Good, Good]), "a fix");
    assert_eq!(sort(rerun((10, 10), Some((1, 10))), None), (Kind::Worse, [Failures, Failures]));
    assert_eq!(sort(known(rerun((3, 10), Some((0, 10)))), None), (Kind::Known, [Failures, Good]));
    assert_eq!(sort(known(rerun((10, 10), Some((0, 10)))), None), (Kind::Worse, [Failures, Failures]));
    assert_eq!(sort(rerun((0, 10), None), None), (Kind::NotRepeated, [Good, Good]));
    assert_eq!(sort(rerun((0, 0), None), None), (Kind::NotRun, [Inconclusive, Inconclusive]));

    let mut baseline = of_one_cell((1, 3));
    assert_eq!(sort(rerun((3, 10), None), Some(&baseline)).0, Kind::AlsoOnBaseline);
    baseline.signatures[0].signature.id = "another".to_owned();
    assert_eq!(sort(rerun((3, 10), None), Some(&baseline)).0, Kind::New, "it failed there in another way");
}

#[test]
fn a_failure_is_not_called_new_for_sure_on_few_runs() {
    let said = |report| Rerun::of(&report, None, None).unwrap().statement(false).details.join("\n");
    assert!(said(rerun((1, 10), Some((0, 10)))).starts_with("New, though the baseline may have missed it"));
    assert_eq!(
        said(rerun((9, 10), Some((0, 10)))),
        "New: A: 0123456789ab AssertionError (9 of 10 runs now, 0 of 10 on the baseline's build)"
    );
    assert!(said(rerun((9, 10), None)).contains("There is no baseline for 1 new failure"));
}
