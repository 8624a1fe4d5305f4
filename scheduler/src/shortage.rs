//! Names what the farm lacks when no worker takes the runs of a queue.

use jtfarm_model::{Machine, MissingWorker, Settings, Shortage, UnavailableWorker, UnavailableWorkers};

use crate::campaign::LiveCampaign;
use crate::queues::QueueKey;
use crate::workers::{Worker, Workers};

const MOST_NAMED: usize = 3;

/// For a queue that no worker at work can serve.
pub fn shortage(live: &LiveCampaign, key: &QueueKey, workers: &Workers) -> Shortage {
    let mut able: Vec<&Worker> = workers.values().filter(|worker| live.could_use(worker, key)).collect();
    if able.is_empty() {
        let machines: Vec<&Machine> = workers.values().map(|worker| &worker.record.machine).collect();
        return Shortage::Missing(unmet_demands(live, key, &machines));
    }
    able.sort_by_key(|worker| &worker.record.machine.name);
    let describe = |worker: &&Worker| UnavailableWorker {
        name: worker.record.machine.name.clone(),
        connected: worker.is_reachable(),
        state: worker.state(),
    };
    Shortage::Unavailable(UnavailableWorkers {
        workers: able.iter().take(MOST_NAMED).map(describe).collect(),
        others: able.len().saturating_sub(MOST_NAMED) as u32,
    })
}

/// A demand that no machine meets is named alone, since it is the one to change.
fn unmet_demands(live: &LiveCampaign, key: &QueueKey, machines: &[&Machine]) -> MissingWorker {
    let Settings { workers: names, labels, .. } = &live.campaign.settings;
    let is_unknown = |label: &&String| !machines.iter().any(|machine| machine.labels.contains(label));
    let unknown_labels: Vec<String> = labels.iter().filter(is_unknown).cloned().collect();
    let mut of_platform =
        machines.iter().filter(|machine| machine.platforms.contains(&key.platform)).peekable();
    let none = MissingWorker::default();
    let chosen = MissingWorker { names: names.clone(), labels: labels.clone(), ..none.clone() };
    if machines.is_empty() {
        none
    } else if !names.is_empty() && !machines.iter().any(|machine| names.contains(&machine.name)) {
        MissingWorker { names: names.clone(), ..none }
    } else if !unknown_labels.is_empty() {
        MissingWorker { labels: unknown_labels, ..none }
    } else if !machines.iter().any(|machine| live.admits(machine)) {
        chosen
    } else if of_platform.peek().is_none() {
        MissingWorker { platform: Some(key.platform), ..none }
    } else {
        let besides_those_tried = of_platform.any(|machine| live.admits(machine));
        MissingWorker { platform: Some(key.platform), besides_those_tried, ..chosen }
    }
}
