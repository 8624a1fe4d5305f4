//! Passes what runs print from their workers to those who watch their campaign. None of it is stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jtfarm_model::{CampaignId, RunOutput};
use tokio::sync::broadcast;

/// A watcher that is further behind than this many messages misses the oldest.
const BACKLOG: usize = 512;

#[derive(Clone, Default)]
pub struct LiveOutputs(Arc<Mutex<HashMap<CampaignId, broadcast::Sender<RunOutput>>>>);

impl LiveOutputs {
    pub fn subscribe(&self, campaign: CampaignId) -> broadcast::Receiver<RunOutput> {
        let mut watched = self.0.lock().expect("no holder of the lock panics");
        watched.retain(|_, watchers| watchers.receiver_count() > 0);
        watched.entry(campaign).or_insert_with(|| broadcast::channel(BACKLOG).0).subscribe()
    }

    pub fn publish(&self, output: RunOutput) {
        if let Some(watchers) = self.0.lock().expect("no holder of the lock panics").get(&output.campaign) {
            let _ = watchers.send(output);
        }
    }
}
