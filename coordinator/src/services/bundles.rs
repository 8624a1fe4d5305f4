//! Taking bundles from clients and giving them to workers.

use std::fs::File;
use std::io::{Read, Take};
use std::sync::Arc;

use axum::body::Body;
use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use jtfarm_bundle::Shelf;
use jtfarm_bundle::sealed::Sealed;
use jtfarm_model::{Digest, Role};
use jtfarm_proto::v1::bundles_server::Bundles;
use jtfarm_proto::{Wire, from_wire, v1};
use prost::encoding::{WireType, encode_key, encode_varint};
use tonic::{Request, Response, Status, Streaming};

use super::{Failed, IDLE_LIMIT, PIECE_BYTES, Parts, Reply, read_disk, trailers};
use crate::Coordinator;
use crate::access::Caller;
use crate::classes::{MAX_ENTRY_BYTES, SharedClasses};

#[tonic::async_trait]
impl Bundles for Coordinator {
    async fn find_missing(&self, request: Request<v1::Pieces>) -> Reply<v1::Pieces> {
        let pieces: Vec<Digest> = from_wire(Caller::admit(request, &[Role::Operator])?.1.digests)?;
        self.blocking(|coordinator| {
            Ok(Response::new(v1::Pieces { digests: coordinator.shelf.missing(pieces).into_wire() }))
        })
        .await
    }

    async fn upload(&self, request: Request<Streaming<v1::Pack>>) -> Reply<()> {
        let (caller, mut packs) = Caller::admit(request, &[Role::Operator])?;
        let idle = |_| Status::deadline_exceeded("the upload has stalled; submit again");
        while let Some(pack) = tokio::time::timeout(IDLE_LIMIT, packs.message()).await.map_err(idle)?? {
            caller.check_again()?;
            self.blocking(move |coordinator| {
                coordinator.require_disk().and_then(|()| Ok(coordinator.shelf.add(&pack.data)?))
            })
            .await?;
        }
        Ok(Response::new(()))
    }

    type DownloadStream = Parts<v1::Pack>;

    async fn download(&self, request: Request<v1::Pieces>) -> Reply<Self::DownloadStream> {
        let pieces: Vec<Digest> =
            from_wire(Caller::admit(request, &[Role::Worker, Role::Operator])?.1.digests)?;
        let shelf = self.shelf.clone();
        let packs = read_disk(move || Ok(shelf.packs_of(&pieces)?)).await?;
        let mut response = Response::<Self::DownloadStream>::new(Box::pin(stream::empty()));
        response.extensions_mut().insert(PacksToSend(packs));
        Ok(response)
    }

    async fn get_classes(&self, request: Request<v1::ClassesKey>) -> Reply<v1::Classes> {
        let key: Digest = from_wire(Caller::admit(request, &[Role::Worker])?.1.key)?;
        let classes = self.shared_classes()?;
        let sealed = read_disk(move || Ok(classes.get(key))).await?;
        let sealed = sealed.ok_or_else(|| Status::not_found("no worker has sent these classes"))?;
        Ok(Response::new(v1::Classes { key: key.into_wire(), data: sealed.into_bytes() }))
    }

    async fn put_classes(&self, request: Request<v1::Classes>) -> Reply<()> {
        let v1::Classes { key, data } = Caller::admit(request, &[Role::Worker])?.1;
        let (key, classes): (Digest, _) = (from_wire(key)?, self.shared_classes()?);
        if data.len() > MAX_ENTRY_BYTES {
            return Err(Status::invalid_argument("one test's classes are shared only up to 16 MiB"));
        }
        self.blocking(move |coordinator| {
            let damaged = || Status::invalid_argument("the classes do not match their checksum");
            let sealed = Sealed::check(key, data).ok_or_else(damaged)?;
            coordinator.require_disk()?;
            Ok(Response::new(classes.put(key, &sealed)?))
        })
        .await
    }
}

/// Stands for the body of a download. tonic would hold each client's packs whole in memory, at some MiB a
/// client, so the messages are written here, piece by piece.
#[derive(Clone)]
struct PacksToSend(Vec<Digest>);

impl Coordinator {
    fn shared_classes(&self) -> Result<Arc<SharedClasses>, Status> {
        let classes = self.identity.is_some().then(|| self.classes.clone());
        classes.ok_or_else(|| Status::failed_precondition("a local farm has no other worker to share with"))
    }

    /// Gives a download's response its body, and leaves any other as it is.
    pub(crate) fn with_packs(&self, mut response: axum::response::Response) -> axum::response::Response {
        let Some(PacksToSend(packs)) = response.extensions_mut().remove() else { return response };
        let messages = PackMessages { shelf: self.shelf.clone(), packs: packs.into_iter(), open: None };
        let frames = stream::unfold(Some(messages), |messages| async {
            let mut messages = messages?;
            let (frame, messages) = match read_disk(move || Ok((messages.next_piece()?, messages))).await {
                Ok((piece, _)) if piece.is_empty() => (trailers(&Status::ok("")), None),
                Ok((piece, messages)) => (Frame::data(piece.into()), Some(messages)),
                Err(status) => (trailers(&status), None),
            };
            Some((Ok::<_, Status>(frame), messages))
        });
        response.map(|_| Body::new(StreamBody::new(frames)))
    }
}

/// The bytes of a gRPC stream of `Pack` messages.
struct PackMessages {
    shelf: Arc<Shelf>,
    packs: std::vec::IntoIter<Digest>,
    /// What is left of the pack that is being sent.
    open: Option<Take<File>>,
}

impl PackMessages {
    /// Empty at the end.
    fn next_piece(&mut self) -> Result<Vec<u8>, Failed> {
        let (mut piece, mut file) = match self.open.take() {
            Some(file) => (Vec::new(), file),
            None => {
                let Some(pack) = self.packs.next() else { return Ok(Vec::new()) };
                let file = self.shelf.open_pack(pack)?;
                let length = file.metadata()?.len();
                (message_header(length), file.take(length))
            }
        };
        let start = piece.len();
        piece.resize(start + file.limit().min(PIECE_BYTES as u64) as usize, 0);
        file.read_exact(&mut piece[start..])?;
        self.open = Some(file).filter(|file| file.limit() > 0);
        Ok(piece)
    }
}

/// All that comes before a pack's bytes: gRPC's flag for "not compressed" and its length of the message, and
/// then the key and length of `Pack.data`.
fn message_header(pack_bytes: u64) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(1, WireType::LengthDelimited, &mut field);
    encode_varint(pack_bytes, &mut field);
    [&[0][..], &((field.len() as u64 + pack_bytes) as u32).to_be_bytes(), &field].concat()
}
