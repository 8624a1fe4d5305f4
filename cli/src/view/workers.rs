//! A farm's workers.

use anyhow::Result;
use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_model::WorkerStatus;

use jtfarm_report::table::Table;

pub fn print(workers: &[WorkerStatus], json: bool) -> Result<()> {
    if json {
        return super::print_json(&workers);
    }
    let mut table = Table::new([
        "name",
        "state",
        "platforms",
        "slots",
        "cores",
        "memory",
        "labels",
        "leased",
        "runs",
        "failures",
        "host faults",
        "why",
    ]);
    for worker in workers {
        let WorkerStatus { record, leased_runs, tally, .. } = worker;
        let machine = &record.machine;
        table.row([
            machine.name.clone(),
            worker.state().to_string(),
            machine.platforms.iter().join(" "),
            machine.slots.to_string(),
            machine.cores.to_string(),
            ByteSize(machine.memory_bytes).to_string(),
            machine.labels.join(" "),
            leased_runs.to_string(),
            tally.runs().to_string(),
            tally.failures().to_string(),
            tally.host_faults.to_string(),
            worker.why().to_owned(),
        ]);
    }
    super::print(&if workers.is_empty() { "No worker has joined yet.".to_owned() } else { table.render("") })
}
