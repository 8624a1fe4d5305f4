//! What the operator of a farm relies on.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;

use crate::lab::{Lab, counts, text, wait_until};
use crate::remote::Remote;
use crate::shared_farm::on_workers;

const FAILS_AT_TIMES: &str = r#"int turn = turn();
    if (turn % 3 == 0) { Files.writeString(Path.of("left.txt"), "turn " + turn); throw new AssertionError(); }"#;

/// Each file's path below the directory, and its content.
pub fn files(lab: &Lab, directory: &str) -> Vec<(String, Vec<u8>)> {
    let entries =
        walkdir::WalkDir::new(lab.path(directory)).sort_by_file_name().into_iter().map(Result::unwrap);
    let name = |entry: &walkdir::DirEntry| {
        entry.path().strip_prefix(lab.path(directory)).unwrap().display().to_string()
    };
    entries
        .filter(|it| it.file_type().is_file())
        .map(|it| (name(&it), fs::read(it.path()).unwrap()))
        .collect()
}

#[test]
fn a_backup_taken_during_a_campaign_restores_to_a_farm_that_finishes_it() {
    let (remote, coordinator) = Remote::start("");
    let (lab, _worker) = (&remote.lab, remote.worker("one", ""));
    lab.test("Sometimes", "", FAILS_AT_TIMES);
    let done = remote.json("run --name done -n 4 --jfr suite");
    remote.jtfarm("rules add --bug JDK-1 --pattern AssertionError");
    let reports =
        || ["json", "markdown"].map(|format| remote.jtfarm(&format!("report done --format {format}")).stdout);
    let before = reports();
    remote.jtfarm("run --name going --detach -n 90 suite");
    wait_until(|| remote.json("report going")["totals"]["failed"].as_u64() >= Some(3));
    assert_eq!(remote.jtfarm("backup farm.backup").code, 0);
    let after = remote.json("report going")["totals"]["failed"].as_u64().unwrap();
    wait_until(|| remote.json("report going")["totals"]["failed"].as_u64() > Some(after + 2));
    remote.jtfarm("artifacts done -o first");
    remote.jtfarm("artifacts going -o first");

    drop(coordinator);
    fs::remove_dir_all(lab.path("farm")).unwrap();
    let whole = fs::read(lab.path("farm.backup")).unwrap();
    fs::write(lab.path("cut.backup"), &whole[..whole.len() - 3]).unwrap();
    let refused = lab.jtfarm("restore cut.backup farm");
    assert!(refused.code == 2 && refused.stderr.contains("no whole backup"), "{}", refused.stderr);
    assert_eq!(lab.jtfarm("restore farm.backup farm").code, 0);
    assert!(lab.jtfarm("restore farm.backup farm").stderr.contains("is not empty"));

    let _coordinator = remote.coordinator("");
    assert_eq!(reports(), before, "{done}");
    remote.jtfarm("artifacts done -o second");
    let (first, second) = (files(lab, "first"), files(lab, "second"));
    assert!(
        second.iter().any(|(name, _)| name.ends_with(".jfr"))
            && second.iter().all(|file| first.contains(file))
    );
    let finished = remote.json("watch going");
    let (passed, failed) =
        (finished["totals"]["passed"].as_u64().unwrap(), finished["totals"]["failed"].as_u64().unwrap());
    assert_eq!((text(&finished["state"]), passed + failed), ("finished", 90));
    remote.jtfarm("artifacts going -o third");
    let third = files(lab, "third");
    assert_eq!(third.iter().filter(|(name, _)| name.ends_with("left.txt")).count() as u64, failed);
    assert!(third.iter().filter(|file| first.contains(file)).count() >= 6, "those from before the backup");
}

#[test]
fn a_local_backup_has_its_retention_and_is_never_replaced_by_an_empty_farm() {
    let (lab, retention) = (Lab::new(), "max-age = '3650d'\n");
    lab.write("data/retention.toml", retention);
    lab.test("Passes", "", "");
    lab.jtfarm("run suite");
    assert!(lab.jtfarm("backup farm.backup").stdout.contains("local farm, with 1 campaign"));
    let refused = lab.jtfarm("--data-dir other backup farm.backup");
    assert!(refused.code == 2 && refused.stderr.contains("--coordinator"), "{}", refused.stderr);
    assert_eq!(lab.jtfarm("restore farm.backup restored").code, 0);
    assert_eq!(fs::read_to_string(lab.path("restored/retention.toml")).unwrap(), retention);
    assert_eq!(lab.json("--data-dir restored report")["totals"]["passed"], 1);
}

#[test]
fn an_interrupted_restore_leaves_nothing() {
    let lab = Lab::new();
    assert!(Command::new("mkfifo").arg(lab.path("slow")).status().unwrap().success());
    let restoring = lab.spawn("restore slow farm");
    let mut slow = fs::File::create(lab.path("slow")).unwrap();
    wait_until(|| lab.path("farm").read_dir().is_ok_and(|entries| entries.count() > 0));
    restoring.signal(rustix::process::Signal::TERM);
    // Skippable zstd frames, until the reader has gone.
    wait_until(|| slow.write_all(b"\x50\x2a\x4d\x18\0\0\0\0").is_err());
    assert_eq!((restoring.finish().code, lab.path("farm").read_dir().unwrap().count()), (130, 0));
}

#[test]
fn a_result_file_hides_the_variables_that_were_passed_on() {
    let lab = Lab::new();
    lab.test("Reads", "", r#"throw new AssertionError("length " + System.getenv("TOKEN").length());"#);
    for (number, secret) in ["s3cr3t", "s3cr3t $x", "a b\\ é\ns3cr3t"].into_iter().enumerate() {
        lab.command("run -n 2 --slots 1 -- -e:TOKEN suite").env("TOKEN", secret).output().unwrap();
        lab.jtfarm(&format!("artifacts -o files{number}"));
        let texts = files(&lab, &format!("files{number}"))
            .into_iter()
            .map(|(_, bytes)| String::from_utf8(bytes).unwrap());
        let is_masked =
            |text: &String| text.replace('\'', "").contains("TOKEN=***") && !text.contains("s3cr3t");
        assert_eq!(texts.filter(is_masked).count(), 2);
        let causes = lab.json(&format!("triage files{number}")).to_string();
        assert!(causes.contains("AssertionError: length"), "{causes}");
    }
}

#[test]
fn a_recording_has_neither_the_variables_that_were_passed_on_nor_other_processes() {
    let lab = Lab::new();
    lab.test("Reads", "", r#"if (System.getenv("TOKEN") == null) throw new AssertionError();"#);
    let line = "run -n 2 --slots 1 --jfr --name 0n-an0ther-c0mmand-line -- -e:TOKEN suite";
    assert!(lab.command(line).env("TOKEN", "s3cr3t").output().unwrap().status.success());
    lab.jtfarm("artifacts -o files");
    let recordings = files(&lab, "files").into_iter().filter(|(name, _)| name.ends_with(".jfr"));
    let found = recordings.map(|(_, bytes)| {
        let text = String::from_utf8_lossy(&bytes);
        ["MainWrapper", "s3cr3t", "0n-an0ther-c0mmand-line"].map(|words| text.contains(words))
    });
    assert_eq!(found.collect::<Vec<_>>(), [[true, false, false]; 2]);
}

const FIRST_FORMAT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// Gives the lab a data directory that jtfarm 0.1.0 wrote.
pub fn unpack_first_format(lab: &Lab) {
    let archive = format!("{FIRST_FORMAT}/data.tar.gz");
    assert!(
        Command::new("tar").args(["xzf", &archive]).current_dir(lab.path("")).status().unwrap().success()
    );
}

/// `format-1` holds a data directory and a backup that jtfarm 0.1.0 wrote, with what it printed of them.
/// Every later version must print at least that.
#[test]
fn what_the_first_format_stored_still_opens() {
    fn contains(new: &Value, old: &Value) -> bool {
        match (new, old) {
            (Value::Object(new), Value::Object(old)) => {
                old.iter().all(|(key, old)| new.get(key).is_some_and(|new| contains(new, old)))
            }
            (Value::Array(new), Value::Array(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| contains(new, old))
            }
            (Value::Number(new), Value::Number(old)) => {
                (new.as_f64().unwrap() - old.as_f64().unwrap()).abs() < 1e-9
            }
            _ => new == old,
        }
    }
    let (lab, fixtures) = (Lab::new(), FIRST_FORMAT);
    unpack_first_format(&lab);
    assert_eq!(lab.jtfarm(&format!("restore {fixtures}/backup restored")).code, 0);
    let printed: Value =
        serde_json::from_slice(&fs::read(format!("{fixtures}/printed.json")).unwrap()).unwrap();
    for directory in ["data", "restored"] {
        for (line, old) in printed.as_object().unwrap() {
            let new = lab.json(&format!("--data-dir {directory} {line}"));
            assert!(contains(&new, old), "{line} in {directory}: {new}");
        }
        // Each is checked against its hash as it is read.
        assert_eq!(
            lab.jtfarm(&format!("--data-dir {directory} artifacts recorded -o {directory}-files")).code,
            0
        );
        assert!(files(&lab, &format!("{directory}-files")).len() >= 4);
    }
}

/// Takes one event, and answers with `status`.
fn receive(listener: &TcpListener, status: &str) -> Value {
    let mut request = BufReader::new(listener.accept().unwrap().0);
    let headers: Vec<String> =
        request.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
    let length = headers.iter().find_map(|it| it.strip_prefix("content-length: ")).unwrap().parse().unwrap();
    let event: Value = serde_json::from_reader(request.by_ref().take(length)).unwrap();
    write!(request.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    event
}

#[test]
fn a_webhook_event_survives_a_kill() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!("--webhook http://{}", listener.local_addr().unwrap());
    let (remote, coordinator) = Remote::start(&options);
    remote.lab.test("Plain", "", "");
    remote.jtfarm(&format!("run --detach {} suite", on_workers()));
    assert_eq!(remote.jtfarm("cancel last").code, 0);
    let refused = receive(&listener, "503 Busy");
    drop(coordinator);
    // The first listener may hold a retry of the coordinator that was killed.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let _coordinator = remote.coordinator(&format!("--webhook http://{}", listener.local_addr().unwrap()));
    let receiver = std::thread::spawn(move || receive(&listener, "200 OK"));
    wait_until(|| receiver.is_finished());
    assert!(receiver.join().unwrap() == refused && refused["event"] == "campaign_ended", "{refused}");
}

#[test]
fn a_webhook_hears_of_each_new_signature_once_and_of_each_end() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (remote, _coordinator) =
        Remote::start(&format!("--webhook http://{}/secret", listener.local_addr().unwrap()));
    let _worker = remote.worker("one", "");
    remote.lab.test("Shouts", "", r#"throw new AssertionError("<!channel> `x`");"#);
    let receiver = std::thread::spawn(move || {
        ["503 Busy", "200 OK", "200 OK", "200 OK"].map(|status| receive(&listener, status))
    });
    let ids = [(); 2].map(|()| {
        let id = remote.json(&format!("run -n 2 {} suite", on_workers()))["campaign"].clone();
        assert_eq!(remote.jtfarm("cancel last").code, 2);
        id
    });
    wait_until(|| receiver.is_finished());
    let [refused, signature, first, second] = receiver.join().unwrap();
    assert!(refused == signature && text(&signature["text"]).contains("&lt;!channel&gt; 'x'"), "{signature}");
    assert_eq!(
        [&first, &second].map(|it| (text(&it["event"]), &it["campaign"]["campaign"])),
        ids.each_ref().map(|id| ("campaign_ended", id))
    );
    assert!(!remote.lab.notes("log.coordinator")[0].contains("/secret"));
}

#[test]
fn a_worker_exits_once_it_is_idle() {
    let (remote, _coordinator) = Remote::start("");
    remote.lab.test("Slow", "", "Thread.sleep(1500);");
    remote.jtfarm(&format!("run --detach -n 3 {} suite", on_workers()));
    assert_eq!(remote.worker("one", "--exit-when-idle 2s").finish().code, 0);
    assert_eq!(remote.json("report")["totals"]["passed"], 3);
}

#[test]
fn a_signal_to_a_workers_whole_job_makes_no_run_fail() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    let body = r#"int turn = turn();
        if (turn == 0 || turn == 2) { Files.writeString(NOTES.resolve("family." + turn), ProcessHandle.current().pid() + ""); Thread.sleep(100_000); }"#;
    lab.test("Waits", "", body);
    remote.jtfarm(&format!("run --detach -n 3 {} suite", on_workers()));
    // The first time it is under jtreg, and the second time replayed.
    for stopped in 0..2 {
        let worker = remote.worker("one", "");
        wait_until(|| lab.notes("family").get(stopped).is_some_and(|pid| !pid.is_empty()));
        let parent = |pid: &i32| {
            fs::read_to_string(format!("/proc/{pid}/stat"))
                .ok()?
                .rsplit(") ")
                .next()?
                .split(' ')
                .nth(1)?
                .parse()
                .ok()
        };
        let family = std::iter::successors(lab.notes("family")[stopped].parse().ok(), parent);
        for pid in family.take_while(|&pid| pid != std::process::id() as i32).collect::<Vec<_>>() {
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_raw(pid).unwrap(),
                rustix::process::Signal::TERM,
            );
        }
        assert_eq!(worker.finish().code, 0);
        assert_eq!(remote.json("workers")[0]["leased_runs"], 0, "it has given its runs back");
    }
    let _worker = remote.worker("one", "");
    assert_eq!(counts(&remote.json("watch")["cells"][0]), "3 passed, 2 replayed");
}

#[test]
fn the_doctor_says_what_to_mend() {
    let lab = Lab::new();
    let check = |line: &str, name: &str| {
        let finished = lab.jtfarm(&format!("--json doctor {line}"));
        let found = finished.json().as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone();
        assert!(found["ok"] == true || finished.code == 1);
        (found["ok"] == true, text(&found["detail"]).to_owned())
    };
    assert!(matches!(check("", "jtreg"), (true, detail) if detail.contains("jtreg ")));
    assert!(matches!(check("--jdk suite", "JDK"), (false, detail) if detail.contains("suite")));
    assert!(
        matches!(check("--worker", "coordinator"), (false, detail) if detail.contains("login") || detail.contains("--join"))
    );
}

#[test]
fn completions_and_the_man_page_have_the_commands_and_their_options() {
    let lab = Lab::new();
    lab.write("completions", &lab.jtfarm("completions bash").stdout);
    let script = "source completions; COMP_WORDS=(jtfarm compare --a-f); COMP_CWORD=2; _jtfarm jtfarm --a-f compare; echo $COMPREPLY";
    assert_eq!(
        Command::new("bash").args(["-c", script]).current_dir(lab.path("")).output().unwrap().stdout,
        b"--a-flags\n"
    );
    let page = lab.jtfarm("man").stdout;
    assert!(
        page.contains(".SH \"JTFARM TOKEN CREATE\"")
            && page.contains(r"\-\-until\-below")
            && !page.contains("LOCAL-FARM")
    );
}

#[test]
fn a_client_is_taken_neither_for_a_worker_nor_for_a_measure_of_one() {
    let (remote, _coordinator) = Remote::start("");
    let checked = remote.jtfarm("doctor --worker");
    assert!(checked.code == 1 && checked.stdout.contains("pipe worker.join"), "{}", checked.stdout);
    remote.lab.test("Plain", "", "");
    for (slots, share) in [("", "25 "), ("--slots 4", "6.25 ")] {
        let planned = remote.jtfarm(&format!("run --dry-run --preset make-test {slots} suite")).stdout;
        assert!(planned.contains(&format!("-XX:MaxRAMPercentage={share}")), "{planned}");
    }
}

#[test]
fn a_worker_that_is_told_to_stop_finishes_its_run_and_starts_no_other() {
    let (remote, _coordinator) = Remote::start("");
    let lab = &remote.lab;
    let body = r#"if (turn() == 3) while (!Files.exists(NOTES.resolve("go"))) Thread.sleep(5);"#;
    lab.test("Waits", "", body);
    remote.jtfarm(&format!("run --detach -n 50 {} suite", on_workers()));
    let worker = remote.worker("one", "");
    wait_until(|| lab.notes("Waits.turn").len() == 4);
    worker.signal(rustix::process::Signal::TERM);
    lab.write("notes/go", "");
    assert_eq!((worker.finish().code, lab.notes("Waits.turn").len()), (0, 4));
    assert_eq!(counts(&remote.json("report")["cells"][0]), "4 passed, 3 replayed");
}
