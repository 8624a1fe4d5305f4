//! Damaged input gives what could be read, and says what could not.

use std::io::ErrorKind;

use jtfarm_jfr::DamageKind::{Corrupt, TooLarge, Truncated, Unfinished};
use jtfarm_jfr::{DamageKind, check_bytes, diff, summarize_bytes};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::jvm::RECORDED;
use crate::writer::*;
use crate::{damage_kinds, gzip};

#[track_caller]
fn expect(recording: &[u8], events: u64, damage: &[DamageKind]) {
    let audit = check_bytes(recording).unwrap();
    assert_eq!((audit.contents.events, &damage_kinds(&audit)[..]), (events, damage), "{audit}");
    assert_eq!(audit.faults, [], "damage must not pass for lost pool entries");
    assert_eq!(audit.is_sound(), damage.is_empty());
}

fn sound() -> Vec<u8> {
    Chunk::with_sample().finish(0)
}

fn with_bytes(mut recording: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    recording[at..at + bytes.len()].copy_from_slice(bytes);
    recording
}

#[test]
fn other_files_are_errors_but_an_empty_one_is_truncated() {
    for other in [b"plain text".to_vec(), gzip(b"plain text"), with_bytes(sound(), 4, &[0, 0, 0, 9])] {
        assert_eq!(check_bytes(&other).unwrap_err().kind(), ErrorKind::InvalidData);
    }
    expect(&[], 0, &[Truncated]);
}

#[test]
fn every_cut_is_reported_as_a_cut_and_nothing_else() {
    for whole in [sound(), gzip(&sound())] {
        for length in 2..whole.len() {
            let audit = check_bytes(&whole[..length]).unwrap();
            let kinds = damage_kinds(&audit);
            assert!(!kinds.is_empty() && kinds.iter().all(|kind| *kind == Truncated), "{length}: {audit}");
            assert_eq!(audit.faults, []);
        }
    }
}

#[test]
fn a_cut_chunk_borrows_metadata_only_from_the_same_jvms_last_chunk() {
    let mut second = Chunk::new();
    let cut = second.record(SAMPLE, &[0, 0]).len() + 5;
    second.metadata();
    expect(&[&sound(), &second.finish(1)[..cut]].concat(), 2, &[Truncated]);
    expect(&[&sound(), &second.finish(9)[..cut]].concat(), 1, &[Truncated, Truncated]);
}

#[test]
fn unfinished_chunks_are_read_as_far_as_they_can_be() {
    let flushed = with_bytes(sound(), 64, &[3]);
    expect(&[&flushed, &b"after the flush"[..], &sound()].concat(), 2, &[Unfinished]);
    expect(&with_bytes(sound(), 8, &[0; 24]), 1, &[Unfinished]);
}

#[test]
fn reading_goes_on_after_a_broken_chunk() {
    let lost_metadata = with_bytes(sound(), 31, &[70]);
    let first_event = Chunk::new().metadata().len();
    let record_of_size_zero = with_bytes(sound(), first_event, &[0]);
    for broken in [lost_metadata, record_of_size_zero, with_bytes(sound(), 0, b"JUNK")] {
        expect(&[sound(), broken, sound()].concat(), 2, &[Corrupt]);
    }
}

#[test]
fn checkpoints_that_the_jdk_would_not_find_are_damage() {
    expect(&with_bytes(sound(), 16, &68_u64.to_be_bytes()), 1, &[Corrupt]);
    let mut chunk = Chunk::with_sample();
    let link = chunk.len() + 4;
    expect(&with_bytes(chunk.pool(STRING, &[]).finish(0), link, &[0x81]), 1, &[Corrupt]);
}

#[test]
fn a_wrong_gzip_checksum_is_damage() {
    let packed = gzip(&sound());
    let checksum = packed.len() - 8;
    expect(&with_bytes(packed, checksum, b"\0\0\0\0"), 1, &[Corrupt]);
}

#[test]
fn endless_values_are_cut_short() {
    expect(&Chunk::with_sample().record(SELF_CONTAINING, &[0]).finish(0), 1, &[Corrupt]);
    let endless_array = [(2, varints(&[u64::MAX, 77]))];
    expect(&Chunk::with_sample().pool(STACK_TRACE, &endless_array).finish(0), 1, &[Corrupt]);
}

#[test]
fn large_events_are_read_up_to_the_limit() {
    for (size, events, damage) in [(1 << 20, 2, &[][..]), (17 << 20, 1, &[TooLarge])] {
        let body = [vec![0, 0], utf8(&"x".repeat(size)), vec![0]].concat();
        expect(&Chunk::with_sample().record(MESSAGE, &body).finish(0), events, damage);
    }
}

#[test]
fn records_of_unknown_types_are_not_events() {
    let audit = check_bytes(&Chunk::with_sample().record(99, &[0]).record(CLASS, &[0]).finish(0)).unwrap();
    assert_eq!((audit.contents.events, audit.contents.unknown_events, audit.is_sound()), (1, 2, true));
}

#[test]
fn names_from_a_recording_reach_the_terminal_escaped() {
    let summary = summarize_bytes(&Chunk::with_sample().record(MESSAGE, &[0; 4]).finish(0)).unwrap();
    let text = summary.to_string();
    let compared = diff(&[summary], &[summarize_bytes(&sound()).unwrap()]).to_string();
    for text in [text, compared] {
        assert!(text.contains(r"Message\u{1b}[2J"), "{text}");
    }
}

fn check_edited(mut recording: Vec<u8>, edits: &[(Index, u8)]) -> Result<(), TestCaseError> {
    // The first eight bytes say that it is a recording at all.
    for (place, byte) in edits {
        let place = 8 + place.index(recording.len() - 8);
        recording[place] = *byte;
    }
    let (audit, summary) = (check_bytes(&recording).unwrap(), summarize_bytes(&recording).unwrap());
    prop_assert_eq!(&audit.contents, &summary.contents);
    prop_assert_eq!(audit.contents.events, audit.contents.event_counts.total());
    let text = format!("{audit}{summary}");
    prop_assert!(text.chars().all(|c| c == '\n' || !c.is_control()));
    if recording.len() < 10_000 {
        prop_assert_eq!(check_bytes(&gzip(&recording)).unwrap(), audit);
    }
    Ok(())
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn edits_to_a_small_recording_give_consistent_results(edits in vec(any::<(Index, u8)>(), 1..4)) {
        check_edited([sound(), sound()].concat(), &edits)?;
    }
}

proptest! {
    #![proptest_config(crate::seeded(12))]

    #[test]
    fn edits_to_a_real_recording_give_consistent_results(edits in vec(any::<(Index, u8)>(), 1..40)) {
        check_edited(RECORDED.finished.clone(), &edits)?;
    }

    #[test]
    fn a_longer_part_of_a_real_recording_has_no_fewer_events(cuts in any::<[Index; 2]>()) {
        let whole = &RECORDED.finished;
        let mut cuts = cuts.map(|cut| cut.index(whole.len()));
        cuts.sort_unstable();
        let events = [cuts[0], cuts[1], whole.len()].map(|cut| check_bytes(&whole[..cut]).unwrap().contents.events);
        prop_assert!(events.is_sorted(), "{events:?}");
    }
}
