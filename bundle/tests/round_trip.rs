//! A directory, scanned on one side and laid out on the other.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use jtfarm_bundle::{BundleError, Checkouts, Piece, pack_pieces, scan};
use jtfarm_model::Digest;

/// The bundle, and the files that had to be sent.
fn send(top: &Path, parts: &[&str], checkouts: &Checkouts) -> (Digest, BTreeSet<PathBuf>) {
    let scanned = scan(top, &parts.iter().map(|part| top.join(part)).collect(), &top.join("memory")).unwrap();
    let missing = checkouts.shelf.missing(scanned.pieces.iter().map(|piece| piece.digest));
    let pieces: Vec<&Piece> = scanned.pieces.iter().filter(|piece| missing.contains(&piece.digest)).collect();
    pack_pieces(&pieces, |pack| checkouts.shelf.add(&pack)).unwrap();
    assert_eq!(checkouts.provide(scanned.digest, &HashSet::new()).unwrap(), []);
    (
        scanned.digest,
        pieces.iter().filter_map(|piece| Some(piece.file()?.strip_prefix(top).ok()?.to_owned())).collect(),
    )
}

#[test]
fn a_tree_arrives_whole_and_an_edit_sends_one_file() {
    let (source, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let top = source.path();
    let large: Vec<u8> = (0..2_500_000_u32).map(|index| (index % 251) as u8).collect();
    fs::create_dir_all(top.join("a/jdk/empty")).unwrap();
    fs::create_dir_all(top.join("etc")).unwrap();
    for (path, bytes) in [
        ("a/jdk/large", &large[..]),
        ("a/jdk/java", b"#!"),
        ("a/jdk/nothing", b""),
        ("etc/cfg", b"outside"),
        ("a/secret", b"no"),
    ] {
        fs::write(top.join(path), bytes).unwrap();
    }
    fs::set_permissions(top.join("a/jdk/java"), fs::Permissions::from_mode(0o750)).unwrap();
    for (link, target) in [
        ("inside", "java".into()),
        ("leaves", "../../etc".into()),
        ("dangles", "gone".into()),
        ("loops", top.join("a/jdk")),
    ] {
        symlink::<PathBuf, _>(target, top.join("a/jdk").join(link)).unwrap();
    }
    let checkouts = Checkouts::open(cache.path(), 0, 0).unwrap();
    let (first, _) = send(top, &["a/jdk"], &checkouts);
    let jdk = checkouts.path(first).join("a/jdk");
    assert!(fs::read(jdk.join("large")).unwrap() == large);
    assert_eq!(fs::read(jdk.join("leaves/cfg")).unwrap(), b"outside");
    assert!(
        jdk.join("inside").is_symlink()
            && !jdk.join("leaves").is_symlink()
            && !jdk.join("dangles").is_symlink()
    );
    assert!(jdk.join("empty").is_dir() && jdk.join("nothing").is_file() && !jdk.join("../secret").exists());
    let is_executable = |name| jdk.join(name).metadata().unwrap().permissions().mode() & 0o100 != 0;
    assert!(is_executable("java") && !is_executable("large"));

    fs::write(top.join("a/jdk/java"), "#!!").unwrap();
    let (second, sent) = send(top, &["a/jdk"], &checkouts);
    assert_eq!(sent, BTreeSet::from(["a/jdk/java".into()]));
    checkouts.trim(&HashSet::from([second])).unwrap();
    assert!(!jdk.exists());
    assert_eq!(fs::read(checkouts.path(second).join("a/jdk/inside")).unwrap(), b"#!!");
}

#[test]
fn a_pack_that_lies_is_refused() {
    let (source, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(source.path().join("file"), "content").unwrap();
    let scanned =
        scan(source.path(), &BTreeSet::from([source.path().join("file")]), &cache.path().join("memory"))
            .unwrap();
    let checkouts = Checkouts::open(cache.path(), 0, 0).unwrap();
    let result = pack_pieces(&[&scanned.pieces[0]], |mut pack| {
        pack[5] ^= 1;
        checkouts.shelf.add(&pack)
    });
    assert!(matches!(result, Err(BundleError::Damaged(_))));
    assert_eq!(checkouts.provide(scanned.digest, &HashSet::new()).unwrap(), [scanned.digest]);
}

#[test]
fn whatever_is_done_to_a_tree_is_noticed_and_undone() {
    let (source, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::create_dir_all(source.path().join("suite/deep")).unwrap();
    fs::write(source.path().join("suite/deep/A.java"), "class").unwrap();
    let checkouts = Checkouts::open(cache.path(), u64::MAX, 0).unwrap();
    let (bundle, _) = send(source.path(), &["suite"], &checkouts);
    let (deep, file) =
        (checkouts.path(bundle).join("suite/deep"), checkouts.path(bundle).join("suite/deep/A.java"));
    let changes: [(&dyn Fn() -> std::io::Result<()>, bool); 5] = [
        (&|| fs::write(deep.join("log"), ""), false),
        (&|| fs::write(deep.join("B.java"), ""), true),
        (&|| fs::write(&file, "CLASS"), true),
        (&|| fs::remove_dir_all(&deep), true),
        (&|| fs::remove_file(&file).and_then(|()| symlink("/", &file)), true),
    ];
    for (change, spoils_classes) in changes {
        let generation = checkouts.generation(bundle);
        assert!(!checkouts.has_changed(bundle));
        // File times advance in steps of some milliseconds, and no test starts as soon as that.
        std::thread::sleep(std::time::Duration::from_millis(20));
        change().unwrap();
        assert!(checkouts.has_changed(bundle));
        assert_eq!(checkouts.provide(bundle, &HashSet::new()).unwrap(), []);
        assert_eq!((deep.read_dir().unwrap().count(), &*fs::read_to_string(&file).unwrap()), (1, "class"));
        assert_eq!(checkouts.generation(bundle) != generation, spoils_classes);
    }
}
