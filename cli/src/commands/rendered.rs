//! Printing the documents that the coordinator writes.

use std::io::Write;

use anyhow::Result;
use jtfarm_model::{Conclusion, Format};
use jtfarm_proto::{Wire, from_wire, v1};

use crate::arguments::{FailOn, GateArguments};
use crate::farm::Farm;
use crate::{Exit, view};

/// Asks for a campaign's report, as text or JSON.
pub fn request(farm: &Farm, campaign: &str, gate: &GateArguments, json: bool) -> v1::RenderRequest {
    v1::RenderRequest {
        campaign: campaign.to_owned(),
        format: if json { Format::Json } else { Format::Text }.into_wire(),
        baseline: gate.baseline.clone().unwrap_or_default(),
        tolerates_known: gate.fail_on.map(|fail_on| fail_on == FailOn::New),
        coordinator: farm.option.address().map(str::to_owned),
        ..Default::default()
    }
}

/// Refuses a report's baseline now, rather than when the campaign has run for hours.
pub async fn check_baseline(farm: &Farm, report: &v1::RenderRequest) -> Result<()> {
    if !report.baseline.is_empty() {
        farm.connection.campaigns().render(report.clone()).await?.into_inner().message().await?;
    }
    Ok(())
}

/// Returns the first part, which says what a campaign comes to.
pub async fn print(parts: tonic::Response<tonic::Streaming<v1::Rendered>>) -> Result<v1::Rendered> {
    let (mut parts, mut first) = (parts.into_inner(), None);
    let copy = async {
        while let Some(part) = parts.message().await? {
            std::io::stdout().write_all(&part.data)?;
            first.get_or_insert(part);
        }
        Ok(())
    };
    view::unless_pipe_closed(copy.await).map(|()| first.unwrap_or_default())
}

/// The exit status for the first part of a report.
pub fn exit(first: &v1::Rendered) -> Result<Exit> {
    Ok(match from_wire(first.conclusion.unwrap_or_default())? {
        Conclusion::Good => Exit::Success,
        Conclusion::Failures => Exit::Failures,
        Conclusion::Inconclusive => Exit::Inconclusive,
    })
}
