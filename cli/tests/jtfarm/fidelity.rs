//! A replayed JVM gets what jtreg's would.

use itertools::Itertools;
use regex::Regex;

use crate::lab::{Lab, cells, text};

const REPORT_SURROUNDINGS: &str = r#"
    Path temporary = Path.of(System.getProperty("java.io.tmpdir"));
    var seen = new java.util.ArrayList<String>();
    seen.addAll(java.util.List.of(Files.readString(Path.of("/proc/self/cmdline")).split("\0", -1)));
    seen.addAll(new java.util.TreeSet<>(java.util.List.of(Files.readString(Path.of("/proc/self/environ")).split("\0"))));
    seen.add("arguments " + String.join("|", args));
    seen.add("scratch " + java.util.List.of(new java.io.File(".").list()));
    seen.add("stdin " + System.in.read() + " " + Files.readSymbolicLink(Path.of("/proc/self/fd/0")).toString().split(":")[0]);
    seen.add("temporary " + java.util.List.of(temporary.toFile().list()));
    String name = System.getProperty("test.name");
    Files.createFile(temporary.resolve(name));
    Files.createFile(Path.of("litter"));
    Files.write(NOTES.resolve("seen." + name + "." + replayed() + "." + turn()), seen);
"#;

/// Only the run's own directories and seed may differ.
fn normalized(seen: &str) -> String {
    let slots = [
        (r"/tmp/jtfarm-\w+/[0-9a-f]{7}", "TEMPORARY"),
        (r"/[^:=\s]*/(runs/\w+/(work/)?classes|classes-\w+)", "CLASSES"),
        (r"/[^:=\s]*\.jta", "ARGUMENT_FILE"),
        (r"seed=-?\d+", "seed=SEED"),
    ];
    slots.iter().fold(seen.to_owned(), |text, (pattern, slot)| {
        Regex::new(pattern).unwrap().replace_all(&text, *slot).into_owned()
    })
}

#[test]
fn arguments_environment_and_directories_are_the_same_both_ways() {
    let lab = Lab::new();
    lab.write("suite/lib/Library.java", "public class Library {}");
    let modules = "@modules java.base/jdk.internal.misc:+open java.logging\n@library /lib\n@build Library";
    let actions = [
        ("Main", "@run main/othervm -Xss2m -Da=$x;* Main \"a b\" (c)|\\d é"),
        ("Driver", "@run driver Driver x"),
        ("Smart", "@run main Smart -child=\"${test.vm.opts} ${test.java.opts}\" ${test.classes}"),
        ("Boot", "@run main/bootclasspath/othervm Boot"),
        ("Ng", "@run testng Ng"),
        ("Unit", "@run junit Unit"),
    ];
    for (name, action) in actions {
        let annotation = [("Ng", "org.testng.annotations"), ("Unit", "org.junit")]
            .into_iter()
            .find(|(test, _)| *test == name);
        let method = annotation.map(|(_, package)| {
            format!("}}\n@{package}.Test public void test() throws Exception {{ main(new String[0]);")
        });
        lab.test(
            name,
            &format!("{modules}\n{action}"),
            &format!("{REPORT_SURROUNDINGS}{}", method.unwrap_or_default()),
        );
    }
    let flags = r#"--flags "-XX:CompileCommand=quiet '-Dspaced=a b'" -- -ea -Dvm={a,b} -javacoption:-encoding -javacoption:UTF-8 -e:EMPTY=,MINE"#;
    for (name, _) in actions {
        for mode in ["--no-replay", ""] {
            let mut command =
                lab.command(&format!("run --json -n 2 --slots 1 {mode} {flags} suite/{name}.java"));
            let report = crate::lab::Finished::from(
                command.env("MINE", "my value").env("SECRET", "x").output().unwrap(),
            )
            .json();
            assert_eq!(cells(&report)[0]["passed"], 2, "{report}");
        }
        let seen = |replayed| {
            lab.notes(&format!("seen.{name}.java.{replayed}"))
                .iter()
                .map(|seen| normalized(seen))
                .collect_vec()
        };
        let (under_jtreg, replayed) = (seen(false), seen(true));
        assert_eq!(replayed.len(), 2, "{name}");
        for (theirs, ours) in under_jtreg.iter().zip(&replayed) {
            assert_eq!(theirs.lines().collect_vec(), ours.lines().collect_vec(), "{name}");
        }
        assert!(
            !replayed[0].contains("seed=") && replayed[1].contains("\n-Djdk.test.lib.random.seed=SEED\n")
        );
        assert!(
            replayed[1].contains("MINE=my value\n")
                && !replayed[1].contains("SECRET")
                && replayed[1].ends_with("temporary []\n")
        );
        assert_eq!(replayed[1].contains("\n-ea\n"), name != "Driver");
    }
}

#[test]
fn each_run_has_its_own_recorded_seed_unless_the_user_gives_one() {
    let lab = Lab::new();
    let note_seed = r#"Files.writeString(NOTES.resolve("seed." + (100 + turn())), System.getProperty("jdk.test.lib.random.seed", "null"));"#;
    lab.test("Seeded", "", note_seed);
    lab.jtfarm("run -n 12 --slots 1 suite");
    let recorded =
        lab.json("report --runs").as_array().unwrap().iter().map(|run| run["seed"].to_string()).collect_vec();
    assert_eq!(lab.notes("seed."), recorded);
    assert_eq!(recorded.iter().positions(|seed| seed == "null").collect_vec(), [0, 10]);
    assert_eq!(recorded.iter().unique().count(), 11);

    lab.jtfarm("run -n 3 -Djdk.test.lib.random.seed=7 suite");
    assert_eq!(lab.notes("seed.")[12..], ["7", "7", "7"]);

    // With the user's own temporary directory, a run with the default seed has no option of ours at all.
    let report = lab.json("run -n 3 --slots 1 -Djava.io.tmpdir=/tmp suite");
    assert_eq!((text(&report["state"]), &report["cells"][0]["replayed"]), ("finished", &1.into()));
    assert_eq!(lab.notes("seed.")[15..].iter().unique().count(), 3);
}
