//! Tests that take all memory, processes or disk. Each worker here has a small allowance of its own.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::lab::{Running, cell, counts, text, wait_until};
use crate::remote::Remote;
use crate::shared_farm::on_workers;

const BINARY: &str = env!("CARGO_BIN_EXE_jtfarm");

/// `launch` is a shell command that ends with the binary, and confines it.
fn confined_worker(remote: &Remote, launch: &str) -> Running {
    let options = "--data-dir small/worker --join farm/worker.join --slots 2 --min-free-disk 64MiB";
    fs::create_dir(remote.lab.path("small")).unwrap();
    let worker = Command::new("sh")
        .args(["-ec", &format!("{launch} worker {options}"), BINARY])
        .current_dir(remote.lab.path(""))
        .env("TOKIO_WORKER_THREADS", "2")
        .stderr(File::create(remote.lab.path("notes/log.worker")).unwrap())
        .spawn();
    let mut worker = Running(Some(worker.unwrap()));
    wait_until(|| {
        assert_eq!(
            worker.0.as_mut().unwrap().try_wait().unwrap(),
            None,
            "{:?}",
            remote.lab.notes("log.worker")
        );
        remote.json("workers")[0]["connected"] == true
    });
    worker
}

fn run(remote: &Remote, options: &str) -> Value {
    remote.json(&format!("run {} --flags '-XX:+UseSerialGC -Xmx1200m' {options}", on_workers()))
}

/// Which runs are replayed depends on which were stopped.
fn outcomes(report: &Value, test: &str) -> String {
    itertools::join(counts(cell(report, test)).split(", ").filter(|it| !it.ends_with("replayed")), ", ")
}

/// `take` is Java that takes one more piece of the resource, of which the worker has fewer than `pieces`.
/// The neighbour needs a few of them while the other test is at work.
fn check_that_only_the_taker_fails(remote: &Remote, take: &str, pieces: u32, title: &str) {
    let lab = &remote.lab;
    let kept = "var kept = new java.util.ArrayList<Object>();";
    let taker = format!(
        r#"if (Files.deleteIfExists(NOTES.resolve("once"))) return;
        if (replayed()) Files.writeString(NOTES.resolve("replayed"), "");
        {kept}
        try {{ for (int i = 0; i < {pieces}; i++) {{ {take} }} }} catch (Exception | Error refused) {{ }}
        Thread.sleep(30_000);
        java.lang.ref.Reference.reachabilityFence(kept);"#
    );
    lab.test("Takes", "", &taker);
    lab.test("Neighbour", "", &format!("{kept} for (int i = 0; i < 4; i++) {{ Thread.sleep(400); {take} }}"));

    // At first both are in one jtreg process.
    let under_jtreg = run(remote, "suite");
    assert_eq!(counts(cell(&under_jtreg, "Takes")), "1 failed", "{:?}", lab.notes("log.worker"));
    assert_eq!(outcomes(&under_jtreg, "Neighbour"), "1 passed");
    let signature = &under_jtreg["signatures"][0];
    assert_eq!((text(&signature["kind"]), text(&signature["title"])), ("exhaustion", title));

    // It passes once, so that it can be replayed.
    lab.write("notes/once", "");
    assert_eq!(outcomes(&run(remote, "suite/Takes.java"), "Takes"), "1 passed");
    let replayed = run(remote, "suite");
    assert_eq!((outcomes(&replayed, "Takes").as_str(), lab.notes("replayed").len()), ("1 failed", 1));
    assert_eq!(outcomes(&replayed, "Neighbour"), "1 passed");
    assert_eq!(replayed["signatures"][0]["id"], signature["id"]);
    let worker = &remote.json("workers")[0];
    assert_eq!(worker["admission"], "active", "{worker}");
}

#[test]
fn a_run_that_takes_all_memory_fails_and_two_that_each_fit_do_not() {
    let (remote, _coordinator) = Remote::start("");
    let _worker = confined_worker(&remote, r#"SLURM_MEM_PER_NODE=768 exec "$0""#);
    let take = "kept.add(new byte[8 << 20]);";
    check_that_only_the_taker_fails(&remote, take, 100, "The run took all of the worker's memory");

    let hold = "byte[] large = new byte[400 << 20]; Thread.sleep(1500); large[0] = 1;";
    remote.lab.test("Large", "", hold);
    assert_eq!(outcomes(&run(&remote, "-n 3 suite/Large.java"), "Large"), "3 passed");
}

#[test]
fn a_run_that_fills_the_disk_fails() {
    let (remote, _coordinator) = Remote::start("");
    let mount = r#"exec unshare -Urm sh -ec 'mount -t tmpfs -o size=300m none small; exec "$0" "$@"' "$0""#;
    let _worker = confined_worker(&remote, mount);
    let take = r#"Files.write(Path.of("piece." + i), new byte[4 << 20]);"#;
    check_that_only_the_taker_fails(&remote, take, 100, "The run took all of the worker's disk space");
}

#[test]
fn a_run_that_takes_all_processes_fails() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    // `ulimit -u` does not hold for root. The namespaces keep the user's other processes out of the count.
    let as_user = match rustix::process::getuid().is_root() {
        true => "chown 64123 small; exec setpriv --reuid 64123 --regid 64123 --clear-groups",
        false => "exec",
    };
    fs::copy(BINARY, lab.path("jtfarm")).unwrap();
    for (path, mode) in [("", 0o755), ("farm", 0o711), ("farm/worker.join", 0o644), ("notes", 0o777)] {
        fs::set_permissions(lab.path(path), Permissions::from_mode(mode)).unwrap();
    }
    let launch = format!("{as_user} unshare -Ucp --kill-child --mount-proc prlimit --nproc=400 ./jtfarm");
    let _worker = confined_worker(&remote, &launch);
    let take = r#"new ProcessBuilder("sleep", "600").start();"#;
    check_that_only_the_taker_fails(
        &remote,
        take,
        400,
        "The run took all of the worker's processes and threads",
    );
}
