//! The saved state of `compare`.

use jtfarm_model::stats::Pairs;
use jtfarm_model::{CompareState, SignaturePairs, TestPairs};
use prost::Message;

use crate::rows::{FromRow, Malformed, ToRow};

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

impl ToRow<CompareRow> for CompareState {
    fn to_row(&self) -> CompareRow {
        CompareRow {
            next_test: self.next_test.to_row(),
            pairs: self.pairs.to_row(),
            pooled: self.pooled.to_row(),
            pooled_verdict: self.pooled_verdict.to_row(),
            signatures: self.signatures.to_row(),
            has_new_failures: self.has_new_failures.to_row(),
            tests: self.tests.to_row(),
        }
    }
}

impl FromRow<CompareRow> for CompareState {
    fn from_row(row: CompareRow) -> Result<Self, Malformed> {
        Ok(Self {
            next_test: FromRow::from_row(row.next_test)?,
            pairs: FromRow::from_row(row.pairs)?,
            pooled: FromRow::from_row(row.pooled)?,
            pooled_verdict: FromRow::from_row(row.pooled_verdict)?,
            signatures: FromRow::from_row(row.signatures)?,
            has_new_failures: FromRow::from_row(row.has_new_failures)?,
            tests: FromRow::from_row(row.tests)?,
        })
    }
}

impl ToRow<TestRow> for TestPairs {
    fn to_row(&self) -> TestRow {
        TestRow {
            pairs: self.pairs.to_row(),
            failures: self.failures.to_row(),
            verdict: self.verdict.to_row(),
            signatures: self.signatures.to_row(),
            both_in_a_row: self.both_in_a_row.to_row(),
            is_within_tolerance: self.is_within_tolerance.to_row(),
        }
    }
}

impl FromRow<TestRow> for TestPairs {
    fn from_row(row: TestRow) -> Result<Self, Malformed> {
        Ok(Self {
            pairs: FromRow::from_row(row.pairs)?,
            failures: FromRow::from_row(row.failures)?,
            verdict: FromRow::from_row(row.verdict)?,
            signatures: FromRow::from_row(row.signatures)?,
            both_in_a_row: FromRow::from_row(row.both_in_a_row)?,
            is_within_tolerance: FromRow::from_row(row.is_within_tolerance)?,
        })
    }
}

impl ToRow<SignatureRow> for SignaturePairs {
    fn to_row(&self) -> SignatureRow {
        SignatureRow {
            signature: self.signature.to_row(),
            aimed: self.aimed.to_row(),
            pairs: self.pairs.to_row(),
            verdict: self.verdict.to_row(),
        }
    }
}

impl FromRow<SignatureRow> for SignaturePairs {
    fn from_row(row: SignatureRow) -> Result<Self, Malformed> {
        Ok(Self {
            signature: FromRow::from_row(row.signature)?,
            aimed: FromRow::from_row(row.aimed)?,
            pairs: FromRow::from_row(row.pairs)?,
            verdict: FromRow::from_row(row.verdict)?,
        })
    }
}

impl ToRow<PairsRow> for Pairs {
    fn to_row(&self) -> PairsRow {
        PairsRow { only_a: self.only_a.to_row(), only_b: self.only_b.to_row(), both: self.both.to_row() }
    }
}

impl FromRow<PairsRow> for Pairs {
    fn from_row(row: PairsRow) -> Result<Self, Malformed> {
        Ok(Self {
            only_a: FromRow::from_row(row.only_a)?,
            only_b: FromRow::from_row(row.only_b)?,
            both: FromRow::from_row(row.both)?,
        })
    }
}
