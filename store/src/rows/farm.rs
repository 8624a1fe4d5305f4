//! The rows that belong to no campaign.

use super::*;

enumerations! {
    Admission { Active = 0, Draining = 1, Quarantined = 2 }
    Role { Viewer = 0, Operator = 1, Worker = 2 }
}

structs! {
    WorkerRecord {
        #[prost(message, optional, tag = 1)] machine: Option<Machine>,
        #[prost(string, tag = 2)] owner: String,
        #[prost(uint32, tag = 3)] admission: u32,
        #[prost(string, tag = 4)] reason: String,
        #[prost(message, optional, tag = 5)] last_seen: Option<Time>,
    }
    Machine {
        #[prost(string, tag = 1)] name: String,
        #[prost(uint32, repeated, tag = 2)] platforms: Vec<u32>,
        #[prost(uint32, tag = 3)] slots: u32,
        #[prost(uint32, tag = 4)] most_slots: u32,
        #[prost(uint32, tag = 5)] cores: u32,
        #[prost(uint64, tag = 6)] memory_bytes: u64,
        #[prost(string, tag = 7)] cpu_features: String,
        #[prost(string, tag = 8)] os: String,
        #[prost(string, repeated, tag = 9)] labels: Vec<String>,
    }
    Rule {
        #[prost(string, tag = 1)] name: String,
        #[prost(bool, tag = 2)] is_bug: bool,
        #[prost(string, repeated, tag = 3)] signatures: Vec<String>,
        #[prost(string, repeated, tag = 4)] patterns: Vec<String>,
        #[prost(string, repeated, tag = 5)] not_former: Vec<String>,
    }
    Token {
        #[prost(string, tag = 1)] name: String,
        #[prost(uint32, tag = 2)] role: u32,
        #[prost(message, optional, tag = 3)] created: Option<Time>,
        #[prost(bool, tag = 4)] revoked: bool,
    }
    Event {
        #[prost(message, optional, tag = 1)] created: Option<Time>,
        #[prost(string, tag = 2)] body: String,
    }
}

/// The file in which tokens are kept a second time.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TokenFile {
    #[prost(message, repeated, tag = 1)]
    pub tokens: Vec<HashedToken>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct HashedToken {
    #[prost(bytes = "vec", tag = 1)]
    pub hash: Vec<u8>,
    #[prost(message, optional, tag = 2)]
    pub token: Option<Token>,
}
