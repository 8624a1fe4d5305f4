//! Counts pairs of runs by signature, for one test or for all together.

use jtfarm_model::stats::Pairs;
use jtfarm_model::{SignaturePairs, Symptom, Verdict};

/// Further signatures are counted as one, which has the empty name.
const MOST_SIGNATURES: usize = 100;
/// B is not cleared while it has this many failures of a kind that A has never had.
const SUSPICIOUS: u64 = 3;

pub fn count(signatures: &mut Vec<SignaturePairs>, symptoms: [Option<&Symptom>; 2]) {
    let [a, b] = symptoms.map(|symptom| symptom.map(|it| place(signatures, it)));
    for index in [a, b.filter(|_| a != b)].into_iter().flatten() {
        signatures[index].pairs.count(a == Some(index), b == Some(index));
    }
}

/// The index under which a failure is counted.
fn place(signatures: &mut Vec<SignaturePairs>, symptom: &Symptom) -> usize {
    let is_known = signatures.iter().any(|it| it.signature == symptom.signature);
    let name = if is_known || signatures.len() < MOST_SIGNATURES { &symptom.signature } else { "" };
    let index = signatures.iter().position(|it| it.signature == name).unwrap_or_else(|| {
        signatures.push(SignaturePairs { signature: name.to_owned(), ..SignaturePairs::default() });
        signatures.len() - 1
    });
    signatures[index].aimed |= symptom.aimed;
    index
}

/// `error` is the chance of a wrong claim in each direction.
pub fn difference(pairs: Pairs, error: f64) -> Verdict {
    if pairs.swapped().shows_b_fails_more(error) {
        Verdict::AFailsMore
    } else if pairs.shows_b_fails_more(error) {
        Verdict::BFailsMore
    } else {
        Verdict::Undecided
    }
}

/// The part of `error` for the signature at this index. The parts add up to it, however many there will be.
pub fn share_of(error: f64, index: usize) -> f64 {
    error / ((index + 1) * (index + 2)) as f64
}

/// Gives a verdict to those that have none. All share `error`, in each direction.
pub fn judge(signatures: &mut [SignaturePairs], error: f64) {
    for (index, one) in signatures.iter_mut().enumerate() {
        if one.verdict == Verdict::Undecided {
            one.verdict = difference(one.pairs, share_of(error, index));
        }
    }
}

pub fn any_is_worse(signatures: &[SignaturePairs]) -> bool {
    signatures.iter().any(|one| one.aimed && one.verdict == Verdict::BFailsMore)
}

pub fn any_is_suspicious(signatures: &[SignaturePairs]) -> bool {
    signatures.iter().any(|one| one.aimed && one.pairs.a() == 0 && one.pairs.b() >= SUSPICIOUS)
}
