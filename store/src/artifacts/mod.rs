//! Files kept from runs: which are wanted, where each is, and how long it stays.

mod inventory;
mod retention;
mod uploads;
mod volume;
mod volumes;

use std::path::Path;
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};
use std::time::SystemTime;

use itertools::Itertools;
use jtfarm_model::{Artifact, CampaignId, CellId, Digest, Failure};

pub use self::inventory::{DamagedFile, Inventory};
pub use self::retention::Retention;
pub use self::uploads::Upload;
use self::uploads::Uploads;
pub use self::volume::ArtifactReader;
use self::volume::DELTA_BYTES;
pub use self::volumes::{VolumeId, Volumes};
use crate::database::{Database, Writes};
use crate::evidence::SeenSignature;
use crate::tables::{ARTIFACTS, BASES, CAMPAIGNS, VOLUMES};
use crate::{Result, StoreError, lock};

/// A volume that has reached this size gets no more files.
const VOLUME_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub struct StoredArtifact {
    pub size: u64,
    pub pinned: bool,
    /// The cell of a recording.
    pub siblings: Option<CellId>,
    /// `None` until it has arrived, and once it is lost.
    pub place: Option<Place>,
    /// It was found damaged, and has been given up.
    pub lost: bool,
}

impl StoredArtifact {
    pub fn is_awaited(&self) -> bool {
        self.place.is_none() && !self.lost
    }
}

#[derive(Clone, Copy)]
pub struct Place {
    pub volume: u32,
    /// The file in the same volume that it is a delta against.
    pub base: Option<Digest>,
}

pub struct StoredVolume {
    pub pinned: bool,
    pub bytes: u64,
    pub written: SystemTime,
    pub dropped: Option<String>,
    /// Writing to it has shown damage, so it gets no more files.
    pub damaged: bool,
}

pub struct Artifacts {
    database: Arc<Database>,
    volumes: Volumes,
    uploads: Uploads,
    retention: Retention,
    /// Held while a volume is filled, dropped or deleted.
    filing: Mutex<()>,
    /// Held by whatever reads all volumes, so that none goes meanwhile. Taken before `filing`.
    removal: RwLock<()>,
}

impl Artifacts {
    pub fn open(farm: &Path, database: Arc<Database>, retention: Retention) -> Result<Self> {
        let (volumes, uploads) = (Volumes::of_farm(farm), Uploads::open(farm)?);
        // A crash can leave a volume that has no row yet, or one that has been dropped.
        for id in volumes.on_disk()? {
            if database.get(&VOLUMES.at(id))?.is_none_or(|volume| volume.dropped.is_some()) {
                volumes.remove(id)?;
            }
        }
        Ok(Self { database, volumes, uploads, retention, filing: Mutex::new(()), removal: RwLock::new(()) })
    }

    /// Decides which of a failure's files are wanted. Only those can then be uploaded.
    pub fn expect(
        &self,
        failure: &mut Failure,
        signatures: &mut [SeenSignature],
        writes: &mut Writes,
    ) -> Result<()> {
        let is_example = signatures.iter().any(|signature| signature.seen <= self.retention.examples);
        for artifact in &mut failure.evidence.artifacts {
            if let Some(signature) =
                signatures.first_mut().filter(|_| artifact.is_core() && artifact.digest.is_some())
            {
                if signature.has_core {
                    artifact.leave_out("only the first core file of a signature is kept");
                } else if self.used_bytes()? >= self.retention.quota_bytes {
                    artifact.leave_out("the artifact quota is used up");
                }
                signature.has_core |= artifact.digest.is_some();
            }
            let Some(digest) = artifact.digest else { continue };
            let (key, pinned) = (ARTIFACTS.at((failure.campaign, digest)), is_example || artifact.is_core());
            // A file that is here already is asked for again if it must outlast the volume that it is in.
            if writes.get(&self.database, &key)?.is_none_or(|known| known.lost || pinned && !known.pinned) {
                let siblings =
                    (artifact.is_recording() && artifact.size <= DELTA_BYTES).then_some(failure.run.cell);
                writes.put(
                    key,
                    &StoredArtifact { size: artifact.size, pinned, siblings, place: None, lost: false },
                );
            }
        }
        Ok(())
    }

    pub fn awaited(&self, campaign: CampaignId, digest: Digest) -> Result<Option<StoredArtifact>> {
        Ok(self.database.get(&ARTIFACTS.at((campaign, digest)))?.filter(StoredArtifact::is_awaited))
    }

    pub fn receive(&self, campaign: CampaignId, digest: Digest, offset: u64, bytes: &[u8]) -> Result<Upload> {
        if self.awaited(campaign, digest)?.is_none() {
            return Ok(Upload::Done);
        }
        let mut partial = self.uploads.lock(campaign, digest)?;
        if let Some(artifact) = self.awaited(campaign, digest)? {
            match partial.add(offset, bytes, artifact.size, digest)? {
                Upload::Done => self.file(campaign, digest, artifact, &partial.path)?,
                unfinished => return Ok(unfinished),
            }
        }
        partial.remove();
        Ok(Upload::Done)
    }

    fn file(
        &self,
        campaign: CampaignId,
        digest: Digest,
        artifact: StoredArtifact,
        path: &Path,
    ) -> Result<()> {
        let _filing = lock(&self.filing);
        if !self.database.contains(&CAMPAIGNS.at(campaign))? {
            return Ok(());
        }
        let id = self.volume_with_room(campaign, artifact.pinned)?;
        let filed = self.file_in(id, digest, artifact, path);
        let (Err(StoreError::Damaged(why)), Some(volume)) = (&filed, self.database.get(&VOLUMES.at(id))?)
        else {
            return filed;
        };
        tracing::warn!(%campaign, volume = id.1, why, "a volume is damaged, and gets no more files");
        self.database.commit(Writes::of(VOLUMES.at(id), &StoredVolume { damaged: true, ..volume }))?;
        self.file_in(self.volume_with_room(campaign, artifact.pinned)?, digest, artifact, path)
    }

    /// No transaction spans two databases, so the file is synced before its row refers to it.
    fn file_in(&self, id: VolumeId, digest: Digest, artifact: StoredArtifact, path: &Path) -> Result<()> {
        let ((campaign, number), volume) = (id, self.volumes.get_or_create(id)?);
        let base_key = artifact.siblings.map(|cell| BASES.at((campaign, number, cell)));
        let base = base_key.as_ref().map(|key| self.database.get(key)).transpose()?.flatten();
        let prefix = base.map(|base| volume.content(base)).transpose()?;
        volume.add(path, digest, prefix.as_deref()).inspect_err(|_| self.volumes.forget(id))?;
        let (bytes, written) = (volume.bytes()?, SystemTime::now());
        drop(volume);
        if bytes >= VOLUME_BYTES {
            self.volumes.close(id);
        }

        let volume = StoredVolume { pinned: artifact.pinned, bytes, written, dropped: None, damaged: false };
        let mut writes = Writes::of(VOLUMES.at(id), &volume);
        if let Some(key) = base_key.filter(|_| base.is_none()) {
            writes.put(key, &digest);
        }
        let place = Some(Place { volume: number, base });
        writes.put(ARTIFACTS.at((campaign, digest)), &StoredArtifact { place, ..artifact });
        self.database.commit(writes)
    }

    fn volume_with_room(&self, campaign: CampaignId, pinned: bool) -> Result<VolumeId> {
        let limit = VOLUME_BYTES.min(self.retention.quota_bytes / 4);
        let mut number = 0;
        for volume in self.database.values(VOLUMES.under(campaign)) {
            let volume = volume?;
            if volume.pinned == pinned && volume.bytes < limit && volume.dropped.is_none() && !volume.damaged
            {
                break;
            }
            number += 1;
        }
        Ok((campaign, number))
    }

    pub fn reader(&self, campaign: CampaignId, digest: Digest) -> Result<ArtifactReader> {
        let place = self
            .place(campaign, digest)?
            .map_err(|why| StoreError::NotFound(format!("such artifact: {why}")))?;
        self.volumes.get((campaign, place.volume))?.reader(digest, place.base, &self.uploads.directory)
    }

    /// Where a file is, or why it is nowhere.
    fn place(&self, campaign: CampaignId, digest: Digest) -> Result<std::result::Result<Place, String>> {
        Ok(match self.database.get(&ARTIFACTS.at((campaign, digest)))? {
            Some(StoredArtifact { place: Some(place), .. }) => {
                let volume = self.database.get(&VOLUMES.at((campaign, place.volume)))?;
                volume.and_then(|volume| volume.dropped).map_or(Ok(place), Err)
            }
            Some(StoredArtifact { lost: true, .. }) => Err("it was damaged on the farm's disk".to_owned()),
            _ => Err("its worker has not sent it".to_owned()),
        })
    }

    pub fn note_if_dropped(&self, campaign: CampaignId, artifact: &mut Artifact) -> Result<()> {
        if let Some(Err(why)) = artifact.digest.map(|digest| self.place(campaign, digest)).transpose()? {
            artifact.leave_out(&why);
        }
        Ok(())
    }

    fn kept_volumes(&self) -> Result<Vec<(VolumeId, StoredVolume)>> {
        self.database.scan(VOLUMES.all()).filter_ok(|(_, volume)| volume.dropped.is_none()).collect()
    }

    /// What counts towards the quota.
    pub fn used_bytes(&self) -> Result<u64> {
        Ok(self.kept_volumes()?.iter().map(|(_, volume)| volume.bytes).sum::<u64>() + self.uploads.bytes()?)
    }

    pub fn expire(&self) -> Result<()> {
        self.uploads.remove_abandoned(|campaign| self.database.contains(&CAMPAIGNS.at(campaign)))?;
        let Ok(_removal) = self.removal.try_write() else { return Ok(()) };
        let _filing = lock(&self.filing);
        for (id, volume) in self.retention.drop_from(self.kept_volumes()?, self.used_bytes()?) {
            self.database.commit(Writes::of(VOLUMES.at(id), &volume))?;
            self.volumes.remove(id)?;
        }
        Ok(())
    }

    /// For a campaign that has been deleted.
    pub fn remove_all(&self, campaign: CampaignId) -> Result<()> {
        let _removal = self.removal.write().expect("no holder of the lock panics");
        let _filing = lock(&self.filing);
        self.volumes.remove_all(campaign)
    }

    /// No volume is removed while the result is held.
    pub fn keep_volumes(&self) -> RwLockReadGuard<'_, ()> {
        self.removal.read().expect("no holder of the lock panics")
    }
}
