//! Seeing what runs do: kept and live output, jtreg's result files, cores, and `repro` in a terminal.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use itertools::Itertools;
use serde_json::Value;

use crate::lab::{Finished, Lab, Running, cell, counts, jdk, text, wait_until};
use crate::remote::Remote;
use crate::shared_farm::on_workers;

const SECRET: &str = "hunter2-key";

fn files(lab: &Lab, directory: &str) -> Vec<String> {
    let root = lab.path(directory);
    let files =
        walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let names = files.map(|file| file.path().strip_prefix(&root).unwrap().display().to_string());
    names.filter(|name| !name.starts_with('.')).sorted().collect()
}

/// Gives each line of standard error to `hear` as it comes.
fn follow(lab: &Lab, line: &str, mut hear: impl FnMut(&str)) -> Finished {
    let mut command = lab.command(line);
    command.env("JTREG_KEY", SECRET).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut running = Running(Some(command.spawn().unwrap()));
    let lines = BufReader::new(running.0.as_mut().unwrap().stderr.take().unwrap()).lines();
    let stderr = lines.map(Result::unwrap).inspect(|line| hear(line)).join("\n");
    Finished { stderr, ..running.finish() }
}

#[test]
fn output_comes_from_a_remote_worker_while_the_run_goes_and_without_secrets() {
    let (farm, _coordinator) = Remote::start("");
    let _worker = farm.worker("one", "");
    // Each action goes on only once its line has been seen.
    let body = r#"
        int turn = turn();
        System.out.println("more than jtreg keeps\n".repeat(5000));
        System.getenv("JTREG_KEY").chars().forEach(it -> { System.out.write(it); System.out.flush(); });
        System.out.println(" \u001b[2J in turn " + turn);
        while (!Files.exists(NOTES.resolve("seen." + turn))) Thread.sleep(10);
    "#;
    farm.lab.test("Waits", "@run main Waits\n@run main/othervm Waits", body);
    let line = format!("run -n 2 --live {} -agentvm -w:work -nr suite", on_workers());
    let finished = follow(&farm.lab, &farm.line(&line), |line| {
        if let Some((_, turn)) = line.split_once(" in turn ") {
            farm.lab.write(&format!("notes/seen.{turn}"), "");
        }
    });
    let shown = finished.stderr.lines().filter(|line| line.contains(" in turn ")).collect_vec();
    assert_eq!(shown, (0..4).map(|turn| format!("*********** \\u{{1b}}[2J in turn {turn}")).collect_vec());
    assert_eq!(finished.stderr.matches("more than jtreg keeps\n").count(), 4 * 5000);
    assert!(!finished.stderr.contains("Output overflow"));
    assert_eq!(counts(&farm.json("report")["cells"][0]), "2 passed, 1 replayed");
    let kept = farm.jtfarm("output").stdout + &fs::read_to_string(farm.lab.path("work/Waits.jtr")).unwrap();
    assert_eq!((kept.matches("in turn 1").count(), kept.contains(SECRET)), (2, false), "{kept}");
}

#[test]
fn jtregs_files_show_a_failure_among_passes_and_spare_the_users_own() {
    let lab = Lab::new();
    let body = r#"
        int turn = turn();
        System.out.println("<turn " + turn + ">");
        Files.writeString(Path.of("left" + turn + ".log"), "");
        if (System.getProperty("fail") != null && !Files.exists(NOTES.resolve("failed")) && replayed()) {
            Files.createFile(NOTES.resolve("failed"));
            throw new Error("once");
        }
    "#;
    lab.test("a/Flaky", "", body);
    lab.test(
        "Quiet",
        "",
        r#"System.out.println("quiet " + turn()); Files.writeString(Path.of("q.txt"), "");"#,
    );
    lab.test("Slow", "@key slow", "");
    lab.write("work/notes.txt", "mine");
    lab.write("taken/index.html", "mine");
    let run = |options: &str| lab.jtfarm(&format!("run --slots 1 --flags -Dfail {options} -k:!slow suite"));
    let read = |name: &str| fs::read_to_string(lab.path(name)).unwrap();

    let first = run("-n 3 -w:work -r:report -xml -retain:all -v:fail,summary");
    assert_eq!(first.code, 1, "{}", first.stderr);
    assert!(first.stdout.contains("Passed: Quiet.java\n") && first.stdout.contains("STDOUT:\n<turn 1>\n"));
    let expected =
        "Quiet.jtr Quiet.jtr.xml Quiet/q.txt a/Flaky.jtr a/Flaky.jtr.xml a/Flaky/left1.log notes.txt";
    assert_eq!(files(&lab, "work").join(" "), expected);
    let failed = "Failed. Execution failed: `main' threw exception: java.lang.Error: once";
    assert_eq!(
        ["summary", "stats", "newfailures"].map(|name| read(&format!("report/text/{name}.txt"))),
        [
            format!(
                "Quiet.java    Passed. Execution successful\na/Flaky.java  {failed} [1 of 3 runs failed]\n"
            ),
            "Test results: passed: 1; failed: 1; did not match keywords: 1\n".to_owned(),
            "# newfailures.txt\na/Flaky.java \n".to_owned(),
        ]
    );
    assert!(read("work/a/Flaky.jtr").ends_with(&format!("test result: {failed}\n")));
    let xml = read("work/a/Flaky.jtr.xml");
    assert!(xml.contains(r#"failures="1""#) && xml.contains("&lt;turn 1&gt;"), "{xml}");
    assert!(read("report/html/report.html").contains("a/Flaky.java"));

    // Of this small campaign the first runs are kept, and no later one that passed.
    let outputs = |of: &str| {
        let runs = lab.json(&format!("output {of}"));
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| text(&run["output"][0]["text"]).to_owned())
            .sorted()
            .join("")
    };
    assert_eq!(outputs("last"), "<turn 1>\nquiet 0\n");
    let kept = || lab.json("artifacts --passing").as_array().unwrap().len();
    assert_eq!((kept(), lab.json("artifacts").as_array().unwrap().len()), (3, 1));

    // These runs are replayed, and what the first campaign left of the failure goes.
    let second = run("-n 2 --keep-passing -w:work -nr -retain:*.log -va");
    assert_eq!((second.code, kept()), (0, 4), "{}", second.stderr);
    assert!(second.stdout.contains("STDOUT:\nquiet 3\n"), "{}", second.stdout);
    assert_eq!(files(&lab, "work").join(" "), "Quiet.jtr a/Flaky.jtr a/Flaky/left3.log notes.txt");
    assert_eq!(lab.jtfarm("triage work").code, 0);
    lab.jtfarm("run --flags -Dfail -w:work -r:report -report:all-executed suite/Quiet.java");
    assert_eq!(read("report/text/stats.txt"), "Test results: passed: 2\n");
    assert_eq!((run("-r:taken -w:work").code, read("taken/index.html").as_str()), (2, "mine"));

    fs::remove_file(lab.path("notes/failed")).unwrap();
    let stopped = run("-n 4 --fail-fast --json").json();
    let total = |report: &Value| ["a/Flaky", "Quiet"].map(|test| counts(cell(report, test)));
    assert!(total(&stopped)[0].starts_with("1 failed"), "{stopped}");
    assert!(stopped["cells"].as_array().unwrap().iter().all(|cell| cell["passed"].as_u64() <= Some(1)));
    let [flaky, quiet] = total(&lab.json("extend"));
    assert!(flaky.starts_with("3 passed, 1 failed") && quiet.starts_with("4 passed"), "{flaky}; {quiet}");
}

#[test]
fn a_crash_leaves_a_core_and_is_reproduced_under_gdb_and_for_a_java_debugger() {
    let lab = Lab::new();
    let small = "-Xint -Xmx16m -XX:+UseSerialGC -XX:ReservedCodeCacheSize=4m -XX:CompressedClassSpaceSize=4m";
    let body = r#"
        System.out.println("limits " + Files.readAllLines(Path.of("/proc/self/limits")).get(5).replaceAll(" +", " "));
        System.out.println(System.getenv("JTREG_KEY") + " on " + System.getProperty("test.jdk"));
        if (args.length > 0 && System.getProperty("fixed") == null) crash();
    "#;
    lab.test("Crashes", &format!("@run main/othervm Crashes\n@run main/othervm {small} Crashes now"), body);
    let report = follow(&lab, "run --json --cores suite", |_| ()).json();
    let run = text(&report["signatures"][0]["example_run"]);
    let limits = lab.jtfarm(&format!("output {run}")).stdout;
    let limits = limits.lines().find_map(|line| line.strip_prefix("limits Max core file size ")).unwrap();
    assert!(limits.split(' ').take(2).all_equal(), "{limits}");
    let listed = lab.jtfarm(&format!("artifacts {run}")).stdout;
    let core = listed.lines().find(|line| line.contains("scratch/core")).unwrap();
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    assert_eq!(core.contains("not kept"), pattern.contains('/') || limits.starts_with("0 "), "{core}");

    // Only the action that crashed is put under gdb, which stops at the crash and at no signal before it.
    let in_gdb = lab.jtfarm(&format!(
        "repro {run} --gdb='gdb -batch -nx -ex run -ex \"echo STOPPED\\n\" -ex \"thread\"'"
    ));
    assert_eq!((in_gdb.code, in_gdb.stdout.matches("STOPPED").count()), (1, 1), "{}", in_gdb.stderr);
    assert!(in_gdb.stdout.contains("(LWP ") && in_gdb.stdout.contains("MainThread"), "{}", in_gdb.stdout);
    let printed = format!("*********** on {}\n", jdk().display());
    assert_eq!(in_gdb.stdout.matches(&printed).count(), 2, "{}", in_gdb.stdout);

    let debugged = follow(&lab, &format!("repro {run} --debug=0 -Dfixed -Xlog:gc"), |line| {
        let Some((_, address)) = line.split_once("jdb -attach ") else { return };
        let mut connection = None;
        wait_until(|| {
            connection = TcpStream::connect(address.trim_end_matches(['`', '.'])).ok();
            connection.is_some()
        });
        let (mut connection, mut answer) = (connection.unwrap(), [0; 14]);
        connection.write_all(b"JDWP-Handshake").unwrap();
        connection.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"JDWP-Handshake");
        // The JVM resumes when its debugger leaves, once it has told of its start.
        connection.read_exact(&mut [0; 11]).unwrap();
    });
    assert_eq!(
        (debugged.code, debugged.stderr.matches("jdb -attach").count()),
        (0, 1),
        "{}",
        debugged.stderr
    );
    assert!(debugged.stdout.contains("[gc] Using Serial"), "{}", debugged.stdout);
    assert_eq!(lab.processes("jtreg"), []);
}
