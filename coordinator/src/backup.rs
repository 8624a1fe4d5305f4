//! A whole farm as one tar file under zstd: the store's parts, the bundles, and the farm's own files.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jtfarm_bundle::BundleError;
use jtfarm_model::Digest;
use jtfarm_store::{FORMAT_VERSION, Import, Retention, Store, StoreError};

use crate::identity::{self, make_private_directory};
use crate::retention::FILE as RETENTION;
use crate::{BUNDLES, Coordinator, CoordinatorError};

/// The first entry. It holds the format's version.
const MARK: &str = "jtfarm-backup";
const MAX_ENTRY_BYTES: u64 = 1 << 30;

impl Coordinator {
    /// Says what it has left out for being damaged.
    pub(crate) fn write_backup(&self, out: impl Write) -> Result<Vec<String>, StoreError> {
        let _kept = self.sweeping.lock().expect("no holder of the lock panics");
        let mut encoder = zstd::Encoder::new(out, 1)?;
        encoder.include_checksum(true)?;
        let mut archive = tar::Builder::new(encoder);
        let mut add = |name: &str, bytes: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o600);
            archive.append_data(&mut header, name, bytes)
        };
        add(MARK, format!("{FORMAT_VERSION}\n").as_bytes())?;
        for name in identity::FILES {
            if let Some(content) = self.store.file_copy(name)? {
                add(name, &content)?;
            }
        }
        let retention = match self.identity {
            Some(_) => self.directory.join(RETENTION),
            None => self.directory.with_file_name(RETENTION),
        };
        if retention.exists() {
            add(RETENTION, &fs::read(retention)?)?;
        }
        let mut damaged: Vec<String> = self.store.export(&mut add)?.iter().map(ToString::to_string).collect();
        for pack in self.shelf.packs() {
            match self.shelf.read_pack(pack) {
                Err(damage @ BundleError::DamagedPack(_)) => damaged.push(damage.to_string()),
                bytes => add(&format!("{BUNDLES}/{pack}"), &bytes.map_err(io::Error::other)?)?,
            }
        }
        archive.into_inner()?.finish()?;
        Ok(damaged)
    }
}

/// Fills `directory`, which must be empty, and leaves it so if the backup is damaged. A backup of a local
/// farm goes to `local` in it. True for a shared farm.
pub fn restore(backup: impl Read, directory: &Path) -> Result<bool, CoordinatorError> {
    make_private_directory(directory)?;
    let staging = tempfile::tempdir_in(directory)?;
    let no_backup =
        |why: &dyn Display| CoordinatorError::Setup(format!("this is no whole backup of jtfarm's: {why}"));
    unpack(backup, staging.path()).map_err(|error| match error {
        StoreError::Io(error) if error.kind() != io::ErrorKind::StorageFull => no_backup(&error),
        StoreError::Damaged(damage) | StoreError::NeedsRepair { damage, .. } => no_backup(&damage),
        other => other.into(),
    })?;
    let is_shared = identity::is_shared(staging.path());
    let target = if is_shared { directory.to_owned() } else { directory.join("local") };
    fs::create_dir_all(&target)?;
    for entry in staging.path().read_dir()? {
        let entry = entry?;
        let home = if entry.file_name() == RETENTION { directory } else { &target };
        fs::rename(entry.path(), home.join(entry.file_name()))?;
    }
    File::open(target)?.sync_all()?;
    File::open(directory)?.sync_all()?;
    Ok(is_shared)
}

fn unpack(backup: impl Read, directory: &Path) -> Result<(), StoreError> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(backup)?);
    let mut entries = archive.entries()?.map(|entry| {
        let (entry, mut bytes) = (entry?, Vec::new());
        let name = entry.path()?.to_string_lossy().into_owned();
        entry.take(MAX_ENTRY_BYTES).read_to_end(&mut bytes).map(|_| (name, bytes))
    });
    let mark = entries.next().transpose()?.filter(|(name, _)| name == MARK);
    let format = mark.and_then(|(_, bytes)| String::from_utf8_lossy(&bytes).trim().parse().ok());
    let import = Import::into_directory(
        directory,
        format.ok_or_else(|| io::Error::other("it does not start like one"))?,
    )?;
    fs::create_dir(directory.join(BUNDLES))?;
    for entry in entries {
        let (name, bytes) = entry?;
        let is_pack =
            name.split_once('/').is_some_and(|(top, pack)| top == BUNDLES && pack.parse::<Digest>().is_ok());
        if is_pack || name == RETENTION || identity::FILES.contains(&name.as_str()) {
            let mut file =
                File::options().write(true).create_new(true).mode(0o600).open(directory.join(name))?;
            file.write_all(&bytes).and_then(|()| file.sync_all())?;
        } else {
            import.add(&name, &bytes)?;
        }
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    import.finish()?;
    Store::open(directory, Retention::default()).map(drop)
}
