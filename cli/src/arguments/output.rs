//! The options for seeing what runs do, and for running one again.

use std::path::PathBuf;

use clap::Args;

use super::StopArguments;

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Seeing runs")]
pub struct OutputArguments {
    /// Show what the tests print while they run
    #[arg(long)]
    pub live: bool,
    /// Keep the output and files of runs that pass too: of all, or of each cell's first N [default: of the first,
    /// in a campaign of up to 20 cells]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true)]
    pub keep_passing: Option<Option<u32>>,
    /// Keep a core file of each kind of crash, whatever `ulimit -c` is
    #[arg(long)]
    pub cores: bool,
    /// Start no more runs, of any cell, after the first failure
    #[arg(long, help_heading = "When to stop")]
    pub fail_fast: bool,
}

#[derive(Args)]
pub struct ShowOutputArguments {
    /// A run's id, or a campaign for one run of each cell: its first failure, or else its first run
    #[arg(default_value = "last", value_name = "RUN|CAMPAIGN")]
    pub of: String,
}

#[derive(Args)]
pub struct ArtifactsArguments {
    /// A run's id, or a campaign for all of its failed runs
    #[arg(default_value = "last", value_name = "RUN|CAMPAIGN")]
    pub of: String,
    /// Print this file of the run
    pub name: Option<String>,
    /// Save the files in this directory, a campaign's in one directory for each run
    #[arg(short, long, value_name = "DIR", conflicts_with = "name")]
    pub output: Option<PathBuf>,
    /// With a campaign, include the passing runs that were kept
    #[arg(long)]
    pub passing: bool,
}

#[derive(Args)]
#[command(override_usage = "jtfarm repro RUN [OPTIONS] [JVM_FLAGS]...")]
pub struct ReproArguments {
    /// The start of the run's id
    pub run: String,
    /// Print a plain jtreg command instead
    #[arg(long, conflicts_with = "terminal")]
    pub print: bool,
    #[command(flatten)]
    pub terminal: TerminalArguments,
    #[command(flatten)]
    pub stop: StopArguments,
    #[command(flatten)]
    pub output: OutputArguments,
    /// More flags for the test's JVMs, such as -Xlog:gc
    #[arg(last = true, value_name = "JVM_FLAGS", help_heading = None)]
    pub flags: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Once, in this terminal and with no timeout")]
#[group(id = "terminal", multiple = true, conflicts_with_all = ["StopArguments", "keep_passing", "fail_fast"])]
pub struct TerminalArguments {
    /// Run it in the foreground, where Ctrl-\ dumps its threads
    #[arg(long)]
    pub foreground: bool,
    /// Wait for a Java debugger on this port of 127.0.0.1; 0 takes any that is free [default: 5005]
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "5005")]
    pub debug: Option<u16>,
    /// Start the test's JVM under gdb, or under this command that takes gdb's options
    #[arg(long, value_name = "COMMAND", num_args = 0..=1, require_equals = true, default_missing_value = "gdb")]
    pub gdb: Option<String>,
}
