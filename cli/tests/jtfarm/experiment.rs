//! What ran is what is reported: flags, conditions, copies of a test, secrets and paths.

use itertools::Itertools;

use crate::lab::{Lab, cell, cells, copy_jdk, counts, text};
use crate::remote::free_address;

#[test]
fn flags_that_the_jvm_rejects_or_ignores_are_not_tested() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    lab.test("LargeStart", "@run main/othervm -Xms128m LargeStart", "");
    lab.test("Broken", "@run main/othervm -Xms128m -Xmx64m Broken", "");
    // The first is refused in words that name no flag, and every JDK since 17 only warns of the second.
    let flags = [
        "-XX:+UseShenandoahGC -XX:ShenandoahGCHeuristics=aggressive",
        "-ea --illegal-access=permit",
        "-Xmx64m",
    ];
    let finished = lab.jtfarm(&format!("run --json --slots 1 --flags='{}' suite", flags.join("' --flags='")));
    let report = finished.json();
    let of =
        |flags: &str| cells(&report).iter().filter(|it| it["axes"]["flags"] == flags).map(counts).join("; ");
    assert_eq!(of(flags[0]), "invalid_flags; invalid_flags; invalid_flags");
    assert_eq!(of(flags[1]), "invalid_flags; invalid_flags; invalid_flags");
    assert_eq!(of(flags[2]), "1 failed; invalid_flags; 1 passed", "a test that cannot start by itself fails");
    let ignored = cells(&report).iter().find(|it| it["axes"]["flags"] == flags[1]).unwrap();
    assert_eq!(
        ignored["not_run"]["unusable_flags"],
        serde_json::json!(["--illegal-access=permit"]),
        "{ignored}"
    );
}

#[test]
fn a_hunt_tries_the_rest_of_a_candidate_whose_flag_is_ignored() {
    let lab = Lab::new();
    lab.test("Needs", "", r#"if (Boolean.getBoolean("cause") && Runtime.getRuntime().maxMemory() < 300 << 20) throw new Error();"#);
    let candidate = r#"{ flags = "--illegal-access=permit -Dcause=true", condition = "memory=1g" }"#;
    lab.write("candidates.toml", &format!("candidates = [{candidate}]"));
    let report = lab.json("hunt --no-default-candidates --candidates candidates.toml suite");
    let added = report["reproducer"]["added"].as_array().expect("a reproducer").iter().map(text).join(" ");
    assert!(
        ["-Dcause=true -XX:MaxRAM=1g", "-Dcause=true -XX:MaxHeapSize=256m"].contains(&added.as_str()),
        "{report}"
    );
}

#[test]
fn memory_gives_the_same_heap_on_a_jdk_without_max_ram() {
    let lab = Lab::new();
    copy_jdk(&lab.path("jdk"));
    lab.write("jdk/release", "JAVA_VERSION=\"28\"\n");
    let note = r#"var it = Runtime.getRuntime();
        Files.writeString(NOTES.resolve("heap." + turn()), it.maxMemory() + " " + it.availableProcessors());"#;
    lab.test("Heap", "", note);
    let real = crate::lab::jdk();
    let line =
        format!("run --jdk {} --jdk new=jdk --condition 'processors=32 memory=128g' suite", real.display());
    let report = lab.json(&line);
    assert_eq!(cells(&report).iter().map(counts).collect_vec(), ["1 passed"; 2]);
    assert_eq!(cells(&report)[1]["flags"][1], "-XX:MaxHeapSize=32g");
    assert_eq!(lab.notes("heap"), vec![format!("{} 32", 32_u64 << 30); 2]);
}

#[test]
fn a_test_that_binds_a_fixed_port_is_not_blamed_for_its_own_copy() {
    let lab = Lab::new();
    let port = free_address().rsplit(':').next().unwrap().to_owned();
    let address = "java.net.InetAddress.getLoopbackAddress()";
    lab.test(
        "Port",
        "",
        &format!("try (var it = new java.net.ServerSocket({port}, 1, {address})) {{ Thread.sleep(250); }}"),
    );
    let finished = lab.jtfarm("run -n 12 --slots 2 suite");
    assert!(
        finished.code == 0 && finished.stdout.contains("Fails beside a copy of itself"),
        "{}",
        finished.stdout
    );
    let report = lab.json("report");
    let port = cell(&report, "Port");
    assert!(port["passed"] == 12 && port["failed"] == 0 && port["collisions"].as_u64() >= Some(1), "{port}");
    assert!(text(&port["collision"]).contains("BindException"), "{port}");
    assert_eq!(report["signatures"], serde_json::json!([]));
}

#[test]
fn a_race_that_only_needs_a_busy_machine_counts() {
    let lab = Lab::new();
    // It stands for a test that fails whenever the farm gives it company, be that a copy or busy threads.
    let body = r#"
        Path mine = Files.createFile(NOTES.resolve("running." + ProcessHandle.current().pid()));
        boolean busy = false;
        for (int waits = 0; waits < 50 && !busy; waits++) {
            Thread.sleep(10);
            busy = NOTES.toFile().list((directory, name) -> name.startsWith("running.")).length > 1;
        }
        for (var process = ProcessHandle.current(); process.parent().isPresent(); process = process.parent().get()) {
            for (var thread : new java.io.File("/proc/" + process.pid() + "/task").listFiles()) {
                try {
                    busy |= Files.readString(thread.toPath().resolve("comm")).startsWith("jt-load");
                } catch (java.io.IOException ended) {
                }
            }
        }
        Thread.sleep(50);
        Files.delete(mine);
        if (busy) throw new Error("raced");
    "#;
    lab.test("Race", "", body);
    let report = lab.json("run -n 8 --slots 2 suite");
    let race = cell(&report, "Race");
    assert!(race["failed"].as_u64() >= Some(1) && race["collisions"] == 0, "{race}");
}

#[test]
fn a_variable_that_nobody_named_reaches_no_viewer() {
    let lab = Lab::new();
    let body = r#"String key = System.getenv("JTREG_KEY");
        System.out.println("key " + key);
        Files.writeString(Path.of("dump.txt"), "dump " + key);
        throw new Error("refused " + key);"#;
    lab.test("Leaks", "", body);
    let finished: crate::lab::Finished = lab
        .command("run -n 2 --slots 1 suite")
        .env("JTREG_KEY", "swordfish4711plover")
        .output()
        .unwrap()
        .into();
    let mut seen = finished.stdout + &finished.stderr;
    for format in ["json", "markdown", "html", "junit"] {
        seen += &lab.jtfarm(&format!("report --format {format}")).stdout;
    }
    assert_eq!(lab.jtfarm("artifacts last --output files").code, 0);
    let files =
        walkdir::WalkDir::new(lab.path("files")).into_iter().flatten().filter(|it| it.file_type().is_file());
    files.for_each(|file| seen += &std::fs::read_to_string(file.path()).unwrap());
    assert_eq!(
        (seen.matches("key *****").count() >= 2, seen.matches("dump *****").count()),
        (true, 2),
        "{seen}"
    );
    assert!(!seen.contains("swordfish") && !seen.contains("plover"), "{seen}");
}

#[test]
fn tests_are_replayed_whatever_the_data_directory_is_called() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    lab.write("it's, mine.jfc", r#"<configuration version="2.0"/>"#);
    assert_eq!(counts(cell(&lab.json(r#"run "--jfr=it's, mine.jfc" suite"#), "Plain")), "1 passed");
    let mut command = lab.command("run --json -n 3 --slots 1 --jfr suite");
    let odd = lab.path("Zoë's a:b,c \"d\"");
    let finished: crate::lab::Finished =
        command.env("JTFARM_DATA_DIR", &odd).env("LC_ALL", "C").output().unwrap().into();
    assert_eq!(counts(cell(&finished.json(), "Plain")), "3 passed, 2 replayed");
    let link =
        walkdir::WalkDir::new(odd).into_iter().flatten().find(|entry| entry.file_name() == "files").unwrap();
    jtfarm_bundle::remove_tree(&link.path().read_link().unwrap());
}
