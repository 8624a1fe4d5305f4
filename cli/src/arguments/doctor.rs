//! The options of `doctor`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct DoctorArguments {
    /// The JDK to check [default: the one that `run` would use]
    #[arg(long, value_name = "PATH")]
    pub jdk: Option<PathBuf>,
    /// Check it as a worker, which needs a coordinator but no JDK or jtreg
    #[arg(long, conflicts_with = "jdk")]
    pub worker: bool,
}
