//! Makes a directory hold exactly what a manifest lists, by writing only what is not right already.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use jtfarm_model::Digest;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::manifest::{Entry, Kind, PIECE_BYTES};
use crate::{BundleError, Shelf, at, remove_tree, stamp};

/// What a small file or a directory takes on most file systems.
const BLOCK_BYTES: u64 = 4096;
const DIRECTORY_MODE: u32 = 0o755;

/// Seconds and nanoseconds. Any write sets it, and no program can set it back.
pub type ChangeTime = (i64, i64);

pub fn change_time(metadata: &Metadata) -> ChangeTime {
    (metadata.ctime(), metadata.ctime_nsec())
}

pub struct Repair<'a> {
    top: &'a Path,
    /// What is there and should not be, or not as it is.
    wrong: Vec<PathBuf>,
    /// In the manifest's order, so that a directory comes before what it holds.
    missing: Vec<&'a Entry>,
}

impl<'a> Repair<'a> {
    /// Files that have not changed since `checked` are taken to be right.
    pub fn survey(top: &'a Path, entries: &'a [Entry], checked: Option<ChangeTime>) -> Self {
        let mut absent: HashMap<&Path, &Entry> = entries.iter().map(|it| (Path::new(&it.path), it)).collect();
        let mut wrong = Vec::new();
        let mut walk = WalkDir::new(top).min_depth(1).into_iter();
        while let Some(found) = walk.next() {
            let Ok(found) = found else { continue };
            let relative = found.path().strip_prefix(top).expect("the walk stays under its top");
            let is_right = |(entry, metadata): (&&Entry, Metadata)| match &entry.kind {
                Kind::Directory => metadata.is_dir() && metadata.mode() & 0o700 == 0o700,
                Kind::Link { target } => found.path().read_link().is_ok_and(|it| it == Path::new(target)),
                Kind::File { size, .. } => {
                    metadata.is_file() && metadata.len() == *size && Some(change_time(&metadata)) <= checked
                }
            };
            if absent.get(relative).zip(found.metadata().ok()).is_some_and(is_right) {
                absent.remove(relative);
                continue;
            }
            if found.file_type().is_dir() {
                walk.skip_current_dir();
            }
            wrong.push(found.into_path());
        }
        let missing = entries.iter().filter(|entry| absent.contains_key(Path::new(&entry.path))).collect();
        Self { top, wrong, missing }
    }

    pub fn is_empty(&self) -> bool {
        self.wrong.is_empty() && self.missing.is_empty() && self.top.is_dir()
    }

    pub fn pieces(&self) -> Vec<Digest> {
        self.missing
            .iter()
            .flat_map(|entry| crate::manifest::file_pieces(std::slice::from_ref(entry)))
            .collect()
    }

    /// About how much more of the disk the directory will take.
    pub fn bytes(&self) -> u64 {
        let size = |entry: &&Entry| match entry.kind {
            Kind::File { size, .. } => size.next_multiple_of(BLOCK_BYTES),
            Kind::Directory | Kind::Link { .. } => BLOCK_BYTES,
        };
        let freed = self.wrong.iter().filter_map(|path| Some(path.symlink_metadata().ok()?.blocks() * 512));
        self.missing.iter().map(size).sum::<u64>().saturating_sub(freed.sum())
    }

    /// Whether a compiler could have read something that was wrong.
    pub fn touches_sources(&self) -> bool {
        !self.missing.is_empty() || self.wrong.iter().any(|path| stamp::is_source(path))
    }

    pub fn apply(&self, shelf: &Shelf) -> Result<(), BundleError> {
        let top = self.top;
        fs::create_dir_all(top).map_err(at(top))?;
        fs::set_permissions(top, Permissions::from_mode(DIRECTORY_MODE)).map_err(at(top))?;
        for path in &self.wrong {
            if fs::remove_file(path).is_err() {
                remove_tree(path);
            }
        }
        let mut by_pack: HashMap<Digest, Vec<(Digest, &Entry, u64)>> = HashMap::new();
        for &entry in &self.missing {
            let path = top.join(&entry.path);
            match &entry.kind {
                Kind::Directory => fs::create_dir(&path).map_err(at(&path))?,
                Kind::Link { target } => symlink(target, &path).map_err(at(&path))?,
                Kind::File { size: 0, .. } => drop(open(top, entry)?),
                Kind::File { pieces, .. } => {
                    for (&piece, offset) in pieces.iter().zip((0..).step_by(PIECE_BYTES)) {
                        by_pack.entry(shelf.pack_of(piece)?).or_default().push((piece, entry, offset));
                    }
                }
            }
        }
        by_pack.par_iter().try_for_each(|(&pack, writes)| {
            let (header, content) = shelf.unpack(pack)?;
            let ranges: HashMap<_, _> = header.into_iter().collect();
            writes.iter().try_for_each(|(piece, entry, offset)| {
                open(top, entry)?.write_all_at(&content[ranges[piece].clone()], *offset).map_err(at(top))
            })
        })
    }
}

fn open(top: &Path, entry: &Entry) -> Result<File, BundleError> {
    let mode = if matches!(entry.kind, Kind::File { executable: true, .. }) { 0o755 } else { 0o644 };
    let path = top.join(&entry.path);
    File::options().write(true).create(true).truncate(false).mode(mode).open(&path).map_err(at(&path))
}
