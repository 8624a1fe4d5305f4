//! Printing what runs printed.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use jtfarm_jtreg::jtr::{Jtr, PRINTED_STREAMS, Section};
use jtfarm_model::FailureReport;
use jtfarm_model::text::{printable, printable_lines};
use jtfarm_proto::{from_wire, v1};
use jtfarm_report::naming::setup_in_full;
use serde_json::{Value, json};
use tonic::Code;

use super::kept_runs;
use crate::farm::{Farm, refer};
use crate::view;

pub async fn execute(farm: &Farm, reference: &str, json: bool) -> Result<()> {
    let mut runs = find(farm, reference).await?;
    runs.sort_by_key(|run| run.failure.run.cell);
    let (mut shown, mut objects) = (0, Vec::new());
    for run in &runs {
        let Some(file) = kept_runs::result_file(farm, &run.failure).await? else { continue };
        shown += 1;
        if json {
            objects.push(as_json(run, &file.jtr));
        } else {
            view::print(&format!("{}{}", if shown > 1 { "\n" } else { "" }, as_text(run, &file.jtr)))?;
        }
    }
    if let ([FailureReport { failure, .. }], 0) = (&runs[..], shown) {
        let run = failure.id.short();
        match failure.evidence.result_file().and_then(|file| file.dropped.as_ref()) {
            Some(why) => bail!("the output of run {run} is not kept: {why}"),
            None if failure.outcome.is_failure() => {
                bail!(
                    "run {run} was ended before it had a result; `jtfarm artifacts {run}` lists what it left"
                )
            }
            None => bail!(
                "the output of run {run} was not kept; `jtfarm repro {run} --live` makes the run again, \
                 and `run --keep-passing` keeps the output of all"
            ),
        }
    }
    ensure!(
        shown > 0,
        "no output of this campaign is kept; `run --keep-passing` keeps that of passing runs too"
    );
    if json { view::print_json(&objects) } else { Ok(()) }
}

async fn find(farm: &Farm, reference: &str) -> Result<Vec<FailureReport>> {
    match farm.connection.campaigns().get(refer(reference)).await {
        Err(status) if status.code() == Code::NotFound => {
            Ok(vec![super::artifacts::find_run(farm, reference).await?])
        }
        campaign => {
            let campaign: v1::Campaign = campaign?.into_inner();
            Ok(kept_runs::of_cells(farm, from_wire(campaign.id)?).await?.into_values().collect())
        }
    }
}

fn printed(section: &Section) -> impl Iterator<Item = &(String, String)> {
    section.streams.iter().filter(|(name, text)| PRINTED_STREAMS.contains(&name.as_str()) && !text.is_empty())
}

fn action(section: &Section) -> &str {
    let described = section.message("reason: ").and_then(|reason| reason.split_once(": run "));
    described.map_or(&section.name, |(_, action)| action.trim())
}

fn as_text(FailureReport { label, failure, .. }: &FailureReport, jtr: &Jtr) -> String {
    let heading = format!("== {} {} [{}]", failure.id.short(), label.test, setup_in_full(label));
    let streams = jtr.sections.iter().flat_map(|section| {
        printed(section).flat_map(move |(name, text)| {
            [printable(&format!("-- {name} of {}", action(section))), printable_lines(text)]
        })
    });
    [printable(&heading)]
        .into_iter()
        .chain(streams)
        .chain([printable(&format!("== {}", jtr.status))])
        .join("\n")
}

fn as_json(FailureReport { label, failure, .. }: &FailureReport, jtr: &Jtr) -> Value {
    let streams = jtr.sections.iter().flat_map(|section| {
        printed(section)
            .map(move |(name, text)| json!({ "action": action(section), "stream": name, "text": text }))
    });
    json!({
        "run": failure.id,
        "cell": failure.run.cell,
        "test": label.test,
        "outcome": failure.outcome,
        "status": jtr.status.to_string(),
        "output": streams.collect_vec(),
    })
}
