//! What a configured build tells `make test`.

use std::path::{Path, PathBuf};

use super::{MakeError, Variables};
use crate::install::make_settings;

/// Any part may be unknown, as for a JDK that is named without its build.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    pub test_image: Option<PathBuf>,
    pub boot_jdk: Option<PathBuf>,
    /// The JDK that runs jtreg itself.
    pub jtreg_jdk: Option<PathBuf>,
    /// `configure --with-test-jobs`.
    pub test_jobs: Option<u32>,
    pub(super) symbols_image: Option<PathBuf>,
    pub(super) docs_image: Option<PathBuf>,
    pub(super) tidy: Option<PathBuf>,
    pub(super) jib_home: Option<PathBuf>,
    pub(super) locale: Option<String>,
}

impl Spec {
    /// `text` is the `spec.gmk` in `directory`.
    pub(crate) fn parse(text: &str, directory: &Path) -> Self {
        let setting = |name| make_settings(text, name).next().filter(|value| !value.is_empty());
        let existing = |name| setting(name).map(PathBuf::from).filter(|path| path.exists());
        Self {
            test_image: Some(directory.join("images/test")).filter(|image| image.is_dir()),
            boot_jdk: existing("BOOT_JDK"),
            jtreg_jdk: existing("JTREG_JDK"),
            test_jobs: setting("TEST_JOBS").and_then(|jobs| jobs.parse().ok()).filter(|&jobs| jobs > 0),
            symbols_image: Some(directory.join("images/symbols")),
            docs_image: Some(directory.join("images/docs")),
            tidy: existing("TIDY"),
            jib_home: existing("JIB_HOME"),
            locale: setting("LC_ALL").map(str::to_owned),
        }
    }

    /// Relative paths start at `directory`.
    pub fn override_with(&mut self, variables: &Variables, directory: &Path) -> Result<(), MakeError> {
        for (name, part) in [
            ("TEST_IMAGE_DIR", &mut self.test_image),
            ("BOOT_JDK", &mut self.boot_jdk),
            ("JTREG_JDK", &mut self.jtreg_jdk),
            ("SYMBOLS_IMAGE_DIR", &mut self.symbols_image),
            ("DOCS_JDK_IMAGE_DIR", &mut self.docs_image),
            ("TIDY", &mut self.tidy),
            ("JIB_HOME", &mut self.jib_home),
        ] {
            *part = variables.path(name, directory)?.or(part.take());
        }
        Ok(())
    }

    /// Without the programs of this machine, which are not sent to workers.
    pub fn for_other_machines(self) -> Self {
        Self { boot_jdk: None, jtreg_jdk: None, tidy: None, jib_home: None, ..self }
    }

    /// `what` is the thing that needs the file.
    pub fn in_test_image(&self, file: &'static str, what: &'static str) -> Result<PathBuf, MakeError> {
        let path = self.test_image.as_ref().map(|image| image.join(file));
        path.filter(|path| path.is_file()).ok_or(MakeError::NotInTestImage { what, file })
    }
}
