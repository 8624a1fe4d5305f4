//! Takes the results of two cells in step, for strategies that compare them pair by pair.

use jtfarm_model::{CellId, Seen, Symptom};

use super::{Cells, Supply};

pub enum NextPair {
    /// How each run failed; `None` for a pass.
    Taken([Option<Symptom>; 2]),
    /// One of the runs does not count, so neither does the other.
    Void,
    /// A result has yet to come, or the cells have had all their runs.
    Missing,
    /// One of the cells does not run.
    Refused,
}

pub fn is_refused(cells: &dyn Cells, pair: [CellId; 2]) -> bool {
    pair.iter().any(|&cell| cells.supply(cell) == Supply::Refused)
}

pub fn take_pair(cells: &mut dyn Cells, pair: [CellId; 2]) -> NextPair {
    match pair.map(|cell| cells.supply(cell)) {
        [Supply::Ready, Supply::Ready] => {
            let seen = pair.map(|cell| cells.take(cell).seen);
            if seen.contains(&Some(Seen::Void)) {
                NextPair::Void
            } else {
                NextPair::Taken(seen.map(|seen| seen.and_then(Seen::symptom)))
            }
        }
        [Supply::Refused, _] | [_, Supply::Refused] => NextPair::Refused,
        _ => NextPair::Missing,
    }
}

/// Whether the run failed in a way that the campaign aims at.
pub fn is_aimed(symptom: &Option<Symptom>) -> bool {
    symptom.as_ref().is_some_and(|it| it.aimed)
}
