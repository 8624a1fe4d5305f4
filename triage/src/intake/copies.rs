//! Notices files that have been read before, as when an archive lies beside what was unpacked from it.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use super::Input;

/// For the hash of each file's name and text, the archive that had it first.
#[derive(Default)]
pub struct Copies(HashMap<blake3::Hash, Option<Rc<Path>>>);

impl Copies {
    /// Files in one place are never copies of each other, so an archive gives what its unpacked files give.
    pub fn is_copy(&mut self, input: &Input, text: &str) -> bool {
        let mut hasher = blake3::Hasher::new();
        hasher.update(input.name().as_bytes()).update(b"/").update(text.as_bytes());
        *self.0.entry(hasher.finalize()).or_insert_with(|| input.archive.clone()) != input.archive
    }
}
