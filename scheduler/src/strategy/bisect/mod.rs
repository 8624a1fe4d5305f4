//! The first bad build of an ordered list.
//!
//! A Bayesian search gives each run to the build whose result is expected to say most. Its likely answer is
//! then confirmed on fresh runs, or given up, and the search goes on. So if the search's assumptions are wrong, an
//! answer costs more runs and is as sure.

mod confirmation;

use jtfarm_bisect::{Posterior, Prior};
use jtfarm_model::stats::Sample;
use jtfarm_model::{Answer, BisectState, Bisection, CellId, Claim, Confirmation, Seen, StrategyState};

use super::pairs::{NextPair, is_aimed, take_pair};
use super::{Cells, Misfit, Strategy, Supply, require, require_possible};

/// A claim is put to the test when it is this likely, and given up when it has become that unlikely.
const WORTH_CONFIRMING: f64 = 0.65;
const HOPELESS: f64 = 0.25;
/// On a large farm, runs are chosen in this many lots.
const MOST_LOTS: usize = 32;

pub struct Bisect {
    prior: Prior,
    state: BisectState,
}

/// The chance of a claim about two builds, from each build's chance of being the first bad one.
fn chance_of(claim: Claim, [older, newer]: [u32; 2], chances: &[f64]) -> f64 {
    let of_rise = chances[older as usize + 1..=newer as usize].iter().sum();
    match claim {
        Claim::Rise => of_rise,
        Claim::NoRise => 1.0 - of_rise,
    }
}

impl Bisect {
    pub fn new(builds: u32, rate: Option<f64>) -> Self {
        let state = BisectState { builds: vec![Sample::default(); builds as usize], ..Default::default() };
        Self { prior: Prior::new(rate), state }
    }

    fn posterior(&self) -> Posterior {
        Posterior::of_list(&self.prior, &self.state.builds)
    }

    fn is_final(&self) -> bool {
        self.state.attempt.as_ref().is_some_and(confirmation::has_succeeded)
    }

    /// The two builds that are being compared, the older first.
    fn pair(&self) -> Option<[u32; 2]> {
        self.state.attempt.map(|it| [it.confirmation.older, it.confirmation.newer])
    }

    fn running_builds(&self, cells: &dyn Cells) -> Vec<u32> {
        let builds = 0..self.state.builds.len() as u32;
        builds.filter(|&build| cells.supply(CellId(build)) != Supply::Refused).collect()
    }

    fn count(&mut self, build: u32, failed: bool, posterior: &mut Posterior) {
        self.state.builds[build as usize].count(failed);
        if failed {
            // A failure can revive rates that the posterior has left out.
            *posterior = self.posterior();
        } else {
            posterior.add_passes(build, 1);
        }
    }

    /// Begins to confirm a claim, if one is likely enough. Passes alone prove nothing, as the rate may be tiny.
    fn choose_claim(&mut self, posterior: &Posterior, cells: &dyn Cells) {
        let running = self.running_builds(cells);
        let [oldest, .., newest] = running[..] else { return };
        if self.state.builds.iter().all(|build| build.failures == 0) {
            return;
        }
        // A build that does not run cannot be told from the next.
        let rises = running.windows(2).map(|pair| (Claim::Rise, [pair[0], pair[1]]));
        let chances = posterior.chances();
        let likely = rises
            .chain([(Claim::NoRise, [oldest, newest])])
            .find(|&(claim, builds)| chance_of(claim, builds, &chances) >= WORTH_CONFIRMING);
        if let Some((claim, builds)) = likely {
            self.state.attempt = Some(confirmation::begin(claim, builds, self.state.error_spent));
            self.state.asked.clear();
        }
    }

    fn give_up_claim(&mut self) {
        self.state.error_spent += self.state.attempt.take().as_ref().map_or(0.0, confirmation::error_lost);
    }

    /// Uses the next pair of the two builds that are being compared. False if it has yet to come.
    fn confirm(&mut self, builds: [u32; 2], posterior: &mut Posterior, cells: &mut dyn Cells) -> bool {
        match (take_pair(cells, builds.map(CellId)), &mut self.state.attempt) {
            (NextPair::Missing, _) | (_, None) => return false,
            (NextPair::Void, _) => {}
            (NextPair::Refused, _) => self.give_up_claim(),
            (NextPair::Taken(symptoms), Some(attempt)) => {
                let (claim, failed) = (attempt.confirmation.claim, symptoms.each_ref().map(is_aimed));
                confirmation::count(attempt, failed, posterior);
                builds
                    .into_iter()
                    .zip(failed)
                    .for_each(|(build, failed)| self.count(build, failed, posterior));
                if !self.is_final() && chance_of(claim, builds, &posterior.chances()) < HOPELESS {
                    self.give_up_claim();
                    self.choose_claim(posterior, cells);
                }
            }
        }
        true
    }

    /// Uses the result that the search has waited for longest. False if it has yet to come.
    ///
    /// Claims are chosen here, after each result, and not when results run out. The next run would then be a
    /// slow one, perhaps a timeout, and so not fresh.
    fn search(&mut self, posterior: &mut Posterior, cells: &mut dyn Cells) -> bool {
        let Some(&build) = self.state.asked.front() else { return false };
        let seen = match cells.supply(CellId(build)) {
            Supply::Awaited => return false,
            Supply::Spent | Supply::Refused => Some(Seen::Void),
            Supply::Ready => cells.take(CellId(build)).seen,
        };
        self.state.asked.pop_front();
        if seen != Some(Seen::Void) {
            let failed = is_aimed(&seen.and_then(Seen::symptom));
            self.count(build, failed, posterior);
            if failed {
                // The rest were chosen in the belief that this one would pass.
                self.state.asked.clear();
            }
        }
        self.choose_claim(posterior, cells);
        true
    }

    /// Runs are chosen ahead as if those before them will pass, which most do.
    fn ask(&mut self, mut posterior: Posterior, cells: &dyn Cells) {
        let window = 2 * cells.slots() as usize;
        let lot = window.div_ceil(MOST_LOTS);
        let is_open = |build: &u32| matches!(cells.supply(CellId(*build)), Supply::Ready | Supply::Awaited);
        let open: Vec<u32> = (0..self.state.builds.len() as u32).filter(is_open).collect();
        let asked = &mut self.state.asked;
        for same in asked.make_contiguous().chunk_by(|a, b| a == b) {
            posterior.add_passes(same[0], same.len());
        }
        while asked.len() + lot <= window {
            let information = posterior.information_in_list();
            let best =
                open.iter().max_by(|&&a, &&b| information[a as usize].total_cmp(&information[b as usize]));
            let Some(&best) = best else { return };
            asked.extend(std::iter::repeat_n(best, lot));
            posterior.add_passes(best, lot);
        }
    }

    fn use_results(&mut self, posterior: &mut Posterior, cells: &mut dyn Cells) {
        while !self.is_final() {
            let has_moved = match self.pair() {
                Some(builds) => self.confirm(builds, posterior, cells),
                None => self.search(posterior, cells),
            };
            if !has_moved {
                return;
            }
        }
    }
}

impl Strategy for Bisect {
    fn steer(&mut self, cells: &mut dyn Cells) {
        loop {
            let mut posterior = self.posterior();
            self.use_results(&mut posterior, cells);
            // With one build that runs there is nothing to compare it with.
            if self.pair().is_some() || self.running_builds(cells).len() < 2 {
                self.state.asked.clear();
                break;
            }
            self.ask(posterior, cells);
            if self.state.asked.front().is_none_or(|&build| cells.supply(CellId(build)) != Supply::Ready) {
                break;
            }
        }
        let mut wanted = vec![0; self.state.builds.len()];
        self.state.asked.iter().for_each(|&build| wanted[build as usize] += 1);
        for build in self.pair().filter(|_| !self.is_final()).into_iter().flatten() {
            wanted[build as usize] = cells.slots() + 1;
        }
        (0..).map(CellId).zip(wanted).for_each(|(cell, runs)| cells.want(cell, runs));
    }

    fn answer(&self, _: &dyn Cells) -> Answer {
        let mut probabilities = self.posterior().chances();
        probabilities.pop();
        let (is_final, confirmation) = (self.is_final(), self.state.attempt.map(|it| it.confirmation));
        let first_bad = confirmation
            .filter(|it| is_final && it.claim == Claim::Rise && it.newer == it.older + 1)
            .map(|it| it.newer);
        let samples = self.state.builds.clone();
        Answer::Bisection(Bisection { probabilities, samples, first_bad, is_final, confirmation })
    }

    fn state(&self) -> StrategyState {
        StrategyState::Bisect(self.state.clone())
    }

    fn restore(&mut self, state: StrategyState, _: u32) -> Result<(), Misfit> {
        let StrategyState::Bisect(state) = state else { return Err(Misfit::KIND) };
        let exists = |build: u32| (build as usize) < state.builds.len();
        require(
            state.builds.len() == self.state.builds.len() && state.asked.iter().copied().all(exists),
            "it has another number of builds",
        )?;
        state.builds.iter().copied().try_for_each(require_possible)?;
        require((0.0..=confirmation::ERROR).contains(&state.error_spent), "its error is out of range")?;
        if let Some(attempt) = &state.attempt {
            let Confirmation { older, newer, older_runs, newer_runs, .. } = attempt.confirmation;
            require(older < newer && exists(newer), "it confirms a build that the plan does not have")?;
            [older_runs, newer_runs].into_iter().try_for_each(require_possible)?;
            require(
                (0.0..=confirmation::ERROR - state.error_spent).contains(&attempt.error)
                    && (0.0..f64::INFINITY).contains(&attempt.wealth),
                "its error is out of range",
            )?;
        }
        self.state = state;
        Ok(())
    }

    fn paired_with(&self, cell: CellId) -> Option<CellId> {
        match self.pair()?.map(CellId) {
            [own, other] | [other, own] if own == cell => Some(other),
            _ => None,
        }
    }
}
