//! The classes of one job's tests: found by what the compiler read, fetched from the farm, or compiled.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{fs, io};

use itertools::Itertools;
use jtfarm_bundle::stamp;
use jtfarm_jtreg::capture::ClassDirectories;
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_jtreg::selection::has_changed;
use jtfarm_jtreg::suite::SuiteFiles;
use jtfarm_model::{CampaignId, Digest, Job, Test};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::digest_of;
use super::directory::{decode, lock};
use super::snapshot::Snapshot;
use super::survey::Survey;
use crate::compile::{ClassFiles, Compiler, Inputs, Sources, Toolchain, is_own};
use crate::context::Context;

/// Where jtreg compiles a suite's probe.
const PROBE: &str = "extraPropDefns";
/// Beside a `classes` directory in which a test has changed what other tests use.
const SPOILED: &str = "spoiled";

pub struct Classes {
    context: Arc<Context>,
    root: PathBuf,
    toolchain: Toolchain,
    sources: Arc<Sources>,
    /// Of the whole test tree. It stands in where it is not known which files the compiler read.
    tree_key: Digest,
    /// `None` if the suite has no probe.
    probe_key: Option<Digest>,
    probe: Mutex<Option<Arc<Snapshot>>>,
    tests: Mutex<HashMap<String, Keys>>,
    /// Tests that javac has failed on here, and that are left to jtreg.
    not_compiled: Mutex<HashSet<String>>,
}

#[derive(Clone, Copy)]
struct Keys {
    /// By what the compiler reads. Only classes under such a key are shared with the farm.
    by_content: Option<Digest>,
    by_tree: Digest,
    can_be_compiled: bool,
}

/// What is cached for a test.
#[derive(Serialize, Deserialize)]
enum Entry {
    Complete(ClassFiles),
    /// From a run that stopped before the test's last action. They only spare jtreg some work.
    Partial(ClassFiles),
    /// The test changes its classes, so they are not kept.
    Written,
}

/// Whether a replay could have a test's classes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Availability {
    Cached,
    Compilable,
    Missing,
    Written,
}

/// What a test has left in jtreg's work directory.
pub struct Left<'a> {
    pub directories: &'a ClassDirectories,
    pub jtr: &'a Jtr,
    /// When jtreg wrote its result.
    pub ended: SystemTime,
    /// It reached its last action.
    pub is_complete: bool,
    /// No other test has used the work directory.
    pub was_alone: bool,
}

impl Classes {
    /// `tree_stamps` change whenever any source file of the job does.
    pub fn open(
        context: &Arc<Context>,
        job: &Job,
        campaign: CampaignId,
        tree_stamps: &impl Serialize,
    ) -> io::Result<Self> {
        context.cache.directory("classes")?;
        let (root, toolchain) = (PathBuf::from(&job.suite_root), Toolchain::of(job, &context.cache)?);
        Ok(Self {
            context: context.clone(),
            sources: context.cache.sources(campaign),
            tree_key: digest_of(&(toolchain.digest, &root, tree_stamps)),
            probe_key: probe_key(&root, &toolchain),
            root,
            toolchain,
            probe: Mutex::default(),
            tests: Mutex::default(),
            not_compiled: Mutex::default(),
        })
    }

    pub fn toolchain_digest(&self) -> Digest {
        self.toolchain.digest
    }

    /// The same for jobs that can use the same classes of this test.
    pub fn key(&self, test: &Test) -> Digest {
        let keys = self.keys(test);
        keys.by_content.unwrap_or(keys.by_tree)
    }

    fn keys(&self, test: &Test) -> Keys {
        if let Some(keys) = lock(&self.tests).get(&test.name) {
            return *keys;
        }
        let inputs = self.inputs(test, &self.sources);
        let keys = Keys {
            by_content: inputs.as_ref().map(|inputs| inputs.key),
            by_tree: digest_of(&(self.tree_key, &test.name, &test.stamp)),
            can_be_compiled: inputs.is_some_and(|inputs| inputs.can_be_compiled_without_jtreg()),
        };
        *lock(&self.tests).entry(test.name.clone()).or_insert(keys)
    }

    /// `None` also if the test is no longer what was submitted.
    fn inputs(&self, test: &Test, sources: &Sources) -> Option<Inputs> {
        Inputs::of(&self.root, &test.name, &self.toolchain, sources)
            .filter(|_| !has_changed(&self.root.to_string_lossy(), test))
    }

    /// Whether what is compiled now belongs under the key of these inputs.
    fn is_current(&self, test: &Test, inputs: &Inputs) -> bool {
        let now = self.inputs(test, &Sources::default());
        now.is_some_and(|now| (now.key, now.stamp) == (inputs.key, inputs.stamp))
            && self.toolchain.is_unchanged()
    }

    fn with_compiler<T>(&self, test: &Test, work: impl FnOnce(&Compiler) -> Option<T>) -> Option<T> {
        let inputs =
            self.inputs(test, &self.sources).filter(|it| Some(it.key) == self.keys(test).by_content)?;
        let is_current = &|| self.is_current(test, &inputs);
        work(&Compiler { context: &self.context, toolchain: &self.toolchain, inputs: &inputs, is_current })
    }

    /// Looks on this worker only. Of two entries, one that holds all of the classes is the later.
    fn entry(&self, test: &Test) -> Option<Entry> {
        let Keys { by_content, by_tree, .. } = self.keys(test);
        let entries = by_content.into_iter().chain([by_tree]).filter_map(|key| self.context.cache.load(key));
        entries.min_by_key(|entry| match entry {
            Entry::Written => 0,
            Entry::Complete(_) => 1,
            Entry::Partial(_) => 2,
        })
    }

    fn entry_here_or_in_farm(&self, test: &Test) -> Option<Entry> {
        match self.entry(test) {
            known @ (None | Some(Entry::Partial(_))) => {
                self.keys(test).by_content.and_then(|key| self.fetch(key)).map(Entry::Complete).or(known)
            }
            known => known,
        }
    }

    fn fetch(&self, key: Digest) -> Option<ClassFiles> {
        let entry = decode(&self.context.cache.farm.get(key)?)?;
        matches!(&entry, Entry::Complete(classes) if classes.are_harmless()).then_some(())?;
        self.context.cache.save(key, &entry);
        entry.into_classes()
    }

    fn save_and_share(&self, key: Digest, classes: ClassFiles) {
        let cache = &self.context.cache;
        cache.farm.put(key, cache.save(key, &Entry::Complete(classes)));
    }

    pub fn availability(&self, test: &Test) -> Availability {
        match self.entry(test) {
            Some(Entry::Complete(_)) => Availability::Cached,
            Some(Entry::Written) => Availability::Written,
            _ if self.keys(test).can_be_compiled && !lock(&self.not_compiled).contains(&test.name) => {
                Availability::Compilable
            }
            _ => Availability::Missing,
        }
    }

    /// Compiles the test if need be, provided that `is_expected` holds for each directory that would get
    /// classes. `None` if that is left to jtreg. This blocks.
    pub fn snapshot(&self, test: &Test, is_expected: impl Fn(&Path) -> bool) -> Option<Arc<Snapshot>> {
        let compile = |compiler: &Compiler| {
            compiler.inputs.output_directories().into_iter().all(&is_expected).then_some(())?;
            let classes = compiler.compile()?;
            self.save_and_share(compiler.inputs.key, classes.clone());
            Some(classes)
        };
        let classes = || match self.entry_here_or_in_farm(test) {
            Some(Entry::Complete(classes)) => Some(classes),
            Some(Entry::Written) => None,
            _ if lock(&self.not_compiled).contains(&test.name) => None,
            _ => self.with_compiler(test, compile).or_else(|| {
                lock(&self.not_compiled).insert(test.name.clone());
                None
            }),
        };
        // Each test has a directory to itself, so that one which writes to it disturbs no other.
        self.context.cache.unpack(digest_of(&(self.key(test), &test.name)), classes)
    }

    /// From now on the test gets fresh classes for each run.
    pub fn note_written(&self, test: &Test) {
        self.context.cache.save(self.key(test), &Entry::Written);
    }

    /// It is found out late, so what its first run left may have been changed as well.
    pub fn forget_files(&self, test: &Test) {
        self.with_compiler(test, |compiler| {
            compiler.forget();
            Some(())
        });
    }

    /// Warms a fresh work directory with what has been compiled for these tests, and with the libraries that
    /// several of them need. This blocks.
    pub fn seed(
        &self,
        work: &Path,
        threads: u32,
        tests: &[&Test],
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        if let Some(probe) = self.probe_classes() {
            probe.write(&work.join(PROBE))?;
        }
        let (mut all, mut uncached) = (Vec::new(), Vec::new());
        for &test in tests {
            match self.entry_here_or_in_farm(test).and_then(Entry::into_classes) {
                Some(classes) => all.push(classes),
                None => uncached.extend(self.keys(test).can_be_compiled.then_some(test)),
            }
        }
        all.extend(self.compile_libraries(uncached, threads, cancel));
        let classes = work.join("classes");
        let of_thread =
            |thread: u32| if threads == 1 { classes.clone() } else { classes.join(thread.to_string()) };
        match merged(all) {
            Some(all) => seed_threads(&all, &(0..threads).map(of_thread).collect_vec()),
            None => Ok(()),
        }
    }

    /// A library file that only one of the tests needs is left to jtreg, which compiles it along with the test.
    fn compile_libraries(
        &self,
        tests: Vec<&Test>,
        threads: u32,
        cancel: &CancellationToken,
    ) -> Vec<ClassFiles> {
        let files = |test: &&Test| {
            self.with_compiler(test, |it| Some(it.inputs.files().map(Path::to_owned).collect_vec()))
        };
        let shared: HashSet<PathBuf> = tests.iter().filter_map(files).flatten().duplicates().collect();
        let is_worth_javac = |file: &Path| shared.contains(file) && !cancel.is_cancelled();
        let (threads, runtime) = (tests.len().min(threads as usize), tokio::runtime::Handle::current());
        let (waiting, compiled) = (Mutex::new(tests), Mutex::new(Vec::new()));
        let next = || lock(&waiting).pop();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    let _runtime = runtime.enter();
                    while let Some(test) = next() {
                        let classes =
                            self.with_compiler(test, |compiler| Some(compiler.libraries(&is_worth_javac)));
                        lock(&compiled).extend(classes);
                    }
                });
            }
        });
        std::mem::take(&mut lock(&compiled))
    }

    /// Keeps the classes that jtreg has compiled.
    pub fn keep(&self, test: &Test, left: &Left) -> io::Result<()> {
        let known = self.entry(test);
        if matches!(known, Some(Entry::Complete(_)))
            || matches!(known, Some(Entry::Partial(_))) && !left.is_complete
        {
            return Ok(());
        }
        let Some(survey) = Survey::take(left.directories, left.jtr, left.ended)? else { return Ok(()) };
        let spoiled = Path::new(&left.directories.base).with_extension(SPOILED);
        if survey.shows_shared_writes {
            fs::write(&spoiled, "")?;
        }
        if survey.shows_writes {
            self.note_written(test);
        }
        let has_shared = !survey.classes.files.keys().all(|path| is_own(path));
        if survey.shows_writes
            || known.is_some_and(|it| matches!(it, Entry::Written))
            || has_shared && spoiled.exists()
        {
            return Ok(());
        }
        let by_content = |compiler: &Compiler| {
            let classes = compiler.inputs.own_part(&survey.classes).filter(|_| (compiler.is_current)())?;
            let is_doubtful =
                |path: &Path, bytes: &[u8]| !left.was_alone && compiler.inputs.may_be_foreign(path, bytes);
            compiler.learn(&classes, is_doubtful);
            // What is in shared directories depends on the tests that went before.
            let as_if_alone =
                (has_shared && !left.was_alone && left.is_complete).then(|| compiler.assemble());
            let is_sure = !classes.files.iter().any(|(path, bytes)| is_doubtful(path, bytes));
            Some((compiler.inputs.key, as_if_alone.flatten().or(is_sure.then_some(classes))?))
        };
        let entry = if left.is_complete { Entry::Complete } else { Entry::Partial };
        match self.with_compiler(test, by_content) {
            Some((key, classes)) if left.is_complete => self.save_and_share(key, classes),
            Some((key, classes)) => _ = self.context.cache.save(key, &entry(classes)),
            None if self.toolchain.is_unchanged() => {
                _ = self.context.cache.save(self.keys(test).by_tree, &entry(survey.classes))
            }
            None => {}
        }
        Ok(())
    }

    /// Keeps the classes of the probe, if jtreg has compiled one in this work directory.
    pub fn keep_probe(&self, work: &Path) -> io::Result<()> {
        let Some(key) = self.probe_key.filter(|&key| !self.context.cache.classes.has(key)) else {
            return Ok(());
        };
        let compiled = work.join(PROBE);
        if compiled.exists()
            && probe_key(&self.root, &self.toolchain) == Some(key)
            && self.toolchain.is_unchanged()
        {
            self.save_and_share(key, ClassFiles::read(&compiled)?);
        }
        Ok(())
    }

    fn probe_classes(&self) -> Option<ClassFiles> {
        let key = self.probe_key?;
        self.context.cache.load(key).and_then(Entry::into_classes).or_else(|| self.fetch(key))
    }

    /// A directory like jtreg's `extraPropDefns`. This blocks.
    pub fn probe(&self) -> Option<PathBuf> {
        let mut probe = lock(&self.probe);
        if probe.is_none() {
            *probe = self.context.cache.unpack(self.probe_key?, || self.probe_classes());
        }
        Some(probe.as_ref()?.directory.clone())
    }
}

impl Entry {
    fn into_classes(self) -> Option<ClassFiles> {
        match self {
            Self::Complete(classes) | Self::Partial(classes) => Some(classes),
            Self::Written => None,
        }
    }
}

/// jtreg compiles the files that `TEST.ROOT` names for the probe, with no source path.
fn probe_key(root: &Path, toolchain: &Toolchain) -> Option<Digest> {
    let suite = SuiteFiles::open(root).ok()?;
    let is_java = |path: &Path| path.extension().is_some_and(|extension| extension == "java");
    let sources = suite.probe_sources().map(|path| stamp::content_of(&path, is_java)).collect_vec();
    let settings = suite.properties.iter().filter(|(name, _)| name.starts_with("requires.extraPropDefns"));
    (!sources.is_empty()).then(|| digest_of(&(toolchain.digest, settings.sorted().collect_vec(), sources)))
}

/// `None` if two tests have different classes of one name. Then jtreg is to compile each in its turn.
fn merged(parts: Vec<ClassFiles>) -> Option<ClassFiles> {
    let mut all = ClassFiles::default();
    for part in parts {
        all.directories.extend(part.directories);
        for (path, bytes) in part.files {
            (*all.files.entry(path).or_insert_with(|| bytes.clone()) == bytes).then_some(())?;
        }
    }
    Some(all)
}

/// Gives each of jtreg's threads all of the classes, since any of them may get any test. The copies are newer
/// than their sources, so jtreg compiles nothing.
fn seed_threads(classes: &ClassFiles, threads: &[PathBuf]) -> io::Result<()> {
    let [first, others @ ..] = threads else { return Ok(()) };
    classes.write(first)?;
    for thread in others {
        classes.make_directories(thread)?;
        for (path, bytes) in &classes.files {
            // Only one thread will use a test's own classes.
            if is_own(path) {
                fs::hard_link(first.join(path), thread.join(path))?
            } else {
                fs::write(thread.join(path), bytes)?
            }
        }
    }
    Ok(())
}
