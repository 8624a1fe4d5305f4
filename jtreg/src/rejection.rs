//! Tells a JVM that refuses the campaign's flags from one that fails.

use jtfarm_model::JtregOptions;

const COLLECTOR_CONFLICTS: [&str; 2] =
    ["Multiple garbage collectors selected", "Conflicting collector combinations"];
const REFUSALS: [&str; 2] =
    ["Error: Could not create the Java Virtual Machine.", "Error occurred during initialization of VM"];
const BOOT_LAYER: &str = "Error occurred during initialization of boot layer";
/// A JVM that says one of these was short of something, or broke. It may start next time.
const TROUBLES: [&str; 6] = [
    "A fatal error has been detected",
    "insufficient memory",
    "Could not reserve",
    "Could not allocate",
    "Failed to commit memory",
    "Failed to start",
];

/// Whose output is being judged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Speaker {
    /// A JVM that jtreg started, and that ended before it reached the test.
    Launcher,
    /// A test that ran, and may be quoting a JVM that it started.
    Test,
}

/// The words with which a JVM rejected the campaign's flags, alone or together with the test's own.
///
/// A test whose own flags are at fault is broken, and that is a failure. So is a rejection that
/// does not come again: it is for the caller to see that it does.
pub fn rejection(output: &str, speaker: Speaker, options: &JtregOptions) -> Option<String> {
    let chose_collector = options.flags().any(|flag| flag.starts_with("-XX:+Use") && flag.ends_with("GC"));
    if let Some(conflict) = COLLECTOR_CONFLICTS.iter().find(|conflict| output.contains(*conflict)) {
        return chose_collector.then(|| (*conflict).to_owned());
    }
    let refused = REFUSALS.iter().chain([&BOOT_LAYER]).any(|refusal| output.contains(refusal));
    if speaker == Speaker::Test || !refused || TROUBLES.iter().any(|trouble| output.contains(trouble)) {
        return None;
    }
    let is_cause = |line: &&str| {
        let framing = ["Directory \"", "Picked up ", "Error: A fatal exception"];
        !line.is_empty()
            && !line.contains(" warning: ")
            && !REFUSALS.iter().chain(&framing).any(|it| line.starts_with(it))
    };
    // A JVM that has read its options gives the reason after this line, and otherwise first of all.
    let after_opening = output
        .split_once("Error occurred during initialization of ")
        .and_then(|(_, rest)| rest.split_once('\n'));
    let cause = after_opening.map_or(output, |(_, rest)| rest).lines().map(str::trim).find(is_cause)?;
    let blames_campaign = match named_option(cause) {
        Some(option) => options.flags().any(|flag| flag.contains(option)),
        None if output.contains(BOOT_LAYER) => options.flags().any(|flag| flag.starts_with("--")),
        None => options.flags().any(|flag| flag.starts_with("-X") || flag.contains("agent")),
    };
    blames_campaign.then(|| cause.to_owned())
}

fn named_option(cause: &str) -> Option<&str> {
    let quoted = || cause.split_once("VM option '")?.1.split('\'').next();
    let trailing =
        || cause.rsplit_once(": ").map(|(_, option)| option).filter(|option| option.starts_with('-'));
    quoted().or_else(trailing)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(output: &str, speaker: Speaker, flag: &str) -> Option<String> {
        rejection(
            output,
            speaker,
            &JtregOptions { java_options: vec![flag.to_owned()], ..JtregOptions::default() },
        )
    }

    #[test]
    fn only_the_campaigns_own_flags_make_a_cell_invalid() {
        let output = "Unrecognized VM option 'Foo'\nError: Could not create the Java Virtual Machine.\n";
        assert_eq!(check(output, Speaker::Launcher, "-XX:+Foo").unwrap(), "Unrecognized VM option 'Foo'");
        assert_eq!(check(output, Speaker::Launcher, "-Xcomp"), None);
        assert_eq!(check(output, Speaker::Test, "-XX:+Foo"), None);
    }

    #[test]
    fn a_collector_conflict_counts_in_a_child_too() {
        let output =
            " stdout: [Error occurred during initialization of VM\nMultiple garbage collectors selected\n]";
        assert_eq!(
            check(output, Speaker::Test, "-XX:+UseZGC").unwrap(),
            "Multiple garbage collectors selected"
        );
        assert_eq!(check(output, Speaker::Test, "-ea"), None);
    }

    #[test]
    fn want_of_memory_is_a_failure() {
        let output =
            "Error occurred during initialization of VM\nCould not reserve enough space for object heap\n";
        assert_eq!(check(output, Speaker::Launcher, "-Xmx3g"), None);
    }
}
