//! The saved state of `compare`.

use itertools::Itertools;
use jtfarm_model::stats::Pairs;
use jtfarm_model::{CompareState, SignaturePairs, TestPairs, Verdict};
use prost::{Enumeration, Message};

use super::damaged;
use crate::{Result, StoreError};

#[derive(Message)]
pub struct CompareRow {
    #[prost(uint32, tag = "1")]
    next_test: u32,
    #[prost(uint64, tag = "2")]
    pairs: u64,
    #[prost(message, required, tag = "3")]
    pooled: PairsRow,
    #[prost(enumeration = "VerdictRow", tag = "4")]
    pooled_verdict: i32,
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
    #[prost(enumeration = "VerdictRow", tag = "3")]
    verdict: i32,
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
    #[prost(enumeration = "VerdictRow", tag = "4")]
    verdict: i32,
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

#[derive(Clone, Copy, Debug, Enumeration)]
enum VerdictRow {
    Undecided = 0,
    AFailsMore = 1,
    BFailsMore = 2,
    NoDifference = 3,
}

fn encode_verdict(verdict: Verdict) -> i32 {
    let row = match verdict {
        Verdict::Undecided => VerdictRow::Undecided,
        Verdict::AFailsMore => VerdictRow::AFailsMore,
        Verdict::BFailsMore => VerdictRow::BFailsMore,
        Verdict::NoDifference => VerdictRow::NoDifference,
    };
    row.into()
}

fn decode_verdict(number: i32) -> Result<Verdict> {
    Ok(match VerdictRow::try_from(number).map_err(damaged)? {
        VerdictRow::Undecided => Verdict::Undecided,
        VerdictRow::AFailsMore => Verdict::AFailsMore,
        VerdictRow::BFailsMore => Verdict::BFailsMore,
        VerdictRow::NoDifference => Verdict::NoDifference,
    })
}

impl From<&CompareState> for CompareRow {
    fn from(state: &CompareState) -> Self {
        Self {
            next_test: state.next_test,
            pairs: state.pairs,
            pooled: state.pooled.into(),
            pooled_verdict: encode_verdict(state.pooled_verdict),
            signatures: state.signatures.iter().map_into().collect(),
            has_new_failures: state.has_new_failures,
            tests: state.tests.iter().map_into().collect(),
        }
    }
}

impl TryFrom<CompareRow> for CompareState {
    type Error = StoreError;

    fn try_from(row: CompareRow) -> Result<Self> {
        Ok(Self {
            next_test: row.next_test,
            pairs: row.pairs,
            pooled: row.pooled.into(),
            pooled_verdict: decode_verdict(row.pooled_verdict)?,
            signatures: row.signatures.into_iter().map(TryInto::try_into).try_collect()?,
            has_new_failures: row.has_new_failures,
            tests: row.tests.into_iter().map(TryInto::try_into).try_collect()?,
        })
    }
}

impl From<&TestPairs> for TestRow {
    fn from(test: &TestPairs) -> Self {
        Self {
            pairs: test.pairs,
            failures: test.failures.into(),
            verdict: encode_verdict(test.verdict),
            signatures: test.signatures.iter().map_into().collect(),
            both_in_a_row: test.both_in_a_row,
            is_within_tolerance: test.is_within_tolerance,
        }
    }
}

impl TryFrom<TestRow> for TestPairs {
    type Error = StoreError;

    fn try_from(row: TestRow) -> Result<Self> {
        Ok(Self {
            pairs: row.pairs,
            failures: row.failures.into(),
            verdict: decode_verdict(row.verdict)?,
            signatures: row.signatures.into_iter().map(TryInto::try_into).try_collect()?,
            both_in_a_row: row.both_in_a_row,
            is_within_tolerance: row.is_within_tolerance,
        })
    }
}

impl From<&SignaturePairs> for SignatureRow {
    fn from(one: &SignaturePairs) -> Self {
        let (pairs, verdict) = (one.pairs.into(), encode_verdict(one.verdict));
        Self { signature: one.signature.clone(), aimed: one.aimed, pairs, verdict }
    }
}

impl TryFrom<SignatureRow> for SignaturePairs {
    type Error = StoreError;

    fn try_from(SignatureRow { signature, aimed, pairs, verdict }: SignatureRow) -> Result<Self> {
        Ok(Self { signature, aimed, pairs: pairs.into(), verdict: decode_verdict(verdict)? })
    }
}

impl From<Pairs> for PairsRow {
    fn from(Pairs { only_a, only_b, both }: Pairs) -> Self {
        Self { only_a, only_b, both }
    }
}

impl From<PairsRow> for Pairs {
    fn from(PairsRow { only_a, only_b, both }: PairsRow) -> Self {
        Self { only_a, only_b, both }
    }
}
