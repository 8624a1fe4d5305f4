//! Following a campaign to its end.

use std::time::Duration;

use anyhow::{Result, bail};
use jtfarm_model::text::printable;
use jtfarm_model::{Campaign, FailureReport, Format};
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Wire, describe, from_wire, is_refusal, v1};
use tonic::{Code, Status};

use super::rendered;
use super::results::Wanted;
use crate::arguments::GateArguments;
use crate::farm::{Farm, Target, local};
use crate::signals::Interrupts;
use crate::view::progress::{Follower, ProgressDisplay};
use crate::{Exit, FarmFailed, view};

const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// How long workers get to hand in finished runs after Ctrl-C.
const WIND_UP: Duration = Duration::from_secs(10);

/// Follows a campaign that this command has started, which Ctrl-C interrupts, and prints `report`.
///
/// What is `wanted` of its results comes before that, also if it was interrupted.
pub async fn conduct(
    farm: &Farm,
    campaign: &Campaign,
    target: &Target,
    mut interrupts: Interrupts,
    report: v1::RenderRequest,
    wanted: &Wanted,
) -> Result<Exit> {
    let held = v1::WatchRequest {
        campaign: campaign.id.to_string(),
        hold: campaign.settings.tethered,
        force: target.force,
    };
    let mut progress = ProgressDisplay::new(campaign, &farm.option);
    let interrupted = tokio::select! {
        followed = follow(farm, &held, &mut progress) => followed.map(|()| false)?,
        () = interrupts.next() => true,
    };
    if interrupted {
        let wind_up = async {
            farm.control(target, Action::Interrupt(())).await?;
            let watch = v1::WatchRequest { hold: false, ..held };
            tokio::time::timeout(WIND_UP, follow(farm, &watch, &mut progress)).await.unwrap_or(Ok(()))
        };
        tokio::select! {
            wound_up = wind_up => wound_up?,
            () = interrupts.next() => return Ok(Exit::Interrupted),
        }
    }
    drop(progress);
    let json = report.format == Wire::<i32>::into_wire(Format::Json);
    let delivered = tokio::select! {
        delivered = wanted.deliver(farm, campaign.id, json) => delivered,
        () = interrupts.next() => return Ok(Exit::Interrupted),
    };
    let exit = conclude(farm, report, interrupted).await?;
    // The status must still say that tests failed, and must not say that all is well.
    let Err(error) = delivered else { return Ok(exit) };
    view::note(&printable(&farm.option.add_to(&format!("error: {error:#}"))));
    Ok(if exit == Exit::Success { Exit::Inconclusive } else { exit })
}

/// Ctrl-C leaves the campaign running.
pub async fn watch(farm: &Farm, reference: &str, gate: &GateArguments, json: bool) -> Result<Exit> {
    let campaign = farm.campaign(reference).await?;
    let watch = v1::WatchRequest { campaign: campaign.id.to_string(), ..Default::default() };
    let report = rendered::request(farm, &watch.campaign, gate, json);
    if !campaign.is_at_rest() {
        rendered::check_baseline(farm, &report).await?;
    }
    let (mut interrupts, mut progress) =
        (Interrupts::catch()?, ProgressDisplay::new(&campaign, &farm.option));
    let interrupted = tokio::select! {
        followed = follow(farm, &watch, &mut progress) => followed.map(|()| false)?,
        () = interrupts.next() => true,
    };
    drop(progress);
    conclude(farm, report, interrupted).await
}

async fn conclude(farm: &Farm, report: v1::RenderRequest, interrupted: bool) -> Result<Exit> {
    let first = rendered::print(farm.connection.campaigns().render(report).await?).await?;
    if interrupted {
        return Ok(Exit::Interrupted);
    }
    if let Some(why) = &first.why_nothing_ran {
        view::note(&format!("error: {}", farm.option.add_to(why)));
    }
    rendered::exit(&first)
}

/// Returns when the campaign, which `watch` names by its id, is at rest. A remote coordinator may restart meanwhile.
pub async fn follow(farm: &Farm, watch: &v1::WatchRequest, progress: &mut impl Follower) -> Result<()> {
    loop {
        let Err(status) = follow_once(farm, watch, progress).await else { return Ok(()) };
        if is_refusal(&status) || status.code() == Code::ResourceExhausted {
            return Err(status.into());
        }
        // The coordinator ends a stream that nobody has read for long, as after Ctrl-Z.
        if status.code() == Code::DeadlineExceeded {
            continue;
        }
        if farm.is_local() {
            let log = local::last_words(&farm.data_dir);
            bail!(FarmFailed(format!(
                "the local farm has stopped ({log}); no counted run is lost, and `{}` goes on",
                farm.option.command(&format!("extend {}", &watch.campaign[..8]))
            )));
        }
        progress.show_notices(&[format!("{}; trying again", describe(&status))]);
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}

async fn follow_once(
    farm: &Farm,
    watch: &v1::WatchRequest,
    progress: &mut impl Follower,
) -> Result<(), Status> {
    let mut events = farm.connection.campaigns().watch(watch.clone()).await?.into_inner();
    while let Some(event) = events.message().await? {
        if event.campaign.is_none() {
            match event.output {
                Some(output) => progress.show_output(&from_wire(output)?),
                None => progress.show_missed_output(),
            }
            continue;
        }
        let (campaign, failures): (Campaign, Vec<FailureReport>) =
            (from_wire(event.campaign)?, from_wire(event.failures)?);
        progress.update(&campaign, &failures);
        if campaign.is_at_rest() {
            return Ok(());
        }
    }
    Err(Status::unavailable("the coordinator ended the stream"))
}
