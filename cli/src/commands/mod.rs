//! What each command does.

mod admin;
mod artifacts;
mod campaigns;
mod failures;
mod follow;
mod jfr;
mod repro;
mod run;
pub mod serve;
mod triage;

use anyhow::Result;

use crate::Exit;
use crate::arguments::{Arguments, Command};
use crate::farm::{Farm, local};

pub async fn execute(Arguments { command, common }: Arguments) -> Result<Exit> {
    let farm = || Farm::open(&common);
    let json = common.json;
    match command {
        Command::Run(arguments) => return run::run(&arguments, &common).await,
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
        Command::Report { campaign, runs: true, .. } => {
            campaigns::runs(&farm().await?, &campaign.campaign, json).await?
        }
        Command::Report { campaign, all, .. } => {
            crate::view::report::print(&farm().await?.report(&campaign.campaign).await?, all, json)?
        }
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
