//! One sled database of compressed files, each a row of slices.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jtfarm_model::Digest;
use sled::IVec;

use crate::database::Part;
use crate::sled_files::{SLICE_BYTES, SledFiles, catch_damage};
use crate::{Result, StoreError};

const CACHE_BYTES: u64 = 4 << 20;
/// A recording up to this size is compressed against another of its cell, in memory.
pub const DELTA_BYTES: u64 = 8 << 20;
/// A decoded delta that is larger waits for its reader in a temporary file.
const DELTA_MEMORY_BYTES: usize = 256 << 10;
const LEVEL: i32 = 3;
const DELTA_LEVEL: i32 = 12;

pub struct Volume {
    sled: SledFiles,
    path: PathBuf,
}

/// The content of a stored file. It holds no lock between reads, and at most zstd's window of 2 MiB.
/// A read of a damaged file fails with [`io::ErrorKind::InvalidData`].
pub struct ArtifactReader {
    content: Box<dyn Read + Send>,
    volume: PathBuf,
}

impl Read for ArtifactReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let damaged =
            |why| io::Error::new(io::ErrorKind::InvalidData, format!("{}: {why}", self.volume.display()));
        self.content.read(into).map_err(damaged)
    }
}

impl Volume {
    pub fn open(path: PathBuf) -> Result<Self> {
        let sled =
            catch_damage(|| SledFiles::open(&path, CACHE_BYTES)).map_err(|error| error.in_file(&path))?;
        Ok(Self { sled, path })
    }

    pub fn bytes(&self) -> Result<u64> {
        Ok(self.path.join("db").metadata()?.len())
    }

    /// `base` is the file that it was compressed against. A large delta is decoded into `scratch`.
    pub fn reader(
        self: &Arc<Self>,
        digest: Digest,
        base: Option<Digest>,
        scratch: &Path,
    ) -> Result<ArtifactReader> {
        let (slices, volume) = (BufReader::new(Slices::new(self.clone(), digest)), self.path.clone());
        let Some(base) = base else {
            let content = Box::new(zstd::Decoder::with_buffer(slices)?.single_frame());
            return Ok(ArtifactReader { content, volume });
        };
        // Decoding a delta takes its whole base in memory, which a slow reader must not hold on to.
        let (prefix, mut bytes) = (self.content(base)?, Vec::new());
        let decoded = zstd::Decoder::with_ref_prefix(slices, &prefix)?.single_frame().read_to_end(&mut bytes);
        decoded.map_err(|why| StoreError::unreadable(why).in_file(&volume))?;
        let mut file = tempfile::spooled_tempfile_in(DELTA_MEMORY_BYTES, scratch);
        file.write_all(&bytes).and_then(|()| file.rewind())?;
        Ok(ArtifactReader { content: Box::new(file), volume })
    }

    /// The whole of a file that is no delta.
    pub fn content(self: &Arc<Self>, digest: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader(digest, None, &self.path)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Compresses a file into the volume, against `base` if there is one, and syncs it.
    pub fn add(self: &Arc<Self>, file: &Path, digest: Digest, base: Option<&[u8]>) -> Result<()> {
        let slices = Slices::new(self.clone(), digest);
        let mut encoder = match base {
            Some(base) => {
                let mut encoder = zstd::Encoder::with_ref_prefix(slices, DELTA_LEVEL, base)?;
                encoder.window_log(DELTA_BYTES.ilog2() + 1)?;
                encoder.long_distance_matching(true)?;
                encoder
            }
            None => zstd::Encoder::new(slices, LEVEL)?,
        };
        encoder.include_checksum(true)?;
        encoder.set_pledged_src_size(Some(file.metadata()?.len()))?;
        io::copy(&mut File::open(file)?, &mut encoder)?;
        encoder.finish()?.write_slice()?;
        self.sled.sync()
    }

    /// A file's slices with their keys, for a backup.
    pub fn slices(&self, digest: Digest) -> impl Iterator<Item = Result<(Vec<u8>, IVec)>> {
        let slice = move |number| {
            let key = slice_key(digest, number);
            Ok(self.get(&key)?.map(|slice| (key, slice)))
        };
        (1..).map(slice).map_while(Result::transpose)
    }

    /// Adds slices from a backup, and syncs them.
    pub fn add_slices(&self, part: &Part) -> Result<()> {
        for row in &part.rows {
            self.sled.db.insert(&row.key, &row.value[..])?;
        }
        self.sled.sync()
    }

    fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        catch_damage(|| Ok(self.sled.db.get(key)?))
    }
}

/// Slices are numbered from 1.
fn slice_key(digest: Digest, number: u32) -> Vec<u8> {
    [&digest.0.as_bytes()[..], &number.to_be_bytes()].concat()
}

/// Reads or writes one file's slices in order.
struct Slices {
    volume: Arc<Volume>,
    digest: Digest,
    done: u32,
    buffer: VecDeque<u8>,
}

impl Slices {
    fn new(volume: Arc<Volume>, digest: Digest) -> Self {
        Self { volume, digest, done: 0, buffer: VecDeque::new() }
    }

    fn next_key(&mut self) -> Vec<u8> {
        self.done += 1;
        slice_key(self.digest, self.done)
    }

    fn write_slice(&mut self) -> Result<()> {
        let key = self.next_key();
        catch_damage(|| Ok(self.volume.sled.db.insert(key, &*self.buffer.make_contiguous())?))?;
        self.buffer.clear();
        Ok(())
    }
}

impl Write for Slices {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == SLICE_BYTES {
            self.write_slice()?;
        }
        let taken = bytes.len().min(SLICE_BYTES - self.buffer.len());
        self.buffer.write(&bytes[..taken])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Slices {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            let key = self.next_key();
            self.buffer.extend(self.volume.get(&key)?.as_deref().unwrap_or_default());
        }
        self.buffer.read(into)
    }
}
