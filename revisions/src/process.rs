//! Runs a step of a build so that none of its processes outlives it, or us.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) const POLL: Duration = Duration::from_millis(20);

/// Ends the process group `$0` once its input closes, which the kernel sees to even if we are killed. make gets time to
/// delete the file that it is writing, as after Ctrl-C, since it would later take a half-written one for up to date.
const WATCHER: &str = r#"
read -r _
kill -s TERM -- "-$0" || exit
for _ in $(seq 500); do kill -s 0 -- "-$0" || exit; sleep 0.02; done
kill -s KILL -- "-$0"
"#;

/// `None` if it was stopped. `lock` is held until the last of the processes has gone.
pub(crate) fn run(
    mut command: Command,
    log: &File,
    lock: &File,
    stop: &AtomicBool,
) -> io::Result<Option<ExitStatus>> {
    command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut child = command.spawn()?;
    let mut watcher = Command::new("sh");
    watcher.args(["-c", WATCHER, &child.id().to_string()]).process_group(0);
    let mut watcher =
        watcher.stdin(Stdio::piped()).stdout(lock.try_clone()?).stderr(Stdio::null()).spawn()?;
    while child.try_wait()?.is_none() && !stop.load(Ordering::Relaxed) {
        std::thread::sleep(POLL);
    }
    let status = child.try_wait()?;
    drop(watcher.stdin.take());
    child.wait().and(watcher.wait()).map(|_| status)
}
