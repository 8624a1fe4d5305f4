//! The options for testing git revisions.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "A git range")]
pub struct RangeArguments {
    /// A revision where the test does not fail. If it is newer than the bad one, the fix is looked for
    #[arg(long, value_name = "REVISION")]
    pub good: Option<String>,
    /// A revision where it fails [default: HEAD]
    #[arg(long, value_name = "REVISION", requires = "good")]
    pub bad: Option<String>,
    /// Take each merge as one commit, and do not look into what it has brought in
    #[arg(long, requires = "good")]
    pub first_parent: bool,
    /// Suspect the commits that change this file or directory; repeat it for several
    #[arg(long = "path", value_name = "PATH", requires = "good")]
    pub paths: Vec<String>,
    /// Run the test as it is in this revision, or in `.` for your working tree [default: each commit's own]
    #[arg(long, value_name = "REVISION", requires = "good")]
    pub tests_from: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Building revisions")]
pub struct BuildArguments {
    /// A shell command that builds a JDK at the top of a checkout [default: `make jdk-image`, configured as your
    /// own build is]
    #[arg(long, value_name = "COMMAND", requires = "build_output")]
    pub build_command: Option<String>,
    /// Where that command leaves the JDK, from the top of the checkout
    #[arg(long, value_name = "DIR", requires = "build_command")]
    pub build_output: Option<PathBuf>,
    /// How much disk the JDKs and tests of built revisions may keep for later commands
    #[arg(long, value_name = "SIZE", default_value = "20GiB", env = "JTFARM_KEEP_BUILDS")]
    pub keep_builds: ByteSize,
}
