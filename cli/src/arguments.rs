//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};
use jtfarm_model::{MAX_RUNS, MAX_SLOTS, Platform, Role, StopRule};
use serde::Deserialize;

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
    /// Use the farm at this address, after `jtfarm login`
    #[arg(long, global = true, env = "JTFARM_COORDINATOR", value_name = "URL", hide_env_values = true)]
    pub coordinator: Option<String>,
    /// Print the result as JSON; progress still goes to stderr
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run tests, each many times and with each set of flags
    #[command(override_usage = "jtfarm run [OPTIONS] [--] JTREG_OPTIONS_AND_TESTS...")]
    Run(Box<RunArguments>),
    /// List campaigns, the newest first
    List,
    /// Follow a campaign until it ends, and print its report
    Watch(CampaignArgument),
    /// Print a campaign's report
    Report {
        #[command(flatten)]
        campaign: CampaignArgument,
        /// Show every cell, also of a large matrix
        #[arg(long)]
        all: bool,
        /// List every run with its outcome, time and seed
        #[arg(long, conflicts_with = "all")]
        runs: bool,
    },
    /// List a campaign's failures by cause, or show one cause in full
    Failures {
        #[command(flatten)]
        campaign: CampaignArgument,
        /// The start of a signature's id, or a bug that a rule names
        signature: Option<String>,
        /// First give the stored failures their signatures anew, by this version's algorithm
        #[arg(long)]
        regroup: bool,
    },
    /// Tie failures to known bugs, or merge their groups
    Rules {
        #[command(subcommand)]
        command: Option<RulesCommand>,
    },
    /// Group the failures in jtreg work directories, .jtr files and hs_err files
    Triage {
        #[arg(required = true)]
        paths: Vec<PathBuf>,
    },
    /// Run a stored run again on this machine, with its JDK, test, flags and seeds
    Repro {
        run: String,
        /// Print a plain jtreg command instead
        #[arg(long)]
        print: bool,
        #[command(flatten)]
        stop: StopArguments,
    },
    /// List the files kept from failed runs, or get them
    Artifacts {
        /// A run's id, or a campaign for all of its failed runs
        #[arg(default_value = "last", value_name = "RUN|CAMPAIGN")]
        of: String,
        /// Print this file of the run
        name: Option<String>,
        /// Save the files in this directory, a campaign's in one directory for each run
        #[arg(short, long, value_name = "DIR", conflicts_with = "name")]
        output: Option<PathBuf>,
    },
    /// Go on with an interrupted campaign, or give a finished one more runs
    Extend {
        #[command(flatten)]
        campaign: CampaignArgument,
        #[command(flatten)]
        more: StopArguments,
        /// Print the campaign's id and let it run in the background
        #[arg(long)]
        detach: bool,
    },
    /// Stop a campaign for good. Its results stay
    Cancel { campaign: String },
    /// Remove campaigns with their results and artifacts
    Delete {
        #[arg(required = true)]
        campaigns: Vec<String>,
    },
    /// Read JFR recordings
    #[command(subcommand)]
    Jfr(JfrCommand),
    /// Make a farm: its certificates and its first tokens
    Init {
        directory: PathBuf,
        /// How workers and clients reach the coordinator [default: this host, port 7470]
        #[arg(long, value_name = "HOST:PORT")]
        address: Option<String>,
    },
    /// Serve a farm that `init` has made
    Coordinator(CoordinatorArguments),
    /// Work for a farm
    Worker(WorkerArguments),
    /// List a farm's workers, or hold one back
    Workers {
        #[command(subcommand)]
        command: Option<WorkersCommand>,
    },
    /// Manage a farm's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Read a join string from stdin and remember it
    Login,
    /// The background process of a local farm, which other commands start
    #[command(hide = true)]
    LocalFarm,
}

#[derive(Args)]
pub struct CampaignArgument {
    /// The start of its id, its name, or `last`
    #[arg(default_value = "last")]
    pub campaign: String,
}

#[derive(Args)]
#[command(next_help_heading = "When to stop")]
pub struct StopArguments {
    /// Runs per cell [default: 1, or no limit with --duration or --max-failures]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_RUNS)))]
    pub runs: Option<u32>,
    /// Start no run after this long, such as 10m or 8h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub duration: Option<Duration>,
    /// Stop a cell after this many failures
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    pub max_failures: Option<u32>,
}

impl StopArguments {
    pub fn rule(&self) -> StopRule {
        StopRule { runs: self.runs, duration: self.duration, max_failures: self.max_failures }
    }
}

#[derive(Args)]
pub struct RunArguments {
    /// Read the campaign from a TOML file. Options here override it
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Name a recurring campaign
    #[arg(long)]
    pub name: Option<String>,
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
    /// Whether failures that a rule ties to a bug set the exit status [default: any]
    #[arg(long)]
    pub fail_on: Option<FailOn>,
    /// Runs at once on a machine [default: one per core, with 2 GiB each]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_SLOTS)))]
    pub slots: Option<u32>,
    #[command(flatten)]
    pub matrix: MatrixArguments,
    #[command(flatten)]
    pub stop: StopArguments,
    /// Let only failures whose signature matches this regular expression count for --max-failures
    #[arg(long = "match", value_name = "PATTERN")]
    pub aim: Option<String>,
    #[command(flatten)]
    pub farm: FarmArguments,
    /// A jtreg command line: options, test files, directories, Test.java#id and root:group
    #[arg(last = true, value_name = "JTREG_OPTIONS_AND_TESTS", help_heading = None)]
    pub jtreg_arguments: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "The matrix")]
pub struct MatrixArguments {
    /// One set of JVM flags, split as a shell would. Repeat it for alternatives; '' is none
    #[arg(long, allow_hyphen_values = true)]
    pub flags: Vec<String>,
    /// The same on a named axis. Axes multiply
    #[arg(long, value_name = "NAME=FLAGS", allow_hyphen_values = true)]
    pub axis: Vec<String>,
    /// A JDK to test; repeat it for several. `worker:PATH` is one that is on the workers already
    #[arg(long, value_name = "[NAME=]PATH")]
    pub jdk: Vec<String>,
    /// An OpenJDK build directory, which gives a JDK, its test image and its test tree
    #[arg(long, value_name = "[NAME=]DIR")]
    pub build: Vec<String>,
    /// Use only the builds for x86_64, x86_32 or aarch64
    #[arg(long, value_name = "PLATFORM", value_parser = parse_platform)]
    pub platform: Vec<Platform>,
    /// Add what OpenJDK's own makefiles add for each suite
    #[arg(long)]
    pub preset: Option<Preset>,
    /// jtreg's directory [default: JT_HOME, the jtreg on the path, or /usr/share/jtreg]
    #[arg(long, value_name = "DIR")]
    pub jtreg: Option<PathBuf>,
}

pub fn parse_platform(text: &str) -> Result<Platform, String> {
    text.parse().map_err(|_| format!("`{text}` is no platform; they are x86_64, x86_32 and aarch64"))
}

#[derive(Clone, Copy, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    MakeTest,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailOn {
    Any,
    New,
}

#[derive(Args)]
#[command(next_help_heading = "On a shared farm")]
pub struct FarmArguments {
    /// A campaign gets only slots that none of a higher priority wants [default: 0]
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
    /// Also send this file or directory, for tests or flags that use it
    #[arg(long, value_name = "PATH")]
    pub send: Vec<PathBuf>,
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
        #[arg(long, num_args = 1.., requires = "b", value_name = "FILE")]
        a: Vec<PathBuf>,
        #[arg(long, num_args = 1.., requires = "a", value_name = "FILE")]
        b: Vec<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum RulesCommand {
    List,
    /// Make a rule, or add to the one of that name
    Add {
        /// Mark the failures as known under this id, such as JDK-8324083
        #[arg(long, required_unless_present = "merge", conflicts_with = "merge")]
        bug: Option<String>,
        /// Only make one group of them, with this title
        #[arg(long, value_name = "TITLE")]
        merge: Option<String>,
        signatures: Vec<String>,
        /// A regular expression, tried on each signature's id, title and lines
        #[arg(long, allow_hyphen_values = true)]
        pattern: Vec<String>,
    },
    Remove {
        name: String,
    },
}

#[derive(Args)]
pub struct LogArguments {
    /// Write the log as JSON lines. JTFARM_LOG sets its level
    #[arg(long)]
    pub log_json: bool,
}

#[derive(Args)]
pub struct CoordinatorArguments {
    pub directory: PathBuf,
    /// [default: all addresses and the farm's port; only loopback if the farm's address is]
    #[arg(long, value_name = "ADDRESS:PORT")]
    pub listen: Option<String>,
    /// A silent worker's runs go to others after this long
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = humantime::parse_duration)]
    pub lease_timeout: Duration,
    /// How long uploaded files that nothing needs are kept
    #[arg(long, value_name = "TIME", default_value = "1day", value_parser = humantime::parse_duration)]
    pub keep_unused_bundles: Duration,
    /// Pause with less free disk than this
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    pub min_free_disk: ByteSize,
    #[command(flatten)]
    pub log: LogArguments,
}

#[derive(Args)]
pub struct WorkerArguments {
    /// A file with a worker's join string, or - for stdin. It is remembered
    #[arg(long, value_name = "FILE")]
    pub join: Option<PathBuf>,
    /// [default: the host's name]
    #[arg(long)]
    pub name: Option<String>,
    /// Runs at once [default: one per core, with 2 GiB each]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_SLOTS)))]
    pub slots: Option<u32>,
    /// A word by which campaigns can pick this worker; repeat it for several
    #[arg(long)]
    pub label: Vec<String>,
    /// Serve only this platform [default: all whose JDKs can start here]
    #[arg(long, value_parser = parse_platform)]
    pub platform: Vec<Platform>,
    /// The disk that cached JDKs and test trees may take, beyond those in use
    #[arg(long, value_name = "SIZE", default_value = "20GiB")]
    pub cache_size: ByteSize,
    /// Pause with less free disk than this
    #[arg(long, value_name = "SIZE", default_value = "512MiB")]
    pub min_free_disk: ByteSize,
    #[command(flatten)]
    pub log: LogArguments,
}

#[derive(Subcommand)]
pub enum WorkersCommand {
    List,
    /// Let a worker finish what it has started, and give it no more
    Drain {
        name: String,
    },
    /// The same, for a worker that is not to be trusted
    Quarantine {
        name: String,
        #[arg(long, default_value = "by an operator")]
        reason: String,
    },
    /// Give a worker work again
    Release {
        name: String,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print the join string of a new token. It cannot be had again
    Create {
        /// Also the user of the campaigns that it submits
        name: String,
        /// viewer, operator or worker
        #[arg(long, value_parser = |text: &str| text.parse::<Role>().map_err(|_| "the roles are viewer, operator and worker"))]
        role: Role,
    },
    List,
    Revoke {
        name: String,
    },
}

/// The long options of `run`, to suggest when one is misspelt.
pub fn run_options() -> Vec<String> {
    let mut command = Arguments::command();
    command.build();
    let options = command.find_subcommand("run").into_iter().flat_map(|run| run.get_arguments());
    options.filter_map(|option| Some(format!("--{}", option.get_long()?))).collect()
}

pub fn parse() -> Arguments {
    Arguments::parse_from(separate_jtreg_words(std::env::args_os().collect()))
}

/// `--` is optional, so jtreg's words are moved behind one. `-nr` would otherwise read as `-n r`.
fn separate_jtreg_words(words: Vec<OsString>) -> Vec<OsString> {
    let mut command = Arguments::command();
    command.build();
    let run = command.find_subcommand("run").expect("there is such a command");
    // How many of the following words an option of ours takes.
    let ours = |word: &str| {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let is_named = |option: &&clap::Arg| {
            option.get_long().is_some_and(|long| name == format!("--{long}"))
                || option.get_short().is_some_and(|short| name == format!("-{short}"))
        };
        let is_count = word.strip_prefix("-n").is_some_and(|count| count.parse::<u64>().is_ok());
        let needs_value =
            |option: &clap::Arg| option.get_num_args().is_some_and(|range| range.min_values() > 0);
        run.get_arguments()
            .find(is_named)
            .map(|option| usize::from(needs_value(option) && value.is_none()))
            .or(is_count.then_some(0))
    };
    let mut words = words.into_iter();
    let (mut kept, mut theirs, mut in_run) = (Vec::from_iter(words.next()), Vec::new(), false);
    while let Some(word) = words.next() {
        match ours(&word.to_string_lossy()) {
            Some(values) => kept.extend([word].into_iter().chain(words.by_ref().take(values))),
            None if in_run && word == "--" => theirs.extend(words.by_ref()),
            None if in_run => theirs.push(word),
            None if word == "run" => (in_run, kept) = (true, [kept, vec![word]].concat()),
            None => kept.extend([word].into_iter().chain(words.by_ref())),
        }
    }
    [kept, Vec::from_iter(in_run.then(|| "--".into())), theirs].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_double_dash_is_optional() {
        let line = "jtfarm --json run -n5 -nr --flags -Xint -jdk /j A.java --flags= --slots 2 -- --name x";
        let parsed =
            Arguments::parse_from(separate_jtreg_words(line.split(' ').map(OsString::from).collect()));
        let Command::Run(run) = parsed.command else { panic!("it is another command") };
        assert_eq!(run.jtreg_arguments, ["-nr", "-jdk", "/j", "A.java", "--name", "x"]);
        assert_eq!((run.stop.runs, run.slots, parsed.common.json), (Some(5), Some(2), true));
        assert_eq!(run.matrix.flags, ["-Xint", ""]);
    }
}
