//! A recipe that is derived for other flags is the one that jtreg gives for them.

use std::process::Command;

use itertools::Itertools;
use jtfarm_jtreg::capture::Capture;
use jtfarm_jtreg::derivation::{Variables, derive, fixed_options};
use jtfarm_jtreg::install::find_jtreg;
use jtfarm_jtreg::invocation::{Invocation, RunOptions};
use jtfarm_jtreg::jtr::{Jtr, result_stem};
use jtfarm_jtreg::recipe::Recipe;
use jtfarm_jtreg::selection::select;
use jtfarm_model::{Build, ExecutionMode, Job, JtregOptions, OptionName, Test};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::lab::{Lab, cell, cells, counts, jdk};

const FLAGS: [&str; 12] = [
    "-ea",
    "-esa",
    "-da:java.util...",
    "-server",
    "-Xss2m",
    "-XX:TieredStopAtLevel=1",
    "-XX:CompileCommand=quiet",
    "-Da=b",
    "-Dspaced=a b",
    "-Dsigns=$x;*\"\\",
    "-Dtest.vm.opts=mine",
    "-Dempty=",
];

/// A job for the default JDK and jtreg.
pub fn job(suite_root: &str, options: JtregOptions) -> Job {
    let (jdk, jtreg) = (jdk().display().to_string(), find_jtreg(None).unwrap().display().to_string());
    Job {
        build: Build { jdk, jtreg, ..Build::default() },
        suite_root: suite_root.into(),
        options,
        ..Job::default()
    }
}

/// jtreg as a worker starts it.
pub fn jtreg(job: &Job, run_options: &RunOptions, work: &str, tests: Vec<&str>) -> Command {
    let (java, lock) = (jdk().join("bin/java"), format!("{work}.lock"));
    let words = Invocation {
        job,
        run_options,
        java: &java,
        work,
        lock: &lock,
        concurrency: 1,
        observer: None,
        timeout_handler: None,
        tests,
    }
    .words();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(&job.options.environment);
    command
}

pub fn result(work: &str, test: &str) -> Jtr {
    Jtr::parse(&std::fs::read_to_string(format!("{work}/{}.jtr", result_stem(test))).unwrap()).unwrap()
}

fn capture(lab: &Lab, tests: &[Test], options: &JtregOptions, seed: i64) -> Vec<Recipe> {
    let [root, work, temporary] = ["suite", "work", "notes"].map(|name| lab.path(name).display().to_string());
    let (job, run_options) =
        (job(&root, options.clone()), RunOptions::new(options, Some(&temporary), Some(seed)));
    let output =
        jtreg(&job, &run_options, &work, tests.iter().map(|it| &*it.name).collect()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let recipe = |test: &Test| {
        let jtr = result(&work, &test.name);
        let capture = Capture { jtr: &jtr, test, job: &job, work: &work, run_options: &run_options };
        capture.recipe(&format!("{work}/classes")).unwrap()
    };
    let recipes = tests.iter().map(recipe).collect();
    // The next jtreg keeps the classes, but numbers its agents from the start.
    std::fs::remove_dir_all(format!("{work}/jtData")).unwrap();
    recipes
}

#[test]
fn derived_recipes_equal_those_of_real_jtreg() {
    let lab = Lab::new();
    lab.write("suite/lib/Library.java", "public class Library {}");
    let actions = [
        "@modules java.base/jdk.internal.misc:+open java.logging\n@library /lib\n@build Library",
        "@run main/timeout=7 Actions -ea ${test.src}",
        "@run driver Actions -Da=b",
        "@run main/othervm/timeout=0 -ea -Da=b --add-opens java.base/java.lang=ALL-UNNAMED Actions",
        "@run main/bootclasspath/othervm Actions",
    ];
    lab.test("Actions", &actions.join("\n"), "");
    let suites = select(&[lab.path("suite").display().to_string()], &["/".into()]).unwrap();
    let tests = suites[0].tests.values().map(|selected| selected.test.clone()).collect_vec();

    let mut random = SmallRng::seed_from_u64(7);
    for mode in [ExecutionMode::OtherVm, ExecutionMode::AgentVm] {
        let other = vec![OptionName::NativePath.with(lab.path("suite/lib").display().to_string())];
        let base = JtregOptions { mode, other, ..JtregOptions::default() };
        let mut vary = |seeds_stress| {
            let flags = FLAGS.choose_multiple(&mut random, 8).map(|flag| (*flag).to_owned()).collect_vec();
            let (vm, java) = flags.split_at(random.random_range(1..8));
            let timeout_factor = Some(random.random_range(100..1000) as f32 / 100.0);
            let (vm_options, java_options) = (vm.to_vec(), java.to_vec());
            JtregOptions { vm_options, java_options, timeout_factor, seeds_stress, ..base.clone() }
        };
        let all = [base.clone(), vary(false), vary(true)];
        let captured =
            all.iter().zip(1..).map(|(it, seed)| (it, capture(&lab, &tests, it, seed))).collect_vec();
        for ((from, originals), (to, expected)) in captured.iter().cartesian_product(&captured) {
            assert_eq!(fixed_options(from), fixed_options(to));
            let derived = originals.iter().map(|it| derive(it, &Variables::of(from), &Variables::of(to)));
            assert_eq!(derived.collect::<Option<Vec<_>>>().as_ref(), Some(expected), "{from:?} to {to:?}");
        }
    }
}

#[test]
fn one_capture_serves_all_flag_sets_unless_jtreg_would_do_more_than_pass_them_on() {
    let lab = Lab::new();
    let check = r#"
        String chosen = "-Dchosen=" + System.getProperty("chosen");
        String told = System.getProperty("test.java.opts") + " " + String.join(" ", args);
        if (told.split(chosen, -1).length != (args.length == 0 ? 2 : 3)) throw new Error(told);"#;
    lab.test("Plain", "", check);
    lab.test("Smart", "@run main Smart ${test.java.opts}", check);
    let replayed = |arguments: &str| {
        let report = lab.json(&format!("run --slots 2 {arguments}"));
        assert!(cells(&report).iter().all(|cell| cell["passed"] == 1), "{report}");
        cells(&report).iter().filter(|cell| cell["replayed"] == 1).count()
    };
    let flag_sets = (1..=6).map(|set| format!("--flags=-Dchosen={set}")).join(" ");
    // On a slow machine the second slot does not wait for the first capture.
    assert!(replayed(&format!("{flag_sets} suite/Plain.java")) >= 4);
    assert_eq!(replayed("-Dother=1 -timeoutFactor:3 --flags=-Dchosen=7 suite/Plain.java"), 1);
    assert_eq!(replayed("--flags='-Dchosen=8 --add-modules=java.sql' suite/Plain.java"), 0);
    for set in [1, 2] {
        assert_eq!(replayed(&format!("--flags=-Dchosen={set} suite/Smart.java")), 0);
    }

    lab.test("Plain", "@run main/fail Plain", check);
    let report = lab.json("run --flags=-Dchosen=1 suite/Plain.java");
    assert_eq!(counts(cell(&report, "Plain")), "1 failed");
}
