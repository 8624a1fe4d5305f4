//! What each command does.

mod admin;
mod artifacts;
mod backup;
mod bisect;
mod building;
mod campaigns;
mod compare;
mod dashboard;
mod doctor;
mod failures;
mod follow;
mod jfr;
mod keeping;
mod kept_runs;
mod manual;
mod output;
mod rendered;
mod repair;
mod repro;
mod results;
mod run;
mod serve;
mod triage;

use anyhow::Result;
use jtfarm_proto::v1;

use crate::arguments::{Arguments, Command};
use crate::farm::{Farm, local};
use crate::plan::{self, questions};
use crate::{Exit, view};

pub async fn execute(Arguments { command, common }: Arguments) -> Result<Exit> {
    let farm = || Farm::open(&common);
    let json = common.json;
    let run = |output, planned| run::run(planned, output, &common);
    match command {
        Command::Run(arguments) => return run(arguments.output, plan::plan(&arguments, &common)?).await,
        Command::Rerun(arguments) => return run::rerun(&arguments, &common).await,
        Command::Hunt(arguments) if arguments.print_candidates => view::print(plan::candidates::DEFAULTS)?,
        Command::Hunt(arguments) => {
            return run(arguments.campaign.output, questions::hunt(*arguments, &common)?).await;
        }
        Command::Minimize(arguments) => {
            if let Some(run) = repro::named_run(&arguments.jtreg_arguments) {
                return repro::minimize(run, &arguments, &common).await;
            }
            return run(arguments.output, questions::minimize(*arguments, &common)?).await;
        }
        Command::Compare(arguments) => return compare::execute(&arguments, &common).await,
        Command::Bisect(mut arguments) => {
            plan::reproducer::apply(&mut arguments, &common).await?;
            if let Some(good) = &arguments.range.good {
                return bisect::execute(good, &arguments, &common).await;
            }
            return run(arguments.campaign.output, questions::bisect(&arguments, &common)?).await;
        }
        Command::Extend(arguments) => return run::extend(&farm().await?, arguments, json).await,
        Command::Watch { campaign, gate } => {
            return follow::watch(&farm().await?, &campaign.campaign, &gate, json).await;
        }
        Command::Jfr(command) => return jfr::execute(&command, &common).await,
        Command::Triage { paths } => return triage::execute(&paths, json),
        Command::Repro(arguments) => return repro::execute(*arguments, &common).await,
        Command::Output(arguments) => output::execute(&farm().await?, &arguments.of, json).await?,
        Command::Failures(arguments) => failures::list(&farm().await?, arguments, json).await?,
        Command::Rules { command } => failures::rules(&farm().await?, command, json).await?,
        Command::List => campaigns::list(&farm().await?, json).await?,
        Command::Report(arguments) => return campaigns::report(&farm().await?, arguments, json).await,
        Command::History { test, signatures, days } => {
            use v1::history_request::Topic;
            let request = v1::HistoryRequest {
                topic: test.map(Topic::Test).or(signatures.then_some(Topic::Signatures(()))),
                days,
                json,
            };
            rendered::print(farm().await?.connection.campaigns().render_history(request).await?).await?;
        }
        Command::Dashboard { port } => dashboard::serve(&farm().await?, port, json).await?,
        Command::Backup { file } => return backup::backup(&farm().await?, &file, json).await,
        Command::Restore { file, directory } => return backup::restore(&file, &directory).await,
        Command::Repair { directory, address } => repair::execute(&directory, address.as_deref(), json)?,
        Command::Doctor(arguments) => return doctor::execute(&arguments, &common).await,
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Man => manual::man()?,
        Command::Artifacts(arguments) => artifacts::execute(&farm().await?, arguments, json).await?,
        Command::Cancel { campaign, force } => {
            campaigns::cancel(&farm().await?, &campaign, force.force, json).await?
        }
        Command::Delete { campaigns, force } => {
            campaigns::delete(&farm().await?, &campaigns, force.force, json).await?
        }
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
