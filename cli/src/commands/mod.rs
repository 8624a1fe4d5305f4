//! What each command does.

mod admin;
mod artifacts;
mod backup;
mod campaigns;
mod dashboard;
mod doctor;
mod failures;
mod follow;
mod jfr;
mod manual;
mod repro;
mod run;
pub mod serve;
mod triage;

use anyhow::{Result, ensure};
use jtfarm_model::Format;
use jtfarm_proto::{Wire, v1};

use crate::arguments::{Arguments, Command};
use crate::farm::{Farm, local};
use crate::plan::{self, questions};
use crate::{Exit, view};

pub async fn execute(Arguments { command, common }: Arguments) -> Result<Exit> {
    let farm = || Farm::open(&common);
    let (json, remote) = (common.json, common.remote().is_some());
    match command {
        Command::Run(arguments) => return run::run(plan::plan(&arguments, remote)?, &common).await,
        Command::Hunt(arguments) if arguments.print_candidates => view::print(plan::candidates::DEFAULTS)?,
        Command::Hunt(arguments) => return run::run(questions::hunt(&arguments, remote)?, &common).await,
        Command::Minimize(arguments) => {
            return run::run(questions::minimize(*arguments, remote)?, &common).await;
        }
        Command::Compare(arguments) => {
            return run::run(questions::compare(&arguments, remote)?, &common).await;
        }
        Command::Bisect(arguments) => return run::run(questions::bisect(&arguments, remote)?, &common).await,
        Command::Extend { campaign, more, detach } => {
            return run::extend(&farm().await?, &campaign.campaign, more.rule(), detach, json).await;
        }
        Command::Watch(campaign) => return follow::watch(&farm().await?, &campaign.campaign, json).await,
        Command::Jfr(command) => return jfr::execute(&command, &common).await,
        Command::Triage { paths } => return triage::execute(&paths, json),
        Command::Repro { run, print, stop } => {
            return repro::execute(&run, print, stop.rule(), &common).await;
        }
        Command::Failures { campaign, signature, regroup } => {
            failures::list(&farm().await?, &campaign.campaign, signature.as_deref(), regroup, json).await?
        }
        Command::Rules { command } => failures::rules(&farm().await?, command, json).await?,
        Command::List => campaigns::list(&farm().await?, json).await?,
        Command::Report { campaign, all, runs, format, baseline } => {
            ensure!(
                !json || matches!(format, Format::Text | Format::Json),
                "--json and --format {format} ask for two formats"
            );
            let request = v1::RenderRequest {
                campaign: campaign.campaign,
                format: if json { Format::Json } else { format }.into_wire(),
                all,
                baseline: baseline.unwrap_or_default(),
                topic: runs.then_some(v1::render_request::Topic::Runs(())),
            };
            campaigns::print(farm().await?.connection.campaigns().render(request).await?).await?;
        }
        Command::History { test, signatures, days } => {
            use v1::history_request::Topic;
            let request = v1::HistoryRequest {
                topic: test.map(Topic::Test).or(signatures.then_some(Topic::Signatures(()))),
                days,
                json,
            };
            campaigns::print(farm().await?.connection.campaigns().render_history(request).await?).await?;
        }
        Command::Dashboard { port } => dashboard::serve(&farm().await?, port, json).await?,
        Command::Backup { file } => return backup::backup(&farm().await?, &file, json).await,
        Command::Restore { file, directory } => return backup::restore(&file, &directory).await,
        Command::Doctor(arguments) => return doctor::execute(&arguments, &common).await,
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Man => manual::man()?,
        Command::Artifacts { of, name, output } => {
            artifacts::execute(&farm().await?, &of, name.as_deref(), output.as_deref(), json).await?
        }
        Command::Cancel { campaign } => campaigns::cancel(&farm().await?, &campaign, json).await?,
        Command::Delete { campaigns } => campaigns::delete(&farm().await?, &campaigns, json).await?,
        Command::Init { directory, address } => serve::init(&directory, address)?,
        Command::Coordinator(arguments) => serve::coordinator(&arguments).await?,
        Command::Worker(arguments) => serve::worker(arguments, &common).await?,
        Command::Workers { command } => admin::workers(command, &common).await?,
        Command::Token(command) => admin::token(command, &common).await?,
        Command::Login => admin::login(&common).await?,
        Command::LocalFarm => {
            serve::start_log("warn", false);
            local::serve(&common.data_dir()?).await?;
        }
    }
    Ok(Exit::Success)
}
