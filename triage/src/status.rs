//! What jtreg's status line says, in the wordings of versions 6 to 8.

use crate::text::{after, before, contains_any, head, number_after, starts_with_any};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status<'a> {
    /// Holds the exception as `toString` gave it, on one line.
    Threw(&'a str),
    TimedOut,
    /// In agent mode, a security manager can stop the exit before there is a code.
    Exited(Option<i64>),
    AgentError(&'a str),
    CompilationFailed,
    NeedsNativePath,
    /// Any other error.
    Error(&'a str),
    /// Any other failure; empty when there is no status.
    Failed(&'a str),
}

/// Whole phrases, since "Read timed out" on an agent's socket is no timeout of the action.
const TIMED_OUT: &[&str] =
    &["' timed out", "timed out with a timeout", "(timed out?)", "Timeout signalled", "action timed out"];
const AGENT: &[&str] = &["Agent ", "Cannot get VM for test", "Error while cleaning up threads"];

impl<'a> Status<'a> {
    pub fn parse(line: &'a str) -> Self {
        let line = head(line.trim(), 64 * 1024);
        let error = line.strip_prefix("Error.");
        let reason = error.or(line.strip_prefix("Failed.")).unwrap_or(line).trim_start();
        // An exception's message can say anything, and a timeout can quote a late exception.
        let own_words = before(before(reason, "threw exception: "), "match exit status: ");
        if contains_any(own_words, TIMED_OUT) {
            Self::TimedOut
        } else if let Some(thrown) = after(reason, "threw exception: ") {
            Self::Threw(thrown)
        } else if starts_with_any(reason, AGENT) {
            Self::AgentError(before(reason, "; check console log"))
        } else if reason.contains("-nativepath") {
            Self::NeedsNativePath
        } else if let Some(code) = exit_code(reason) {
            Self::Exited(Some(code))
        } else if reason.starts_with("Compilation failed") {
            Self::CompilationFailed
        } else if reason.contains("Unexpected exit from test") {
            Self::Exited(None)
        } else if error.is_some() {
            Self::Error(reason)
        } else if !reason.is_empty() && reason.split(": ").all(|part| part == "Execution failed") {
            // jtreg's words for exit code 97 without a STATUS line.
            Self::Exited(Some(97))
        } else {
            Self::Failed(reason)
        }
    }
}

fn exit_code(reason: &str) -> Option<i64> {
    number_after(reason, "exit code").or_else(|| number_after(reason, "exit code from javac"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wording_of_a_timeout_is_one() {
        for line in [
            "Error. Program `/jdk/bin/java' timed out (timeout set to 2000ms, elapsed time was 2300ms).",
            "Error. Agent error: java.lang.Exception: Agent 3 timed out with a timeout of 120 seconds",
            "Error. '/jdk/bin/java' timed out after 2000 ms",
            "Error. \"main\" action timed out with a timeout of 2 seconds on agent 2; but completed after \
             timeout - suppressed status: \"Failed. `main' threw exception: java.lang.Error\"",
        ] {
            assert_eq!(Status::parse(line), Status::TimedOut, "{line}");
        }
    }

    #[test]
    fn other_things_time_out_too() {
        assert_eq!(
            Status::parse(
                "Failed. Execution failed: `main' threw exception: a.B: 'x' timed out, exit code 1"
            ),
            Status::Threw("a.B: 'x' timed out, exit code 1")
        );
        assert_eq!(
            Status::parse(
                "Error. Agent communication error: a.B: Read timed out; check console log for more"
            ),
            Status::AgentError("Agent communication error: a.B: Read timed out")
        );
    }

    #[test]
    fn exit_codes_are_read() {
        for (line, code) in [
            ("Failed. Unexpected exit from test [exit code: 134]", Some(134)),
            ("Failed. Execution failed: exit code 2", Some(2)),
            ("Failed. Unexpected exit from test [exit code: -1073741819]", Some(-1073741819)),
            ("Failed. Execution failed: Execution failed", Some(97)),
            ("Failed. Unexpected exit from test", None),
        ] {
            assert_eq!(Status::parse(line), Status::Exited(code));
        }
    }
}
