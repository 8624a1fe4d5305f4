//! Streams whose parts a thread makes from the store: lists, reports and backups.
//!
//! The thread does not wait for its client. What the client has yet to read goes to an unnamed temporary
//! file, so that the thread and the report in its memory are soon free again.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use jtfarm_store::StoreError;
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Response, Status};

use super::{Failed, PIECE_BYTES, Parts, Reply, on_thread, read_disk};
use crate::Coordinator;

/// The calls of one kind that are worked on at once. Each may hold a whole report in memory.
const THREADS_PER_KIND: usize = 4;
const BATCHES_IN_MEMORY: usize = 2;
const MIB: u64 = 1 << 20;

/// Threads, memory and disk belong to the process, and so does this.
static LIMITS: LazyLock<Limits> = LazyLock::new(|| Limits {
    threads: Mutex::default(),
    disk_mib: Arc::new(Semaphore::new(4096)),
    file_mib: 256,
    waiting_threads: Arc::new(Semaphore::new(8)),
    patience: Duration::from_secs(5),
});

struct Limits {
    /// By the type of the parts, so that a list never queues behind reports.
    threads: Mutex<HashMap<TypeId, Arc<Semaphore>>>,
    /// For the temporary files of all streams.
    disk_mib: Arc<Semaphore>,
    /// For that of one stream.
    file_mib: usize,
    /// For the threads that have no room left on disk, and so must go at their clients' pace.
    waiting_threads: Arc<Semaphore>,
    /// How long a thread waits for its client when it cannot be one of those.
    patience: Duration,
}

impl Coordinator {
    /// Streams what `work` sends.
    pub(crate) fn streaming<T: Message + Default + 'static>(
        &self,
        work: impl FnOnce(&Self, &Sink<T>) -> Result<(), Failed> + Send + 'static,
    ) -> Reply<Parts<T>> {
        let coordinator = self.clone();
        // Twice the floor, so that these files are never the reason why the farm pauses its work.
        let (directory, floor) = (self.directory.clone(), self.options.free_space_floor.saturating_mul(2));
        Ok(Response::new(start(&LIMITS, directory, floor, move |sink| work(&coordinator, sink))))
    }
}

fn start<T: Message + Default + 'static>(
    limits: &'static Limits,
    directory: Arc<Path>,
    free_space_floor: u64,
    work: impl FnOnce(&Sink<T>) -> Result<(), Failed> + Send + 'static,
) -> Parts<T> {
    let threads = {
        let mut kinds = limits.threads.lock().expect("no holder of the lock panics");
        kinds.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(Semaphore::new(THREADS_PER_KIND))).clone()
    };
    let (batches, receiver) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let thread = tokio::select! {
            thread = threads.acquire_owned() => thread.expect("the semaphore is never closed"),
            () = batches.closed() => return,
        };
        let backlog = Backlog {
            limits,
            directory,
            free_space_floor,
            batches: batches.clone(),
            pending: Vec::new(),
            memory: Arc::new(Semaphore::new(BATCHES_IN_MEMORY)),
            file: None,
            file_bytes: 0,
            thread,
            may_wait: false,
            failure: None,
        };
        let worked = on_thread(move || {
            let sink = Sink(RefCell::new(backlog), PhantomData);
            let worked = work(&sink);
            sink.0.into_inner().flush()?;
            worked
        });
        if let Err(status) = worked.await {
            let _ = batches.send(Err(status));
        }
    });
    Box::pin(UnboundedReceiverStream::new(receiver).and_then(Batch::parts).map_ok(stream::iter).try_flatten())
}

pub struct Sink<T>(RefCell<Backlog>, PhantomData<T>);

impl<T: Message> Sink<T> {
    pub(super) fn send(&self, part: T) -> Result<(), Failed> {
        let mut backlog = self.0.borrow_mut();
        part.encode_length_delimited(&mut backlog.pending).expect("a vector grows as it must");
        if backlog.pending.len() >= PIECE_BYTES {
            backlog.flush()?;
        }
        Ok(())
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

impl<T: Message> Write for Pieces<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.0.send(self.1(piece.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Encoded parts that wait for the client.
enum Batch {
    InMemory { bytes: Vec<u8>, _room: OwnedSemaphorePermit },
    OnDisk { file: Arc<BacklogFile>, offset: u64, length: usize },
}

struct BacklogFile {
    file: File,
    /// One permit for each MiB that it may take.
    room: Mutex<OwnedSemaphorePermit>,
}

impl Batch {
    async fn parts<T: Message + Default>(self) -> Result<Vec<Result<T, Status>>, Status> {
        let bytes = match self {
            Self::InMemory { bytes, .. } => bytes,
            Self::OnDisk { file, offset, length } => {
                read_disk(move || {
                    let mut bytes = vec![0; length];
                    file.file.read_exact_at(&mut bytes, offset)?;
                    Ok(bytes)
                })
                .await?
            }
        };
        let (mut rest, mut parts) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            let part = T::decode_length_delimited(&mut rest);
            parts.push(Ok(part.map_err(|error| Status::internal(error.to_string()))?));
        }
        Ok(parts)
    }
}

/// The thread's end of what one client has yet to read.
struct Backlog {
    limits: &'static Limits,
    directory: Arc<Path>,
    free_space_floor: u64,
    batches: mpsc::UnboundedSender<Result<Batch, Status>>,
    /// The parts that are in no batch yet.
    pending: Vec<u8>,
    memory: Arc<Semaphore>,
    file: Option<Arc<BacklogFile>>,
    file_bytes: u64,
    /// One of its kind's threads, or one of the waiting threads if `may_wait`.
    thread: OwnedSemaphorePermit,
    may_wait: bool,
    /// Kept here, since it does not survive the way through `Write`.
    failure: Option<Status>,
}

impl Backlog {
    fn flush(&mut self) -> Result<(), Status> {
        let bytes = std::mem::take(&mut self.pending);
        if self.failure.is_none() && !bytes.is_empty() {
            let batch = self.keep(bytes);
            self.failure =
                batch.and_then(|batch| self.batches.send(Ok(batch)).map_err(|_| client_gone())).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn keep(&mut self, bytes: Vec<u8>) -> Result<Batch, Status> {
        if let Ok(room) = self.memory.clone().try_acquire_owned() {
            return Ok(Batch::InMemory { bytes, _room: room });
        }
        match self.write_to_disk(&bytes) {
            Some(batch) => Ok(batch),
            None => Ok(Batch::InMemory { bytes, _room: self.wait_for_client()? }),
        }
    }

    /// `None` if there is no room. A farm whose disk is full must still give its reports and backups.
    fn write_to_disk(&mut self, bytes: &[u8]) -> Option<Batch> {
        let disk = &self.limits.disk_mib;
        if self.file.is_none() {
            let room = Mutex::new(disk.clone().try_acquire_many_owned(0).ok()?);
            self.file =
                Some(Arc::new(BacklogFile { file: tempfile::tempfile_in(&self.directory).ok()?, room }));
        }
        let (file, offset) = (self.file.clone()?, self.file_bytes);
        let end = offset + bytes.len() as u64;
        let mut room = file.room.lock().expect("no holder of the lock panics");
        while (room.num_permits() as u64) * MIB < end {
            if room.num_permits() == self.limits.file_mib
                || jtfarm_bundle::free_bytes(&self.directory).ok()? < self.free_space_floor
            {
                return None;
            }
            room.merge(disk.clone().try_acquire_owned().ok()?);
        }
        drop(room);
        file.file.write_all_at(bytes, offset).ok()?;
        self.file_bytes = end;
        Some(Batch::OnDisk { file, offset, length: bytes.len() })
    }

    /// Waiting threads have a limit of their own, so that no call queues behind a client that has stalled.
    fn wait_for_client(&mut self) -> Result<OwnedSemaphorePermit, Status> {
        if !self.may_wait
            && let Ok(thread) = self.limits.waiting_threads.clone().try_acquire_owned()
        {
            (self.thread, self.may_wait) = (thread, true);
        }
        Handle::current().block_on(async {
            tokio::select! {
                room = self.memory.clone().acquire_owned() => room.map_err(|_| client_gone()),
                () = self.batches.closed() => Err(client_gone()),
                () = tokio::time::sleep(self.limits.patience), if !self.may_wait => Err(Status::resource_exhausted(
                    "the coordinator has too many large downloads that are read slowly; try again in a few minutes",
                )),
            }
        })
    }
}

fn client_gone() -> Status {
    Status::cancelled("the client has gone")
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use tokio::sync::oneshot;
    use tonic::Code;

    use super::*;

    const BYTES: usize = 2_000_000;

    fn limits(disk_mib: usize, waiting_threads: usize) -> &'static Limits {
        Box::leak(Box::new(Limits {
            threads: Mutex::default(),
            disk_mib: Arc::new(Semaphore::new(disk_mib)),
            file_mib: 4,
            waiting_threads: Arc::new(Semaphore::new(waiting_threads)),
            patience: Duration::from_millis(10),
        }))
    }

    fn content() -> Vec<u8> {
        (0..BYTES as u32 / 4).flat_map(u32::to_le_bytes).collect()
    }

    /// A stream of `content`, and word of when its thread has ended.
    fn download(limits: &'static Limits, floor: u64) -> (Parts<Vec<u8>>, oneshot::Receiver<()>) {
        let (ended, end) = oneshot::channel();
        let parts = start(limits, std::env::temp_dir().into(), floor, |sink| {
            let written = sink.write(|bytes| bytes, |out| Ok(out.write_all(&content())?));
            ended.send(()).ok();
            written
        });
        (parts, end)
    }

    #[tokio::test]
    async fn the_thread_ends_before_the_client_reads() {
        let limits = limits(2, 0);
        let (parts, end) = download(limits, 0);
        end.await.unwrap();
        assert_eq!(limits.disk_mib.available_permits(), 0);
        assert!(parts.try_concat().await.unwrap() == content());
        assert_eq!(limits.disk_mib.available_permits(), 2);
    }

    #[tokio::test]
    async fn without_room_on_disk_a_few_threads_wait_and_keep_nobody_else_waiting() {
        for (disk_mib, floor) in [(1, 0), (100, u64::MAX)] {
            let limits = limits(disk_mib, THREADS_PER_KIND);
            let waiting: Vec<_> = (0..THREADS_PER_KIND).map(|_| download(limits, floor).0).collect();
            while limits.waiting_threads.available_permits() > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            let (one_too_many, end) = download(limits, floor);
            end.await.unwrap();
            assert_eq!(one_too_many.try_concat().await.unwrap_err().code(), Code::ResourceExhausted);
            for parts in waiting {
                assert!(parts.try_concat().await.unwrap() == content());
            }
        }
    }

    #[tokio::test]
    async fn a_waiting_thread_ends_when_its_client_goes() {
        let (mut parts, end) = download(limits(0, 1), 0);
        parts.next().await.unwrap().unwrap();
        drop(parts);
        end.await.unwrap();
    }

    #[tokio::test]
    async fn a_panic_is_no_end_of_the_stream() {
        let parts = start::<Vec<u8>>(limits(0, 0), std::env::temp_dir().into(), 0, |_| panic!("on purpose"));
        assert_eq!(parts.try_concat().await.unwrap_err().code(), Code::Internal);
    }
}
