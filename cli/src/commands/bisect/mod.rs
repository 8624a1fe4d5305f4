//! `bisect` over a git range: builds commits here, has the farm run them, and names the one that made the change.

mod campaigns;
mod driver;
mod evidence;
mod range;
mod summary;
mod timings;

use std::sync::Arc;

use anyhow::{Result, ensure};
use jtfarm_model::text::{counted, printable};

use self::campaigns::Campaigns;
use self::driver::{Driver, Ending};
use self::range::Range;
use crate::arguments::{BisectArguments, Common};
use crate::farm::Farm;
use crate::plan::revisions::{self, Revisions};
use crate::signals::Interrupts;
use crate::view::bisection::Outcome;
use crate::{Exit, view};

pub async fn execute(good: &str, arguments: &BisectArguments, common: &Common) -> Result<Exit> {
    check(arguments)?;
    let revisions = Arc::new(Revisions::open(
        revisions::repository(common)?,
        &arguments.campaign,
        &arguments.building,
        common,
    )?);
    let range = Range::read(good, &arguments.range, &revisions)?;
    let search = range.search(arguments.rate, &revisions);
    let builds = search.builds_left().round() as u64;
    let (commits, configuration) = (range.commits.len() as u64 - 1, revisions.configuration.as_ref());
    if arguments.campaign.dry_run && common.json {
        view::print_json(
            &serde_json::json!({ "commits": commits, "builds": builds, "configuration": configuration }),
        )?;
        return Ok(Exit::Success);
    }
    let like = configuration.map(|it| format!(", configured like {}", it.display())).unwrap_or_default();
    let cost = if revisions.builder.builds() {
        format!("about {}{like}", counted(builds, "build"))
    } else {
        "no build".into()
    };
    let start = printable(&format!("{} among {}: {cost}", range.goal(), counted(commits, "commit")));
    if arguments.campaign.dry_run {
        return view::print(&start).map(|()| Exit::Success);
    }
    view::note(&start);

    let (farm, mut interrupts) = (Farm::open(common).await?, Interrupts::catch()?);
    let campaigns = Campaigns::open(&farm, &range, &revisions, &arguments.campaign, common);
    let mut driver = Driver::new(search, &range, &revisions, campaigns);
    let ending = tokio::select! {
        ending = driver.search() => ending,
        () = interrupts.next() => Ok(Ending::Interrupted),
    };
    tokio::select! {
        () = driver.stop() => {}
        () = interrupts.next() => return Ok(Exit::Interrupted),
    }
    let summary = summary::of(&ending?, &driver, &range, &revisions)?;
    drop(driver);
    view::bisection::print(&summary, &farm.option, common.json)?;
    revisions.builder.trim()?;
    Ok(match summary.outcome {
        Outcome::Found => Exit::Success,
        Outcome::Interrupted => Exit::Interrupted,
        _ => Exit::Inconclusive,
    })
}

fn check(BisectArguments { campaign, .. }: &BisectArguments) -> Result<()> {
    ensure!(
        campaign.stop.runs.is_none()
            && campaign.stop.max_failures.is_none()
            && campaign.until_below.is_none()
            && campaign.retries.is_none()
            && !campaign.output.fail_fast,
        "bisect decides how often each commit runs, and stops when it has its answer; limit it with --budget or --duration"
    );
    ensure!(
        !campaign.detach,
        "the builds are made by this command, so it cannot detach; run it under nohup, or start it again to go on"
    );
    Ok(())
}
