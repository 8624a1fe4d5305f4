use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use zip::write::SimpleFileOptions;

use crate::inputs::*;
use crate::sample::*;

type Members<'a> = &'a [(&'a str, &'a [u8])];

/// Sets the name's bytes itself, since the library refuses those that lead out of a directory.
fn header(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn tar(members: Members) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, content) in members {
        bytes.extend([&header(name, tar::EntryType::Regular, content.len() as u64), *content].concat());
        bytes.resize(bytes.len().next_multiple_of(512), 0);
    }
    bytes.extend([0; 1024]);
    bytes
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn zip(members: Members) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

const PACKERS: &[fn(Members) -> Vec<u8>] = &[
    |members| gzip(&tar(members)),
    zip,
    tar,
    |members| zip(&[("job/output.tar.gz", &gzip(&tar(members)))]),
    |members| gzip(&tar(&[("output.zip", &zip(members))])),
];

/// A crash whose function only its log has, a test's own broken archive, and a console log of another failure.
fn night() -> (Vec<(&'static str, Vec<u8>)>, Vec<String>) {
    let (crash, other) = (exited(134).stdout(&banner(ASSERT)).log(ASSERT), exited(3).in_test("Bank.java"));
    let members = vec![
        ("work/Shop_id0.jtr", as_jtr(&crash).into_bytes()),
        ("work/Shop_id0/hs_err_pid4242.log", ASSERT.into()),
        ("work/Shop_id0/broken.zip", b"PK\x03\x04".into()),
        ("console.log", as_console_entry(&other).into_bytes()),
    ];
    let mut ids = vec![crash.id(), other.id()];
    ids.sort();
    (members, ids)
}

fn pack(members: &[(&str, Vec<u8>)], packer: usize) -> Vec<u8> {
    PACKERS[packer](&members.iter().map(|(name, content)| (*name, &content[..])).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn an_archive_gives_what_its_files_give_in_any_order(
        members in Just(night().0).prop_shuffle(),
        packer in 0..PACKERS.len(),
        is_piped in any::<bool>(),
    ) {
        let packed = pack(&members, packer);
        let triage = if is_piped { read_stream(&packed) } else { read_files(&[("a", &packed)], &["a"]) };
        prop_assert_eq!((triage.results, ids(&triage), triage.unreadable), (2, night().1, vec![]));
    }

    #[test]
    fn a_compressed_archive_that_is_cut_short_is_reported(packer in select(vec![0, 1, 3, 4]), cut in any::<Index>()) {
        let packed = pack(&night().0, packer);
        prop_assert!(!read_stream(&packed[..cut.index(packed.len())]).unreadable.is_empty());
    }
}

#[test]
fn an_archive_without_results_is_not_passed_over() {
    let triage = read_stream(zip(&[("notes.txt", b"all is well")]));
    assert_eq!(triage.unreadable, ["input: the archive holds no results and no crash logs"]);
}

#[test]
fn names_that_lead_outside_write_nothing() {
    let root = tempfile::tempdir().unwrap();
    let (jtr, absolute) = (as_jtr(&exited(3)), root.path().join("absolute.jtr"));
    let members = [("../climbed.jtr", jtr.as_bytes()), (absolute.to_str().unwrap(), jtr.as_bytes())];
    std::fs::create_dir(root.path().join("in")).unwrap();
    for packer in PACKERS {
        std::fs::write(root.path().join("in/a"), packer(&members)).unwrap();
        let triage = read_paths(root.path(), &["in/a"]);
        assert_eq!(ids(&triage), [exited(3).id(), exited(3).id()]);
        assert!(
            triage.signatures[0].files.iter().all(|file| file.contains("/in/a/") && !file.contains("/../"))
        );
        assert_eq!(walkdir::WalkDir::new(root.path()).into_iter().count(), 3);
    }
}

#[test]
fn an_archive_past_a_limit_is_refused_and_what_came_before_is_kept() {
    let jtr = as_jtr(&exited(3));
    let mut start = tar(&[("A.jtr", jtr.as_bytes())]);
    start.truncate(start.len() - 1024);
    let huge_file = [&start[..], &header("core", tar::EntryType::Regular, 17 << 30)].concat();
    let huge_name =
        [&start[..], &header("name", tar::EntryType::GNULongName, 2 << 20), &vec![b'a'; 2 << 20]].concat();
    let deep = (0..3).fold(zip(&[]), |inner, _| zip(&[("inner.zip", &inner)]));
    let deep = tar(&[("A.jtr", jtr.as_bytes()), ("inner.zip", &deep)]);
    for (archive, limit) in [(huge_file, "16 GiB unpacked"), (huge_name, "1 MiB"), (deep, "3 archives")] {
        let triage = read_stream(archive);
        assert!(triage.results == 1 && triage.unreadable[0].contains(limit), "{triage:?}");
    }
}

#[test]
fn an_archive_beside_its_unpacked_files_adds_nothing() {
    let (members, expected) = night();
    let packed = [("a.tar.gz", pack(&members, 0)), ("z.zip", pack(&members, 1))];
    let files: Vec<_> = members.iter().chain(&packed).map(|(name, content)| (*name, &content[..])).collect();
    for named in [&["."][..], &["a.tar.gz", "z.zip"], &["work", "z.zip"]] {
        let triage = read_files(&files, named);
        assert_eq!(
            (triage.results, ids(&triage), triage.unreadable),
            (2, expected.clone(), vec![]),
            "{named:?}"
        );
    }
}
