//! All stored files of one campaign, to be checked or backed up.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use itertools::Itertools;
use jtfarm_model::{CampaignId, Digest, RunId};

use super::{Artifacts, Place, StoredArtifact, StoredVolume, VolumeId};
use crate::database::{Part, RawRow, Writes};
use crate::tables::{ARTIFACTS, BASES, FAILURES, VOLUMES};
use crate::{Result, StoreError, lock};

/// About 4 MiB.
const SLICES_PER_PART: usize = 600;

/// A run's file that cannot be read back.
#[derive(Debug, PartialEq, Eq)]
pub struct DamagedFile {
    pub run: RunId,
    pub name: String,
    pub why: String,
}

impl fmt::Display for DamagedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of run {} is damaged: {}", self.name, self.run, self.why)
    }
}

/// The caller must hold [`Artifacts::keep_volumes`] for as long as this lasts.
pub struct Inventory<'a> {
    artifacts: &'a Artifacts,
    campaign: CampaignId,
    rows: Vec<((CampaignId, Digest), StoredArtifact)>,
    volumes: BTreeMap<VolumeId, StoredVolume>,
    /// The files that are whole, by volume.
    whole: BTreeMap<u32, Vec<(Digest, Place)>>,
    /// The others, with what is wrong.
    damaged: HashMap<Digest, String>,
}

impl<'a> Inventory<'a> {
    /// Reads every file.
    pub fn take(artifacts: &'a Artifacts, campaign: CampaignId) -> Result<Self> {
        let filing = lock(&artifacts.filing);
        let rows: Vec<_> = artifacts.database.scan(ARTIFACTS.under(campaign)).try_collect()?;
        let volumes: BTreeMap<_, _> = artifacts.database.scan(VOLUMES.under(campaign)).try_collect()?;
        drop(filing);

        let (mut whole, mut damaged) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
        let is_kept =
            |place: &Place| volumes.get(&(campaign, place.volume)).is_some_and(|it| it.dropped.is_none());
        let placed = rows.iter().filter_map(|&((_, digest), row)| Some((digest, row.place.filter(is_kept)?)));
        for (digest, place) in placed.sorted_by_key(|(_, place)| place.volume) {
            let volume = artifacts.volumes.get((campaign, place.volume));
            let reader =
                volume.and_then(|volume| volume.reader(digest, place.base, &artifacts.uploads.directory));
            match reader.and_then(|reader| Ok(Digest::of_reader(reader)?)) {
                Ok(found) if found == digest => whole.entry(place.volume).or_default().push((digest, place)),
                Ok(_) => drop(damaged.insert(digest, "it does not match its hash".to_owned())),
                Err(StoreError::Damaged(why)) => drop(damaged.insert(digest, why)),
                Err(other) => return Err(other),
            }
        }
        Ok(Self { artifacts, campaign, rows, volumes, whole, damaged })
    }

    pub fn damaged_files(&self) -> Result<Vec<DamagedFile>> {
        let mut files = Vec::new();
        if self.damaged.is_empty() {
            return Ok(files);
        }
        for failure in self.artifacts.database.values(FAILURES.under(self.campaign)) {
            let failure = failure?;
            for artifact in failure.evidence.artifacts {
                if let Some(why) = artifact.digest.and_then(|digest| self.damaged.get(&digest)) {
                    files.push(DamagedFile { run: failure.id, name: artifact.name, why: why.clone() });
                }
            }
        }
        Ok(files)
    }

    /// The rows of the campaign's files and volumes, with the damaged files given up.
    pub fn rows(&self) -> Writes {
        let mut writes = Writes::default();
        for &(key, row) in &self.rows {
            let is_damaged = self.damaged.contains_key(&key.1);
            writes.put(
                ARTIFACTS.at(key),
                &if is_damaged { StoredArtifact { place: None, lost: true, ..row } } else { row },
            );
        }
        self.volumes.iter().for_each(|(&id, volume)| writes.put(VOLUMES.at(id), volume));
        writes
    }

    /// Passes on the slices of the whole files, with the number of their volume.
    pub fn slices(&self, mut write: impl FnMut(u32, Part) -> Result<()>) -> Result<()> {
        for (&number, files) in &self.whole {
            let volume = self.artifacts.volumes.get((self.campaign, number))?;
            let mut digests: HashSet<Digest> =
                files.iter().flat_map(|&(digest, place)| place.base.into_iter().chain([digest])).collect();
            // A base whose own row has moved to a pinned volume is still wanted by recordings to come.
            for base in self.artifacts.database.values(BASES.under_both(self.campaign, number)) {
                digests.extend(
                    Some(base?).filter(|&base| digests.contains(&base) || volume.content(base).is_ok()),
                );
            }
            for slices in
                &digests.into_iter().flat_map(|digest| volume.slices(digest)).chunks(SLICES_PER_PART)
            {
                write(
                    number,
                    Part { rows: slices.map_ok(|(key, slice)| RawRow::new(key, slice)).try_collect()? },
                )?;
            }
        }
        Ok(())
    }
}
