//! The cache's directory, which all of a worker's jobs share, and its eviction.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

use jtfarm_bundle::sealed::{Sealed, SealedFiles, entries, evict, touch};
use jtfarm_bundle::{remove_tree, stamp};
use jtfarm_model::{CampaignId, Digest};
use jtfarm_proto::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::farm::FarmClasses;
use super::snapshot::Snapshot;
use super::{key, read, write};
use crate::compile::{ClassFiles, Sources};

/// Holds the classes that replays use. Nothing in it outlasts its use.
const UNPACKED: &str = "unpacked";
/// Eviction looks at every entry, so a stream of small jobs must not cause it each time.
const TRIM_INTERVAL: Duration = Duration::from_secs(60);
/// A campaign that has had no job here for a while may come back, and should find its sources as they were.
const IDLE_CAMPAIGNS: usize = 4;

/// Each kind of thing has a directory, whose entries are evicted by the time of their last use.
pub struct Cache {
    root: PathBuf,
    /// The disk that entries which are not in use may take.
    limit_bytes: u64,
    /// Those of whole tests, of single source files, and of probes.
    pub classes: SealedFiles,
    pub(super) farm: FarmClasses,
    pub claims: Claims,
    in_use: Mutex<Vec<Weak<Path>>>,
    unpacked: Mutex<HashMap<Digest, Weak<Snapshot>>>,
    campaigns: Mutex<VecDeque<(CampaignId, Arc<Sources>)>>,
    last_trim: Mutex<Option<Instant>>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of the lock panics")
}

impl Cache {
    pub fn new(root: PathBuf, limit_bytes: u64, connection: Connection) -> Self {
        let (claims, in_use, unpacked, campaigns, last_trim) = Default::default();
        let (classes, farm) = (SealedFiles { directory: root.join("classes") }, FarmClasses::new(connection));
        Self { root, limit_bytes, classes, farm, claims, in_use, unpacked, campaigns, last_trim }
    }

    /// The directory for one kind of entries. It has been seen to be writable.
    pub fn directory(&self, kind: &str) -> io::Result<PathBuf> {
        let directory = self.root.join(kind);
        fs::create_dir_all(&directory)?;
        tempfile::tempfile_in(&directory)?;
        Ok(directory)
    }

    /// The entry is not evicted for as long as the result is held.
    pub(super) fn hold(&self, entry: PathBuf) -> Arc<Path> {
        let entry: Arc<Path> = entry.into();
        lock(&self.in_use).push(Arc::downgrade(&entry));
        entry
    }

    /// Of the entries that are not in use, keeps those that were used last, up to `limit_bytes` in all.
    pub fn trim(&self, limit_bytes: u64) {
        let mut unused: Vec<PathBuf> = entries(&self.root).iter().flat_map(|kind| entries(kind)).collect();
        lock(&self.in_use).retain(|entry| entry.strong_count() > 0);
        let held: HashSet<Arc<Path>> = lock(&self.in_use).iter().filter_map(Weak::upgrade).collect();
        unused.retain(|entry| !held.contains(entry.as_path()));
        let unpacked = self.root.join(UNPACKED);
        unused.extract_if(.., |entry| entry.starts_with(&unpacked)).for_each(|entry| remove_tree(&entry));
        evict(unused, limit_bytes);
    }

    pub(super) fn trim_if_due(&self) {
        let mut last = lock(&self.last_trim);
        if last.is_none_or(|last| last.elapsed() > TRIM_INTERVAL) {
            *last = Some(Instant::now());
            drop(last);
            self.trim(self.limit_bytes);
        }
    }

    /// `None` if it is missing or damaged, and so must be made again.
    pub fn load<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        decode(&self.classes.get(key)?)
    }

    /// What cannot be written is only compiled again.
    pub fn save(&self, key: Digest, value: &impl Serialize) -> Sealed {
        let sealed = Sealed::new(key, &postcard::to_stdvec(value).expect("classes can be encoded"));
        if let Err(error) = self.classes.put(&sealed) {
            tracing::warn!(%error, "cannot cache compiled classes");
        }
        sealed
    }

    /// The hash of a file or directory. It is read again only when its stamp changes.
    pub fn content_of(&self, path: &Path, matters: fn(&Path) -> bool) -> Digest {
        let stamp = stamp::of_files([path], matters);
        let file = self.root.join("contents").join(key(&stamp));
        if let Some(content) = read(&file) {
            touch(&file);
            return content;
        }
        let content = stamp::content_of(path, matters);
        if stamp == stamp::of_files([path], matters) {
            // If this fails, it is read again next time.
            let _ = write(&file, &content);
        }
        content
    }

    /// All jobs of a campaign see one version of its sources.
    pub(super) fn sources(&self, campaign: CampaignId) -> Arc<Sources> {
        let mut campaigns = lock(&self.campaigns);
        let known = campaigns.iter().position(|(id, _)| *id == campaign).and_then(|at| campaigns.remove(at));
        let (_, sources) = known.unwrap_or((campaign, Arc::default()));
        campaigns.push_front((campaign, sources.clone()));
        let mut idle = 0;
        campaigns.retain(|(_, sources)| {
            idle += usize::from(Arc::strong_count(sources) == 1);
            idle <= IDLE_CAMPAIGNS || Arc::strong_count(sources) > 1
        });
        sources
    }

    /// The classes with this key as a directory. `classes` is asked only if no job has them as one yet.
    pub(super) fn unpack(
        &self,
        key: Digest,
        classes: impl FnOnce() -> Option<ClassFiles>,
    ) -> Option<Arc<Snapshot>> {
        let _claim = self.claims.claim(vec![key]);
        if let Some(snapshot) = lock(&self.unpacked).get(&key).and_then(Weak::upgrade) {
            return Some(snapshot);
        }
        let classes = classes()?;
        let name = format!("classes-{}", uuid::Uuid::new_v4().simple());
        let snapshot = Snapshot::write(&classes, self.hold(self.root.join(UNPACKED).join(name)));
        let snapshot =
            Arc::new(snapshot.inspect_err(|error| tracing::warn!(%error, "cannot unpack classes")).ok()?);
        let mut unpacked = lock(&self.unpacked);
        unpacked.retain(|_, snapshot| snapshot.strong_count() > 0);
        unpacked.insert(key, Arc::downgrade(&snapshot));
        Some(snapshot)
    }

    pub(super) fn discard(&self, snapshot: &Snapshot) {
        lock(&self.unpacked).retain(|_, known| !std::ptr::eq(known.as_ptr(), snapshot));
        remove_tree(&snapshot.directory);
    }
}

pub(super) fn decode<T: DeserializeOwned>(sealed: &Sealed) -> Option<T> {
    postcard::from_bytes(&sealed.content()?).ok()
}

/// The keys whose classes some thread is making.
#[derive(Default)]
pub struct Claims {
    keys: Mutex<HashSet<Digest>>,
    released: Condvar,
}

pub struct Claim<'a>(&'a Claims, Vec<Digest>);

impl Claims {
    /// Waits until no other thread has any of the keys.
    pub fn claim(&self, keys: Vec<Digest>) -> Claim<'_> {
        let taken =
            self.released.wait_while(lock(&self.keys), |taken| keys.iter().any(|key| taken.contains(key)));
        taken.expect("no holder of the lock panics").extend(&keys);
        Claim(self, keys)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&self.0.keys).retain(|key| !self.1.contains(key));
        self.0.released.notify_all();
    }
}
