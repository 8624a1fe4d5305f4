//! A timeout handler for tests that run in virtual threads. jtreg's own only runs jstack, which does not show those.

use std::path::Path;

use jtfarm_model::{JtregOptions, OptionName};

pub const SOURCE_FILE: &str = "ThreadDumps.java";
pub const SOURCE: &str = include_str!("ThreadDumps.java");

/// jtreg takes only one handler, and OpenJDK's failure handler saves virtual threads itself.
pub fn is_needed(options: &JtregOptions) -> bool {
    options.has(OptionName::TestThreadFactory) && !options.has(OptionName::TimeoutHandler)
}

/// The options that have jtreg load the handler from this directory of classes.
pub fn arguments(classes: &Path) -> [String; 2] {
    [format!("-timeoutHandlerDir:{}", classes.display()), "-timeoutHandler:jtfarm.ThreadDumps".to_owned()]
}
