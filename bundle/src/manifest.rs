//! The list of a bundle's entries.

use std::collections::HashSet;

use jtfarm_model::Digest;
use serde::{Deserialize, Serialize};

use crate::BundleError;

pub const MAX_ENTRIES: usize = 1_000_000;
pub const MAX_BYTES: u64 = 64 << 30;
/// Every piece of a file but its last has this size.
pub const PIECE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Relative, with `/` between its parts. A directory comes before what it holds.
    pub path: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Directory,
    File { executable: bool, size: u64, pieces: Vec<Digest> },
    Link { target: String },
}

/// The manifest as pieces. The last one lists the others, and its digest names the bundle.
pub fn encode(entries: &[Entry]) -> Vec<Vec<u8>> {
    // Cutting by name keeps the other pieces as they were when an entry is added or changed.
    let ends_piece = |entry: &Entry| blake3::hash(entry.path.as_bytes()).as_bytes()[0] == 0;
    let groups = entries.split_inclusive(ends_piece).flat_map(|group| group.chunks(1024));
    let mut pieces: Vec<Vec<u8>> =
        groups.map(|group| postcard::to_stdvec(group).expect("entries can be encoded")).collect();
    let digests: Vec<Digest> = pieces.iter().map(|piece| Digest::of(piece)).collect();
    pieces.push(postcard::to_stdvec(&digests).expect("digests can be encoded"));
    pieces
}

pub fn decode<'a, T: Deserialize<'a>>(piece: &'a [u8]) -> Result<Vec<T>, BundleError> {
    postcard::from_bytes(piece).map_err(|_| BundleError::Damaged("its manifest cannot be read"))
}

pub fn file_pieces(entries: &[Entry]) -> impl Iterator<Item = Digest> {
    entries
        .iter()
        .flat_map(|entry| match &entry.kind {
            Kind::File { pieces, .. } => pieces.as_slice(),
            _ => &[],
        })
        .copied()
}

/// Every entry must lie directly in a directory of the bundle, so none is ever made through a link.
pub fn validate(entries: &[Entry]) -> Result<(), BundleError> {
    let mut directories = HashSet::from([""]);
    let mut paths = HashSet::new();
    let mut bytes = 0_u64;
    for Entry { path, kind } in entries {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let is_inside =
            directories.contains(parent) && !matches!(name, "" | "." | "..") && !path.starts_with('/');
        let stays_inside = match kind {
            Kind::Link { target } => link_stays_inside(path, target),
            _ => true,
        };
        if !is_inside || !stays_inside || !paths.insert(path) {
            return Err(BundleError::Escapes(path.clone()));
        }
        match kind {
            Kind::Directory => directories.extend([path.as_str()]),
            Kind::File { size, pieces, .. } if size.div_ceil(PIECE_BYTES as u64) == pieces.len() as u64 => {
                bytes += size
            }
            Kind::File { .. } => return Err(BundleError::Damaged("a file's size and pieces disagree")),
            Kind::Link { .. } => {}
        }
    }
    if entries.len() > MAX_ENTRIES || bytes > MAX_BYTES { Err(BundleError::TooLarge) } else { Ok(()) }
}

/// It may climb first, no higher than the top, and then only descend: a `..` after another link could lead anywhere.
pub fn link_stays_inside(path: &str, target: &str) -> bool {
    let climbs = target.split('/').take_while(|part| *part == "..").count();
    !target.starts_with('/')
        && climbs <= path.matches('/').count()
        && target.split('/').skip(climbs).all(|part| part != "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_entry_can_reach_outside() {
        let entry = |path: &str, kind| Entry { path: path.to_owned(), kind };
        let link = |path, target: &str| entry(path, Kind::Link { target: target.to_owned() });
        let directory = |path| entry(path, Kind::Directory);
        assert!(validate(&[directory("a"), link("a/b", "../c")]).is_ok());
        let bad = [
            vec![directory("/etc")],
            vec![directory("..")],
            vec![directory("a"), directory("a/..")],
            vec![link("a", "/etc")],
            vec![link("a", "../x")],
            vec![link("a", "."), link("b", "a/..")],
            vec![link("a", "."), directory("a/b")],
            vec![link("a", "b"), directory("a")],
        ];
        for entries in bad {
            assert!(matches!(validate(&entries), Err(BundleError::Escapes(_))), "{entries:?}");
        }
    }
}
