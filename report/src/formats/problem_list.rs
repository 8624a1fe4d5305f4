//! Lines for problem lists, for the tests that failed.
//!
//! A line can name platforms but neither flags nor a VM, so those choose the list that it belongs in.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use itertools::Itertools;
use jtfarm_jtreg::jtr::without_query;
use jtfarm_jtreg::problem_list::{GenerationalList, lists_for_flags, platform_word};
use jtfarm_model::text::{counted, printable, shorten};
use jtfarm_model::{Build, CellReport, Report};

use crate::causes::by_cell;
use crate::findings::RUNS_FOR_ALWAYS;
use crate::naming::setup_in_full;

/// Stands for a bug that has not been filed.
const NO_BUG: &str = "0000000";
const MOST_HIDDEN: usize = 5;
/// The lists of other VMs, with the options that choose them.
const VM_LISTS: [(&str, &str); 3] = [("zero", "-zero"), ("minimal", "-minimal"), ("openj9", "-j9")];

/// The lists that are used with the cell's flags.
fn flag_lists(cell: &CellReport, builds: &[Build]) -> impl Iterator<Item = List<'static>> {
    let (label, flags) = (&cell.label, &cell.label.flags);
    let build = builds.iter().find(|build| build.name == label.jdk && build.platform == label.platform);
    let generational = GenerationalList::of_jdk(build.and_then(|build| build.feature()));
    let of_vms = VM_LISTS.into_iter().filter(|(_, option)| flags.iter().any(|flag| flag == option));
    of_vms.chain(lists_for_flags(flags.iter(), generational)).map(|(name, flag)| List::Flag(flag, name))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum List<'a> {
    General,
    Flag(&'a str, &'a str),
    /// That of the VM of this build.
    Build(&'a str),
}

impl<'a> List<'a> {
    /// `cells` are all of the test's.
    fn of(failing: &'a CellReport, cells: &[&CellReport], builds: &[Build]) -> Self {
        let label = &failing.label;
        let of_platform =
            cells.iter().filter(|cell| cell.label.platform == label.platform && cell.tally.trials() > 0);
        let (own, others): (Vec<&CellReport>, Vec<_>) =
            of_platform.copied().partition(|cell| cell.label.jdk == label.jdk);
        // A build that differs only in its debug level is the same VM.
        let is_the_vm = own.iter().all(|cell| cell.tally.passed == 0)
            && own.iter().map(|cell| cell.tally.trials()).sum::<u64>() >= RUNS_FOR_ALWAYS
            && others.iter().all(|cell| cell.tally.failures() == 0)
            && others.iter().any(|cell| cell.label.debug_level == label.debug_level);
        if is_the_vm {
            Self::Build(&label.jdk)
        } else {
            flag_lists(failing, builds).next().unwrap_or(Self::General)
        }
    }

    fn applies_to(self, cell: &CellReport, builds: &[Build]) -> bool {
        match self {
            Self::General => true,
            Self::Flag(..) => flag_lists(cell, builds).any(|list| list == self),
            Self::Build(name) => cell.label.jdk == name,
        }
    }

    fn heading(self) -> String {
        match self {
            Self::General => "ProblemList.txt".to_owned(),
            Self::Flag(flag, name) => format!("ProblemList-{name}.txt, which is used only with {flag}"),
            Self::Build(name) => format!(
                "ProblemList-{}.txt, a list for that VM alone",
                name.rsplit('/').next().unwrap_or(name)
            ),
        }
    }
}

/// A bug as one word of a list of bugs. OpenJDK's lists have bare numbers; others have URLs or other trackers' ids.
fn as_listed(bug: &str) -> String {
    let number = bug.strip_prefix("JDK-").filter(|number| number.parse::<u64>().is_ok());
    number.unwrap_or(bug).split_whitespace().join("_").replace(',', "%2C")
}

pub fn write(report: &Report, builds: &[Build], out: &mut impl Write) -> io::Result<()> {
    let causes = by_cell(report);
    let tests =
        report.cells.iter().into_group_map_by(|cell| (&cell.label.suite, without_query(&cell.label.test)));
    let mut entries: BTreeMap<(&String, List), BTreeMap<&str, Vec<String>>> = BTreeMap::new();
    for ((suite, test), cells) in &tests {
        let failing = cells.iter().copied().filter(|cell| cell.tally.failures() > 0);
        let placed = failing.map(|cell| (cell, List::of(cell, cells, builds))).collect_vec();
        let mut lists: BTreeMap<List, Vec<&CellReport>> = BTreeMap::new();
        let general: BTreeSet<_> = placed
            .iter()
            .filter(|(_, list)| *list == List::General)
            .map(|(cell, _)| cell.label.platform)
            .collect();
        for (cell, own) in placed {
            let list = if general.contains(&cell.label.platform) { List::General } else { own };
            lists.entry(list).or_default().push(cell);
        }
        for (list, failing) in lists {
            let platforms: BTreeSet<_> = failing.iter().map(|cell| cell.label.platform).collect();
            let groups =
                failing.iter().filter_map(|cell| causes.get(&cell.cell)).flatten().map(|(group, _)| *group);
            let bugs = groups.clone().filter_map(|group| Some(as_listed(group.bug.as_ref()?)));
            let bugs = bugs.sorted().dedup().join(",");
            let line = format!(
                "{test} {} {} {}",
                if bugs.is_empty() { NO_BUG } else { &bugs },
                platforms.iter().map(|&platform| platform_word(platform)).join(","),
                groups.map(|group| shorten(&group.signature.title, 100)).next().unwrap_or_default()
            );
            let is_hidden = |cell: &&&CellReport| {
                cell.tally.passed > 0
                    && cell.tally.failures() == 0
                    && platforms.contains(&cell.label.platform)
                    && list.applies_to(cell, builds)
            };
            let hidden = cells.iter().filter(is_hidden).collect_vec();
            let mut lines = Vec::from_iter(hidden.first().map(|_| {
                format!("# The next line also hides {}:", counted(hidden.len() as u64, "passing cell"))
            }));
            lines.extend(
                hidden.iter().take(MOST_HIDDEN).map(|cell| format!("#   {}", setup_in_full(&cell.label))),
            );
            lines.extend(
                (hidden.len() > MOST_HIDDEN).then(|| format!("#   and {} more", hidden.len() - MOST_HIDDEN)),
            );
            let can_be_named =
                !test.contains(char::is_whitespace) && !test.starts_with('#') && printable(test) == *test;
            lines.push(if can_be_named {
                line
            } else {
                format!("# A problem list cannot name this test: {line}")
            });
            entries.entry((suite, list)).or_default().insert(test, lines);
        }
    }
    writeln!(
        out,
        "# The tests that failed in campaign {}. {NO_BUG} stands for a bug that no rule names.",
        report.campaign.id.short()
    )?;
    for ((suite, list), tests) in entries {
        writeln!(out, "\n# {}", printable(&format!("{suite}: {}", list.heading())))?;
        tests.values().flatten().try_for_each(|line| writeln!(out, "{}", printable(line).trim_end()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bug_of_any_tracker_is_one_word_of_the_line() {
        assert_eq!(as_listed("JDK-8000001"), "8000001");
        assert_eq!(as_listed("https://example.org/issues/12#c1"), "https://example.org/issues/12#c1");
        assert_eq!(as_listed("TEAM 12,\n13"), "TEAM_12%2C_13");
    }
}
