//! Getting at the files that runs left.

use std::fs::{self, File};
use std::io::{IsTerminal, Write};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_model::text::{counted, printable, printable_lines};
use jtfarm_model::{Artifact, CampaignId, Failure, FailureReport, Outcome, is_campaign_recording};
use jtfarm_proto::{Wire, from_wire, v1};
use tonic::{Code, Status};

use crate::arguments::ArtifactsArguments;
use crate::farm::{Farm, collect};
use crate::{FarmFailed, view};
use jtfarm_report::table::Table;

pub async fn execute(farm: &Farm, arguments: ArtifactsArguments, json: bool) -> Result<()> {
    let ArtifactsArguments { of: reference, name, output, passing } = arguments;
    let (mut failures, is_one_run) = find(farm, &reference).await?;
    let left_out =
        failures.extract_if(.., |run| !is_one_run && !passing && is_plain_pass(&run.failure)).count();
    if left_out > 0 && !json {
        view::note(&format!("--passing adds the files of {}.", counted(left_out as u64, "passing run")));
    }
    if let Some(name) = name {
        ensure!(
            is_one_run,
            "`{reference}` is a campaign; name one of its runs, which `jtfarm artifacts {reference}` lists"
        );
        return print_file(farm, &failures[0], &name).await;
    }
    let damaged = match output {
        Some(output) => save_all(farm, &failures, is_one_run, &output).await?,
        None => 0,
    };
    if json || left_out == 0 || !failures.is_empty() {
        list(&failures, json)?;
    }
    ensure!(
        damaged == 0,
        FarmFailed(format!("the farm could not give {}", counted(damaged, "damaged file")))
    );
    Ok(())
}

/// Whether it was kept only for its output: it has no finding, and no recording of `--jfr`.
fn is_plain_pass(Failure { outcome, evidence, .. }: &Failure) -> bool {
    matches!(outcome, Outcome::Passed | Outcome::Skipped)
        && evidence.signatures.is_empty()
        && !evidence.artifacts.iter().any(|artifact| is_campaign_recording(&artifact.name))
}

/// Names each file that is damaged and goes on with the rest. Their number is returned.
async fn save_all(farm: &Farm, failures: &[FailureReport], is_one_run: bool, output: &Path) -> Result<u64> {
    let is_damage = |error: &anyhow::Error| {
        error.is::<FarmFailed>()
            || error.downcast_ref::<Status>().is_some_and(|it| it.code() == Code::DataLoss)
    };
    let (mut saved, mut damaged) = (0, 0);
    for FailureReport { failure, .. } in failures {
        let directory = if is_one_run { output.to_owned() } else { output.join(failure.id.to_string()) };
        for artifact in failure.evidence.artifacts.iter().filter(|artifact| artifact.digest.is_some()) {
            match save(farm, failure.campaign, artifact, &directory).await {
                Err(error) if is_damage(&error) => {
                    fs::remove_file(directory.join(&artifact.name))?;
                    view::note(&printable(&format!("{} of run {} is damaged", artifact.name, failure.id)));
                    damaged += 1;
                }
                result => result.map(|()| saved += 1)?,
            }
        }
    }
    view::note(&format!("Saved {} in {}", counted(saved, "file"), output.display()));
    Ok(damaged)
}

fn list(failures: &[FailureReport], json: bool) -> Result<()> {
    if json {
        return view::print_json(
            &failures.iter().map(jtfarm_report::formats::json::FailureJson::of).collect_vec(),
        );
    }
    let mut table = Table::new(["run", "outcome", "test", "file", "size"]);
    for FailureReport { label, failure, .. } in failures {
        for Artifact { name, size, dropped, .. } in &failure.evidence.artifacts {
            let size = format!(
                "{}{}",
                ByteSize(*size),
                dropped.as_ref().map(|why| format!(", not kept: {why}")).unwrap_or_default()
            );
            table.row([
                failure.id.to_string(),
                failure.outcome.to_string(),
                label.test.clone(),
                name.clone(),
                size,
            ]);
        }
    }
    view::print(&if failures.iter().all(|it| it.failure.evidence.artifacts.is_empty()) {
        "No file was kept.".to_owned()
    } else {
        table.render("")
    })
}

/// One run's failure, or all of a campaign's.
pub async fn find(farm: &Farm, reference: &str) -> Result<(Vec<FailureReport>, bool)> {
    let request = v1::FailuresRequest { campaign: reference.to_owned(), ..Default::default() };
    match farm.connection.campaigns().list_failures(request).await {
        Err(status) if status.code() == Code::NotFound => {}
        stream => return Ok((collect(stream?).await?, false)),
    }
    Ok((vec![find_run(farm, reference).await?], true))
}

/// For a reference that has been found to name no campaign.
pub async fn find_run(farm: &Farm, reference: &str) -> Result<FailureReport> {
    match farm.connection.campaigns().get_run(v1::RunReference { run: reference.to_owned() }).await {
        Err(status) if status.code() == Code::NotFound => {
            bail!("there is no campaign or run `{reference}`; `jtfarm list` shows the campaigns")
        }
        failure => Ok(from_wire(failure?.into_inner())?),
    }
}

async fn print_file(farm: &Farm, FailureReport { failure, .. }: &FailureReport, name: &str) -> Result<()> {
    let artifacts = &failure.evidence.artifacts;
    let exact = artifacts.iter().find(|artifact| artifact.name == name);
    let Some(artifact) =
        exact.or(artifacts.iter().filter(|artifact| artifact.name.contains(name)).exactly_one().ok())
    else {
        bail!(
            "`{name}` is not one of the run's files: {}",
            artifacts.iter().map(|artifact| &artifact.name).join(", ")
        );
    };
    if !std::io::stdout().is_terminal() {
        return view::unless_pipe_closed(
            download(farm, failure.campaign, artifact, &mut std::io::stdout()).await,
        );
    }
    ensure!(
        !artifact.is_recording() && !artifact.is_core(),
        "{} is not text; redirect it, or use --output",
        artifact.name
    );
    let mut bytes = Vec::new();
    download(farm, failure.campaign, artifact, &mut bytes).await?;
    view::print(&printable_lines(&String::from_utf8_lossy(&bytes)))
}

async fn save(farm: &Farm, campaign: CampaignId, artifact: &Artifact, directory: &Path) -> Result<()> {
    // The name comes from a worker, and must not lead out of the directory.
    let name = Path::new(&artifact.name);
    ensure!(
        name.components().all(|part| matches!(part, Component::Normal(_))),
        "the file name `{}` is not safe to save",
        artifact.name
    );
    let path = directory.join(name);
    let create = || fs::create_dir_all(path.parent().unwrap_or(directory)).and_then(|()| File::create(&path));
    download(
        farm,
        campaign,
        artifact,
        &mut create().with_context(|| format!("cannot write {}", path.display()))?,
    )
    .await
}

/// Checks the content against its hash.
pub async fn download(
    farm: &Farm,
    campaign: CampaignId,
    artifact: &Artifact,
    into: &mut impl Write,
) -> Result<()> {
    let digest = artifact.digest.with_context(|| {
        format!("{} is not kept: {}", artifact.name, artifact.dropped.as_deref().unwrap_or_default())
    })?;
    let reference = v1::ArtifactReference { campaign: campaign.into_wire(), digest: digest.into_wire() };
    let mut pieces = farm.connection.campaigns().get_artifact(reference).await?.into_inner();
    let mut hasher = blake3::Hasher::new();
    while let Some(piece) = pieces.message().await? {
        hasher.update(&piece.data);
        into.write_all(&piece.data)?;
    }
    ensure!(hasher.finalize() == digest.0, FarmFailed(format!("{} came back damaged", artifact.name)));
    Ok(into.flush()?)
}
