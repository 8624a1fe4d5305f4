//! Which changes to a test tree change which tests' keys. None of this needs a JVM.

use std::fs;
use std::path::PathBuf;

use jtfarm_model::Digest;

use super::{Inputs, Sources, Toolchain};

const TESTS: [&str; 4] = ["Imports", "Wildcard", "Helped", "Builds"];

struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.write("suite/TEST.ROOT", "requiredVersion=7+1\nexternal.lib.roots=..\n");
        tree.write(
            "lib/p/Outer.java",
            "package p; public class Outer { public static final int N = Inner.N; }",
        );
        tree.write("lib/p/Inner.java", "package p; class Inner { static final int N = 1; }");
        tree.write("lib/p/Unused.java", "package p; class Unused {}");
        tree.write("lib/q/Listed.java", "package q; public class Listed {}");
        tree.write("suite/a/Helper.java", "class Helper {}");
        tree.test("Imports", "@library /lib", "import p.Outer;", "Outer.N");
        tree.test(
            "Wildcard",
            "@library /lib",
            "import java.util.*; import p.*;",
            "new ArrayList() /* Outer */",
        );
        tree.test("Helped", "", "", "new Helper()");
        tree.test(
            "Builds",
            "@library /lib\n@build q.*\n@run main/othervm -cp x -Xint Builds",
            "",
            "\"Helper\"",
        );
        tree
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    fn write(&self, relative: &str, text: &str) {
        jtfarm_bundle::write_whole(&self.path(relative), text.as_bytes()).unwrap();
    }

    fn test(&self, name: &str, tags: &str, imports: &str, value: &str) {
        let text = format!("/* @test\n{tags}\n*/ {imports} class {name} {{ Object value = {value}; }}");
        self.write(&format!("suite/a/{name}.java"), &text);
    }

    fn inputs(&self, name: &str) -> Option<Inputs> {
        let test = format!("a/{name}.java");
        Inputs::of(&self.path("suite"), &test, &Toolchain::stand_in(), &Sources::default())
    }

    fn keys(&self) -> [Option<Digest>; 4] {
        TESTS.map(|name| Some(self.inputs(name)?.key))
    }
}

/// The tests whose keys the change alters. Each change is made to a fresh tree in another place.
fn changed_by(change: impl FnOnce(&Tree)) -> Vec<&'static str> {
    let (before, tree) = (Tree::new().keys(), Tree::new());
    assert!(before.iter().all(Option::is_some));
    change(&tree);
    let after = tree.keys();
    (0..TESTS.len()).filter(|&index| before[index] != after[index]).map(|index| TESTS[index]).collect()
}

#[test]
fn a_written_file_changes_the_keys_of_just_the_tests_that_read_it() {
    let cases: [(&str, &str, &[&str]); 14] = [
        ("suite/a/notes.txt", "", &[]),
        ("suite/a/Other.java", "/* @test */ class Other {}", &[]),
        ("lib/p/Unused.java", "package p; class Unused { int edited; }", &[]),
        ("suite/a/Helped.java", "/* @test */ class Helped { Helper edited; }", &["Helped"]),
        ("suite/a/Helper.java", "class Helper { int edited; }", &["Helped"]),
        // The test's class has this constant, and no trace of the file that it came from.
        ("lib/p/Inner.java", "package p; class Inner { static final int N = 2; }", &["Imports"]),
        ("lib/q/Added.java", "package q; class Added {}", &["Builds"]),
        // Each of these hides a class of the JDK or of a library.
        ("suite/a/ArrayList.java", "class ArrayList {}", &["Wildcard"]),
        ("lib/p/ArrayList.java", "package p; public class ArrayList {}", &["Wildcard"]),
        ("suite/a/Object.java", "class Object {}", &TESTS),
        ("suite/a/p/Outer.java", "package p; public class Outer {}", &["Imports"]),
        ("suite/a/Helper.class", "", &["Helped"]),
        ("suite/a/TEST.properties", "enablePreview=true", &TESTS),
        ("suite/a/TEST.properties", "modules=java.base/jdk.internal.misc", &TESTS),
    ];
    for (file, text, expected) in cases {
        assert_eq!(changed_by(|tree| tree.write(file, text)), expected, "{file}");
    }
}

#[test]
fn a_removed_file_changes_the_keys_of_the_tests_that_read_it() {
    assert_eq!(changed_by(|tree| fs::remove_file(tree.path("lib/p/Inner.java")).unwrap()), ["Imports"]);
    assert_eq!(changed_by(|tree| fs::remove_dir_all(tree.path("lib/p")).unwrap()), ["Imports", "Wildcard"]);
}

#[test]
fn only_builds_of_the_common_kind_are_made_without_jtreg() {
    let tree = Tree::new();
    tree.write("suite/a/Code.jasm", "class Code {}");
    tree.write("suite/a/java.base/java/lang/Patch.java", "package java.lang; class Patch {}");
    let (made, keyed, unknown) = (Some(true), Some(false), None);
    for (tags, expected) in [
        ("@clean T\n@compile -g T.java\n@run main T", made),
        ("@compile T.java", keyed),
        ("@compile/fail Helper.java\n@run main T", keyed),
        ("@run main T\n@compile Helper.java", keyed),
        ("@build Helper\n@clean Helper\n@run main T", keyed),
        ("@build Code\n@run main T", keyed),
        ("@build java.base/java.lang.Patch\n@run main T", keyed),
        ("@compile -cp elsewhere T.java\n@run main T", unknown),
        ("@compile -processor P T.java\n@run main T", unknown),
        ("@run main Missing", unknown),
    ] {
        tree.test("T", tags, "", "null");
        assert_eq!(tree.inputs("T").map(|it| it.can_be_compiled_without_jtreg()), expected, "{tags}");
    }
}

#[test]
fn a_library_file_has_one_key_for_all_tests_unless_it_needs_their_modules() {
    let tree = Tree::new();
    tree.write("lib/p/Unsafe.java", "package p; public class Unsafe { jdk.internal.misc.VM vm; }");
    let key = |modules: &str, class: &str| {
        tree.test("T", &format!("@library /lib\n{modules}"), "", &format!("new p.{class}()"));
        let inputs = tree.inputs("T").unwrap();
        inputs.key_of_file(inputs.graph.index_of(&tree.path(&format!("lib/p/{class}.java"))), &[])
    };
    let modules = "@modules java.base/jdk.internal.misc";
    assert_eq!(key("", "Outer"), key(modules, "Outer"));
    assert_ne!(key("", "Unsafe"), key(modules, "Unsafe"));
}
