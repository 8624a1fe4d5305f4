//! Rules and history that name the ids of version 1, beside failures whose ids have changed.

use jtfarm_model::*;
use jtfarm_store::{Retention, Store};

use crate::{failure, signature, with_campaign};

/// A failure with today's `id`, to which version 1 gives the id `former`.
fn changed(id: &str, former: &str) -> Signature {
    let former =
        FormerSignature { id: former.to_owned(), title: format!("old {former}"), lines: String::new() };
    Signature { title: format!("new {id}"), version: 2, former: Some(former), ..signature(id) }
}

/// Returns the ids that the farm announces as new.
fn fail_with(store: &Store, campaign: CampaignId, signatures: &[Signature]) -> Vec<String> {
    let mut announced = Vec::new();
    for (signature, ordinal) in signatures.iter().zip(0..) {
        let mut result = failure(campaign, ordinal, "", "file", b"");
        result.execution.evidence.as_mut().unwrap().signatures = vec![signature.clone()];
        let stored = store.commit(vec![Change::Result(result)]).unwrap();
        announced.extend(stored.into_iter().flat_map(|it| it.new_signatures).map(|it| it.id));
    }
    announced
}

fn add_bug(store: &Store, name: &str, signatures: &[&str], patterns: &[&str]) {
    let [signatures, patterns] = [signatures, patterns].map(|all| all.iter().map(|&it| it.into()).collect());
    store
        .add_rule(Rule { name: name.to_owned(), is_bug: true, signatures, patterns, ..Rule::default() })
        .unwrap();
}

/// Each group as its id, its count and its bug.
fn groups(store: &Store, campaign: CampaignId) -> Vec<String> {
    let describe = |it: &SignatureReport| {
        format!("{} {} {}", it.signature.id, it.count, it.bug.as_deref().unwrap_or("unknown"))
    };
    let mut groups: Vec<_> = store.report(campaign).unwrap().signatures.iter().map(describe).collect();
    groups.sort();
    groups
}

#[test]
fn a_rule_keeps_just_its_own_failures_when_causes_are_merged() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    let failures = ["a", "b", "c", "d"].map(|former| changed("shared", former));
    assert_eq!(fail_with(&store, id, &failures), ["shared"]);
    assert_eq!(groups(&store, id), ["shared 4 unknown"]);

    add_bug(&store, "JDK-1", &["a"], &[]);
    add_bug(&store, "JDK-2", &[], &["^old b$"]);
    assert_eq!(groups(&store, id), ["a 1 JDK-1", "b 1 JDK-2", "shared 2 unknown"]);
    let report = store.report(id).unwrap();
    let rest = report.signature("shared").unwrap();
    assert_eq!(failures.each_ref().map(|it| rest.contains(it)), [false, false, true, true]);
    assert_eq!(report.signature("c"), Some(rest));

    add_bug(&store, "JDK-0", &[], &["^new shared$"]);
    assert_eq!(groups(&store, id), ["a 1 JDK-1", "b 1 JDK-2", "shared 2 JDK-0"]);
    add_bug(&store, "JDK-3", &["shared"], &[]);
    assert_eq!(groups(&store, id), ["shared 4 JDK-3"]);
}

#[test]
fn a_rule_keeps_all_of_its_failures_when_a_cause_is_split() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    fail_with(&store, id, &[changed("one", "stock"), changed("two", "stock"), changed("two", "stock")]);
    assert_eq!(groups(&store, id), ["one 1 unknown", "two 2 unknown"]);
    add_bug(&store, "JDK-1", &["stock"], &[]);
    assert_eq!(groups(&store, id), ["stock 3 JDK-1"]);
    add_bug(&store, "JDK-2", &["one"], &[]);
    assert_eq!(groups(&store, id), ["one 1 JDK-2", "stock 2 JDK-1"]);
}

#[test]
fn what_version_1_has_seen_goes_on_under_its_id() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    let failures =
        [signature("stock"), changed("one", "stock"), changed("two", "stock"), changed("new", "unseen")];
    assert_eq!(fail_with(&store, id, &failures), ["stock", "new"]);
    assert_eq!(groups(&store, id), ["new 1 unknown", "stock 3 unknown"]);
    let runs = |(signature, sightings): (Signature, Vec<Sighting>)| {
        (signature.id, sightings.iter().map(|it| it.runs).collect::<Vec<_>>())
    };
    let history: Vec<_> = store.sightings().unwrap().into_iter().map(runs).collect();
    assert_eq!(history, [("new".to_owned(), vec![1]), ("stock".to_owned(), vec![3])]);
}

#[test]
fn a_new_rule_for_a_bare_ending_hides_no_failure_that_has_a_reason() {
    let directory = tempfile::tempdir().unwrap();
    let (store, id) = with_campaign(directory.path(), Retention::default(), 1);
    add_bug(&store, "JDK-1", &["stock"], &[]);
    fail_with(&store, id, &[Signature { version: 2, ..signature("stock") }, changed("one", "stock")]);
    // A script may add its rules again every night.
    add_bug(&store, "JDK-1", &["stock"], &[]);
    assert_eq!(groups(&store, id), ["stock 2 JDK-1"]);

    store.remove_rule("JDK-1").unwrap();
    add_bug(&store, "JDK-2", &["stock"], &[]);
    assert_eq!(groups(&store, id), ["one 1 unknown", "stock 1 JDK-2"]);
}
