//! Wakes the paused threads of one run now and then, so that they can look at the clock.
//!
//! Java has no timed wait that a test cannot see: a sleep changes the thread's state, its interrupt status and a
//! virtual thread's permit. So a paused thread opens a named pipe, which blocks until this opens the other end.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, thread};

use rustix::fs::{CWD, Mode, OFlags};

const TICK: Duration = Duration::from_millis(2);
/// The names of the pipes as in `Probe.java`, each with how many ticks it waits. With only the first, some hundred
/// paused threads would keep a processor busy.
const PIPES: [(&str, u32); 2] = [("often", 1), ("seldom", 16)];

/// It ticks until it is dropped.
pub struct Ticker {
    _stop: Sender<()>,
}

impl Ticker {
    /// Makes its pipes in this directory.
    pub fn start(directory: &Path) -> io::Result<Self> {
        let pipes = PIPES.map(|(name, ticks)| (directory.join(name), ticks));
        for (path, _) in &pipes {
            rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
        }
        let (stop, stopped) = mpsc::channel();
        let tick = move || {
            for tick in (0..).take_while(|_| stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)) {
                for (path, _) in pipes.iter().filter(|(_, ticks)| tick % u64::from(*ticks) == 0) {
                    // This fails if no thread is waiting.
                    _ = rustix::fs::open(
                        path,
                        OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
                        Mode::empty(),
                    );
                }
            }
            // No thread may begin to wait after the last tick.
            for (path, _) in &pipes {
                let _last_tick = fs::File::options().read(true).write(true).open(path);
                _ = fs::remove_file(path);
            }
        };
        thread::Builder::new().name("jt-tick".to_owned()).spawn(tick)?;
        Ok(Self { _stop: stop })
    }
}
