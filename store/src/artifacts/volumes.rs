//! The directory of volumes. sled never shrinks, so space is freed by removing a whole one.

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jtfarm_model::CampaignId;

use super::volume::Volume;
use crate::disk::{entries, remove_directory};
use crate::{Result, StoreError, lock};

const MOST_OPEN: usize = 2;

/// A campaign, and a number within it.
pub type VolumeId = (CampaignId, u32);

pub struct Volumes {
    pub directory: PathBuf,
    /// The most recently used last. This is held while a volume is removed, so that none is opened halfway.
    open: Mutex<VecDeque<(VolumeId, Arc<Volume>)>>,
}

impl Volumes {
    pub fn of_farm(farm: &Path) -> Self {
        Self { directory: farm.join("volumes"), open: Mutex::default() }
    }

    pub fn path(&self, (campaign, number): VolumeId) -> PathBuf {
        self.directory.join(campaign.to_string()).join(number.to_string())
    }

    pub fn on_disk(&self) -> Result<Vec<VolumeId>> {
        let mut found = Vec::new();
        for (campaign, path) in entries(&self.directory)? {
            found.extend(entries(&path)?.into_iter().map(|(number, _)| (CampaignId(campaign), number)));
        }
        Ok(found)
    }

    pub fn get(&self, id: VolumeId) -> Result<Arc<Volume>> {
        self.get_or(id, |path| match path.exists() {
            true => Volume::open(path),
            false => Err(StoreError::Damaged(format!("{} is missing", path.display()))),
        })
    }

    pub fn get_or_create(&self, id: VolumeId) -> Result<Arc<Volume>> {
        self.get_or(id, Volume::open)
    }

    fn get_or(&self, id: VolumeId, open_anew: impl FnOnce(PathBuf) -> Result<Volume>) -> Result<Arc<Volume>> {
        let mut open = lock(&self.open);
        let known = open.iter().position(|(found, _)| *found == id).and_then(|index| open.remove(index));
        // One that is being read stays, since it could not be opened a second time.
        while open.len() >= MOST_OPEN
            && let Some(unused) = open.iter().position(|(_, volume)| Arc::strong_count(volume) == 1)
        {
            open.remove(unused);
        }
        let volume = match known {
            Some((_, volume)) => volume,
            None => Arc::new(open_anew(self.path(id))?),
        };
        open.push_back((id, volume.clone()));
        Ok(volume)
    }

    /// An open volume takes far more memory than its cache is meant to. One that is being read stays.
    pub fn close(&self, id: VolumeId) {
        lock(&self.open).retain(|(open, volume)| *open != id || Arc::strong_count(volume) > 1);
    }

    /// After one failed write, sled takes no other until the volume is opened again.
    pub fn forget(&self, id: VolumeId) {
        lock(&self.open).retain(|(open, _)| *open != id);
    }

    pub fn remove(&self, id: VolumeId) -> Result<()> {
        let mut open = lock(&self.open);
        open.retain(|(open, _)| *open != id);
        remove_directory(&self.path(id)).map(drop)
    }

    /// This is synced, since a volume that outlived its campaign would pass for a sign of damage.
    pub fn remove_all(&self, campaign: CampaignId) -> Result<()> {
        let mut open = lock(&self.open);
        open.retain(|((open, _), _)| *open != campaign);
        if remove_directory(&self.directory.join(campaign.to_string()))? {
            File::open(&self.directory)?.sync_all()?;
        }
        Ok(())
    }
}
