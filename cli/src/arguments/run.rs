//! The options that describe a campaign.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use jtfarm_model::{MAX_RUNS, MAX_SLOTS, Platform, StopRule};
use serde::Deserialize;

#[derive(Args)]
#[command(next_help_heading = "When to stop")]
pub struct StopArguments {
    /// How often to run each cell, which is one test with one set of flags on one JDK [default: 1, or no limit
    /// with another way to stop]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_RUNS)))]
    pub runs: Option<u32>,
    /// Start no run after this long, such as 10m or 8h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub duration: Option<Duration>,
    /// Stop a cell after this many failures
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    pub max_failures: Option<u32>,
    /// Stop after this many runs of all cells together
    #[arg(long, value_name = "RUNS", value_parser = value_parser!(u64).range(1..))]
    pub budget: Option<u64>,
}

impl StopArguments {
    pub fn rule(&self) -> StopRule {
        let Self { runs, duration, max_failures, budget } = *self;
        StopRule { runs, duration, max_failures, budget, ..StopRule::default() }
    }
}

#[derive(Args)]
pub struct RunArguments {
    /// Read the campaign from a TOML file. Options here override it
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Name the campaign. It is then compared with your earlier ones of that name
    #[arg(long)]
    pub name: Option<String>,
    /// Run the tests in this problem list, and say which entries could be removed
    #[arg(long, value_name = "LIST")]
    pub recheck: Option<PathBuf>,
    /// Show the cells and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the campaign's id and let it run in the background
    #[arg(long)]
    pub detach: bool,
    /// Start jtreg for every run
    #[arg(long)]
    pub no_replay: bool,
    /// Record the tests' JVMs with JFR: `default`, `profile` or a .jfc file
    #[arg(long, value_name = "SETTINGS", num_args = 0..=1, require_equals = true, default_missing_value = "default")]
    pub jfr: Option<String>,
    /// Exit with 1 if a JFR recording that a test made itself lacks a constant-pool entry
    #[arg(long)]
    pub strict_jfr: bool,
    /// With `new`, failures that a rule ties to a bug set the exit status only if they are worse than in the
    /// baseline [default: any]
    #[arg(long)]
    pub fail_on: Option<FailOn>,
    /// Compare with this campaign, such as ci/nightly [default: your earlier ones of the same --name]
    #[arg(long, value_name = "CAMPAIGN")]
    pub baseline: Option<String>,
    /// Runs at once on a machine [default: one per core, with 2 GiB each]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_SLOTS)))]
    pub slots: Option<u32>,
    #[command(flatten)]
    pub matrix: MatrixArguments,
    #[command(flatten)]
    pub stop: StopArguments,
    /// Run each cell until its failure rate is shown to be under or over this, such as 1%
    #[arg(long, value_name = "RATE", value_parser = parse_share)]
    pub until_below: Option<f64>,
    /// Run a cell that fails again, up to this many times. If it then passes, its failures are reported but do
    /// not set the exit status
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_RUNS)))]
    pub retries: Option<u32>,
    /// Stop for, or search for, only the failures whose signature id, title or lines match this regular
    /// expression
    #[arg(long = "match", value_name = "PATTERN")]
    pub aim: Option<String>,
    #[command(flatten)]
    pub output: super::OutputArguments,
    #[command(flatten)]
    pub workers: WorkerChoice,
    /// Also send this file or directory, for tests or flags that use it
    #[arg(long, value_name = "PATH", help_heading = "On a shared farm")]
    pub send: Vec<PathBuf>,
    /// A jtreg command line: options, test files, directories, Test.java#id and root:group. Or the words of
    /// `make test`: tier1, TEST=…, JTREG="…", CONF=…
    #[arg(last = true, value_name = "JTREG_OPTIONS_AND_TESTS", help_heading = None)]
    pub jtreg_arguments: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "The matrix")]
pub struct MatrixArguments {
    /// One set of JVM flags, split as a shell would. Repeat it for alternatives; '' is none
    #[arg(long, allow_hyphen_values = true)]
    pub flags: Vec<String>,
    /// Like --flags, but the alternatives of one NAME are combined with those of every other
    #[arg(long, value_name = "NAME=FLAGS", allow_hyphen_values = true)]
    pub axis: Vec<String>,
    /// What the machine is like: processors=N, memory=SIZE, cpus=N, load=N, oversubscribe=N, idle or
    /// after=TEST; or a disturbance such as pause=FILE:LINE:TIME, gc=FILE:LINE or stall=THREAD:TIME; or several
    /// at once. Repeat it for alternatives; '' is none
    #[arg(long)]
    pub condition: Vec<String>,
    /// A JDK to test; repeat it for several. `worker:PATH` is one that is on the workers already
    #[arg(long, value_name = "[NAME=]PATH")]
    pub jdk: Vec<String>,
    /// An OpenJDK build directory, which gives a JDK, its test image and its test tree
    #[arg(long, value_name = "[NAME=]DIR")]
    pub build: Vec<String>,
    /// Use only the builds for x86_64, x86_32 or aarch64
    #[arg(long, value_name = "PLATFORM", value_parser = parse_platform)]
    pub platform: Vec<Platform>,
    /// Add what OpenJDK's own makefiles add for each suite [default: make-test with any word of `make test`]
    #[arg(long)]
    pub preset: Option<Preset>,
    /// jtreg's directory [default: JT_HOME, the jtreg on the path, or /usr/share/jtreg]
    #[arg(long, value_name = "DIR")]
    pub jtreg: Option<PathBuf>,
}

/// `1%`, `0.01` or `1/100`.
pub fn parse_share(text: &str) -> Result<f64, String> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let share = match (text.trim().strip_suffix('%'), text.split_once('/')) {
        (Some(percent), _) => number(percent).map(|percent| percent / 100.0),
        (None, Some((part, whole))) => number(part).zip(number(whole)).map(|(part, whole)| part / whole),
        // A bare 1 could mean 1%.
        (None, None) => number(text).filter(|share| *share < 1.0),
    };
    share
        .filter(|share| *share > 0.0 && *share <= 1.0)
        .ok_or_else(|| format!("`{text}` is no rate; write it as 1%, 0.01 or 1/100"))
}

pub fn parse_platform(text: &str) -> Result<Platform, String> {
    text.parse().map_err(|_| format!("`{text}` is no platform; they are x86_64, x86_32 and aarch64"))
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    MakeTest,
    None,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailOn {
    Any,
    New,
}

#[derive(Args)]
#[command(next_help_heading = "On a shared farm")]
pub struct WorkerChoice {
    /// Campaigns with a higher priority run first [default: 0]
    #[arg(long, allow_negative_numbers = true, value_name = "N")]
    pub priority: Option<i32>,
    /// Use only this worker; repeat it for several
    #[arg(long, value_name = "NAME")]
    pub worker: Vec<String>,
    /// Use only workers with this label; repeat it to need several
    #[arg(long)]
    pub label: Vec<String>,
    /// How long cells wait for a worker that can serve them [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub wait_for_workers: Option<Duration>,
}
