//! What a process's exit code says by itself.

use jtfarm_model::FailureKind;

use crate::cause::Cause;

pub const ABORTED: i64 = 134;

pub fn is_signal(code: i64) -> bool {
    code > 128
}

pub fn cause(code: i64) -> Cause {
    let (meaning, crashed) = match code {
        97 => (" (the test reported failure)", false),
        132 => (" (SIGILL)", true),
        ABORTED => (" (SIGABRT)", true),
        135 => (" (SIGBUS)", true),
        137 => (" (SIGKILL)", false),
        139 => (" (SIGSEGV)", true),
        143 => (" (SIGTERM)", false),
        _ => ("", false),
    };
    let cause = Cause::local(FailureKind::BareExit, code.to_string());
    let is_unexplained_abort = code == ABORTED;
    Cause { crashed, is_unexplained_abort, ..cause.titled(format!("Exit code {code}{meaning}")) }
}
