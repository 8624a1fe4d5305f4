//! Reports as JSON.

use std::io::{self, Write};

use jtfarm_model::text::is_unprintable;
use jtfarm_model::{
    Answer, Campaign, CampaignId, CampaignState, CellId, CellLabel, CellReport, Disturbance, FailureReport,
    Outcome, Report, Reproducer, RunId, Signature, SignatureReport, SiteAction, Stall, StallTarget, Tally,
    ThreadPattern, Way,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::Document;
use crate::answer::search::condition;
use crate::baseline::Changes;
use crate::findings::{Finding, findings};
use crate::gate::Gate;
use crate::recheck::Recheck;
use crate::rerun::Rerun;

pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_part(out, value)?;
    writeln!(out)
}

pub(super) fn write_part(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Printable))?)
}

/// JSON itself escapes only the controls of ASCII, and terminals obey more.
struct Printable;

impl serde_json::ser::Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if text.is_ascii() {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|it| match is_unprintable(it) {
            true => write!(out, "\\u{:04x}", u32::from(it)),
            false => write!(out, "{it}"),
        })
    }
}

#[derive(Serialize)]
pub struct Summary<'a> {
    campaign: CampaignId,
    state: CampaignState,
    name: &'a str,
    user: &'a str,
    cancelled_by: Option<&'a str>,
    submitted: String,
    seconds: f64,
    cell_count: u32,
    totals: Tally,
    remaining: Option<u64>,
    seconds_left: Option<u64>,
    waiting: Vec<Value>,
    notices: Vec<String>,
}

impl<'a> Summary<'a> {
    pub fn of(campaign: &'a Campaign) -> Self {
        Self {
            campaign: campaign.id,
            state: campaign.state,
            name: &campaign.settings.name,
            user: &campaign.user,
            cancelled_by: campaign.cancelled_by.as_deref(),
            submitted: crate::timestamp(campaign.submitted),
            seconds: campaign.elapsed.as_secs_f64(),
            cell_count: campaign.progress.cells,
            totals: campaign.progress.tally,
            remaining: campaign.progress.remaining,
            seconds_left: campaign.progress.time_left.map(|time| time.as_secs()),
            waiting: campaign.progress.waits.iter().map(crate::status::wait_as_json).collect(),
            notices: crate::status::notices(campaign),
        }
    }
}

#[derive(Serialize)]
pub struct Json<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    #[serde(flatten)]
    answer: Value,
    cells: &'a [CellReport],
    signatures: &'a [SignatureReport],
    findings: Vec<Finding>,
    changes: Option<&'a Changes>,
    gate: Option<Gate<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rerun: Option<&'a Rerun>,
    #[serde(flatten)]
    recheck: Option<Recheck<'a>>,
}

impl<'a> Json<'a> {
    pub fn of(document: &'a Document) -> Self {
        let Document { report, reproducer, changes, .. } = document;
        Self {
            summary: Summary::of(&report.campaign),
            answer: answer(report, reproducer.as_deref()),
            changes: *changes,
            gate: document.gate(),
            rerun: document.rerun,
            recheck: Recheck::of(report),
            cells: &report.cells,
            signatures: &report.signatures,
            findings: findings(report),
        }
    }
}

fn answer(report: &Report, command: Option<&str>) -> Value {
    let label = |cell: usize| &report.cells[cell].label;
    match &report.campaign.answer {
        None => json!({}),
        Some(Answer::Comparison(comparison)) => {
            json!({ "verdict": comparison.verdict, "comparison": comparison })
        }
        Some(Answer::Bisection(bisection)) => {
            let builds = bisection.probabilities.iter().enumerate();
            let builds: Value = builds
                .map(|(cell, chance)| json!({ "jdk": label(cell).jdk, "probability": chance }))
                .collect();
            let confirmation = bisection.confirmation.map(|it| {
                json!({
                    "claim": it.claim, "confirmed": bisection.is_final,
                    "older": label(it.older as usize).jdk, "newer": label(it.newer as usize).jdk,
                    "older_runs": it.older_runs, "newer_runs": it.newer_runs,
                })
            });
            let first_bad = bisection.first_bad.map(|cell| &label(cell as usize).jdk);
            json!({ "first_bad": first_bad, "builds": builds, "confirmation": confirmation })
        }
        Some(Answer::Hunt(search) | Answer::Minimize(search)) => {
            let describe = |found: &Reproducer, command: Option<&str>| {
                let (label, control) =
                    (label(found.run.cell.0 as usize), label(found.control_cell.0 as usize));
                // The memory condition has become the last of the cell's flags, if it has had any effect.
                let flags = &found.variation.flags;
                let is_new = |flag: &&String| !flags.contains(flag) && !control.flags.contains(flag);
                let added: Vec<&String> = flags.iter().chain(label.flags.last().filter(is_new)).collect();
                json!({
                    "flags": label.flags, "conditions": label.conditions, "added": added,
                    "command": command, "test": label.test, "jdk": label.jdk, "cell": found.run.cell,
                    "run": found.run.id(report.campaign.id), "signature": found.signature,
                    "fresh": found.fresh, "control": found.control,
                    "sites": found.variation.disturbances.iter().filter_map(site).collect::<Value>(),
                    "condition": condition(&found.variation), "long_pause": found.long_delay().is_some(),
                    "patch": Some(&found.patch).filter(|patch| !patch.is_empty()),
                })
            };
            let reproducer = search.reproducer.as_ref().map(|found| describe(found, command));
            let others: Value = search.others.iter().map(|found| describe(found, None)).collect();
            json!({ "stage": search.stage, "reproducer": reproducer, "others": others, "side_effects": search.side_effects })
        }
    }
}

fn site(disturbance: &Disturbance) -> Option<Value> {
    let (place, thread, action, hits) = match disturbance {
        Disturbance::Site(site) => {
            let action = if site.action == SiteAction::Gc { "gc" } else { "pause" };
            (Some((&site.file, site.line)), site.thread.as_ref(), action, site.hits)
        }
        Disturbance::Stall(Stall { target: StallTarget::Threads(thread), hits, .. }) => {
            (None, Some(thread), "stall", *hits)
        }
        Disturbance::Stall(stall) => (None, None, "stall_child", stall.hits),
        Disturbance::Random(_) | Disturbance::Timeout { .. } => return None,
    };
    let (file, line) = place.unzip();
    Some(json!({
        "file": file, "line": line, "thread": thread.map(ThreadPattern::as_str), "action": action,
        "millis": disturbance.millis(), "hits": hits.map(|hits| [hits.first, hits.last]),
    }))
}

#[derive(Serialize)]
pub struct FailureJson<'a> {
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
    disturbed: &'a jtfarm_model::Disturbed,
    host: &'a str,
    ended: String,
    seconds: f64,
    load: f32,
    status: &'a str,
    signatures: &'a [Signature],
    artifacts: Vec<Value>,
}

impl<'a> FailureJson<'a> {
    pub fn of(FailureReport { label, failure, counted }: &'a FailureReport) -> Self {
        let evidence = &failure.evidence;
        let artifact = |it: &jtfarm_model::Artifact| json!({ "name": it.name, "size": it.size, "blake3": it.digest.map(|digest| digest.to_string()), "dropped": it.dropped });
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
            disturbed: &evidence.disturbed,
            host: &failure.host,
            ended: crate::timestamp(failure.ended),
            seconds: failure.duration.as_secs_f64(),
            load: evidence.load,
            status: &evidence.status,
            signatures: &evidence.signatures,
            artifacts: evidence.artifacts.iter().map(artifact).collect(),
        }
    }
}
