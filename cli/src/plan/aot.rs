//! The AOT cache that `AOT_JDK` gives every JVM of a test.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jtfarm_jtreg::preset::AotTraining;
use jtfarm_model::{Build, Digest};

use crate::view;

/// `repro` and `extend` need a campaign's cache, so it stays for this long after it was last planned with.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const CACHE: &str = "jdk.aotcache";

pub struct AotCaches {
    pub directory: PathBuf,
    pub training: AotTraining,
    /// A dry run only names them.
    pub creates: bool,
}

impl AotCaches {
    /// A cache is only valid for the JDK and the flags that it was made with. `trainer` is the test image's program.
    pub fn get(&self, build: &Build, trainer: &Path, flags: &[String]) -> Result<PathBuf> {
        let inputs =
            format!("{} {:?} {flags:?} {}", build.stamp, self.training, Digest::of(&std::fs::read(trainer)?));
        let own =
            self.directory.join(&Digest::of(format!("{} {inputs}", build.jdk).as_bytes()).to_string()[..16]);
        if self.creates {
            if !own.join(CACHE).is_file() {
                view::note(&format!(
                    "Making the AOT cache for {}",
                    [&build.name].into_iter().chain(flags).join(" ")
                ));
                self.create(Path::new(&build.jdk), trainer, flags, &own)
                    .context("AOT_JDK cannot make its cache")?;
            }
            std::fs::File::open(&own)?.set_modified(SystemTime::now())?;
            self.remove_unused()?;
        }
        Ok(own.join(CACHE))
    }

    fn create(&self, jdk: &Path, trainer: &Path, flags: &[String], own: &Path) -> Result<()> {
        std::fs::create_dir_all(own)?;
        let work = tempfile::tempdir_in(own)?;
        let run = |tool: &str, arguments: &[&str]| {
            let flags = if tool == "java" { flags } else { &[] };
            let mut command = Command::new(jdk.join("bin").join(tool));
            command
                .args(flags)
                .args(arguments)
                .current_dir(&work)
                .env_remove("CLASSPATH")
                .stdin(Stdio::null());
            let output =
                command.output().with_context(|| format!("cannot start {tool} of {}", jdk.display()))?;
            let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            ensure!(output.status.success(), "{tool} failed:\n{}", printed.lines().tail(20).join("\n"));
            Ok(())
        };
        // The trainer runs from the current directory. A class path would tie the cache to it, and tests have others.
        run("jar", &["--extract", "--file", &trainer.to_string_lossy()])?;
        let (output, scratch) = (format!("-XX:AOTCacheOutput={CACHE}"), work.path().to_string_lossy());
        let train = |result| run("java", &["-XX:AOTMode=record", result, "TestSetupAOT", &scratch]);
        match self.training {
            AotTraining::OneStep => train(&output)?,
            AotTraining::TwoSteps => {
                let configuration = "-XX:AOTConfiguration=jdk.aotconf";
                train(configuration)?;
                let classes = format!("-XX:ExtraSharedClassListFile={}", jdk.join("lib/classlist").display());
                run(
                    "java",
                    &[&classes, "-XX:AOTMode=create", configuration, &format!("-XX:AOTCache={CACHE}")],
                )?;
            }
        }
        Ok(std::fs::rename(work.path().join(CACHE), own.join(CACHE))?)
    }

    fn remove_unused(&self) -> Result<()> {
        for entry in self.directory.read_dir()? {
            let entry = entry?;
            if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                std::fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }
}
