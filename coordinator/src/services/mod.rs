//! The gRPC services. Each call first says which roles may make it.

mod artifacts;
mod bundles;
mod campaigns;
mod farm;
mod watch;
mod work;

use std::io::{BufWriter, Write};

use jtfarm_bundle::BundleError;
use jtfarm_scheduler::{Refusal, WorkerRefusal};
use jtfarm_store::StoreError;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use crate::Coordinator;

const PIECE_BYTES: usize = 256 << 10;

type Reply<T> = Result<Response<T>, Status>;
pub type Parts<T> = ReceiverStream<Result<T, Status>>;

/// Why a call failed, from whichever part of the coordinator.
pub struct Failed(Status);

impl Coordinator {
    /// For work that waits on the disk.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Failed> + Send + 'static,
    ) -> Result<T, Status> {
        let coordinator = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&coordinator)).await;
        done.map_err(|_| Status::internal("the call failed"))?.map_err(|failed| failed.0)
    }

    /// Streams what `work` sends, no faster than the client reads it.
    pub(crate) fn streaming<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &Sink<T>) -> Result<(), Failed> + Send + 'static,
    ) -> Reply<Parts<T>> {
        let (coordinator, (sender, receiver)) = (self.clone(), mpsc::channel(4));
        tokio::task::spawn_blocking(move || {
            let sink = Sink(sender);
            // A stream that merely ended would pass for a complete one.
            let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&coordinator, &sink)));
            if let Err(Failed(status)) =
                worked.unwrap_or_else(|_| Err(Status::internal("the call failed").into()))
            {
                let _ = sink.0.blocking_send(Err(status));
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    fn require_disk(&self) -> Result<(), Failed> {
        match self.store.free_bytes()? < self.options.free_space_floor {
            true => Err(Status::resource_exhausted("the coordinator's disk is nearly full").into()),
            false => Ok(()),
        }
    }
}

pub struct Sink<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sink<T> {
    fn send(&self, part: T) -> Result<(), Failed> {
        self.0.blocking_send(Ok(part)).map_err(|_| Status::cancelled("the client has gone").into())
    }

    /// Sends what `write` writes, in parts that `wrap` makes.
    pub(crate) fn write(
        &self,
        wrap: fn(Vec<u8>) -> T,
        write: impl FnOnce(&mut BufWriter<Pieces<T>>) -> Result<(), StoreError>,
    ) -> Result<(), Failed> {
        let mut out = BufWriter::with_capacity(PIECE_BYTES, Pieces(self, wrap));
        write(&mut out)?;
        out.flush().map_err(|error| Status::from(error).into())
    }
}

pub struct Pieces<'a, T>(&'a Sink<T>, fn(Vec<u8>) -> T);

impl<T> Write for Pieces<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.0.send(self.1(piece.to_vec())).map_err(|_| std::io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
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
