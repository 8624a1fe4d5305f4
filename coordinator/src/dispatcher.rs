//! The thread that owns the scheduler. It takes all waiting events, commits once, and then speaks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};

use jtfarm_model::{Campaign, CampaignId, CellState, Change, Failure, Order};
use jtfarm_proto::Wire;
use jtfarm_scheduler::{Now, Scheduler, TICK};
use jtfarm_store::{Store, StoreError, Stored};
use tokio::sync::{broadcast, oneshot, watch};
use tonic::Status;

use crate::sessions::Session;
use crate::webhook::{self, Webhook};
use crate::{CoordinatorError, Options};

/// Bounds the time between commits when events never stop coming.
const MOST_PER_COMMIT: usize = 4096;

#[derive(Clone)]
pub struct Dispatcher {
    tasks: Sender<Task>,
    /// Live output goes past the thread, since it changes nothing.
    pub outputs: crate::services::live::LiveOutputs,
    /// Why the thread has stopped, once it has.
    pub failure: watch::Receiver<Option<Arc<StoreError>>>,
}

type Task = Box<dyn FnOnce(&mut FarmState) + Send>;

/// What a task may work on.
pub struct FarmState {
    pub scheduler: Scheduler,
    pub store: Arc<Store>,
    pub now: Now,
    pub sessions: HashMap<String, Session>,
    /// Set while the disk is too full to commit.
    pub disk_notice: Option<String>,
    watchers: HashMap<CampaignId, broadcast::Sender<Arc<Update>>>,
    after_commit: Vec<Box<dyn FnOnce() + Send>>,
    webhook: Option<Webhook>,
}

pub struct Update {
    pub campaign: Campaign,
    /// Each with whether it is counted.
    pub failures: Vec<(Failure, bool)>,
}

impl Dispatcher {
    pub fn start(store: Arc<Store>, options: &Options) -> Result<Self, CoordinatorError> {
        let started = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        let mut farm = FarmState {
            scheduler: Scheduler::new(options.policy, store.saved()?, started.1),
            now: started.1,
            sessions: HashMap::new(),
            disk_notice: None,
            watchers: HashMap::new(),
            after_commit: Vec::new(),
            webhook: options.webhook.as_deref().map(|url| Webhook::start(url, store.clone())).transpose()?,
            store,
        };
        let ((tasks, inbox), floor) = (mpsc::channel(), options.free_space_floor);
        let (fail, failure) = watch::channel(None);
        std::thread::Builder::new().name("dispatcher".to_owned()).spawn(move || {
            // sled refuses all writes after one has failed, so there is no going on.
            let stopped = farm.run(&inbox, started, floor);
            fail.send_replace(stopped.err().map(Arc::new));
        })?;
        Ok(Self { tasks, outputs: Default::default(), failure })
    }

    pub fn tell(&self, task: impl FnOnce(&mut FarmState) + Send + 'static) {
        // If the thread has stopped, the server is about to.
        let _ = self.tasks.send(Box::new(task));
    }

    /// The answer comes once the task's changes are on disk.
    pub async fn ask<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut FarmState) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.tell(move |farm| {
            let result = task(farm);
            farm.after_commit.push(Box::new(move || drop(reply.send(result))));
        });
        answer.await.map_err(|_| Status::unavailable("the coordinator is stopping"))?
    }
}

impl FarmState {
    fn run(
        &mut self,
        inbox: &Receiver<Task>,
        started: (Instant, Duration),
        floor: u64,
    ) -> Result<(), StoreError> {
        loop {
            let first = match inbox.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            self.now = started.1 + started.0.elapsed();
            self.check_disk(floor)?;
            for task in first.into_iter().chain(inbox.try_iter().take(MOST_PER_COMMIT)) {
                task(self);
            }
            if self.disk_notice.is_none() {
                self.commit()?;
            }
            self.after_commit.drain(..).for_each(|reply| reply());
        }
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        let output = self.scheduler.poll(self.now);
        let mut updates: HashMap<CampaignId, Update> = HashMap::new();
        self.watchers.retain(|_, watchers| watchers.receiver_count() > 0);
        let mut ended = Vec::new();
        let mut replays_set_aside = HashSet::new();
        for change in &output.changes {
            if let Change::Cell(campaign, cell, CellState { replay_distrusted: true, .. }) = change {
                replays_set_aside.insert((*campaign, *cell));
            }
            let Change::Campaign(campaign) = change else { continue };
            if self.watchers.contains_key(&campaign.id) {
                updates.insert(campaign.id, Update { campaign: (**campaign).clone(), failures: Vec::new() });
            }
            if campaign.has_ended() {
                ended.push((**campaign).clone());
            }
        }
        let stored = self.store.commit_with_events(output.changes, |stored| match self.webhook {
            Some(_) => webhook::events(&self.store, stored, &ended),
            None => Ok(Vec::new()),
        })?;
        if let Some(webhook) = &self.webhook
            && (!ended.is_empty() || stored.iter().any(|it| !it.new_signatures.is_empty()))
        {
            webhook.wake();
        }
        for Stored { failure, .. } in stored {
            let Failure { campaign, id: run, host: worker, outcome, .. } = &failure;
            tracing::info!(%campaign, %run, worker, %outcome, signature = failure.evidence.signatures.first().map(|it| it.id.as_str()), "evidence kept");
            if let Some(update) =
                updates.get_mut(campaign).filter(|_| !failure.evidence.signatures.is_empty())
            {
                let counted = failure.is_counted(replays_set_aside.contains(&(*campaign, failure.run.cell)));
                update.failures.push((failure, counted));
            }
        }
        for (worker, order) in output.orders {
            if let Order::Lease(lease) = &order {
                tracing::debug!(campaign = %lease.campaign, worker, lease = %lease.id, runs = lease.runs.len(), "lent");
            }
            if let Some(session) = self.sessions.get(&worker) {
                let _ = session.orders.send(Ok(order.into_wire()));
            }
        }
        for (id, update) in updates {
            let _ = self.watchers[&id].send(Arc::new(update));
        }
        Ok(())
    }

    fn check_disk(&mut self, floor: u64) -> Result<(), StoreError> {
        let is_low = self.store.free_bytes()? < floor;
        if is_low == self.disk_notice.is_some() {
            return Ok(());
        }
        self.disk_notice = is_low.then(|| {
            format!(
                "the coordinator has less than {} MiB of free disk; work is paused until it has more",
                floor >> 20
            )
        });
        tracing::warn!("{}", self.disk_notice.as_deref().unwrap_or("the coordinator has free disk again"));
        for (&id, watchers) in &self.watchers {
            if let Ok(campaign) = self.campaign(id) {
                let _ = watchers.send(Arc::new(Update { campaign, failures: Vec::new() }));
            }
        }
        Ok(())
    }

    /// Refuses what would have to be written while the disk is full.
    pub fn require_disk(&self) -> Result<(), Status> {
        self.disk_notice.as_ref().map_or(Ok(()), |notice| Err(Status::resource_exhausted(notice)))
    }

    /// The campaign as it is on disk. Every later change goes to the receiver.
    pub fn watch(
        &mut self,
        id: CampaignId,
    ) -> Result<(Campaign, broadcast::Receiver<Arc<Update>>), StoreError> {
        let campaign = self.campaign(id)?;
        Ok((campaign, self.watchers.entry(id).or_insert_with(|| broadcast::channel(256).0).subscribe()))
    }

    fn campaign(&self, id: CampaignId) -> Result<Campaign, StoreError> {
        let mut campaign = self.store.campaign(id)?;
        campaign.progress.notices.extend(self.disk_notice.clone());
        Ok(campaign)
    }

    /// Ends a worker's stream, if it has one.
    pub fn hang_up(&mut self, worker: &str, why: Status) {
        if let Some(session) = self.sessions.remove(worker) {
            let _ = session.orders.send(Err(why));
            self.scheduler.disconnect(worker);
        }
    }
}
