//! Adds what a hunt has found to another command's options.

use anyhow::{Context, Result};
use itertools::Itertools;
use jtfarm_model::text::printable;
use jtfarm_model::{Answer, Campaign, Reproducer, Search, Token, Variation};
use jtfarm_proto::from_wire;

use crate::arguments::{BisectArguments, Common};
use crate::farm::{Farm, collect};
use crate::{reports, view};

const AXIS: &str = "reproducer";

pub async fn apply(arguments: &mut BisectArguments, common: &Common) -> Result<()> {
    let Some(reference) = &arguments.reproducer else { return Ok(()) };
    let farm = Farm::open(common).await?;
    let campaign =
        if reference == "last" { last_hunt(&farm).await? } else { farm.campaign(reference).await? };
    let found = reproducers(&campaign).collect_vec();
    let report = reports::fetch(&farm, campaign.id).await?;
    // A hunt of several tests may have an answer for each.
    let is_of_named_test = |found: &&&Reproducer| {
        let test = &report.cells[found.run.cell.0 as usize].label.test;
        let file = test.split('#').next().and_then(|it| it.rsplit('/').next()).unwrap_or(test);
        arguments.campaign.jtreg_arguments.iter().any(|word| word.split(['/', '=', '#', ' ']).contains(&file))
    };
    let Reproducer { variation, signature, fresh, .. } =
        found.iter().find(is_of_named_test).or(found.first()).with_context(|| {
            format!("campaign {} has no reproducer; name a hunt that has found one", campaign.id.short())
        })?;
    view::note(&printable(&format!("Using the reproducer of {}: {variation}", campaign.id.short())));

    let matrix = &mut arguments.campaign.matrix;
    matrix.axis.push(format!("{AXIS}={}", shlex::try_join(variation.flags.iter().map(String::as_str))?));
    let condition = Variation { flags: Vec::new(), ..variation.clone() }.to_string();
    if matrix.condition.is_empty() {
        matrix.condition.push(String::new());
    }
    matrix.condition.iter_mut().for_each(|own| *own = format!("{own} {condition}").trim().to_owned());
    // The id of a failure without a message has its line in it, which moves from commit to commit. Its title does not.
    let names = report.signature(signature).map_or(signature.clone(), |group| {
        format!("{}|{}", group.ids().join("|"), regex::escape(&group.signature.title))
    });
    arguments.campaign.aim.get_or_insert(format!("^({names})$"));
    arguments.rate = arguments.rate.or(Some(fresh.estimate()).filter(|rate| *rate > 0.0));
    Ok(())
}

fn reproducers(campaign: &Campaign) -> impl Iterator<Item = &Reproducer> {
    let search = match &campaign.answer {
        Some(Answer::Hunt(search) | Answer::Minimize(search)) => Some(search),
        _ => None,
    };
    search.into_iter().flat_map(|Search { reproducer, others, .. }| reproducer.iter().chain(others))
}

/// A bisection makes campaigns of its own, and `last` must mean the same when it is started again.
async fn last_hunt(farm: &Farm) -> Result<Campaign> {
    let user: Token = from_wire(farm.connection.farm().identify(()).await?.into_inner())?;
    let campaigns: Vec<Campaign> = collect(farm.connection.campaigns().list(()).await?).await?;
    let hunts = campaigns.into_iter().filter(|it| it.user == user.name && reproducers(it).next().is_some());
    hunts
        .max_by_key(|it| it.submitted)
        .context("no hunt of yours has found a reproducer; run `jtfarm hunt` first")
}
