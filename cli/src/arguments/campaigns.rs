//! The options of the commands that read or change a campaign.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jtfarm_model::Format;
use strum::VariantArray;

use super::{FailOn, StopArguments};

#[derive(Args)]
pub struct CampaignArgument {
    /// The start of its id, its name, `last`, or another user's as USER/NAME
    #[arg(default_value = "last")]
    pub campaign: String,
}

#[derive(Args)]
pub struct ForceArgument {
    /// Change another user's campaign without being asked
    #[arg(long)]
    pub force: bool,
}

/// How a campaign that has been submitted is judged. Both hold for this command alone.
#[derive(Args, Default)]
pub struct GateArguments {
    /// Compare with this campaign, such as ci/nightly [default: as the campaign was submitted]
    #[arg(long, value_name = "CAMPAIGN")]
    pub baseline: Option<String>,
    /// Exit with 1 on any failure, or with `new` only on one that is no known bug or is worse than in the
    /// baseline
    #[arg(long)]
    pub fail_on: Option<FailOn>,
}

#[derive(Args)]
pub struct ReportArguments {
    #[command(flatten)]
    pub campaign: CampaignArgument,
    /// Show every cell, also of a large matrix
    #[arg(long)]
    pub all: bool,
    /// List every run with its outcome, time and seed
    #[arg(long, conflicts_with_all = ["all", "baseline", "fail_on"])]
    pub runs: bool,
    /// How to write it
    #[arg(long, default_value = "text", value_parser = format_parser())]
    pub format: Format,
    /// Also write each test's .jtr file and kept files here, as jtreg's -w does
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// With --work-dir, also write each test's .jtr.xml file
    #[arg(long, requires = "work_dir")]
    pub xml: bool,
    /// Also write summary.txt and the other files of jtreg's -r here
    #[arg(long, value_name = "DIR")]
    pub report_dir: Option<PathBuf>,
    #[command(flatten)]
    pub gate: GateArguments,
}

#[derive(Args)]
pub struct FailuresArguments {
    #[command(flatten)]
    pub campaign: CampaignArgument,
    /// The start of a signature's id, or a bug that a rule names
    pub signature: Option<String>,
    /// First work out the signatures again from the stored output, as after an upgrade of jtfarm
    #[arg(long)]
    pub regroup: bool,
    #[command(flatten)]
    pub force: ForceArgument,
}

#[derive(Args)]
pub struct ExtendArguments {
    #[command(flatten)]
    pub campaign: CampaignArgument,
    /// Print the campaign's id and let it run in the background
    #[arg(long, conflicts_with_all = ["baseline", "fail_on"])]
    pub detach: bool,
    #[command(flatten)]
    pub force: ForceArgument,
    #[command(flatten)]
    pub gate: GateArguments,
    #[command(flatten)]
    pub more: StopArguments,
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::VARIANTS.iter().map(<&str>::from))
        .try_map(|name| name.parse::<Format>())
}
