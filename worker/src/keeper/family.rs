//! All processes that descend from the keeper.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use itertools::Itertools;
use procfs::process::Stat;
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::Notify;

use super::processes::{self, Mark, ProcessTable};

/// A process that is stuck in the kernel, or belongs to another user, is not waited for longer.
pub const KILL_PATIENCE: Duration = Duration::from_secs(60);

pub struct Family {
    /// Where orphans cannot be adopted, descendants are known by this.
    mark: Option<Mark>,
    exit_codes: RefCell<HashMap<Pid, i32>>,
    reaped: Notify,
    child_signals: RefCell<Option<unix::Signal>>,
}

impl Family {
    /// From now on an orphan among the descendants becomes this process's child.
    pub fn new(mark: Mark) -> io::Result<Self> {
        let marked = mark.put_on_this_process();
        let mark = match rustix::process::set_child_subreaper(Some(rustix::process::getpid())) {
            // qemu-user does not know the call.
            Err(Errno::INVAL) => marked.map(|()| Some(mark))?,
            adopts => adopts.map(|()| None)?,
        };
        let child_signals = RefCell::new(Some(unix::signal(SignalKind::child())?));
        Ok(Self { mark, exit_codes: RefCell::default(), reaped: Notify::new(), child_signals })
    }

    /// Orphans are reaped at once, as init would, since tests wait for them to disappear.
    pub async fn reap_forever(&self) {
        let Some(mut signals) = self.child_signals.take() else { return };
        while signals.recv().await.is_some() {
            self.reap();
        }
    }

    /// False if there are no children left.
    fn reap(&self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let code =
                        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                    self.exit_codes.borrow_mut().insert(pid, code.unwrap_or(-1));
                    self.reaped.notify_waiters();
                }
                Err(Errno::CHILD) => return false,
                _ => return true,
            }
        }
    }

    /// An orphan that had the same number must not be taken for a new child.
    pub fn forget(&self, pid: Pid) {
        self.exit_codes.borrow_mut().remove(&pid);
    }

    pub fn has_exited(&self, pid: Pid) -> bool {
        self.exit_codes.borrow().contains_key(&pid)
    }

    pub async fn exit_code(&self, pid: Pid) -> i32 {
        loop {
            let reaped = self.reaped.notified();
            if let Some(&code) = self.exit_codes.borrow().get(&pid) {
                return code;
            }
            reaped.await;
        }
    }

    pub async fn kill_all(&self) {
        let deadline = Instant::now() + KILL_PATIENCE;
        while Instant::now() < deadline {
            let has_children = self.reap();
            if !has_children && self.mark.is_none() {
                break;
            }
            let killed = processes::kill_all(|| self.members().iter().map(|it| it.pid).collect());
            if !has_children && killed.is_empty() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.exit_codes.borrow_mut().clear();
    }

    pub fn jvms(&self) -> Vec<Pid> {
        let jvms = self.members().into_iter().filter(|it| it.comm == "java" || it.comm == "javac");
        jvms.filter_map(|it| Pid::from_raw(it.pid)).collect()
    }

    /// The oldest first.
    fn members(&self) -> Vec<Stat> {
        let table = ProcessTable::read();
        let descendants = table.descendants(std::process::id() as i32).into_iter().cloned();
        let all = descendants.chain(self.mark.into_iter().flat_map(Mark::bearers));
        all.unique_by(|it| it.pid).sorted_by_key(|it| it.starttime).collect()
    }
}
