//! The targets and variables of a `make test` command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::MakeError;
use super::keywords::{GENERAL_KEYWORDS, JTREG_KEYWORDS};
use crate::suggestion;
use crate::suite::find_root;

/// Those that say how tests are run.
const CONTROL: [&str; 3] = ["JTREG", "TEST_OPTS", "TEST_VM_OPTS"];
/// Those that choose the build.
pub(super) const CONFIGURATION: [&str; 3] = ["CONF", "CONF_NAME", "SPEC"];
pub(super) const JOB_FACTORS: [&str; 3] =
    ["TEST_JOBS_FACTOR", "TEST_JOBS_FACTOR_JDL", "TEST_JOBS_FACTOR_MACHINE"];
const OTHER_INHERITED: [&str; 3] = ["TEST", "TEST_JOBS", "JDK_FOR_COMPILE"];
/// A build's `spec.gmk` sets these, so make takes them from its arguments but not from its environment.
const OF_BUILD: [&str; 10] = [
    "JDK_UNDER_TEST",
    "JDK_IMAGE_DIR",
    "TEST_IMAGE_DIR",
    "SYMBOLS_IMAGE_DIR",
    "DOCS_JDK_IMAGE_DIR",
    "BOOT_JDK",
    "JTREG_JDK",
    "JT_HOME",
    "JIB_HOME",
    "TIDY",
];
/// Under make too, these bear only on the build.
const WITHOUT_BEARING: [&str; 4] = ["JOBS", "LOG", "CONF_CHECK", "ALLOW"];
const REFUSED: [(&str, &str); 8] = [
    ("GTEST", "jtfarm runs jtreg tests only, so use make for gtest"),
    ("MICRO", "jtfarm runs jtreg tests only, so use make for benchmarks"),
    ("TEST_DEPS", "jtfarm builds nothing, so make those targets first"),
    ("OUTPUTDIR", "name the build with SPEC=, and directories for results with -w and -r"),
    ("CUSTOM_ROOT", "name the build with SPEC=, and tests by their paths"),
    ("JTREG_NATIVEPATH", "use -nativepath:"),
    ("JTREG_PROBLEM_LIST", "use JTREG=EXTRA_PROBLEM_LISTS=FILE"),
    ("JTREG_BASIC_OPTIONS", "use JTREG=OPTIONS=…"),
];

#[derive(Clone, Debug, Default)]
pub struct Variables {
    typed: BTreeMap<String, String>,
    inherited: BTreeMap<String, String>,
    has_target: bool,
    /// The target is `exploded-test`, which tests the build's `jdk` and not its image.
    pub is_exploded: bool,
}

impl Variables {
    pub fn new(environment: impl IntoIterator<Item = (String, String)>) -> Self {
        let is_makes = |(name, value): &(String, String)| {
            // Many people keep jtreg's directory in `JTREG`.
            is_inherited(name) && (name != "JTREG" || value.contains('='))
        };
        Self { inherited: environment.into_iter().filter(is_makes).collect(), ..Self::default() }
    }

    /// Takes `make`, its targets and its assignments out of the words that are no options.
    /// The tests that those name are returned.
    pub fn take_from(&mut self, words: &mut Vec<String>, directory: &Path) -> Result<Vec<String>, MakeError> {
        let is_test =
            |word: &str| directory.join(word).canonicalize().is_ok_and(|path| find_root(&path).is_some());
        let is_make = |word: &String| ["make", "gmake"].contains(&word.as_str()) && !is_test(word);
        // As in a shell, assignments may stand before the program.
        let program = words.iter().position(|word| assignment(word).is_none());
        let make = program.filter(|&at| at + 1 < words.len() && is_make(&words[at]));
        let starts_with_make = make.map(|at| words.remove(at)).is_some();
        let (mut of_targets, mut of_variable) = (Vec::new(), Vec::new());
        for word in std::mem::take(words) {
            match (assignment(&word), Target::parse(&word)) {
                (None, None) if starts_with_make => return Err(MakeError::OtherTarget(word)),
                (None, None) => words.push(word),
                _ if !starts_with_make && is_test(&word) => words.push(word),
                (Some((name, value)), _) => {
                    check_name(name)?;
                    if name == "TEST" {
                        of_variable = value.split_whitespace().map(str::to_owned).collect();
                    }
                    self.typed.insert(name.to_owned(), value.trim().to_owned());
                }
                (None, Some(target)) => {
                    self.has_target = true;
                    self.is_exploded |= target.is_exploded;
                    of_targets.extend(target.selection.map(str::to_owned));
                }
            }
        }
        Ok([of_targets, of_variable].concat())
    }

    /// Whether the command line has a target or a variable.
    pub fn are_typed(&self) -> bool {
        self.has_target || !self.typed.is_empty()
    }

    /// Whether the environment says how to run tests.
    pub fn inherits_control(&self) -> bool {
        CONTROL.iter().any(|name| self.inherited(name).is_some())
    }

    pub fn types_control(&self) -> bool {
        self.typed
            .keys()
            .any(|name| name != "JTREG_JDK" && CONTROL.iter().any(|control| name.starts_with(control)))
    }

    pub fn inherits_configuration(&self) -> bool {
        CONFIGURATION.iter().any(|name| self.inherited.contains_key(*name))
    }

    pub fn types_configuration(&self) -> bool {
        CONFIGURATION.iter().any(|name| self.typed.contains_key(*name))
    }

    /// The variables that come from the environment alone.
    pub fn inherited_names(&self) -> impl Iterator<Item = &str> {
        self.inherited.keys().filter(|name| !self.typed.contains_key(*name)).map(String::as_str)
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        if self.typed.contains_key(name) { self.typed(name) } else { self.inherited(name) }
    }

    /// The file or directory that a variable names, which must exist.
    pub fn path(&self, name: &'static str, directory: &Path) -> Result<Option<PathBuf>, MakeError> {
        let existing = |value: &str| {
            let bad_value = |cause| MakeError::BadValue { name, value: value.to_owned(), cause };
            directory.join(value).canonicalize().map_err(|error| bad_value(error.to_string()))
        };
        self.get(name).map(existing).transpose()
    }

    pub(super) fn typed(&self, name: &str) -> Option<&str> {
        self.typed.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn inherited(&self, name: &str) -> Option<&str> {
        self.inherited.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Those that choose the build. One that is typed hides all that are inherited, and `CONF` may be empty.
    pub(super) fn configuration(&self) -> Vec<(&'static str, &str)> {
        let source = if self.types_configuration() { &self.typed } else { &self.inherited };
        CONFIGURATION.into_iter().filter_map(|name| Some((name, source.get(name)?.as_str()))).collect()
    }
}

struct Target<'a> {
    is_exploded: bool,
    selection: Option<&'a str>,
}

impl<'a> Target<'a> {
    fn parse(word: &'a str) -> Option<Self> {
        let (is_exploded, name) = word.strip_prefix("exploded-").map_or((false, word), |name| (true, name));
        let name = name.strip_prefix("run-").unwrap_or(name);
        let selection = match name.strip_suffix("-only").unwrap_or(name) {
            "test" | "test-prebuilt" | "test-prebuilt-with-exit-code" => None,
            "check" => Some("tier1"),
            "test-docs" => Some("docs_all"),
            "test-hotspot-gtest" => Some("gtest"),
            "test-hotspot-jtreg" => Some("hotspot_all"),
            "test-hotspot-jtreg-native" => Some("hotspot_native_sanity"),
            "test-jdk-jtreg-native" => Some("jdk_native_sanity"),
            "test-image" => return None,
            name => Some(name.strip_prefix("test-").filter(|group| !group.contains(['/', '.', ':']))?),
        };
        Some(Self { is_exploded, selection })
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        name.starts_with(|it: char| it.is_ascii_uppercase())
            && name.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_')
    };
    word.split_once('=').filter(|(name, _)| is_name(name))
}

fn inherited_names() -> impl Iterator<Item = String> {
    let plain =
        [CONTROL, CONFIGURATION, JOB_FACTORS, OTHER_INHERITED].into_iter().flatten().map(str::to_owned);
    let of_jtreg = JTREG_KEYWORDS.iter().map(|keyword| format!("JTREG_{keyword}"));
    plain.chain(of_jtreg).chain(GENERAL_KEYWORDS.iter().map(|keyword| format!("TEST_OPTS_{keyword}")))
}

fn is_inherited(name: &str) -> bool {
    inherited_names().any(|known| known == name)
}

fn check_name(name: &str) -> Result<(), MakeError> {
    if is_inherited(name) || OF_BUILD.contains(&name) || WITHOUT_BEARING.contains(&name) {
        return Ok(());
    }
    if let Some((_, mend)) = REFUSED.iter().find(|(refused, _)| *refused == name) {
        return Err(MakeError::Refused { what: format!("{name}="), mend: (*mend).to_owned() });
    }
    let hint = match suggestion(name, inherited_names().chain(OF_BUILD.map(str::to_owned))) {
        _ if JTREG_KEYWORDS.contains(&name) => format!("; it is a keyword, as in JTREG=\"{name}=…\""),
        hint if hint.is_empty() => {
            format!(
                "; set an environment variable before `jtfarm`, or give one to the tests with -e:{name}=…"
            )
        }
        hint => hint,
    };
    Err(MakeError::UnknownVariable { name: name.to_owned(), hint })
}
