//! Makes the class files that jtreg would leave for a test in a clean work directory.
//!
//! It goes through jtreg's calls of javac. Each compiles the files that it names and, unasked, every source
//! that those lead to and that has no class yet. The classes of each source file are cached by themselves, so
//! javac is given only the files that are not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use jtfarm_model::Digest;

use super::build::Request;
use super::class_files::{Class, ClassFiles};
use super::graph::reach;
use super::inputs::{Compiled, Inputs};
use super::javac::Call;
use super::toolchain::Toolchain;
use crate::context::Context;

pub struct Compiler<'a> {
    pub context: &'a Arc<Context>,
    pub toolchain: &'a Toolchain,
    pub inputs: &'a Inputs,
    /// Whether the inputs are still as they were read. What javac writes is of no use otherwise.
    pub is_current: &'a dyn Fn() -> bool,
}

/// Says whether javac is to be started for the sake of this file.
type Worth<'a> = &'a dyn Fn(&Path) -> bool;

/// One of jtreg's calls of javac.
struct Step<'a> {
    /// An index of the build's locations.
    location: usize,
    files: BTreeSet<usize>,
    options: &'a [String],
}

/// jtreg's `classes` directory after some steps.
#[derive(Clone, Default)]
struct State {
    classes: ClassFiles,
    compiled: Compiled,
}

impl Compiler<'_> {
    /// All of the test's classes. `None` where there is any doubt, or javac fails: then jtreg is to compile.
    pub fn compile(&self) -> Option<ClassFiles> {
        self.take_all_steps(&|_| true)
    }

    /// The same if it takes no javac.
    pub fn assemble(&self) -> Option<ClassFiles> {
        self.take_all_steps(&|_| false)
    }

    /// The library classes that jtreg would have made by the end of its first call for the test's own files.
    /// It finds them up to date, and goes on from there.
    pub fn libraries(&self, is_worth_javac: Worth) -> ClassFiles {
        let (mut state, nodes) = (State::default(), &self.inputs.graph.nodes);
        for request in self.inputs.build.requests.iter().flatten() {
            for mut step in self.steps(request, &mut state) {
                let is_last = step.location == 0;
                if is_last {
                    let imports = step.files.iter().flat_map(|&file| &nodes[file].imports).copied();
                    let is_new =
                        |it: &usize| !state.compiled.by_file.contains_key(it) && !step.files.contains(it);
                    step.files = imports.filter(is_new).collect();
                }
                let Some(next) = self.take(&step, &state, is_worth_javac) else { return state.classes };
                if is_last {
                    return next.classes;
                }
                state = next;
            }
        }
        state.classes
    }

    /// Caches by file what jtreg has compiled for the test, less the classes that are doubtful.
    pub fn learn(&self, classes: &ClassFiles, is_doubtful: impl Fn(&Path, &[u8]) -> bool) {
        let Inputs { build, graph, .. } = self.inputs;
        // Which options a class was compiled with cannot be seen from it.
        let has_options =
            |it: &Request| matches!(it, Request::Compile { options, .. } if !options.is_empty());
        if build.requests.as_ref().is_none_or(|requests| requests.iter().any(has_options)) {
            return;
        }
        let (mut compiled, mut doubtful) = (Compiled::default(), BTreeSet::new());
        for (path, bytes) in &classes.files {
            let is_from_preview =
                !build.settings.enable_preview && Class::parse(bytes).is_some_and(|it| it.needs_preview);
            doubtful
                .extend(compiled.add(graph, bytes).filter(|_| is_from_preview || is_doubtful(path, bytes)));
        }
        if doubtful.is_empty() {
            self.keep(&compiled, compiled.by_file.keys().copied(), &[]);
        }
    }

    /// Removes what [`Self::learn`] has cached.
    pub fn forget(&self) {
        for file in 0..self.inputs.graph.nodes.len() {
            self.context.cache.classes.remove(self.inputs.key_of_file(file, &[]));
        }
    }

    fn take_all_steps(&self, is_worth_javac: Worth) -> Option<ClassFiles> {
        let mut state = State::default();
        for request in self.inputs.build.requests.as_ref()? {
            for step in self.steps(request, &mut state) {
                state = self.take(&step, &state, is_worth_javac)?;
            }
        }
        Some(state.classes)
    }

    /// Also makes the directories that jtreg makes for the request.
    fn steps<'a>(&self, request: &'a Request, state: &mut State) -> Vec<Step<'a>> {
        let Inputs { build, graph, .. } = self.inputs;
        let (mut steps, directories) = match request {
            Request::Compile { options, files } => {
                let files = files.iter().map(|file| graph.index_of(file)).collect();
                (vec![Step { location: 0, files, options }], &build.locations[..1])
            }
            Request::Build(classes) => {
                let missing =
                    classes.iter().filter(|class| !state.classes.files.contains_key(&class.class_file));
                let step = |location| {
                    let here = missing.clone().filter(|class| class.location == location);
                    Step {
                        location,
                        files: here.map(|class| graph.index_of(&class.source)).collect(),
                        options: &[],
                    }
                };
                (
                    missing.clone().map(|class| class.location).unique().map(step).collect(),
                    &build.locations[1..],
                )
            }
        };
        if !steps.is_empty() {
            state.classes.directories.extend(directories.iter().map(|location| location.classes.clone()));
        }
        // Libraries go first.
        steps.sort_by_key(|step| step.location == 0);
        steps
    }

    fn take(&self, step: &Step, before: &State, is_worth_javac: Worth) -> Option<State> {
        let Inputs { build, graph, .. } = self.inputs;
        let is_new = |file: &usize| !before.compiled.by_file.contains_key(file);
        let leads_to = |file: usize| graph.nodes[file].may_read.iter().copied().filter(is_new);
        let candidates = reach(step.files.iter().copied(), leads_to);
        let keys: BTreeMap<usize, Digest> =
            candidates.iter().map(|&file| (file, self.inputs.key_of_file(file, step.options))).collect();
        // Of two tests that need a library at once, one waits and then finds it cached.
        let store = &self.context.cache.classes;
        let _claim =
            self.context.cache.claims.claim(keys.values().copied().filter(|&key| !store.has(key)).collect());
        let path = |file: usize| graph.nodes[file].source.path.as_path();
        // A library is compiled without the test's own directory on the source path.
        let is_visible = |file: usize| {
            step.location == 0
                || build.locations[1..].iter().any(|library| path(file).starts_with(&library.sources))
        };
        let mut cached: BTreeMap<usize, ClassFiles> = (keys.iter().filter(|(file, _)| is_visible(**file)))
            .filter_map(|(&file, &key)| Some((file, self.context.cache.load(key)?)))
            .collect();
        // javac does not follow a class file to the sources that it needs, so all of those must be there too.
        while let Some(&file) =
            cached.keys().find(|&&file| !leads_to(file).all(|it| cached.contains_key(&it)))
        {
            cached.remove(&file);
        }

        let is_worth =
            candidates.iter().any(|&file| !cached.contains_key(&file) && is_worth_javac(path(file)));
        if !cached.is_empty() {
            let after = self.take_with(step, before, &cached, is_worth)?;
            // The graph may have files that javac would pass over, so each must be shown to be needed.
            let by_javac = after.compiled.by_file.keys().filter(|it| is_new(it) && !cached.contains_key(it));
            let read = |file| after.compiled.read_for(graph, file).into_iter().filter(is_new);
            let needed = reach(step.files.iter().chain(by_javac).copied(), read);
            if cached
                .keys()
                .all(|&file| needed.contains(&file) && !after.compiled.leans_on_others(graph, file))
            {
                return Some(after);
            }
            tracing::debug!(files = ?cached.keys().filter(|it| !needed.contains(it)).map(|&it| path(it)).collect_vec(), "cannot tell whether javac would compile these");
        }
        self.take_with(
            step,
            before,
            &BTreeMap::new(),
            candidates.iter().any(|&file| is_worth_javac(path(file))),
        )
    }

    /// Puts the `cached` classes in place, and has javac compile the rest of the step's files.
    fn take_with(
        &self,
        step: &Step,
        before: &State,
        cached: &BTreeMap<usize, ClassFiles>,
        may_start_javac: bool,
    ) -> Option<State> {
        let Inputs { build, graph, .. } = self.inputs;
        let (mut state, directory) = (before.clone(), &build.locations[step.location].classes);
        state.classes.directories.insert(directory.clone());
        let add = |state: &mut State, (path, bytes): (&PathBuf, &Vec<u8>)| {
            state.classes.files.insert(directory.join(path), bytes.clone());
            state.compiled.add(graph, bytes)
        };
        for class in cached.values().flat_map(|classes| &classes.files) {
            add(&mut state, class)?;
        }
        let missing = step.files.iter().filter(|file| !cached.contains_key(file));
        let files = missing.map(|&file| graph.nodes[file].source.path.as_path()).collect_vec();
        if files.is_empty() {
            return Some(state);
        }
        let javac = self.toolchain.javac.as_ref().filter(|_| may_start_javac)?;
        let (is_for_test, options) = (step.location == 0, step.options);
        let written =
            javac.run(self.context, &Call { build, is_for_test, options, files, compiled: &state.classes });
        let written = written.inspect_err(|error| tracing::warn!(%error, "cannot run javac")).ok()??;
        let new: BTreeSet<usize> =
            written.files.iter().map(|class| add(&mut state, class)).collect::<Option<_>>()?;
        (self.is_current)().then_some(())?;
        self.keep(&state.compiled, new, step.options);
        Some(state)
    }

    fn keep(&self, compiled: &Compiled, files: impl IntoIterator<Item = usize>, options: &[String]) {
        for file in files {
            let key = self.inputs.key_of_file(file, options);
            if !self.context.cache.classes.has(key) && !compiled.leans_on_others(&self.inputs.graph, file) {
                let classes = ClassFiles { files: compiled.by_file[&file].clone(), ..ClassFiles::default() };
                self.context.cache.save(key, &classes);
            }
        }
    }
}
