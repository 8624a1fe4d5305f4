//! Taking bundles from clients and giving them to workers.

use jtfarm_model::{Digest, Role};
use jtfarm_proto::v1::bundles_server::Bundles;
use jtfarm_proto::{Wire, from_wire, v1};
use tonic::{Request, Response, Streaming};

use super::{Parts, Reply};
use crate::Coordinator;
use crate::access::Caller;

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
        while let Some(pack) = packs.message().await? {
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
        self.streaming(move |Self { shelf, .. }, sink| {
            shelf
                .packs_of(&pieces)?
                .into_iter()
                .try_for_each(|pack| sink.send(v1::Pack { data: shelf.read_pack(pack)? }))
        })
    }
}
