//! An observer that makes jtreg pass on what tests print while they run. By itself, jtreg shows nothing until
//! a test has ended.

use std::path::Path;

use jtfarm_model::{JtregOption, OptionName};

pub const SOURCE_FILE: &str = "LiveOutput.java";
pub const SOURCE: &str = include_str!("LiveOutput.java");
pub const CLASS: &str = "jtfarm.LiveOutput";
/// With this one, no action times out either.
pub const CLASS_WITHOUT_TIMEOUTS: &str = "jtfarm.LiveOutput$WithoutTimeouts";

/// The options that have jtreg load one of these from this directory of classes.
pub fn options(classes: &Path, class: &str) -> [JtregOption; 2] {
    [OptionName::ObserverDir.with(classes.display()), OptionName::Observer.with(class)]
}

/// Some text that a test has added to one of its streams.
#[derive(Debug, PartialEq, Eq)]
pub struct Observed<'a> {
    pub test: &'a str,
    pub stream: &'a str,
    pub text: String,
}

impl<'a> Observed<'a> {
    /// `None` for a line of jtreg's own.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (test, rest) = line.strip_prefix("jtfarm output\t")?.split_once('\t')?;
        let (stream, text) = rest.split_once('\t')?;
        Some(Self { test, stream, text: text.replace("%0A", "\n").replace("%0D", "\r").replace("%25", "%") })
    }
}
