//! The saved state of `compare`.

use jtfarm_model::stats::Pairs;
use jtfarm_model::{CompareState, SignaturePairs, TestPairs};
use prost::Message;

use crate::rows::{FromRow, Malformed, ToRow, same_fields};

#[derive(Message)]
pub struct CompareRow {
    #[prost(uint32, tag = "1")]
    next_test: u32,
    #[prost(uint64, tag = "2")]
    pairs: u64,
    #[prost(message, required, tag = "3")]
    pooled: PairsRow,
    #[prost(uint32, tag = "4")]
    pooled_verdict: u32,
    #[prost(message, repeated, tag = "5")]
    signatures: Vec<SignatureRow>,
    #[prost(bool, tag = "6")]
    has_new_failures: bool,
    #[prost(message, repeated, tag = "7")]
    tests: Vec<TestRow>,
}

#[derive(Message)]
struct TestRow {
    #[prost(uint64, tag = "1")]
    pairs: u64,
    #[prost(message, required, tag = "2")]
    failures: PairsRow,
    #[prost(uint32, tag = "3")]
    verdict: u32,
    #[prost(message, repeated, tag = "4")]
    signatures: Vec<SignatureRow>,
    #[prost(uint64, tag = "5")]
    both_in_a_row: u64,
    #[prost(bool, tag = "6")]
    is_within_tolerance: bool,
}

#[derive(Message)]
struct SignatureRow {
    #[prost(string, tag = "1")]
    signature: String,
    #[prost(bool, tag = "2")]
    aimed: bool,
    #[prost(message, required, tag = "3")]
    pairs: PairsRow,
    #[prost(uint32, tag = "4")]
    verdict: u32,
}

#[derive(Message)]
struct PairsRow {
    #[prost(uint64, tag = "1")]
    only_a: u64,
    #[prost(uint64, tag = "2")]
    only_b: u64,
    #[prost(uint64, tag = "3")]
    both: u64,
}

same_fields!(CompareState => CompareRow {
    next_test, pairs, pooled, pooled_verdict, signatures, has_new_failures, tests
});
same_fields!(TestPairs => TestRow {
    pairs, failures, verdict, signatures, both_in_a_row, is_within_tolerance
});
same_fields!(SignaturePairs => SignatureRow { signature, aimed, pairs, verdict });
same_fields!(Pairs => PairsRow { only_a, only_b, both });
