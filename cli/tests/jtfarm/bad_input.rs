//! Each mistake gets one message that names its cause and its mend, and starts nothing.

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::lab::{Lab, copy_jdk, counts, jdk, text};

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    lab.write("suite/Helper.java", "class Helper {}");
    lab.write("loose/Loose.java", "/* @test */");
    let file = |name: &str, text: &str| {
        lab.write(&format!("{name}.toml"), &format!("tests = [\"suite\"]\n{text}\n"))
    };
    file("key", "max_failures = 1");
    file("unit", "duration = 10");
    file("late", "[axes]\ngc = [\"\"]\nruns = 3");
    file("exclude", "axes.gc = [\"-XX:+UseZGC\"]\nexclude = [{ gc = \"-XX:+UseZgc\" }]");
    let axes: String = (0..14).map(|axis| format!("--axis a{axis}=-Da --axis a{axis}=-Db ")).collect();
    let cases = [
        ("suite/Plian.java", "did you mean `Plain.java`?"),
        ("suite/Helper.java", "has no tests"),
        ("suite/Plain.java#id1", "has no test `#id1`; it has: Plain.java"),
        ("suite:tier1", "has no group `tier1`"),
        ("loose/Loose.java", "put a TEST.ROOT file"),
        ("-ea", "no test is named"),
        ("--jdk /nowhere suite", "/nowhere is not a JDK"),
        ("--build suite suite", "it has no spec.gmk"),
        ("--jtreg suite suite", "there is no jtreg.jar there"),
        ("--platform x86_32 suite", "no build is for x86_32"),
        ("--flgas -Xint suite", "did you mean `--flags`?"),
        ("-- -timeoutFacter:2 suite", "did you mean `-timeoutFactor`?"),
        ("-- -ea --runs=2 suite", "`--runs` is an option of jtfarm's, but not here"),
        ("--like log suite", "`--like` is an option of jtfarm's, but not here"),
        ("--flags 'Xint' suite", "is no JVM flag"),
        ("--flags '\"-Da' suite", "has a quote that is not closed"),
        ("--axis -Xint suite", "write it as --axis NAME='FLAGS'"),
        ("-k:slwo suite", "does not list the keyword `slwo`; did you mean `slow`?"),
        ("--duration 0s suite", "must be above zero"),
        ("--jfr -agentvm suite", "use -othervm"),
        ("--jfr=mine.jfc suite", "there is no file `mine.jfc`"),
        ("--coordinator farm.invalid suite", "pipe a join string into `jtfarm login`"),
        ("-f key.toml", "line 2: there is no key `max_failures`; did you mean `max-failures`?"),
        ("-f unit.toml", "a time needs a unit"),
        ("-f late.toml", "must stand above that heading"),
        ("-f exclude.toml", "which no cell has; did you mean `-XX:+UseZGC`?"),
        (&format!("{axes} suite"), "16384 combinations of build, suite and flags and the limit is 10000"),
    ];
    for (arguments, message) in cases {
        let finished = lab.jtfarm(&format!("run {arguments}"));
        assert!(finished.stderr.contains(message), "{arguments}: {}", finished.stderr);
        assert_eq!(
            (finished.code, finished.stderr.lines().count(), finished.stdout.as_str()),
            (2, 1, ""),
            "{arguments}"
        );
    }
    assert!(!lab.path("data").exists());
}

#[test]
fn a_jdk_without_a_release_file_has_a_version_and_keeps_its_name() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    copy_jdk(&lab.path("nameless"));
    std::fs::remove_file(lab.path("nameless/release")).unwrap();
    lab.jtfarm("run --jdk nameless -- -k:slow suite");
    let banner = std::process::Command::new(jdk().join("bin/java")).arg("-version").output().unwrap().stderr;
    let banner = String::from_utf8(banner).unwrap();
    let version = banner.split_once("(build ").unwrap().1.split_once(')').unwrap().0;
    let report = lab.jtfarm("report --format markdown").stdout;
    assert!(report.contains(&format!("- JDK `nameless`: `{version}, ")), "{report}");
}

#[test]
fn triage_knows_a_file_by_its_content_and_skips_none_that_is_named() {
    let lab = Lab::new();
    let log = include_str!("../../../triage/tests/fixtures/assert.txt");
    let banner: String = log.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
    let result = |output: &str, status: &str| {
        format!(
            "#Test Results (version 2)\ntest=A.java\n#section:main\n----------System.out:(1/{})----------\n\
             {output}result: {status}\n\ntest result: {status}\n",
            output.len()
        )
    };
    lab.write("Ok.jtr", &result("", "Passed. Execution successful"));
    lab.write("Ok/hs_err_pid4242.log", log);
    lab.write("renamed.txt", &result(&banner, "Failed. Unexpected exit from test [exit code: 134]"));
    lab.write("logs/crash.log", log);
    lab.write("logs/output.log", &banner);
    lab.write("plain.txt", "nothing of note");
    for (paths, code, results, failures) in [
        ("Ok.jtr", 0, 1, 0),
        ("Ok.jtr logs/crash.log", 1, 1, 1),
        ("Ok.jtr Ok/hs_err_pid4242.log", 1, 1, 1),
        ("Ok.jtr renamed.txt", 1, 2, 1),
        ("renamed.txt logs/crash.log", 1, 1, 1),
        ("logs", 1, 0, 1),
        ("Ok.jtr plain.txt", 3, 1, 0),
    ] {
        let finished = lab.jtfarm(&format!("triage --json {paths}"));
        let found = finished.json();
        let counts = found["signatures"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap());
        assert_eq!(
            (finished.code, &found["results"], counts.sum::<u64>()),
            (code, &results.into(), failures),
            "{paths}"
        );
        assert_eq!(found["unreadable"].to_string().contains("plain.txt"), code == 3, "{paths}");
    }
}

#[test]
fn an_agent_that_crashes_without_a_log_has_crashed() {
    let lab = Lab::new();
    lab.test("Crashes", "", "crash();");
    let report =
        lab.json("run --flags '-XX:+ErrorFileToStdout -XX:-CreateCoredumpOnCrash' -- -agentvm suite");
    assert_eq!(counts(&report["cells"][0]), "1 crashed");
    assert!(text(&report["signatures"][0]["title"]).starts_with("SIGSEGV in "), "{report}");
}

/// The time is the command's own use of the processor, which a busy machine does not stretch.
#[test]
fn huge_and_deeply_nested_input_is_refused_or_read_in_little_time() {
    let lab = Lab::new();
    for number in 0..200 {
        lab.write(&format!("suite/many/T{number}.java"), "/* @test */");
    }
    let many = |count: usize, item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<String>();
    let list = |count, item: &dyn Fn(usize) -> String| {
        format!("[{}]", many(count, &|number| format!("\"{}\",", item(number))))
    };
    let flag_sets = |count| format!("flags = {}", list(count, &|number| format!("-D{number}")));
    let groups = [
        many(100_000, &|number| format!("chain{number} = :chain{}\n", number + 1)),
        many(20_000, &|number| format!("part{number} = many\n")),
        format!("wide = {}\n", many(20_000, &|number| format!(":part{number} \\\n"))),
    ];
    lab.write("suite/TEST.ROOT", "groups=TEST.groups");
    lab.write("suite/TEST.groups", &groups.concat());
    lab.write("one", "@other");
    lab.write("other", "@one");
    lab.write("large", &format!("#{}", " ".repeat(1 << 20)));
    lab.write("list", &"many/T0.java 1 windows-all\n".repeat(100_000));
    let options = |words: &str| format!("jtreg-options = '{words}'");
    let cases = [
        (flag_sets(100_000), "`flags` has more than the limit of 10000 values"),
        (many(50_000, &|number| format!("axes.a{number} = '-Da'\n")), "the limit of 100 axes"),
        (format!("{}\naxes.long = '-D{}'", flag_sets(5000), "x".repeat(100_000)), "over the limit of 64 MiB"),
        (format!("jdk = {}", list(3000, &|number| format!("{number}={}", jdk().display()))), "limit is 2000"),
        (many(1001, &|_| "[[exclude]]\ntest = 'many'\n".to_owned()), "limit of 1000 tables"),
        (format!("exclude = {}", "[".repeat(100_000)), "line 2"),
        (options("suite:chain0"), "the limit of 100 levels"),
        (options("suite:wide"), "the limit of 3000000 files"),
        (options("@one"), "cannot include another"),
        (options(&"@large ".repeat(10_000)), "over their limit of 16 MiB"),
        (options(&"-k:shell ".repeat(100_000)), "the limit of 1000 options"),
        (options(&format!("-k:{}", "(!".repeat(100_000))), "the limit of 1000 keywords"),
        (options(&"suite/many ".repeat(100_000)), ""),
        (format!("{}\n{}", flag_sets(1000), options("-exclude:list suite/many/T0.java")), ""),
    ];
    for (file, refusal) in cases {
        lab.write("campaign.toml", &format!("tests = 'suite/many/T0.java'\n{file}"));
        let running = lab.spawn("run --dry-run -f campaign.toml");
        let process = Pid::from_child(running.0.as_ref().unwrap());
        prlimit(Some(process), Resource::Cpu, Rlimit { current: Some(15), maximum: Some(15) }).unwrap();
        let finished = running.finish();
        assert!(
            finished.code == if refusal.is_empty() { 0 } else { 2 } && finished.stderr.contains(refusal),
            "{file:.80}: {} {:.500}",
            finished.code,
            finished.stderr
        );
    }
}
