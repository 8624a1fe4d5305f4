//! A crash is no damage, and damage is never silent.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use jtfarm_store::{Source, repair};

use super::*;

const CHILD_DIRECTORY: &str = "JTFARM_TEST_STORE";

fn open(directory: &Path) -> jtfarm_store::Result<Store> {
    Store::open(directory, Retention::default())
}

fn truncate(path: &Path, length: u64) {
    File::options().write(true).open(path).unwrap().set_len(length).unwrap();
}

fn failure_count(store: &Store, id: CampaignId) -> u32 {
    store.failures(id, &[]).unwrap().count() as u32
}

#[test]
#[ignore = "this is the process that the next test kills"]
fn commits_until_it_is_killed() {
    let Some(directory) = std::env::var_os(CHILD_DIRECTORY) else { return };
    let store = open(Path::new(&directory)).unwrap();
    let id = store.campaigns().unwrap()[0].id;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            loop {
                store.report(id).and_then(|_| store.take_automatic_backup()).unwrap();
            }
        });
        for ordinal in failure_count(&store, id).. {
            let mut result = failure(id, ordinal, "a", "file", b"");
            let status = Digest::of(&ordinal.to_le_bytes()).to_string().repeat(ordinal as usize % 150);
            result.execution.evidence.as_mut().unwrap().status = status;
            store.commit(vec![Change::Result(result)]).unwrap();
            println!("\nacknowledged {ordinal}");
        }
    })
}

/// `JTFARM_KILLS` sets how often.
#[test]
fn a_store_that_was_killed_opens_with_all_that_it_acknowledged() {
    let directory = tempfile::tempdir().unwrap();
    let (_, id) = with_campaign(directory.path(), Retention::default(), 1);
    for round in 0..std::env::var("JTFARM_KILLS").map_or(5, |kills| kills.parse().unwrap()) {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["commits_until_it_is_killed", "--ignored", "--nocapture"])
            .env(CHILD_DIRECTORY, directory.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut acknowledged =
            lines.filter_map(|line| line.ok()?.strip_prefix("acknowledged ")?.parse::<u32>().ok());
        let seen = acknowledged.nth(usize::from(noise(round, 1)[0] % 16)).unwrap();
        std::thread::sleep(Duration::from_micros(u64::from(noise(round, 2)[1]) * 10));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(failure_count(&open(directory.path()).unwrap(), id) > acknowledged.last().unwrap_or(seen));
    }
}

/// After a power cut, the file that is not synced may be as it was some commits earlier.
#[test]
fn a_store_whose_note_of_the_last_commit_is_behind_opens() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    let earlier = fs::read(directory.path().join("last-commit")).unwrap();
    fail(&store, id, 0, "a", "file", b"");
    drop(store);
    fs::write(directory.path().join("last-commit"), earlier).unwrap();
    assert_eq!(failure_count(&open(directory.path()).unwrap(), id), 1);
}

#[test]
fn a_revocation_that_is_cut_off_is_refused_and_holds_after_the_repair() {
    let directory = tempfile::tempdir().unwrap();
    let (log, tokens) = (directory.path().join("results/db"), directory.path().join("token-hashes"));
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    for name in ["kept", "revoked"] {
        let token =
            Token { name: name.into(), role: Role::Operator, created: SystemTime::now(), revoked: false };
        store.add_token(&token, name).unwrap();
    }
    fail(&store, id, 0, "a", "file", b"content");
    let earlier = fs::read(&log).unwrap();
    store.revoke_token("revoked").unwrap();
    drop(store);
    fs::write(&log, &earlier).unwrap();
    let refusal = open(directory.path()).err().unwrap().to_string();
    assert!(refusal.contains("was acknowledged") && refusal.contains("`jtfarm repair /"), "{refusal}");

    let repaired = repair(directory.path()).unwrap().unwrap();
    assert_eq!(repaired.source, Source::Remainder { lost_commits: Some(1) });
    assert!(fs::read(repaired.set_aside.join("results/db")).unwrap() == earlier);
    let valid = |store: &Store| ["kept", "revoked"].map(|secret| store.token(secret).unwrap().is_some());
    let store = open(directory.path()).unwrap();
    assert!(valid(&store) == [true, false] && read(&store, id, b"content"));

    // Without the list of tokens, nothing says which were revoked after the backup.
    store.take_automatic_backup().unwrap();
    drop(store);
    [&log, &tokens].into_iter().for_each(|path| truncate(path, 30));
    assert!(repair(directory.path()).unwrap().unwrap().tokens_revoked);
    assert_eq!(valid(&open(directory.path()).unwrap()), [false, false]);
    assert!(repair(directory.path()).unwrap().is_none());
}

#[test]
fn a_damaged_volume_costs_only_its_files_and_takes_no_more() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    fail(&store, id, 0, "a", "run.jfr", &noise(0, 1000));
    drop(store);
    truncate(&directory.path().join(format!("volumes/{id}/0/db")), 100);
    let mut store = open(directory.path()).unwrap();
    fail(&store, id, 1, "a", "run.jfr", &noise(1, 1000));
    assert_eq!([0, 1].map(|seed| read(&store, id, &noise(seed, 1000))), [false, true]);
    assert!(matches!(&store.verify().unwrap()[..], [damage] if damage.starts_with("run.jfr of run")));
    assert_eq!(store.give_up_damaged_files().unwrap().len(), 1);
    assert_eq!(dropped(&store, id), [Some("it was damaged on the farm's disk".to_owned()), None]);
    assert_eq!(store.verify().unwrap(), [""; 0]);
}
