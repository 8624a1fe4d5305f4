//! The store's content as named parts that hold nothing of sled's, and a store made from them.
//!
//! A part is a list of keys and values. `snapshot/N` are the results as the database holds them, and
//! `results/N` are whole rows that replace those. `volumes/CAMPAIGN/VOLUME/N` are slices of artifacts.

use std::path::Path;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jtfarm_model::CampaignId;
use prost::Message;

use crate::artifacts::{Artifacts, DamagedFile, Inventory, Volumes};
use crate::campaigns::Campaigns;
use crate::database::{Database, Part, RawRow};
use crate::directory::Directory;
use crate::tables::{ARTIFACTS, CAMPAIGNS};
use crate::{FORMAT_VERSION, Result, StoreError, format_1};

/// How long a backup waits for the files of failures that it has already counted.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(30);
const ROWS_PER_PART: usize = 10_000;

pub fn export(
    campaigns: &Campaigns,
    artifacts: &Artifacts,
    mut write: impl FnMut(&str, &[u8]) -> std::io::Result<()>,
) -> Result<Vec<DamagedFile>> {
    let _kept = artifacts.keep_volumes();
    let mut number = 0;
    let mut add = |directory: &str, part: Part| {
        number += 1;
        Ok(write(&format!("{directory}/{number}"), &part.encode_to_vec())?)
    };
    let (database, mut ids) = (&campaigns.database, Vec::new());
    for part in database.snapshot() {
        let part = part?;
        ids.extend(part.rows.iter().filter_map(|row| CAMPAIGNS.key_of(&row.key)));
        add("snapshot", part)?;
    }

    let deadline = Instant::now() + UPLOAD_PATIENCE;
    // A campaign at rest will get no more files.
    for campaign in campaigns.all()?.iter().filter(|campaign| !campaign.is_at_rest()) {
        let awaited: Vec<_> = database
            .scan(ARTIFACTS.under(campaign.id))
            .filter_ok(|(_, row)| row.is_awaited())
            .try_collect()?;
        for ((campaign, digest), _) in awaited {
            while artifacts.awaited(campaign, digest)?.is_some() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
    let mut damaged = Vec::new();
    for campaign in ids {
        let inventory = Inventory::take(artifacts, campaign)?;
        damaged.extend(inventory.damaged_files()?);
        for rows in &inventory.rows().into_part().rows.into_iter().chunks(ROWS_PER_PART) {
            add("results", Part { rows: rows.collect() })?;
        }
        inventory.slices(|volume, part| add(&format!("volumes/{campaign}/{volume}"), part))?;
    }
    Ok(damaged)
}

/// Makes a store of the parts that [`crate::Store::export`] wrote, in this format or an earlier one.
pub struct Import {
    directory: Directory,
    format: u32,
    results: Database,
    volumes: Volumes,
}

impl Import {
    pub fn into_directory(directory: &Path, format: u32) -> Result<Self> {
        if !(1..=FORMAT_VERSION).contains(&format) {
            return Err(StoreError::Format { path: "the backup".into(), found: format });
        }
        let (volumes, directory) = (Volumes::of_farm(directory), Directory::lock(directory)?);
        Ok(Self { results: directory.new_database()?, directory, format, volumes })
    }

    pub fn add(&self, name: &str, part: &[u8]) -> Result<()> {
        let unknown = || StoreError::Damaged(format!("a backup has no part called {name}"));
        let part = match self.format {
            1 => Part {
                rows: format_1::backup_part(part)?
                    .into_iter()
                    .map(|(key, value)| RawRow::new(key, value))
                    .collect(),
            },
            _ => Part::decode(part)?,
        };
        match name.split('/').collect_vec()[..] {
            ["snapshot", _] => self.results.add_raw(&part),
            ["results", _] => {
                let current = |RawRow { key, value }: RawRow| match self.format {
                    1 => format_1::upgrade(&key, &value).map(|value| (key.into(), value)),
                    _ => Ok((key.into(), value.into())),
                };
                self.results.apply(part.rows.into_iter().map(current).try_collect()?)
            }
            ["volumes", campaign, number, _] => {
                let (campaign, number) =
                    campaign.parse().ok().zip(number.parse().ok()).ok_or_else(unknown)?;
                self.volumes.get_or_create((CampaignId(campaign), number))?.add_slices(&part)
            }
            _ => Err(unknown()),
        }
    }

    pub fn finish(self) -> Result<()> {
        self.directory.install(self.results)
    }
}
