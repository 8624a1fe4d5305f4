//! Tests of the compiler, and others whose classes change as they run, compile again in every replay.

use crate::lab::{Lab, causes, cell, counts};

const WRONG: &str = "class Wrong { int number = \"text\"; }";
const DIAGNOSTIC: &str = "Wrong.java:1:28: compiler.err.prob.found.req: (compiler.misc.inconvertible.types: java.lang.String, int)\n1 error\n";

fn check_compilations(mode: &str) {
    let lab = Lab::new();
    lab.write("suite/Wrong.java", WRONG);
    lab.write("suite/Wrong.out", &DIAGNOSTIC.replace('\n', "\r\n"));
    lab.write("suite/Other.out", &DIAGNOSTIC.replace("1 error", "2 errors"));
    lab.write("suite/Other.java", "public class Other {}");
    let has_other = r#"Files.exists(Path.of(System.getProperty("test.classes"), "Other.class"))"#;
    let expects = format!("if ({has_other} != Boolean.parseBoolean(args[0])) throw new Error();");
    let late =
        "@run main Late false\n@compile Other.java\n@run main Late true\n@clean Other\n@run main Late false";
    let tests = [
        ("Differs", "@compile/fail/ref=Other.out -XDrawDiagnostics Wrong.java", "", "failed"),
        ("Late", late, &expects, "passed"),
        ("Matches", "@compile/fail/ref=Wrong.out -XDrawDiagnostics Wrong.java", "", "passed"),
        ("Unexpected", "@compile/fail Other.java", "", "failed"),
    ];
    tests.iter().for_each(|(name, tags, body, _)| lab.test(name, tags, body));
    let run = || lab.json(&format!("run --slots 1 {mode} -Dvm=1 suite"));
    let (under_jtreg, replayed) = (run(), run());
    for (name, .., outcome) in tests {
        assert_eq!(counts(cell(&under_jtreg, name)), format!("1 {outcome}"), "{name}");
        assert_eq!(counts(cell(&replayed, name)), format!("1 {outcome}, 1 replayed"), "{name}");
    }
    assert_eq!(causes(&replayed), causes(&under_jtreg));

    // The reference file is read by each run, and is no source whose change would start jtreg.
    lab.write("suite/Other.out", DIAGNOSTIC);
    assert_eq!(lab.json(&format!("run {mode} -Dvm=1 suite/Differs.java"))["cells"][0]["passed"], 1);
}

#[test]
fn compilations_in_an_agent_have_the_verdicts_that_jtreg_gives() {
    check_compilations("-agentvm");
}

#[test]
fn compilations_by_a_javac_of_their_own_have_the_verdicts_that_jtreg_gives() {
    check_compilations("-othervm");
}

#[test]
fn a_test_that_writes_to_its_classes_finds_them_fresh_in_every_run() {
    let lab = Lab::new();
    let classes = r#"Path.of(System.getProperty("test.classes"))"#;
    lab.write("suite/Other.java", "public class Other {}");
    lab.test("AddsFile", "", &format!(r#"Files.createFile({classes}.resolve("once"));"#));
    lab.test(
        "Deletes",
        "@build Other\n@run main Deletes",
        &format!(r#"Files.delete({classes}.resolve("Other.class"));"#),
    );
    lab.test("WritesLater", "", &format!(r#"if (turn() > 0) Files.createFile({classes}.resolve("once"));"#));
    lab.test(
        "Copies",
        "",
        &format!(r#"Files.copy({classes}.resolve("Copies.class"), {classes}.resolve("Copy.class"));"#),
    );
    let report = lab.json("run -n 3 --slots 1 -agentvm suite");
    assert_eq!(counts(cell(&report, "AddsFile")), "3 passed, 2 replayed");
    assert_eq!(counts(cell(&report, "Deletes")), "3 passed, 2 replayed");
    assert_eq!(counts(cell(&report, "Copies")), "3 passed, 2 replayed");
    // Its first replay shows that it writes, and is done again under jtreg.
    assert_eq!(counts(cell(&report, "WritesLater")), "3 passed, 1 replayed");
}
