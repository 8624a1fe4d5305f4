//! OpenJDK's `make test`: its words, and what it adds to a jtreg command line.

mod error;
mod keywords;
mod spec;
mod tree;
mod variables;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use jtfarm_model::{JtregOption, JtregOptions, OptionName};

pub use self::error::MakeError;
pub use self::keywords::{AotTraining, Keywords};
pub use self::spec::Spec;
pub use self::tree::{SourceTree, check_harness, find_builds};
pub use self::variables::Variables;
use crate::install::make_settings;
use crate::problem_list::{GenerationalList, lists_for_flags};
use crate::read_text;
use crate::suite::SuiteFiles;

const TIMEOUT_HANDLER: &str = "jdk.test.failurehandler.jtreg.GatherProcessInfoTimeoutHandler";
/// It only describes the machine once a test has failed, so a run is the same without it.
pub(crate) const DIAGNOSTIC_OBSERVER: &str = "jdk.test.failurehandler.jtreg.GatherDiagnosticInfoObserver";
const THREAD_FACTORY_JAR: &str = "jtreg_test_thread_factory/jtregTestThreadFactory.jar";
const STRESS_AGENT: &str = "hotspot/jtreg/native/libJvmtiStressAgent.so";

/// The sets of flags for which make may change the timeout factor or the problem lists, each with the flags that
/// make it another set.
pub const TELLING_FLAGS: [(&[&str], &[&str]); 6] = [
    (&["-Xcomp"], &[]),
    (&["-XX:+UseZGC"], &["-XX:+ZGenerational", "-XX:-ZGenerational"]),
    (&["-XX:+UseZGC", "-XX:+ZGenerational"], &[]),
    (&["-XX:+UseZGC", "-XX:-ZGenerational"], &[]),
    (&["-XX:+UseShenandoahGC"], &[]),
    (&["--enable-preview"], &[]),
];

/// `make test` for one suite of one build.
pub struct MakeTest<'a> {
    suite: &'a SuiteFiles,
    /// The source tree's own `make/RunTests.gmk`, since the details differ by JDK version. May be empty.
    makefile: String,
    locale: Option<String>,
    spec: &'a Spec,
    keywords: &'a Keywords,
    jobs: u32,
}

impl<'a> MakeTest<'a> {
    pub fn new(suite: &'a SuiteFiles, spec: &'a Spec, keywords: &'a Keywords, jobs: u32) -> Self {
        let read =
            |file: &str| suite.root.ancestors().take(4).find_map(|top| read_text(&top.join(file)).ok());
        let of_tree = || {
            let template =
                read("make/autoconf/spec.gmk.template").or_else(|| read("make/autoconf/spec.gmk.in"))?;
            // `configure` takes C.UTF-8 wherever the system has it.
            Some(make_settings(&template, "LC_ALL").next()?.replace("@LOCALE_USED@", "C.UTF-8"))
        };
        let (makefile, locale) =
            (read("make/RunTests.gmk").unwrap_or_default(), spec.locale.clone().or_else(of_tree));
        Self { suite, makefile, locale, spec, keywords, jobs }
    }

    /// Adds to `options`, where the user has not chosen otherwise. The mode and the AOT cache are left to the caller.
    pub fn apply(&self, options: &mut JtregOptions) -> Result<(), MakeError> {
        let flags = self.keywords.vm_options.iter().chain(options.flags()).cloned().collect_vec();
        options.timeout_factor.get_or_insert(self.timeout_factor(&flags));
        options.vm_options.splice(..0, self.vm_options(&flags));
        if let Some(agent_options) = &self.keywords.stress_agent_options {
            let agent = self.spec.in_test_image(STRESS_AGENT, "JVMTI_STRESS_AGENT")?;
            options.java_options.insert(0, format!("-agentpath:{}={agent_options}", agent.display()));
        }
        options.environment.extend(self.locale.clone().map(|locale| ("LC_ALL".to_owned(), locale)));

        let mut added = Vec::new();
        if !options.has(OptionName::Manual) && !options.has(OptionName::Automatic) {
            added.push(JtregOption { name: OptionName::Automatic, value: None });
        }
        if !options.has(OptionName::Ignore) {
            added.push(OptionName::Ignore.with("quiet"));
        }
        added.extend(self.variables());
        if !options.has(OptionName::TimeoutHandler) && !options.has(OptionName::Observer) {
            added.extend(self.failure_handler(options));
        }
        let is_named = |list: &String| {
            options
                .values(OptionName::Match)
                .chain(options.values(OptionName::Exclude))
                .any(|named| named == list)
        };
        let option = if self.keywords.runs_problem_lists { OptionName::Match } else { OptionName::Exclude };
        let lists =
            self.problem_lists(options).chain(self.lists_for(&flags)).map(|list| list.display().to_string());
        added.extend(lists.unique().filter(|list| !is_named(list)).map(|list| option.clone().with(list)));
        options.other.splice(..0, added);
        Ok(())
    }

    pub fn timeout_factor(&self, flags: &[String]) -> f32 {
        let compiles_all = flags.iter().any(|flag| flag == "-Xcomp");
        let factor =
            make_settings(&self.makefile, "JTREG_AUTO_TIMEOUT_FACTOR").nth(usize::from(compiles_all));
        factor.and_then(|factor| factor.parse().ok()).unwrap_or(if compiles_all { 10.0 } else { 4.0 })
    }

    /// The problem lists that come with these flags.
    pub fn lists_for(&self, flags: &[String]) -> Vec<PathBuf> {
        let generational = match &self.makefile {
            text if text.contains("-XX:-ZGenerational") => GenerationalList::ByDefault,
            text if text.contains("-XX:+ZGenerational") || text.is_empty() => GenerationalList::OnRequest,
            _ => GenerationalList::None,
        };
        let lists = lists_for_flags(flags.iter(), generational);
        let names = lists.into_iter().map(|(name, _)| format!("ProblemList-{name}.txt"));
        names
            .filter(|name| self.makefile.is_empty() || self.makefile.contains(name))
            .map(|name| self.suite.root.join(name))
            .filter(|list| list.is_file())
            .collect()
    }

    /// The problem lists that do not depend on flags.
    fn problem_lists(&self, options: &JtregOptions) -> impl Iterator<Item = PathBuf> {
        let Keywords { stress_agent_options, aot, extra_problem_lists, .. } = self.keywords;
        let modes = options
            .values(OptionName::TestThreadFactory)
            .chain(stress_agent_options.as_ref().map(|_| "jvmti-stress-agent"))
            .chain(aot.map(|_| "AotJdk"));
        let names =
            ["ProblemList.txt".to_owned()].into_iter().chain(modes.map(|it| format!("ProblemList-{it}.txt")));
        let extra = extra_problem_lists
            .iter()
            .flat_map(|(written, from_here)| [from_here.clone(), self.suite.root.join(written)]);
        let lists = names.map(|name| self.suite.root.join(name)).chain(extra);
        lists.filter(|list| list.is_file()).filter_map(|list| list.canonicalize().ok())
    }

    /// make's own flags and `VM_OPTIONS`, in its order. `flags` are all of the user's.
    fn vm_options(&self, flags: &[String]) -> Vec<String> {
        let is_hotspot = self.suite.name() == "hotspot";
        let property = |name: &str, path: &Option<PathBuf>| {
            let path = path.as_ref().filter(|_| self.makefile.contains(&format!("-D{name}=")))?;
            Some(format!("-D{name}={}", path.display()))
        };
        let mut options = Vec::from_iter(property("tidy", &self.spec.tidy));
        let memory = self.keywords.max_memory.as_deref().unwrap_or(if is_hotspot { "0" } else { "768m" });
        // The suites' probe fails if `-Xmx` is given twice.
        if memory != "0" && !flags.iter().any(|flag| flag.starts_with("-Xmx")) {
            options.push(format!("-Xmx{memory}"));
        }
        // make has awk print the share, which gives six digits.
        let share: f64 = format!("{:.5e}", 25.0 / f64::from(self.jobs)).parse().expect("it is a number");
        options.push(format!("-XX:MaxRAMPercentage={share}"));
        options.extend(property("test.boot.jdk", &self.spec.boot_jdk));
        options.extend(self.keywords.vm_options.iter().cloned());
        if self.keywords.asserts.unwrap_or(!is_hotspot) {
            options.extend(["-ea", "-esa"].map(str::to_owned));
        }
        options
    }

    fn variables(&self) -> Vec<JtregOption> {
        let spec = self.spec;
        let is_passed = |name: &str| match self.makefile.as_str() {
            "" => ["JDK8_HOME", "TEST_IMAGE_DIR"].contains(&name),
            makefile => makefile.contains(&format!("-e:{name}=")),
        };
        let paths = [
            ("JDK8_HOME", &spec.boot_jdk),
            ("_JVM_DWARF_PATH", &spec.symbols_image),
            ("JIB_HOME", &spec.jib_home),
            ("TEST_IMAGE_DIR", &spec.test_image),
            ("DOCS_JDK_IMAGE_DIR", &spec.docs_image),
        ];
        let passed = paths.into_iter().filter(|(name, _)| is_passed(name));
        let values = passed.filter_map(|(name, path)| Some(format!("{name}={}", path.as_ref()?.display())));
        ["JIB_DATA_DIR".to_owned()]
            .into_iter()
            .chain(values)
            .map(|it| OptionName::Environment.with(it))
            .collect()
    }

    fn failure_handler(&self, options: &JtregOptions) -> Vec<JtregOption> {
        let image = self.spec.test_image.as_ref();
        let jar = image.map(|image| image.join("failure_handler/jtregFailureHandler.jar"));
        let Some(jar) = jar.filter(|jar| jar.is_file()) else { return Vec::new() };
        let mut handler = vec![
            OptionName::TimeoutHandlerDir.with(jar.display()),
            OptionName::ObserverDir.with(jar.display()),
            OptionName::TimeoutHandler.with(TIMEOUT_HANDLER),
            OptionName::Observer.with(DIAGNOSTIC_OBSERVER),
        ];
        if !options.has(OptionName::TimeoutHandlerTimeout) {
            handler.push(OptionName::TimeoutHandlerTimeout.with(self.keywords.failure_handler_timeout));
        }
        handler
    }
}

/// Adds the paths in the test image that tests cannot run without, with the preset or without it.
pub fn add_from_test_image(
    options: &mut JtregOptions,
    spec: &Spec,
    suite: &SuiteFiles,
) -> Result<(), MakeError> {
    let native = spec.test_image.as_deref().and_then(|image| native_path(image, suite));
    if let Some(path) = native.filter(|_| !options.has(OptionName::NativePath)) {
        options.other.push(OptionName::NativePath.with(path.display()));
    }
    // A factory that jtreg cannot load would fail every test.
    let has_path = options.has(OptionName::TestThreadFactoryPath) || options.has(OptionName::ClassPathAppend);
    if options.has(OptionName::TestThreadFactory) && !has_path {
        let jar =
            spec.in_test_image(THREAD_FACTORY_JAR, "a thread factory without -testThreadFactoryPath")?;
        options.other.push(OptionName::TestThreadFactoryPath.with(jar.display()));
    }
    Ok(())
}

/// Where a test image keeps a suite's native libraries, if it has any.
fn native_path(test_image: &Path, suite: &SuiteFiles) -> Option<PathBuf> {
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
        let spec = Spec { test_image: Some(image), boot_jdk: Some("/boot".into()), ..Spec::default() };
        MakeTest::new(&suite, &spec, &Keywords::default(), 2).apply(&mut options).unwrap();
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
            let (spec, keywords) = Default::default();
            let preset = MakeTest { makefile, ..MakeTest::new(&suite, &spec, &keywords, 1) };
            let lists = preset.lists_for(&flags.split(' ').map(str::to_owned).collect_vec());
            assert_eq!(lists, [suite.root.join(format!("ProblemList-{list}.txt"))]);
        }
    }
}
