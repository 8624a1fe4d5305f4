use itertools::Itertools;
use jtfarm_model::{Conclusion, FailureKind, Format, Report};

use crate::formats::write;
use crate::report;

/// The values of an attribute of all such elements.
fn attributes(report: &Report, element: &str, name: &str) -> Vec<String> {
    let xml = write(report, Format::Junit);
    let tags = xml.lines().filter(|line| line.trim_start().starts_with(&format!("<{element} ")));
    let value = |tag: &str| Some(tag.split_once(&format!(" {name}=\""))?.1.split_once('"')?.0.to_owned());
    tags.filter_map(value).collect()
}

/// What Jenkins knows the cases of one test by, with each of these flag sets.
fn names(flag_sets: &[&str]) -> Vec<(String, String)> {
    let report = report(&flag_sets.iter().map(|&it| ("java/lang/A.java#id0", it, "h", 1, 2)).collect_vec());
    attributes(&report, "testsuite", "name")
        .into_iter()
        .zip(attributes(&report, "testcase", "classname"))
        .collect()
}

#[test]
fn names_stay_when_a_flag_changes() {
    let (suite, class) = &names(&["-Xmx1g"])[0];
    assert_eq!((&**suite, &**class), ("jdk 17 x86_64", "jdk 17 x86_64.java.lang.A"));
    let nights: [[&[&str]; 2]; 5] = [
        [&["-Xmx1g"], &["-Xcomp -Dseed=2"]],
        [&["-Xmx1g -XX:+UseG1GC", "-Xmx1g -XX:+UseZGC"], &["-ea -XX:+UseG1GC", "-ea -XX:+UseZGC"]],
        [&["", "-XX:MaxRAMPercentage=12.5", "-Xmx1g"], &["", "-XX:MaxRAMPercentage=6.25", "-Xmx2g"]],
        [&["", "-Xcomp"], &["", "-XX:+UnlockDiagnosticVMOptions -Xcomp -XX:+StressGCM"]],
        [&["", "-Xcomp"], &["", "-Xcomp", "-Xint"]],
    ];
    for [before, after] in nights {
        assert_eq!(names(before), names(after)[..before.len()], "{after:?}");
    }
}

#[test]
fn no_two_cells_have_one_name() {
    let sets = ["", "-a", "-b", "-a -b", "-b -a", "-Dx=1.5", "-Dx=1_5", "-XX:+UnlockDiagnosticVMOptions"];
    let names = names(&sets);
    assert_eq!(names.len(), sets.len());
    assert!(
        names.iter().map(|it| &it.0).all_unique() && names.iter().map(|it| &it.1).all_unique(),
        "{names:?}"
    );
}

#[test]
fn a_case_fails_just_if_the_campaign_does() {
    let mut report = report(&[("A.java", "", "h", 1, 4)]);
    let result = |report: &Report| {
        let elements = ["failure", "skipped", "flakyFailure"].into_iter();
        let found =
            elements.flat_map(|it| attributes(report, it, "message").pop().map(|message| (it, message)));
        let (element, message) = found.at_most_one().unwrap().unwrap_or_default();
        assert_eq!(element == "failure", report.conclusion() == Conclusion::Failures);
        format!("{element} {}", message.split(',').next().unwrap())
    };
    assert_eq!(result(&report), "failure 1 of 4");
    report.signatures[0].bug = Some("JDK-1".to_owned());
    assert_eq!(result(&report), "failure Known as JDK-1: 1 of 4");
    assert!(write(&report, Format::Junit).contains(r#"<property name="bug" value="JDK-1"/>"#));
    report.campaign.settings.tolerates_known = true;
    assert_eq!(result(&report), "skipped Known as JDK-1: 1 of 4");
    report.signatures[0].bug = None;
    report.campaign.settings.stop.retries = Some(3);
    assert_eq!(result(&report), "flakyFailure 1 of 4");

    // A lost entry leaves its run a pass.
    report.cells = crate::report(&[("A.java", "", "h", 0, 4)]).cells;
    report.campaign.progress.tally = report.cells[0].tally;
    report.signatures[0].signature.kind = FailureKind::TestRecording;
    assert_eq!(result(&report), " ");
    assert!(write(&report, Format::Text).contains("only with --strict-jfr"));
    report.campaign.settings.strict_jfr = true;
    assert_eq!(result(&report), "failure 1 of 4: AssertionError");
}
