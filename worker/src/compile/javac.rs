//! Calls javac as jtreg would, in a JVM that is tuned to start quickly.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::archive::Archive;
use super::build::Build;
use super::class_files::ClassFiles;
use super::toolchain::Javac;
use crate::context::Context;
use crate::keeper::Command;

/// These are for javac's JVM, and javac does not see them. Not to verify javac's own classes saves a fifth.
const QUICK_START: [&str; 6] = [
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
];
const OUTPUT_LIMIT: usize = 10_000;
/// The starts of the names of the jars that jtreg puts on the class path for each framework.
const TESTNG_JARS: [&str; 3] = ["testng", "jcommander", "guice"];
const JUNIT_JARS: [&str; 2] = ["junit", "hamcrest"];

pub struct Call<'a> {
    pub build: &'a Build,
    /// It compiles files of the test's own directory, which only then is on the paths.
    pub is_for_test: bool,
    pub options: &'a [String],
    pub files: Vec<&'a Path>,
    /// What is in jtreg's `classes` directory by then.
    pub compiled: &'a ClassFiles,
}

impl Javac {
    /// The classes that javac writes, or `None` if it does not soon succeed. This blocks.
    pub fn run(&self, context: &Arc<Context>, call: &Call) -> io::Result<Option<ClassFiles>> {
        let sandbox = context.workspace.sandbox()?;
        let [classes, output] = ["classes", "output"].map(|name| Path::new(&sandbox.directory).join(name));
        call.compiled.write(&classes)?;
        fs::create_dir(&output)?;
        let arguments =
            [vec!["-d".to_owned(), output.display().to_string()], self.arguments(call, &classes)].concat();
        let archive = self.archive.as_ref().and_then(Archive::option);
        let jvm_options =
            QUICK_START.into_iter().chain(archive.as_deref()).map(|option| format!("-J{option}"));
        let command = |words| Command {
            words,
            environment: self.environment.clone(),
            directory: sandbox.temporary.clone(),
            cpus: Vec::new(),
            output_limit: OUTPUT_LIMIT,
            announce: None,
        };
        let words = [self.program.clone()].into_iter().chain(jvm_options).chain(arguments.clone()).collect();
        let ended = crate::flags::run(context, &sandbox, command(words))?;
        tracing::debug!(files = ?call.files, errors = ended.as_ref().map(|it| &it.stderr), "ran javac");
        if ended.is_none_or(|ended| ended.code != 0) {
            return Ok(None);
        }
        let written = ClassFiles::read(&output)?;
        if let Some(missing) = self.archive.clone().filter(|_| archive.is_none()) {
            let compilation = command(arguments);
            missing.make_later(context, sandbox, &QUICK_START, compilation);
        }
        Ok(Some(written))
    }

    fn arguments(&self, call: &Call, classes: &Path) -> Vec<String> {
        let Build { locations, jars, settings, .. } = call.build;
        let mut words = self.options.clone();
        let mut add = |option: &str, value: String| words.extend([option.to_owned(), value]);
        if !settings.modules.is_empty() {
            add(
                "--add-modules",
                settings.modules.iter().filter_map(|it| it.split('/').next()).unique().join(","),
            );
        }
        for word in settings.modules.iter().filter(|word| word.contains('/')) {
            let (package, modifiers) = word.split_once(':').unwrap_or((word, "+open"));
            if modifiers.contains("+open") {
                add("--add-exports", format!("{package}=ALL-UNNAMED"));
            }
        }
        let joined =
            |paths: Vec<PathBuf>| paths.iter().filter(|it| it.exists()).map(|it| it.display()).join(":");
        let mut source_path = locations.iter().map(|location| location.sources.clone()).collect_vec();
        let mut class_path = vec![locations[0].sources.clone()];
        if !call.is_for_test {
            source_path.remove(0);
            class_path.clear();
        }
        class_path.extend(locations.iter().map(|location| classes.join(&location.classes)));
        class_path.extend(jars.iter().cloned());
        class_path.extend(self.jars(&JUNIT_JARS).filter(|_| settings.uses_junit));
        class_path.extend(self.jars(&TESTNG_JARS).filter(|_| settings.uses_testng));
        add("-sourcepath", joined(source_path));
        add("-classpath", joined(class_path));
        if settings.enable_preview {
            words.extend([
                "--enable-preview".to_owned(),
                "-source".to_owned(),
                self.feature_version.to_string(),
            ]);
        }
        words.extend(call.options.iter().cloned());
        words.extend(call.files.iter().map(|file| file.display().to_string()));
        words
    }

    fn jars(&self, starts: &[&str]) -> impl Iterator<Item = PathBuf> {
        let is_wanted = |jar: &&PathBuf| {
            starts
                .iter()
                .any(|start| jar.file_name().is_some_and(|it| it.to_string_lossy().starts_with(start)))
        };
        self.jtreg_jars.iter().filter(is_wanted).cloned()
    }
}
