//! Single failures.

use jtfarm_model::text::{printable, shorten};
use jtfarm_model::{CampaignId, CellId, CellLabel, FailureReport, Outcome, RunId, Signature, Way};
use serde::Serialize;

#[derive(Serialize)]
pub struct Json<'a> {
    run: RunId,
    campaign: CampaignId,
    cell: CellId,
    ordinal: u32,
    #[serde(flatten)]
    label: &'a CellLabel,
    outcome: Outcome,
    counted: bool,
    way: Way,
    seed: Option<i64>,
    host: &'a str,
    ended: String,
    seconds: f64,
    load: f32,
    status: &'a str,
    signatures: &'a [Signature],
    artifacts: Vec<serde_json::Value>,
}

impl<'a> Json<'a> {
    pub fn of(FailureReport { label, failure, counted }: &'a FailureReport) -> Self {
        let evidence = &failure.evidence;
        let artifact = |it: &jtfarm_model::Artifact| serde_json::json!({ "name": it.name, "size": it.size, "blake3": it.digest.map(|digest| digest.to_string()), "dropped": it.dropped });
        Self {
            run: failure.id,
            campaign: failure.campaign,
            cell: failure.run.cell,
            ordinal: failure.run.ordinal,
            label,
            outcome: failure.outcome,
            counted: *counted,
            way: failure.way,
            seed: failure.seed,
            host: &failure.host,
            ended: super::timestamp(failure.ended),
            seconds: failure.duration.as_secs_f64(),
            load: evidence.load,
            status: &evidence.status,
            signatures: &evidence.signatures,
            artifacts: evidence.artifacts.iter().map(artifact).collect(),
        }
    }
}

/// One line, for a failure that has just happened.
pub fn line(FailureReport { label, failure, .. }: &FailureReport, signature: &Signature) -> String {
    let flags = label.axes.values().filter(|flags| !flags.is_empty());
    let place = itertools::join([&label.jdk, &label.platform.to_string()].into_iter().chain(flags), " ");
    let (run, title) = (failure.id.short(), shorten(&signature.title, 160));
    printable(&format!(
        "{} {run} {} [{place}]: {title}",
        failure.outcome.to_string().to_uppercase(),
        label.test
    ))
}
