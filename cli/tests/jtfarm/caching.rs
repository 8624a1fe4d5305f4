//! What has been compiled is used again, and never when it is stale.

use std::fs;

use itertools::Itertools;

use crate::lab::{Lab, cells, copy_jdk, counts, wait_until};
use crate::remote::Remote;
use crate::shared_farm::on_workers;

/// A test's body that notes each class file that it has been given, with a hash of its bytes.
const NOTES_ITS_CLASSES: &str = r#"
    var lines = new java.util.TreeSet<String>();
    for (String directory : System.getProperty("test.class.path").split(":"))
        if (Files.exists(Path.of(directory)))
            for (Path file : Files.walk(Path.of(directory)).filter(Files::isRegularFile).toList())
                lines.add(file.toString().replaceAll(".*/classes[^/]*/", "") + " "
                    + java.util.Arrays.hashCode(Files.readAllBytes(file)));
    Files.write(NOTES.resolve("classes"), lines);"#;

/// Makes `jdk`, whose javac notes the files that it is given.
fn watched_jdk(lab: &Lab) {
    copy_jdk(&lab.path("jdk"));
    let (notes, javac) = (lab.path("notes/javac"), crate::lab::jdk().join("bin/javac"));
    let words = r#"for word; do case $word in @*) cat "${word#@}";; -*) ;; *) echo "$word";; esac; done"#;
    let script = format!("#!/bin/sh\n{words} >> {}\nexec {} \"$@\"\n", notes.display(), javac.display());
    lab.write("jdk/bin/javac", &script);
}

/// The classes whose files javac has been given since the last call, sorted.
fn compiled(lab: &Lab) -> String {
    let words = lab.notes("javac").concat();
    lab.write("notes/javac", "");
    words.lines().filter_map(|word| word.strip_suffix(".java")?.rsplit('/').next()).sorted().join(" ")
}

/// `First` and `Second` both build `Built`, and import `Imported`, which inlines a constant of `Constant`.
fn tests_with_a_library(lab: &Lab, body: &str) {
    lab.write("suite/lib/p/Built.java", "package p; public class Built { class Inner {} }");
    lab.write(
        "suite/lib/p/Imported.java",
        "package p; public class Imported { public static final int N = Constant.N; }",
    );
    lab.write("suite/lib/p/Constant.java", "package p; class Constant { static final int N = 1; }");
    lab.write("suite/lib/p/Unused.java", "package p; public class Unused {}");
    for name in ["First", "Second"] {
        test_with_the_library(lab, name, "import p.Imported;", body);
    }
}

fn test_with_the_library(lab: &Lab, name: &str, imports: &str, body: &str) {
    lab.test(name, &format!("@library /lib\n@build p.Built\n@run main {name}"), body);
    let file = format!("suite/{name}.java");
    lab.write(&file, &format!("{imports}\n{}", fs::read_to_string(lab.path(&file)).unwrap()));
}

fn all_counts(report: &serde_json::Value) -> String {
    cells(report).iter().map(counts).join("; ")
}

#[test]
fn only_what_an_edit_reaches_is_compiled_and_without_jtreg() {
    let lab = Lab::new();
    watched_jdk(&lab);
    tests_with_a_library(&lab, "if (Imported.N != 1) throw new Error();");
    let run = || {
        let counts = all_counts(&lab.json("run --slots 1 --jdk jdk suite"));
        format!("{counts}; compiled {}", compiled(&lab))
    };
    assert_eq!(run(), "1 passed; 1 passed; compiled Built First Imported Second");

    test_with_the_library(&lab, "First", "import p.Imported;", "if (Imported.N != 2) throw new Error();");
    lab.write("suite/lib/p/Unused.java", "package p; this does not compile");
    assert_eq!(run(), "1 failed, 1 replayed; 1 passed, 1 replayed; compiled First");

    // As `cp -p` would leave it: the same size and time, so that jtreg's own check sees nothing.
    let constant = lab.path("suite/lib/p/Constant.java");
    let modified = constant.metadata().unwrap().modified().unwrap();
    fs::write(&constant, "package p; class Constant { static final int N = 2; }").unwrap();
    fs::File::open(&constant).unwrap().set_modified(modified).unwrap();
    assert_eq!(run(), "1 passed, 1 replayed; 1 failed, 1 replayed; compiled First Second");

    wait_until(|| lab.processes("local-farm").is_empty());
    for file in lab.path("data/local/worker/compiled/classes").read_dir().unwrap().flatten() {
        let mut bytes = fs::read(file.path()).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(file.path(), bytes).unwrap();
    }
    assert_eq!(run(), "1 passed, 1 replayed; 1 failed, 1 replayed; compiled Built First Second");
}

#[test]
fn an_edited_test_gets_just_the_classes_and_the_errors_of_a_clean_jtreg() {
    let lab = Lab::new();
    tests_with_a_library(&lab, "");
    let run = |options: &str| {
        lab.write("notes/classes", "");
        let report = lab.json(&format!("{options} run suite/First.java"));
        (all_counts(&report), lab.notes("classes"), report["signatures"][0]["title"].clone())
    };
    run("");
    // The first no longer needs two classes that are cached, and needs one that is not. In the second, `Constant`
    // only looks like a use of the library's class.
    let edits = [
        ("", "new p.Unused();"),
        ("import p.*;", "int Constant; new Unused() {};"),
        ("", "does not compile"),
    ];
    for (number, (imports, statement)) in edits.into_iter().enumerate() {
        test_with_the_library(&lab, "First", imports, &format!("{statement}{NOTES_ITS_CLASSES}"));
        let ((counts, classes, signature), clean) = (run(""), run(&format!("--data-dir clean{number}")));
        let compiles = statement.ends_with(';');
        assert_eq!(counts, if compiles { "1 passed, 1 replayed" } else { "1 failed" });
        assert_eq!((classes[0].contains("p/Unused.class"), signature.is_null()), (compiles, compiles));
        assert_eq!(
            (counts.trim_end_matches(", 1 replayed"), classes, signature),
            (&*clean.0, clean.1, clean.2)
        );
    }
}

#[test]
fn a_second_worker_compiles_nothing_that_the_first_has_compiled() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    watched_jdk(lab);
    tests_with_a_library(lab, "if (Imported.N != 1) throw new Error();");
    let run = |worker: &str| {
        let _worker = remote.worker(worker, "");
        let jdk =
            on_workers().replace(crate::lab::jdk().to_str().unwrap(), lab.path("jdk").to_str().unwrap());
        (all_counts(&remote.json(&format!("run {jdk} suite"))), compiled(lab))
    };
    // jtreg would obey this tag in every run.
    lab.test("Third", "@compile Third.java\n@run main Third", "");
    assert_eq!(run("first").1, "Built First Imported Second Third");
    assert_eq!(run("second"), (["1 passed, 1 replayed"; 3].join("; "), String::new()));
}

#[test]
fn a_rebuilt_jdk_compiles_again_only_if_its_compiler_has_changed() {
    let lab = Lab::new();
    watched_jdk(&lab);
    lab.test("Small", "", "");
    let run = || (all_counts(&lab.json("run --jdk jdk suite")), compiled(&lab));
    assert_eq!(run(), ("1 passed".into(), "Small".into()));
    let append = |file: &str| lab.write(file, &(fs::read_to_string(lab.path(file)).unwrap() + "\n"));
    append("jdk/release");
    let refused = lab.jtfarm("extend -n 1");
    assert!(
        refused.code == 2 && refused.stderr.contains("has changed since this campaign ran"),
        "{}",
        refused.stderr
    );
    assert_eq!(run(), ("1 passed, 1 replayed".into(), "".into()));
    append("jdk/bin/javac");
    assert_eq!(run(), ("1 passed, 1 replayed".into(), "Small".into()));
}

#[test]
fn a_test_is_compiled_once_for_all_slots_flag_sets_and_campaigns() {
    let lab = Lab::new();
    watched_jdk(&lab);
    lab.test("Small", "", "");
    for flags in ["--flags -Xint --flags -Da=b", "--no-replay --flags -Dc=d"] {
        assert_eq!(lab.jtfarm(&format!("run -n 3 --slots 3 --jdk jdk {flags} suite")).code, 0);
    }
    assert_eq!(compiled(&lab), "Small");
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
