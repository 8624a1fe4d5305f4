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
    /// Read all that a farm has stored and name what is damaged, instead of checking this machine
    ///
    /// Without a directory it is the local farm, or the one that --coordinator names. With one, it is the
    /// stopped farm in that directory.
    #[arg(long, value_name = "DIRECTORY", conflicts_with_all = ["jdk", "worker"])]
    pub farm: Option<Option<PathBuf>>,
}
