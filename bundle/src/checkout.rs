//! Bundles laid out as directories, exactly as they were submitted and within the room that there is.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jtfarm_model::Digest;
use serde::{Deserialize, Serialize};

use crate::repair::{ChangeTime, Repair, change_time};
use crate::watch::Watches;
use crate::{BundleError, Shelf, at, disk_usage, free_bytes, remove_tree, write_whole};

pub struct Checkouts {
    pub shelf: Shelf,
    root: PathBuf,
    limit_bytes: u64,
    /// This much of the disk is left free.
    floor_bytes: u64,
    watches: Watches,
    boot: String,
}

/// What is kept about a laid-out bundle. The file's own time says when the bundle was last used.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    bytes: u64,
    /// Every file was right at this time, so one that has not changed since is still right.
    checked: ChangeTime,
    /// Files are not synced, so after a reboot they may hold anything.
    boot: String,
    generation: ChangeTime,
}

impl Checkouts {
    pub fn open(root: &Path, limit_bytes: u64, floor_bytes: u64) -> Result<Self, BundleError> {
        let boot = Path::new("/proc/sys/kernel/random/boot_id");
        Ok(Self {
            shelf: Shelf::open(&root.join("packs"))?,
            root: root.to_owned(),
            limit_bytes,
            floor_bytes,
            watches: Watches::default(),
            boot: fs::read_to_string(boot).map_err(at(boot))?,
        })
    }

    /// Where the bundle is, or will be.
    pub fn path(&self, bundle: Digest) -> PathBuf {
        self.root.join("trees").join(bundle.to_string())
    }

    fn record_file(&self, bundle: Digest) -> PathBuf {
        self.root.join("used").join(bundle.to_string())
    }

    fn record(&self, bundle: Digest) -> Record {
        let bytes = fs::read(self.record_file(bundle)).unwrap_or_default();
        postcard::from_bytes(&bytes).unwrap_or_default()
    }

    fn save(&self, bundle: Digest, record: &Record) -> Result<(), BundleError> {
        let file = self.record_file(bundle);
        write_whole(&file, &postcard::to_stdvec(record).expect("a record can be encoded")).map_err(at(&file))
    }

    /// Differs once a source file has been restored, since what was compiled meanwhile may be wrong.
    pub fn generation(&self, bundle: Digest) -> String {
        format!("{bundle} {:?}", self.record(bundle).generation)
    }

    /// Whether something is known to have written to the bundle since it was provided. This is quick.
    pub fn has_changed(&self, bundle: Digest) -> bool {
        self.watches.has_changed(bundle)
    }

    /// Lays the bundle out or restores it, or else gives the pieces that must first be added to the shelf.
    /// No test may be using a bundle that has changed. Those in `keep` are not evicted.
    pub fn provide(&self, bundle: Digest, keep: &HashSet<Digest>) -> Result<Vec<Digest>, BundleError> {
        if !self.watches.is_known_intact(bundle) {
            let missing = self.restore(bundle, keep)?;
            if !missing.is_empty() {
                return Ok(missing);
            }
        }
        let record = self.record_file(bundle);
        File::open(&record).and_then(|file| file.set_modified(SystemTime::now())).map_err(at(&record))?;
        Ok(Vec::new())
    }

    fn restore(&self, bundle: Digest, keep: &HashSet<Digest>) -> Result<Vec<Digest>, BundleError> {
        // Two `repro` commands may share a directory.
        let lock = File::create(self.root.join("lock")).map_err(at(&self.root))?;
        lock.lock().map_err(at(&self.root))?;
        let entries = match self.shelf.manifest(bundle) {
            Err(BundleError::Missing(_) | BundleError::DamagedPack(_)) => {
                return Ok(self.shelf.missing(self.shelf.pieces_of(bundle)?));
            }
            entries => entries?,
        };
        let (path, mut record) = (self.path(bundle), self.record(bundle));
        let repair = Repair::survey(&path, &entries, (record.boot == self.boot).then_some(record.checked));
        if !repair.is_empty() {
            let missing = self.shelf.missing(repair.pieces());
            let packed = if missing.is_empty() { 0 } else { repair.bytes() };
            let keep = keep.iter().copied().chain([bundle]).collect();
            self.make_room(repair.bytes() + packed, &keep)?;
            let free = self.room()?;
            if free < repair.bytes() {
                return Err(BundleError::NoRoom { needed: repair.bytes(), free });
            }
            if !missing.is_empty() {
                return Ok(missing);
            }
            // If this stops halfway, nothing in the tree is trusted, and it can still be evicted.
            self.save(bundle, &Record::default())?;
            repair.apply(&self.shelf)?;
            self.save(bundle, &Record::default())?;
            let file = self.record_file(bundle);
            record.checked = change_time(&file.metadata().map_err(at(&file))?);
            if repair.touches_sources() || record.generation == ChangeTime::default() {
                record.generation = record.checked;
            }
            self.save(bundle, &Record { bytes: disk_usage(&path), boot: self.boot.clone(), ..record })?;
        }
        self.watches.watch(bundle, &path, &entries);
        Ok(Vec::new())
    }

    /// How much more can be written before the disk is low.
    pub fn room(&self) -> Result<u64, BundleError> {
        Ok(free_bytes(&self.root).map_err(at(&self.root))?.saturating_sub(self.floor_bytes))
    }

    /// Evicts bundles other than `keep` first, if the pack would not fit.
    pub fn add_pack(&self, pack: &[u8], keep: &HashSet<Digest>) -> Result<(), BundleError> {
        let needed = pack.len() as u64;
        if self.room()? < needed {
            self.make_room(needed, keep)?;
        }
        match self.room()? {
            free if free < needed => Err(BundleError::NoRoom { needed, free }),
            _ => self.shelf.add(pack),
        }
    }

    /// The disk that these bundles' directories take.
    pub fn bytes_of<'a>(&self, bundles: impl Iterator<Item = &'a Digest>) -> u64 {
        bundles.map(|&bundle| self.record(bundle).bytes).sum()
    }

    /// Evicts until `bytes` more would fit, as far as that can be done.
    pub fn make_room(&self, bytes: u64, keep: &HashSet<Digest>) -> Result<(), BundleError> {
        self.evict(keep, |_| Ok(self.room()? > bytes))
    }

    /// Evicts until the rest are within the size limit.
    pub fn trim(&self, keep: &HashSet<Digest>) -> Result<(), BundleError> {
        let packs = || disk_usage(&self.root.join("packs"));
        self.evict(keep, |left| Ok(packs() + self.bytes_of(left.iter()) <= self.limit_bytes))
    }

    /// Removes the bundles that were used longest ago, until `is_enough` accepts those that are left. Packs that
    /// no bundle needs, such as those of an unfinished fetch, go first.
    fn evict(
        &self,
        keep: &HashSet<Digest>,
        is_enough: impl Fn(&HashSet<Digest>) -> Result<bool, BundleError>,
    ) -> Result<(), BundleError> {
        let read = |entry: fs::DirEntry| {
            Some((entry.metadata().ok()?.modified().ok()?, entry.file_name().to_str()?.parse().ok()?))
        };
        let records = self.root.join("used").read_dir().into_iter().flatten().flatten();
        let mut bundles: Vec<(SystemTime, Digest)> = records.filter_map(read).collect();
        bundles.sort_by_key(|&(used, _)| used);
        let mut left: HashSet<Digest> =
            bundles.iter().map(|&(_, bundle)| bundle).chain(keep.clone()).collect();
        let mut unused =
            bundles.into_iter().map(|(_, bundle)| bundle).filter(|bundle| !keep.contains(bundle));
        while !is_enough(&left)? {
            self.shelf.sweep(left.iter().copied(), Duration::ZERO)?;
            let Some(bundle) = unused.next().filter(|_| !is_enough(&left).unwrap_or(true)) else { break };
            self.watches.forget(bundle);
            remove_tree(&self.path(bundle));
            fs::remove_file(self.record_file(bundle)).map_err(at(&self.root))?;
            left.remove(&bundle);
        }
        Ok(())
    }
}
