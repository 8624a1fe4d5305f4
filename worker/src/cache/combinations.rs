//! The cache's directories, one for each combination of JDK, sources and compiler options, and their eviction.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, RwLock, Weak};
use std::{fs, io};

use jtfarm_bundle::{disk_usage, remove_tree};
use jtfarm_model::{Job, OptionName};

use super::{JobCache, key, read, write};

/// How many combinations are kept beyond those in use.
const KEPT_COMBINATIONS: usize = 24;
/// Holds the size of a combination that is not in use, so that it is measured only once.
const SIZE_FILE: &str = "size";

pub struct Cache {
    root: PathBuf,
    /// The disk that combinations which are not in use may take.
    limit_bytes: u64,
    /// `@requires` may come out differently on another kind of machine.
    machine_kind: String,
    in_use: Mutex<HashMap<PathBuf, Weak<Directory>>>,
}

/// One combination's directory.
pub(super) struct Directory {
    pub path: PathBuf,
    /// Held while snapshots are added and old ones removed, and shared while they are copied for jtreg.
    pub writing: RwLock<()>,
}

impl Cache {
    pub fn new(root: PathBuf, limit_bytes: u64, machine_kind: String) -> Self {
        Self { root, limit_bytes, machine_kind, in_use: Mutex::default() }
    }

    /// `stamps` are those of all files that the job uses in place.
    pub fn for_job(&self, job: &Job, stamps: &BTreeSet<String>) -> io::Result<JobCache> {
        use OptionName::{ClassPathAppend, CompileJdk, JavacOption, JavacOptions};
        let (of_jtreg, of_jvm) = (job.options.other.iter(), job.options.vm_options.iter());
        let compiler_options: (Vec<_>, Vec<_>) = (
            of_jtreg
                .filter(|it| matches!(it.name, JavacOption | JavacOptions | CompileJdk | ClassPathAppend))
                .collect(),
            of_jvm.filter(|it| it.starts_with("-Xbootclasspath") || it.starts_with("--")).collect(),
        );
        let files = (&job.build.jdk, &job.build.jtreg, &job.suite_root, stamps);
        let directory =
            self.open(self.root.join(key(&(env!("CARGO_PKG_VERSION"), files, compiler_options))))?;
        self.trim(self.limit_bytes);
        let options_key = key(&(&job.options, &self.machine_kind));
        Ok(JobCache { directory, options_key, captured: Mutex::default() })
    }

    fn open(&self, path: PathBuf) -> io::Result<Arc<Directory>> {
        let mut in_use = self.in_use.lock().expect("no holder of the lock panics");
        in_use.retain(|_, directory| directory.strong_count() > 0);
        fs::create_dir_all(&path)?;
        let _ = fs::remove_file(path.join(SIZE_FILE));
        // This shows that the cache can be written, and marks the directory as just used.
        tempfile::NamedTempFile::new_in(&path)?;
        let new = || Arc::new(Directory { path: path.clone(), writing: RwLock::default() });
        let directory = in_use.get(&path).and_then(Weak::upgrade).unwrap_or_else(new);
        in_use.insert(path, Arc::downgrade(&directory));
        Ok(directory)
    }

    /// Of the combinations that no job uses, keeps those that were used last, up to `limit_bytes` in all.
    pub fn trim(&self, limit_bytes: u64) {
        let in_use = self.in_use.lock().expect("no holder of the lock panics");
        let mut unused: Vec<PathBuf> =
            self.root.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
        unused.retain(|path| in_use.get(path).is_none_or(|directory| directory.strong_count() == 0));
        unused.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|it| it.modified()).ok()));
        let mut bytes = 0;
        for (newer, path) in unused.iter().enumerate() {
            bytes += size_of_unused(path);
            if newer >= KEPT_COMBINATIONS || bytes > limit_bytes {
                remove_tree(path);
            }
        }
    }
}

fn size_of_unused(directory: &Path) -> u64 {
    read(&directory.join(SIZE_FILE)).unwrap_or_else(|| {
        let (bytes, used) = (disk_usage(directory), directory.metadata().and_then(|it| it.modified()));
        // The directory's time must go on saying when it was used. If this fails, it is measured again.
        let _ = write(&directory.join(SIZE_FILE), &bytes)
            .and_then(|()| fs::File::open(directory)?.set_modified(used?));
        bytes
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_that_are_not_in_use_are_held_to_the_limit() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(root.path().to_owned(), 250_000, String::new());
        let fill = |stamp: &str| {
            let job = cache.for_job(&Job::default(), &[stamp.to_owned()].into()).unwrap();
            fs::write(job.directory.path.join("classes"), vec![1; 100_000]).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(20));
            job
        };
        let in_use = fill("in use");
        let unused = ["first", "second", "third"].map(|stamp| fill(stamp).directory.path.clone());
        fill("fourth");
        assert_eq!(
            (in_use.directory.path.exists(), unused.map(|path| path.exists())),
            (true, [false, true, true])
        );
    }
}
