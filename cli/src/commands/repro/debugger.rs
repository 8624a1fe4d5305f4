//! The command that starts one of a test's JVMs: by itself, waiting for a Java debugger, or under gdb.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

use super::launcher::{Launch, write_script};
use crate::arguments::TerminalArguments;
use crate::view;

/// HotSpot takes these signals all the time and on purpose. One that it cannot handle leads to the breakpoint,
/// or to SIGABRT in a JVM without symbols.
const GDB_COMMANDS: [&str; 7] = [
    "handle SIGSEGV SIGBUS SIGFPE SIGILL SIGPIPE SIGUSR2 SIGQUIT nostop noprint pass",
    "set breakpoint pending on",
    "break VMError::report_and_die",
    "set print thread-events off",
    // These three are gdb's, and would otherwise reach the JVM.
    "unset environment TERM",
    "unset environment LINES",
    "unset environment COLUMNS",
];

pub struct Debuggers {
    port: Option<u16>,
    /// The program, and the user's options for it.
    gdb: Option<(PathBuf, Vec<String>)>,
}

impl Debuggers {
    /// Finds what is missing now, and not after the test has been compiled.
    pub fn check(arguments: &TerminalArguments) -> Result<Self> {
        let free_port = |port| {
            let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|it| it.local_addr());
            let why = || format!("cannot listen on port {port}; choose another with --debug=PORT");
            address.map(|address| address.port()).with_context(why)
        };
        Ok(Self {
            port: arguments.debug.map(free_port).transpose()?,
            gdb: arguments.gdb.as_deref().map(find_gdb).transpose()?,
        })
    }

    pub fn any(&self) -> bool {
        self.port.is_some() || self.gdb.is_some()
    }

    pub fn has_gdb(&self) -> bool {
        self.gdb.is_some()
    }

    /// `directory` has a plain path, and takes a script.
    pub fn command(&self, launch: &mut Launch, directory: &Path) -> Result<Command> {
        if let Some(port) = self.port {
            let address = format!("127.0.0.1:{port}");
            launch.add_jvm_flag(&format!(
                "-agentlib:jdwp=transport=dt_socket,server=y,suspend=y,address={address}"
            ));
            view::note(&format!("The JVM waits for a debugger, such as `jdb -attach {address}`."));
        }
        let Some((gdb, options)) = &self.gdb else { return plain_command(launch) };
        // The JVM's output goes to jtreg, which needs it for the verdict, while gdb's goes to the terminal.
        let (wrapper, [out, err]) = (directory.join("to-jtreg"), launch.pipes());
        write_script(&wrapper, &format!("#!/bin/sh\nexec \"$@\" >{} 2>{}\n", out.display(), err.display()))?;
        let mut command = in_place_of(launch, gdb)?;
        command.envs(std::env::var_os("TERM").map(|terminal| ("TERM", terminal)));
        command.args([
            "-q",
            "-return-child-result",
            "-ex",
            &format!("set exec-wrapper {}", wrapper.display()),
        ]);
        command.args(GDB_COMMANDS.into_iter().flat_map(|line| ["-ex", line])).args(options);
        command.arg("--args").arg(&launch.program).args(&launch.arguments);
        view::note("In gdb, `run` starts the JVM, and `quit` lets the test go on.");
        Ok(command)
    }
}

pub fn plain_command(launch: &Launch) -> Result<Command> {
    let [out, err] = launch.pipes().map(|pipe| File::options().write(true).open(pipe));
    let mut command = in_place_of(launch, &launch.program)?;
    command.args(&launch.arguments).stdout(out?).stderr(err?);
    Ok(command)
}

fn in_place_of(launch: &Launch, program: &Path) -> Result<Command> {
    let mut command = Command::new(program);
    command.env_clear().envs(launch.environment.iter().cloned());
    command.current_dir(launch.process.join("cwd").read_link()?).kill_on_drop(true);
    Ok(command)
}

/// It is started with the test's variables, whose `PATH` is not the user's.
fn find_gdb(command: &str) -> Result<(PathBuf, Vec<String>)> {
    let words = shlex::split(command).unwrap_or_default();
    let (name, options) = words.split_first().context("--gdb needs a command whose quotes are closed")?;
    let directories =
        if name.contains('/') { ".".into() } else { std::env::var_os("PATH").unwrap_or_default() };
    let found = std::env::split_paths(&directories).map(|it| it.join(name)).find(|path| path.is_file());
    let found =
        found.with_context(|| format!("there is no `{name}`; install it, or name it with --gdb=PATH"))?;
    Ok((std::path::absolute(found)?, options.to_vec()))
}
