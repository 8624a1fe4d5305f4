//! Workers that cannot do their job, and tests and power cuts that change a worker's files.

use std::fs;
use std::process::Command;

use serde_json::Value;
use walkdir::WalkDir;

use crate::lab::{Running, cell, counts, text, wait_until};
use crate::remote::Remote;
use crate::shared_farm::on_workers;

fn worker_status(remote: &Remote, name: &str) -> Value {
    let workers = remote.json("workers");
    workers.as_array().unwrap().iter().find(|worker| worker["machine"]["name"] == name).unwrap().clone()
}

#[test]
fn a_worker_with_an_unwritable_cache_is_set_aside_and_its_twin_finishes() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    lab.test("Plain", "", "");
    lab.write("sick/worker/compiled", "a file where the cache should be");
    let _workers = [remote.worker("sick", ""), remote.worker("well", "")];
    remote.wait_for_workers(2);
    let report = remote.json(&format!("run -n 12 {} suite", on_workers()));
    assert_eq!((&cell(&report, "Plain")["passed"], text(&report["state"])), (&12.into(), "finished"));
    assert!(text(&worker_status(&remote, "sick")["fault"]).starts_with("its cache cannot be written"));
    assert!(remote.jtfarm("workers").stdout.contains("set_aside"));

    let missing = remote.json("run --worker well --jdk worker:/no/jdk --platform x86_64 suite");
    let reason = &cell(&missing, "Plain")["not_run"];
    assert_eq!(text(&reason["detail"]), "worker well could not run it: it has no /no/jdk/bin/java");
}

#[test]
fn a_clone_of_a_worker_is_refused_and_displaces_nobody() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    let _original = remote.worker("original", "");
    remote.wait_for_workers(1);
    lab.write("clone/worker/identity", &fs::read_to_string(lab.path("original/worker/identity")).unwrap());
    let clone = lab.jtfarm("worker --data-dir clone --name original --join farm/worker.join");
    assert!(
        clone.code != 0 && clone.stderr.contains("a copy of this one's data directory"),
        "{}",
        clone.stderr
    );
    assert!(!lab.notes("log.original")[0].contains("not connected"));
}

#[test]
fn what_a_test_writes_or_a_power_cut_empties_changes_no_later_run() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    lab.write("suite/data.txt", "submitted");
    let body = r#"Path source = Path.of(System.getProperty("test.src"));
        if (!Files.readString(source.resolve("data.txt")).equals("submitted")) throw new Error("changed");
        Files.createFile(source.resolve("left behind"));
        Files.writeString(source.resolve("data.txt"), "scribbled");"#;
    lab.test("Writes", "", body);
    let run = || cell(&remote.json(&format!("run -n 2 {} suite", on_workers())), "Writes").clone();
    let worker = remote.worker("one", "");
    assert_eq!(run()["passed"], 2);

    drop(worker);
    let files =
        WalkDir::new(lab.path("one/worker")).into_iter().flatten().filter(|it| it.file_type().is_file());
    let cached = files
        .filter(|file| ["bundles", "compiled"].iter().any(|it| file.path().iter().any(|part| part == *it)));
    let emptied = cached.filter(|file| !file.path().iter().any(|part| part == "used"));
    assert!(emptied.map(|file| fs::write(file.path(), "").unwrap()).count() > 3);
    let _worker = remote.worker("one", "");
    assert_eq!(run()["passed"], 2);
}

#[test]
fn bundles_are_evicted_to_fit_and_one_that_never_could_is_given_up() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    lab.test("Plain", "", "");
    fs::create_dir(lab.path("small")).unwrap();
    let worker =
        lab.command("worker --data-dir small --slots 1 --min-free-disk 64MiB --join farm/worker.join");
    let mut confined = Command::new("unshare");
    confined.args(["-Urm", "sh", "-ec", r#"mount -t tmpfs -o size=120m none small; exec "$0" "$@""#]);
    confined.arg(worker.get_program()).args(worker.get_args()).current_dir(lab.path(""));
    let _worker = Running(Some(confined.stderr(std::process::Stdio::null()).spawn().unwrap()));
    wait_until(|| remote.json("workers")[0]["connected"] == true);

    // jtreg's own files take some of the 56 MiB above the floor, so no two of these fit together.
    let run = |mebibytes: u64| {
        fs::File::create(lab.path("suite/data")).unwrap().set_len(mebibytes << 20).unwrap();
        cell(&remote.json(&format!("run {} suite", on_workers())), "Plain").clone()
    };
    let too_large = run(200);
    assert!(text(&too_large["not_run"]["detail"]).contains("MiB more of the disk"), "{too_large}");
    assert_eq!([25, 26].map(|size| counts(&run(size))), ["1 passed"; 2]);
}
