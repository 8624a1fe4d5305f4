//! Packs that are damaged on the disk.

use std::collections::BTreeSet;
use std::fs;

use jtfarm_bundle::{BundleError, Shelf, pack_pieces, scan};

#[test]
fn a_damaged_pack_is_dropped_and_its_pieces_are_asked_for_again() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    fs::write(path("file"), "content").unwrap();
    let scanned = scan(directory.path(), &BTreeSet::from([path("file")]), &path("memory")).unwrap();
    let (shelf, piece) = (Shelf::open(&path("shelf")).unwrap(), &scanned.pieces[0]);
    let add_and_damage = || {
        pack_pieces(&[piece], |pack| shelf.add(&pack)).unwrap();
        let pack = shelf.packs()[0];
        let mut bytes = fs::read(path("shelf").join(pack.to_string())).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path("shelf").join(pack.to_string()), bytes).unwrap();
        pack
    };
    assert!(matches!(shelf.open_pack(add_and_damage()), Err(BundleError::DamagedPack(_))));
    assert_eq!(shelf.packs(), []);
    add_and_damage();
    assert_eq!(shelf.missing([piece.digest]), [piece.digest]);
    pack_pieces(&[piece], |pack| shelf.add(&pack)).unwrap();
    assert_eq!(shelf.missing([piece.digest]), []);
}
