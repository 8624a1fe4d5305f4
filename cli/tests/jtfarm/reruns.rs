//! Running again what failed in a campaign.

use itertools::Itertools;
use serde_json::Value;

use crate::lab::{Lab, cells, copy_jdk, text};
use crate::remote::Remote;

/// The JDK `name`, on which the test `regressed` fails if it `is_bad`.
fn build(lab: &Lab, name: &str, is_bad: bool) {
    if !lab.path(name).exists() {
        copy_jdk(&lab.path(name));
    }
    lab.write(&format!("{name}/quality"), if is_bad { "bad" } else { "good" });
}

fn write_tests(lab: &Lab) {
    let ids = ["regressed", "old", "known", "sound"];
    let tags = ids.map(|id| format!("@test id={id}\n@run main T {id}")).map(|tags| format!("/* {tags} */"));
    let class = r#"import java.nio.file.*; public class T { public static void main(String[] a) throws Exception {
        boolean isBad = Files.readString(Path.of(System.getProperty("test.jdk"), "quality")).equals("bad");
        if (Boolean.getBoolean("stress") && (a[0].equals("regressed") ? isBad : !a[0].equals("sound"))) {
            System.out.println("last words <of> " + a[0]);
            throw new Error("the " + a[0] + " one");
        } } }"#;
    lab.write("suite/T.java", &format!("{}\n{class}", tags.join("\n")));
}

/// Each as its kind, its test's id, and its failures now, on the baseline's build and in the baseline.
fn sorted(report: &Value) -> Vec<String> {
    let line = |it: &Value| {
        let counts = ["again", "on_baseline_build", "in_baseline_campaign"].map(|key| &it[key]["failures"]);
        format!(
            "{} {} {}",
            text(&it["kind"]),
            text(&it["test"]).trim_start_matches("T.java#"),
            counts.iter().join(" ")
        )
    };
    report["rerun"]["failures"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_shared_farm_reruns_failures_on_last_nights_build_from_the_same_path() {
    let (remote, _coordinator) = Remote::start("");
    let (lab, _worker) = (&remote.lab, remote.worker("one", ""));
    write_tests(lab);
    remote.jtfarm("rules add --bug JDK-1 --pattern 'the known one'");
    let night = "run --name nightly --fail-on new --jdk main=jdk --flags -Dstress=true suite";
    for is_bad in [false, true] {
        build(lab, "jdk", is_bad);
        assert_eq!(remote.jtfarm(night).code, 1);
    }
    let xml = remote.jtfarm("report --format junit").stdout;
    for part in
        ["<system-out>last words &lt;of&gt; regressed<", r#"<skipped message="Known as JDK-1: 1 of 1"#]
    {
        assert!(xml.contains(part), "{xml}");
    }

    // The farm has the files of both nights, so this machine needs none.
    std::fs::remove_dir_all(lab.path("suite")).unwrap();
    build(lab, "jdk", false);
    let rerun = remote.jtfarm("--json rerun nightly -n 2");
    assert_eq!(
        sorted(&rerun.json()),
        ["new regressed 2 0 0", "known known 2 2 1", "also_on_baseline old 2 2 1"]
    );
    assert_eq!((rerun.code, cells(&rerun.json()).len()), (1, 6));
    assert!(
        remote
            .jtfarm("report --format junit")
            .stdout
            .contains(r#"tests="6" failures="1" errors="0" skipped="4""#)
    );

    let fixed = remote.jtfarm("--json rerun nightly -n 1 --jdk jdk");
    assert_eq!(
        sorted(&fixed.json()),
        ["known known 1 null 1", "also_on_baseline old 1 null 1", "not_repeated regressed 0 null 0"]
    );
    assert!(fixed.code == 0 && fixed.stderr.contains("is the one under test"), "{}", fixed.stderr);
}

#[test]
fn the_local_farm_reruns_only_the_cells_that_failed_with_their_flags_and_conditions() {
    let lab = Lab::new();
    write_tests(&lab);
    build(&lab, "bad", true);
    build(&lab, "good", false);
    let run =
        "run --jdk bad --flags '' --flags -Dstress=true --condition processors=3 suite/T.java#regressed";
    let first = lab.json(run);
    let failed = &cells(&first)[1];

    let rerun = lab.jtfarm("--json rerun -n 2 --baseline-jdk good");
    let report = rerun.json();
    assert_eq!((rerun.code, sorted(&report)), (1, vec!["new regressed 2 0 null".to_owned()]));
    assert_eq!(cells(&report).iter().map(|it| &it["flags"]).collect_vec(), [&failed["flags"]; 2]);
    assert!(failed["flags"].to_string().contains("ActiveProcessorCount=3"));

    // The last campaign is now the rerun, and the cell on the baseline's build is not one of its failures.
    let fixed = lab.jtfarm("rerun -n 1 --jdk fix=good");
    assert!(fixed.code == 0 && fixed.stdout.contains("run again: 1 not seen again."), "{}", fixed.stdout);
    let nothing = lab.jtfarm("rerun");
    assert!(
        nothing.code == 0 && nothing.stderr.contains("has no failures to run again"),
        "{}",
        nothing.stderr
    );

    let again = format!("rerun {}", text(&first["campaign"]));
    let twice = lab.jtfarm(&format!("{again} --jdk a=good --jdk b=bad"));
    assert!(twice.code == 2 && twice.stderr.contains("two JDKs are named"), "{}", twice.stderr);
    lab.write("suite/T.java", "/* @test id=renamed */ class T {}");
    let gone = lab.jtfarm(&again);
    assert!(gone.code == 2 && gone.stderr.contains("T.java#regressed is no longer there"), "{}", gone.stderr);
}
