//! Files kept from runs: receiving them, filing them in volumes, and reading them.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use jtfarm_model::{Artifact, CampaignId, CellId, Digest, Failure};
use serde::{Deserialize, Serialize};

use crate::database::{Database, Writes};
use crate::keys::{Key, Table};
use crate::results::SignatureRow;
use crate::retention::{VolumeRow, volume_key};
use crate::volumes::{Slices, VolumeId};
use crate::{Result, Store, StoreError, lock};

/// A volume that has reached this size gets no more files.
const VOLUME_BYTES: u64 = 256 << 20;
/// A recording up to this size is compressed against another of its cell, in memory.
const DELTA_BYTES: u64 = 8 << 20;
/// A decoded delta that is larger waits for its reader in a temporary file.
const DELTA_MEMORY_BYTES: usize = 256 << 10;
const LEVEL: i32 = 3;
const DELTA_LEVEL: i32 = 12;

#[derive(Debug, PartialEq, Eq)]
pub enum Upload {
    /// It is stored, or it is not wanted.
    Done,
    /// Go on from this offset.
    From(u64),
}

/// The content of a stored file. It holds no lock between reads, and at most zstd's window of 2 MiB.
pub struct ArtifactReader(Box<dyn Read + Send>);

impl Read for ArtifactReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into)
    }
}

#[derive(Serialize, Deserialize)]
struct ArtifactRow {
    size: u64,
    pinned: bool,
    /// The cell of a recording.
    siblings: Option<CellId>,
    /// `None` until it has arrived.
    place: Option<Place>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Place {
    volume: u32,
    /// The file in the same volume that it is a delta against.
    base: Option<Digest>,
}

fn artifact_key(campaign: CampaignId, digest: Digest) -> Key {
    Table::Artifact.of(campaign).with(digest.0.as_bytes())
}

impl Store {
    /// Decides which of a failure's files are wanted. Only those can then be uploaded.
    pub(crate) fn await_artifacts(
        &self,
        failure: &mut Failure,
        signatures: &mut [SignatureRow],
        writes: &mut Writes,
    ) -> Result<()> {
        let pinned = signatures.iter().any(|signature| signature.seen <= self.retention.examples);
        for artifact in &mut failure.evidence.artifacts {
            if let Some(signature) =
                signatures.first_mut().filter(|_| artifact.is_core() && artifact.digest.is_some())
            {
                if signature.has_core {
                    artifact.leave_out("only the first core file of a signature is kept");
                } else if self.volume_bytes()? >= self.retention.quota_bytes {
                    artifact.leave_out("the artifact quota is used up");
                }
                signature.has_core |= artifact.digest.is_some();
            }
            self.await_artifact(
                failure.campaign,
                failure.run.cell,
                artifact,
                pinned || artifact.is_core(),
                writes,
            )?;
        }
        Ok(())
    }

    fn await_artifact(
        &self,
        campaign: CampaignId,
        cell: CellId,
        artifact: &Artifact,
        pinned: bool,
        writes: &mut Writes,
    ) -> Result<()> {
        let Some(digest) = artifact.digest else { return Ok(()) };
        let key = artifact_key(campaign, digest);
        let known: Option<ArtifactRow> = writes.get(&self.database, &key)?;
        // A file that is here already is asked for again if it must outlast the volume that it is in.
        if known.is_none_or(|known| pinned && !known.pinned) {
            let siblings = (artifact.is_recording() && artifact.size <= DELTA_BYTES).then_some(cell);
            writes.put(key, &ArtifactRow { size: artifact.size, pinned, siblings, place: None });
        }
        Ok(())
    }

    pub(crate) fn is_awaited(&self, key: &Key) -> Result<bool> {
        Ok(self.database.get::<ArtifactRow>(key)?.is_some_and(|row| row.place.is_none()))
    }

    /// The rows of the files that workers have yet to send. A campaign at rest will get no more.
    pub(crate) fn awaited_artifacts(&self) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for campaign in self.campaigns()?.iter().filter(|campaign| !campaign.is_at_rest()) {
            for row in self.database.scan::<ArtifactRow>(Table::Artifact.of(campaign.id)) {
                let (digest, row) = row?;
                keys.extend(row.place.is_none().then(|| Table::Artifact.of(campaign.id).with(digest)));
            }
        }
        Ok(keys)
    }

    fn incoming(&self, campaign: CampaignId, digest: Digest) -> PathBuf {
        self.volumes.directory.join(campaign.to_string()).join(format!("{digest}.part"))
    }

    /// Takes one piece of a file. A piece that does not go on where the last ended is passed over.
    pub fn receive_artifact(
        &self,
        campaign: CampaignId,
        digest: Digest,
        offset: u64,
        bytes: &[u8],
    ) -> Result<Upload> {
        let awaited = || {
            Ok::<_, StoreError>(
                self.database
                    .get::<ArtifactRow>(&artifact_key(campaign, digest))?
                    .filter(|row| row.place.is_none()),
            )
        };
        let Some(row) = awaited()? else { return Ok(Upload::Done) };
        let path = self.incoming(campaign, digest);
        fs::create_dir_all(path.parent().expect("it is in a directory"))?;
        let mut file = File::options().create(true).append(true).open(&path)?;
        // Two workers may send the same file at once.
        file.lock()?;
        let Some(row) = awaited()?.map(|_| row) else {
            let _ = fs::remove_file(&path);
            return Ok(Upload::Done);
        };
        let mut received = file.metadata()?.len();
        if offset == received && bytes.len() as u64 <= row.size.saturating_sub(received) {
            file.write_all(bytes)?;
            received += bytes.len() as u64;
        }
        if received < row.size {
            return Ok(Upload::From(received));
        }
        if Digest::of_reader(File::open(&path)?)? != digest {
            file.set_len(0)?;
            return Err(StoreError::Refused("the artifact does not match its hash".to_owned()));
        }
        self.file_artifact(campaign, digest, row, &path)?;
        let _ = fs::remove_file(&path);
        Ok(Upload::Done)
    }

    /// No transaction spans two databases, so the file is synced before its row refers to it.
    fn file_artifact(
        &self,
        campaign: CampaignId,
        digest: Digest,
        mut row: ArtifactRow,
        path: &Path,
    ) -> Result<()> {
        let _filing = lock(&self.filing);
        if !self.database.contains(&Table::Campaign.of(campaign))? {
            return self.volumes.remove_all(campaign);
        }
        let id = self.open_volume(campaign, row.pinned)?;
        let mut writes = Writes::default();
        let base_key =
            row.siblings.map(|cell| Table::Base.of(campaign).with_number(id.number).with_number(cell.0));
        let base: Option<Digest> = base_key.as_ref().map(|key| self.database.get(key)).transpose()?.flatten();
        compress(path, digest, base, self.volumes.get(id)?).inspect_err(|_| self.volumes.forget(id))?;

        if let Some(key) = base_key.filter(|_| base.is_none()) {
            writes.put(key, &digest);
        }
        let bytes = self.volumes.path(id).join("db").metadata()?.len();
        if bytes >= VOLUME_BYTES {
            self.volumes.close(id);
        }
        writes.put(
            volume_key(id),
            &VolumeRow { pinned: row.pinned, bytes, written: SystemTime::now(), dropped: None },
        );
        row.place = Some(Place { volume: id.number, base });
        writes.put(artifact_key(campaign, digest), &row);
        let _writer = lock(&self.writer);
        self.database.commit(writes)
    }

    fn open_volume(&self, campaign: CampaignId, pinned: bool) -> Result<VolumeId> {
        let limit = VOLUME_BYTES.min(self.retention.quota_bytes / 4);
        let mut number = 0;
        for row in self.database.values::<VolumeRow>(Table::Volume.of(campaign)) {
            let row = row?;
            if row.pinned == pinned && row.bytes < limit && row.dropped.is_none() {
                break;
            }
            number += 1;
        }
        Ok(VolumeId { campaign, number })
    }

    /// At most `limit` bytes of a file, as text. `None` if it is not kept.
    pub fn artifact_text(&self, campaign: CampaignId, artifact: &Artifact, limit: u64) -> Option<String> {
        let mut bytes = Vec::new();
        self.read_artifact(campaign, artifact.digest?, limit, &mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Passes at most `limit` bytes of the file to `into`.
    pub fn read_artifact(
        &self,
        campaign: CampaignId,
        digest: Digest,
        limit: u64,
        into: &mut impl Write,
    ) -> Result<()> {
        io::copy(&mut self.artifact_reader(campaign, digest)?.take(limit), into)?;
        Ok(())
    }

    pub fn artifact_reader(&self, campaign: CampaignId, digest: Digest) -> Result<ArtifactReader> {
        let place = self
            .place(campaign, digest)?
            .map_err(|why| StoreError::NotFound(format!("such artifact: {why}")))?;
        let volume = self.volumes.get(VolumeId { campaign, number: place.volume })?;
        let slices = BufReader::new(Slices::new(volume.clone(), digest));
        let Some(base) = place.base else {
            return Ok(ArtifactReader(Box::new(zstd::Decoder::with_buffer(slices)?.single_frame())));
        };
        // Decoding a delta takes its whole base in memory, which a slow reader must not hold on to.
        let prefix = zstd::decode_all(Slices::new(volume, base))?;
        let mut file = tempfile::spooled_tempfile_in(DELTA_MEMORY_BYTES, &self.volumes.directory);
        io::copy(&mut zstd::Decoder::with_ref_prefix(slices, &prefix)?.single_frame(), &mut file)?;
        file.rewind()?;
        Ok(ArtifactReader(Box::new(file)))
    }

    /// Where a file is, or why it is nowhere.
    fn place(&self, campaign: CampaignId, digest: Digest) -> Result<std::result::Result<Place, String>> {
        let row: Option<ArtifactRow> = self.database.get(&artifact_key(campaign, digest))?;
        let Some(place) = row.and_then(|row| row.place) else {
            return Ok(Err("its worker has not sent it".to_owned()));
        };
        let volume: Option<VolumeRow> =
            self.database.get(&volume_key(VolumeId { campaign, number: place.volume }))?;
        Ok(volume.and_then(|volume| volume.dropped).map_or(Ok(place), Err))
    }

    pub(crate) fn note_if_dropped(&self, campaign: CampaignId, artifact: &mut Artifact) -> Result<()> {
        if let Some(Err(why)) = artifact.digest.map(|digest| self.place(campaign, digest)).transpose()? {
            artifact.leave_out(&why);
        }
        Ok(())
    }
}

/// Writes a file into a volume, against `base` if there is one, and syncs it.
fn compress(path: &Path, digest: Digest, base: Option<Digest>, volume: Arc<Database>) -> Result<()> {
    let prefix = base.map(|base| zstd::decode_all(Slices::new(volume.clone(), base))).transpose()?;
    let slices = Slices::new(volume, digest);
    let mut encoder = match &prefix {
        Some(prefix) => {
            let mut encoder = zstd::Encoder::with_ref_prefix(slices, DELTA_LEVEL, prefix)?;
            encoder.window_log(DELTA_BYTES.ilog2() + 1)?;
            encoder.long_distance_matching(true)?;
            encoder
        }
        None => zstd::Encoder::new(slices, LEVEL)?,
    };
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(path.metadata()?.len()))?;
    io::copy(&mut File::open(path)?, &mut encoder)?;
    encoder.finish()?.finish()
}
