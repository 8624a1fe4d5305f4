//! A farm's workers.

use anyhow::Result;
use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_model::{WorkerState, WorkerStatus};
use jtfarm_report::status;
use jtfarm_report::table::Table;
use serde::Serialize;

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    worker: &'a WorkerStatus,
    state: WorkerState,
    busy_slots: u32,
    last_seen: Option<String>,
}

pub fn print(workers: &[WorkerStatus], json: bool) -> Result<()> {
    if json {
        let listed = workers.iter().map(|worker| Listed {
            worker,
            state: worker.state(),
            busy_slots: worker.busy_slots(),
            last_seen: status::last_seen(worker),
        });
        return super::print_json(&listed.collect_vec());
    }
    if workers.is_empty() {
        return super::print("No worker has joined yet.");
    }
    let running = if workers.iter().any(|worker| !worker.running.is_empty()) {
        running(workers)
    } else {
        String::new()
    };
    super::print(&format!("{}\n{running}", overview(workers)))
}

fn overview(workers: &[WorkerStatus]) -> String {
    let mut table = Table::new([
        "name",
        "connection",
        "state",
        "busy slots",
        "last seen",
        "platforms",
        "cores",
        "memory",
        "labels",
        "runs",
        "failures",
        "host faults",
        "why",
    ]);
    for worker in workers {
        let (machine, tally) = (&worker.record.machine, worker.tally);
        table.row([
            machine.name.clone(),
            status::connection(worker).to_owned(),
            status::worker_state(worker).map(|state| state.to_string()).unwrap_or_default(),
            status::busy_slots(worker),
            status::last_seen(worker).unwrap_or_default(),
            machine.platforms.iter().join(" "),
            machine.cores.to_string(),
            ByteSize(machine.memory_bytes).to_string(),
            machine.labels.join(" "),
            tally.runs().to_string(),
            tally.failures().to_string(),
            tally.host_faults.to_string(),
            worker.why().to_owned(),
        ]);
    }
    table.render("")
}

fn running(workers: &[WorkerStatus]) -> String {
    let mut table = Table::new(["worker", "is running", "for"]);
    for worker in workers {
        for test in &worker.running {
            let campaign = status::campaign_label(&test.campaign_name, test.campaign);
            table.row([worker.record.machine.name.clone(), status::running_test(test), campaign]);
        }
    }
    table.render("")
}
