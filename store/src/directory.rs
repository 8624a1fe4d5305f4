//! A farm's directory, and opening the results in it without trusting them.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::artifacts::Volumes;
use crate::database::{Database, LastCommit, Writes};
use crate::disk::{copy_tree, entries, once_unlocked, remove_directory, sync_tree, tree_bytes};
use crate::sled_files::catch_damage;
use crate::table::Format;
use crate::tables::{CAMPAIGNS, DELETING, FORMAT};
use crate::{FORMAT_VERSION, Result, StoreError, format_1};

pub const RESULTS: &str = "results";
pub const LAST_COMMIT: &str = "last-commit";
pub const TOKENS: &str = "token-hashes";
/// Results that are being built.
const NEW: &str = "results.new";
/// The results as they were before sled opened them.
const UNOPENED: &str = "results.unopened";
/// Results that are whole and synced, and that are about to replace [`RESULTS`].
const READY: &str = "results.ready";
/// What a copy of the results must leave free.
const SPARE_BYTES: u64 = 64 << 20;
const ROWS_PER_BATCH: usize = 256;

/// No other jtfarm uses the directory for as long as this lasts.
pub struct Directory {
    pub path: PathBuf,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let lock = File::options().create(true).append(true).open(path.join("lock"))?;
        once_unlocked(path, || match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => Ok(Some(locked.map_err(std::io::Error::from)?)),
        })?;
        let directory = Self { path: path.to_owned(), _lock: lock };
        directory.finish_replacing()?;
        Ok(directory)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Makes the results if the farm is new, and migrates them if they are old. Damaged ones are refused.
    pub fn open_results(&self) -> Result<Database> {
        self.open_checked().map_err(|error| match error {
            StoreError::Damaged(damage) => StoreError::NeedsRepair { directory: self.path.clone(), damage },
            other => other,
        })
    }

    fn open_checked(&self) -> Result<Database> {
        let (results, last_commit) = (self.join(RESULTS), self.join(LAST_COMMIT));
        if !results.exists() {
            if self.acknowledged()? > Some(0) || !Volumes::of_farm(&self.path).on_disk()?.is_empty() {
                return Err(StoreError::Damaged(format!("{} is missing", results.display())));
            }
            self.install(self.empty_results()?)?;
        }
        let database = self.examine(|database| {
            let (format, acknowledged) = (self.format_of(&database)?, self.acknowledged()?);
            let found = database.commit_number();
            if let Some(acknowledged) = acknowledged.filter(|&acknowledged| acknowledged > found) {
                let why = format!("it ends at commit {found}, but commit {acknowledged} was acknowledged");
                return Err(StoreError::Damaged(why).in_file(&results));
            }
            if format == FORMAT_VERSION {
                acknowledged
                    .ok_or_else(|| StoreError::Damaged(format!("{} is missing", last_commit.display())))?;
                database.verify().map_err(|error| error.in_file(&results))?;
            }
            self.check_volumes(&database)?;
            Ok(if format == FORMAT_VERSION {
                Opened::Current(database)
            } else {
                Opened::Migrated(self.copy_of(&database)?)
            })
        })?;
        let database = match database {
            Opened::Current(database) => database,
            Opened::Migrated(database) => {
                self.install(database)?;
                self.remove_uploads_of_format_1()?;
                tracing::info!("the results have been migrated to format {FORMAT_VERSION}");
                Database::open(&results)?
            }
        };
        remove_directory(&self.join(NEW))?;
        let acknowledged = self.acknowledged()?.unwrap_or(0);
        let database = database.noting(LastCommit::open(&last_commit, acknowledged)?);
        // Results that have just been migrated or restored are ahead, and must be guarded from now on.
        if database.commit_number() > acknowledged {
            database.sync()?;
        }
        Ok(database)
    }

    /// The number of the last commit that is known to have reached the disk. Format 1 kept none.
    pub fn acknowledged(&self) -> Result<Option<u64>> {
        LastCommit::read(&self.join(LAST_COMMIT)).map_err(|error| error.in_file(&self.join(LAST_COMMIT)))
    }

    /// Opens the results for `check`. If they are damaged or too new, their files are left as they were.
    fn examine<T>(&self, check: impl FnOnce(Database) -> Result<T>) -> Result<T> {
        // sled overwrites whatever it cannot read while it opens a database, so only a copy can save that.
        let (results, unopened) = (self.join(RESULTS), self.join(UNOPENED));
        remove_directory(&unopened)?;
        let has_room = jtfarm_bundle::free_bytes(&self.path)? > tree_bytes(&results)? + SPARE_BYTES;
        if has_room {
            copy_tree(&results, &unopened).map_err(|error| error.in_file(&results))?;
        } else {
            tracing::warn!("there is no room for a copy of {} while it is checked", results.display());
        }
        let opened = catch_damage(|| Database::open(&results)).map_err(|error| error.in_file(&results));
        let checked = opened.and_then(|database| catch_damage(|| check(database)));
        if has_room && matches!(checked, Err(StoreError::Damaged(_) | StoreError::Format { .. })) {
            self.replace_results(&unopened)?;
        }
        remove_directory(&unopened)?;
        checked
    }

    fn format_of(&self, database: &Database) -> Result<u32> {
        let found = database
            .get(&FORMAT.at(()))
            .and_then(|row| row.ok_or(StoreError::Damaged("its first rows are gone".into())));
        match found.map_err(|error| error.in_file(&self.join(RESULTS)))? {
            Format(known @ 1..=FORMAT_VERSION) => Ok(known),
            Format(found) => Err(StoreError::Format { path: self.path.clone(), found }),
        }
    }

    /// Volumes of a campaign that the results do not know show that the results have lost it.
    fn check_volumes(&self, database: &Database) -> Result<()> {
        for campaign in
            Volumes::of_farm(&self.path).on_disk()?.into_iter().map(|(campaign, _)| campaign).dedup()
        {
            if !database.contains(&CAMPAIGNS.at(campaign))? && !database.contains(&DELETING.at(campaign))? {
                let why = format!("it lacks campaign {campaign}, whose files are in the volumes");
                return Err(StoreError::Damaged(why).in_file(&self.join(RESULTS)));
            }
        }
        Ok(())
    }

    /// A database without any row, for [`Self::install`].
    pub fn new_database(&self) -> Result<Database> {
        remove_directory(&self.join(NEW))?;
        Database::open(&self.join(NEW))
    }

    pub fn empty_results(&self) -> Result<Database> {
        let database = self.new_database()?;
        database.apply(Writes::of(FORMAT.at(()), &Format(FORMAT_VERSION)))?;
        Ok(database)
    }

    /// A new database with the rows of `old`, in today's format. It fails if those are not whole.
    pub fn copy_of(&self, old: &Database) -> Result<Database> {
        let (format, new) = (self.format_of(old)?, self.new_database()?);
        let copy = || match format {
            FORMAT_VERSION => old.snapshot().try_for_each(|part| new.add_raw(&part?)),
            _ => old.untyped().chunks(ROWS_PER_BATCH).into_iter().try_for_each(|rows| {
                let upgrade = |(key, row): (sled::IVec, prost::bytes::Bytes)| {
                    Ok((key.to_vec(), format_1::upgrade(&key, &row)?))
                };
                new.apply(rows.map(|row| row.and_then(upgrade)).try_collect()?)
            }),
        };
        catch_damage(copy).map_err(|error| error.in_file(&self.join(RESULTS)))?;
        Ok(new)
    }

    /// Makes a database from [`Self::new_database`] the farm's results. A crash leaves the old or the new.
    pub fn install(&self, new: Database) -> Result<()> {
        new.sync()?;
        drop(new);
        // Results of today's format must never be found without this file.
        if !self.join(LAST_COMMIT).exists() {
            LastCommit::create(&self.join(LAST_COMMIT), 0)?;
        }
        self.replace_results(&self.join(NEW))
    }

    fn replace_results(&self, with: &Path) -> Result<()> {
        sync_tree(with)?;
        fs::rename(with, self.join(READY))?;
        File::open(&self.path)?.sync_all()?;
        self.finish_replacing()
    }

    fn finish_replacing(&self) -> Result<()> {
        if self.join(READY).exists() {
            remove_directory(&self.join(RESULTS))?;
            fs::rename(self.join(READY), self.join(RESULTS))?;
            File::open(&self.path)?.sync_all()?;
        }
        Ok(())
    }

    /// Format 1 kept unfinished uploads beside the volumes. Workers send them again from the start.
    fn remove_uploads_of_format_1(&self) -> Result<()> {
        for (_, campaign) in entries::<uuid::Uuid>(&Volumes::of_farm(&self.path).directory)? {
            for (_, path) in
                entries::<String>(&campaign)?.into_iter().filter(|(name, _)| name.ends_with(".part"))
            {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

enum Opened {
    Current(Database),
    /// A copy in today's format, which is yet to be installed.
    Migrated(Database),
}
