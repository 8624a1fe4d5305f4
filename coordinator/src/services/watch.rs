//! Following a campaign as it runs, and holding a tethered one.

use std::sync::Arc;

use jtfarm_model::{CampaignId, CellLabel, FailureReport, RunOutput};
use jtfarm_proto::{Wire, v1};
use jtfarm_scheduler::Control;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::{broadcast, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use super::{Parts, Reply, store_status};
use crate::Coordinator;
use crate::access::Caller;
use crate::dispatcher::{Dispatcher, FarmState, Update};
use crate::server::NoIdleLimit;

/// Interrupts its campaign however the call ends.
struct Tether(Dispatcher, CampaignId);

impl Drop for Tether {
    fn drop(&mut self) {
        let id = self.1;
        self.0.tell(move |farm| drop(farm.scheduler.control(id, Control::Interrupt, farm.now)));
    }
}

struct Follower {
    coordinator: Coordinator,
    caller: Caller,
    events: mpsc::Sender<Result<v1::WatchEvent, Status>>,
}

impl Coordinator {
    pub(super) async fn follow(
        &self,
        caller: Caller,
        id: CampaignId,
        hold: bool,
    ) -> Reply<Parts<v1::WatchEvent>> {
        let tether = hold.then(|| Tether(self.dispatcher.clone(), id));
        let outputs = self.dispatcher.outputs.subscribe(id);
        let subscribe = move |farm: &mut FarmState| {
            let watched = farm.watch(id).map_err(store_status)?;
            if hold {
                farm.require_disk()?;
                farm.control(id, Control::Start)?;
            }
            Ok(watched)
        };
        let (campaign, updates) = self.dispatcher.ask(subscribe).await?;
        // What was on disk before the start would read as a campaign at rest.
        let first = (!hold).then(|| Arc::new(Update { campaign, failures: Vec::new() }));
        let (events, receiver) = mpsc::channel(1);
        let follower = Follower { coordinator: self.clone(), caller, events: events.clone() };
        tokio::spawn(async move {
            let _tether = tether;
            tokio::select! {
                () = events.closed() => {}
                followed = follower.forward(first, updates, outputs) => if let Err(status) = followed {
                    let _ = events.send(Err(status)).await;
                },
            }
        });
        let mut response = Response::<Parts<_>>::new(Box::pin(ReceiverStream::new(receiver)));
        if hold {
            // The campaign would end with the stream, only because nobody read its output for a while.
            response.extensions_mut().insert(NoIdleLimit);
        }
        Ok(response)
    }
}

impl Follower {
    async fn forward(
        &self,
        mut first: Option<Arc<Update>>,
        mut updates: broadcast::Receiver<Arc<Update>>,
        mut outputs: broadcast::Receiver<RunOutput>,
    ) -> Result<(), Status> {
        loop {
            let update = match first.take() {
                Some(update) => update,
                None => tokio::select! {
                    update = updates.recv() => match update {
                        Ok(update) => update,
                        Err(RecvError::Lagged(_)) => continue,
                        Err(RecvError::Closed) => return Err(Status::unavailable("the coordinator is stopping")),
                    },
                    output = outputs.recv() => {
                        self.forward_output(output.ok()).await?;
                        continue;
                    }
                },
            };
            // What a run printed has come before its result, and must be shown before it.
            for _ in 0..outputs.len() {
                match outputs.try_recv() {
                    Err(TryRecvError::Empty | TryRecvError::Closed) => break,
                    output => self.forward_output(output.ok()).await?,
                }
            }
            self.caller.check_again()?;
            let event = v1::WatchEvent {
                failures: self.describe(&update).await?.into_wire(),
                campaign: update.campaign.clone().into_wire(),
                ..Default::default()
            };
            if self.events.send(Ok(event)).await.is_err() || update.campaign.is_at_rest() {
                return Ok(());
            }
        }
    }

    /// `None` stands for output that this reader was too slow for.
    async fn forward_output(&self, output: Option<RunOutput>) -> Result<(), Status> {
        self.caller.check_again()?;
        let event = v1::WatchEvent {
            missed_output: output.is_none(),
            output: output.into_wire(),
            ..Default::default()
        };
        let _ = self.events.send(Ok(event)).await;
        Ok(())
    }

    async fn describe(&self, update: &Update) -> Result<Vec<FailureReport>, Status> {
        if update.failures.is_empty() {
            return Ok(Vec::new());
        }
        let id = update.campaign.id;
        let plan = self.coordinator.blocking(move |coordinator| Ok(coordinator.store.plan(id)?)).await?;
        let describe = |(failure, counted): &(jtfarm_model::Failure, bool)| {
            Some(FailureReport {
                label: CellLabel::of(&plan, plan.cell(failure.run.cell)?),
                counted: *counted,
                failure: failure.clone(),
            })
        };
        Ok(update.failures.iter().filter_map(describe).collect())
    }
}
