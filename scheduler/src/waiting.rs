//! Finds out why each running campaign waits, where it stands in the queue, and when it should end.
//!
//! Workers divide their slots themselves, so this goes by what they hold and what they last said they run.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jtfarm_model::{CampaignId, Queued, SlotHolder, Stranded, Unserved, Wait};

use crate::campaign::LiveCampaign;
use crate::forecast::{time_for_runs, within_duration};
use crate::granting::CAMPAIGNS_PER_WORKER;
use crate::queues::QueueKey;
use crate::shortage::shortage;
use crate::workers::Worker;
use crate::{Now, Scheduler};

/// How often this is done while no campaign and no worker comes or goes.
pub const INTERVAL: Duration = Duration::from_secs(1);
/// Campaigns of one priority take turns faster than heartbeats can show. One that has had a result this
/// lately is getting its turns.
const RECENT_RESULT: Duration = Duration::from_secs(10);

/// A running campaign among the workers that take work.
struct Contender<'a> {
    live: &'a LiveCampaign,
    at_work: &'a [&'a Worker],
    /// Those of them that could run something of it, by their index. Only a queue needs them.
    usable: OnceCell<BTreeSet<usize>>,
    /// The foremost of the campaigns that have all the slots that it could use, if they do.
    behind: Option<&'a LiveCampaign>,
}

impl Scheduler {
    pub(crate) fn explain_waits(&mut self, now: Now) {
        for live in self.campaigns.values_mut() {
            let progress = &live.campaign.progress;
            live.pace.note(now, progress.tally.runs(), !progress.waits.is_empty());
        }
        let at_work: Vec<&Worker> = self.workers.values().filter(|worker| worker.takes_work()).collect();
        let running = self.campaigns.values().filter(|live| live.is_running());
        let contenders: Vec<Contender> = running.map(|live| self.contender(live, &at_work, now)).collect();

        let mut findings = BTreeMap::new();
        for contender in &contenders {
            let live = contender.live;
            let queued = contender.queued(&contenders);
            let unserved = self.unserved(live, &at_work, now);
            let delay = queued.as_ref().map_or(Some(Duration::ZERO), |queued| queued.starts_in);
            let estimate = delay.zip(time_for_runs(live)).map(|(delay, runs)| delay.saturating_add(runs));
            let stranded = self.stranded(live, now);
            let time_left =
                within_duration(live, estimate.filter(|_| unserved.is_empty() && stranded.is_none()));
            let waits = queued.map(Wait::Queued).into_iter().chain(stranded.map(Wait::Stranded));
            let waits = waits.chain(unserved.into_iter().map(Wait::Unserved)).collect();
            findings.insert(live.campaign.id, (waits, time_left));
        }
        for (id, live) in &mut self.campaigns {
            let progress = &mut live.campaign.progress;
            (progress.waits, progress.time_left) = findings.remove(id).unwrap_or_default();
        }
    }

    fn contender<'a>(&'a self, live: &'a LiveCampaign, at_work: &'a [&'a Worker], now: Now) -> Contender<'a> {
        let id = live.campaign.id;
        // A worker that is draining or has paused still finishes what it has started.
        let mut holders = live.leases.iter().map(|lease| &self.workers[&self.leases[lease].worker]);
        let is_served = holders.any(|worker| worker.runs_started(id) > 0)
            || live.last_result.is_some_and(|time| now - time < RECENT_RESULT);
        let blockers: Option<Vec<&LiveCampaign>> = match is_served {
            true => None,
            false => at_work
                .iter()
                .filter(|worker| is_usable(live, worker))
                .map(|worker| self.blocker(live, worker))
                .collect(),
        };
        let behind = blockers.and_then(|all| all.into_iter().max_by_key(|other| precedence(other)));
        Contender { live, at_work, usable: OnceCell::new(), behind }
    }

    /// The foremost of the campaigns on this worker, if they leave no slot for `live`.
    fn blocker(&self, live: &LiveCampaign, worker: &Worker) -> Option<&LiveCampaign> {
        let (id, machine) = (live.campaign.id, &worker.record.machine);
        let others = worker.shares.keys().filter(|&&other| other != id && worker.runs_held(other) > 0);
        let others: Vec<&LiveCampaign> = others.filter_map(|other| self.campaigns.get(other)).collect();
        // One of a higher priority gets each slot that it has a run for, whether or not that has started yet.
        let slots_of = |other: &LiveCampaign| match priority(other) > priority(live) {
            true => worker.runs_held(other.campaign.id).min(other.slots_on(machine)),
            false => worker.runs_started(other.campaign.id),
        };
        let capacity =
            others.iter().chain([&live]).map(|it| it.slots_on(machine)).fold(machine.slots, u32::max);
        let is_full = others.iter().map(|other| slots_of(other)).sum::<u32>() >= capacity
            || others.len() >= CAMPAIGNS_PER_WORKER && worker.runs_held(id) == 0;
        let holders = others.into_iter().filter(|other| is_full && slots_of(other) > 0);
        holders.max_by_key(|other| (worker.runs_started(other.campaign.id) > 0, precedence(other)))
    }

    /// Queues that lack the same thing are given as one.
    fn unserved(&self, live: &LiveCampaign, at_work: &[&Worker], now: Now) -> Vec<Unserved> {
        let mut found: Vec<Unserved> = Vec::new();
        for (key, queue) in live.queues.waiting() {
            if at_work.iter().any(|worker| live.could_use(worker, key)) {
                continue;
            }
            let (cells, shortage) = (queue.turns.len() as u32, shortage(live, key, &self.workers));
            let patience = live.campaign.settings.wait_for_workers;
            let gives_up_in = match queue.unserved_since {
                Some(since) => Some(patience.saturating_sub(now - since)),
                None => self.expected_for(live, key, now).map(|time| time.saturating_add(patience)),
            };
            match found.iter_mut().find(|known| known.shortage == shortage) {
                Some(known) => known.cells += cells,
                None => found.push(Unserved { cells, shortage, gives_up_in }),
            }
        }
        found
    }

    /// For how long workers that have just gone are still expected back. `None` if one has only paused.
    fn expected_for(&self, live: &LiveCampaign, key: &QueueKey, now: Now) -> Option<Duration> {
        let mut expected =
            self.workers.values().filter(|worker| worker.is_in_service() && live.could_use(worker, key));
        expected.try_fold(Duration::ZERO, |longest, worker| {
            (!worker.connected)
                .then(|| longest.max(self.policy.lease_timeout.saturating_sub(now - worker.last_heard)))
        })
    }

    fn stranded(&self, live: &LiveCampaign, now: Now) -> Option<Stranded> {
        let leases = live.leases.iter().map(|id| &self.leases[id]);
        let is_held_by_the_gone = leases.clone().all(|lease| !self.workers[&lease.worker].is_reachable());
        let last = leases.filter(|_| is_held_by_the_gone).max_by_key(|it| it.last_claimed)?;
        let taken_back_in = self.policy.lease_timeout.saturating_sub(now - last.last_claimed);
        Some(Stranded { worker: last.worker.clone(), taken_back_in })
    }
}

impl Contender<'_> {
    fn usable(&self) -> &BTreeSet<usize> {
        self.usable.get_or_init(|| {
            (0..self.at_work.len()).filter(|&index| is_usable(self.live, self.at_work[index])).collect()
        })
    }

    fn queued(&self, all: &[Self]) -> Option<Queued> {
        let holder = &self.behind?.campaign;
        let is_rival = |other: &&Self| {
            other.live.campaign.id != self.live.campaign.id
                && priority(other.live) >= priority(self.live)
                && !other.usable().is_disjoint(self.usable())
        };
        let (ahead, level): (Vec<&Self>, Vec<&Self>) =
            all.iter().filter(is_rival).partition(|other| priority(other.live) > priority(self.live));
        let waiting = |rivals: &[&Self]| rivals.iter().filter(|other| other.behind.is_some()).count() as u32;
        // Those ahead run one after another on the same slots. With none ahead, it starts when any run ends.
        let starts_in = ahead.iter().try_fold(Duration::ZERO, |sum, other| {
            within_duration(other.live, time_for_runs(other.live).map(|time| time.saturating_add(sum)))
                .map(|end| end.max(sum))
        });
        Some(Queued {
            place: waiting(&ahead) + 1,
            tied: waiting(&level),
            behind: SlotHolder {
                campaign: holder.id,
                name: holder.settings.name.clone(),
                user: holder.user.clone(),
                priority: holder.settings.priority,
            },
            starts_in: starts_in.filter(|_| !ahead.is_empty()),
        })
    }
}

fn is_usable(live: &LiveCampaign, worker: &Worker) -> bool {
    worker.runs_held(live.campaign.id) > 0
        || live.queues.waiting().any(|(key, _)| live.could_use(worker, key))
}

fn priority(live: &LiveCampaign) -> i32 {
    live.campaign.settings.priority
}

/// Among equals the oldest is named, so that the name does not change from one look to the next.
fn precedence(live: &LiveCampaign) -> (i32, Reverse<std::time::SystemTime>, CampaignId) {
    (priority(live), Reverse(live.campaign.submitted), live.campaign.id)
}
