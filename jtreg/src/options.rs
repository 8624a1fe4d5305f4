//! jtreg's options, and what each means in a campaign.

use jtfarm_model::ExecutionMode;

use crate::command_line::OutputOption;

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    None,
    /// `-name` or `-name:value`.
    Optional,
    /// `-name:value`, or `--name=value`, or the value as the next word.
    Required,
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Output(OutputOption),
    Concurrency,
    Status,
    Unsupported(&'static str),
    Passed,
    /// Passed on with its paths made absolute.
    PassedPaths,
    Jdk,
    Base,
    Mode(ExecutionMode),
    TimeoutFactor,
    Ignore,
    /// The option itself is a JVM flag.
    Flag,
    /// So is this one, and its value is the next flag.
    FlagWithValue,
    VmOptions {
        split: bool,
    },
    JavaOptions {
        split: bool,
    },
}

/// The first name of each is the one passed on to jtreg.
pub const OPTIONS: &[(&[&str], Value, Meaning)] = {
    use Meaning::*;
    use Value::{None, Optional, Required};
    &[
        (&["-verbose", "-v"], Optional, Output(OutputOption::Verbose(Option::None))),
        (&["-v1"], None, Output(OutputOption::Verbose(Some("summary")))),
        (&["-va"], None, Output(OutputOption::Verbose(Some("all")))),
        (&["-vp"], None, Output(OutputOption::Verbose(Some("pass")))),
        (&["-vf"], None, Output(OutputOption::Verbose(Some("fail")))),
        (&["-ve"], None, Output(OutputOption::Verbose(Some("error")))),
        (&["-vt"], None, Output(OutputOption::Verbose(Some("time")))),
        (&["-retain"], Optional, Output(OutputOption::Retain)),
        (&["-xml"], Optional, Output(OutputOption::Xml)),
        (&["-noreport", "-nr"], None, Output(OutputOption::NoReport)),
        (&["-report"], Required, Output(OutputOption::Report)),
        (&["-workDir", "-w"], Required, Output(OutputOption::WorkDirectory)),
        (&["-reportDir", "-r"], Required, Output(OutputOption::ReportDirectory)),
        (&["-concurrency", "-conc"], Required, Concurrency),
        (&["-status"], Required, Status),
        (&["-listtests", "-l", "-showGroups", "-check", "-c"], None, Unsupported("use --dry-run")),
        (&["-reportOnly", "-ro"], Optional, Unsupported("use `jtfarm report`")),
        (
            &["-show"],
            Optional,
            Unsupported("use `jtfarm artifacts` for a run's output, or `jtfarm repro RUN --print`"),
        ),
        (&["-gui", "-g", "-startHttpd"], Optional, Unsupported("use `jtfarm dashboard`")),
        (
            &["-help", "--help", "-h", "-usage", "-version", "-tagspec", "-t", "-relnote", "-n"],
            Optional,
            Unsupported("ask jtreg itself, or use `jtfarm run --help`"),
        ),
        (&["-wsl", "-cygwin"], None, Unsupported("it is for Windows, so leave it out")),
        (&["-jdk", "-testjdk"], Required, Jdk),
        (&["-dir"], Required, Base),
        (&["-othervm", "-ovm"], None, Mode(ExecutionMode::OtherVm)),
        (&["-agentvm", "-avm", "-samevm", "-svm", "-s"], None, Mode(ExecutionMode::AgentVm)),
        (&["-timeoutFactor", "-timeout"], Required, TimeoutFactor),
        (&["-ignore"], Required, Ignore),
        (&["-noignore"], None, Ignore),
        (&["-exclude", "-Xexclude"], Required, PassedPaths),
        (&["-match"], Required, PassedPaths),
        (&["-nativepath"], Required, PassedPaths),
        (&["-compilejdk"], Required, PassedPaths),
        (&["-cpa", "-classpathappend"], Required, PassedPaths),
        (&["-timeoutHandlerDir", "-thd"], Required, PassedPaths),
        (&["-observerDir", "-od", "-observerPath", "-op"], Required, PassedPaths),
        (&["-testThreadFactoryPath", "-ttfp"], Required, PassedPaths),
        (&["-lock"], Required, Passed),
        (&["-timeoutHandler", "-th"], Required, Passed),
        (&["-timeoutHandlerTimeout", "-thtimeout"], Required, Passed),
        (&["-observer", "-o"], Required, Passed),
        (&["-testThreadFactory", "-ttf"], Required, Passed),
        (&["-timelimit", "-tl"], Required, Passed),
        (&["-k", "-keywords"], Required, Passed),
        (&["-bug"], Required, Passed),
        (&["-e"], Required, Passed),
        (&["-javacoption"], Required, Passed),
        (&["-javacoptions"], Required, Passed),
        (&["-debug"], Required, Passed),
        (&["--max-pool-size"], Required, Passed),
        (&["--pool-idle-timeout"], Required, Passed),
        (&["--agent-attempts"], Required, Passed),
        (&["-allowSetSecurityManager"], Optional, Passed),
        (&["-automatic", "-a", "-automagic"], None, Passed),
        (&["-manual", "-m"], None, Passed),
        (&["-shell"], None, Passed),
        (&["-noshell"], None, Passed),
        (&["-jit"], None, Passed),
        (&["-nojit"], None, Passed),
        (&["--verify-exclude", "-i"], None, Passed),
        (
            &[
                "-server",
                "-client",
                "-hotspot",
                "-classic",
                "-green",
                "-native",
                "-d32",
                "-d64",
                "-esa",
                "-dsa",
                "-enablesystemassertions",
                "-disablesystemassertions",
            ],
            None,
            Flag,
        ),
        (&["-ea", "-da", "-enableassertions", "-disableassertions", "--enable-preview"], Optional, Flag),
        (&["-agentlib", "-agentpath", "-javaagent"], Optional, Flag),
        (&["--add-modules", "--limit-modules", "--patch-module"], Required, FlagWithValue),
        (&["-vmoption"], Required, VmOptions { split: false }),
        (&["-vmoptions"], Required, VmOptions { split: true }),
        (&["-javaoption"], Required, JavaOptions { split: false }),
        (&["-javaoptions"], Required, JavaOptions { split: true }),
    ]
};
