//! Notices writes to laid-out bundles, so that they need not be searched for changes after every run.

use std::collections::{HashMap, HashSet};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use jtfarm_model::Digest;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::manifest::{Entry, Kind};

#[derive(Default)]
pub struct Watches(Mutex<State>);

#[derive(Default)]
struct State {
    inotify: Option<OwnedFd>,
    /// By the watch on each of their directories.
    bundles: HashMap<i32, Digest>,
    /// Those of which every directory is watched.
    complete: HashSet<Digest>,
    changed: HashSet<Digest>,
}

impl Watches {
    fn current(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().expect("no holder of the lock panics");
        state.read_events();
        state
    }

    /// The directory has just been found to be right.
    pub fn watch(&self, bundle: Digest, top: &Path, entries: &[Entry]) {
        let mut state = self.current();
        state.changed.remove(&bundle);
        match state.add(bundle, top, entries) {
            Ok(()) => drop(state.complete.insert(bundle)),
            Err(error) => {
                state.complete.remove(&bundle);
                tracing::warn!(
                    %error,
                    "cannot watch {}, so a test's writes to it are undone only when the next job starts; \
                     raise fs.inotify.max_user_watches and max_user_instances",
                    top.display()
                );
            }
        }
    }

    pub fn forget(&self, bundle: Digest) {
        let mut state = self.current();
        state.bundles.retain(|_, watched| *watched != bundle);
        state.complete.remove(&bundle);
        state.changed.remove(&bundle);
    }

    pub fn has_changed(&self, bundle: Digest) -> bool {
        self.current().changed.contains(&bundle)
    }

    pub fn is_known_intact(&self, bundle: Digest) -> bool {
        let state = self.current();
        state.complete.contains(&bundle) && !state.changed.contains(&bundle)
    }
}

impl State {
    fn add(&mut self, bundle: Digest, top: &Path, entries: &[Entry]) -> rustix::io::Result<()> {
        let inotify = match &mut self.inotify {
            Some(inotify) => inotify,
            none => none.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        };
        // A write through a memory map shows only when its file is closed.
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let flags =
            writes | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let directories = entries.iter().filter(|entry| entry.kind == Kind::Directory);
        for directory in directories.map(|entry| top.join(&entry.path)).chain([top.to_owned()]) {
            self.bundles.insert(inotify::add_watch(&*inotify, &directory, flags)?, bundle);
        }
        Ok(())
    }

    fn read_events(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.changed.extend(self.bundles.values());
            }
            self.changed.extend(self.bundles.get(&event.wd()));
        }
    }
}
