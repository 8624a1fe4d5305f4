//! A farm that jtfarm 0.1.0 left in the middle of its work. `make.sh` beside the fixture says how it was made.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jtfarm_coordinator::{Coordinator, Listener, Options, restore};
use jtfarm_model::*;
use jtfarm_proto::v1::worker_message::Message;
use jtfarm_proto::{Address, Connection, Wire, from_wire, v1};
use jtfarm_store::{Retention, Store};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{execution, run};

const CAMPAIGNS: [&str; 4] = ["repeated", "hunted", "compared", "bisected"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/fixtures/format-1/in-progress").join(name)
}

fn unpack_farm(directory: &Path) -> PathBuf {
    run("tar", &["xzf".as_ref(), &fixture("data.tar.gz"), "-C".as_ref(), directory]);
    directory.join("data/local")
}

/// Whether `new` has all that `old` has.
fn contains(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, old)| contains(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| contains(new, old))
        }
        (Value::Number(new), Value::Number(old)) => {
            (new.as_f64().unwrap() - old.as_f64().unwrap()).abs() < 1e-9
        }
        _ => new == old,
    }
}

fn reports(store: &Store) -> Vec<Report> {
    store.campaigns().unwrap().iter().map(|campaign| store.report(campaign.id).unwrap()).collect()
}

/// Checks a campaign's report against what 0.1.0 printed.
async fn check_report(connection: &Connection, name: &str) {
    let request = v1::RenderRequest {
        campaign: name.to_owned(),
        format: Format::Json.into_wire(),
        ..Default::default()
    };
    let (mut parts, mut printed) =
        (connection.campaigns().render(request).await.unwrap().into_inner(), Vec::new());
    while let Some(part) = parts.message().await.unwrap() {
        printed.extend(part.data);
    }
    let [new, mut old] = [printed, fs::read(fixture(&format!("{name}.json"))).unwrap()]
        .map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
    // The first two change while a campaign waits. A running bisection estimates its builds' chances anew.
    old.as_object_mut().unwrap().retain(|key, _| !["seconds", "notices", "builds"].contains(&key.as_str()));
    assert!(old["state"] == "running" && contains(&new, &old), "{new}\n{old}");
}

/// Plays the fixture's worker, on which the test fails three times in ten with `-Dbad` and on `jdk3`.
/// Before its first run it checks the reports.
async fn work(connection: Connection, machine: Machine, signature: Signature) {
    let (sender, messages) = mpsc::unbounded_channel();
    let send = |message| sender.send(v1::WorkerMessage { message: Some(message) }).unwrap();
    let hello = v1::Hello { machine: machine.into_wire(), restarted: true, ..v1::Hello::default() };
    send(Message::Hello(v1::Hello { identity: "played".into(), process: "played".into(), ..hello }));
    let mut orders =
        connection.work().connect(UnboundedReceiverStream::new(messages)).await.unwrap().into_inner();
    for name in CAMPAIGNS {
        check_report(&connection, name).await;
    }
    let mut sequence = 0;
    while let Some(order) = orders.message().await.unwrap() {
        let Order::Lease(lease) = from_wire(order).unwrap() else { continue };
        let report = |&run: &Run| {
            let job = &lease.jobs[&lease.cells.iter().find(|cell| cell.id == run.cell).unwrap().setup];
            let is_bad = job.options.sets_property("bad") || job.build.jdk.ends_with("jdk3");
            let fails = is_bad && run.ordinal * 3 % 10 < 3;
            let ending = Ending::Ran(execution(fails.then(|| signature.clone()), Vec::new()));
            sequence += 1;
            RunReport { sequence, lease: lease.id, campaign: lease.campaign, run, ending }
        };
        let reports: Vec<_> = lease.runs.iter().map(report).collect();
        send(Message::Reports(v1::RunReports { reports: reports.into_wire() }));
        send(Message::Heartbeat(Heartbeat { newest: lease.id, ..Heartbeat::default() }.into_wire()));
    }
}

async fn check_and_finish(farm: &Path) {
    let store = Store::open(farm, Retention::default()).unwrap();
    let signature = reports(&store)[0].signatures[0].signature.clone();
    let machine = store.workers().unwrap().remove(0).machine;
    assert!(!store.saved().unwrap().leases.is_empty() && store.verify().unwrap().is_empty());
    drop(store);

    let (coordinator, socket) =
        (Coordinator::open(farm, None, Options::default()).unwrap(), farm.join("api"));
    let listener = Listener::Local(tokio::net::UnixListener::bind(&socket).unwrap());
    let connection = Connection::to(&Address::Local(socket)).unwrap();
    let finished = async {
        while !coordinator.is_idle().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let get = async |name: &str| -> Campaign {
            let reply = connection.campaigns().get(v1::CampaignReference { campaign: name.to_owned() }).await;
            from_wire(reply.unwrap().into_inner()).unwrap()
        };
        [get("repeated").await, get("hunted").await, get("compared").await, get("bisected").await]
    };
    let [repeated, hunted, compared, bisected] = tokio::select! {
        served = coordinator.serve(listener) => panic!("{served:?}"),
        () = work(connection.clone(), machine, signature) => panic!("the worker was sent away"),
        campaigns = tokio::time::timeout(Duration::from_secs(180), finished) => campaigns.unwrap(),
    };
    assert_eq!((repeated.state, repeated.progress.tally.runs()), (CampaignState::Finished, 300));
    assert!([&hunted, &compared, &bisected].iter().all(|it| it.answer.as_ref().unwrap().is_final()));
    assert_eq!(hunted.answer.unwrap().reproducer().unwrap().variation.flags, ["-Dbad=true"]);
    assert!(matches!(compared.answer, Some(Answer::Comparison(it)) if it.verdict == Verdict::BFailsMore));
    assert!(matches!(bisected.answer, Some(Answer::Bisection(it)) if it.first_bad == Some(2)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_farm_of_format_1_reports_the_same_and_finishes() {
    let directory = tempfile::tempdir().unwrap();
    check_and_finish(&unpack_farm(directory.path())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_of_format_1_reports_the_same_and_finishes() {
    let directory = tempfile::tempdir().unwrap();
    restore(File::open(fixture("backup")).unwrap(), directory.path()).unwrap();
    check_and_finish(&directory.path().join("local")).await;
}

#[test]
fn a_migration_that_a_crash_cuts_short_is_taken_up_again() {
    let directory = tempfile::tempdir().unwrap();
    let migrated = unpack_farm(directory.path());
    let expected = reports(&Store::open(&migrated, Retention::default()).unwrap());
    // The new results are first built, then declared ready, and then the old ones are removed.
    for (stage, has_old) in [("results.new", true), ("results.ready", true), ("results.ready", false)] {
        let directory = tempfile::tempdir().unwrap();
        let farm = unpack_farm(directory.path());
        run("cp", &["-a".as_ref(), &migrated.join("results"), &farm.join(stage)]);
        if stage == "results.new" {
            File::create(farm.join("results.new/db")).unwrap();
        } else {
            fs::copy(migrated.join("last-commit"), farm.join("last-commit")).unwrap();
        }
        if !has_old {
            fs::remove_file(farm.join("results/db")).unwrap();
        }
        assert_eq!(reports(&Store::open(&farm, Retention::default()).unwrap()), expected);
        assert!(!farm.join(stage).exists());
    }
}
