//! Bundles laid out as directories, within a size limit.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jtfarm_model::Digest;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::manifest::{Entry, Kind, PIECE_BYTES};
use crate::{BundleError, Shelf, at};

pub struct Checkouts {
    pub shelf: Shelf,
    root: PathBuf,
    limit_bytes: u64,
}

impl Checkouts {
    pub fn open(root: &Path, limit_bytes: u64) -> Result<Self, BundleError> {
        let checkouts = Self { shelf: Shelf::open(&root.join("packs"))?, root: root.to_owned(), limit_bytes };
        let _ = fs::remove_dir_all(checkouts.root.join("partial"));
        for directory in ["trees", "used", "partial"] {
            fs::create_dir_all(root.join(directory)).map_err(at(root))?;
        }
        Ok(checkouts)
    }

    /// Where the bundle is, or will be.
    pub fn path(&self, bundle: Digest) -> PathBuf {
        self.root.join("trees").join(bundle.to_string())
    }

    fn use_record(&self, bundle: Digest) -> PathBuf {
        self.root.join("used").join(bundle.to_string())
    }

    /// Lays the bundle out, or else gives the pieces that must first be added to the shelf.
    pub fn provide(&self, bundle: Digest) -> Result<Vec<Digest>, BundleError> {
        let (path, record) = (self.path(bundle), self.use_record(bundle));
        if !path.exists() {
            let missing = self.shelf.missing(self.shelf.pieces_of(bundle)?);
            if !missing.is_empty() {
                return Ok(missing);
            }
            let partial = tempfile::tempdir_in(self.root.join("partial")).map_err(at(&self.root))?;
            self.write(&self.shelf.manifest(bundle)?, partial.path())?;
            fs::write(&record, disk_usage(partial.path()).to_string()).map_err(at(&record))?;
            fs::rename(partial.path(), &path).map_err(at(&path))?;
        }
        File::open(&record).and_then(|file| file.set_modified(SystemTime::now())).map_err(at(&record))?;
        Ok(Vec::new())
    }

    fn write(&self, entries: &[Entry], top: &Path) -> Result<(), BundleError> {
        let mut by_pack: HashMap<Digest, Vec<(Digest, &Entry, u64)>> = HashMap::new();
        for entry in entries {
            let path = top.join(&entry.path);
            match &entry.kind {
                Kind::Directory => fs::create_dir(&path).map_err(at(&path))?,
                Kind::Link { target } => symlink(target, &path).map_err(at(&path))?,
                Kind::File { size: 0, .. } => drop(open(top, entry)?),
                Kind::File { pieces, .. } => {
                    for (&piece, offset) in pieces.iter().zip((0..).step_by(PIECE_BYTES)) {
                        by_pack.entry(self.shelf.pack_of(piece)?).or_default().push((piece, entry, offset));
                    }
                }
            }
        }
        by_pack.par_iter().try_for_each(|(&pack, writes)| {
            let (header, content) = self.shelf.unpack(pack)?;
            let ranges: HashMap<_, _> = header.into_iter().collect();
            writes.iter().try_for_each(|(piece, entry, offset)| {
                open(top, entry)?.write_all_at(&content[ranges[piece].clone()], *offset).map_err(at(top))
            })
        })
    }

    /// Removes the bundles that were used longest ago until the rest fit, but none that is in use.
    pub fn trim(&self, in_use: &HashSet<Digest>) -> Result<(), BundleError> {
        let records = self.root.join("used").read_dir().map_err(at(&self.root))?.flatten();
        let read = |entry: fs::DirEntry| {
            let bytes: u64 = fs::read_to_string(entry.path()).ok()?.parse().ok()?;
            Some((entry.metadata().ok()?.modified().ok()?, bytes, entry.file_name().to_str()?.parse().ok()?))
        };
        let mut bundles: Vec<(SystemTime, u64, Digest)> = records.filter_map(read).collect();
        bundles.sort_by_key(|&(used, ..)| used);
        let mut total =
            disk_usage(&self.root.join("packs")) + bundles.iter().map(|&(_, bytes, _)| bytes).sum::<u64>();
        let mut kept = in_use.clone();
        let mut removed = false;
        for (_, bytes, bundle) in bundles {
            if total <= self.limit_bytes || in_use.contains(&bundle) {
                kept.insert(bundle);
                continue;
            }
            // It is moved first, so that no half of a bundle is ever taken for the whole.
            let partial = tempfile::tempdir_in(self.root.join("partial")).map_err(at(&self.root))?;
            let _ = fs::rename(self.path(bundle), partial.path());
            fs::remove_file(self.use_record(bundle)).map_err(at(&self.root))?;
            (total, removed) = (total - bytes, true);
        }
        if removed { self.shelf.sweep(kept, Duration::ZERO) } else { Ok(()) }
    }
}

fn open(top: &Path, entry: &Entry) -> Result<File, BundleError> {
    let mode = if matches!(entry.kind, Kind::File { executable: true, .. }) { 0o755 } else { 0o644 };
    let path = top.join(&entry.path);
    File::options().write(true).create(true).truncate(false).mode(mode).open(&path).map_err(at(&path))
}

fn disk_usage(top: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;
    WalkDir::new(top)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|it| it.blocks() * 512)
        .sum()
}
