//! What has been compiled is used again, and never when it is stale.

use crate::lab::{Lab, copy_jdk, counts};

#[test]
fn edits_and_rebuilds_are_seen_by_the_next_campaign() {
    let lab = Lab::new();
    copy_jdk(&lab.path("jdk"));
    lab.write("suite/TEST.ROOT", "requiredVersion=6+1\nexternal.lib.roots=..\n");
    let library = |value: u8| {
        let (path, source) = (
            "shared/Library.java",
            format!("public class Library {{ public static final int VALUE = {value}; }}"),
        );
        let modified = lab.path(path).metadata().and_then(|metadata| metadata.modified());
        lab.write(path, &source);
        // As `cp -p` or an unpacked archive would leave it, so that jtreg's own check sees nothing.
        modified.map(|time| std::fs::File::open(lab.path(path)).unwrap().set_modified(time).unwrap()).ok();
    };
    let test = |expected: u8| {
        lab.test(
            "Uses",
            "@library /shared\n@build Library\n@run main Uses",
            &format!("if (Library.VALUE != {expected}) throw new Error();"),
        )
    };
    let run = || counts(&lab.json("run --jdk jdk suite")["cells"][0]);
    library(1);
    test(1);
    assert_eq!([run(), run()], ["1 passed", "1 passed, 1 replayed"]);
    library(2);
    assert_eq!(run(), "1 failed");
    test(2);
    assert_eq!([run(), run()], ["1 passed", "1 passed, 1 replayed"]);
    lab.write("jdk/release", "JAVA_VERSION=\"17\"\n");
    let refused = lab.jtfarm("extend -n 1");
    assert!(
        refused.code == 2 && refused.stderr.contains("has changed since this campaign ran"),
        "{}",
        refused.stderr
    );
    assert_eq!(run(), "1 passed");
}

#[test]
fn a_test_is_compiled_once_for_all_slots_flag_sets_and_campaigns() {
    let lab = Lab::new();
    copy_jdk(&lab.path("jdk"));
    let javac = format!(
        "#!/bin/sh\necho >> {}\nexec {} \"$@\"\n",
        lab.path("notes/javac").display(),
        crate::lab::jdk().join("bin/javac").display()
    );
    lab.write("jdk/bin/javac", &javac);
    lab.test("Small", "", "");
    for flags in ["--flags -Xint --flags -Da=b", "--no-replay --flags -Dc=d"] {
        assert_eq!(lab.jtfarm(&format!("run -n 3 --slots 3 --jdk jdk {flags} suite")).code, 0);
    }
    assert_eq!(lab.notes("javac"), ["\n"]);
}

#[test]
fn a_campaign_stops_when_its_jdk_changes_under_it() {
    let lab = Lab::new();
    copy_jdk(&lab.path("jdk"));
    lab.test(
        "Rebuilds",
        "",
        r#"if (turn() == 2) { Files.writeString(NOTES.resolve("../jdk/release"), ""); throw new Error(); }"#,
    );
    let finished = lab.jtfarm("run --json -n 50 --slots 1 --jdk jdk suite");
    assert_eq!(
        (counts(&finished.json()["cells"][0]).as_str(), finished.code),
        ("2 passed, 1 replayed, inputs_changed", 3)
    );
}

#[test]
fn tests_of_an_old_suite_keep_their_own_classes_of_one_name() {
    let lab = Lab::new();
    lab.write("suite/TEST.ROOT", "");
    for name in ["First", "Second"] {
        let check = format!("if (!new Helper().name.equals(\"{name}\")) throw new Error();");
        lab.write(&format!("suite/{name}.java"), &format!("/* @test */ public class {name} {{ public static void main(String[] args) {{ {check} }} }} class Helper {{ String name = \"{name}\"; }}"));
    }
    for mode in ["", "--no-replay"] {
        assert_eq!(lab.json(&format!("run -n 3 --slots 1 {mode} suite"))["totals"]["passed"], 6);
    }
}
