//! Making a shared farm, and the two programs that it consists of.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use jtfarm_coordinator::{Coordinator, Identity, Listener, Options, Policy};
use jtfarm_model::Role;
use jtfarm_worker::{WorkerError, machine};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing_subscriber::EnvFilter;

use super::admin::read_join;
use crate::arguments::{Common, CoordinatorArguments, WorkerArguments};
use crate::farm::{Farm, logins};
use crate::signals::{Interrupts, termination};
use crate::{FarmFailed, view};

/// Shorter than three heartbeats, and leases of healthy workers would lapse.
const LEAST_LEASE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

pub fn start_log(default_level: &str, json: bool) {
    let level = std::env::var("JTFARM_LOG").unwrap_or_else(|_| default_level.to_owned());
    // Only our own crates: at a fine level the HTTP library would print headers, and so tokens.
    let log = tracing_subscriber::fmt().with_env_filter(EnvFilter::new(format!(
        "warn,jtfarm={}",
        level.split([',', '=']).next().unwrap_or_default()
    )));
    let log = log.with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal() && !json);
    if json { log.json().init() } else { log.with_target(false).init() }
}

pub fn init(directory: &Path, address: Option<String>) -> Result<()> {
    let address = logins::address(&address.unwrap_or_else(machine::host_name))?;
    jtfarm_coordinator::init(directory, &address)?;
    let directory = directory.display();
    view::print(&format!(
        "Made a farm for {address} in {directory}.\n\n\
         Start it:          jtfarm coordinator {directory}\n\
         On each worker:    jtfarm worker --join worker.join\n\
         For an operator:   jtfarm login < operator.join\n\
         For a viewer:      jtfarm login < viewer.join, and then jtfarm dashboard --coordinator {address}\n\n\
         The .join files in {directory} hold tokens. Move them to where they are needed."
    ))
}

pub async fn coordinator(arguments: &CoordinatorArguments) -> Result<()> {
    ensure!(arguments.lease_timeout >= LEAST_LEASE_TIMEOUT, "--lease-timeout must be at least 15s");
    let identity = Identity::read(&arguments.directory)?;
    start_log("info", arguments.log.log_json);
    // Each worker has a connection, and the usual soft limit is 1,024 files.
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )?;

    let (host, port) =
        identity.address.rsplit_once(':').context("the farm's `address` file must hold HOST:PORT")?;
    let is_loopback = host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let default = if is_loopback {
        identity.address.clone()
    } else {
        format!("{}:{port}", if host.starts_with('[') { "[::]" } else { "0.0.0.0" })
    };
    let address = arguments.listen.clone().unwrap_or(default);
    let options = Options {
        policy: Policy { lease_timeout: arguments.lease_timeout },
        free_space_floor: arguments.min_free_disk.as_u64(),
        keep_unused_bundles: arguments.keep_unused_bundles,
        retention: jtfarm_coordinator::read_retention(&arguments.directory)?,
        webhook: arguments.webhook.clone().filter(|url| !url.is_empty()),
    };
    let serve = async {
        let served = match Coordinator::open(&arguments.directory, Some(identity), options) {
            Err(error) if !error.is_disk_full() => return Err(error.into()),
            Err(full) => Err(full),
            Ok(coordinator) => {
                let listener = tokio::net::TcpListener::bind(&address)
                    .await
                    .with_context(|| format!("cannot listen on {address}"))?;
                tracing::info!(address = %listener.local_addr()?, "listening");
                coordinator.serve(Listener::Tcp(listener)).await
            }
        };
        match served {
            Err(error) if error.is_disk_full() => start_again_with_room(arguments).await,
            served => served.map_err(|error| anyhow!(FarmFailed(error.to_string()))),
        }
    };
    // All that has been acknowledged is on disk, so there is nothing to wind up.
    tokio::select! {
        served = serve => served,
        signalled = termination() => signalled,
    }
}

/// sled takes no more writes once one has failed, and only a new process is sure to be rid of its threads.
async fn start_again_with_room(arguments: &CoordinatorArguments) -> Result<()> {
    tracing::warn!("the disk is full; the coordinator will start again when there is room");
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        if machine::free_bytes(&arguments.directory) > arguments.min_free_disk.as_u64() {
            return Err(std::process::Command::new(std::env::current_exe()?)
                .args(std::env::args_os().skip(1))
                .exec()
                .into());
        }
    }
}

pub async fn worker(arguments: WorkerArguments, common: &Common) -> Result<()> {
    let data_dir = common.data_dir()?;
    let farm = match &arguments.join {
        Some(file) => {
            let join = read_join(file, common)?;
            ensure!(
                join.role == Role::Worker,
                "that join string has the {} role; a worker needs `jtfarm token create NAME --role worker`",
                join.role
            );
            logins::remember(&data_dir, &join)?;
            crate::farm::connect(&jtfarm_proto::Address::Remote(join))?
        }
        None => Farm::remote(common, Role::Worker)?.connection,
    };
    start_log("info", arguments.log.log_json);
    let mut machine = machine::describe();
    if let Some(platform) = arguments.platform.iter().find(|platform| !machine.platforms.contains(platform)) {
        anyhow::bail!(
            "this machine cannot start a program for {platform}; install that platform's C library, or an emulator"
        );
    }
    machine
        .platforms
        .retain(|platform| arguments.platform.is_empty() || arguments.platform.contains(platform));
    machine.name = arguments.name.unwrap_or(machine.name);
    machine.slots = arguments.slots.unwrap_or(machine.slots);
    machine.labels = arguments.label;
    let span = tracing::info_span!("worker", worker = machine.name);
    span.in_scope(|| {
        tracing::info!(
            slots = machine.slots,
            platforms = itertools::join(&machine.platforms, " "),
            "starting"
        )
    });
    let options = jtfarm_worker::Options {
        directory: data_dir.join("worker"),
        machine,
        cache_bytes: arguments.cache_size.as_u64(),
        free_space_floor: arguments.min_free_disk.as_u64(),
        idle_limit: arguments.exit_when_idle,
    };

    let (drain, mut interrupts) = (CancellationToken::new(), Interrupts::catch()?);
    let stopped_twice = async {
        interrupts.next().await;
        tracing::info!("finishing the runs that have started; a second signal stops them");
        drain.cancel();
        interrupts.next().await;
    };
    tokio::select! {
        worked = jtfarm_worker::work(farm, options, drain.clone()).instrument(span) => worked.map_err(|error| match error {
            WorkerError::Refused(_) | WorkerError::DirectoryInUse(_) => error.into(),
            _ => anyhow!(FarmFailed(error.to_string())),
        }),
        () = stopped_twice => Ok(()),
    }
}
