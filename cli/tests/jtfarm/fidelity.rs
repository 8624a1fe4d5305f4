//! A replayed JVM gets what jtreg's would.

use std::collections::HashMap;

use itertools::Itertools;
use regex::Regex;

use crate::lab::{Finished, Lab, cells, text};

const REPORT_SURROUNDINGS: &str = r#"
    Path temporary = Path.of(System.getProperty("java.io.tmpdir"));
    var seen = new java.util.ArrayList<String>();
    seen.addAll(java.util.List.of(Files.readString(Path.of("/proc/self/cmdline")).split("\0", -1)));
    seen.addAll(new java.util.TreeSet<>(java.util.List.of(Files.readString(Path.of("/proc/self/environ")).split("\0"))));
    seen.add("arguments " + String.join("|", args));
    seen.add("scratch " + java.util.List.of(new java.io.File(".").list()));
    seen.add("stdin " + Files.readSymbolicLink(Path.of("/proc/self/fd/0")).toString().split(":")[0]);
    for (String key : new java.util.TreeSet<>(System.getProperties().stringPropertyNames())) {
        seen.add("property " + key + "=" + System.getProperty(key));
    }
    Class<?> self = java.lang.invoke.MethodHandles.lookup().lookupClass();
    if (self.getClassLoader() instanceof java.net.URLClassLoader loader) {
        seen.add("loader " + java.util.List.of(loader.getURLs()));
    } else {
        seen.add("input " + System.in.read());
    }
    Module base = Object.class.getModule(), own = self.getModule();
    seen.add("open " + base.isOpen("jdk.internal.misc", own) + " exported " + base.isExported("sun.nio.ch", own));
    seen.add("thread " + Thread.currentThread().getName());
    String name = System.getProperty("test.name");
    Files.createFile(temporary.resolve(name));
    Files.createFile(Path.of("litter"));
    Files.write(NOTES.resolve("seen." + name + "." + replayed() + "." + turn()), seen);
"#;

/// Only the run's own directories, seed and port may differ.
fn normalized(seen: &str) -> String {
    let slots = [
        (r"/tmp/jtfarm-\w+/[0-9a-f]{7}", "TEMPORARY"),
        (r"/[^:=\s]*/(runs/\w+/(work/)?classes(-\d+)?|classes-\w+)", "CLASSES"),
        (r"/[^:=\s]*\.jta", "ARGUMENT_FILE"),
        (r"/[^:=\s]*/runs/\w+(/work)?(/jtData)?", "WORK"),
        (r"user.dir=WORK\S*", "user.dir=SCRATCH"),
        (r"agentServer\.\d+", "agentServer.ID"),
        (r"(-id|-port)(\s)\d+", "$1${2}NUMBER"),
        (r"seed=-?\d+", "seed=SEED"),
    ];
    slots.iter().fold(seen.to_owned(), |text, (pattern, slot)| {
        Regex::new(pattern).unwrap().replace_all(&text, *slot).into_owned()
    })
}

/// Runs each kind of action under jtreg and replayed, with the default seed and with another. Gives what the
/// replays saw with the other seed.
fn compare_both_ways(mode: &str, actions: &[(&'static str, &str)]) -> HashMap<&'static str, String> {
    let lab = Lab::new();
    lab.write("suite/lib/Library.java", "public class Library {}");
    let modules = "@modules java.base/jdk.internal.misc:+open java.base/sun.nio.ch java.logging\n@library /lib\n@build Library";
    let frameworks = [("Ng", "@run testng Ng"), ("Unit", "@run junit Unit")];
    let common = [
        ("Driver", "@run driver Driver x"),
        ("Smart", "@run main Smart -child=\"${test.vm.opts} ${test.java.opts}\" ${test.classes}"),
    ];
    let actions = [actions, &common, &frameworks].concat();
    for (name, action) in &actions {
        let annotation = [("Ng", "org.testng.annotations"), ("Unit", "org.junit")]
            .into_iter()
            .find(|(test, _)| test == name);
        let method = annotation.map(|(_, package)| {
            format!("}}\n@{package}.Test public void test() throws Exception {{ main(new String[0]);")
        });
        let body = format!("{REPORT_SURROUNDINGS}{}", method.unwrap_or_default());
        lab.test(name, &format!("{modules}\n{action}"), &body);
    }
    let flags = r#"--flags "-XX:CompileCommand=quiet '-Dspaced=a b' --add-opens=java.base/java.io=ALL-UNNAMED"
        -- -ea -Dvm={a,b} -javacoption:-encoding -javacoption:UTF-8 -e:EMPTY=,MINE -timeoutFactor:2"#;
    for way in ["--no-replay", ""] {
        let mut command = lab.command(&format!("run --json -n 2 --slots 1 {way} {flags} {mode} suite"));
        let report =
            Finished::from(command.env("MINE", "my value").env("SECRET", "x").output().unwrap()).json();
        assert!(cells(&report).iter().all(|cell| cell["passed"] == 2), "{report}");
    }
    let compare = |&(name, _): &(&'static str, &str)| {
        let seen = |replayed| {
            lab.notes(&format!("seen.{name}.java.{replayed}"))
                .iter()
                .map(|seen| normalized(seen))
                .collect_vec()
        };
        let (under_jtreg, replayed) = (seen(false), seen(true));
        assert_eq!((under_jtreg.len(), replayed.len()), (2, 2), "{name}");
        for (theirs, ours) in under_jtreg.iter().zip(&replayed) {
            theirs.lines().zip_longest(ours.lines()).for_each(|pair| {
                assert_eq!(pair.clone().left(), pair.right(), "{name}");
            });
        }
        assert!(
            !replayed[0].contains("seed=") && replayed[1].contains("\n-Djdk.test.lib.random.seed=SEED\n")
        );
        assert!(replayed[1].contains("MINE=my value\n") && !replayed[1].contains("SECRET"));
        assert!(replayed[1].contains("\nscratch []\n"), "{name}");
        assert_eq!(replayed[1].contains("\n-ea\n"), name != "Driver");
        (name, replayed[1].clone())
    };
    actions.iter().map(compare).collect()
}

#[test]
fn a_jvm_of_its_own_gets_the_same_both_ways() {
    let actions = [
        ("Main", "@run main/othervm -Xss2m -Da=$x;* Main \"a b\" (c)|\\d é"),
        ("Boot", "@run main/bootclasspath/othervm Boot"),
    ];
    let seen = compare_both_ways("-othervm", &actions);
    assert!(seen["Main"].contains("\ninput -1\n") && seen["Main"].contains("\nthread MainThread\n"));
}

#[test]
fn an_agent_gets_the_same_both_ways() {
    let seen = compare_both_ways("-agentvm", &[("Main", "@run main Main \"a b\" (c)|\\d é")]);
    assert!(seen["Main"].contains("\nopen true exported true\nthread AgentVMThread\n"), "{}", seen["Main"]);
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
    assert_eq!((text(&report["state"]), &report["cells"][0]["replayed"]), ("finished", &2.into()));
    assert_eq!(lab.notes("seed.")[15..].iter().unique().count(), 3);
}
