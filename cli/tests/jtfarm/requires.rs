//! Tests are selected as jtreg selects them, and the JDK is asked no more often than it must be.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use jtfarm_jtreg::invocation::RunOptions;
use jtfarm_jtreg::requires::probe::{self, ANSWER_FILE, JdkProperties};
use jtfarm_jtreg::requires::{Harness, Requirements, system_modules};
use jtfarm_jtreg::selection::select;
use jtfarm_model::JtregOptions;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::derivation::{job, jtreg, result};
use crate::lab::{Lab, cell, copy_jdk, counts, jdk};

/// It leaves a note of each start.
const PROBE: &str = r#"
    package ext;
    import java.nio.file.*;
    import java.util.Map;
    public class Probe implements java.util.concurrent.Callable<Map<String, String>> {
        public Map<String, String> call() throws Exception {
            Files.createTempFile(Path.of("@NOTES@"), "probe.", "");
            String wanted = System.getProperty("wanted", "false");
            return Map.of("vm.wanted", wanted.equals("error") ? "__ERROR__" : wanted, "vm.bits", "64",
                "tool.support", "" + Files.exists(Path.of("@NOTES@/tool")));
        }
    }"#;

fn lab_with_probe() -> Lab {
    let lab = Lab::new();
    let root = "requires.extraPropDefns=../ext/Probe.java\nrequires.properties=vm.wanted tool.support";
    lab.write("suite/TEST.ROOT", &format!("requiredVersion=6+1\n{root}\n"));
    lab.write("ext/Probe.java", &PROBE.replace("@NOTES@", lab.path("notes").to_str().unwrap()));
    lab
}

/// How many tests are selected, left out, and left to jtreg. Each decision must be that of `jtreg -listtests`.
fn compare_with_jtreg(lab: &Lab, root: &str, flags: &str) -> [usize; 3] {
    let [own_root, work] = ["suite", "work"].map(|name| lab.path(name).display().to_string());
    let (plain, none) = (job(&own_root, JtregOptions::default()), RunOptions::default());
    if !Path::new(&work).exists() {
        lab.test("Any", "", "");
        jtreg(&plain, &none, &work, vec!["Any.java"]).output().unwrap();
    }
    let harness = Harness::of(&result(&work, "Any.java")).unwrap();

    let java_options = flags.split_whitespace().map(str::to_owned).collect();
    let job = job(root, JtregOptions { java_options, ..JtregOptions::default() });
    let work = if root == own_root { work } else { format!("{work}{}", root.replace('/', "-")) };
    let listing = jtreg(&job, &none, &work, vec![]).args(["-listtests", root]).output().unwrap();
    let listing = String::from_utf8_lossy(&listing.stdout);
    let listed: HashSet<&str> = listing.lines().collect();

    let suite = select(&[root.to_owned()], &["/".into()]).unwrap().remove(0);
    let (settings, classes) = (&suite.files.properties, Path::new(&work).join("extraPropDefns"));
    let words = probe::command(&job, &none, settings, &harness, Some(&classes)).unwrap();
    let printed = Command::new(&words[0]).args(&words[1..]).env_clear().current_dir(&work).output().unwrap();
    let answer = std::fs::read(Path::new(&work).join(ANSWER_FILE)).unwrap_or(printed.stdout);
    let properties = JdkProperties::parse(&String::from_utf8_lossy(&answer), job.options.flags()).unwrap();
    let value_of = |name: &str| harness.value(name, &job.options).or_else(|| properties.value(name));
    let modules = system_modules(&jdk());

    let decisions = suite.tests.values().map(|selected| {
        let test = &selected.test;
        let known = Requirements::of(test).filter(|it| it.names().all(|name| harness.knows(name, settings)));
        let has_modules = test.modules.split_whitespace().all(|module| modules.contains(module));
        let decision = known?.hold(&value_of).filter(|&holds| has_modules || !holds)?;
        assert_eq!(decision, listed.contains(&*test.name), "{} with {flags}: {}", test.name, test.requires);
        Some(decision)
    });
    let counts = decisions.counts();
    [Some(true), Some(false), None].map(|decision| counts.get(&decision).copied().unwrap_or(0))
}

fn random_condition(random: &mut SmallRng, depth: u32) -> String {
    let numbers =
        ["os.processors", "os.maxMemory", "jdk.version.major", "vm.bits", "vm.opt.TLABSize", "2", "4G", "17"];
    let texts =
        ["vm.gc", "vm.compMode", "os.family", "vm.opt.UseTLAB", "null", "\"serial\"", "\"Xint\"", "FALSE"];
    let truths = ["vm.wanted", "tool.support", "vm.opt.UseTLAB", "vm.opt.UseSerialGC", "true", "undeclared"];
    let patterns = ["\".*n.*\"", "\"Ser\"", "\"S.*|X(int|comp)\"", "\"\\\\w+\""];
    let kind = random.random_range(0..if depth == 0 { 4 } else { 9 });
    let mut pick = |words: &[&str]| (*words.choose(random).unwrap()).to_owned();
    match kind {
        0 => pick(&truths),
        1 => [pick(&texts), pick(&["==", "!="]), pick(&texts)].join(" "),
        2 => [pick(&texts), "~=".to_owned(), pick(&patterns)].join(""),
        3 => {
            let (signs, relations) = (["+", "-", "/", "%", "*"], ["<", "<=", ">", ">=", "=="]);
            [&numbers[..], &signs, &numbers, &signs, &numbers, &relations, &numbers].map(pick).join(" ")
        }
        4 => format!("{}({})", pick(&["!", ""]), random_condition(random, depth - 1)),
        _ => {
            let operator = pick(&[" & ", "|", "\n | ", "\n@requires "]);
            [random_condition(random, depth - 1), operator, random_condition(random, depth - 1)].concat()
        }
    }
}

#[test]
fn random_conditions_come_out_as_under_jtreg() {
    let (lab, mut random) = (lab_with_probe(), SmallRng::seed_from_u64(3));
    let comment = |_| format!("/* @test\n@requires {}\n*/\n", random_condition(&mut random, 3));
    lab.write("suite/Random.java", &(0..1000).map(comment).collect::<String>());
    let flags = "-Dwanted=true -XX:+UseSerialGC -Xint -XX:-UseTLAB -XX:TLABSize=65536";
    let [selected, left_out, _] = compare_with_jtreg(&lab, lab.path("suite").to_str().unwrap(), flags);
    assert!(selected > 150 && left_out > 150, "{selected} and {left_out}");
}

#[test]
#[ignore = "takes minutes, and needs OpenJDK's tests at $OPENJDK_TESTS"]
fn whole_suites_come_out_as_under_jtreg() {
    let (lab, tests) = (lab_with_probe(), std::env::var("OPENJDK_TESTS").unwrap());
    for suite in ["hotspot/jtreg", "jdk"] {
        for flags in ["", "-XX:+UseZGC -Xint -XX:-UseCompressedOops -XX:MaxGCPauseMillis=9"] {
            let counts @ [selected, left_out, undecided] =
                compare_with_jtreg(&lab, &format!("{tests}/{suite}"), flags);
            println!("{suite} {flags}: {counts:?} are selected, left out, and left to jtreg");
            assert!(undecided * 50 < selected + left_out);
        }
    }
}

#[test]
fn the_probe_starts_once_for_each_jdk_and_flag_set() {
    let lab = lab_with_probe();
    copy_jdk(&lab.path("jdk"));
    lab.test("Plain", "@modules java.logging", "");
    lab.test("Wanted", "@requires vm.wanted", "");
    lab.test("Linux", "@requires os.family == \"linux\" & vm.bits == 64", "");
    // Each test's counts, and the probes that have started since the last call.
    let mut probes = 0;
    let mut run = |flags: &str, tests: &[&str]| {
        let files = tests.iter().map(|test| format!("suite/{test}.java")).join(" ");
        let report = lab.json(&format!("run --jdk jdk --slots 1 {flags} {files}"));
        let before = std::mem::replace(&mut probes, lab.notes("probe.").len());
        (tests.iter().map(|test| counts(cell(&report, test))).join("; "), probes - before)
    };
    let (all, replayed) = (["Plain", "Wanted", "Linux"], "1 passed, 1 replayed");
    let all_replayed = [replayed; 3].join("; ");
    assert_eq!(run("-Dwanted=true", &all).0, "1 passed; 1 passed; 1 passed");

    lab.test("Wanted", "@requires vm.wanted", "// edited");
    assert_eq!(run("-Dwanted=true", &all), (all_replayed.clone(), 0));
    assert_eq!(run("-Dwanted=false", &["Plain"]), (replayed.to_owned(), 0));
    let one_left_out = format!("{replayed}; requires; {replayed}");
    assert_eq!(run("-Dwanted=false", &all), (one_left_out.clone(), 1));
    assert_eq!(run("-Dwanted=false", &all), (one_left_out, 0));

    lab.write("jdk/bin/rebuilt", "");
    assert_eq!(run("-Dwanted=true", &all), (all_replayed, 1));

    // jtreg reports a value that the probe could not work out as an error of the test's, each time.
    assert_eq!(run("-Dwanted=error -n 2", &["Wanted"]).0, "2 failed");

    // What is installed on the machine can change at any time.
    lab.test("Tool", "@requires tool.support", "");
    assert_eq!(run("-Dwanted=true", &["Tool"]), ("requires".to_owned(), 1));
    lab.write("notes/tool", "");
    assert_eq!(run("-Dwanted=true", &["Tool"]).0, "1 passed");
}
