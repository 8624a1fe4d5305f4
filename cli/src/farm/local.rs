//! The local farm: one background process with a coordinator and a worker, started on demand.

use std::fs::{self, DirBuilder, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jtfarm_coordinator::{Coordinator, Listener, Options};
use jtfarm_model::{MAX_SLOTS, Machine};
use jtfarm_proto::Address;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::FarmFailed;

const IDLE_EXIT: Duration = Duration::from_secs(3);
const START_LIMIT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(4);
const MAX_LOG_BYTES: u64 = 1 << 20;
const FREE_SPACE_FLOOR: u64 = 512 << 20;
const API_SOCKET: &str = "api";
/// Clients stay connected to this one for as long as they need the farm.
const PRESENCE_SOCKET: &str = "presence";

/// The farm's own directory, which nobody but its owner can enter.
struct Home {
    path: PathBuf,
    handle: File,
}

impl Home {
    fn open(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join("local");
        let open =
            || DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| File::open(&path));
        let handle =
            open().with_context(|| format!("cannot use the data directory {}", data_dir.display()))?;
        let metadata = handle.metadata()?;
        ensure!(
            metadata.uid() == rustix::process::geteuid().as_raw(),
            "{} is another user's; name your own with --data-dir",
            path.display()
        );
        handle.set_permissions(fs::Permissions::from_mode(0o700))?;
        Ok(Self { path, handle })
    }

    /// A socket's path may have only 108 bytes, and this one is short however long the directory's is.
    fn socket(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.handle.as_raw_fd()).into()
    }

    fn bind(&self, name: &str) -> Result<UnixListener> {
        let _ = fs::remove_file(self.socket(name));
        Ok(UnixListener::bind(self.socket(name))?)
    }

    fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    fn has_been_removed(&self) -> bool {
        self.handle.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }
}

pub struct Presence {
    home: Home,
    _stream: UnixStream,
}

impl Presence {
    pub fn address(&self) -> Address {
        Address::Local(self.home.socket(API_SOCKET))
    }
}

/// The farm stays until the result is dropped.
pub async fn attend(data_dir: &Path) -> Result<Presence> {
    let home = Home::open(data_dir)?;
    jtfarm_coordinator::read_retention(data_dir)?;
    let deadline = Instant::now() + START_LIMIT;
    let mut started: Option<Child> = None;
    while Instant::now() < deadline {
        // A farm that is on its way out accepts no more, and its byte never comes.
        if let Ok(mut stream) = UnixStream::connect(home.socket(PRESENCE_SOCKET)).await
            && stream.read_u8().await.is_ok()
        {
            return Ok(Presence { home, _stream: stream });
        }
        match started.as_mut().map(Child::try_wait).transpose()? {
            Some(None) => {}
            Some(Some(status)) if !status.success() => {
                bail!(FarmFailed(format!("the local farm cannot start: {}", last_words(data_dir))))
            }
            _ if home.handle.try_lock().is_ok() => {
                home.handle.unlock()?;
                started = Some(start(data_dir, &home)?);
            }
            _ => {}
        }
        tokio::time::sleep(POLL).await;
    }
    bail!(FarmFailed(format!("the local farm does not answer; its log is {}", home.log().display())))
}

/// The last line of the farm's log.
pub fn last_words(data_dir: &Path) -> String {
    let log = fs::read_to_string(data_dir.join("local/log")).unwrap_or_default();
    log.lines().last().unwrap_or("it left no message").trim_start_matches("error: ").to_owned()
}

fn start(data_dir: &Path, home: &Home) -> Result<Child> {
    if home.log().metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        fs::remove_file(home.log())?;
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("local-farm").arg("--data-dir").arg(data_dir).current_dir("/");
    // It serves later clients too, so it must not pass this one's variables to their tests.
    command
        .env_clear()
        .envs(["PATH", "JTFARM_LOG"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::options().create(true).append(true).open(home.log())?);
    Ok(command.spawn()?)
}

/// The background process itself.
pub async fn serve(data_dir: &Path) -> Result<()> {
    // Ctrl-C and the closing of its first client's terminal are not meant for it.
    let _ = rustix::process::setsid();
    // The lock goes only with the process, so that a successor finds nothing still open.
    let home = std::mem::ManuallyDrop::new(Home::open(data_dir)?);
    if home.handle.try_lock().is_err() {
        return Ok(());
    }
    let options = Options { retention: jtfarm_coordinator::read_retention(data_dir)?, ..Options::default() };
    let coordinator = Coordinator::open(&home.path, None, options)?;
    let listener = Listener::Local(home.bind(API_SOCKET)?);
    let machine =
        Machine { name: "localhost".to_owned(), most_slots: MAX_SLOTS, ..jtfarm_worker::machine::describe() };
    let worker = jtfarm_worker::Options {
        directory: home.path.join("worker"),
        machine,
        cache_bytes: 20 << 30,
        free_space_floor: FREE_SPACE_FLOOR,
        idle_limit: None,
    };
    let connection = super::connect(&Address::Local(home.socket(API_SOCKET)))?;
    tokio::select! {
        served = coordinator.serve(listener) => Ok(served?),
        worked = jtfarm_worker::work(connection, worker, CancellationToken::new()) => Ok(worked?),
        idle = wait_until_idle(&home, &coordinator) => idle,
        signalled = crate::signals::termination() => signalled,
    }
}

async fn wait_until_idle(home: &Home, coordinator: &Coordinator) -> Result<()> {
    while !coordinator.has_worker().await {
        tokio::time::sleep(POLL).await;
    }
    let presence = home.bind(PRESENCE_SOCKET)?;
    let mut clients = JoinSet::new();
    let mut last_needed = Instant::now();
    while last_needed.elapsed() < IDLE_EXIT && !home.has_been_removed() {
        if let Ok(accepted) = tokio::time::timeout(IDLE_EXIT / 10, presence.accept()).await {
            let (mut stream, _) = accepted?;
            clients.spawn(async move { stream.write_u8(0).await.and(stream.read_u8().await) });
            last_needed = Instant::now();
        }
        while clients.try_join_next().is_some() {}
        if !clients.is_empty() || !coordinator.is_idle().await {
            last_needed = Instant::now();
        }
    }
    Ok(())
}
