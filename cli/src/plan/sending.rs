//! Sends a plan's files to a remote farm, as far as the farm lacks them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_bundle::{BundleError, Piece, pack_pieces, scan};
use jtfarm_jtreg::named_files::named_files;
use jtfarm_model::text::counted;
use jtfarm_model::{Digest, JtregOptions, Mount, Plan, Question};
use jtfarm_proto::{Wire, from_wire, v1};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::builds::text;
use crate::farm::Farm;
use crate::view;

const DIGESTS_PER_CALL: usize = 500_000;

/// One bundle: `parts` at their places under `top`. Each part is mounted.
struct Parcel {
    top: PathBuf,
    parts: BTreeSet<PathBuf>,
    /// Stays the same from one campaign to the next, while `parts` may not.
    name: PathBuf,
}

impl Parcel {
    fn of(path: &Path) -> Self {
        Self {
            top: path.parent().unwrap_or(path).to_owned(),
            parts: [path.to_owned()].into(),
            name: path.to_owned(),
        }
    }
}

fn parcels(plan: &Plan, extra_files: &[PathBuf]) -> Result<Vec<Parcel>> {
    let mut parcels = Vec::new();
    // A suite reaches its libraries by relative paths, so all keep their distance from the root.
    for suite in &plan.suites {
        let parts = suite
            .outside
            .iter()
            .chain([&suite.root])
            .map(PathBuf::from)
            .chain(extra_files.iter().cloned())
            .collect();
        parcels.push(Parcel { top: "/".into(), parts, name: suite.root.clone().into() });
    }
    for path in extra_files {
        path.metadata().with_context(|| format!("cannot send {}", path.display()))?;
    }
    let jdks = plan.builds.iter().filter(|build| !build.stamp.is_empty()).map(|build| build.jdk.as_str());
    let mut tried = JtregOptions::default();
    match &plan.question {
        Some(Question::Hunt(hunt)) => hunt.candidates.iter().for_each(|it| tried.vary(&it.variation)),
        Some(Question::Minimize(variation)) => tried.vary(variation),
        _ => {}
    }
    let named = plan.setups.iter().map(|setup| &setup.options).chain([&tried]).flat_map(named_files);
    let paths: BTreeSet<&str> =
        jdks.chain(plan.builds.iter().map(|build| build.jtreg.as_str())).chain(named).collect();
    for path in paths.into_iter().map(Path::new) {
        if !parcels.iter().flat_map(|parcel| &parcel.parts).any(|part| path.starts_with(part)) {
            parcels.push(Parcel::of(path));
        }
    }
    Ok(parcels)
}

/// Fills in the plan's mounts.
pub async fn send_files(farm: &Farm, plan: &mut Plan, extra_files: &[PathBuf]) -> Result<()> {
    plan.mounts = send(farm, parcels(plan, extra_files)?).await?;
    Ok(())
}

/// Sends one file or directory.
pub async fn send_path(farm: &Farm, path: &str) -> Result<Mount> {
    Ok(send(farm, vec![Parcel::of(Path::new(path))]).await?.remove(0))
}

/// Whether the farm still has what an earlier campaign has sent.
pub async fn is_kept(farm: &Farm, mount: &Mount) -> Result<bool> {
    let digests = vec![mount.bundle.into_wire()];
    Ok(farm.connection.bundles().find_missing(v1::Pieces { digests }).await?.into_inner().digests.is_empty())
}

async fn send(farm: &Farm, parcels: Vec<Parcel>) -> Result<Vec<Mount>> {
    let (mut mounts, mut pieces) = (Vec::new(), Vec::<Piece>::new());
    for Parcel { top, parts, name } in parcels {
        let memory =
            farm.data_dir.join("hashes").join(Digest::of(name.as_os_str().as_encoded_bytes()).to_string());
        let scanned = tokio::task::block_in_place(|| scan(&top, &parts, &memory))?;
        for part in &parts {
            mounts.push(Mount {
                path: text(part)?,
                bundle: scanned.digest,
                inner: text(part.strip_prefix(&top)?)?,
            });
        }
        pieces.extend(scanned.pieces);
    }

    let mut missing: HashSet<Digest> = HashSet::new();
    for chunk in pieces.chunks(DIGESTS_PER_CALL) {
        let digests = chunk.iter().map(|piece| piece.digest.into_wire()).collect();
        let lacking: Vec<Digest> = from_wire(
            farm.connection.bundles().find_missing(v1::Pieces { digests }).await?.into_inner().digests,
        )?;
        missing.extend(lacking);
    }
    pieces.retain(|piece| missing.remove(&piece.digest));
    let files = pieces.iter().filter_map(Piece::file).dedup().count() as u64;
    let bytes = pieces.iter().filter(|piece| piece.file().is_some()).map(|piece| piece.length as u64).sum();
    if files > 0 {
        view::note(&format!("Sending {} ({})", counted(files, "file"), ByteSize(bytes)));
    }

    let (packs, receiver) = mpsc::channel(8);
    let packing = tokio::task::spawn_blocking(move || {
        let send = |data| {
            packs.blocking_send(v1::Pack { data }).map_err(|_| BundleError::Damaged("its upload was cut off"))
        };
        pack_pieces(&pieces.iter().collect_vec(), send)
    });
    farm.connection.bundles().upload(ReceiverStream::new(receiver)).await?;
    packing.await??;
    Ok(mounts)
}
