use std::time::Duration;

use itertools::Itertools;
use jtfarm_model::{IdChange, Report, StopRule};
use jtfarm_report::baseline::Baseline;

use crate::{Row, changes, report};

fn words(now: &Report, before: &Report) -> Vec<&'static str> {
    changes(now, &[before]).signatures.iter().map(|it| it.word()).collect()
}

#[test]
fn only_changes_beyond_chance_are_called_changes() {
    let night = |failures: [u64; 5]| {
        let rows = ["New", "Worse", "Fixed", "Same", "Slight"].into_iter().zip(failures);
        report(&rows.map(|(test, failed)| -> Row { (test, "", "h", failed, 200) }).collect::<Vec<_>>())
    };
    let found = changes(&night([20, 60, 0, 11, 2]), &[&night([0, 10, 15, 10, 0])]);
    let cells: Vec<_> = found.cells.iter().map(|it| (it.of.label.test.as_str(), it.word())).collect();
    assert_eq!(
        (found.matched_cells, cells),
        (5, vec![("New", "New"), ("Worse", "Worse"), ("Fixed", "Fixed")])
    );

    let found = changes(&night([0; 5]), &[&night([0, 0, 0, 0, 1])]);
    assert_eq!((found.signatures[0].word(), found.cells.len()), ("Not seen, perhaps by chance", 0));
    assert_eq!(changes(&night([9; 5]), &[&report(&[("New", "aarch64", "h", 0, 200)])]).matched_cells, 0);
}

#[test]
fn a_regression_that_fails_each_of_many_tests_once_is_seen_under_any_stop_rule() {
    let names = (0..200).map(|number| format!("T{number}")).collect_vec();
    let night = |failing: usize, stop| {
        let rows =
            names.iter().enumerate().map(|(index, name)| (&**name, "", "h", u64::from(index < failing), 3));
        let mut report = report(&rows.collect_vec());
        report.campaign.settings.stop = StopRule { runs: Some(3), ..stop };
        report
    };
    let timed = StopRule { duration: Some(Duration::from_secs(3600)), ..StopRule::default() };
    assert_eq!(words(&night(20, timed), &night(1, timed)), ["Worse"]);
    let impatient = StopRule { max_failures: Some(1), ..StopRule::default() };
    assert_eq!(words(&night(20, impatient), &night(1, impatient)), ["Worse"]);
}

#[test]
fn a_signature_is_new_or_fixed_only_if_no_cell_of_the_other_campaign_has_it() {
    let (clean, failing) = (report(&[("Old", "", "h", 0, 20)]), report(&[("Old", "", "h", 20, 20)]));
    let moved = report(&[("Old", "", "h", 0, 20), ("Added", "", "h", 20, 20)]);
    assert_eq!(words(&moved, &failing), ["Better"]);
    assert_eq!(words(&failing, &moved), ["Worse"]);
    assert_eq!(words(&moved, &clean), ["New, in cells that did not run before"]);
    assert_eq!(words(&clean, &moved), [""; 0], "its test has not run");
    assert!(
        changes(&failing, &[&report(&[("Other", "", "h", 0, 9)])])
            .headline()
            .starts_with("Nothing is compared")
    );
}

#[test]
fn the_signatures_of_one_rule_are_one_cause_whichever_leads() {
    let [before, now] = ["aaaaaaaaaaaa", "bbbbbbbbbbbb"].map(|id| {
        let mut report = report(&[("T", "", "h", 20, 20)]);
        (report.signatures[0].signature.id, report.signatures[0].rule) =
            (id.to_owned(), Some("JDK-1".to_owned()));
        report
    });
    assert_eq!(words(&now, &before), [""; 0]);
}

#[test]
fn a_large_change_in_one_test_is_shown_however_the_runs_stopped() {
    let before = report(&[("T", "", "h", 6, 30)]);
    let mut stopped = report(&[("T", "", "h", 5, 5)]);
    stopped.campaign.settings.stop =
        StopRule { runs: Some(30), max_failures: Some(5), ..StopRule::default() };
    assert_eq!((words(&stopped, &before), words(&before, &stopped)), (vec!["Worse"], vec!["Better"]));

    let mut extended = report(&[("T", "", "h", 20, 30)]);
    extended.campaign.extended = true;
    assert_eq!(words(&extended, &before), ["Worse"]);
}

#[test]
fn huge_counts_beside_tiny_ones_show_only_what_is_there() {
    let stopped = |failures, runs| {
        let mut report = report(&[("T", "", "h", failures, runs)]);
        report.campaign.settings.stop.max_failures = Some(failures as u32);
        report
    };
    assert_eq!(words(&stopped(50_000, 100_000), &stopped(1, 5)), [""; 0]);
    assert_eq!(words(&stopped(50_000, 100_000), &stopped(1, 30)), ["Worse"]);
    assert_eq!(words(&stopped(50_000, 100_000), &stopped(1000, 100_000)), ["Worse"]);
}

#[test]
fn each_cell_is_compared_with_the_last_campaign_that_ran_it() {
    let full = report(&[("Rerun", "", "h", 20, 20), ("Other", "", "h", 0, 20)]);
    let rerun = report(&[("Rerun", "", "h", 0, 10)]);
    let now = report(&[("Rerun", "", "h", 0, 20), ("Other", "", "h", 20, 20)]);
    let mut baseline = Baseline::new(&now);
    baseline.add(&rerun);
    assert_eq!(baseline.missing_cells().unwrap().tests().collect_vec(), ["Other"]);
    baseline.add(&full);
    assert!(baseline.missing_cells().is_none());

    let found = changes(&now, &[&rerun, &full]);
    let cells = found.cells.iter().map(|it| (&*it.of.label.test, it.word(), it.counts())).collect_vec();
    assert_eq!(cells, [("Other", "New", "20 of 20 runs, from 0 of 20".to_owned())]);
    assert_eq!(found.signatures[0].word(), "New", "the rerun has replaced the results that had it");
}

#[test]
fn a_cause_that_has_been_split_since_the_baseline_is_neither_new_nor_fixed() {
    let before = report(&[("A", "", "h", 100, 200), ("B", "", "h", 100, 200)]);
    // The first cause has all of A's failures and half of B's, and the second has the rest.
    let split = |in_b: u64| {
        let mut now = report(&[("A", "", "h", 100, 200), ("B", "", "h", 2 * in_b, 200)]);
        let whole = now.signatures.remove(0);
        for (id, counts) in [("first", [100, in_b]), ("second", [0, in_b])] {
            let mut part = whole.clone();
            part.id_changes = vec![IdChange { former: whole.signature.id.clone(), current: id.to_owned() }];
            (part.signature.id, part.signature.version, part.count) = (id.to_owned(), 2, counts.iter().sum());
            part.occurrences.iter_mut().zip(counts).for_each(|(found, count)| found.count = count);
            part.occurrences.retain(|found| found.count > 0);
            now.signatures.push(part);
        }
        now
    };
    assert_eq!(words(&split(50), &before), [""; 0]);
    assert_eq!(words(&before, &split(50)), [""; 0]);
    assert_eq!(words(&split(100), &before), ["Worse", "Worse"]);

    let mut of_today = before.clone();
    of_today.signatures[0].signature.version = 2;
    assert_eq!(words(&split(50), &of_today), ["New", "New", "Fixed"]);
}
