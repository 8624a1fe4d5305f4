//! Decides, as jtreg would, whether a test's `@requires` and `@modules` tags let it run.
//!
//! jtreg works out the `os.` names itself, and shows them in every result: see [`Harness`]. The others come
//! from a JVM that it starts with the test's flags: see [`probe`].

mod expression;
pub mod probe;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jtfarm_model::{JtregOptions, OptionName, Test};
use serde::{Deserialize, Serialize};

use self::expression::Expression;
use crate::jtr::Jtr;
use crate::read_text;
use crate::suite::{Properties, words};

/// What jtreg calls each in `@requires`, and in the `testJDK_OS` of a result.
const OS_NAMES: [(&str, &str); 9] = [
    ("os.name", "name"),
    ("os.arch", "arch"),
    ("os.version", "version"),
    ("os.family", "family"),
    ("os.simpleArch", "simple_arch"),
    ("os.simpleVersion", "simple_version"),
    ("os.processors", "processors"),
    ("os.maxMemory", "maxMemory"),
    ("os.maxSwap", "maxSwap"),
];
const OTHER_BUILT_IN_NAMES: [&str; 7] =
    ["null", "jdk.version", "jdk.version.major", "vm.flavor", "vm.bits", "vm.gc", "vm.compMode"];
const THREAD_FACTORY: &str = "test.thread.factory";

/// What one jtreg is like on one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harness {
    /// By their names in `@requires`.
    pub os: BTreeMap<String, String>,
    defines_thread_factory: bool,
    probe_writes_file: bool,
}

impl Harness {
    pub fn of(jtr: &Jtr) -> Option<Self> {
        let fields = jtr.property("testJDK_OS").strip_prefix('[')?.strip_suffix(']')?;
        let value = |field: &str| fields.split(',').find_map(|it| it.strip_prefix(field)?.strip_prefix(':'));
        let os = OS_NAMES.iter().map(|(name, field)| Some(((*name).to_owned(), value(field)?.to_owned())));
        Some(Self {
            os: os.collect::<Option<_>>()?,
            defines_thread_factory: jtr.is_from_at_least(&[7, 5, 1]),
            probe_writes_file: jtr.is_from_at_least(&[8, 2]),
        })
    }

    /// The value of a name that takes no probe.
    pub fn value(&self, name: &str, options: &JtregOptions) -> Option<String> {
        match name {
            "null" => Some(name.to_owned()),
            THREAD_FACTORY if self.defines_thread_factory => {
                Some(options.values(OptionName::of("-testThreadFactory")).last().unwrap_or("null").to_owned())
            }
            _ => self.os.get(name).cloned(),
        }
    }

    /// Whether the tests under this `TEST.ROOT` may use the name.
    pub fn knows(&self, name: &str, suite: &Properties) -> bool {
        self.os.contains_key(name)
            || OTHER_BUILT_IN_NAMES.contains(&name)
            || name.starts_with("vm.opt.")
            || name == THREAD_FACTORY && self.defines_thread_factory
            || words(suite, "requires.properties").any(|declared| declared == name)
    }
}

/// All of a test's `@requires` tags.
pub struct Requirements(Vec<Expression>);

impl Requirements {
    /// `None` if one of them is beyond this parser.
    pub fn of(test: &Test) -> Option<Self> {
        test.requires.split("@requires ").skip(1).map(Expression::parse).collect::<Option<_>>().map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(Expression::names)
    }

    /// `None` if that takes a value that is not known, or if jtreg would report an error.
    pub fn hold(&self, value_of: &dyn Fn(&str) -> Option<String>) -> Option<bool> {
        for expression in &self.0 {
            if !expression.holds(value_of)? {
                return Some(false);
            }
        }
        Some(true)
    }
}

/// The modules of a JDK, as an image lists them or as an exploded build has them. Empty if it does not say.
pub fn system_modules(jdk: &Path) -> BTreeSet<String> {
    if let Ok(entries) = jdk.join("modules").read_dir() {
        let modules = entries.flatten().filter(|entry| entry.path().join("module-info.class").exists());
        return modules.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    }
    let release = read_text(&jdk.join("release")).unwrap_or_default();
    let listed = release.lines().find_map(|line| line.strip_prefix("MODULES="));
    listed.unwrap_or_default().trim_matches('"').split_whitespace().map(str::to_owned).collect()
}
