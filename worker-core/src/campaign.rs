//! What a worker holds of one campaign: its waiting runs, and what is known of its cells.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jtfarm_model::{CampaignId, CellId, Lease, LeaseId, LeasedCell, Run, Terms};

use crate::cell::{Cached, Cell, CellMode, ClassesKey, Modes};
use crate::collision::Copies;
use crate::controls::Controls;
use crate::{JobId, Now};

/// How far back fair shares look.
const SHARE_MEMORY: Duration = Duration::from_secs(60);

/// One leased run.
#[derive(Clone)]
pub struct Ticket {
    pub campaign: CampaignId,
    pub lease: LeaseId,
    pub run: Run,
    pub cell: Arc<LeasedCell>,
}

impl Ticket {
    pub fn job(&self) -> JobId {
        JobId { campaign: self.campaign, setup: self.cell.setup }
    }

    pub fn test(&self) -> &str {
        &self.cell.test.name
    }
}

#[derive(Default)]
pub struct Campaign {
    pub terms: Terms,
    pub waiting: VecDeque<Ticket>,
    /// It has every cell that has had a ticket.
    pub cells: HashMap<CellId, Cell>,
    /// The sum over its cells.
    pub unacknowledged_failures: u32,
    pub compiled: HashSet<ClassesKey>,
    /// Of all its cells together, for those whose recipes were derived and that are too short to earn a control.
    pub controls: Controls,
    /// By test, for those that have failed or that must run one copy at a time.
    pub copies: BTreeMap<String, Copies>,
    /// Some waiting runs may be of cells or jobs that are refused, or that have yet to be looked up.
    pub needs_review: bool,
    /// When it was last given a slot; `None` if never.
    pub last_served: Option<Now>,
    pub last_active: Now,
    /// The slot time that it has had, of which older parts weigh less.
    pub recent_use: Duration,
}

impl Campaign {
    pub fn add(&mut self, lease: &Lease, now: Now) {
        let mut cells = HashMap::new();
        for cell in &lease.cells {
            self.cells.entry(cell.id).or_default();
            if cell.one_copy_at_a_time {
                self.copies.entry(cell.test.name.clone()).or_default().assume_collisions();
            }
            cells.insert(cell.id, Arc::new(cell.clone()));
        }
        let ticket = |&run: &Run| {
            Some(Ticket {
                campaign: lease.campaign,
                lease: lease.id,
                run,
                cell: cells.get(&run.cell)?.clone(),
            })
        };
        self.waiting.extend(lease.runs.iter().filter_map(ticket));
        (self.terms, self.needs_review, self.last_active) = (lease.terms.clone(), true, now);
    }

    pub fn cell_mut(&mut self, id: CellId) -> &mut Cell {
        self.cells.entry(id).or_default()
    }

    pub fn put_back(&mut self, ticket: Ticket) {
        self.waiting.push_front(ticket);
        self.needs_review = true;
    }

    pub fn looked_up(&mut self, id: CellId, cached: Cached) {
        self.compiled.extend(cached.is_compiled.then_some(cached.classes));
        self.needs_review |= cached.refused.is_some();
        let cell = self.cell_mut(id);
        cell.refused = cell.refused.take().or(cached.refused);
        (cell.modes, cell.classes, cell.is_being_looked_up) = (cached.modes, cached.classes, false);
    }

    /// The test has been captured, so its cells with other flags may now have recipes by derivation.
    pub fn look_up_again(&mut self, test: &str) {
        for ticket in self.waiting.iter().filter(|ticket| ticket.test() == test) {
            let modes = &mut self.cells.entry(ticket.run.cell).or_default().modes;
            if modes.with_run_options == CellMode::Capturing {
                *modes = Modes::default();
                self.needs_review = true;
            }
        }
    }

    /// A job that has been prepared anew may have another cache.
    pub fn forget_modes(&mut self, setup: u32) {
        for ticket in self.waiting.iter().filter(|ticket| ticket.cell.setup == setup) {
            self.cells.entry(ticket.run.cell).or_default().modes = Modes::default();
        }
        self.needs_review = true;
    }

    /// The coordinator lends a refused cell again only if the operator has asked for another try.
    pub fn forget_shortfalls(&mut self) {
        for cell in self.cells.values_mut() {
            cell.refused.take_if(|reason| reason.kind.is_shortfall());
        }
    }

    /// Whether it has runs that wait for a slot or for the end of a check.
    pub fn has_waiting_work(&self) -> bool {
        !self.waiting.is_empty() || self.copies.values().any(Copies::is_being_checked)
    }

    pub fn count_use(&mut self, slots: u32, time: Duration) {
        self.recent_use =
            self.recent_use.mul_f64((-time.div_duration_f64(SHARE_MEMORY)).exp()) + time * slots;
    }
}
