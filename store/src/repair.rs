//! Replaces damaged results with the newest copy that is whole. Nothing is deleted.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::artifacts::{StoredVolume, Volumes};
use crate::automatic_backups::{AutomaticBackup, AutomaticBackups};
use crate::database::{Database, LastCommit, Writes};
use crate::directory::{Directory, LAST_COMMIT, RESULTS, TOKENS};
use crate::disk::{copy_tree, remove_directory};
use crate::sled_files::catch_damage;
use crate::tables::{CAMPAIGNS, VOLUMES};
use crate::{Result, StoreError, tokens};

/// What became of damaged results.
#[derive(Debug)]
pub struct Repair {
    pub damage: String,
    pub source: Source,
    /// The directory that the damaged results were moved to.
    pub set_aside: PathBuf,
    /// How many volumes were moved there too, since the results no longer know them.
    pub volumes_set_aside: u64,
    /// The file of tokens could not be read either, so every token has been revoked.
    pub tokens_revoked: bool,
}

/// Where the repaired results come from.
#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    /// The damaged results were whole up to some commit, and no backup was newer. The number of commits
    /// after it is given if it is known.
    Remainder {
        lost_commits: Option<u64>,
    },
    AutomaticBackup {
        taken: SystemTime,
    },
    /// Nothing was whole, so the farm has no campaigns.
    Nothing,
}

/// `None` if the results are not damaged.
pub fn repair(path: &Path) -> Result<Option<Repair>> {
    let directory = Directory::lock(path)?;
    let damage = match directory.open_results() {
        Err(StoreError::NeedsRepair { damage, .. }) => damage,
        opened => return opened.map(|_| None),
    };
    let acknowledged = unless_damaged(directory.acknowledged())?.flatten();
    let backups = AutomaticBackups::of_farm(path).newest_first()?;
    let (new, source, commit) = newest_whole(&directory, &backups, acknowledged)?;
    // Backups are told apart by their commits, so the numbers must go on from the highest that was used.
    new.continue_after(
        backups.iter().map(|backup| backup.commit).chain(acknowledged).fold(commit, u64::max),
    )?;
    let tokens_revoked = tokens::read_file(&directory.join(TOKENS))?.is_none();
    if tokens_revoked {
        tokens::revoke_all(&new)?;
    }

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    fs::create_dir_all(directory.join("damaged"))?;
    let set_aside =
        tempfile::Builder::new().prefix(&format!("{now}-")).tempdir_in(directory.join("damaged"))?.keep();
    let volumes_set_aside = match_volumes(&new, &Volumes::of_farm(path), &Volumes::of_farm(&set_aside))?;
    new.sync()?;
    // From here on a crash leaves a farm that is refused until it is repaired again.
    LastCommit::create(&directory.join(LAST_COMMIT), new.commit_number())?;
    if directory.join(RESULTS).exists() {
        fs::rename(directory.join(RESULTS), set_aside.join(RESULTS))?;
    }
    directory.install(new)?;
    Ok(Some(Repair { damage, source, set_aside, volumes_set_aside, tokens_revoked }))
}

fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(StoreError::Damaged(_)) => Ok(None),
        result => result.map(Some),
    }
}

/// A new database with the best rows that there are, and the commit that they are of.
fn newest_whole(
    directory: &Directory,
    backups: &[AutomaticBackup],
    acknowledged: Option<u64>,
) -> Result<(Database, Source, u64)> {
    let backup = backups.iter().find(|backup| backup.read(|_| Ok(())).is_ok());
    if let Some((new, commit)) = remainder(directory)?
        && backup.is_none_or(|backup| backup.commit <= commit)
    {
        let lost_commits = acknowledged.map(|acknowledged| acknowledged.saturating_sub(commit));
        return Ok((new, Source::Remainder { lost_commits }, commit));
    }
    let Some(backup) = backup else { return Ok((directory.empty_results()?, Source::Nothing, 0)) };
    let new = directory.new_database()?;
    backup.read(|part| new.add_raw(&part))?;
    Ok((new, Source::AutomaticBackup { taken: backup.taken }, backup.commit))
}

/// What sled can read of the damaged results, if that is whole in itself. sled is given only a copy.
fn remainder(directory: &Directory) -> Result<Option<(Database, u64)>> {
    let (results, copy) = (directory.join(RESULTS), directory.join("results.damaged"));
    if !results.exists() {
        return Ok(None);
    }
    remove_directory(&copy)?;
    let read = catch_damage(|| {
        copy_tree(&results, &copy)?;
        let old = Database::open(&copy)?;
        Ok((directory.copy_of(&old)?, old.commit_number()))
    });
    remove_directory(&copy)?;
    unless_damaged(read)
}

/// Moves away the volumes that the results do not know, and notes which of those that they know are gone.
fn match_volumes(results: &Database, volumes: &Volumes, set_aside: &Volumes) -> Result<u64> {
    let (mut moved, mut writes) = (0, Writes::default());
    for id in volumes.on_disk()? {
        if !results.contains(&VOLUMES.at(id))? || !results.contains(&CAMPAIGNS.at(id.0))? {
            fs::create_dir_all(set_aside.path(id).with_file_name(""))?;
            fs::rename(volumes.path(id), set_aside.path(id))?;
            moved += 1;
        }
    }
    for row in results.scan(VOLUMES.all()) {
        let (id, volume) = row?;
        if volume.dropped.is_none() && !volumes.path(id).exists() {
            let dropped = Some("dropped before the results went back to a backup".to_owned());
            writes.put(VOLUMES.at(id), &StoredVolume { dropped, ..volume });
        }
    }
    results.apply(writes).map(|()| moved)
}
