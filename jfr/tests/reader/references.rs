//! Which absent entries are faults, which are notes, and which are neither.

use std::collections::BTreeSet;

use jtfarm_jfr::{AbsentEntry, check_bytes, summarize_bytes};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::writer::*;

#[test]
fn a_pools_reference_is_a_fault_an_events_is_a_note_and_zero_is_null() {
    let mut chunk = Chunk::with_sample();
    assert!(check_bytes(&chunk.finish(0)).unwrap().is_sound());
    chunk.record(SAMPLE, &varints(&[0, 7])).record(SAMPLE, &varints(&[0, 0]));
    assert!(check_bytes(&chunk.finish(0)).unwrap().is_sound());
    chunk.pool(STACK_TRACE, &[(2, varints(&[4, 9, 1, 0, 9]))]);

    let audit = serde_json::to_value(check_bytes(&chunk.finish(0)).unwrap()).unwrap();
    assert_eq!((&audit["chunks"], &audit["events"]), (&json!(1), &json!(3)));
    let fault = json!({"pool": "jdk.types.Method", "id": 9, "chunk": 1, "referrer": "jdk.types.StackTrace"});
    assert_eq!(audit["faults"], json!([fault]));
    assert_eq!(
        audit["notes"],
        json!([{"pool": "jdk.types.StackTrace", "id": 7, "chunk": 1, "referrer": null}])
    );
}

#[test]
fn pools_do_not_carry_over_to_the_next_chunk() {
    let second = Chunk::new()
        .pool(CLASS, &[(1, varints(&[1]))])
        .record(SAMPLE, &varints(&[0, 1]))
        .metadata()
        .finish(1);
    let recording = [Chunk::with_sample().finish(0), second].concat();
    let audit = check_bytes(&recording).unwrap();
    let places = |list: &[AbsentEntry]| list.iter().map(|entry| (entry.chunk, entry.id)).collect::<Vec<_>>();
    assert_eq!((places(&audit.faults), places(&audit.notes)), (vec![(2, 1)], vec![(2, 1)]));
    assert_eq!(summarize_bytes(&recording).unwrap().hot_methods.ranked(), [("(unknown)", 1), ("a.B.run", 1)]);
}

#[test]
fn faults_beyond_those_listed_are_still_counted_in_a_checkpoint_larger_than_the_window() {
    let classes: Vec<_> = (1..=60_000).map(|id| (id, varints(&[id << 8]))).collect();
    let audit = check_bytes(&Chunk::new().pool(CLASS, &classes).metadata().finish(0)).unwrap();
    assert_eq!((audit.faults.len(), audit.fault_counts.total()), (1000, 60_000));
    assert!(audit.to_string().ends_with("\n60000 faults."));
}

/// Numbers of every encoded length, which often repeat.
fn number() -> impl Strategy<Value = u64> {
    (0..4_u64, 0..64).prop_map(|(value, shift)| value << shift)
}

/// An encoded string, and its id if it is in the pool.
fn text() -> impl Strategy<Value = (Vec<u8>, u64)> {
    let utf16 = |units: Vec<u64>| ([varints(&[4, units.len() as u64]), varints(&units)].concat(), 0);
    prop_oneof![
        (0..2_u8).prop_map(|kind| (vec![kind], 0)),
        number().prop_map(|id| (varints(&[2, id]), id)),
        (0..200_usize).prop_map(|length| (utf8(&"é".repeat(length)), 0)),
        (0..140_usize, proptest::option::of(0x80..0x1_0000_u64))
            .prop_map(move |(length, last)| utf16(vec![0x41; length].into_iter().chain(last).collect())),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn exactly_the_whole_events_are_counted_and_their_references_found(
        messages in vec((number(), text(), number(), prop::bool::weighted(0.003)), 0..600),
    ) {
        let mut chunk = Chunk::new();
        let (mut absent, mut cut) = (BTreeSet::new(), 0);
        for (time, (text, string_id), class_id, is_cut) in &messages {
            let body = [varints(&[*time, time >> 9]), text.clone(), varints(&[*class_id])].concat();
            chunk.record(MESSAGE, &body[..body.len() - usize::from(*is_cut)]);
            cut += u64::from(*is_cut);
            absent.insert(("java.lang.String", *string_id));
            absent.extend((!is_cut).then_some(("java.lang.Class", *class_id)));
        }
        absent.retain(|&(_, id)| id != 0);

        let audit = check_bytes(&chunk.metadata().finish(0)).unwrap();
        prop_assert_eq!((audit.contents.events, audit.contents.damage_count), (messages.len() as u64 - cut, cut));
        prop_assert_eq!(audit.notes.iter().map(|note| (note.pool.as_str(), note.id)).collect::<BTreeSet<_>>(), absent);
    }
}
