//! A farm's workers, and those whose failures stand out.

use anyhow::Result;
use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_model::stats::{Sample, log_chance_of_excess};
use jtfarm_model::{Admission, Report, WorkerStatus};

use super::table::Table;

/// The chance that a report points out any host for no reason.
const ERROR: f64 = 0.01;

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
    for WorkerStatus { record, connected, paused, leased_runs, tally } in workers {
        let state = match (record.admission, connected, paused) {
            (Admission::Active, false, _) => "away".to_owned(),
            (Admission::Active, true, Some(_)) => "paused".to_owned(),
            (Admission::Draining, ..) if *leased_runs == 0 => "drained".to_owned(),
            (admission, ..) => admission.to_string(),
        };
        let machine = &record.machine;
        table.row([
            machine.name.clone(),
            state,
            machine.platforms.iter().join(" "),
            machine.slots.to_string(),
            machine.cores.to_string(),
            ByteSize(machine.memory_bytes).to_string(),
            machine.labels.join(" "),
            leased_runs.to_string(),
            tally.runs().to_string(),
            tally.failures().to_string(),
            tally.host_faults.to_string(),
            paused
                .clone()
                .filter(|_| *connected && record.reason.is_empty())
                .unwrap_or_else(|| record.reason.clone()),
        ]);
    }
    super::print(&if workers.is_empty() { "No worker has joined yet.".to_owned() } else { table.render("") })
}

/// The hosts on which the same cells fail more than elsewhere, beyond chance.
pub fn standing_out(report: &Report) -> Vec<String> {
    let shared = report.cells.iter().filter(|cell| cell.hosts.len() > 1 && cell.tally.failures() > 0);
    let samples = shared.flat_map(|cell| {
        cell.hosts.iter().map(|host| (&host.host, (Sample::from(host.tally), Sample::from(cell.tally))))
    });
    let by_host = samples.into_group_map();
    let threshold = (ERROR / by_host.len() as f64).ln();
    let describe = |(host, cells): (&&String, &Vec<(Sample, Sample)>)| {
        let (here, all) = cells
            .iter()
            .fold(Default::default(), |(here, all): (Sample, Sample), cell| (here + cell.0, all + cell.1));
        let (others_failures, others_trials) = (all.failures - here.failures, all.trials - here.trials);
        format!(
            "The host {host} stands out: {} of {} runs failed there, and {others_failures} of {others_trials} runs of the same cells elsewhere.",
            here.failures, here.trials
        )
    };
    by_host
        .iter()
        .filter(|(_, cells)| log_chance_of_excess(cells) < threshold)
        .map(describe)
        .sorted()
        .collect()
}
