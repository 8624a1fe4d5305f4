//! Cells that no worker can serve: saying so, waiting, and giving up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jtfarm_model::text::counted;
use jtfarm_model::{NotRun, NotRunKind, Platform};

use crate::Now;
use crate::campaign::LiveCampaign;
use crate::queues::QueueKey;

impl LiveCampaign {
    pub fn give_up_on_unserved(&mut self, now: Now, patience: Duration) {
        self.queues.by_key.retain(|_, queue| !queue.turns.is_empty());
        let unserved: BTreeSet<QueueKey> =
            self.queues.by_key.keys().filter(|key| !self.servers.is_served(key)).cloned().collect();
        let mut waiting: BTreeMap<Platform, u64> = BTreeMap::new();
        let mut lost = Vec::new();
        for (key, queue) in &mut self.queues.by_key {
            queue.unserved_since = unserved.contains(key).then(|| queue.unserved_since.unwrap_or(now));
            let Some(since) = queue.unserved_since else { continue };
            let platform = key.platform;
            if now - since >= patience || self.servers.is_refused(key) {
                lost.extend(queue.turns.iter().map(|turn| (turn.cell, platform, now - since >= patience)));
            } else {
                *waiting.entry(platform).or_default() += queue.turns.len() as u64;
            }
        }
        for (id, platform, overdue) in lost {
            let state = self.state(id);
            // A sick worker's reason comes first, since the cell might run there once it is mended.
            let of_cell = state.refused_by.values().max_by_key(|reason| reason.kind.is_shortfall());
            let reason = self.servers.shortfall(self.inputs(id)).or(of_cell.cloned());
            let why = reason.as_ref().map(|reason| format!(": {}", reason.detail)).unwrap_or_default();
            // A cell that has run somewhere waits for that kind of machine to come back.
            let refusal =
                reason.filter(|reason| state.counted().runs() == 0 || reason.kind == NotRunKind::HostFaults);
            let unserved =
                || NotRun::new(NotRunKind::Unserved, format!("no worker could serve it on {platform}{why}"));
            match refusal.or_else(|| overdue.then(unserved)) {
                Some(reason) => self.update(id, |state| state.not_run = Some(reason)),
                None => *waiting.entry(platform).or_default() += 1,
            }
        }
        let notice = |(platform, cells)| {
            format!(
                "no worker can serve {} on {platform}; waiting up to {} s for one",
                counted(cells, "cell"),
                patience.as_secs()
            )
        };
        self.campaign.progress.notices.extend(waiting.into_iter().map(notice));
    }
}
