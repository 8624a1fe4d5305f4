//! The command line.

mod campaigns;
mod doctor;
mod farm;
mod output;
mod questions;
mod rerun;
mod revisions;
mod run;
mod separation;

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};

pub use self::campaigns::*;
pub use self::doctor::DoctorArguments;
pub use self::farm::*;
pub use self::output::*;
pub use self::questions::*;
pub use self::rerun::RerunArguments;
pub use self::revisions::*;
pub use self::run::*;
use self::separation::separate_jtreg_words;

/// A stress-test farm for OpenJDK: runs jtreg tests many times over, fast, and counts exactly.
#[derive(Parser)]
#[command(name = "jtfarm", version, max_term_width = 110)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Where the local farm, a worker or a client keeps its state [default: ~/.local/share/jtfarm]
    #[arg(long, global = true, env = "JTFARM_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Use the farm at this address, after `jtfarm login`; '' is the local farm
    #[arg(long, global = true, env = "JTFARM_COORDINATOR", value_name = "URL", hide_env_values = true)]
    pub coordinator: Option<String>,
    /// Print the result as JSON; progress still goes to stderr
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run tests, each many times and with each set of flags
    ///
    /// One such command is a campaign. One test with one set of flags on one JDK is a cell. Failures with the same
    /// cause share an id, their signature.
    #[command(override_usage = "jtfarm run [OPTIONS] [--] JTREG_OPTIONS_AND_TESTS...")]
    Run(Box<RunArguments>),
    /// Run again what failed in a campaign, and sort it into new, known, and also in the baseline
    Rerun(Box<RerunArguments>),
    /// Find the line, the flags or the machine conditions that make a test fail
    Hunt(Box<HuntArguments>),
    /// Shrink the list in --flags to those that a failure needs. Given a run, find the earlier test in its
    /// agent JVM that made it fail
    Minimize(Box<RunArguments>),
    /// Tell whether B fails more or less than A: two git revisions, builds, flag sets or test trees
    Compare(Box<CompareArguments>),
    /// Find the commit that broke or fixed a test, or the first bad one of a list of builds
    Bisect(Box<BisectArguments>),
    /// List campaigns, the newest first
    List,
    /// Follow a campaign until it ends, and print its report
    Watch {
        #[command(flatten)]
        campaign: CampaignArgument,
        #[command(flatten)]
        gate: GateArguments,
    },
    /// Print a campaign's report
    Report(ReportArguments),
    /// Show a test across campaigns, or else the flakiest tests
    History {
        /// Its name, the end of its path, or its class
        test: Option<String>,
        /// Show when each signature was first and last seen
        #[arg(long, conflicts_with = "test")]
        signatures: bool,
        /// How far back to look [default: 30 for the flakiest tests, and otherwise all the way]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        days: Option<u32>,
    },
    /// Show the farm's dashboard in a browser on this machine
    Dashboard {
        /// On 127.0.0.1; 0 takes any that is free
        #[arg(long, default_value = "7471")]
        port: u16,
    },
    /// List a campaign's failures by cause, or show one cause in full
    Failures(FailuresArguments),
    /// Mark failures as known bugs, or merge signatures that have one cause
    Rules {
        #[command(subcommand)]
        command: Option<RulesCommand>,
    },
    /// Group the failures in jtreg work directories, console logs, XML, crash logs and archives of them
    Triage {
        /// Directories, .jtr, .jtr.xml and hs_err files, console logs, .tar.gz and .zip files; `-`, or nothing,
        /// reads standard input
        paths: Vec<PathBuf>,
    },
    /// Repeat an earlier run on this machine, with its JDK, test, flags and seeds
    Repro(Box<ReproArguments>),
    /// Show a run's stdout and stderr
    Output(ShowOutputArguments),
    /// List the files kept from runs, or get them
    Artifacts(ArtifactsArguments),
    /// Resume an interrupted campaign, or give a campaign more runs. Without options, a finished one is repeated
    #[command(
        mut_arg("runs", |it| it.help("Give each cell this many more runs")),
        mut_arg("duration", |it| it.help("Give it this much more time")),
        mut_arg("max_failures", |it| it.help("Let each cell fail this many more times")),
        mut_arg("budget", |it| it.help("Allow this many more runs in all"))
    )]
    Extend(ExtendArguments),
    /// Stop a campaign for good. Its results stay
    Cancel {
        /// The start of its id, its name, `last`, or another user's as USER/NAME
        campaign: String,
        #[command(flatten)]
        force: ForceArgument,
    },
    /// Remove campaigns with their results and artifacts
    Delete {
        /// Each as the start of its id, its name, `last`, or another user's as USER/NAME
        #[arg(required = true)]
        campaigns: Vec<String>,
        #[command(flatten)]
        force: ForceArgument,
    },
    /// Read JFR recordings
    #[command(subcommand)]
    Jfr(JfrCommand),
    /// Create a shared farm in a directory: its certificates, and a .join file with a token for each role
    Init {
        /// Where the farm keeps its files
        directory: PathBuf,
        /// How workers and clients reach the coordinator [default: this host, port 7470]
        #[arg(long, value_name = "HOST:PORT")]
        address: Option<String>,
    },
    /// Serve a farm that `init` has made
    Coordinator(CoordinatorArguments),
    /// Run tests on this machine for a shared farm
    Worker(WorkerArguments),
    /// List a farm's workers, or take one out of service
    Workers {
        #[command(subcommand)]
        command: Option<WorkersCommand>,
    },
    /// Manage a farm's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Log in to a shared farm, as in `jtfarm login < operator.join`
    Login,
    /// Save the whole farm in a file, while it runs
    Backup { file: PathBuf },
    /// Restore a backup into a directory that is new or empty
    Restore { file: PathBuf, directory: PathBuf },
    /// Repair a stopped farm whose files are damaged, from its automatic backups
    Repair {
        /// A shared farm's directory, or the data directory of a local one
        directory: PathBuf,
        /// Also change the address that the farm listens on and puts in new join strings
        #[arg(long, value_name = "HOST:PORT")]
        address: Option<String>,
    },
    /// Check this machine or a farm's files, and say what to fix
    Doctor(DoctorArguments),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// The background process of a local farm, which other commands start
    #[command(hide = true)]
    LocalFarm,
}

#[derive(Subcommand)]
pub enum JfrCommand {
    /// Look for lost data and damaged chunks
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Print event counts and figures for GC, compilation, safepoints and hot methods
    Summary {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Rank what differs between two recordings, two sets, or a cell's failing and passing runs
    Diff {
        #[arg(num_args = 2, value_names = ["A", "B"], required_unless_present_any = ["a", "campaign"], conflicts_with_all = ["a", "campaign"])]
        files: Vec<PathBuf>,
        /// Compare the passing runs (A) and failing runs (B) that `--jfr` recorded
        #[arg(long, conflicts_with = "a")]
        campaign: Option<String>,
        /// The cell's number [default: the one with most failures among those with both]
        #[arg(long, requires = "campaign")]
        cell: Option<u32>,
        /// The recordings of set A, one for each run
        #[arg(long, num_args = 1.., requires = "b", value_name = "FILE")]
        a: Vec<PathBuf>,
        /// Those of set B
        #[arg(long, num_args = 1.., requires = "a", value_name = "FILE")]
        b: Vec<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum RulesCommand {
    /// List the rules
    List,
    /// Make a rule, or add to the one of that name
    Add {
        /// Mark the failures as known under this id, such as JDK-8324083
        #[arg(long, required_unless_present = "merge", conflicts_with = "merge")]
        bug: Option<String>,
        /// Show the signatures as one cause with this title, without marking them as known
        #[arg(long, value_name = "TITLE")]
        merge: Option<String>,
        /// Signature ids, as `failures` shows them
        signatures: Vec<String>,
        /// A regular expression, tried on each signature's id, title and lines
        #[arg(long, allow_hyphen_values = true)]
        pattern: Vec<String>,
    },
    /// Remove a rule
    Remove {
        /// Its bug or its title
        name: String,
    },
}

/// The commands that take a jtreg command line.
const RUNNING: [&str; 5] = ["run", "hunt", "minimize", "compare", "bisect"];

/// Their long options, to suggest when one is misspelt.
pub fn run_options() -> Vec<String> {
    let mut command = Arguments::command();
    command.build();
    let options =
        RUNNING.iter().filter_map(|name| command.find_subcommand(name)).flat_map(|run| run.get_arguments());
    options.filter_map(|option| Some(format!("--{}", option.get_long()?))).collect()
}

pub fn parse() -> Arguments {
    Arguments::parse_from(separate_jtreg_words(std::env::args_os().collect()))
}
