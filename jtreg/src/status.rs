//! jtreg's status lines, and its rule for the verdict of a Java action.

use std::fmt;

use itertools::Itertools;

/// What starts a line on which `MainWrapper` reports to jtreg.
pub const STATUS_PREFIX: &str = "STATUS:";
const UNEXPECTED_EXIT: &str = "Unexpected exit from test";
const SUCCESSFUL: &str = "Execution successful";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusKind {
    Passed,
    Failed,
    Error,
    NotRun,
}

impl StatusKind {
    /// In the order of jtreg's numbers for them.
    pub(crate) const ALL: [Self; 4] = [Self::Passed, Self::Failed, Self::Error, Self::NotRun];

    fn word(self) -> &'static str {
        match self {
            Self::Passed => "Passed.",
            Self::Failed => "Failed.",
            Self::Error => "Error.",
            Self::NotRun => "Not run.",
        }
    }

    fn exit_code(self) -> i32 {
        match self {
            Self::Passed => 95,
            Self::Failed => 97,
            Self::Error => 98,
            Self::NotRun => 99,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub verdict: StatusKind,
    pub reason: String,
}

/// How the JVM of a `main`, `driver`, `testng` or `junit` action ended by itself.
pub struct JavaExit<'a> {
    /// 128 plus the signal, if one ended it.
    pub code: i32,
    /// The last line of stderr that starts with [`STATUS_PREFIX`].
    pub status_line: Option<&'a str>,
    /// The action has `/fail`.
    pub expect_failure: bool,
    /// jtreg 7.4 and later also check the exit code when there is a status line.
    pub code_must_agree: bool,
}

impl Status {
    pub fn new(verdict: StatusKind, reason: &str) -> Self {
        Self { verdict, reason: reason.split_ascii_whitespace().join(" ") }
    }

    pub fn parse(line: &str) -> Option<Self> {
        let found =
            |verdict: StatusKind| Some(Self::new(verdict, &decode(line.strip_prefix(verdict.word())?)));
        StatusKind::ALL.into_iter().find_map(found)
    }

    pub fn of_java_exit(exit: &JavaExit) -> Self {
        let code = exit.code;
        let reported = exit.status_line.and_then(|line| Self::parse(line.strip_prefix(STATUS_PREFIX)?));
        let status = match reported {
            Some(status) if !exit.code_must_agree || status.verdict.exit_code() == code => status,
            Some(status) => {
                let reason = format!(
                    "unexpected exit code: {code}, doesn't match exit status: \"{status}\" which was reported by the test process"
                );
                return Self::new(StatusKind::Error, &reason);
            }
            None if code == StatusKind::Passed.exit_code() => Self::new(StatusKind::Passed, SUCCESSFUL),
            None if code == StatusKind::Failed.exit_code() => {
                Self::new(StatusKind::Failed, "Execution failed")
            }
            None => return Self::unexpected_exit(code),
        };
        status.into_verdict(exit.expect_failure)
    }

    /// From what an action's JVM has reported to what jtreg says of the action. `expect_failure` is `/fail`.
    pub fn into_verdict(self, expect_failure: bool) -> Self {
        match (self.verdict, expect_failure) {
            (StatusKind::Error, _) => self,
            _ if self.reason.starts_with(UNEXPECTED_EXIT) => self,
            (StatusKind::Passed, false) if self.reason.is_empty() => {
                Self::new(StatusKind::Passed, SUCCESSFUL)
            }
            (StatusKind::Passed, false) => self,
            (StatusKind::Passed, true) if self.reason == SUCCESSFUL => {
                Self::new(StatusKind::Failed, "Execution passed unexpectedly")
            }
            (StatusKind::Passed, true) => {
                Self::new(StatusKind::Failed, &format!("Execution passed unexpectedly: {}", self.reason))
            }
            (_, true) => Self::new(StatusKind::Passed, "Execution failed as expected"),
            (_, false) => Self::new(StatusKind::Failed, &format!("Execution failed: {}", self.reason)),
        }
    }

    /// What the exit code of a javac of its own stands for.
    pub fn of_javac_exit(code: i32) -> Self {
        match code {
            0 => Self::new(StatusKind::Passed, "Compilation successful"),
            1 => Self::new(StatusKind::Failed, "Compilation failed"),
            2 => Self::new(StatusKind::Error, "command line error (exit code 2)"),
            3 => Self::new(StatusKind::Error, "system error (exit code 3)"),
            4 => Self::new(StatusKind::Error, "compiler crashed (exit code 4)"),
            _ => Self::new(StatusKind::Error, &format!("unexpected exit code from javac: {code}")),
        }
    }

    /// As [`Self::into_verdict`], for a `compile` action.
    pub fn into_compile_verdict(self, expect_failure: bool) -> Self {
        let failed = |words: &str| Self::new(StatusKind::Failed, &format!("{words}: {}", self.reason));
        match (self.verdict, expect_failure) {
            (StatusKind::Error, _) | (StatusKind::Passed, false) => self,
            (StatusKind::Passed, true) => failed("Compilation passed unexpectedly"),
            (_, true) => Self::new(StatusKind::Passed, "Compilation failed as expected"),
            (_, false) => failed("Compilation failed"),
        }
    }

    /// The failure of a `compile/ref=NAME` action whose `output` is not the `expected` text.
    pub fn of_reference_mismatch(name: &str, output: &str, expected: &str) -> Option<Self> {
        // Java also takes a carriage return by itself for the end of a line.
        let lines = |text: &str| {
            text.replace("\r\n", "\n").replace('\r', "\n").lines().map(str::to_owned).collect_vec()
        };
        let mut pairs = lines(output).into_iter().zip_longest(lines(expected));
        let line = pairs.position(|pair| pair.both().is_none_or(|(ours, theirs)| ours != theirs))? + 1;
        Some(Self::new(
            StatusKind::Failed,
            &format!("Output does not match reference file: {name}, line {line}"),
        ))
    }

    pub fn unexpected_exit(code: i32) -> Self {
        Self::new(StatusKind::Failed, &format!("{UNEXPECTED_EXIT} [exit code: {code}]"))
    }

    pub fn unexpected_exit_code(&self) -> Option<i32> {
        self.reason
            .strip_prefix(UNEXPECTED_EXIT)?
            .strip_prefix(" [exit code: ")?
            .strip_suffix(']')?
            .parse()
            .ok()
    }

    pub fn timed_out(program: &str, millis: u128) -> Self {
        Self::new(StatusKind::Error, &format!("Program `{program}' timed out (timeout set to {millis}ms)."))
    }

    pub fn agent_timed_out(action: &str, seconds: u64, agent: u32) -> Self {
        let reason =
            format!("\"{action}\" action timed out with a timeout of {seconds} seconds on agent {agent}");
        Self::new(StatusKind::Error, &reason)
    }

    /// The agent's connection ended, or fell silent, in the middle of an action.
    pub fn agent_lost(cause: &str) -> Self {
        Self::new(StatusKind::Error, &format!("Agent communication error: {cause}"))
    }

    /// Signatures are made of these words, so they are jtreg's, which finds out by waiting for the connection.
    pub fn agent_not_started() -> Self {
        Self::new(
            StatusKind::Error,
            "Cannot get VM for test: java.net.SocketTimeoutException: Accept timed out",
        )
    }

    /// Each version and mode of jtreg words it differently. A status that merely quotes a test's
    /// own words is no timeout.
    pub fn is_timeout(&self) -> bool {
        let own_words = self.reason.split("doesn't match exit status").next().unwrap_or_default();
        self.verdict == StatusKind::Error && !self.is_ignored() && own_words.contains(" timed out ")
    }

    pub fn is_skip(&self) -> bool {
        self.verdict == StatusKind::Passed && self.reason.starts_with("Skipped: ")
    }

    /// The test has an `@ignore` tag.
    pub fn is_ignored(&self) -> bool {
        self.verdict == StatusKind::Error && self.reason.starts_with("Test ignored")
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.verdict.word(), self.reason)
    }
}

/// A reason with characters outside ASCII travels as UTF-16 units in hex.
fn decode(reason: &str) -> String {
    let decoded = || {
        let (plain, units) = reason.strip_suffix("</EncodeD>")?.split_once("<EncodeD>")?;
        let units: Vec<u16> =
            units.split_whitespace().map(|unit| u16::from_str_radix(unit, 16)).try_collect().ok()?;
        Some(format!("{plain}{}", String::from_utf16_lossy(&units)))
    };
    decoded().unwrap_or_else(|| reason.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(code: i32, status_line: Option<&str>, expect_failure: bool) -> String {
        Status::of_java_exit(&JavaExit { code, status_line, expect_failure, code_must_agree: true })
            .to_string()
    }

    #[test]
    fn the_status_line_decides_and_the_exit_code_must_agree() {
        assert_eq!(check(95, Some("STATUS:Passed."), false), "Passed. Execution successful");
        assert_eq!(check(97, Some("STATUS:Failed.boom"), false), "Failed. Execution failed: boom");
        assert!(check(0, Some("STATUS:Passed."), false).starts_with("Error. unexpected exit code: 0"));
        let old = JavaExit {
            code: 0,
            status_line: Some("STATUS:Passed."),
            expect_failure: false,
            code_must_agree: false,
        };
        assert_eq!(Status::of_java_exit(&old).verdict, StatusKind::Passed);
    }

    #[test]
    fn without_a_status_line_only_95_passes() {
        assert_eq!(check(95, None, false), "Passed. Execution successful");
        assert_eq!(check(95, Some("STATUS:nonsense"), false), "Passed. Execution successful");
        assert_eq!(check(0, None, false), "Failed. Unexpected exit from test [exit code: 0]");
    }

    #[test]
    fn fail_swaps_verdicts_but_not_unexpected_exits() {
        assert_eq!(check(97, Some("STATUS:Failed.boom"), true), "Passed. Execution failed as expected");
        assert_eq!(check(95, Some("STATUS:Passed."), true), "Failed. Execution passed unexpectedly:");
        assert_eq!(check(1, None, true), "Failed. Unexpected exit from test [exit code: 1]");
    }

    #[test]
    fn timeouts_are_known_in_every_wording_and_only_those() {
        let is_timeout = |line| Status::parse(line).unwrap().is_timeout();
        assert!(is_timeout(
            "Error. Program `/j/java' timed out (timeout set to 2000ms, elapsed time was 2364ms)."
        ));
        assert!(is_timeout("Error. '/j/java' timed out after 2000 ms (elapsed time 2364 ms)"));
        assert!(is_timeout(
            "Error. Agent error: java.lang.Exception: Agent 2 timed out with a timeout of 2 seconds"
        ));
        assert!(is_timeout("Error. \"main\" action timed out with a timeout of 2 seconds on agent 1"));
        assert!(!is_timeout("Failed. Execution failed: `main' threw exception: Read timed out again"));
        assert!(!is_timeout("Error. Test ignored: it timed out once"));
    }

    #[test]
    fn a_reference_file_is_compared_by_lines() {
        let line = |output, expected| {
            let status = Status::of_reference_mismatch("T.out", output, expected)?;
            Some(
                status
                    .reason
                    .strip_prefix("Output does not match reference file: T.out, line ")
                    .unwrap()
                    .to_owned(),
            )
        };
        assert_eq!(line("a\nb\n", "a\r\nb"), None);
        assert_eq!(
            [line("a\nb", "a\nc"), line("a\n", "a\n\n"), line("a\nb", "a")],
            [(); 3].map(|()| Some("2".to_owned()))
        );
    }

    #[test]
    fn encoded_reasons_are_decoded() {
        let line = "Passed.<EncodeD>53 6b 69 70 70 65 64 3a 20 e9</EncodeD>";
        assert_eq!(Status::parse(line), Some(Status::new(StatusKind::Passed, "Skipped: é")));
    }
}
