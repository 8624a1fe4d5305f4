//! Finds what is damaged in a farm's directory, and repairs it.

use std::path::{Path, PathBuf};

use jtfarm_bundle::Shelf;
use jtfarm_store::{DamagedFile, Repair, Retention, Store, StoreError};

use crate::identity::{self, Identity};
use crate::{BUNDLES, CoordinatorError};

/// What [`repair`] has done.
pub struct Repaired {
    /// `None` if the results were whole.
    pub results: Option<Repair>,
    /// The certificates and other files that were written anew.
    pub rewritten: Vec<PathBuf>,
    /// The files with new join strings, if the farm's tokens had to be revoked.
    pub joins: Vec<PathBuf>,
    pub lost: Vec<DamagedFile>,
}

/// The directory of a shared farm is taken as it is, and a data directory stands for its local farm.
fn farm_in(directory: &Path) -> Result<PathBuf, CoordinatorError> {
    let farm = [directory.to_owned(), directory.join("local")].into_iter().find(|it| Store::exists(it));
    farm.ok_or_else(|| CoordinatorError::Setup(format!("there is no farm in {}", directory.display())))
}

/// Reads all that a stopped farm has stored, and says what is damaged.
pub fn verify(directory: &Path) -> Result<Vec<String>, CoordinatorError> {
    let farm = farm_in(directory)?;
    match Store::open(&farm, Retention::default()) {
        Err(damage @ StoreError::NeedsRepair { .. }) => Ok(vec![damage.to_string()]),
        store => Ok(find_damage(&farm, &store?, &Shelf::open(&farm.join(BUNDLES))?)?),
    }
}

pub(crate) fn find_damage(farm: &Path, store: &Store, shelf: &Shelf) -> Result<Vec<String>, StoreError> {
    let mut found = store.verify()?;
    found.extend(
        identity::changed_files(farm, store)?
            .iter()
            .map(|(path, _)| format!("{} is damaged", path.display())),
    );
    found.extend(shelf.packs().into_iter().filter_map(|pack| Some(shelf.check(pack).err()?.to_string())));
    Ok(found)
}

/// Repairs a stopped farm. With an `address`, that becomes the one at which others reach it.
pub fn repair(directory: &Path, address: Option<&str>) -> Result<Repaired, CoordinatorError> {
    let farm = farm_in(directory)?;
    let results = jtfarm_store::repair(&farm)?;
    let mut store = Store::open(&farm, Retention::default())?;
    if let Some(address) = address {
        identity::change_address(&farm, &store, address)?;
    }
    let mut rewritten = Vec::new();
    for (path, content) in identity::changed_files(&farm, &store)? {
        identity::write_file(&path, &content)?;
        rewritten.push(path);
    }
    let needs_tokens =
        results.as_ref().is_some_and(|repair| repair.tokens_revoked) && identity::is_shared(&farm);
    let joins = if needs_tokens { Identity::read(&farm)?.write_joins(&farm, &store)? } else { Vec::new() };
    Ok(Repaired { results, rewritten, joins, lost: store.give_up_damaged_files()? })
}
