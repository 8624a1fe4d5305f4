//! Saving a running farm to a file, and making a farm of such a file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use jtfarm_model::Campaign;
use jtfarm_model::text::{counted, printable};
use tokio_util::sync::CancellationToken;

use crate::farm::{Farm, collect};
use crate::signals::Interrupts;
use crate::{Exit, view};

/// The file appears only once it is whole, and only its owner can read it.
pub async fn backup(farm: &Farm, path: &Path, json: bool) -> Result<Exit> {
    let mut interrupts = Interrupts::catch()?;
    tokio::select! {
        saved = save(farm, path, json) => saved,
        _ = interrupts.next() => Ok(Exit::Interrupted),
    }
}

async fn save(farm: &Farm, path: &Path, json: bool) -> Result<Exit> {
    let campaigns = collect::<Campaign, _>(farm.connection.campaigns().list(()).await?).await?.len() as u64;
    // A forgotten --coordinator must not put an empty farm in a good backup's place.
    ensure!(
        campaigns > 0 || !farm.is_local(),
        "the local farm in {} has no campaigns; to save a shared farm, name it with --coordinator",
        farm.data_dir.display()
    );
    let cannot_write = || format!("cannot write {}", path.display());
    let directory = std::path::absolute(path)?.parent().unwrap_or(path).to_owned();
    let mut file = tempfile::NamedTempFile::new_in(&directory).with_context(cannot_write)?;
    let mut left_out = Vec::new();
    let mut pieces = farm.connection.farm().backup(()).await?.into_inner();
    while let Some(piece) = pieces.message().await? {
        file.write_all(&piece.data).with_context(cannot_write)?;
        left_out.extend(piece.left_out.map(|damage| damage.description));
    }
    file.as_file().sync_all().with_context(cannot_write)?;
    let bytes = file.persist(path).with_context(cannot_write)?.metadata()?.len();
    File::open(directory)?.sync_all()?;
    if json {
        view::print_json(&serde_json::json!({ "backup": path, "bytes": bytes, "left_out": left_out }))?;
    } else {
        let (kind, campaigns) =
            (if farm.is_local() { "local" } else { "shared" }, counted(campaigns, "campaign"));
        view::print(&format!(
            "Saved the {kind} farm, with {campaigns}, in {} ({})",
            path.display(),
            ByteSize(bytes)
        ))?;
    }
    if left_out.is_empty() {
        return Ok(Exit::Success);
    }
    left_out.iter().for_each(|damage| view::note(&printable(damage)));
    view::note(&format!(
        "The backup has all but {}. Keep an older backup if it has what is missing.",
        counted(left_out.len() as u64, "damaged file")
    ));
    Ok(Exit::Inconclusive)
}

/// Fails once it is cancelled, so that what reads it clears up as it does after a damaged backup.
struct Cancellable(File, CancellationToken);

impl Read for Cancellable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("interrupted")) } else { self.0.read(buffer) }
    }
}

pub async fn restore(path: &Path, directory: &Path) -> Result<Exit> {
    let (mut interrupts, cancel) = (Interrupts::catch()?, CancellationToken::new());
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (file, target) = (Cancellable(file, cancel.clone()), directory.to_owned());
    let mut restoring = tokio::task::spawn_blocking(move || jtfarm_coordinator::restore(file, &target));
    let is_shared = tokio::select! {
        restored = &mut restoring => restored??,
        _ = interrupts.next() => {
            cancel.cancel();
            let Ok(is_shared) = restoring.await? else { return Ok(Exit::Interrupted) };
            is_shared
        }
    };
    let directory = directory.display();
    view::print(&match is_shared {
        true => format!(
            "Restored. Start it with `jtfarm coordinator {directory}`; its tokens are the same as before."
        ),
        false => format!("Restored. `jtfarm --data-dir {directory} list` shows its campaigns."),
    })?;
    Ok(Exit::Success)
}
