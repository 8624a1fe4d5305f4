//! Backups that are taken while the store changes.

use jtfarm_store::{FORMAT_VERSION, Import};

use super::*;

#[test]
fn a_backup_is_of_one_instant_although_commits_go_on() {
    let (directory, restored) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    let results = |ordinals: std::ops::Range<u32>| {
        ordinals.map(|ordinal| Change::Result(failure(id, ordinal, "a", "file", b"kept"))).collect()
    };
    store.commit(results(1..300)).unwrap();
    fail(&store, id, 0, "b", "file", b"kept");
    let state = |store: &Store| {
        let failures: Vec<_> = store.failures(id, &[]).unwrap().map(Result::unwrap).collect();
        (store.report(id).unwrap(), failures)
    };
    let before = state(&store);

    let (import, mut parts) = (Import::into_directory(restored.path(), FORMAT_VERSION).unwrap(), 0);
    let add_and_change = |name: &str, part: &[u8]| {
        parts += 1;
        store.commit(results(300 * parts..300 * parts + 20)).unwrap();
        // This removes and rewrites rows on both sides of where the backup has come to.
        store.regroup(id, |_| Some(signature(&parts.to_string()))).unwrap();
        Ok(import.add(name, part)?)
    };
    assert_eq!(store.export(add_and_change).unwrap(), []);
    import.finish().unwrap();
    let unopened = std::fs::read(restored.path().join("last-commit")).unwrap();
    let (last_commit, restored) =
        (restored.path().join("last-commit"), Store::open(restored.path(), Retention::default()).unwrap());
    assert_ne!(std::fs::read(last_commit).unwrap(), unopened, "the restored rows are guarded at once");
    assert!(parts > 4 && state(&store) != before);
    assert!(state(&restored) == before && read(&restored, id, b"kept"));
}

#[test]
fn automatic_backups_are_due_only_after_a_change_and_the_last_three_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    let (store, _) = with_campaign(directory.path(), Retention::default(), 1);
    for round in 0..5 {
        assert!(store.is_automatic_backup_due(false).unwrap());
        store.take_automatic_backup().unwrap();
        assert!(!store.is_automatic_backup_due(false).unwrap());
        store.add_rule(Rule { name: round.to_string(), ..Rule::default() }).unwrap();
        assert!(!store.is_automatic_backup_due(true).unwrap());
    }
    assert_eq!(directory.path().join("backups").read_dir().unwrap().count(), 3);
}

#[test]
fn a_backup_puts_nothing_back_into_a_farm_that_is_being_removed() {
    let directory = tempfile::tempdir().unwrap();
    let (store, _) = with_campaign(directory.path(), Retention::default(), 1);
    let backups = directory.path().join("backups");
    std::fs::remove_dir(&backups).unwrap();
    assert!(store.take_automatic_backup().is_err() && !backups.exists());
}
