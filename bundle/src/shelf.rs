//! A directory of packs: the coordinator's store of bundles, and a worker's cache of them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use jtfarm_model::Digest;
use rayon::prelude::*;

use crate::manifest::{self, Entry};
use crate::write_whole;
use crate::{BundleError, at, pack};

/// A pack that a thousand workers fetch at once is hashed for the first of them only.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub struct Shelf {
    directory: PathBuf,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    /// The pack of each piece.
    pieces: HashMap<Digest, Digest>,
    last_used: HashMap<Digest, SystemTime>,
    /// When each pack was last found to match its name, which is its hash.
    checked: HashMap<Digest, Instant>,
}

impl Shelf {
    pub fn open(directory: &Path) -> Result<Self, BundleError> {
        fs::create_dir_all(directory).map_err(at(directory))?;
        let mut index = Index::default();
        for entry in directory.read_dir().map_err(at(directory))? {
            let path = entry.map_err(at(directory))?.path();
            let mut start = Vec::new();
            File::open(&path)
                .and_then(|file| file.take(pack::MAX_HEADER_BYTES as u64).read_to_end(&mut start))
                .map_err(at(&path))?;
            let Some(name) = path.file_name().and_then(|name| name.to_str()?.parse().ok()) else {
                fs::remove_file(&path).map_err(at(&path))?;
                continue;
            };
            // A pack whose header is damaged has no pieces, and stays until it is checked, replaced or swept.
            let header = pack::read_header(&start).map(|(header, _)| header).unwrap_or_default();
            index.pieces.extend(header.into_iter().map(|(piece, _)| (piece, name)));
            index.last_used.insert(name, path.metadata().and_then(|it| it.modified()).map_err(at(&path))?);
        }
        Ok(Self { directory: directory.to_owned(), index: Mutex::new(index) })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().expect("no holder of the index panics")
    }

    /// The pieces of a damaged pack are missing too. The others count as just used, so that they are
    /// still there when their campaign comes.
    pub fn missing(&self, pieces: impl IntoIterator<Item = Digest>) -> Vec<Digest> {
        let pieces = Vec::from_iter(pieces);
        let packs: HashSet<Digest> = pieces.iter().filter_map(|&piece| self.pack_of(piece).ok()).collect();
        packs.into_par_iter().for_each(|pack| drop(self.check(pack)));
        let Index { pieces: held, last_used, .. } = &mut *self.index();
        let now = SystemTime::now();
        pieces
            .into_iter()
            .filter(|piece| held.get(piece).map(|&pack| last_used.insert(pack, now)).is_none())
            .collect()
    }

    /// Checks a pack and keeps it.
    pub fn add(&self, bytes: &[u8]) -> Result<(), BundleError> {
        let (header, _) = pack::unpack(bytes)?;
        let name = Digest::of(bytes);
        write_whole(&self.path(name), bytes).map_err(at(&self.directory))?;
        let mut index = self.index();
        index.pieces.extend(header.into_iter().map(|(piece, _)| (piece, name)));
        index.last_used.insert(name, SystemTime::now());
        Ok(())
    }

    /// Makes the packs of these pieces survive a power cut.
    pub fn sync(&self, pieces: &[Digest]) -> Result<(), BundleError> {
        let packs = self.packs_of(pieces)?.into_iter().map(|pack| self.path(pack));
        packs
            .chain([self.directory.clone()])
            .try_for_each(|path| File::open(&path).and_then(|file| file.sync_all()).map_err(at(&path)))
    }

    pub fn packs_of(&self, pieces: &[Digest]) -> Result<Vec<Digest>, BundleError> {
        let mut seen = HashSet::new();
        let mut packs = pieces.iter().map(|&piece| self.pack_of(piece)).collect::<Result<Vec<_>, _>>()?;
        packs.retain(|&pack| seen.insert(pack));
        Ok(packs)
    }

    pub(crate) fn pack_of(&self, piece: Digest) -> Result<Digest, BundleError> {
        self.index().pieces.get(&piece).copied().ok_or(BundleError::Missing(piece))
    }

    pub fn packs(&self) -> Vec<Digest> {
        self.index().last_used.keys().copied().collect()
    }

    /// The disk that all packs take.
    pub fn bytes(&self) -> u64 {
        let entries = self.directory.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(entry.metadata().ok()?.len())).sum()
    }

    /// Hashes a pack. A damaged one is thrown away, so that its pieces are asked for again.
    pub fn check(&self, pack: Digest) -> Result<File, BundleError> {
        let path = self.path(pack);
        match File::open(&path) {
            Ok(mut file) if Digest::of_reader(&file).is_ok_and(|found| found == pack) => {
                self.index().checked.insert(pack, Instant::now());
                return file.rewind().map(|()| file).map_err(at(&path));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(&path)(error)),
            _ => {}
        }
        // The index forgets it even if its file cannot be removed.
        let _ = self.remove(&HashSet::from([pack]));
        let damaged = BundleError::DamagedPack(path);
        tracing::warn!("{damaged}");
        Err(damaged)
    }

    /// A pack's file, which has been checked lately.
    pub fn open_pack(&self, pack: Digest) -> Result<File, BundleError> {
        let is_checked = self.index().checked.get(&pack).is_some_and(|at| at.elapsed() < CHECK_INTERVAL);
        let path = self.path(pack);
        if is_checked { File::open(&path).map_err(at(&path)) } else { self.check(pack) }
    }

    /// A pack's bytes, which have just been checked.
    pub fn read_pack(&self, pack: Digest) -> Result<Vec<u8>, BundleError> {
        let mut bytes = Vec::new();
        self.check(pack)?.read_to_end(&mut bytes).map_err(at(&self.path(pack)))?;
        Ok(bytes)
    }

    pub(crate) fn unpack(&self, name: Digest) -> Result<(pack::Header, Vec<u8>), BundleError> {
        pack::unpack(&self.read_pack(name)?)
    }

    fn read_pieces(&self, pieces: &[Digest]) -> Result<Vec<Vec<u8>>, BundleError> {
        let wanted: HashSet<&Digest> = pieces.iter().collect();
        let mut found = HashMap::new();
        for pack in self.packs_of(pieces)? {
            let (header, content) = self.unpack(pack)?;
            let held = header.into_iter().filter(|(piece, _)| wanted.contains(piece));
            found.extend(held.map(|(piece, range)| (piece, content[range].to_vec())));
        }
        pieces
            .iter()
            .map(|piece| found.remove(piece).ok_or(BundleError::Damaged("its manifest repeats itself")))
            .collect()
    }

    /// The pieces of a bundle, as far as they can be known from those that are here.
    pub fn pieces_of(&self, bundle: Digest) -> Result<Vec<Digest>, BundleError> {
        let mut pieces = vec![bundle];
        if self.pack_of(bundle).is_ok() {
            pieces.extend(self.manifest_pieces(bundle)?);
            if self.packs_of(&pieces).is_ok() {
                pieces.extend(manifest::file_pieces(&self.manifest(bundle)?));
            }
        }
        Ok(pieces)
    }

    fn manifest_pieces(&self, bundle: Digest) -> Result<Vec<Digest>, BundleError> {
        manifest::decode(&self.read_pieces(&[bundle])?[0])
    }

    pub(crate) fn manifest(&self, bundle: Digest) -> Result<Vec<Entry>, BundleError> {
        let mut entries = Vec::new();
        for piece in self.read_pieces(&self.manifest_pieces(bundle)?)? {
            entries.extend(manifest::decode::<Entry>(&piece)?);
        }
        manifest::validate(&entries).map(|()| entries)
    }

    /// Removes the packs that none of these bundles needs and that have not been used for `grace`.
    pub fn sweep(
        &self,
        needed: impl IntoIterator<Item = Digest>,
        grace: Duration,
    ) -> Result<(), BundleError> {
        let mut kept = HashSet::new();
        for bundle in needed {
            kept.extend(self.pieces_of(bundle)?.into_iter().filter_map(|piece| self.pack_of(piece).ok()));
        }
        let is_old = |used: &SystemTime| used.elapsed().is_ok_and(|age| age >= grace);
        let unused = self
            .index()
            .last_used
            .iter()
            .filter(|(pack, used)| !kept.contains(pack) && is_old(used))
            .map(|(&pack, _)| pack)
            .collect();
        self.remove(&unused)
    }

    fn remove(&self, packs: &HashSet<Digest>) -> Result<(), BundleError> {
        let mut index = self.index();
        index.pieces.retain(|_, pack| !packs.contains(pack));
        index.last_used.retain(|pack, _| !packs.contains(pack));
        index.checked.retain(|pack, _| !packs.contains(pack));
        packs.iter().try_for_each(|&pack| fs::remove_file(self.path(pack)).map_err(at(&self.directory)))
    }

    fn path(&self, pack: Digest) -> PathBuf {
        self.directory.join(pack.to_string())
    }
}
