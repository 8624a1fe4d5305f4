//! A jtreg command line without its tests, and what jtfarm adds to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Conditions, Disturbance, JtregOption, OptionName, Variation};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JtregOptions {
    pub mode: ExecutionMode,
    /// JVM flags that reach `javac` too.
    pub vm_options: Vec<String>,
    /// JVM flags for the test's own JVMs. The axes' flags come last.
    pub java_options: Vec<String>,
    /// Flags for the JVM that runs jtreg itself.
    pub launcher_options: Vec<String>,
    pub timeout_factor: Option<f32>,
    pub other: Vec<JtregOption>,
    /// The variables that jtreg reads or passes on.
    pub environment: BTreeMap<String, String>,
    /// The JFR settings with which the test's JVMs are recorded.
    pub recording: Option<String>,
    /// No run is given a seed of its own.
    pub keeps_default_seed: bool,
    /// HotSpot's `StressSeed` is set from each run's seed.
    pub seeds_stress: bool,
    pub conditions: Conditions,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disturbances: Vec<Disturbance>,
    /// Tests of the same suite that run first, in this order and in the same agent JVMs. Their results do not count.
    #[serde(default)]
    pub after: Vec<String>,
}

impl JtregOptions {
    /// The flags that a test's JVM gets, in its order.
    pub fn flags(&self) -> impl Iterator<Item = &String> {
        self.vm_options.iter().chain(&self.java_options)
    }

    /// The values that the option is given, in their order.
    pub fn values(&self, name: OptionName) -> impl Iterator<Item = &str> {
        self.other
            .iter()
            .filter(move |option| option.name == name)
            .filter_map(|option| option.value.as_deref())
    }

    pub fn has(&self, name: OptionName) -> bool {
        self.other.iter().any(|option| option.name == name)
    }

    /// What `-e` lists: `NAME` or `NAME=value`.
    pub fn named_variables(&self) -> impl Iterator<Item = &str> {
        self.values(OptionName::Environment).flat_map(|list| list.split(',')).map(str::trim)
    }

    pub fn vary(&mut self, variation: &Variation) {
        self.java_options.extend(variation.flags.iter().cloned());
        self.conditions = self.conditions.with(variation.conditions);
        self.after.extend_from_slice(&variation.after);
        self.disturbances.extend_from_slice(&variation.disturbances);
    }

    /// Whether HotSpot would draw a `StressSeed` for itself, and tell nobody.
    pub(crate) fn draws_stress_seed(&self) -> bool {
        const RANDOM: [&str; 4] = ["-XX:+StressLCM", "-XX:+StressGCM", "-XX:+StressIGVN", "-XX:+StressCCP"];
        self.flags().any(|flag| RANDOM.contains(&flag.as_str()))
            && self.flags().any(|flag| flag == "-XX:+UnlockDiagnosticVMOptions")
            && !self.flags().any(|flag| flag.starts_with("-XX:StressSeed="))
    }

    pub fn sets_property(&self, name: &str) -> bool {
        self.flags()
            .filter_map(|flag| flag.strip_prefix("-D"))
            .any(|rest| rest.split('=').next() == Some(name))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ExecutionMode {
    #[default]
    OtherVm,
    AgentVm,
}
