//! How far each job is from running here: fetching its bundles, and then preparing it.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use jtfarm_model::{CampaignId, Digest, Job};

use crate::events::{Action, FetchFailure, JobId, Unusable};

enum State {
    Unfetched,
    /// It did not fit beside these bundles.
    WaitingForRoom(HashSet<Digest>),
    Fetching,
    Fetched,
    Preparing,
    Ready,
    Unusable(Unusable),
}

struct Entry {
    job: Arc<Job>,
    state: State,
    /// Known once it has been fetched.
    bundles: HashSet<Digest>,
}

struct Fetch {
    job: JobId,
    /// The bundles that it may not evict.
    keep: HashSet<Digest>,
    is_abandoned: bool,
}

#[derive(Default)]
pub struct Jobs {
    entries: BTreeMap<JobId, Entry>,
    /// Those that are wanted and not ready, in the order in which they were asked for.
    queue: VecDeque<JobId>,
    /// One fetch goes at a time, since each may evict.
    fetching: Option<Fetch>,
    preparing: u32,
    /// Bundles that were written to. They are restored once no run uses them.
    changed: HashSet<Digest>,
}

/// What the rest of the worker wants of the jobs.
pub struct Demand<'a> {
    /// The priority of each campaign that has work.
    pub priorities: &'a BTreeMap<CampaignId, i32>,
    pub running: &'a HashSet<JobId>,
    /// Preparing a job starts a JVM, so it is bounded like runs are. With 0, nothing is fetched either.
    pub most_preparing: u32,
}

impl Jobs {
    pub fn want(&mut self, id: JobId, job: Job) {
        let new = || Entry { job: Arc::new(job), state: State::Unfetched, bundles: HashSet::new() };
        let state = &self.entries.entry(id).or_insert_with(new).state;
        if !matches!(state, State::Ready | State::Unusable(_)) && !self.queue.contains(&id) {
            self.queue.push_back(id);
        }
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.entries.get(&id).map(|entry| &*entry.job)
    }

    /// The job, if its runs can start.
    pub fn ready(&self, id: JobId) -> Option<&Job> {
        let entry = self.entries.get(&id).filter(|entry| matches!(entry.state, State::Ready))?;
        entry.bundles.is_disjoint(&self.changed).then_some(&*entry.job)
    }

    pub fn unusable(&self, id: JobId) -> Option<&Unusable> {
        match &self.entries.get(&id)?.state {
            State::Unusable(reason) => Some(reason),
            _ => None,
        }
    }

    pub fn fetched(&mut self, id: JobId, result: Result<HashSet<Digest>, FetchFailure>) {
        let kept = self.fetching.take().map(|fetch| fetch.keep).unwrap_or_default();
        let Some(entry) = self.entries.get_mut(&id).filter(|it| matches!(it.state, State::Fetching)) else {
            return;
        };
        entry.state = match result {
            Ok(bundles) => {
                entry.bundles = bundles;
                State::Fetched
            }
            Err(FetchFailure::NoRoomYet) => State::WaitingForRoom(kept),
            Err(FetchFailure::Abandoned) => State::Unfetched,
            Err(FetchFailure::Unusable(reason)) => State::Unusable(reason),
        };
    }

    pub fn prepared(&mut self, id: JobId, result: Result<(), Unusable>) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let was_preparing = matches!(entry.state, State::Preparing);
        self.preparing -= u32::from(was_preparing);
        match result {
            Ok(()) if was_preparing => entry.state = State::Ready,
            Ok(()) => {}
            Err(reason) => entry.state = State::Unusable(reason),
        }
    }

    pub fn bundle_changed(&mut self, bundle: Digest) {
        self.changed.insert(bundle);
    }

    /// What left a campaign incomplete may have been mended, so it is tried again.
    pub fn forget_shortfalls(&mut self, campaign: CampaignId) {
        self.entries.retain(|id, entry| match &entry.state {
            State::Unusable(Unusable::Refused(reason)) if id.campaign == campaign => {
                !reason.kind.is_shortfall()
            }
            State::Unusable(Unusable::Fault(_)) => id.campaign != campaign,
            _ => true,
        });
    }

    pub fn forget_campaign(&mut self, campaign: CampaignId, actions: &mut Vec<Action>) {
        self.entries.retain(|id, entry| {
            if id.campaign == campaign {
                self.preparing -= u32::from(matches!(entry.state, State::Preparing));
                actions.push(Action::ForgetJob(*id));
            }
            id.campaign != campaign
        });
    }

    /// The bundles that campaigns with work are using.
    fn bundles_in_use(&self, demand: &Demand) -> HashSet<Digest> {
        let in_use = self.entries.iter().filter(|(id, entry)| match entry.state {
            State::Preparing => true,
            State::Fetched | State::Ready => demand.priorities.contains_key(&id.campaign),
            _ => demand.running.contains(id),
        });
        in_use.flat_map(|(_, entry)| entry.bundles.iter().copied()).collect()
    }

    /// The same, and every job that needs any other bundle will fetch it again.
    pub fn release_unused_bundles(&mut self, demand: &Demand, actions: &mut Vec<Action>) -> HashSet<Digest> {
        let keep = self.bundles_in_use(demand);
        self.unfetch(|bundles| !bundles.is_subset(&keep), actions);
        keep
    }

    fn unfetch(&mut self, is_affected: impl Fn(&HashSet<Digest>) -> bool, actions: &mut Vec<Action>) {
        for (&id, entry) in &mut self.entries {
            if matches!(entry.state, State::Fetched | State::Ready) && is_affected(&entry.bundles) {
                entry.state = State::Unfetched;
                actions.push(Action::ForgetJob(id));
                if !self.queue.contains(&id) {
                    self.queue.push_back(id);
                }
            }
        }
    }

    pub fn is_fetching(&self) -> bool {
        self.fetching.is_some()
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty() || !self.changed.is_empty() || self.is_fetching()
    }

    /// Starts the fetches and preparations that can start.
    pub fn advance(&mut self, demand: &Demand, actions: &mut Vec<Action>) {
        for bundle in self.changed.clone() {
            let mut users = self.entries.iter().filter(|(_, entry)| entry.bundles.contains(&bundle));
            if !users
                .any(|(id, entry)| demand.running.contains(id) || matches!(entry.state, State::Preparing))
            {
                self.changed.remove(&bundle);
                self.unfetch(|bundles| bundles.contains(&bundle), actions);
            }
        }
        if let Some(fetch) = self.fetching.as_mut().filter(|fetch| !fetch.is_abandoned)
            && !demand.priorities.contains_key(&fetch.job.campaign)
        {
            fetch.is_abandoned = true;
            actions.push(Action::AbandonFetch);
        }
        self.queue.retain(|id| {
            let state = self.entries.get(id).map(|entry| &entry.state);
            demand.priorities.contains_key(&id.campaign)
                && !matches!(state, None | Some(State::Ready | State::Unusable(_)))
        });
        self.queue.make_contiguous().sort_by_key(|id| std::cmp::Reverse(demand.priorities[&id.campaign]));
        for id in self.queue.clone() {
            let Entry { job, state, .. } = &self.entries[&id];
            let job = job.clone();
            let may_fetch = demand.most_preparing > 0
                && !self.is_fetching()
                && job.mounts.iter().all(|it| !self.changed.contains(&it.bundle));
            let state = match state {
                State::WaitingForRoom(kept)
                    if kept.is_subset(&self.bundles_in_use(demand)) && !kept.is_empty() =>
                {
                    continue;
                }
                State::Unfetched | State::WaitingForRoom(_) if may_fetch => {
                    let keep = self.release_unused_bundles(demand, actions);
                    self.fetching = Some(Fetch { job: id, keep: keep.clone(), is_abandoned: false });
                    actions.push(Action::Fetch { id, job, keep });
                    State::Fetching
                }
                State::Fetched if self.preparing < demand.most_preparing => {
                    self.preparing += 1;
                    actions.push(Action::Prepare { id, job });
                    State::Preparing
                }
                _ => continue,
            };
            self.entries.get_mut(&id).expect("the queue has only known jobs").state = state;
        }
    }
}
