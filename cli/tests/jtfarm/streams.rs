//! Slow and many readers.

use std::sync::Mutex;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use jtfarm_bundle::{BundleError, pack_pieces, scan};
use jtfarm_coordinator::{Coordinator, Listener, Options};
use jtfarm_model::{Build, Digest, Format, Plan, Settings, Setup, Submission, Suite, Test};
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Address, Connection, Wire, v1};
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status, Streaming};

use crate::lab::{Lab, text};
use crate::remote::Remote;
use crate::shared_farm::on_workers;

/// Well over the 2 MiB that a client takes without reading.
const FILE_BYTES: usize = 12 << 20;

/// Gives the farm a bundle of random bytes, and returns its pieces and the digests of its packs.
async fn upload_bundle(lab: &Lab, connection: &Connection) -> (v1::Pieces, Vec<Digest>) {
    let mut content = vec![0; FILE_BYTES];
    SmallRng::seed_from_u64(1).fill_bytes(&mut content);
    std::fs::write(lab.path("random"), content).unwrap();
    let pieces = scan(&lab.path(""), &[lab.path("random")].into(), &lab.path("hashes")).unwrap().pieces;
    let packs = Mutex::new(Vec::new());
    let keep = |data| {
        packs.lock().unwrap().push(v1::Pack { data });
        Ok::<_, BundleError>(())
    };
    pack_pieces(&Vec::from_iter(&pieces), keep).unwrap();
    let packs = packs.into_inner().unwrap();
    let digests = packs.iter().map(|pack| Digest::of(&pack.data)).collect();
    connection.bundles().upload(tokio_stream::iter(packs)).await.unwrap();
    (v1::Pieces { digests: pieces.iter().map(|piece| piece.digest.into_wire()).collect() }, digests)
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_downloads_take_no_threads_and_little_memory_and_can_go_on() {
    let (remote, coordinator) = Remote::start("");
    let lab = &remote.lab;
    let body = format!(
        "var bytes = java.nio.ByteBuffer.allocate({FILE_BYTES});
         while (bytes.hasRemaining()) bytes.putInt(bytes.position() >> 10);
         Files.write(Path.of(\"large\"), bytes.array());
         throw new Error();"
    );
    lab.test("Leaves", "", &body);
    let worker = remote.worker("one", "");
    let report = remote.json(&format!("run {} suite", on_workers()));
    drop(worker);
    let run = text(&report["signatures"][0]["example_run"]);
    let content: Vec<u8> =
        (0..FILE_BYTES as u32).step_by(4).flat_map(|at| (at >> 10).to_be_bytes()).collect();
    let artifact = v1::ArtifactReference {
        campaign: text(&report["campaign"]).to_owned(),
        digest: Digest::of(&content).into_wire(),
    };
    let link = || format!("/runs/{run}/files/1").parse().unwrap();
    let join = std::fs::read_to_string(lab.path("farm/operator.join")).unwrap();
    let connect = || Connection::to(&Address::Remote(join.parse().unwrap())).unwrap();
    let (pieces, _) = upload_bundle(lab, &connect()).await;

    let (pausing, crowd) = (connect(), connect());
    let mut paused = pausing.campaigns().get_artifact(artifact.clone()).await.unwrap().into_inner();
    let mut received = paused.message().await.unwrap().unwrap().data;
    let stall_and_list = async {
        let mut stalled: Vec<Box<dyn std::any::Any>> = Vec::new();
        for _ in 0..530 {
            stalled.push(Box::new(crowd.bundles().download(pieces.clone()).await.unwrap()));
        }
        for _ in 0..100 {
            stalled.push(Box::new(crowd.campaigns().get_artifact(artifact.clone()).await.unwrap()));
            stalled.push(Box::new(crowd.get(link()).await.unwrap()));
        }
        assert!(
            connect().campaigns().list(()).await.unwrap().into_inner().message().await.unwrap().is_some()
        );
        let fresh = connect().get(link()).await.unwrap();
        assert!(to_bytes(Body::new(fresh.into_body()), usize::MAX).await.unwrap() == content);
        stalled
    };
    let _stalled = timeout(Duration::from_secs(180), stall_and_list).await.expect("the farm still answers");

    let process = coordinator.0.as_ref().unwrap().id();
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let figure = |name| -> usize {
        status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    assert!(figure("Threads:") < 150 + 2 * cores && figure("VmHWM:") < 700 << 10, "{status}");

    // Its file was closed to make room for the others.
    while let Some(piece) = paused.message().await.unwrap() {
        received.extend(piece.data);
    }
    assert!(received == content);
}

/// Reads a stream, and gives the error with which it ends.
async fn ending<T>(mut stream: Streaming<T>) -> Option<Status> {
    loop {
        if let Err(status) = stream.message().await.transpose()? {
            return Some(status);
        }
    }
}

/// Clients and coordinator share one thread, so a busy machine slows them alike.
#[tokio::test]
async fn only_a_client_that_reads_nothing_is_cut_off() {
    const IDLE_LIMIT: Duration = Duration::from_secs(1);
    let lab = Lab::new();
    let listener = Listener::Local(tokio::net::UnixListener::bind(lab.path("socket")).unwrap());
    let coordinator = Coordinator::open(&lab.path("farm"), None, Options::default()).unwrap();
    tokio::spawn(async move { coordinator.serve_with_idle_limit(listener, IDLE_LIMIT).await });
    let connect = || Connection::to(&Address::Local(lab.path("socket"))).unwrap();
    let (pieces, mut packs) = upload_bundle(&lab, &connect()).await;
    let test = |number| Test { name: format!("{number:01000}.java"), ..Test::default() };
    let plan = Plan {
        builds: vec![Build::default()],
        suites: vec![Suite { tests: (0..4000).map(test).collect(), ..Suite::default() }],
        setups: vec![Setup::default()],
        ..Plan::default()
    };
    let settings = Settings { wait_for_workers: Duration::from_secs(3600), ..Settings::default() };
    let submission: v1::Submission = Submission { settings, plan }.into_wire();
    let campaign = connect().campaigns().submit(submission).await.unwrap().into_inner().id;

    let request = v1::WatchRequest { campaign: campaign.clone(), ..Default::default() };
    let mut quiet = connect().campaigns().watch(request).await.unwrap().into_inner();
    let page = connect().get(format!("/campaigns/{campaign}/report/csv").parse().unwrap()).await.unwrap();
    let request = v1::RenderRequest {
        campaign: campaign.clone(),
        format: Format::Csv.into_wire(),
        ..Default::default()
    };
    let report = connect().campaigns().render(request).await.unwrap().into_inner();
    let stalled = connect().bundles().download(pieces.clone()).await.unwrap().into_inner();
    let mut slow = connect().bundles().download(pieces).await.unwrap().into_inner();
    while let Some(pack) = slow.message().await.unwrap() {
        packs.remove(packs.iter().position(|it| *it == Digest::of(&pack.data)).unwrap());
        sleep(IDLE_LIMIT / 4).await;
    }
    assert_eq!(packs, []);

    assert!(ending(stalled).await.is_some_and(|status| !jtfarm_proto::is_refusal(&status)));
    assert_eq!(ending(report).await.map(|status| status.code()), Some(Code::DeadlineExceeded));
    assert!(page.status().is_success() && to_bytes(Body::new(page.into_body()), usize::MAX).await.is_err());

    let cancel = v1::ControlRequest { force: false, campaign, action: Some(Action::Cancel(())) };
    connect().campaigns().control(cancel).await.unwrap();
    while quiet.message().await.expect("a stream with nothing to send is not idle").is_some() {}
}
