//! Many clients that download one bundle at once, as workers do with a new JDK.

use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use jtfarm_bundle::{BundleError, pack_pieces, scan};
use jtfarm_proto::{Connection, Join, Wire, v1};
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};
use tokio::task::JoinSet;

use crate::connect;

#[derive(Args)]
pub struct Fetch {
    #[arg(long)]
    clients: usize,
    /// How many of the clients ask for the bundle and read nothing
    #[arg(long, default_value = "0")]
    stalled: usize,
    /// The size of the bundle, which cannot be compressed
    #[arg(long)]
    megabytes: u32,
    /// Stop after this time, even if some clients are not done
    #[arg(long)]
    seconds: Option<u64>,
}

impl Fetch {
    pub async fn run(&self, join: &Join) -> Result<()> {
        let (pieces, bundle_bytes) = upload(&connect(join)?, self.megabytes).await?;
        let mut connections = Vec::new();
        for _ in 0..self.clients {
            let connection = connect(join)?;
            connection.farm().identify(()).await?;
            connections.push(connection);
        }

        let (received, mut downloads) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
        for (number, connection) in connections.into_iter().enumerate() {
            let (pieces, received, is_stalled) = (pieces.clone(), received.clone(), number < self.stalled);
            downloads.spawn(async move {
                let (mut packs, mut bytes) = (connection.bundles().download(pieces).await?.into_inner(), 0);
                if is_stalled {
                    std::future::pending::<()>().await;
                }
                while let Some(pack) = packs.message().await? {
                    bytes += pack.data.len() as u64;
                    received.fetch_add(pack.data.len() as u64, Relaxed);
                }
                ensure!(bytes == bundle_bytes, "a client got {bytes} bytes of {bundle_bytes}");
                Ok(())
            });
        }

        let (began, mut finished) = (Instant::now(), 0);
        loop {
            while let Some(download) = downloads.try_join_next() {
                download??;
                finished += 1;
            }
            let (seconds, bytes) = (began.elapsed().as_secs_f64(), received.load(Relaxed));
            println!("{}", serde_json::json!({ "seconds": seconds, "bytes": bytes, "finished": finished }));
            if downloads.is_empty() || self.seconds.is_some_and(|limit| seconds >= limit as f64) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

/// The pieces of a new bundle of random bytes, and the size of their packs.
async fn upload(connection: &Connection, megabytes: u32) -> Result<(v1::Pieces, u64)> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("modules");
    let mut file = std::fs::File::create(&path)?;
    let (mut random, mut megabyte) = (SmallRng::seed_from_u64(1), vec![0; 1_000_000]);
    for _ in 0..megabytes {
        random.fill_bytes(&mut megabyte);
        file.write_all(&megabyte)?;
    }
    let pieces = scan(directory.path(), &[path].into(), &directory.path().join("hashes"))?.pieces;
    let packs = Mutex::new(Vec::new());
    pack_pieces::<BundleError>(&Vec::from_iter(&pieces), |data| {
        packs.lock().expect("no holder of the lock panics").push(v1::Pack { data });
        Ok(())
    })?;
    let packs = packs.into_inner()?;
    let bytes = packs.iter().map(|pack| pack.data.len() as u64).sum();
    connection.bundles().upload(tokio_stream::iter(packs)).await?;
    Ok((v1::Pieces { digests: pieces.iter().map(|piece| piece.digest.into_wire()).collect() }, bytes))
}
