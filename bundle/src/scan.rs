//! Makes a bundle of files on this machine.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jtfarm_model::Digest;
use rayon::prelude::*;

use crate::manifest::{self, Entry, Kind, PIECE_BYTES};
use crate::stamp::{Identity, identity, is_clutter_name};
use crate::{BundleError, at};

pub struct Scanned {
    pub digest: Digest,
    /// Those of its files, then those of its manifest.
    pub pieces: Vec<Piece>,
}

pub struct Piece {
    pub digest: Digest,
    pub length: usize,
    source: Source,
}

enum Source {
    File { path: PathBuf, offset: u64 },
    Manifest(Vec<u8>),
}

impl Piece {
    /// `None` for a piece of the manifest.
    pub fn file(&self) -> Option<&Path> {
        match &self.source {
            Source::File { path, .. } => Some(path),
            Source::Manifest(_) => None,
        }
    }

    pub(crate) fn append_to(&self, content: &mut Vec<u8>) -> Result<(), BundleError> {
        let start = content.len();
        match &self.source {
            Source::Manifest(bytes) => content.extend(bytes),
            Source::File { path, offset } => {
                content.resize(start + self.length, 0);
                File::open(path)
                    .and_then(|file| file.read_exact_at(&mut content[start..], *offset))
                    .map_err(at(path))?;
                if Digest::of(&content[start..]) != self.digest {
                    return Err(BundleError::Changed(path.clone()));
                }
            }
        }
        Ok(())
    }
}

/// The hashes of an earlier scan, for the files that have not changed since.
type Remembered = HashMap<String, (Identity, Vec<Digest>)>;

/// Bundles `parts`, which are `top` itself or lie under it, at their places relative to `top`.
///
/// A link that stays within its part stays a link, one that leaves it is replaced by what it leads
/// to, and one that leads nowhere is left out. Hashes are remembered in the file `memory`.
pub fn scan(top: &Path, parts: &BTreeSet<PathBuf>, memory: &Path) -> Result<Scanned, BundleError> {
    let mut walk = Walk { found: Vec::new(), open: Vec::new() };
    let mut made = BTreeSet::new();
    for part in parts.iter().filter(|part| !part.ancestors().skip(1).any(|outer| parts.contains(outer))) {
        let name = part
            .strip_prefix(top)
            .ok()
            .and_then(Path::to_str)
            .ok_or_else(|| BundleError::Name(part.clone()))?;
        for (end, _) in name.match_indices('/').filter(|&(end, _)| made.insert(&name[..end])) {
            walk.found.push(Found::Other(Entry { path: name[..end].to_owned(), kind: Kind::Directory }));
        }
        walk.visit(part, name, &part.metadata().map_err(at(part))?, "")?;
    }

    let remembered: Remembered =
        fs::read(memory).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default();
    let entries: Vec<Entry> =
        walk.found.par_iter().map(|found| found.entry(&remembered)).collect::<Result<_, _>>()?;
    manifest::validate(&entries)?;

    let (mut pieces, mut to_remember) = (Vec::new(), Remembered::new());
    for (found, entry) in walk.found.iter().zip(&entries) {
        let (Found::File { source, metadata, .. }, Kind::File { size, pieces: digests, .. }) =
            (found, &entry.kind)
        else {
            continue;
        };
        to_remember.insert(entry.path.clone(), (identity(metadata), digests.clone()));
        pieces.extend(digests.iter().zip((0..).step_by(PIECE_BYTES)).map(|(&digest, offset)| Piece {
            digest,
            length: (size - offset).min(PIECE_BYTES as u64) as usize,
            source: Source::File { path: source.clone(), offset },
        }));
    }
    if to_remember != remembered {
        let bytes = postcard::to_stdvec(&to_remember).expect("hashes can be encoded");
        crate::write_whole(memory, &bytes).map_err(at(memory))?;
    }
    let encoded = manifest::encode(&entries).into_iter();
    pieces.extend(encoded.map(|bytes| Piece {
        digest: Digest::of(&bytes),
        length: bytes.len(),
        source: Source::Manifest(bytes),
    }));
    Ok(Scanned { digest: pieces.last().expect("a manifest has a root").digest, pieces })
}

enum Found {
    File { path: String, source: PathBuf, metadata: Metadata },
    Other(Entry),
}

impl Found {
    fn entry(&self, remembered: &Remembered) -> Result<Entry, BundleError> {
        let (path, source, metadata) = match self {
            Self::File { path, source, metadata } => (path, source, metadata),
            Self::Other(entry) => return Ok(entry.clone()),
        };
        let pieces = match remembered.get(path).filter(|(known, _)| *known == identity(metadata)) {
            Some((_, pieces)) => pieces.clone(),
            None => hash_pieces(source, metadata.len()).map_err(at(source))?,
        };
        let executable = metadata.permissions().mode() & 0o111 != 0;
        Ok(Entry { path: path.clone(), kind: Kind::File { executable, size: metadata.len(), pieces } })
    }
}

fn hash_pieces(path: &Path, size: u64) -> std::io::Result<Vec<Digest>> {
    let mut file = File::open(path)?;
    let mut buffer = Vec::new();
    let piece = |offset: u64| {
        buffer.resize((size - offset).min(PIECE_BYTES as u64) as usize, 0);
        file.read_exact(&mut buffer).map(|()| Digest::of(&buffer))
    };
    (0..size).step_by(PIECE_BYTES).map(piece).collect()
}

struct Walk {
    found: Vec<Found>,
    /// The inodes of the directories being walked, so that a link back to one is not followed.
    open: Vec<(u64, u64)>,
}

impl Walk {
    /// `within` is the entry's path from the top of its part, or of the link that led here.
    fn visit(
        &mut self,
        source: &Path,
        path: &str,
        metadata: &Metadata,
        within: &str,
    ) -> Result<(), BundleError> {
        use std::os::unix::fs::MetadataExt;
        if self.found.len() > manifest::MAX_ENTRIES {
            return Err(BundleError::TooLarge);
        }
        if metadata.is_symlink() {
            let Ok(followed) = source.metadata() else { return Ok(()) };
            let target = source.read_link().map_err(at(source))?;
            match target.to_str().filter(|target| manifest::link_stays_inside(within, target)) {
                Some(target) => self.found.push(Found::Other(Entry {
                    path: path.to_owned(),
                    kind: Kind::Link { target: target.to_owned() },
                })),
                None => self.visit(source, path, &followed, "")?,
            }
        } else if metadata.is_file() {
            self.found.push(Found::File {
                path: path.to_owned(),
                source: source.to_owned(),
                metadata: metadata.clone(),
            });
        } else if metadata.is_dir() && !self.open.contains(&(metadata.dev(), metadata.ino())) {
            self.found.extend(
                (!path.is_empty())
                    .then(|| Found::Other(Entry { path: path.to_owned(), kind: Kind::Directory })),
            );
            self.open.push((metadata.dev(), metadata.ino()));
            let mut children: Vec<_> = source.read_dir().and_then(Iterator::collect).map_err(at(source))?;
            children.sort_by_cached_key(fs::DirEntry::file_name);
            for child in children {
                let name = child.file_name().into_string().map_err(|_| BundleError::Name(child.path()))?;
                let join =
                    |parent: &str| if parent.is_empty() { name.clone() } else { format!("{parent}/{name}") };
                if !is_clutter_name(&name) {
                    self.visit(
                        &child.path(),
                        &join(path),
                        &child.metadata().map_err(at(&child.path()))?,
                        &join(within),
                    )?;
                }
            }
            self.open.pop();
        }
        Ok(())
    }
}
