//! A CDS archive of javac's own classes, with which it compiles one test in three quarters of the time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jtfarm_bundle::stamp;
use jtfarm_model::Digest;

use crate::cache::{Cache, key, read, touch, write};
use crate::context::{Context, blocking};
use crate::keeper::Command;
use crate::workspace::Sandbox;

/// A short test has ended by then, so that its result does not wait for processors.
const DELAY: Duration = Duration::from_secs(1);
/// What `bin/javac` tells its JVM.
const JAVAC: [&str; 3] = ["--add-modules=ALL-DEFAULT", "-m", "jdk.compiler/com.sun.tools.javac.Main"];

#[derive(Clone)]
pub struct Archive {
    java: String,
    file: PathBuf,
    /// Is made when the making of the archive begins, and then gets the archive's hash.
    record: PathBuf,
}

impl Archive {
    /// `None` if the JDK has no archive of its own to build on.
    pub fn of(jdk: &str, cache: &Cache) -> Option<Self> {
        Path::new(jdk).join("lib/server/classes.jsa").exists().then_some(())?;
        // It suits one build of the JVM only, and a JVM cannot tell builds of one version apart.
        let record = cache.directory("archives").ok()?.join(key(&stamp::of_jdk(Path::new(jdk))));
        Some(Self { java: format!("{jdk}/bin/java"), file: record.with_extension("jsa"), record })
    }

    /// The JVM's option for it, if it is there and whole.
    pub fn option(&self) -> Option<String> {
        let expected: Digest = read(&self.record)?;
        if File::open(&self.file).and_then(Digest::of_reader).ok() != Some(expected) {
            let _ = fs::remove_file(&self.record);
            return None;
        }
        touch(&self.file);
        Some(format!("-XX:SharedArchiveFile={}", self.file.display()))
    }

    /// Makes it in the background by compiling once more, unless that has been tried. The words of `compilation`
    /// are javac's arguments.
    pub fn make_later(
        self,
        context: &Arc<Context>,
        sandbox: Sandbox,
        jvm_options: &[&str],
        mut compilation: Command,
    ) {
        let (made, context) = (Path::new(&sandbox.directory).join("javac.jsa"), context.clone());
        let start = [self.java.clone(), format!("-XX:ArchiveClassesAtExit={}", made.display())];
        compilation
            .words
            .splice(..0, start.into_iter().chain(jvm_options.iter().chain(&JAVAC).map(|&it| it.to_owned())));
        let make = move || -> io::Result<()> {
            File::create_new(&self.record)?;
            if crate::flags::run(&context, &sandbox, compilation)?.is_some_and(|ended| ended.code == 0) {
                fs::rename(made, &self.file)?;
                write(&self.record, &Digest::of_reader(File::open(&self.file)?)?)?;
            }
            Ok(())
        };
        tokio::spawn(async {
            tokio::time::sleep(DELAY).await;
            blocking(make).await.inspect_err(|error| tracing::debug!(%error, "no archive is made for javac"))
        });
    }
}
