//! Problem lists: tests that are known to fail, and where.

use std::collections::{BTreeSet, HashMap};

use jtfarm_model::Platform;
use jtfarm_model::text::shorten;

use crate::jtr::without_query;

/// They are quoted in the reason of every cell that the entry leaves out.
const BUGS_CHARACTERS: usize = 200;

#[derive(Debug, Default)]
pub struct ProblemList {
    /// As they are written.
    tests: BTreeSet<String>,
    /// The first entry for each test, in lower case, and platform.
    entries: HashMap<(String, Platform), Entry>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub bugs: String,
}

/// jtreg's word for a platform in a problem list.
pub fn platform_word(platform: Platform) -> &'static str {
    match platform {
        Platform::X86_64 => "linux-x64",
        Platform::X86_32 => "linux-i586",
        Platform::Aarch64 => "linux-aarch64",
    }
}

/// Which runs under ZGC have a list of their own for its generational mode.
#[derive(Clone, Copy)]
pub enum GenerationalList {
    None,
    OnRequest,
    ByDefault,
}

impl GenerationalList {
    pub fn of_jdk(feature_version: Option<u32>) -> Self {
        match feature_version {
            Some(21 | 22) | None => Self::OnRequest,
            Some(23) => Self::ByDefault,
            Some(_) => Self::None,
        }
    }
}

/// The lists that OpenJDK uses only with some of these flags, as `ProblemList-NAME.txt`: each name with its flag.
pub fn lists_for_flags<'a>(
    flags: impl Iterator<Item = &'a String>,
    generational: GenerationalList,
) -> Vec<(&'static str, &'static str)> {
    let flags: Vec<&str> = flags.map(String::as_str).collect();
    let has = |flag: &str| flags.contains(&flag);
    let generational = match generational {
        GenerationalList::None => false,
        GenerationalList::OnRequest => has("-XX:+ZGenerational"),
        GenerationalList::ByDefault => !has("-XX:-ZGenerational"),
    };
    let lists = [
        ("Xcomp", "-Xcomp"),
        (if generational { "generational-zgc" } else { "zgc" }, "-XX:+UseZGC"),
        ("shenandoah", "-XX:+UseShenandoahGC"),
        ("enable-preview", "--enable-preview"),
    ];
    lists.into_iter().filter(|(_, flag)| has(flag)).collect()
}

impl ProblemList {
    pub fn parse(text: &str) -> Self {
        let mut list = Self::default();
        for line in text.split(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#')) {
            let mut words = line.split_whitespace();
            let Some(test) = words.next() else { continue };
            let (bugs, platforms) = match (words.next().unwrap_or_default(), words.next()) {
                (bugs, Some(platforms)) => (bugs, platforms),
                (bugs, None) if bugs.chars().all(|it| it.is_ascii_digit() || it == ',') => (bugs, ""),
                (platforms, None) => ("", platforms),
            };
            list.tests.insert(test.to_owned());
            let platforms = platforms.to_lowercase();
            for platform in [Platform::X86_64, Platform::X86_32, Platform::Aarch64] {
                if platforms.is_empty() || platforms.split(',').any(|word| names_platform(word, platform)) {
                    let entry = || Entry { bugs: shorten(bugs, BUGS_CHARACTERS) };
                    list.entries.entry((test.to_lowercase(), platform)).or_insert_with(entry);
                }
            }
        }
        list
    }

    pub fn tests(&self) -> BTreeSet<&str> {
        self.tests.iter().map(String::as_str).collect()
    }

    /// Names match whole, so `Test.java` does not cover `Test.java#id0`.
    pub fn find(&self, test: &str, platform: Platform) -> Option<&Entry> {
        self.entries.get(&(without_query(test).to_lowercase(), platform))
    }
}

fn names_platform(word: &str, platform: Platform) -> bool {
    let os_arch = match platform {
        Platform::X86_64 => "amd64",
        Platform::X86_32 => "i386",
        Platform::Aarch64 => "aarch64",
    };
    let (system, arch) = word.split_once('-').unwrap_or((word, "all"));
    matches!(system, "linux" | "generic")
        && (arch == "all" || arch == os_arch || platform_word(platform).strip_prefix("linux-") == Some(arch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_whole_and_platforms_by_jtregs_words() {
        let list = ProblemList::parse(
            "# a/Comment.java 1 generic-all\r\na/All.java 8000001\na/Ids.java#id1\t8000002 generic-all why\n\
             a/Small.java 8000003 windows-x64,LINUX-i586\na/Typo.java 8000004 linux-x86\na/Short.java linux-amd64",
        );
        let listed = |test, platform| list.find(test, platform).is_some();
        assert!(listed("A/all.java", Platform::Aarch64) && !listed("a/All.java#id0", Platform::Aarch64));
        assert!(listed("a/Ids.java#id1", Platform::X86_64) && !listed("a/Comment.java", Platform::X86_64));
        assert!(listed("a/Small.java", Platform::X86_32) && !listed("a/Small.java", Platform::X86_64));
        assert!(!listed("a/Typo.java", Platform::X86_32));
        assert!(listed("a/Short.java", Platform::X86_64) && !listed("a/Short.java", Platform::X86_32));
    }
}
