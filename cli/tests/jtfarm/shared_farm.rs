//! Campaigns on a coordinator with workers of their own.

use std::fs::File;
use std::process::Command;

use itertools::Itertools;
use rustix::process::{Pid, Resource, Rlimit, Signal};

use crate::lab::{Running, cells, counts, jdk, text, wait_until};
use crate::remote::Remote;

#[test]
fn workers_get_all_that_a_campaign_needs_and_then_only_what_changed() {
    let (remote, _coordinator) = Remote::start("--log-json");
    let lab = &remote.lab;
    let _workers = [remote.worker("one", "--label big"), remote.worker("two", "")];
    remote.wait_for_workers(2);
    lab.write("suite/TEST.ROOT", "requiredVersion=6+1\nexternal.lib.roots=..\n");
    lab.write("shared/Library.java", "public class Library {}");
    lab.write("elsewhere/flags", "+UseSerialGC\n");
    let body = r#"
        for (String name : new String[] {"test.jdk", "test.src", "java.home"}) {
            if (!System.getProperty(name).contains("/bundles/")) throw new AssertionError(name + " is not the worker's own");
        }
        Files.writeString(NOTES.resolve("environment." + turn()), System.getenv().toString());
        throw new Error("sent " + Class.forName("Library").getName() + " " + java.lang.management.ManagementFactory.getGarbageCollectorMXBeans().get(0).getName());
    "#;
    lab.test("Sent", "@library /shared\n@build Library\n@run main Sent", body);
    let run = |options: &str| {
        remote.jtfarm(&format!("run --json {options} --flags -XX:Flags=elsewhere/flags suite"))
    };
    let finished = run("-n 6");
    let report = finished.json();
    let signature = &report["signatures"][0];
    assert!(
        text(&signature["title"]).starts_with("Error: sent Library Copy") && signature["count"] == 6,
        "{report}"
    );
    assert_eq!(report["cells"][0]["hosts"].as_array().unwrap().len(), 2);

    lab.write("shared/Library.java", "public class Library { }");
    let again = run("--label big -n 2");
    assert!(again.stderr.starts_with("Sending 1 file (24 B)\n"), "{}", again.stderr);
    assert_eq!(again.json()["cells"][0]["hosts"][0]["failed"], 2);

    std::fs::remove_dir_all(lab.path("suite")).unwrap();
    let reproduced = remote.json(&format!("repro {}", text(&signature["example_run"])));
    assert!(
        text(&reproduced["signatures"][0]["title"]).contains("test.jdk is not the worker's own"),
        "{reproduced}"
    );

    let logs = lab.notes("log.");
    assert!(
        logs[0].lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
            && logs[0].contains(text(&signature["example_run"]))
    );
    for role in ["operator", "worker"] {
        let join = std::fs::read_to_string(lab.path(&format!("farm/{role}.join"))).unwrap();
        let token = join.split('/').nth(4).unwrap();
        let stored =
            String::from_utf8_lossy(&std::fs::read(lab.path("farm/results/db")).unwrap()).into_owned();
        assert!(
            token.len() == 64
                && !logs
                    .iter()
                    .chain(&lab.notes("environment"))
                    .chain([&stored])
                    .any(|text| text.contains(token))
        );
    }
}

/// A JDK that the workers have already, so that none is sent.
pub fn on_workers() -> String {
    format!(
        "--jdk worker:{} --platform {}",
        jdk().display(),
        jtfarm_jtreg::install::Jdk::open(&jdk()).unwrap().platform
    )
}

#[test]
fn cells_wait_for_a_worker_and_workers_can_be_held_back() {
    let (remote, _coordinator) = Remote::start("");
    remote.lab.test("Plain", "", "");
    let run = |options: &str| remote.line(&format!("run --json {} {options} suite", on_workers()));
    let unserved = remote.lab.jtfarm(&run("--wait-for-workers 1s"));
    assert!(unserved.stderr.contains("no worker can serve 1 cell"), "{}", unserved.stderr);
    assert_eq!(
        (unserved.code, text(&unserved.json()["state"]), counts(&cells(&unserved.json())[0]).as_str()),
        (3, "incomplete", "unserved")
    );

    let waiting = remote.lab.spawn(&run(""));
    let worker = remote.worker("late", "");
    assert_eq!(waiting.finish().code, 0);
    for hold in ["drain late", "quarantine late --reason flaky"] {
        remote.jtfarm(&format!("workers {hold}"));
        assert_eq!(remote.lab.jtfarm(&run("--wait-for-workers 0s")).code, 3);
    }
    assert!(
        remote.jtfarm("workers").stdout.contains("quarantined")
            && remote.jtfarm("workers").stdout.contains("flaky")
    );
    remote.jtfarm("workers release late");
    assert_eq!(counts(&remote.json("extend")["cells"][0]), "1 passed, 1 replayed");

    assert_eq!(remote.worker("late", "").finish().code, 2, "its directory is in use");
    worker.signal(Signal::TERM);
    assert_eq!(worker.finish().code, 0);
}

#[test]
fn users_share_a_worker_evenly_and_an_urgent_campaign_goes_first() {
    let (remote, _coordinator) = Remote::start("");
    let (lab, _worker) = (&remote.lab, remote.worker("shared", ""));
    lab.write("other.join", &remote.jtfarm("token create other --role operator").stdout);
    lab.command("login --data-dir other")
        .stdin(std::fs::File::open(lab.path("other.join")).unwrap())
        .output()
        .unwrap();
    let log = r#"Thread.sleep(100); Files.writeString(NOTES.resolve("order"), System.getProperty("who"), StandardOpenOption.CREATE, StandardOpenOption.APPEND);"#;
    lab.test("Logs", "", log);
    let run = |who: &str, options: &str| {
        remote.jtfarm(&format!("run {} {options} -Dwho={who} suite", on_workers()))
    };
    ["a", "b", "c"].iter().for_each(|who| drop(run(who, "--duration 1h --detach")));
    run("x", "--duration 1h --detach --data-dir other");
    let order = || lab.notes("order").concat();
    wait_until(|| order().len() > 100 && order().contains('a'));
    let others = order().chars().rev().take(40).filter(|who| *who == 'x').count();
    assert!(
        (15..=30).contains(&others),
        "one user's three campaigns must not get three quarters: {}",
        order()
    );
    assert_eq!(run("U", "-n 5 --priority 1").code, 0);
    assert!(order().contains("UUUU"), "{}", order());
}

#[test]
fn a_revoked_token_ends_its_worker() {
    let (remote, _coordinator) = Remote::start("");
    remote.lab.write("own.join", &remote.jtfarm("token create rack-1 --role worker").stdout);
    let worker = remote.worker("racked", "--join own.join");
    remote.wait_for_workers(1);
    assert_eq!(remote.jtfarm("token revoke rack-1").code, 0);
    assert_eq!(worker.finish().code, 2);
    assert!(remote.lab.notes("log.racked")[0].contains("the token has been revoked"));
    let tokens = remote.json("token list");
    let revoked = tokens
        .as_array()
        .unwrap()
        .iter()
        .filter(|token| token["revoked"] == true)
        .map(|token| text(&token["name"]));
    assert_eq!(revoked.collect_vec(), ["rack-1"]);
}

#[test]
fn low_disk_on_either_side_pauses_work_and_loses_none() {
    let (remote, coordinator) = Remote::start("");
    remote.lab.test("Waits", "", r#"turn(); while (!Files.exists(NOTES.resolve("go"))) Thread.sleep(10);"#);
    let full = "--min-free-disk 1000PB";
    let notice = || remote.lab.notes("log.").concat().contains("MiB of free disk");
    let starved = remote.worker("worker", full);
    let id = remote.jtfarm(&format!("run -n 2 --detach {} suite", on_workers())).stdout;
    wait_until(|| {
        remote.json("list")[0]["notices"].to_string().contains("worker worker has paused: it has less than")
    });
    assert!(notice() && remote.lab.notes("Waits.turn").is_empty());

    drop(starved);
    let _worker = remote.worker("worker", "");
    wait_until(|| !remote.lab.notes("Waits.turn").is_empty());
    drop(coordinator);
    let coordinator = remote.coordinator(full);
    remote.lab.write("notes/go", "");
    wait_until(|| remote.lab.notes("Waits.turn").len() == 2);
    let refused = remote.jtfarm(&format!("cancel {id}"));
    assert!(
        refused.code == 3 && refused.stderr.contains("work is paused until it has more"),
        "{}",
        refused.stderr
    );
    assert_eq!(remote.json("report")["totals"]["passed"], 0);

    drop(coordinator);
    let _coordinator = remote.coordinator("");
    assert_eq!(remote.json("watch")["totals"]["passed"], 2);
    assert_eq!(
        remote.lab.notes("Waits.turn").len(),
        2,
        "the spooled results must count, and not be done again"
    );
}

#[test]
fn a_host_whose_failures_stand_out_is_pointed_out_and_keeps_working() {
    let (remote, _coordinator) = Remote::start("");
    let _workers = [remote.worker("good", ""), remote.worker("odd", "")];
    remote.wait_for_workers(2);
    remote.lab.test(
        "Picky",
        "",
        r#"if (System.getProperty("test.src").contains("/odd/")) throw new Error();"#,
    );
    let report = remote.json(&format!("run -n 80 {} suite", on_workers()));
    assert!(text(&report["findings"][0]["claim"]).contains("on host odd"), "{report}");
    assert!(remote.json("workers").as_array().unwrap().iter().all(|worker| worker["admission"] == "active"));
}

#[test]
fn files_that_could_not_be_written_arrive_once_there_is_room() {
    let (remote, coordinator) = Remote::start("");
    let lab = &remote.lab;
    drop(coordinator);
    // A limit on the size of files stands in for a full disk: one artifact fits its volume, and two do not.
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ; exec "$0" coordinator farm"#, env!("CARGO_BIN_EXE_jtfarm")]);
    let child = shell
        .current_dir(lab.path(""))
        .stderr(File::create(lab.path("notes/said")).unwrap())
        .spawn()
        .unwrap();
    let (pid, _coordinator) = (Pid::from_child(&child), Running(Some(child)));
    let limit = |current| {
        rustix::process::prlimit(Some(pid), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
    };
    limit(Some(5 << 20));
    wait_until(|| lab.notes("said")[0].contains("listening"));

    let leave = r#"
        byte[] noise = new byte[3 << 20];
        new java.util.Random().nextBytes(noise);
        Files.write(Path.of("noise"), noise);
        Files.write(NOTES.resolve("noise." + java.util.Arrays.hashCode(noise)), noise);
        throw new Error();
    "#;
    lab.test("Leaves", "", leave);
    let _worker = remote.worker("worker", "");
    remote.jtfarm(&format!("run -n 3 --detach {} suite", on_workers()));
    wait_until(|| lab.notes("said")[0].contains("cannot store an artifact"));
    limit(None);
    wait_until(|| remote.json("list")[0]["state"] == "finished");

    assert_eq!(remote.jtfarm("artifacts last -o saved").code, 0);
    let contents = |directory| {
        let files = walkdir::WalkDir::new(lab.path(directory)).into_iter().map(Result::unwrap);
        let noise = files.filter(|file| file.file_name().to_str().unwrap().starts_with("noise"));
        noise.map(|file| std::fs::read(file.path()).unwrap()).sorted().collect_vec()
    };
    assert!(contents("saved").len() == 3 && contents("saved") == contents("notes"));
}
