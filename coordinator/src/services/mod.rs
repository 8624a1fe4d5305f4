//! The gRPC services. Each call first says which roles may make it.

mod artifacts;
mod bundles;
mod campaigns;
mod farm;
pub mod live;
mod streaming;
mod watch;
mod work;

use std::time::Duration;

use axum::body::Bytes;
use axum::http::HeaderMap;
use futures_util::stream::BoxStream;
use http_body::Frame;
use jtfarm_bundle::BundleError;
use jtfarm_scheduler::{Refusal, WorkerRefusal};
use jtfarm_store::StoreError;
use tokio::sync::Semaphore;
use tonic::{Response, Status};

use crate::Coordinator;

/// A stream ends when its client has taken or sent nothing for this long. That leaves time to read in a pager.
pub const IDLE_LIMIT: Duration = Duration::from_secs(300);
/// How much of a stream is read and sent at a time. With its framing it is under 64 KiB.
const PIECE_BYTES: usize = 60 << 10;

type Reply<T> = Result<Response<T>, Status>;
pub type Parts<T> = BoxStream<'static, Result<T, Status>>;

/// Why a call failed, from whichever part of the coordinator.
pub struct Failed(Status);

impl Coordinator {
    /// For work that waits on the disk.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Failed> + Send + 'static,
    ) -> Result<T, Status> {
        let coordinator = self.clone();
        on_thread(move || work(&coordinator)).await
    }

    fn require_disk(&self) -> Result<(), Failed> {
        match self.store.free_bytes()? < self.options.free_space_floor {
            true => Err(Status::resource_exhausted("the coordinator's disk is nearly full").into()),
            false => Ok(()),
        }
    }
}

/// Reads the next piece of a stream. Streams take turns, so that a thousand of them need only a few threads
/// and keep no other call waiting.
async fn read_disk<T: Send + 'static>(
    read: impl FnOnce() -> Result<T, Failed> + Send + 'static,
) -> Result<T, Status> {
    static READERS: Semaphore = Semaphore::const_new(8);
    let _turn = READERS.acquire().await;
    on_thread(read).await
}

async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failed> + Send + 'static,
) -> Result<T, Status> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| Status::internal("the call failed"))?.map_err(|failed| failed.0)
}

/// The last frame of a gRPC response.
pub fn trailers(status: &Status) -> Frame<Bytes> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).expect("a status's message is escaped to fit in a header");
    Frame::trailers(headers)
}

impl From<std::io::Error> for Failed {
    fn from(error: std::io::Error) -> Self {
        Self(match error.kind() {
            std::io::ErrorKind::InvalidData => Status::data_loss(error.to_string()),
            _ => store_status(error.into()),
        })
    }
}

impl From<Status> for Failed {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl From<StoreError> for Failed {
    fn from(error: StoreError) -> Self {
        Self(store_status(error))
    }
}

impl From<BundleError> for Failed {
    fn from(error: BundleError) -> Self {
        Self(match error {
            BundleError::Io { .. } => Status::internal(error.to_string()),
            BundleError::DamagedPack(_) => Status::data_loss(error.to_string()),
            BundleError::Missing(_) => Status::failed_precondition(
                "the farm does not have all of the campaign's files; submit it anew",
            ),
            _ => Status::invalid_argument(error.to_string()),
        })
    }
}

pub fn store_status(error: StoreError) -> Status {
    match error {
        StoreError::NotFound(_) => Status::not_found(error.to_string()),
        StoreError::Ambiguous(_) | StoreError::Refused(_) => Status::invalid_argument(error.to_string()),
        StoreError::Damaged(_) => Status::data_loss(error.to_string()),
        _ => Status::internal(error.to_string()),
    }
}

fn refused(refusal: Refusal) -> Status {
    Status::invalid_argument(refusal.to_string())
}

fn worker_refused(refusal: WorkerRefusal) -> Status {
    match refusal {
        WorkerRefusal::NameTaken(_) => Status::already_exists(refusal.to_string()),
        WorkerRefusal::Unknown(_) => Status::not_found(refusal.to_string()),
    }
}
