//! Cells that no worker can serve: waiting for one, and giving up.

use std::collections::BTreeSet;
use std::time::Duration;

use jtfarm_model::{NotRun, NotRunKind};

use crate::Now;
use crate::campaign::LiveCampaign;
use crate::queues::QueueKey;
use crate::shortage::shortage;
use crate::workers::Workers;

impl LiveCampaign {
    pub fn give_up_on_unserved(&mut self, now: Now, patience: Duration, workers: &Workers) {
        self.queues.by_key.retain(|_, queue| !queue.turns.is_empty());
        let unserved: BTreeSet<QueueKey> =
            self.queues.by_key.keys().filter(|key| !self.servers.is_served(key)).cloned().collect();
        let mut lost = Vec::new();
        for (key, queue) in &mut self.queues.by_key {
            queue.unserved_since = unserved.contains(key).then(|| queue.unserved_since.unwrap_or(now));
            let Some(since) = queue.unserved_since else { continue };
            let is_overdue = now - since >= patience;
            if is_overdue || self.servers.is_refused(key) {
                lost.push((
                    key.clone(),
                    is_overdue,
                    Vec::from_iter(queue.turns.iter().map(|turn| turn.cell)),
                ));
            }
        }
        for (key, is_overdue, cells) in lost {
            let shortage = is_overdue.then(|| shortage(self, &key, workers));
            for id in cells {
                let state = self.state(id);
                // A sick worker's reason comes first, since the cell might run there once it is mended.
                let of_cell = state.refused_by.values().max_by_key(|reason| reason.kind.is_shortfall());
                let reason = self.servers.shortfall(self.inputs(id)).or(of_cell.cloned());
                let why = reason.as_ref().map(|reason| format!(" ({})", reason.detail)).unwrap_or_default();
                // A cell that has run somewhere waits for that kind of machine to come back.
                let refusal = reason
                    .filter(|reason| state.counted().runs() == 0 || reason.kind == NotRunKind::HostFaults);
                let unserved = shortage.as_ref().map(|shortage| {
                    NotRun::new(NotRunKind::Unserved, format!("no worker could serve it: {shortage}{why}"))
                });
                if let Some(reason) = refusal.or(unserved) {
                    self.update(id, |state| state.not_run = Some(reason));
                }
            }
        }
    }
}
