//! Artifacts and exports. A browser saves them and never shows them.

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use jtfarm_model::Format;
use serde::Deserialize;
use tonic::Status;

use super::Reply;
use super::campaign::overrides;
use crate::references::{self, Whose};
use crate::services::Parts;
use crate::{Coordinator, baselines};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Comparison {
    baseline: String,
}

fn attachment(name: &str, parts: Parts<Vec<u8>>) -> Reply {
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it), "_");
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    Ok((headers, Body::from_stream(parts)).into_response())
}

pub async fn artifact(State(it): State<Coordinator>, Path((run, index)): Path<(String, usize)>) -> Reply {
    let failure = it.blocking(move |it| Ok(it.store.find_run(&run)?.failure)).await?;
    let artifact =
        failure.evidence.artifacts.get(index).ok_or_else(|| Status::not_found("the run has no such file"))?;
    let digest =
        artifact.digest.ok_or_else(|| Status::not_found(artifact.dropped.clone().unwrap_or_default()))?;
    attachment(&artifact.name, it.artifact_pieces(failure.campaign, digest))
}

pub async fn report(
    State(it): State<Coordinator>,
    Path((campaign, format)): Path<(String, String)>,
    Query(Comparison { baseline }): Query<Comparison>,
) -> Reply {
    let format: Format = format.parse().map_err(|_| Status::not_found("there is no such format"))?;
    // A download that has begun can only break off, so a wrong baseline is looked for first.
    let find = move |Coordinator { store, .. }: &Coordinator| {
        let campaign = references::find(store, &campaign, Whose::Anyone)?;
        let overrides = overrides(&campaign, &baseline);
        baselines::candidates(store, &campaign, overrides.baseline.as_ref())?;
        Ok((campaign, overrides))
    };
    let (campaign, overrides) = it.blocking(find).await?;
    let id = campaign.id;
    let extension = match format {
        Format::Text | Format::ProblemList => "txt".to_owned(),
        Format::Junit => "xml".to_owned(),
        Format::Markdown => "md".to_owned(),
        Format::Json | Format::Csv | Format::Html => format.to_string(),
    };
    let parts = it.streaming(move |it, sink| {
        sink.write(|bytes| bytes, |out| it.export(&campaign, format, &overrides, out))
    });
    attachment(&format!("{}.{extension}", id.short()), parts?.into_inner())
}
