//! Sends a response no faster than its client reads it, and gives up on a client that reads nothing.
//!
//! hyper stops polling the body of a stream whose client has stalled, so the body cannot time itself. A
//! task does that, and learns of progress from the moment at which hyper drops each chunk that it has sent.

use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::response::Response;
use futures_util::task::AtomicWaker;
use http_body::Frame;
use tokio::task::JoinHandle;
use tonic::Status;

use super::is_grpc;
use crate::services::trailers;

const CHUNK_BYTES: usize = 64 << 10;
/// hyper gets no more of a response while it has this much left to send. By itself it would take 400 KiB.
const MOST_UNSENT_BYTES: usize = 96 << 10;
/// The idle limit is counted in this many sleeps, so that a time in which this process was suspended counts as one.
const CHECKS: u32 = 10;

/// An extension of a response that must stay open however long its client is away.
#[derive(Clone)]
pub struct NoIdleLimit;

pub fn paced(response: Response, idle_limit: Duration) -> Response {
    if response.body().is_end_stream() || response.extensions().get::<NoIdleLimit>().is_some() {
        return response;
    }
    let is_grpc = is_grpc(response.headers());
    response.map(|body| {
        let source = Arc::new(Mutex::new(Source { body: Some(body), rest: Bytes::new() }));
        let progress = Arc::new(Progress::default());
        let watchdog = tokio::spawn(drop_when_idle(source.clone(), progress.clone(), idle_limit));
        Body::new(PacedBody { source, progress, watchdog, idle_limit, is_grpc })
    })
}

struct PacedBody {
    source: Arc<Mutex<Source>>,
    progress: Arc<Progress>,
    watchdog: JoinHandle<()>,
    idle_limit: Duration,
    is_grpc: bool,
}

struct Source {
    /// `None` once the client has been idle for too long.
    body: Option<Body>,
    /// What hyper has yet to get of the body's last frame.
    rest: Bytes,
}

/// It has no lock, since hyper drops chunks while it holds a lock of its own.
#[derive(Default)]
struct Progress {
    unsent_bytes: AtomicUsize,
    /// The checks since hyper last sent a chunk at which it had one to send.
    idle_checks: AtomicU32,
    waker: AtomicWaker,
}

/// A copy, so that a stalled client does not keep the whole of a large frame in memory.
struct Chunk(Vec<u8>, Arc<Progress>);

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let Self(bytes, progress) = self;
        progress.unsent_bytes.fetch_sub(bytes.len(), SeqCst);
        progress.idle_checks.store(0, SeqCst);
        progress.waker.wake();
    }
}

fn lock(source: &Mutex<Source>) -> MutexGuard<'_, Source> {
    source.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

async fn drop_when_idle(source: Arc<Mutex<Source>>, progress: Arc<Progress>, idle_limit: Duration) {
    loop {
        tokio::time::sleep(idle_limit / CHECKS).await;
        if progress.unsent_bytes.load(SeqCst) > 0 && progress.idle_checks.fetch_add(1, SeqCst) >= CHECKS {
            tracing::info!("gave up on a client that does not read its response");
            let Source { body, rest } = &mut *lock(&source);
            // A gRPC client shows the reason only after a whole message, so a short remainder is kept.
            (*body, *rest) = (None, Bytes::copy_from_slice(&rest[..rest.len().min(CHUNK_BYTES)]));
            return progress.waker.wake();
        }
    }
}

impl HttpBody for PacedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.progress.waker.register(context.waker());
        let Source { body, rest } = &mut *lock(&self.source);
        if body.is_none() && rest.is_empty() {
            return Poll::Ready(Some(self.last_frame()));
        }
        if self.progress.unsent_bytes.load(SeqCst) >= MOST_UNSENT_BYTES {
            return Poll::Pending;
        }
        if let Some(body) = body.as_mut().filter(|_| rest.is_empty()) {
            match ready!(Pin::new(body).poll_frame(context)) {
                Some(Ok(frame)) if frame.is_data() => *rest = frame.into_data().unwrap_or_default(),
                end => return Poll::Ready(end),
            }
        }
        let bytes = rest[..rest.len().min(CHUNK_BYTES)].to_vec();
        *rest = rest.slice(bytes.len()..);
        self.progress.unsent_bytes.fetch_add(bytes.len(), SeqCst);
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_owner(Chunk(bytes, self.progress.clone()))))))
    }
}

impl PacedBody {
    /// A browser has no status after the body, so only a broken stream shows it that its download is not whole.
    fn last_frame(&self) -> Result<Frame<Bytes>, axum::Error> {
        let status = Status::deadline_exceeded(format!(
            "the coordinator gave up on a client that read nothing for {}; ask again, and save the output in a file",
            humantime::format_duration(self.idle_limit)
        ));
        if self.is_grpc { Ok(trailers(&status)) } else { Err(axum::Error::new(status)) }
    }
}

impl Drop for PacedBody {
    fn drop(&mut self) {
        self.watchdog.abort();
    }
}
