//! Reads what a JVM says of the flags that it was asked to start with.

use std::collections::HashMap;

use itertools::Itertools;
use jtfarm_model::JtregOptions;

const COLLECTOR_CONFLICTS: [&str; 2] =
    ["Multiple garbage collectors selected", "Conflicting collector combinations"];
/// The lines around a refusal that do not give its reason.
const FRAMING: [&str; 4] = [
    "Picked up ",
    "Error: A fatal exception",
    "Error: Could not create the Java Virtual Machine",
    "Error occurred during initialization of ",
];

/// With this the JVM lists the values that its flags have ended up with.
pub const PRINT_FLAGS: &str = "-XX:+PrintFlagsFinal";

/// Why some flags would not be tested.
#[derive(Debug, PartialEq, Eq)]
pub struct Objection {
    /// In the JVM's words.
    pub reason: String,
    /// Those that it names.
    pub flags: Vec<String>,
}

/// `UseZGC` for `-XX:+UseZGC`, with the value that the flag asks for.
fn name_and_value(flag: &str) -> (&str, &str) {
    let setting = flag.strip_prefix("-XX:").unwrap_or(flag);
    match setting.split_at_checked(1).filter(|_| setting != flag) {
        Some(("+", name)) => (name, "true"),
        Some(("-", name)) => (name, "false"),
        _ => setting.split_once('=').unwrap_or((setting, "")),
    }
}

fn names(line: &str, flag: &str) -> bool {
    let (name, _) = name_and_value(flag);
    let is_whole = |(start, _): (usize, &str)| {
        !line[..start].ends_with(char::is_alphanumeric)
            && !line[start + name.len()..].starts_with(char::is_alphanumeric)
    };
    flag.starts_with('-') && !flag.starts_with("-D") && line.match_indices(name).any(is_whole)
}

/// Why a JVM that did not start refused these flags.
pub fn refusal(output: &str, flags: &[String]) -> Objection {
    // A JVM that has read its options gives the reason after this line, and otherwise first of all.
    let after_opening = output.split_once(FRAMING[3]).and_then(|(_, rest)| rest.split_once('\n'));
    let mut lines = after_opening.map_or(output, |(_, rest)| rest).lines().map(str::trim);
    let is_reason = |line: &&str| {
        !line.is_empty() && !line.contains(" warning: ") && !FRAMING.iter().any(|it| line.starts_with(it))
    };
    let reason = lines.find(is_reason).unwrap_or("the JVM does not start with these flags");
    Objection {
        reason: reason.to_owned(),
        flags: flags.iter().filter(|it| names(reason, it)).cloned().collect(),
    }
}

/// The flags that a JVM started without. `output` is what it printed with [`PRINT_FLAGS`] added.
///
/// It must have warned of such a flag, and must either say that it ignores it or list another value for it.
pub fn ignored(output: &str, flags: &[String]) -> Option<Objection> {
    let listed = |line| match str::split_whitespace(line).collect_vec()[..] {
        [_, name, "=" | ":=", value, ..] => Some((name, value)),
        _ => None,
    };
    let values: HashMap<&str, &str> = output.lines().filter_map(listed).collect();
    let warnings = output.lines().filter(|line| line.to_lowercase().contains("warning")).collect_vec();
    let mut found = Vec::new();
    // Of two settings of one flag, the later holds.
    for flag in flags.iter().rev().unique_by(|flag| name_and_value(flag).0) {
        let (name, wanted) = name_and_value(flag);
        let is_comparable = ["true", "false"].contains(&wanted) || wanted.parse::<i64>().is_ok();
        let is_overruled = is_comparable && values.get(name).is_some_and(|value| *value != wanted);
        let says_so =
            |line: &&&str| names(line, flag) && (is_overruled || line.to_lowercase().contains("ignor"));
        found.extend(warnings.iter().find(says_so).map(|warning| (flag.clone(), *warning)));
    }
    found.reverse();
    let words = found.first()?.1;
    let words = words.split_once("warning: ").or(words.rsplit_once("] ")).map_or(words, |(_, rest)| rest);
    let flags = found.into_iter().map(|(flag, _)| flag).collect_vec();
    Some(Objection { reason: format!("the JVM ignores {}: {}", flags.join(" "), words.trim()), flags })
}

/// The words with which a JVM refused the campaign's collector beside another. This may be a JVM that the
/// test started, whose command cannot be had and so cannot be tried again.
pub fn collector_conflict(output: &str, options: &JtregOptions) -> Option<&'static str> {
    let chose_collector = options.flags().any(|flag| flag.starts_with("-XX:+Use") && flag.ends_with("GC"));
    COLLECTOR_CONFLICTS.into_iter().find(|conflict| chose_collector && output.contains(conflict))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(flags: &str) -> Vec<String> {
        flags.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn a_refusal_names_only_the_flags_that_the_jvm_does() {
        let output = "Unrecognized VM option 'Foo'\nError: Could not create the Java Virtual Machine.\n";
        let expected = Objection { reason: "Unrecognized VM option 'Foo'".into(), flags: words("-XX:+Foo") };
        assert_eq!(refusal(output, &words("-Xcomp -XX:+Foo -XX:+Fo -DFoo=1")), expected);
        let output = "Error occurred during initialization of VM\nIt is diagnostic.\n";
        assert_eq!(
            refusal(output, &words("-XX:+A")),
            Objection { reason: "It is diagnostic.".into(), flags: vec![] }
        );
    }

    #[test]
    fn a_flag_is_ignored_if_the_jvm_says_so_or_overrules_it_aloud() {
        let output = "OpenJDK 64-Bit Server VM warning: Ignoring option ZGenerational; support was removed in 24.0\n\
            OpenJDK 64-Bit Server VM warning: Option MaxRAM was deprecated in version 26.0\n\
            [0.001s][warning][pagesize] UseLargePages disabled, no large pages configured\n\
            bool UseLargePages = false {pd product} {command line}\n\
            bool UseNUMA = false {product} {command line}\n\
            uint64_t MaxRAM = 1073741824 {pd product} {command line}\n";
        let check = |flags| ignored(output, &words(flags)).map(|it| it.reason).unwrap_or_default();
        assert_eq!(
            check("-XX:+UseZGC -XX:+ZGenerational"),
            "the JVM ignores -XX:+ZGenerational: Ignoring option ZGenerational; support was removed in 24.0"
        );
        assert_eq!(
            check("-XX:+UseLargePages"),
            "the JVM ignores -XX:+UseLargePages: UseLargePages disabled, no large pages configured"
        );
        assert_eq!(check("-XX:MaxRAM=1g -XX:+UseNUMA -XX:+UseLargePages -XX:-UseLargePages"), "");
    }

    #[test]
    fn a_collector_conflict_is_the_campaigns_only_if_it_chose_one() {
        let output =
            " stdout: [Error occurred during initialization of VM\nMultiple garbage collectors selected\n]";
        let check = |flags| {
            collector_conflict(
                output,
                &JtregOptions { java_options: words(flags), ..JtregOptions::default() },
            )
        };
        assert_eq!((check("-XX:+UseZGC"), check("-ea")), (Some(COLLECTOR_CONFLICTS[0]), None));
    }
}
