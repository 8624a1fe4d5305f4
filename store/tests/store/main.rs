//! The store on real sled.

mod backups;
mod damage;
mod former_ids;

use std::path::Path;
use std::time::{Duration, SystemTime};

use jtfarm_model::*;
use jtfarm_store::{Retention, Store, StoreError, Upload};

fn with_campaign(directory: &Path, retention: Retention, tests: usize) -> (Store, CampaignId) {
    let (store, id) = (Store::open(directory, retention).unwrap(), CampaignId::random());
    let test = |index: usize| Test { name: Digest::of(&index.to_le_bytes()).to_string(), ..Test::default() };
    let suite = Suite { tests: (0..tests).map(test).collect(), ..Suite::default() };
    let plan = Plan {
        builds: vec![Build::default()],
        suites: vec![suite],
        setups: vec![Setup::default()],
        ..Plan::default()
    };
    let (user, subject, settings, progress, elapsed) = Default::default();
    let campaign = Campaign {
        answer: None,
        id,
        user,
        submitted: SystemTime::now(),
        settings,
        subject,
        state: CampaignState::Finished,
        cancelled_by: None,
        extended: false,
        elapsed,
        progress,
    };
    store.commit(vec![Change::Campaign(campaign.into()), Change::Plan(id, plan)]).unwrap();
    (store, id)
}

fn signature(id: &str) -> Signature {
    Signature {
        id: id.to_owned(),
        kind: FailureKind::Exception,
        title: String::new(),
        lines: String::new(),
        version: 1,
        former: None,
    }
}

fn failure(campaign: CampaignId, ordinal: u32, cause: &str, name: &str, content: &[u8]) -> RunResult {
    let artifact = Artifact {
        name: name.to_owned(),
        size: content.len() as u64,
        digest: Some(Digest::of(content)),
        dropped: None,
    };
    let evidence = Some(Box::new(Evidence {
        signatures: vec![signature(cause)],
        artifacts: vec![artifact],
        ..Evidence::default()
    }));
    let execution = Execution {
        outcome: Outcome::Failed,
        way: Way::Jtreg,
        duration: Duration::ZERO,
        seed: None,
        not_replayable: None,
        agents: Vec::new(),
        evidence,
    };
    let run = Run { cell: CellId(0), ordinal };
    RunResult {
        campaign,
        lease: LeaseId(1),
        run,
        host: "host".to_owned(),
        received: Duration::ZERO,
        superseded: false,
        execution,
    }
}

fn fail(store: &Store, campaign: CampaignId, ordinal: u32, cause: &str, name: &str, content: &[u8]) {
    store.commit(vec![Change::Result(failure(campaign, ordinal, cause, name, content))]).unwrap();
    assert_eq!(store.receive_artifact(campaign, Digest::of(content), 0, content).unwrap(), Upload::Done);
}

fn noise(seed: u32, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn read(store: &Store, campaign: CampaignId, content: &[u8]) -> bool {
    let mut bytes = Vec::new();
    store.read_artifact(campaign, Digest::of(content), u64::MAX, &mut bytes).is_ok() && bytes == content
}

fn dropped(store: &Store, campaign: CampaignId) -> Vec<Option<String>> {
    store
        .failures(campaign, &[])
        .unwrap()
        .map(|report| report.unwrap().failure.evidence.artifacts[0].dropped.clone())
        .collect()
}

#[test]
fn large_values_come_back_whole_and_never_spill_into_unsynced_files() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 20_000);
    let (plan, content) = (store.plan(id).unwrap(), noise(0, 5 << 20));
    fail(&store, id, 0, "a", "large", &content);
    drop(store);
    let store = Store::open(directory.path(), Retention::default()).unwrap();
    assert!(
        store.plan(id).unwrap() == plan && plan.suites[0].tests.len() == 20_000 && read(&store, id, &content)
    );
    for database in ["results".to_owned(), format!("volumes/{id}/0")] {
        assert_eq!(directory.path().join(database).join("blobs").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn an_upload_goes_on_after_a_restart_and_is_checked() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    let (content, digest) = (b"abcdef", Digest::of(b"abcdef"));
    assert_eq!(store.receive_artifact(id, digest, 0, content).unwrap(), Upload::Done, "no report names it");
    store.commit(vec![Change::Result(failure(id, 0, "a", "file", content))]).unwrap();
    assert!(matches!(store.receive_artifact(id, digest, 0, b"abcdeX"), Err(StoreError::Refused(_))));
    assert_eq!(store.receive_artifact(id, digest, 0, b"abc").unwrap(), Upload::From(3));
    drop(store);
    let store = Store::open(directory.path(), Retention::default()).unwrap();
    assert_eq!(dropped(&store, id), [Some("its worker has not sent it".to_owned())]);
    assert_eq!(store.receive_artifact(id, digest, 0, b"abc").unwrap(), Upload::From(3));
    assert_eq!(store.receive_artifact(id, digest, 3, b"def").unwrap(), Upload::Done);
    assert!(read(&store, id, content));
}

#[test]
fn the_quota_drops_neither_counts_nor_the_first_examples_of_a_signature() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) =
        with_campaign(directory.path(), Retention { quota_bytes: 1, examples: 2, ..Retention::default() }, 1);
    for (ordinal, cause, seed) in [(0, "a", 0), (1, "a", 1), (2, "a", 2), (3, "a", 3), (4, "b", 3)] {
        fail(&store, id, ordinal, cause, "file", &noise(seed, 1000));
    }
    store.expire_artifacts().unwrap();
    assert_eq!(
        dropped(&store, id),
        [None, None, Some("dropped to stay within the artifact quota".to_owned()), None, None]
    );
    assert_eq!([0, 1, 2, 3].map(|seed| read(&store, id, &noise(seed, 1000))), [true, true, false, true]);
    assert_eq!(
        store.report(id).unwrap().signatures.iter().map(|group| group.count).collect::<Vec<_>>(),
        [4, 1]
    );
}

#[test]
fn only_the_first_core_of_a_signature_is_kept() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    for (ordinal, cause) in [(0, "a"), (1, "a"), (2, "b")] {
        fail(&store, id, ordinal, cause, "scratch/core.123", &noise(ordinal, 10));
    }
    assert_eq!(dropped(&store, id).iter().map(Option::is_some).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn recordings_of_a_cell_are_compressed_against_each_other() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention { examples: 0, ..Retention::default() }, 1);
    let recording = |ordinal: u32| [noise(ordinal + 1, 100), noise(0, 500_000)].concat();
    (0..20).for_each(|ordinal| fail(&store, id, ordinal, "a", "run.jfr", &recording(ordinal)));
    assert!((0..20).all(|ordinal| read(&store, id, &recording(ordinal))));
    assert!(store.volume_bytes().unwrap() < 3_000_000, "{:?}", store.volume_bytes());
}

#[test]
fn a_superseded_failure_is_kept_once_and_outside_the_counts_and_regrouping_keeps_that() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    fail(&store, id, 0, "a", "file", b"");
    fail(&store, id, 1, "b", "file", b"");
    for _ in 0..2 {
        store
            .commit(vec![Change::Result(RunResult {
                superseded: true,
                lease: LeaseId(0),
                ..failure(id, 0, "a", "file", b"")
            })])
            .unwrap();
    }
    let groups = || {
        store
            .report(id)
            .unwrap()
            .signatures
            .into_iter()
            .map(|it| (it.signature.id, it.count, it.uncounted))
            .collect::<Vec<_>>()
    };
    assert_eq!(groups(), [("a".to_owned(), 1, 1), ("b".to_owned(), 1, 0)]);
    assert_eq!(store.regroup(id, |_| Some(signature("b"))).unwrap(), 2);
    assert_eq!(groups(), [("b".to_owned(), 2, 1)]);
}

#[test]
fn data_of_a_newer_format_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    sled::open(directory.path().join("results")).unwrap().insert("mformat", "\x003").unwrap();
    assert!(matches!(
        Store::open(directory.path(), Retention::default()),
        Err(StoreError::Format { found: 3, .. })
    ));
}

#[test]
fn counts_are_the_same_however_commits_folds_and_restarts_fall() {
    for seed in 0..5 {
        let directory = tempfile::tempdir().unwrap();
        let (mut store, id) = with_campaign(directory.path(), Retention::default(), 150);
        let mut expected = std::collections::BTreeMap::<(u32, String), Tally>::new();
        let mut states = vec![CellState::default(); 150];
        for commit in noise(seed, 3 * 50 * 40).chunks(3 * 50) {
            let mut changes = Vec::new();
            for lots in commit.chunks(3) {
                let cell = u32::from(lots[0]) % 15 * 10;
                let state = &mut states[cell as usize];
                let mut result = failure(id, state.used() as u32, "a", "file", b"");
                (result.run.cell, result.host) = (CellId(cell), format!("host{}", lots[1] % 3));
                if lots[2] > 3 {
                    (result.execution.outcome, result.execution.evidence) = (Outcome::Passed, None);
                }
                state.tally[Way::Jtreg].count(result.execution.outcome);
                expected.entry((cell, result.host.clone())).or_default().count(result.execution.outcome);
                changes.extend([Change::Cell(id, CellId(cell), state.clone()), Change::Result(result)]);
            }
            store.commit(changes).unwrap();
            match commit[0] % 8 {
                0 | 1 => drop(store.report(id).unwrap()),
                2 => {
                    drop(store);
                    store = Store::open(directory.path(), Retention::default()).unwrap();
                }
                _ => {}
            }
        }
        let report = store.report(id).unwrap();
        assert!(report.cells.iter().map(|cell| cell.tally).eq(states.iter().map(CellState::counted)));
        for cell in &report.cells {
            let (alone, causes) = store.report_on_cell(id, cell.cell).unwrap();
            assert_eq!((&alone, causes.iter().map(|it| it.count).sum()), (cell, cell.tally.failures()));
            let hosts =
                expected.iter().filter(|((own, _), _)| *own == cell.cell.0 && cell.tally.failures() > 0);
            assert!(
                cell.hosts
                    .iter()
                    .map(|it| (&it.host, &it.tally))
                    .eq(hosts.map(|((_, host), tally)| (host, tally)))
            );
            let ordinals = store
                .runs_of_cell(id, cell.cell)
                .unwrap()
                .map(|record| u64::from(record.unwrap().run.ordinal));
            assert!(ordinals.eq((0..cell.tally.runs()).rev()));
        }
        assert_eq!(report.signatures[0].count, expected.values().map(Tally::failures).sum::<u64>());
    }
}

#[test]
fn a_lease_is_kept_until_it_is_over_on_whichever_side_of_a_fold() {
    let directory = tempfile::tempdir().unwrap();
    let (store, campaign) = with_campaign(directory.path(), Retention::default(), 1);
    let open = |id| {
        Change::Lease(LeaseRecord {
            id: LeaseId(id),
            campaign,
            worker: String::new(),
            runs: Vec::new(),
            lapsed: false,
        })
    };
    store.commit(vec![open(1), open(2)]).unwrap();
    assert_eq!(store.saved().unwrap().leases.len(), 2);
    store.commit(vec![open(3), open(4), Change::LeaseOver(LeaseId(2))]).unwrap();
    store.commit(vec![Change::LeaseOver(LeaseId(4))]).unwrap();
    drop(store);
    let saved = Store::open(directory.path(), Retention::default()).unwrap().saved().unwrap();
    assert_eq!(
        (saved.leases.iter().map(|it| it.id.0).collect::<Vec<_>>(), saved.newest_lease),
        (vec![1, 3], LeaseId(4))
    );
}

#[test]
fn an_abandoned_upload_counts_in_the_quota_until_it_is_removed() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    let content = noise(0, 2000);
    store.commit(vec![Change::Result(failure(id, 0, "a", "file", &content))]).unwrap();
    let send_half = || store.receive_artifact(id, Digest::of(&content), 0, &content[..1000]).unwrap();
    let bytes_after_expiry = || store.expire_artifacts().and_then(|()| store.volume_bytes()).unwrap();
    assert_eq!((send_half(), bytes_after_expiry()), (Upload::From(1000), 1000));
    let part = directory.path().join("uploads").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::File::open(part).unwrap().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    assert_eq!((bytes_after_expiry(), send_half()), (0, Upload::From(1000)));
    store.delete(id).unwrap();
    assert_eq!(bytes_after_expiry(), 0);
}
