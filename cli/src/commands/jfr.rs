//! Reading JFR recordings.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jtfarm_model::text::printable;
use jtfarm_model::{Artifact, FailureReport, Outcome, is_campaign_recording};
use serde::Serialize;

use super::artifacts::{download, find};
use crate::arguments::{Common, JfrCommand};
use crate::farm::Farm;
use crate::{Exit, view};

/// Of each side, when a cell's runs are compared.
const MOST_RECORDINGS: usize = 40;

pub async fn execute(command: &JfrCommand, common: &Common) -> Result<Exit> {
    let json = common.json;
    match command {
        JfrCommand::Check { files } => {
            let audits = read(files, |file| jtfarm_jfr::check(file))?;
            print_each(files, &audits, json)?;
            return Ok(if audits.iter().all(jtfarm_jfr::Audit::is_sound) {
                Exit::Success
            } else {
                Exit::Failures
            });
        }
        JfrCommand::Summary { files } => print_each(files, &summaries(files)?, json)?,
        JfrCommand::Diff { files, a, b, campaign, cell } => {
            let (a, b) = if files.is_empty() { (&a[..], &b[..]) } else { files.split_at(1) };
            let [a, b] = match campaign {
                Some(campaign) => passing_and_failing(&Farm::open(common).await?, campaign, *cell).await?,
                None => [summaries(a)?, summaries(b)?],
            };
            let diff = jtfarm_jfr::diff(&a, &b);
            if json { view::print_json(&diff)? } else { view::print(&diff.to_string())? }
        }
    }
    Ok(Exit::Success)
}

async fn passing_and_failing(
    farm: &Farm,
    campaign: &str,
    cell: Option<u32>,
) -> Result<[Vec<jtfarm_jfr::Summary>; 2]> {
    let (runs, _) = find(farm, campaign).await?;
    let mut cells: BTreeMap<u32, [Vec<(&FailureReport, &Artifact)>; 2]> = BTreeMap::new();
    for run in runs.iter().filter(|run| run.counted && run.failure.outcome != Outcome::Skipped) {
        // Of a test that starts several JVMs, the one that did most stands for the run.
        let recordings = run
            .failure
            .evidence
            .artifacts
            .iter()
            .filter(|it| it.digest.is_some() && is_campaign_recording(&it.name));
        let side = &mut cells.entry(run.failure.run.cell.0).or_default()
            [usize::from(run.failure.outcome.is_failure())];
        side.extend(recordings.max_by_key(|recording| recording.size).map(|recording| (run, recording)));
    }
    cells.retain(|found, sides| {
        cell.is_none_or(|cell| cell == *found) && sides.iter().all(|side| !side.is_empty())
    });
    let (cell, sides) = cells
        .iter()
        .max_by_key(|(_, [_, failing])| failing.len())
        .context("a comparison needs a cell with recordings of both passing and failing runs; run the test with --jfr until it has had both")?;
    let label = &sides[0][0].0.label;
    view::note(&printable(&format!(
        "Cell {cell}: {}. A is its passing runs, and B its failing runs.",
        format!("{} {}", label.test, jtfarm_report::naming::flags(&label.flags)).trim_end()
    )));
    let mut summaries = [Vec::new(), Vec::new()];
    for (side, summaries) in sides.iter().zip(&mut summaries) {
        for (run, recording) in side.iter().take(MOST_RECORDINGS) {
            let mut file = tempfile::NamedTempFile::new()?;
            download(farm, run.failure.campaign, recording, &mut file).await?;
            summaries.push(
                jtfarm_jfr::summarize(file.path())
                    .with_context(|| format!("cannot read the recording of run {}", run.failure.id))?,
            );
        }
    }
    Ok(summaries)
}

fn summaries(files: &[PathBuf]) -> Result<Vec<jtfarm_jfr::Summary>> {
    read(files, |file| jtfarm_jfr::summarize(file))
}

fn read<T>(files: &[PathBuf], reader: impl Fn(&Path) -> std::io::Result<T>) -> Result<Vec<T>> {
    files.iter().map(|file| reader(file).with_context(|| format!("cannot read {}", file.display()))).collect()
}

/// As JSON, one line for each file.
fn print_each<T: Display + Serialize>(files: &[PathBuf], results: &[T], json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Named<'a, T> {
        file: &'a str,
        #[serde(flatten)]
        result: &'a T,
    }
    for (file, result) in files.iter().zip(results) {
        let file = &file.to_string_lossy();
        if json {
            view::print_json(&Named { file, result })?
        } else {
            view::print(&format!("{}: {result}", printable(file)))?
        }
    }
    Ok(())
}
