//! How a search takes the results of one cell.

use jtfarm_model::stats::Sample;
use jtfarm_model::{FailedTrials, Seen, Trials, Variation};

use super::{Cells, Misfit, Supply, require, require_possible};

/// How many runs must be out at once to oversubscribe a worker; 0 if the variation does not.
pub fn runs_to_oversubscribe(variation: &Variation, cells: &dyn Cells) -> u32 {
    const SLOTS_OF_A_LARGE_WORKER: u32 = 64;
    variation.conditions.oversubscribe * cells.slots().min(SLOTS_OF_A_LARGE_WORKER)
}

/// Takes results until there are `most` trials, and says how many it took.
pub fn gather(trials: &mut Trials, cells: &mut dyn Cells, most: u64) -> u32 {
    let mut taken = 0;
    while trials.count < most && cells.supply(trials.cell) == Supply::Ready {
        let trial = cells.take(trials.cell);
        taken += 1;
        trials.count += u64::from(trial.seen != Some(Seen::Void));
        if let Some(symptom) = trial.seen.and_then(Seen::symptom).filter(|symptom| symptom.aimed) {
            let first = FailedTrials {
                count: 0,
                ordinal: trial.ordinal,
                strain: symptom.strain,
                disturbed: Default::default(),
            };
            let failures = trials.failures.entry(symptom.signature).or_insert(first);
            failures.count += 1;
            failures.disturbed = symptom.disturbed;
        }
    }
    taken
}

/// Checks that saved trials can be those of a plan with this many cells.
pub fn fit_plan(trials: &Trials, cells: u32) -> Result<(), Misfit> {
    require(trials.cell.0 < cells, "it names a cell that the plan does not have")?;
    let failures = trials.failures.values().map(|it| it.count).fold(0, u64::saturating_add);
    require_possible(Sample::new(failures, trials.count))
}
