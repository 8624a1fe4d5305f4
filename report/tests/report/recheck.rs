use jtfarm_model::{Format, Report};
use serde_json::{Value, json};

use crate::formats::write;
use crate::report;

fn rechecked() -> Report {
    let mut report = report(&[
        ("Enough", "", "h", 0, 299),
        ("Fails", "", "h", 1, 400),
        ("Few", "", "h", 0, 5),
        ("Uneven", "", "h", 0, 1000),
        ("Uneven", "-Xcomp", "h", 0, 298),
    ]);
    report.campaign.settings.rechecks = Some("ProblemList.txt".to_owned());
    report.campaign.settings.stale_entries = vec!["Gone.java".to_owned()];
    report
}

#[test]
fn an_entry_can_go_only_when_every_cell_is_under_the_bound() {
    let expected = "\
Entries of ProblemList.txt, by platform: 1 shown to fail less often than 1.0%, 2 needing more runs, 1 still failing, 1 stale.
  Can be taken off: Enough on linux-x64 (0 of 299)
  Needs 294 more runs: Few on linux-x64 (0 of 5)
  Needs 1 more run: Uneven on linux-x64 (0 of 1298)
  Stale, since there is no such test: Gone.java
  `jtfarm extend 00000000 -n 294 --max-failures 1` gives them those runs.
";
    let text = write(&rechecked(), Format::Text);
    assert!(text.contains(expected), "{text}");
}

#[test]
fn until_below_sets_the_bound() {
    let mut report = rechecked();
    report.campaign.settings.stop.until_below = Some(0.001);
    let json: Value = serde_json::from_str(&write(&report, Format::Json)).unwrap();
    assert_eq!((&json["removable"], &json["removable_below"]), (&json!([]), &json!(0.001)));
    assert_eq!(json["needs_more_runs"][0]["more_runs"], 2995 - 299);
    assert_eq!(json["stale_entries"], json!(["Gone.java"]));
}
