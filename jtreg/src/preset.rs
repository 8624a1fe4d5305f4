//! What OpenJDK's `make test` adds to a jtreg command line.

use std::path::{Path, PathBuf};

use jtfarm_model::{JtregOption, JtregOptions, OptionName};

use crate::install::make_settings;
use crate::problem_list::{GenerationalList, lists_for_flags};
use crate::read_text;
use crate::suite::SuiteFiles;

const TIMEOUT_HANDLER: &str = "jdk.test.failurehandler.jtreg.GatherProcessInfoTimeoutHandler";
/// It only describes the machine once a test has failed, so a run is the same without it.
pub(crate) const DIAGNOSTIC_OBSERVER: &str = "jdk.test.failurehandler.jtreg.GatherDiagnosticInfoObserver";

/// `make test` for one suite of one build.
pub struct MakeTest<'a> {
    suite: &'a SuiteFiles,
    /// The source tree's own `make/RunTests.gmk`, since the details differ by JDK version. May be empty.
    makefile: String,
    test_image: Option<&'a Path>,
    boot_jdk: Option<&'a Path>,
    jobs: u32,
}

impl<'a> MakeTest<'a> {
    pub fn new(
        suite: &'a SuiteFiles,
        test_image: Option<&'a Path>,
        boot_jdk: Option<&'a Path>,
        jobs: u32,
    ) -> Self {
        let makefile =
            suite.root.ancestors().take(4).find_map(|top| read_text(&top.join("make/RunTests.gmk")).ok());
        Self { suite, makefile: makefile.unwrap_or_default(), test_image, boot_jdk, jobs }
    }

    /// Adds to `options`, where the user has not chosen otherwise. The mode is left to the caller.
    pub fn apply(&self, options: &mut JtregOptions) {
        let lists = self.problem_lists(options);
        let compiles_all = options.flags().any(|flag| flag == "-Xcomp");
        let factor =
            make_settings(&self.makefile, "JTREG_AUTO_TIMEOUT_FACTOR").nth(usize::from(compiles_all));
        let factor =
            factor.and_then(|factor| factor.parse().ok()).unwrap_or(if compiles_all { 10.0 } else { 4.0 });
        options.timeout_factor.get_or_insert(factor);

        let percentage = format!("{:.5}", 25.0 / f64::from(self.jobs));
        let heap = format!("-XX:MaxRAMPercentage={}", percentage.trim_end_matches('0').trim_end_matches('.'));
        let flags = match self.suite.name().as_str() {
            "hotspot" => vec![heap],
            _ => vec!["-Xmx768m".to_owned(), heap, "-ea".to_owned(), "-esa".to_owned()],
        };
        options.vm_options.splice(..0, flags);

        let mut added = Vec::new();
        if !options.has(OptionName::Manual) && !options.has(OptionName::Automatic) {
            added.push(JtregOption { name: OptionName::Automatic, value: None });
        }
        if !options.has(OptionName::Ignore) {
            added.push(OptionName::Ignore.with("quiet"));
        }
        added.push(OptionName::Environment.with("JIB_DATA_DIR"));
        added.extend(
            self.boot_jdk.map(|jdk| OptionName::Environment.with(format!("JDK8_HOME={}", jdk.display()))),
        );
        added.extend(
            self.test_image
                .map(|image| OptionName::Environment.with(format!("TEST_IMAGE_DIR={}", image.display()))),
        );
        let handler = self.test_image.map(|image| image.join("failure_handler/jtregFailureHandler.jar"));
        let has_own = options.has(OptionName::TimeoutHandler) || options.has(OptionName::Observer);
        if let Some(jar) = handler.filter(|jar| jar.is_file() && !has_own) {
            added.extend([
                OptionName::TimeoutHandlerDir.with(jar.display()),
                OptionName::ObserverDir.with(jar.display()),
                OptionName::TimeoutHandler.with(TIMEOUT_HANDLER),
                OptionName::Observer.with(DIAGNOSTIC_OBSERVER),
                OptionName::TimeoutHandlerTimeout.with(0),
            ]);
        }
        let lists = lists.iter().map(|list| list.display().to_string());
        let unnamed = lists.filter(|list| {
            !options
                .values(OptionName::Match)
                .chain(options.values(OptionName::Exclude))
                .any(|named| named == list)
        });
        added.extend(unnamed.map(|list| OptionName::Exclude.with(list)));
        options.other.splice(..0, added);
    }

    fn problem_lists(&self, options: &JtregOptions) -> Vec<PathBuf> {
        let generational = match &self.makefile {
            text if text.contains("-XX:-ZGenerational") => GenerationalList::ByDefault,
            text if text.contains("-XX:+ZGenerational") || text.is_empty() => GenerationalList::OnRequest,
            _ => GenerationalList::None,
        };
        let lists = lists_for_flags(options.flags(), generational);
        let names = lists.into_iter().map(|(name, _)| format!("ProblemList-{name}.txt"));
        ["ProblemList.txt".to_owned()]
            .into_iter()
            .chain(names.filter(|name| self.makefile.is_empty() || self.makefile.contains(name)))
            .map(|name| self.suite.root.join(name))
            .filter(|list| list.is_file())
            .collect()
    }
}

/// Where a test image keeps a suite's native libraries, if it has any.
pub fn native_path(test_image: &Path, suite: &SuiteFiles) -> Option<PathBuf> {
    Some(test_image.join(suite.name()).join("jtreg/native")).filter(|path| path.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The options are those of OpenJDK 17's `make test` with two jobs, less those about output and directories.
    #[test]
    fn it_adds_what_make_test_does() {
        let top = tempfile::tempdir().unwrap();
        for file in ["jdk/TEST.ROOT", "jdk/ProblemList.txt", "image/failure_handler/jtregFailureHandler.jar"]
        {
            std::fs::create_dir_all(top.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(top.path().join(file), "").unwrap();
        }
        let (suite, image) = (SuiteFiles::open(&top.path().join("jdk")).unwrap(), top.path().join("image"));
        let mut options = JtregOptions::default();
        MakeTest::new(&suite, Some(&image), Some(Path::new("/boot")), 2).apply(&mut options);
        assert_eq!(options.vm_options, ["-Xmx768m", "-XX:MaxRAMPercentage=12.5", "-ea", "-esa"]);
        let jar = "/image/failure_handler/jtregFailureHandler.jar";
        let expected = format!(
            "-automatic -ignore:quiet -e:JIB_DATA_DIR -e:JDK8_HOME=/boot -e:TEST_IMAGE_DIR=/image \
             -timeoutHandlerDir:{jar} -observerDir:{jar} -timeoutHandler:{TIMEOUT_HANDLER} \
             -observer:{DIAGNOSTIC_OBSERVER} -timeoutHandlerTimeout:0 -exclude:/jdk/ProblemList.txt"
        );
        let other = itertools::join(&options.other, " ").replace(top.path().to_str().unwrap(), "");
        assert_eq!((other, options.timeout_factor), (expected, Some(4.0)));
    }

    #[test]
    fn the_makefile_chooses_the_list_for_zgc() {
        let top = tempfile::tempdir().unwrap();
        for file in ["TEST.ROOT", "ProblemList-zgc.txt", "ProblemList-generational-zgc.txt"] {
            std::fs::write(top.path().join(file), "").unwrap();
        }
        let suite = SuiteFiles::open(top.path()).unwrap();
        let both = "ProblemList-zgc.txt ProblemList-generational-zgc.txt";
        for (makefile, flags, list) in [
            (format!("-XX:+ZGenerational {both}"), "-XX:+UseZGC", "zgc"),
            (format!("-XX:-ZGenerational {both}"), "-XX:+UseZGC", "generational-zgc"),
            ("ProblemList-zgc.txt".to_owned(), "-XX:+UseZGC -XX:+ZGenerational", "zgc"),
        ] {
            let preset = MakeTest { makefile, ..MakeTest::new(&suite, None, None, 1) };
            let java_options = flags.split(' ').map(str::to_owned).collect();
            let lists = preset.problem_lists(&JtregOptions { java_options, ..JtregOptions::default() });
            assert_eq!(lists, [suite.root.join(format!("ProblemList-{list}.txt"))]);
        }
    }
}
