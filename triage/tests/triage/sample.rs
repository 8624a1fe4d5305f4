//! A failed run that a test can edit, and the samples that tests start from.

use jtfarm_model::FailureKind;
use jtfarm_triage::{Diagnosis, FailedRun, diagnose};

pub const ASSERT: &str = include_str!("../fixtures/assert.txt");
pub const EXCEPTION: &str = include_str!("../fixtures/exception.txt");
pub const GTEST: &str = include_str!("../fixtures/gtest.txt");
pub const IR_RULES: &str = include_str!("../fixtures/ir_rules.txt");
pub const IR_TEST_VM: &str = include_str!("../fixtures/ir_test_vm.txt");
pub const JAVACORE: &str = include_str!("../fixtures/javacore.txt");
pub const NATIVE_MEMORY: &str = include_str!("../fixtures/native_memory.txt");
pub const OPENJ9_ASSERT: &str = include_str!("../fixtures/openj9_assert.txt");
pub const OPENJ9_FAULT: &str = include_str!("../fixtures/openj9_fault.txt");
pub const SIGNAL: &str = include_str!("../fixtures/signal.txt");
pub const THREADS: &str = include_str!("../fixtures/threads.txt");

pub const TIMED_OUT: &str = "Error. Program `/build/one/bin/java' timed out (timeout set to 4242ms).";

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub test: String,
    pub action: String,
    pub status: String,
    pub messages: String,
    pub stdout: String,
    pub stderr: String,
    pub agent_stdout: String,
    pub agent_stderr: String,
    pub logs: Vec<String>,
}

pub fn ended(status: &str) -> Sample {
    Sample { test: "Shop.java#id0".into(), action: "main".into(), status: status.into(), ..Sample::default() }
}

pub fn exited(code: i32) -> Sample {
    ended(&format!("Failed. Unexpected exit from test [exit code: {code}]"))
}

pub fn threw(exception: &str) -> Sample {
    ended(&format!("Failed. Execution failed: `main' threw exception: {exception}"))
}

pub fn trace(exception: &str, frames: &[&str]) -> String {
    frames.iter().fold(format!("{exception}\n"), |text, frame| format!("{text}\tat {frame}\n"))
}

pub fn threw_at(exception: &str, frames: &[&str]) -> Sample {
    threw(exception).stderr(&trace(exception, frames))
}

/// A failed `OutputAnalyzer` check of a child that printed `output`.
pub fn checked(complaint: &str, output: &str, exit: i32) -> Sample {
    let frames =
        ["jdk.test.lib.process.OutputAnalyzer.should(OutputAnalyzer.java:1)", "Shop.main(Shop.java:12)"];
    let sample = threw_at(&format!("java.lang.RuntimeException: {complaint}"), &frames);
    let stderr = format!(" stdout: [{output}];\n stderr: []\n exitValue = {exit}\n\n{}", sample.stderr);
    sample.stderr(&stderr)
}

/// What the JVM prints of an hs_err file.
pub fn banner(log: &str) -> String {
    log.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect()
}

impl Sample {
    pub fn stdout(self, text: &str) -> Self {
        Self { stdout: text.into(), ..self }
    }

    pub fn stderr(self, text: &str) -> Self {
        Self { stderr: text.into(), ..self }
    }

    pub fn messages(self, text: &str) -> Self {
        Self { messages: text.into(), ..self }
    }

    pub fn action(self, name: &str) -> Self {
        Self { action: name.into(), ..self }
    }

    pub fn log(mut self, text: &str) -> Self {
        self.logs.push(text.into());
        self
    }

    pub fn in_test(&self, name: &str) -> Self {
        Self { test: name.into(), ..self.clone() }
    }

    pub fn edited(&self, mut edit: impl FnMut(&str) -> String) -> Self {
        let mut copy = self.clone();
        let texts = [&mut copy.status, &mut copy.messages, &mut copy.stdout, &mut copy.stderr];
        let of_agent = [&mut copy.agent_stdout, &mut copy.agent_stderr];
        texts.into_iter().chain(of_agent).chain(&mut copy.logs).for_each(|text| *text = edit(text));
        copy
    }

    #[track_caller]
    pub fn with(&self, from: &str, to: &str) -> Self {
        let mut found = false;
        let copy = self.edited(|text| {
            found |= text.contains(from);
            text.replace(from, to)
        });
        assert!(found, "the sample lacks {from}");
        copy
    }

    pub fn diagnosis(&self) -> Diagnosis {
        let Self { test, action, status, messages, stdout, stderr, agent_stdout, agent_stderr, logs } = self;
        let logs: Vec<_> = logs.iter().map(String::as_str).collect();
        diagnose(&FailedRun {
            test,
            action,
            status,
            messages,
            stdout,
            stderr,
            agent_stdout,
            agent_stderr,
            crash_logs: &logs,
            ..FailedRun::default()
        })
    }

    pub fn id(&self) -> String {
        self.diagnosis().signature.id
    }

    pub fn crashed(&self) -> bool {
        self.diagnosis().crashed
    }

    pub fn groups_across_tests(&self) -> bool {
        self.id() == self.in_test("Other.java").id()
    }

    #[track_caller]
    pub fn is(&self, kind: FailureKind, title: &str) -> &Self {
        let signature = self.diagnosis().signature;
        assert_eq!((signature.kind, signature.title.as_str()), (kind, title));
        self
    }
}
