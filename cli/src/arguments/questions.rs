//! The options of the commands that ask a question.

use std::path::PathBuf;

use clap::Args;

use super::{BuildArguments, RangeArguments, RunArguments, parse_share};

#[derive(Args)]
pub struct HuntArguments {
    /// Also try these JVM flags, before the others; repeat it for several
    #[arg(long = "try", value_name = "FLAGS", allow_hyphen_values = true)]
    pub tries: Vec<String>,
    /// Also try the candidates in this TOML file
    #[arg(long, value_name = "FILE")]
    pub candidates: Vec<PathBuf>,
    /// Aim at the test's failure in a CI's console log, or in anything else that `triage` reads
    #[arg(long, value_name = "FILE", conflicts_with = "aim")]
    pub like: Option<PathBuf>,
    /// Hunt in the tests that this branch has added or changed since it left that git revision, such as
    /// `master`
    #[arg(long, value_name = "REVISION")]
    pub changed_since: Option<String>,
    /// Try only your own candidates
    #[arg(long)]
    pub no_default_candidates: bool,
    /// Try only the default candidates of this group, such as `disturbance`; repeat it for several
    #[arg(long = "group", value_name = "NAME", conflicts_with = "no_default_candidates")]
    pub groups: Vec<String>,
    /// Print the default candidates, as a file to start from
    #[arg(long)]
    pub print_candidates: bool,
    #[command(flatten)]
    pub campaign: RunArguments,
}

#[derive(Args)]
pub struct CompareArguments {
    /// The baseline: a git revision, a JDK or a build directory
    #[arg(long, value_name = "[NAME=]BUILD")]
    pub a: Option<String>,
    /// The candidate; `.` is your working tree, which is the default if A is a revision
    #[arg(long, value_name = "[NAME=]BUILD")]
    pub b: Option<String>,
    /// JVM flags for A alone
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub a_flags: Option<String>,
    /// JVM flags for B alone
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub b_flags: Option<String>,
    /// The tree from which A takes the named tests
    #[arg(long, value_name = "DIR")]
    pub a_tests: Option<PathBuf>,
    /// The tree from which B takes them
    #[arg(long, value_name = "DIR")]
    pub b_tests: Option<PathBuf>,
    /// Rates within this ratio of each other count as no difference
    #[arg(long, value_name = "RATIO", default_value = "2", value_parser = |text: &str| text.trim_end_matches(['x', '×']).parse::<f64>())]
    pub margin: f64,
    /// A test counts as no worse in B once its rate is shown to be under --margin times A's, plus this. A
    /// larger value takes fewer runs [default: 1%]
    #[arg(long, value_name = "RATE", value_parser = parse_share)]
    pub tolerance: Option<f64>,
    #[command(flatten)]
    pub campaign: RunArguments,
    #[command(flatten)]
    pub building: BuildArguments,
}

#[derive(Args)]
pub struct BisectArguments {
    /// About how often a bad build fails, such as 5%. A good guess saves runs, and a bad one only costs runs
    #[arg(long, value_parser = parse_share)]
    pub rate: Option<f64>,
    /// Use the flags and conditions that this hunt has found, and aim at its failure; `last` is your latest hunt
    #[arg(long, value_name = "CAMPAIGN")]
    pub reproducer: Option<String>,
    #[command(flatten)]
    pub campaign: RunArguments,
    #[command(flatten)]
    pub range: RangeArguments,
    #[command(flatten)]
    pub building: BuildArguments,
}
