//! How a repository's commits are built.

use std::path::{Path, PathBuf};
use std::process::Command;

use jtfarm_jtreg::install::make_settings;
use jtfarm_jtreg::read_text;

use crate::{Result, RevisionError};

const CONFIGURATION: &str = "jtfarm";
/// The parts of a JDK's tree that `make jdk-image` does not build anything from.
const NOT_IN_IMAGE: [&str; 6] = ["doc", ".github", ".jcheck", "README.md", "CONTRIBUTING.md", "SECURITY.md"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// OpenJDK's own build, configured as one of the user's is.
    Configured { arguments: Vec<String>, search_path: Option<String>, makes_test_image: bool },
    /// A line for `sh`, and where in the tree it leaves the JDK.
    Command { line: String, output: PathBuf },
}

impl Method {
    /// `directory` is a build of the user's.
    pub fn like(directory: &Path, makes_test_image: bool) -> Result<Self> {
        let file = directory.join("spec.gmk");
        let unreadable = || RevisionError::Configuration(file.clone());
        let spec = read_text(&file).map_err(|_| unreadable())?;
        let setting =
            |name| make_settings(&spec, name).next().map(|it| it.replace("$$", "$").replace("\\#", "#"));
        let words =
            setting("CONFIGURE_COMMAND_LINE").and_then(|it| shlex::split(&it)).ok_or_else(unreadable)?;
        let start = PathBuf::from(setting("CONFIGURE_START_DIR").unwrap_or_default());
        let mut arguments: Vec<String> = words
            .into_iter()
            .filter(|word| !word.starts_with("--with-conf-name="))
            .map(|word| with_absolute_path(&word, &start).unwrap_or(word))
            .collect();
        // configure may have found it through a variable that is no longer set.
        if !arguments.iter().any(|word| word.starts_with("--with-boot-jdk=")) {
            arguments.extend(setting("BOOT_JDK").map(|jdk| format!("--with-boot-jdk={jdk}")));
        }
        Ok(Self::Configured { arguments, search_path: setting("ORIGINAL_PATH"), makes_test_image })
    }

    /// Builds that agree in this can follow each other in one worktree.
    pub(crate) fn configuration(&self) -> String {
        match self {
            Self::Configured { arguments, .. } => format!("{arguments:?}"),
            Self::Command { line, output } => format!("{line:?} {output:?}"),
        }
    }

    pub(crate) fn makes_test_image(&self) -> bool {
        matches!(self, Self::Configured { makes_test_image: true, .. })
    }

    /// The paths that have no part in the build, given where the tests are.
    pub fn not_built(&self, test_trees: &[PathBuf]) -> Vec<PathBuf> {
        match self {
            Self::Configured { makes_test_image, .. } => NOT_IN_IMAGE
                .into_iter()
                .chain((!makes_test_image).then_some("test"))
                .map(PathBuf::from)
                .collect(),
            Self::Command { .. } => test_trees.to_vec(),
        }
    }

    /// What a new worktree needs once.
    pub(crate) fn configure(&self) -> Option<Command> {
        let Self::Configured { arguments, search_path, .. } = self else { return None };
        let mut command = Command::new("bash");
        command.arg("configure").args(arguments).arg(format!("--with-conf-name={CONFIGURATION}"));
        command.envs(search_path.iter().map(|path| ("PATH", path)));
        Some(command)
    }

    pub(crate) fn build(&self) -> Command {
        let (program, arguments) = match self {
            Self::Configured { .. } => {
                // A commit that changes the configure script has it run again.
                let targets = ["CONF_CHECK=auto", "jdk-image"].into_iter();
                ("make", targets.chain(self.makes_test_image().then_some("test-image")).collect())
            }
            Self::Command { line, .. } => ("sh", vec!["-c", line]),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        command
    }

    /// Where in the tree a build leaves the JDK, and the test image.
    pub(crate) fn outputs(&self) -> (PathBuf, Option<PathBuf>) {
        let images = Path::new("build").join(CONFIGURATION).join("images");
        match self {
            Self::Configured { .. } => {
                (images.join("jdk"), self.makes_test_image().then(|| images.join("test")))
            }
            Self::Command { output, .. } => (output.clone(), None),
        }
    }
}

/// Our configure starts in another directory than the user's did.
fn with_absolute_path(word: &str, start: &Path) -> Option<String> {
    let (option, value) = word.split_once('=')?;
    let is_path =
        value.contains('/') || ["jtreg", "gtest", "boot-jdk", "jmh"].iter().any(|it| option.ends_with(it));
    let path = start.join(value);
    (is_path && path.exists()).then(|| format!("{option}={}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_is_repeated_under_another_name_and_from_another_directory() {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().display();
        ["jtreg", "server"].iter().for_each(|name| std::fs::create_dir(directory.path().join(name)).unwrap());
        let line = "--with-conf-name=mine --with-jtreg=jtreg --with-jvm-variants=server --with-extra-ldflags='-a $$ORIGIN'";
        let spec =
            format!("CONFIGURE_COMMAND_LINE:={line}\nCONFIGURE_START_DIR := {top}\nBOOT_JDK:=/boot-jdk\n");
        std::fs::write(directory.path().join("spec.gmk"), spec).unwrap();
        let configure = Method::like(directory.path(), false).unwrap().configure().unwrap();
        let expected = [
            "configure",
            &format!("--with-jtreg={top}/jtreg"),
            "--with-jvm-variants=server",
            "--with-extra-ldflags=-a $ORIGIN",
            "--with-boot-jdk=/boot-jdk",
            "--with-conf-name=jtfarm",
        ];
        assert_eq!(Vec::from_iter(configure.get_args()), expected);
    }
}
