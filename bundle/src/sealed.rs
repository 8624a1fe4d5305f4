//! Compressed files that are found by a key and carry a checksum: how compiled classes rest and travel.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jtfarm_model::Digest;

use crate::{disk_usage, remove_tree, write_whole};

/// Bounds what a file from anyone can expand to.
const MAX_CONTENT_BYTES: usize = 256 << 20;

/// Content that is known to be whole, and to have been sealed under its key.
pub struct Sealed {
    key: Digest,
    /// The checksum, and then the compressed content.
    bytes: Vec<u8>,
}

impl Sealed {
    pub fn new(key: Digest, content: &[u8]) -> Self {
        let compressed = zstd::bulk::compress(content, 1).expect("memory can be compressed");
        Self { key, bytes: [checksum(key, &compressed).as_bytes(), &compressed[..]].concat() }
    }

    /// `None` if the bytes are damaged, or belong to another key.
    pub fn check(key: Digest, bytes: Vec<u8>) -> Option<Self> {
        let (claimed, compressed) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        (checksum(key, compressed) == *claimed).then_some(Self { key, bytes })
    }

    pub fn content(&self) -> Option<Vec<u8>> {
        let compressed = &self.bytes[blake3::OUT_LEN..];
        let size = usize::try_from(zstd::zstd_safe::get_frame_content_size(compressed).ok()??).ok()?;
        zstd::bulk::decompress(compressed, size.min(MAX_CONTENT_BYTES)).ok()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

fn checksum(key: Digest, compressed: &[u8]) -> blake3::Hash {
    blake3::Hasher::new_keyed(key.0.as_bytes()).update(compressed).finalize()
}

/// A directory of sealed files. Each file's time says when it was last used.
pub struct SealedFiles {
    pub directory: PathBuf,
}

impl SealedFiles {
    fn path(&self, key: Digest) -> PathBuf {
        self.directory.join(key.to_string())
    }

    /// This does not check the file.
    pub fn has(&self, key: Digest) -> bool {
        self.path(key).exists()
    }

    /// A damaged file is removed, so that it is made again.
    pub fn get(&self, key: Digest) -> Option<Sealed> {
        let sealed = Sealed::check(key, fs::read(self.path(key)).ok()?);
        match sealed {
            Some(_) => touch(&self.path(key)),
            None => self.remove(key),
        }
        sealed
    }

    pub fn put(&self, sealed: &Sealed) -> io::Result<()> {
        write_whole(&self.path(sealed.key), &sealed.bytes)
    }

    pub fn remove(&self, key: Digest) {
        remove_tree(&self.path(key));
    }
}

/// Marks a file or directory as just used. If that fails, it is only evicted sooner.
pub fn touch(path: &Path) {
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

/// Of these files and directories, keeps those that were used last, up to `limit_bytes` in all.
pub fn evict(mut entries: Vec<PathBuf>, limit_bytes: u64) {
    entries.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    let mut bytes = 0;
    for path in entries {
        bytes += disk_usage(&path);
        if bytes > limit_bytes {
            remove_tree(&path);
        }
    }
}

/// What is in a directory, if there is one.
pub fn entries(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_byte_and_no_other_key_passes() {
        let (key, other) = (Digest::of(b"key"), Digest::of(b"other"));
        let bytes = Sealed::new(key, b"classes").into_bytes();
        assert_eq!(Sealed::check(key, bytes.clone()).unwrap().content().unwrap(), b"classes");
        assert!(Sealed::check(other, bytes.clone()).is_none());
        for index in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[index] ^= 1;
            assert!(
                Sealed::check(key, damaged).is_none()
                    && Sealed::check(key, bytes[..index].to_vec()).is_none()
            );
        }
    }

    #[test]
    fn what_was_used_last_is_kept_within_the_limit() {
        let directory = tempfile::tempdir().unwrap();
        let paths = ["used again", "old", "new"].map(|name| directory.path().join(name));
        for (age, path) in paths.iter().enumerate() {
            fs::write(path, vec![1; 100_000]).unwrap();
            let time = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(age as u64);
            File::open(path).unwrap().set_modified(time).unwrap();
        }
        touch(&paths[0]);
        evict(entries(directory.path()), 250_000);
        assert_eq!(paths.map(|path| path.exists()), [true, false, true]);
    }
}
