//! Says why a crash has left no core file, in a campaign that asks for them.

use jtfarm_model::Artifact;
use rustix::process::{Resource, getrlimit};

/// Stands in the run's list of files where the core would have.
pub fn missing_core(crash_logs: &[String]) -> Artifact {
    let pattern = std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
    let why = why_missing(crash_logs, pattern.trim_end(), getrlimit(Resource::Core).maximum);
    Artifact { name: "scratch/core".to_owned(), size: 0, digest: None, dropped: Some(why) }
}

fn why_missing(crash_logs: &[String], pattern: &str, hard_limit: Option<u64>) -> String {
    if crash_logs.iter().any(|log| log.contains("CreateCoredumpOnCrash turned off")) {
        "the JVM ran with -XX:-CreateCoredumpOnCrash".to_owned()
    } else if let Some(command) = pattern.strip_prefix('|') {
        let program = command.split_whitespace().next().unwrap_or_default();
        format!("the worker's kernel hands core files to {program}; look for it there, as with coredumpctl")
    } else if hard_limit == Some(0) {
        "the worker was started with a hard limit of 0 on core files; see `ulimit -Hc`".to_owned()
    } else if pattern.contains('/') {
        format!("the worker's kernel writes core files to {pattern}; look for it there")
    } else {
        "none was written in the test's scratch directory".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_names_what_took_the_core() {
        let why = |pattern, limit| why_missing(&[], pattern, limit);
        assert!(
            why("|/lib/systemd/systemd-coredump %P", Some(0)).contains("to /lib/systemd/systemd-coredump;")
        );
        assert!(why("/var/crash/core.%p", None).contains("to /var/crash/core.%p;"));
        assert!(why("/var/crash/core.%p", Some(0)).contains("ulimit -Hc"));
    }
}
