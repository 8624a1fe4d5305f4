//! Sending a kept file to a client.

use jtfarm_proto::{from_wire, v1};

use super::{Parts, Reply};
use crate::Coordinator;

impl Coordinator {
    pub(super) fn send_artifact(&self, reference: v1::ArtifactReference) -> Reply<Parts<v1::ArtifactData>> {
        let (campaign, digest) = (from_wire(reference.campaign)?, from_wire(reference.digest)?);
        self.streaming(move |coordinator, sink| {
            sink.write(
                |data| v1::ArtifactData { data },
                |out| coordinator.store.read_artifact(campaign, digest, u64::MAX, out),
            )
        })
    }
}
