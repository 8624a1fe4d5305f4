//! The gRPC API, its conversions to and from the model, and how a client reaches it.
//!
//! Wire types stay at the edge: the crates behind the services never see them.

mod connection;
mod join;
mod messages;
pub mod session;
mod wire;

pub use connection::{Address, Connection, describe, is_refusal};
pub use join::{Join, MalformedJoin};
pub use wire::{Malformed, Wire, from_wire};

pub mod v1 {
    #![allow(clippy::large_enum_variant)]
    tonic::include_proto!("jtfarm.v1");
}

/// For gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// Raised whenever an older client or worker could be misunderstood.
pub const PROTOCOL: &str = "2";
pub const PROTOCOL_HEADER: &str = "jtfarm-protocol";
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// In every coordinator's certificate, so that a client can reach it by any address.
pub const SERVER_NAME: &str = "jtfarm";
