//! The variations that a search tries, what each has shown, and how new ones come of those.

use std::collections::BTreeMap;

use jtfarm_model::{CellId, Disturbance, SearchArm, Strain, Trials, Variation};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use super::shorten::next_longer;
use super::{Cells, Supply};

/// No condition makes a run this much slower than the control, so one that is has hung.
const HANG_FACTOR: u32 = 100;
/// Of one cell of the plan.
const MOST_LEADS: usize = 100;
const PASSES_TO_LENGTHEN_LEAD: u64 = 2;

pub struct Arms {
    /// The controls come first, in the order of their cells.
    pub all: Vec<SearchArm>,
    pub controls: usize,
    /// Even a failure for lack of time or memory is what the user is after.
    pub wants_every_failure: bool,
}

pub fn is_open(arm: &SearchArm, cells: &dyn Cells) -> bool {
    arm.trials.as_ref().is_none_or(|trials| cells.supply(trials.cell) == Supply::Awaited)
}

/// Whether it repeats what was done to one run that failed under random disturbances.
pub fn is_lead(arm: &SearchArm) -> bool {
    arm.group.is_none() && !arm.variation.disturbances.is_empty() && !arm.variation.is_random()
}

impl Arms {
    pub fn control(&self, arm: &SearchArm) -> &Trials {
        self.all[arm.base.0 as usize].trials.as_ref().expect("a control has its cell")
    }

    /// An arm's failures by signature, each with whether the variation has caused it by itself.
    pub fn failures<'a>(
        &'a self,
        arm: &'a SearchArm,
        cells: &dyn Cells,
    ) -> impl Iterator<Item = (&'a String, u64, bool)> + use<'a> {
        let (control, control_millis) = (self.control(arm), cells.millis(arm.base));
        arm.trials.iter().flat_map(|trials| &trials.failures).map(move |(signature, failures)| {
            let is_strain = match failures.strain {
                Strain::None => false,
                Strain::Resources => true,
                // The worker has allowed for the disturbances in that limit.
                Strain::Time { .. }
                    if failures.disturbed.disturbances.iter().any(Disturbance::is_timeout) =>
                {
                    false
                }
                Strain::Time { millis } => control_millis.is_none_or(|usual| millis / HANG_FACTOR < usual),
            };
            let is_wanted = self.wants_every_failure || control.failures.contains_key(signature);
            (signature, failures.count, is_strain && !is_wanted)
        })
    }

    /// How many of its failures are side effects, or how many are not.
    pub fn count(&self, arm: &SearchArm, of_side_effects: bool, cells: &dyn Cells) -> u64 {
        self.failures(arm, cells).filter(|it| it.2 == of_side_effects).map(|it| it.1).sum()
    }

    /// A lead with its pauses one step longer, if they may have been only just enough for the run that failed.
    fn lengthened(&self, lead: &SearchArm, cells: &dyn Cells) -> Option<SearchArm> {
        let Variation { disturbances, .. } = &lead.variation;
        let has_passed = lead.runs() >= self.count(lead, false, cells) + PASSES_TO_LENGTHEN_LEAD;
        // A test that fails by itself has mostly false leads, and a time limit allows only for the pauses as they are.
        let may_help = self.control(lead).failures.is_empty()
            && !lead.variation.has_long_pause()
            && !disturbances.iter().any(Disturbance::is_timeout);
        (has_passed && may_help).then(|| {
            let disturbances = disturbances.iter().map(|it| it.clone().map_millis(next_longer)).collect();
            SearchArm::new(lead.base, None, Variation { disturbances, ..lead.variation.clone() })
        })
    }

    /// Makes an arm of what was done to the last run that failed in each way under random disturbances.
    pub fn follow_leads(&mut self, cells: &dyn Cells) {
        let followed = self.all.iter().filter(|arm| is_lead(arm));
        let mut leads: Vec<SearchArm> = followed.filter_map(|lead| self.lengthened(lead, cells)).collect();
        for arm in self.all.iter().filter(|arm| arm.variation.is_random()) {
            let Some(trials) = &arm.trials else { continue };
            for (signature, ..) in self.failures(arm, cells).filter(|it| !it.2) {
                let disturbances = trials.failures[signature].disturbed.disturbances.clone();
                if !disturbances.iter().all(|it| it.is_timeout() || it.is_random()) {
                    leads.push(SearchArm::new(
                        arm.base,
                        None,
                        Variation { disturbances, ..arm.variation.clone() },
                    ));
                }
            }
        }
        for lead in leads {
            if self.all.iter().filter(|arm| arm.base == lead.base && is_lead(arm)).count() < MOST_LEADS {
                self.add_if_new(lead);
            }
        }
    }

    /// Adds each kind of random disturbance to an arm under which the test fails only at times.
    pub fn disturb_too(&mut self, index: usize) {
        let SearchArm { base, variation, .. } = self.all[index].clone();
        if !variation.disturbances.is_empty() {
            return;
        }
        let only_disturbs = |arm: &&SearchArm| {
            arm.base == base && arm.variation.is_random() && arm.variation.parts().len() == 1
        };
        let with = |arm: &SearchArm| {
            SearchArm::new(base, arm.group.clone(), [&variation, &arm.variation].into_iter().collect())
        };
        let new: Vec<SearchArm> = self.all.iter().filter(only_disturbs).map(with).collect();
        new.into_iter().for_each(|arm| self.add_if_new(arm));
    }

    /// Two or three candidates of different groups, from those that run and cause nothing by themselves.
    pub fn combine(&mut self, number: u64, cells: &dyn Cells) {
        let mut random = SmallRng::seed_from_u64(number);
        let base = CellId((number % self.controls as u64) as u32);
        let mut groups: BTreeMap<&String, Vec<&Variation>> = BTreeMap::new();
        for arm in self.all.iter().filter(|arm| arm.base == base && arm.runs() > 0 && is_open(arm, cells)) {
            if let Some(group) = arm.group.as_ref().filter(|_| self.failures(arm, cells).all(|it| !it.2)) {
                groups.entry(group).or_default().push(&arm.variation);
            }
        }
        let count = random.random_range(2..=3);
        let chosen = groups.values().choose_multiple(&mut random, count);
        let variation: Variation =
            chosen.iter().filter_map(|group| group.choose(&mut random).copied()).collect();
        self.add_if_new(SearchArm::new(base, None, variation));
    }

    fn add_if_new(&mut self, new: SearchArm) {
        if self.all.iter().all(|arm| (arm.base, &arm.variation) != (new.base, &new.variation)) {
            self.all.push(new);
        }
    }

    /// Where the JVM cannot use some of an arm's flags, the rest of that arm is tried without them.
    pub fn drop_unusable_flags(&mut self, cells: &dyn Cells) {
        let rest_of = |arm: &SearchArm| {
            let unusable = cells.unusable_flags(arm.trials.as_ref()?.cell);
            if unusable.is_empty() {
                return None;
            }
            let mut parts = arm.variation.parts();
            parts.retain(|part| !part.flags.iter().any(|flag| unusable.contains(flag)));
            let is_worth_trying = !parts.iter().all(Variation::only_unlocks);
            is_worth_trying.then(|| SearchArm::new(arm.base, arm.group.clone(), parts.iter().collect()))
        };
        let rests: Vec<SearchArm> = self.all.iter().filter_map(rest_of).collect();
        rests.into_iter().for_each(|rest| self.add_if_new(rest));
    }
}
