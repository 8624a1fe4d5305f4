use jtfarm_model::{Build, Format, Report};
use jtfarm_report::formats::Document;

use crate::report;

pub fn write(report: &Report, format: Format) -> String {
    let build =
        |name: &str| Build { name: name.to_owned(), version: format!("{name}.0.2+7"), ..Build::default() };
    let builds = &["17", "21", "23", "25"].map(build);
    let (commands, machines, mut out) = (Default::default(), Default::default(), Vec::new());
    let coordinator = &Default::default();
    let document = Document {
        report,
        builds,
        reproducer: None,
        changes: None,
        rerun: None,
        failed_runs: None,
        coordinator,
        commands,
        machines,
        all: false,
    };
    document.write(format, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn each_line_goes_to_the_list_that_hides_least_and_says_what_it_hides() {
    let rows = [
        ("Any.java#id1", "x86_32", "h", 1, 9),
        ("Any.java#id1", "x86_32 -Xcomp", "h", 1, 9),
        ("Any.java#id1", "x86_32 -Xint", "h", 0, 9),
        ("Any.java#id1", "aarch64", "h", 0, 9),
        ("Compiled.java", "", "h", 0, 9),
        ("Compiled.java", "-Xcomp", "h", 2, 9),
        ("Compiled.java", "aarch64 -Xcomp", "h", 2, 9),
        ("Frames.java", "", "h", 0, 9),
        ("Frames.java", "openj9", "h", 9, 9),
        ("Generations.java", "21 -XX:+UseZGC", "h", 0, 9),
        ("Generations.java", "21 -XX:+UseZGC -XX:+ZGenerational", "h", 3, 9),
        ("Once.java", "", "h", 0, 1),
        ("Once.java", "other", "h", 1, 1),
        ("Has space.java", "", "h", 1, 9),
    ];
    let mut report = report(&rows);
    report.signatures[0].bug = Some("JDK-8000001".to_owned());
    let expected = "
# jdk: ProblemList.txt
# The next line also hides 1 passing cell:
#   JDK 17, x86_32, -Xint
Any.java#id1 8000001 linux-i586 AssertionError
# A problem list cannot name this test: Has space.java 8000001 linux-x64 AssertionError
# The next line also hides 1 passing cell:
#   JDK 17, x86_64
Once.java 8000001 linux-x64 AssertionError

# jdk: ProblemList-generational-zgc.txt, which is used only with -XX:+UseZGC
Generations.java 8000001 linux-x64 AssertionError

# jdk: ProblemList-Xcomp.txt, which is used only with -Xcomp
Compiled.java 8000001 linux-x64,linux-aarch64 AssertionError

# jdk: ProblemList-openj9.txt, a list for that VM alone
Frames.java 8000001 linux-x64 AssertionError
";
    assert_eq!(write(&report, Format::ProblemList).split_once('\n').unwrap().1, expected);
}

#[test]
fn the_list_for_zgc_is_the_one_that_the_jdks_version_reads() {
    let cases = [
        ("21 -XX:+UseZGC", "zgc"),
        ("23 -XX:+UseZGC", "generational-zgc"),
        ("23 -XX:+UseZGC -XX:-ZGenerational", "zgc"),
        ("25 -XX:+UseZGC -XX:+ZGenerational", "zgc"),
    ];
    for (setup, list) in cases {
        let written = write(&report(&[("Test.java", setup, "h", 1, 9)]), Format::ProblemList);
        assert!(written.contains(&format!("ProblemList-{list}.txt")), "{setup}: {written}");
    }
}

#[test]
fn text_stays_text_in_every_format() {
    let hostile = "=<b>&|`\u{1b}[2J\u{fffe}\n# x";
    let mut report = report(&[(hostile, "-Xcomp", hostile, 1, 2)]);
    let signature = &mut report.signatures[0].signature;
    (signature.title, signature.lines) = (hostile.to_owned(), format!("{hostile}\n```\n]]>"));
    for format in
        [Format::Text, Format::Junit, Format::Csv, Format::Html, Format::Markdown, Format::ProblemList]
    {
        let text = write(&report, format);
        assert!(text.contains("\\u{1b}[2J") && !text.contains(['\u{1b}', '\u{fffe}']), "{format}: {text}");
        assert_eq!(text.contains("=<b>"), !matches!(format, Format::Junit | Format::Html), "{format}");
    }
    assert!(
        write(&report, Format::Csv)
            .contains("jdk,'=<b>&|`\\u{1b}[2J\\u{fffe}\\n# x,17,x86_64,,'-Xcomp,,1,1,")
    );
    assert!(write(&report, Format::Markdown).contains("| ``=<b>&\\|`\\u{1b}"));
}

#[test]
fn json_escapes_what_a_terminal_would_obey() {
    let name = "é\u{9b}\u{202e}";
    let text = write(&report(&[(name, "", "h", 1, 2)]), Format::Json);
    assert!(text.contains(r#""test":"é\u009b\u202e""#), "{text}");
}

#[test]
fn a_bug_report_gives_each_cause_its_own_rate() {
    let mut report = report(&[("T", "", "h", 20, 20)]);
    report.signatures[0].occurrences[0].count = 8;
    assert!(write(&report, Format::Markdown).contains("| 8 of 20, 40% (19–64%) |"));
}
