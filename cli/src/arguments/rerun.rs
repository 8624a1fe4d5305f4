//! The options for running again what failed in a campaign.

use clap::Args;

use super::{CampaignArgument, FailOn, OutputArguments, StopArguments, WorkerChoice};

#[derive(Args)]
#[command(mut_arg("runs", |runs| runs.help("Runs per cell [default: 10, or no limit with --duration or --budget]")))]
pub struct RerunArguments {
    #[command(flatten)]
    pub campaign: CampaignArgument,
    /// Run them on this JDK instead. If several builds had failures, NAME says which one it replaces
    #[arg(long, value_name = "[NAME=]PATH")]
    pub jdk: Vec<String>,
    /// The same for an OpenJDK build directory, which gives a JDK and its test image
    #[arg(long, value_name = "[NAME=]DIR")]
    pub build: Vec<String>,
    /// Also run them on the builds of this campaign; '' is none [default: the campaign's own baseline]
    #[arg(long, value_name = "CAMPAIGN")]
    pub baseline: Option<String>,
    /// Also run them on this JDK, as the baseline's build
    #[arg(long, value_name = "[NAME=]PATH", conflicts_with = "baseline")]
    pub baseline_jdk: Vec<String>,
    /// With `new`, only failures that are new or worse than in the baseline set the exit status [default: as the
    /// campaign was submitted]
    #[arg(long)]
    pub fail_on: Option<FailOn>,
    /// Name it [default: rerun-of-ID]
    #[arg(long)]
    pub name: Option<String>,
    /// Show the cells and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the new campaign's id and let it run in the background
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub stop: StopArguments,
    #[command(flatten)]
    pub output: OutputArguments,
    #[command(flatten)]
    pub workers: WorkerChoice,
}
