//! The list of a campaign's runs, written as they are read.

use std::io::{self, Write};

use itertools::Itertools;
use jtfarm_model::{AgentTurn, CellId, Outcome, Report, RunId, RunRecord, Way};
use serde::Serialize;

use crate::naming::Naming;
use crate::table::Table;

/// Runs are sorted, and a table is laid out, in lots of this many.
const LOT: usize = 100_000;

#[derive(Serialize)]
struct Row<'a> {
    run: RunId,
    cell: CellId,
    ordinal: u32,
    outcome: Outcome,
    way: Way,
    seconds: f64,
    seed: Option<i64>,
    host: &'a str,
    counted: bool,
    agents: &'a [AgentTurn],
}

impl<'a> Row<'a> {
    fn of(report: &Report, record: &'a RunRecord) -> Self {
        let RunRecord { run, outcome, way, millis, seed, host, agents, .. } = record;
        let replays_set_aside = report.cells[run.cell.0 as usize].set_aside.is_some();
        Self {
            run: run.id(report.campaign.id),
            cell: run.cell,
            ordinal: run.ordinal,
            outcome: *outcome,
            way: *way,
            seconds: f64::from(*millis) / 1000.0,
            seed: *seed,
            host,
            counted: outcome.is_counted(*way, replays_set_aside),
            agents,
        }
    }
}

pub fn write<E: From<io::Error>>(
    report: &Report,
    runs: impl Iterator<Item = Result<RunRecord, E>>,
    json: bool,
    out: &mut impl Write,
) -> Result<(), E> {
    let naming = Naming::of(report.cells.iter().map(|cell| &cell.label));
    let mut separator = "";
    out.write_all(if json { b"[" } else { b"" })?;
    for lot in &runs.chunks(LOT) {
        let mut lot: Vec<RunRecord> = lot.try_collect()?;
        // A running campaign may have gained cells since its report was read.
        lot.retain(|record| (record.run.cell.0 as usize) < report.cells.len());
        lot.sort_by_key(|record| record.run);
        let mut table = Table::new(["run", "cell", "number", "outcome", "run by", "seconds", "seed", "host"]);
        for row in lot.iter().map(|record| Row::of(report, record)) {
            if json {
                out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
                super::json::write_part(out, &row)?;
                continue;
            }
            table.row([
                row.run.to_string(),
                naming.name(&report.cells[row.cell.0 as usize].label),
                row.ordinal.to_string(),
                format!("{}{}", row.outcome, if row.counted { "" } else { " (not counted)" }),
                row.way.to_string(),
                format!("{:.3}", row.seconds),
                row.seed.map_or_else(|| "default".to_owned(), |seed| seed.to_string()),
                row.host.to_owned(),
            ]);
        }
        if !json {
            out.write_all(table.render("").as_bytes())?;
        }
    }
    Ok(out.write_all(if json { b"]\n" } else { b"" })?)
}
