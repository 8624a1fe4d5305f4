//! The compiled classes that workers leave for each other. Any of them can be lost without harm.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use jtfarm_bundle::sealed::{Sealed, SealedFiles, entries, evict};
use jtfarm_model::Digest;

/// For one test. Few come near a hundredth of it.
pub const MAX_ENTRY_BYTES: usize = 16 << 20;
pub const MAX_TOTAL_BYTES: u64 = 4 << 30;
/// The least disk that a file takes.
const BLOCK_BYTES: u64 = 4096;

pub struct SharedClasses {
    files: SealedFiles,
    limit_bytes: u64,
    /// What may still be added before the directory must be measured again.
    room: AtomicU64,
}

impl SharedClasses {
    pub fn new(directory: PathBuf, limit_bytes: u64) -> Self {
        Self { files: SealedFiles { directory }, limit_bytes, room: AtomicU64::new(0) }
    }

    pub fn get(&self, key: Digest) -> Option<Sealed> {
        self.files.get(key)
    }

    /// The first classes under a key stay, so that all workers have the same.
    pub fn put(&self, key: Digest, sealed: &Sealed) -> io::Result<()> {
        if self.get(key).is_some() {
            return Ok(());
        }
        self.files.put(sealed)?;
        let bytes = (sealed.size() as u64).next_multiple_of(BLOCK_BYTES);
        if self
            .room
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(bytes))
            .is_err()
        {
            let room = self.limit_bytes / 16;
            self.room.store(room, Ordering::Relaxed);
            evict(entries(&self.files.directory), self.limit_bytes - room);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_directory_stays_within_its_limit_and_the_first_classes_of_a_key_stay() {
        let directory = tempfile::tempdir().unwrap();
        let classes = SharedClasses::new(directory.path().to_owned(), 64 * BLOCK_BYTES);
        for number in 0..200_u8 {
            let key = Digest::of(&[number]);
            classes.put(key, &Sealed::new(key, b"first")).unwrap();
            assert!(entries(directory.path()).len() <= 64);
        }
        let key = entries(directory.path())[0].file_name().unwrap().to_str().unwrap().parse().unwrap();
        classes.put(key, &Sealed::new(key, b"second")).unwrap();
        assert_eq!(classes.get(key).unwrap().content().unwrap(), b"first");
    }
}
