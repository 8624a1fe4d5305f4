//! Seeded flips and truncations across all files of a stopped farm.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use jtfarm_bundle::{BundleError, Shelf, pack_pieces, scan};
use jtfarm_coordinator::{Coordinator, Identity, Options, init, repair, verify};
use jtfarm_model::*;
use jtfarm_store::{Retention, Store, StoreError};

use crate::{execution, run};

/// sled reads its log in segments of this size. It skips the rest of a damaged one, and goes on with the next.
const SEGMENT_BYTES: u64 = 512 << 10;
const TOKENS: [&str; 2] = ["kept", "revoked"];

fn noise(seed: u32, length: usize) -> Vec<u8> {
    let block = |index: u32| *Digest::of([seed, index].map(u32::to_le_bytes).as_flattened()).0.as_bytes();
    (0..).flat_map(block).take(length).collect()
}

fn open(farm: &Path) -> Store {
    Store::open(farm, Retention::default()).unwrap()
}

/// Commits a finished campaign a run at a time, as a farm does. Every other run fails and leaves a file.
fn add_campaign(store: &Store, number: u32) {
    let id = CampaignId(uuid::Uuid::from_u128(number.into()));
    let suite = Suite { tests: vec![Test::default(); 3], ..Suite::default() };
    let (builds, setups) = (vec![Build::default()], vec![Setup::default()]);
    let plan = Plan { builds, suites: vec![suite], setups, ..Plan::default() };
    let (user, subject, settings, progress, elapsed) = Default::default();
    let campaign = Campaign {
        id,
        user,
        submitted: SystemTime::UNIX_EPOCH + Duration::from_secs(number.into()),
        settings,
        subject,
        state: CampaignState::Finished,
        cancelled_by: None,
        extended: false,
        elapsed,
        progress,
        answer: None,
    };
    store.commit(vec![Change::Campaign(campaign.into()), Change::Plan(id, plan)]).unwrap();
    let mut states = vec![CellState::default(); 3];
    for ordinal in 0..18_u32 {
        let content = noise(number * 100 + ordinal, 9000);
        let digest = Digest::of(&content);
        let signature = ordinal.is_multiple_of(2).then(|| Signature {
            id: format!("{ordinal:012}"),
            kind: FailureKind::Exception,
            title: "AssertionError".to_owned(),
            // So much that the results fill several of sled's segments.
            lines: content.escape_ascii().to_string(),
            version: 1,
            former: None,
        });
        let file = Artifact { name: "run.jfr".to_owned(), size: 9000, digest: Some(digest), dropped: None };
        let (cell, execution) = (CellId(ordinal % 3), execution(signature, vec![file]));
        states[cell.0 as usize].tally[Way::Jtreg].count(execution.outcome);
        let (run, lease, host) = (Run { cell, ordinal }, LeaseId(1), "host".to_owned());
        let result = RunResult {
            campaign: id,
            lease,
            run,
            host,
            received: Duration::ZERO,
            superseded: false,
            execution,
        };
        store
            .commit(vec![Change::Cell(id, cell, states[cell.0 as usize].clone()), Change::Result(result)])
            .unwrap();
        store.receive_artifact(id, digest, 0, &content).unwrap();
    }
}

/// The farm is restarted and backed up halfway. After that come a campaign and, last of all, a revocation.
fn make_farm(farm: &Path) {
    init(farm, "localhost:7470").unwrap();
    let store = open(farm);
    for name in TOKENS {
        let token =
            Token { name: name.into(), role: Role::Operator, created: SystemTime::now(), revoked: false };
        store.add_token(&token, name).unwrap();
    }
    add_campaign(&store, 1);
    store.take_automatic_backup().unwrap();
    drop(store);
    let store = open(farm);
    (2..=3).for_each(|number| add_campaign(&store, number));
    store
        .add_rule(Rule { name: "JDK-1".into(), patterns: vec!["Assertion".into()], ..Rule::default() })
        .unwrap();
    store.revoke_token("revoked").unwrap();

    let source = tempfile::tempdir().unwrap();
    fs::write(source.path().join("file"), noise(0, 5000)).unwrap();
    let scanned =
        scan(source.path(), &[source.path().join("file")].into(), &source.path().join("hashes")).unwrap();
    let shelf = Shelf::open(&farm.join("bundles")).unwrap();
    pack_pieces(&scanned.pieces.iter().collect_vec(), |pack| shelf.add(&pack)).unwrap();
}

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| {
                if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
            },
        )
        .collect()
}

/// All that users can read of a farm, but for the content of files.
#[derive(PartialEq)]
struct Readable {
    campaigns: Vec<(Report, Vec<RunRecord>, Vec<FailureReport>)>,
    tokens: Vec<Token>,
}

fn readable(store: &Store) -> Readable {
    let read = |Campaign { id, .. }| {
        let runs = store.runs(id).unwrap().flat_map(Result::unwrap).collect();
        (store.report(id).unwrap(), runs, store.failures(id, &[]).unwrap().map(Result::unwrap).collect())
    };
    assert_eq!(TOKENS.map(|secret| store.token(secret).unwrap().is_some()), [true, false]);
    Readable {
        campaigns: store.campaigns().unwrap().into_iter().map(read).collect(),
        tokens: store.tokens().unwrap(),
    }
}

/// How many of the artifacts say that they are damaged. The others must be exactly what was stored.
fn damaged_artifacts(store: &Store, readable: &Readable) -> usize {
    let failures = readable.campaigns.iter().flat_map(|(.., failures)| failures);
    let is_damaged = |FailureReport { failure, .. }: &&FailureReport| {
        // A repair can go back to between a failure and the arrival of its file.
        let Some(digest) = failure.evidence.artifacts[0].digest else { return false };
        let mut content = Vec::new();
        match store.read_artifact(failure.campaign, digest, u64::MAX, &mut content) {
            Err(StoreError::Damaged(_)) => true,
            read => read.map(|()| assert_eq!(Digest::of(&content), digest)).map(|()| false).unwrap(),
        }
    };
    failures.filter(is_damaged).count()
}

/// Damages the farm, checks what comes of it, and says what did.
fn try_damage(farm: &Path, seed: u32, expected: &Readable) -> &'static str {
    let mut lots =
        noise(seed, 16).into_iter().tuples().map(|(a, b, c, d)| u32::from_le_bytes([a, b, c, d]) as usize);
    let mut draw = |choices: usize| lots.next().unwrap() % choices;
    let mut before = files(farm);
    let names =
        before.iter().filter(|(_, bytes)| !bytes.is_empty()).map(|(path, _)| path.clone()).collect_vec();
    // A third of the damage goes to the results' log, and the rest to any file.
    let path = if draw(3) == 0 { farm.join("results/db") } else { names[draw(names.len())].clone() };
    let bytes = before.get_mut(&path).unwrap();
    // sled pads its log with zeros, which would take most of the hits.
    let at = draw(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
    match draw(12) {
        bit @ 0..8 => bytes[at] ^= 1 << bit,
        _ => bytes.truncate(at),
    }
    fs::write(&path, bytes).unwrap();
    let name = path.strip_prefix(farm).unwrap();
    eprintln!("seed {seed}: byte {at} of {}", name.display());

    let opened = Identity::read(farm).and_then(|it| Coordinator::open(farm, Some(it), Options::default()));
    if let Err(refusal) = opened.map(drop) {
        let (refusal, top) = (refusal.to_string(), farm.join(name.iter().next().unwrap()));
        assert!(refusal.contains(top.to_str().unwrap()) && refusal.contains("`jtfarm repair "), "{refusal}");
        let is_in_store = name.starts_with("results") || name.ends_with("last-commit");
        assert!(!is_in_store || files(farm) == before, "the refusal has changed a file");

        let repaired = repair(farm, None).unwrap();
        let store = open(farm);
        let found = readable(&store);
        assert!(found.tokens == expected.tokens && damaged_artifacts(&store, &found) == 0);
        let [oldest, expected_oldest] = [&found, expected].map(|it| &it.campaigns.last().unwrap().1);
        assert!(oldest == expected_oldest, "the backup has this campaign");
        assert!(name.starts_with("results") || found == *expected);
        let volumes =
            before.keys().filter_map(|path| Some((path, path.strip_prefix(farm.join("volumes")).ok()?)));
        for (path, inner) in volumes.filter(|(path, _)| path.ends_with("db") && !path.exists()) {
            let set_aside = &repaired.results.as_ref().unwrap().set_aside;
            assert!(fs::read(set_aside.join("volumes").join(inner)).unwrap() == before[path]);
        }
        return "refused, and then repaired";
    }

    let store = open(farm);
    assert!(readable(&store) == *expected, "a silent change");
    let damaged = damaged_artifacts(&store, expected);
    if !name.starts_with("bundles") && !name.starts_with("backups") && damaged == 0 {
        return "the same";
    }
    drop(store);
    let named = verify(farm).unwrap();
    if name.starts_with("volumes") {
        assert!(named.len() == damaged && named.iter().all(|it| it.contains("run.jfr of run")), "{named:?}");
    } else if named.is_empty() {
        // Some bits of a zstd frame's header have no effect on what it holds.
        assert!(name.starts_with("backups"));
        return "the same";
    } else {
        assert!(named[0].contains(path.to_str().unwrap()), "{named:?}");
        let pack = name.strip_prefix("bundles").ok().map(|pack| pack.to_str().unwrap().parse().unwrap());
        let read = pack.map(|pack| Shelf::open(&farm.join("bundles")).unwrap().read_pack(pack));
        assert!(matches!(read, None | Some(Err(BundleError::DamagedPack(_)))));
    }
    "the same reports and tokens, and a damaged file named"
}

/// `JTFARM_DAMAGE_TRIALS` sets how many.
#[test]
fn no_flip_or_truncation_changes_a_farm_silently() {
    let directory = tempfile::tempdir().unwrap();
    let (whole, farm) = (directory.path().join("whole"), directory.path().join("farm"));
    make_farm(&whole);
    assert!(whole.join("results/db").metadata().unwrap().len() > 3 * SEGMENT_BYTES);
    let copy = || run("cp", &["-a".as_ref(), &whole, &farm]);
    copy();
    let expected = readable(&open(&farm));
    let trials = std::env::var("JTFARM_DAMAGE_TRIALS").map_or(25, |trials| trials.parse().unwrap());
    let outcomes = (0..trials).counts_by(|seed| {
        fs::remove_dir_all(&farm).unwrap();
        copy();
        try_damage(&farm, seed, &expected)
    });
    println!("{outcomes:#?}");
    assert_eq!(outcomes.len(), 3, "each outcome must have been tried");
}
