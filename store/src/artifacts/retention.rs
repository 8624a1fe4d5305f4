//! Which volumes of artifacts are kept, and which are dropped.

use std::time::Duration;

use super::{StoredVolume, VolumeId};

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// The disk that all volumes and uploads may take. Pinned artifacts are kept beyond it, except core files.
    pub quota_bytes: u64,
    /// How long artifacts that are not pinned are kept.
    pub max_age: Duration,
    /// The artifacts of this many runs of each signature in a campaign are pinned.
    pub examples: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { quota_bytes: 50 << 30, max_age: Duration::from_secs(30 * 24 * 3600), examples: 10 }
    }
}

impl Retention {
    /// Of the volumes that are not pinned, those that are too old, and then the oldest until `used_bytes`
    /// is within the quota. Each is given back with the reason for which it is dropped.
    pub(super) fn drop_from(
        &self,
        mut volumes: Vec<(VolumeId, StoredVolume)>,
        mut used_bytes: u64,
    ) -> Vec<(VolumeId, StoredVolume)> {
        volumes.sort_by_key(|(_, volume)| volume.written);
        let mut dropped = Vec::new();
        for (id, volume) in volumes.into_iter().filter(|(_, volume)| !volume.pinned) {
            let why = if volume.written.elapsed().is_ok_and(|age| age >= self.max_age) {
                "dropped for its age"
            } else if used_bytes > self.quota_bytes {
                "dropped to stay within the artifact quota"
            } else {
                continue;
            };
            used_bytes = used_bytes.saturating_sub(volume.bytes);
            dropped.push((id, StoredVolume { dropped: Some(why.to_owned()), ..volume }));
        }
        dropped
    }
}
