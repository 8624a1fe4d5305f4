//! The classes and recipes that a farm's workers share through its coordinator. No run depends on these calls.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use jtfarm_bundle::sealed::Sealed;
use jtfarm_model::Digest;
use jtfarm_proto::{Connection, Wire, describe, v1};
use tonic::{Code, Response, Status};

use super::directory::lock;

const PATIENCE: Duration = Duration::from_secs(10);
/// After a call has failed, tests are compiled here for this long rather than wait for each to fail too.
const PAUSE: Duration = Duration::from_secs(60);

pub struct FarmClasses {
    connection: Connection,
    failed_at: Mutex<Option<Instant>>,
}

impl FarmClasses {
    pub fn new(connection: Connection) -> Self {
        Self { connection, failed_at: Mutex::default() }
    }

    /// This blocks.
    pub fn get(&self, key: Digest) -> Option<Sealed> {
        let request = v1::ClassesKey { key: key.into_wire() };
        Sealed::check(key, self.call(self.connection.bundles().get_classes(request))?.data)
    }

    /// This blocks.
    pub fn put(&self, key: Digest, sealed: Sealed) {
        let classes = v1::Classes { key: key.into_wire(), data: sealed.into_bytes() };
        self.call(self.connection.bundles().put_classes(classes));
    }

    fn call<T>(&self, call: impl Future<Output = Result<Response<T>, Status>>) -> Option<T> {
        if lock(&self.failed_at).is_some_and(|time| time.elapsed() < PAUSE) {
            return None;
        }
        let reply =
            tokio::runtime::Handle::current().block_on(async { tokio::time::timeout(PATIENCE, call).await });
        match reply.unwrap_or_else(|_| Err(Status::deadline_exceeded("the coordinator does not answer"))) {
            Ok(reply) => return Some(reply.into_inner()),
            Err(status) if matches!(status.code(), Code::NotFound | Code::InvalidArgument) => {}
            Err(status) => {
                tracing::debug!(error = describe(&status), "classes are not shared for now");
                *lock(&self.failed_at) = Some(Instant::now());
            }
        }
        None
    }
}
