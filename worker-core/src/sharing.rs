//! Decides what a free slot goes to: by priority, then evenly between users, then between their campaigns.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::time::Duration;

use jtfarm_jtreg::invocation::MAX_CONCURRENCY;
use jtfarm_model::{CampaignId, Conditions, MAX_LOAD, Machine};

use crate::Now;
use crate::campaign::{Campaign, Ticket};
use crate::choice::{Choice, Obstacles};
use crate::collision::Trial;
use crate::jobs::Jobs;
use crate::slots::{Slots, Task};
use crate::task::TaskId;

/// A jtreg process is wound up for a campaign that has had no slot for this long.
const TURN: Duration = Duration::from_secs(30);
/// Runs that suit the worker's present load go ahead of those that do not for this long.
const CONDITIONS_TURN: Duration = Duration::from_secs(10);
/// Busy threads on each processor. That is at least what a second copy of a test takes of the machine.
const LOAD_OF_A_COPY: u32 = 2;

pub enum Decision {
    Start {
        campaign: CampaignId,
        choices: Vec<Choice>,
        slots: u32,
    },
    /// Run the cell of this ticket for a check for collisions.
    Try {
        trial: Trial,
        ticket: Ticket,
        conditions: Conditions,
    },
    /// Nothing can start before these jtreg processes have finished the tests that they have begun.
    WindUp(Vec<TaskId>),
    Wait,
}

/// The worker as it is at one moment.
pub struct Sharing<'a> {
    pub machine: &'a Machine,
    pub campaigns: &'a BTreeMap<CampaignId, Campaign>,
    pub jobs: &'a Jobs,
    pub slots: &'a Slots,
    pub is_draining: bool,
    pub now: Now,
}

impl Sharing<'_> {
    pub fn decide(&self) -> Decision {
        if self.slots.tasks.values().any(|task| task.has_whole_worker) {
            return Decision::Wait;
        }
        let active =
            self.campaigns.iter().filter(|(id, it)| it.has_waiting_work() || self.slots.held_by(**id) > 0);
        let capacity = active.map(|(_, campaign)| self.limit(campaign)).fold(self.machine.slots, u32::max);
        let free = capacity.saturating_sub(self.slots.held());
        if let Some(decision) = self.next_trial(free) {
            return decision;
        }
        let claims = self.claims();
        let mut obstacles = None;
        for &(id, campaign) in &claims {
            if free == 0 && !self.slots.tasks.values().any(|task| task.job.campaign != id && task.is_batch())
            {
                continue;
            }
            let obstacles = obstacles.get_or_insert_with(|| {
                Obstacles::of(self.campaigns, self.jobs, self.slots, self.is_draining, self.now)
            });
            let is_patient = self.now - self.slots.busy_since < CONDITIONS_TURN;
            let may_go = |choice: &Choice| !is_patient || self.slots.suits(choice.conditions);
            let Some(first) = obstacles.choices(campaign).find(may_go) else { continue };
            if !self.slots.suits(first.conditions) {
                if self.slots.tasks.values().any(|task| self.priority(task) > campaign.terms.priority) {
                    continue;
                }
                return self.wind_up(|_| true);
            }
            if free == 0 {
                return self.make_room(id, campaign);
            }
            if first.needs_whole_worker && !self.slots.tasks.is_empty() {
                return self.wind_up(|task| task.has_begun && self.priority(task) <= campaign.terms.priority);
            }
            let rivals = claims.iter().filter(|(_, other)| other.terms.priority == campaign.terms.priority);
            let limit = self.limit(campaign);
            let slots = free
                .min(limit - self.slots.held_by(id))
                .min(capacity.div_ceil(rivals.count() as u32))
                .min(MAX_CONCURRENCY);
            let choices = obstacles.batch(campaign, first, slots, limit);
            return Decision::Start { campaign: id, slots: slots.min(choices.len() as u32), choices };
        }
        Decision::Wait
    }

    /// The most slots that the campaign may hold under the present conditions.
    fn limit(&self, campaign: &Campaign) -> u32 {
        let per_slot = self.slots.shared_conditions().map_or(1, |shared| shared.oversubscribe.max(1));
        self.machine.slots_for(campaign.terms.slots) * per_slot
    }

    fn priority(&self, task: &Task) -> i32 {
        self.campaigns[&task.job.campaign].terms.priority
    }

    /// The campaigns that could use another slot, the best claim first.
    fn claims(&self) -> Vec<(CampaignId, &Campaign)> {
        let mut claims: Vec<_> = self.campaigns.iter().map(|(id, campaign)| (*id, campaign)).collect();
        claims.retain(|(id, campaign)| {
            !campaign.waiting.is_empty() && self.slots.held_by(*id) < self.limit(campaign)
        });
        claims.sort_by_cached_key(|&(id, campaign)| {
            let of_user = self.campaigns.iter().filter(|(_, other)| other.terms.user == campaign.terms.user);
            let held_by_user: u32 = of_user.clone().map(|(other, _)| self.slots.held_by(*other)).sum();
            let use_by_user: Duration = of_user.map(|(_, other)| other.recent_use).sum();
            let own = (self.slots.held_by(id), campaign.recent_use, campaign.last_served);
            (Reverse(campaign.terms.priority), held_by_user, use_by_user, own)
        });
        claims
    }

    /// A check holds results back, so it goes first. The second of a pair may take one slot too many.
    fn next_trial(&self, free: u32) -> Option<Decision> {
        let checks = self.campaigns.values().flat_map(|campaign| campaign.copies.values());
        for (trial, ticket) in checks.filter_map(|copies| copies.next_trial()) {
            let Some(job) = self.jobs.ready(ticket.job()) else { continue };
            if self.slots.runs().any(|run| run.ticket.test() == ticket.test()) {
                continue;
            }
            let mut conditions = job.options.conditions;
            if trial == Trial::AloneUnderLoad {
                let load = (conditions.load + conditions.oversubscribe.max(LOAD_OF_A_COPY)).min(MAX_LOAD);
                conditions = conditions.with(Conditions { load, ..Conditions::default() });
            }
            if !self.slots.suits(conditions) {
                return Some(self.wind_up(|_| true));
            }
            if free > 0 {
                return Some(Decision::Try { trial, ticket: ticket.clone(), conditions });
            }
        }
        None
    }

    /// Winds up the jtreg processes of campaigns that have more than their share.
    fn make_room(&self, claimant: CampaignId, campaign: &Campaign) -> Decision {
        let held = self.slots.held_by(claimant);
        let is_starved = held == 0 && campaign.last_served.is_none_or(|served| self.now - served > TURN);
        self.wind_up(|task| match self.priority(task).cmp(&campaign.terms.priority) {
            Ordering::Less => true,
            Ordering::Equal => {
                task.has_begun && task.job.campaign != claimant && (task.slots > held + 1 || is_starved)
            }
            Ordering::Greater => false,
        })
    }

    fn wind_up(&self, must_yield: impl Fn(&Task) -> bool) -> Decision {
        let yielding = self.slots.tasks.iter().filter(|(_, task)| task.is_batch() && must_yield(task));
        Decision::WindUp(yielding.map(|(id, _)| *id).collect())
    }
}
