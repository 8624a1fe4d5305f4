//! Checks that this machine can run tests, or that a farm's files are whole, and says what to mend.

use std::net::ToSocketAddrs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use itertools::Itertools;
use jtfarm_jtreg::install::{Jdk, default_jdk, find_jtreg, harness_java};
use jtfarm_model::{Role, Token};
use jtfarm_report::table::Table;
use jtfarm_worker::machine;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;

use crate::arguments::{Common, DoctorArguments};
use crate::farm::Farm;
use crate::{Exit, FarmFailed, view};

const LEAST_DISK: u64 = 2 << 30;
const LEAST_MEMORY: u64 = 1 << 30;
const LEAST_FILES: u64 = 4096;
const LEAST_PROCESSES: u64 = 2048;

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// What was found, or what to mend.
    detail: String,
}

/// The first line that a program prints, if it succeeds.
fn first_line(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("{program} does not start"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line = text.lines().find(|line| !line.starts_with("Picked up ")).unwrap_or_default().to_owned();
    ensure!(output.status.success(), "{program} fails: {line}");
    Ok(line)
}

fn jdk(home: Option<&Path>) -> Result<String> {
    let jdk = Jdk::open(&home.map_or_else(default_jdk, |home| Ok(home.to_owned()))?)?;
    ensure!(
        machine::can_start(jdk.platform),
        "it is for {}; install that platform's C library, or an emulator",
        jdk.platform
    );
    ensure!(jdk.has_compiler(), "{} has no bin/javac; install a whole JDK", jdk.home.display());
    Ok(format!(
        "{}, {}",
        jdk.home.display(),
        first_line(Command::new(jdk.home.join("bin/java")).arg("-version"))?
    ))
}

fn jtreg(jdk: Option<&Path>) -> Result<String> {
    let (library, variable) = (find_jtreg(None)?, |name| std::env::var(name).ok());
    let java = harness_java(
        variable("JTREG_JAVA").as_deref(),
        variable("JAVA_HOME").as_deref(),
        &Vec::from_iter(jdk.and_then(Path::to_str)),
    );
    let version = first_line(Command::new(java).arg("-jar").arg(library.join("jtreg.jar")).arg("-version"))?;
    Ok(format!("{}, {version}", library.display()))
}

/// Tests write here, and some run what they have written.
fn directory(path: &Path) -> Result<String> {
    let existing = path.ancestors().find(|it| it.exists()).unwrap_or(path);
    tempfile::tempfile_in(existing)
        .with_context(|| format!("{} cannot be written to", existing.display()))?;
    let flags = rustix::fs::statvfs(existing)?.f_flag;
    ensure!(
        !flags.contains(rustix::fs::StatVfsMountFlags::NOEXEC),
        "{} is mounted noexec; mount it without that option",
        existing.display()
    );
    let free = machine::free_bytes(existing);
    ensure!(
        free >= LEAST_DISK,
        "{} has only {} free; make room for {}",
        path.display(),
        ByteSize(free),
        ByteSize(LEAST_DISK)
    );
    Ok(format!("{}, {} free", path.display(), ByteSize(free)))
}

/// A JVM raises its own limit on files to the hard one, but not that on processes.
fn limits() -> Result<String> {
    let (files, processes) = (getrlimit(Resource::Nofile).maximum, getrlimit(Resource::Nproc).current);
    ensure!(
        files.is_none_or(|it| it >= LEAST_FILES),
        "too few open files are allowed; raise `ulimit -Hn` to {LEAST_FILES}"
    );
    ensure!(
        processes.is_none_or(|it| it >= LEAST_PROCESSES),
        "too few threads are allowed; raise `ulimit -u` to {LEAST_PROCESSES}"
    );
    ensure!(
        getrlimit(Resource::As).current.is_none(),
        "JVMs reserve far more address space than they use; set `ulimit -v unlimited`"
    );
    Ok("enough files, threads and address space".to_owned())
}

fn capacity() -> Result<String> {
    let it = machine::describe();
    ensure!(
        it.memory_bytes >= LEAST_MEMORY,
        "only {} of memory may be used; allow 2 GiB for each slot",
        ByteSize(it.memory_bytes)
    );
    Ok(format!("{}; {} slots for {}", it.summary(), it.slots, it.platforms.iter().join(", ")))
}

fn own_name() -> Result<String> {
    let name = machine::host_name();
    if (name.as_str(), 0).to_socket_addrs().is_err() {
        bail!("`{name}` does not resolve, which fails many tests; add it to /etc/hosts");
    }
    Ok(name)
}

async fn coordinator(common: &Common, is_worker: bool) -> Result<String> {
    let farm = Farm::remote(common, if is_worker { Role::Worker } else { Role::Operator })?;
    let token = farm
        .connection
        .farm()
        .identify(())
        .await
        .map_err(|it| anyhow::anyhow!(jtfarm_proto::describe(&it)))?;
    let Token { name, role, .. } = jtfarm_proto::from_wire(token.into_inner())?;
    if is_worker && role != Role::Worker {
        bail!("this machine has only the login of {name} ({role}); pipe worker.join into `jtfarm login`");
    }
    Ok(format!("it answers, and knows this machine as {name} ({role})"))
}

async fn damage_of_running_farm(common: &Common) -> Result<Vec<String>> {
    let farm = match Farm::open(common).await {
        // A local farm whose results are damaged does not start, and says why.
        Err(refusal) if refusal.is::<FarmFailed>() => return Ok(vec![refusal.to_string()]),
        farm => farm?,
    };
    let (mut stream, mut found) = (farm.connection.farm().verify(()).await?.into_inner(), Vec::new());
    while let Some(damage) = stream.message().await? {
        found.push(damage.description);
    }
    Ok(found)
}

async fn check_farm(
    directory: Option<&Path>,
    common: &Common,
) -> Result<Vec<(&'static str, Result<String>)>> {
    let damage = match directory {
        Some(directory) => jtfarm_coordinator::verify(directory)?,
        None => damage_of_running_farm(common).await?,
    };
    Ok(match damage.is_empty() {
        true => vec![("farm", Ok("its results, backups, artifacts and bundles are whole".to_owned()))],
        false => damage.into_iter().map(|damage| ("farm", Err(anyhow::anyhow!(damage)))).collect(),
    })
}

/// A worker needs neither a JDK nor jtreg, since campaigns bring theirs.
async fn check_machine(arguments: &DoctorArguments, common: &Common) -> Vec<(&'static str, Result<String>)> {
    let (home, is_worker) = (arguments.jdk.as_deref(), arguments.worker);
    let mut found = vec![
        ("machine", capacity()),
        ("limits", limits()),
        ("host name", own_name()),
        ("data directory", common.data_dir().and_then(|path| directory(&path))),
        ("temporary directory", directory(Path::new("/tmp"))),
    ];
    if !is_worker {
        found.extend([("JDK", jdk(home)), ("jtreg", jtreg(home))]);
    }
    if is_worker || common.remote().is_some() {
        found.push(("coordinator", coordinator(common, is_worker).await));
    }
    found
}

pub async fn execute(arguments: &DoctorArguments, common: &Common) -> Result<Exit> {
    let found = match &arguments.farm {
        Some(directory) => check_farm(directory.as_deref(), common).await?,
        None => check_machine(arguments, common).await,
    };
    let check = |(name, result): (_, Result<String>)| Check {
        name,
        ok: result.is_ok(),
        detail: result.unwrap_or_else(|error| format!("{error:#}")),
    };
    let checks = found.into_iter().map(check).collect_vec();
    let mut table = Table::new(["state", "check", "detail"]);
    checks.iter().for_each(|it| {
        table.row([if it.ok { "ok" } else { "FIX" }.to_owned(), it.name.to_owned(), it.detail.clone()])
    });
    if common.json {
        view::print_json(&checks)?
    } else {
        view::print(&table.render(""))?
    }
    Ok(if checks.iter().all(|check| check.ok) { Exit::Success } else { Exit::Failures })
}
