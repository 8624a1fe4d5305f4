//! Sending a kept file to a client.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use jtfarm_model::{CampaignId, Digest};
use jtfarm_proto::{from_wire, v1};
use jtfarm_store::{ArtifactReader, Store};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use super::{PIECE_BYTES, Parts, Reply, on_thread, read_disk};
use crate::Coordinator;

/// Each open file takes the 2 MiB of zstd's window.
static OPEN_FILES: Semaphore = Semaphore::const_new(64);
/// When all of those are taken, a client that reads nothing for this long has its file closed until it goes on.
const PAUSE: Duration = Duration::from_millis(500);

impl Coordinator {
    pub(super) fn send_artifact(&self, reference: v1::ArtifactReference) -> Reply<Parts<v1::ArtifactData>> {
        let pieces = self.artifact_pieces(from_wire(reference.campaign)?, from_wire(reference.digest)?);
        Ok(Response::new(Box::pin(pieces.map_ok(|data| v1::ArtifactData { data }))))
    }

    pub(crate) fn artifact_pieces(&self, campaign: CampaignId, digest: Digest) -> Parts<Vec<u8>> {
        let (store, (pieces, receiver)) = (self.store.clone(), mpsc::channel(1));
        tokio::spawn(async move {
            if let Err(status) = send_pieces(&store, campaign, digest, &pieces).await {
                let _ = pieces.send(Err(status)).await;
            }
        });
        Box::pin(ReceiverStream::new(receiver))
    }
}

async fn send_pieces(
    store: &Arc<Store>,
    campaign: CampaignId,
    digest: Digest,
    pieces: &mpsc::Sender<Result<Vec<u8>, Status>>,
) -> Result<(), Status> {
    let (mut open, mut offset) = (None, 0);
    loop {
        let room = tokio::select! {
            room = pieces.reserve() => room,
            () = tokio::time::sleep(PAUSE), if open.is_some() => {
                open.take_if(|_| OPEN_FILES.available_permits() == 0);
                continue;
            }
        };
        let Ok(room) = room else { return Ok(()) };
        let mut file = match open.take() {
            Some(file) => file,
            None => OpenFile::at(store.clone(), campaign, digest, offset).await?,
        };
        let (file, piece) = read_disk(move || {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            file.reader.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
            Ok((file, piece))
        })
        .await?;
        if piece.is_empty() {
            return Ok(());
        }
        (open, offset) = (Some(file), offset + piece.len() as u64);
        room.send(Ok(piece));
    }
}

struct OpenFile {
    reader: ArtifactReader,
    _permit: SemaphorePermit<'static>,
}

impl OpenFile {
    async fn at(
        store: Arc<Store>,
        campaign: CampaignId,
        digest: Digest,
        offset: u64,
    ) -> Result<Self, Status> {
        let permit = OPEN_FILES.acquire().await.expect("the semaphore is never closed");
        let mut reader = read_disk(move || Ok(store.artifact_reader(campaign, digest)?)).await?;
        // A compressed file can only be read from its start. That may be long, so it takes no reader's turn.
        on_thread(move || {
            io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
            Ok(Self { reader, _permit: permit })
        })
        .await
    }
}
