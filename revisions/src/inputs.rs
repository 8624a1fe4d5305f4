//! What a commit's build and its test are made of, so that commits which agree in that can share them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jtfarm_model::Digest;

use crate::Result;
use crate::git::{ObjectId, Repository};

/// So many commits' directories are in memory at once.
const COMMITS_AT_ONCE: usize = 5000;

/// Which paths of a repository matter to what. They start at its top.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub not_built: Vec<PathBuf>,
    /// The suites, and the libraries outside them.
    pub test_trees: Vec<PathBuf>,
    pub test_files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inputs {
    pub of_build: Digest,
    pub of_tests: Digest,
    pub has_test_files: bool,
}

impl Layout {
    pub fn inputs(&self, repository: &Repository, commits: &[ObjectId]) -> Result<Vec<Inputs>> {
        // The directories that hold something that is not built. Any other counts by its id alone.
        let opened: BTreeSet<&Path> =
            self.not_built.iter().flat_map(|path| path.ancestors().skip(1)).chain([Path::new("")]).collect();
        let of_tests = self.test_trees.iter().chain(&self.test_files).map(PathBuf::as_path).collect_vec();
        let mut inputs = Vec::new();
        for commits in commits.chunks(COMMITS_AT_ONCE) {
            let directories =
                repository.read(commits.iter().cartesian_product(opened.iter().copied()), true)?;
            let tests = repository.read(commits.iter().cartesian_product(of_tests.iter().copied()), false)?;
            for (index, directories) in directories.chunks(opened.len()).enumerate() {
                let (trees, files) =
                    tests[index * of_tests.len()..][..of_tests.len()].split_at(self.test_trees.len());
                let mut built = Vec::new();
                for (directory, (id, tree)) in
                    opened.iter().zip(directories).filter_map(|(a, b)| Some((a, b.as_ref()?)))
                {
                    for (name, entry) in entries(tree, id.len() / 2) {
                        let path = directory.join(name);
                        if !opened.contains(path.as_path()) && !self.not_built.contains(&path) {
                            built.extend([directory.as_os_str().as_bytes(), b"/", entry].concat());
                        }
                    }
                }
                inputs.push(Inputs {
                    of_build: Digest::of(&built),
                    of_tests: Digest::of(format!("{:?} {trees:?}", self.test_trees).as_bytes()),
                    has_test_files: files.iter().all(Option::is_some),
                });
            }
        }
        Ok(inputs)
    }
}

/// The name and all bytes of each entry of a tree object. One is a mode, a space, a name, a zero and an id.
fn entries(mut tree: &[u8], id_bytes: usize) -> impl Iterator<Item = (&OsStr, &[u8])> {
    std::iter::from_fn(move || {
        let [space, zero] = [b' ', 0].map(|wanted| tree.iter().position(|byte| *byte == wanted));
        let (entry, rest) = tree.split_at_checked(zero? + 1 + id_bytes)?;
        tree = rest;
        Some((OsStr::from_bytes(entry.get(space? + 1..zero?)?), entry))
    })
}
