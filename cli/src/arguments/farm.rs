//! The options of a shared farm's programs, and of the commands that manage it.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Subcommand, value_parser};
use jtfarm_model::{MAX_SLOTS, Platform, Role};

use super::parse_platform;

#[derive(Args)]
pub struct LogArguments {
    /// Write the log as JSON lines. JTFARM_LOG sets its level
    #[arg(long)]
    pub log_json: bool,
}

#[derive(Args)]
pub struct CoordinatorArguments {
    /// The directory that `init` has made
    pub directory: PathBuf,
    /// Where to listen [default: all addresses and the farm's port; only loopback if the farm's address is]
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
    /// POST each campaign's end and each new signature to this URL, as JSON
    #[arg(long, value_name = "URL", env = "JTFARM_WEBHOOK", hide_env_values = true)]
    pub webhook: Option<String>,
    #[command(flatten)]
    pub log: LogArguments,
}

#[derive(Args)]
pub struct WorkerArguments {
    /// A file with a worker's join string, or - for stdin. It is needed only once; the other options are not remembered
    #[arg(long, value_name = "FILE")]
    pub join: Option<PathBuf>,
    /// The name by which campaigns can pick this worker [default: the host's name]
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
    /// The disk that cached JDKs and test trees may take beyond those in use, and as much again for their classes
    #[arg(long, value_name = "SIZE", default_value = "20GiB")]
    pub cache_size: ByteSize,
    /// Pause with less free disk than this
    #[arg(long, value_name = "SIZE", default_value = "512MiB")]
    pub min_free_disk: ByteSize,
    /// Exit after this long without work, such as 5m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub exit_when_idle: Option<Duration>,
    #[command(flatten)]
    pub log: LogArguments,
}

#[derive(Subcommand)]
pub enum WorkersCommand {
    /// List the workers, with their state and their runs
    List,
    /// Let a worker finish what it has started, and give it no more
    Drain { name: String },
    /// The same, for a worker that is not to be trusted
    Quarantine {
        name: String,
        /// Why, for `workers` to show
        #[arg(long, default_value = "by an operator")]
        reason: String,
    },
    /// Give a worker work again
    Release { name: String },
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
    /// List the tokens' names and roles
    List,
    /// Revoke a token, and end its connections
    Revoke { name: String },
}
