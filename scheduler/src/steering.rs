//! Joins a campaign to its strategy.

use jtfarm_model::{Answer, Cell, CellId, Run, StrategyState, Variation};

use crate::campaign::LiveCampaign;
use crate::cell;
use crate::strategy::{Cells, Supply, Trial, strategy};

impl LiveCampaign {
    /// Goes on from a saved state. An answer that is final stands as it was given.
    pub fn resume_strategy(&mut self, state: Option<StrategyState>) {
        if !self.campaign.answer.as_ref().is_some_and(Answer::is_final) {
            self.begin_strategy(state);
        }
    }

    fn begin_strategy(&mut self, state: Option<StrategyState>) {
        let Some(question) = &self.plan.question else { return };
        // Cells that a search has added are no part of its question.
        let asked = self.plan.cells().filter(|&cell| !self.plan.setup(cell).is_added()).count() as u32;
        let mut strategy = strategy(question, asked, self.campaign.settings.aim.is_some());
        if let Some(Err(misfit)) = state.map(|state| strategy.restore(state, self.campaign.progress.cells)) {
            tracing::warn!(campaign = %self.campaign.id, "{misfit}; the question starts again on new runs");
        }
        self.campaign.answer = Some(strategy.answer(self));
        (self.strategy, self.has_news) = (Some(strategy), true);
    }

    /// What replays have shown may be false, so the question is asked anew, of jtreg alone.
    pub fn start_over(&mut self) {
        self.campaign.settings.no_replay = true;
        for id in self.cell_ids() {
            self.want(id, 0);
            self.update(id, cell::void_results);
        }
        self.begin_strategy(None);
        self.refresh_all();
    }

    pub fn steer(&mut self) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        let Some(mut strategy) = self.strategy.take() else { return };
        let was_over = self.is_over();
        strategy.steer(self);
        self.campaign.answer = Some(strategy.answer(self));
        self.unsaved.strategy = Some(strategy.state());
        (self.strategy, self.has_news) = (Some(strategy), false);
        if self.is_over() != was_over {
            self.has_shrunk = true;
            self.refresh_all();
        }
    }

    /// The run that is compared with this one and so goes to the same worker, and whether it goes first.
    /// That is by lot, so that neither is always the one that starts beside the other.
    pub fn partner(&self, run: Run) -> Option<(Run, bool)> {
        let cell = self.strategy.as_ref()?.paired_with(run.cell)?;
        // The results of the two cells are taken in step, from wherever each has got to.
        let ahead = run.ordinal.checked_sub(cell::prefix_end(self.state(run.cell)))?;
        let partner = Run { cell, ordinal: cell::prefix_end(self.state(cell)) + ahead };
        let own = run.id(self.campaign.id);
        Some((partner, partner.id(self.campaign.id).0.as_bytes()[15] < own.0.as_bytes()[15]))
    }
}

impl Cells for LiveCampaign {
    fn supply(&self, id: CellId) -> Supply {
        let state = self.state(id);
        let next = cell::prefix_end(state);
        if state.done.contains(&next) {
            Supply::Ready
        } else if self.is_filtered(id) || cell::is_refused(state) {
            Supply::Refused
        } else if next >= cell::ordinal_limit(state, &self.campaign.settings.stop) {
            Supply::Spent
        } else {
            Supply::Awaited
        }
    }

    fn fell_short(&self, id: CellId) -> bool {
        self.state(id).not_run.as_ref().is_some_and(|reason| reason.kind.is_shortfall())
    }

    fn unusable_flags(&self, id: CellId) -> &[String] {
        self.state(id).not_run.as_ref().map_or(&[], |reason| &reason.unusable_flags)
    }

    fn test_name(&self, id: CellId) -> &str {
        &self.plan.test(self.cell(id)).name
    }

    fn take(&mut self, id: CellId) -> Trial {
        let mut trial = None;
        self.update(id, |state| trial = cell::next_trial(state));
        trial.expect("its supply is ready")
    }

    fn want(&mut self, id: CellId, runs: u32) {
        self.set_quota(id, cell::prefix_end(self.state(id)).saturating_add(runs));
    }

    fn add(&mut self, base: CellId, variation: &Variation) -> CellId {
        let base = self.cell(base);
        let setup = self.plan.add_variation(base, variation);
        let id = CellId(self.campaign.progress.cells);
        let is_filtered = self.plan.setups[setup as usize].filters(base.test);
        self.add_cell(Cell { id, setup, test: base.test }, is_filtered);
        id
    }

    fn millis(&self, id: CellId) -> Option<u32> {
        self.state(id).recent_millis
    }

    fn slots(&self) -> u32 {
        self.fleet.slots.max(1)
    }
}
