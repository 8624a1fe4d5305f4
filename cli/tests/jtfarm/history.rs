//! Campaigns in relation to each other, and to problem lists.

use std::process::Command;

use itertools::Itertools;
use serde_json::json;

use crate::lab::{Lab, cell, copy_jdk, counts, jdk, text};

#[test]
fn a_nightly_campaign_is_matched_by_names_and_has_a_history() {
    let lab = Lab::new();
    let on = |night: &str| {
        format!(
            r#"if (System.getProperty("test.jdk").endsWith("{night}")) throw new AssertionError("on {night}");"#
        )
    };
    lab.test("dir/Mended", "", &on("monday"));
    lab.test("dir/Broken", "", &on("tuesday"));
    lab.test("dir/Flaky", "", "if (turn() % 4 == 3) throw new Error();");
    for night in ["monday", "tuesday"] {
        copy_jdk(&lab.path(night));
        assert_eq!(
            lab.jtfarm(&format!("run --name nightly -n 8 --slots 1 --jdk release={night} suite")).code,
            1
        );
    }
    let changes = &lab.json("report nightly")["changes"];
    let cells = changes["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (text(&it["test"]), text(&it["change"])))
        .collect_vec();
    assert_eq!(cells, [("dir/Broken.java", "new"), ("dir/Mended.java", "fixed")]);
    let backwards = lab.jtfarm(&format!("report {} --baseline last", text(&changes["baseline"]))).stdout;
    assert!(backwards.contains("New: dir/Mended.java"), "{backwards}");

    let history = lab.json("history Mended");
    assert_eq!(
        (&history[0]["failures"], &history[0]["trials"], &history[1]),
        (&json!(8), &json!(16), &json!(null))
    );
    assert!(lab.jtfarm("history suite/dir/Mended.java").stdout.contains("  x.\n"));
    let flaky = lab.json("history --days 7");
    assert_eq!(
        flaky.as_array().unwrap().iter().map(|it| text(&it["test"])).collect_vec(),
        ["dir/Flaky.java"]
    );
    let seen = lab.json("history --signatures");
    assert!(text(&seen[0]["title"]).contains("tuesday"), "{seen}");
    assert_eq!(
        seen.as_array()
            .unwrap()
            .iter()
            .map(|it| it["campaigns"].as_array().unwrap().len())
            .sorted()
            .collect_vec(),
        [1, 1, 2]
    );
    assert_eq!(lab.jtfarm("history Absent").code, 2);

    assert!(lab.jtfarm("report --baseline last").stderr.contains("is this campaign"));

    lab.jtfarm("run --name nightly -n 8 --slots 1 --jdk release=monday suite/dir/Broken.java");
    assert!(lab.jtfarm("history dir.Broken").stdout.contains("  .x.\n"));
    assert_eq!(
        lab.json("history").as_array().unwrap().len(),
        1,
        "it was broken for a night, and is not flaky"
    );

    lab.jtfarm("delete last");
    lab.jtfarm("delete last");
    assert_eq!(lab.json("history Mended")[0]["trials"], 8);

    let (before, signatures) = (lab.json("history"), &lab.json("report nightly")["signatures"]);
    let of_flaky = signatures.as_array().unwrap().iter().find(|it| text(&it["title"]).contains("Flaky"));
    let again = lab.json(&format!("repro -n 4 {}", text(&of_flaky.unwrap()["example_run"])));
    assert_eq!((&again["totals"]["failed"], lab.json("history")), (&json!(1), before));
}

#[test]
fn jtreg_excludes_just_what_the_generated_list_names_and_a_recheck_finds_what_can_go() {
    let lab = Lab::new();
    let fails_once =
        r#"if (args.length > 0 && !Files.exists(NOTES.resolve("fixed"))) throw new AssertionError();"#;
    lab.test("Ids", "@run main Ids\n*/\n/* @test id=second\n@run main Ids fail", fails_once);
    lab.test("Fails", "", "throw new AssertionError();");
    lab.test("Passes", "", "");
    lab.jtfarm("run suite");
    let list = lab.jtfarm("report --format problemlist").stdout;
    let jtreg = jtfarm_jtreg::install::find_jtreg(None).unwrap().join("jtreg.jar");
    let listed = |list: &str| {
        lab.write("suite/ProblemList.txt", list);
        let mut command = Command::new(jdk().join("bin/java"));
        command
            .arg("-jar")
            .arg(&jtreg)
            .args(["-l", "-exclude:suite/ProblemList.txt", "suite"])
            .current_dir(lab.path(""));
        let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
        output.lines().filter(|line| line.contains(".java")).sorted().join(" ")
    };
    let elsewhere = list.replace("linux-x64", "linux-i586").replace("linux-aarch64", "linux-i586");
    assert_eq!(listed(&elsewhere), "Fails.java Ids.java#id0 Ids.java#second Passes.java");
    assert_eq!(listed(&format!("{list}Gone.java 1 generic-all\n")), "Ids.java#id0 Passes.java");

    lab.write("notes/fixed", "");
    lab.write("suite/ng/TEST.properties", "TestNG.dirs=.\n");
    lab.write(
        "suite/ng/Untagged.java",
        "public class Untagged { @org.testng.annotations.Test public void t() {} }",
    );
    let more = "Gone.java 1 generic-all\nIds.java#old 1 generic-all\nng/Untagged.java 1 windows-all\n";
    lab.write("suite/ProblemList.txt", &format!("{list}{more}"));
    let rechecked =
        lab.jtfarm("--json run --recheck suite/ProblemList.txt -n 5 -exclude:suite/ProblemList.txt");
    let report = rechecked.json();
    let missing =
        rechecked.stderr.lines().filter_map(|line| line.split_once(" is listed, but there is no such test"));
    assert_eq!(
        missing.map(|(line, _)| line.rsplit(' ').next().unwrap()).collect_vec(),
        ["Gone.java", "Ids.java#old"]
    );
    assert_eq!(
        (counts(cell(&report, "Ids")), &cell(&report, "Fails")["failed"]),
        ("problem_list".to_owned(), &json!(5))
    );
    assert_eq!(
        (&report["removable"], &report["stale_entries"]),
        (&json!([]), &json!(["Gone.java", "Ids.java#old"]))
    );
    let open = report["needs_more_runs"].as_array().unwrap();
    assert_eq!(
        (open.len(), text(&open[0]["test"]), &open[0]["more_runs"]),
        (1, "Ids.java#second", &json!(294))
    );

    let loosely = lab.json("run --recheck suite/ProblemList.txt --until-below 50% suite/Ids.java");
    assert_eq!(text(&loosely["removable"][0]["test"]), "Ids.java#second");
    assert_eq!(loosely["stale_entries"], report["stale_entries"]);
}
