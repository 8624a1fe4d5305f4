//! Starting a campaign, going on with one, and running its failures again.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use jtfarm_bundle::stamp;
use jtfarm_model::text::counted;
use jtfarm_model::{Campaign, Plan, Submission};
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Wire, from_wire, v1};

use super::follow::conduct;
use super::results::Wanted;
use super::{keeping, rendered};
use crate::arguments::{Common, ExtendArguments, GateArguments, OutputArguments, RerunArguments};
use crate::farm::{Farm, Target, refer};
use crate::plan::{self, Planned, sending};
use crate::signals::Interrupts;
use crate::{Exit, reports, view};

pub async fn run(planned: Planned, arguments: OutputArguments, common: &Common) -> Result<Exit> {
    let Planned { mut submission, extra_files, dry_run, detach, output, .. } = planned;
    keeping::apply(&arguments, &mut submission, common.remote().is_none())?;
    let wanted = Wanted::of(output.clone());
    wanted.add_to(&mut submission.plan.keep);
    jtfarm_report::cost::cost(&submission).inspect(|cost| view::note(cost));
    if dry_run {
        view::cells::print(&submission, &output, common.json)?;
        return Ok(Exit::Success);
    }
    wanted.check()?;
    start(submission, &extra_files, detach, &wanted, common).await
}

pub async fn start(
    mut submission: Submission,
    extra_files: &[PathBuf],
    detach: bool,
    wanted: &Wanted,
    common: &Common,
) -> Result<Exit> {
    check_platforms(&submission.plan, common)?;
    let farm = Farm::open(common).await?;
    if !farm.is_local() {
        sending::send_files(&farm, &mut submission.plan, extra_files).await?;
    }
    submit(&farm, submission, detach, wanted, common).await
}

pub async fn rerun(arguments: &RerunArguments, common: &Common) -> Result<Exit> {
    let farm = Farm::open(common).await?;
    let report = reports::fetch(&farm, farm.campaign(&arguments.campaign.campaign).await?.id).await?;
    let Some(mut submission) = plan::rerun::plan(&farm, &report, arguments).await? else {
        view::note(&format!("Campaign {} has no failures to run again.", report.campaign.id.short()));
        if common.json {
            view::print_json(&serde_json::json!({ "campaign": null }))?;
        }
        return Ok(Exit::Success);
    };
    keeping::apply(&arguments.output, &mut submission, farm.is_local())?;
    if arguments.dry_run {
        view::cells::print(&submission, &Default::default(), common.json)?;
        return Ok(Exit::Success);
    }
    check_platforms(&submission.plan, common)?;
    submit(&farm, submission, arguments.detach, &Wanted::default(), common).await
}

pub fn check_platforms(plan: &Plan, common: &Common) -> Result<()> {
    let mut builds = plan.builds.iter().filter(|_| common.remote().is_none());
    if let Some(build) = builds.find(|build| !jtfarm_worker::machine::can_start(build.platform)) {
        bail!(
            "{} is a JDK for {}, which this machine cannot start; use --coordinator, or choose with --platform",
            build.jdk,
            build.platform
        );
    }
    Ok(())
}

/// The farm must have the submission's files.
async fn submit(
    farm: &Farm,
    submission: Submission,
    detach: bool,
    wanted: &Wanted,
    common: &Common,
) -> Result<Exit> {
    let (interrupts, keeps_passing) = (Interrupts::catch()?, submission.plan.keep.passing_runs > 0);
    let campaign = farm.submit(submission).await?;
    announce(&campaign);
    if detach {
        wanted.explain_later(farm, campaign.id);
        return leave(farm, &campaign, common.json);
    }
    let report = rendered::request(farm, &campaign.id.to_string(), &GateArguments::default(), common.json);
    let target = Target { id: campaign.id, force: false };
    let exit = conduct(farm, &campaign, &target, interrupts, report, wanted).await?;
    if keeps_passing
        && wanted.verbose.is_none()
        && !common.json
        && matches!(exit, Exit::Success | Exit::Failures)
    {
        view::note(
            &farm
                .option
                .add_to(&format!("`jtfarm output {}` shows what the tests printed.", campaign.id.short())),
        );
    }
    Ok(exit)
}

pub async fn extend(farm: &Farm, arguments: ExtendArguments, json: bool) -> Result<Exit> {
    let ExtendArguments { campaign, more, detach, force, gate } = arguments;
    let target = farm.target("Extend", &campaign.campaign, force.force).await?;
    let id = target.id.to_string();
    if farm.is_local() {
        check_unchanged(&from_wire(farm.connection.campaigns().get_plan(refer(&id)).await?.into_inner())?)?;
    }
    let report = rendered::request(farm, &id, &gate, json);
    rendered::check_baseline(farm, &report).await?;
    let interrupts = Interrupts::catch()?;
    let extension = v1::Extension { more: more.rule().into_wire(), tethered: farm.is_local() && !detach };
    let campaign = farm.control(&target, Action::Extend(extension)).await?;
    announce(&campaign);
    if detach {
        leave(farm, &campaign, json)
    } else {
        conduct(farm, &campaign, &target, interrupts, report, &Wanted::default()).await
    }
}

/// The local farm uses files where they are, and runs on other files are another experiment.
fn check_unchanged(plan: &Plan) -> Result<()> {
    for build in &plan.builds {
        ensure!(
            stamp::of_jdk(Path::new(&build.jdk)) == build.stamp,
            "the JDK {} has changed since this campaign ran; start a new one",
            build.jdk
        );
    }
    for suite in &plan.suites {
        ensure!(
            plan::suite_stamp(suite) == suite.stamp,
            "the sources of {} have changed since this campaign ran; start a new one",
            suite.root
        );
    }
    Ok(())
}

fn announce(campaign: &Campaign) {
    let runs = campaign
        .progress
        .remaining
        .map(|runs| format!(", {} to do", counted(runs, "run")))
        .unwrap_or_default();
    view::note(&format!(
        "Campaign {}: {} (each is a test with one build and set of flags){runs}",
        campaign.id.short(),
        counted(campaign.progress.cells.into(), "cell")
    ));
}

/// Lets the campaign run in the background.
fn leave(farm: &Farm, campaign: &Campaign, json: bool) -> Result<Exit> {
    view::campaigns::note_waits(campaign, &farm.option);
    if json {
        view::print_json(&jtfarm_report::formats::json::Summary::of(campaign))?
    } else {
        view::print(&campaign.id.to_string())?
    }
    Ok(Exit::Success)
}
