//! Where the test's thread was when time ran out.

use jtfarm_model::FailureKind;

use crate::FailedRun;
use crate::cause::Cause;
use crate::java::{Frame, Origin};
use crate::text::{contains_any, find, starts_with_any};
use crate::thread_dump::TEST_THREADS;

pub fn cause(run: &FailedRun) -> Cause {
    let action = if run.action.is_empty() { "action" } else { run.action };
    let cause = Cause::local(FailureKind::Timeout, action).shown_by(run.status);
    let Some(stack) =
        [run.messages, run.dumped_threads, run.stdout, run.stderr].into_iter().find_map(test_thread)
    else {
        return cause.titled(format!("Timeout of {action}, with no stack of the test's thread"));
    };
    let frames: Vec<_> = stack.iter().filter_map(|line| Frame::parse(line)).collect();
    let mut own: Vec<_> =
        frames.iter().filter(|frame| frame.origin() == Origin::Test).map(Frame::name).collect();
    own.dedup();
    let first_own = frames.iter().position(|frame| frame.origin() == Origin::Test);
    let cause = cause.shown_by_lines(stack.iter().copied());
    let short = |index: usize| frames[index].short_name();
    match first_own {
        Some(index) if is_waiting(&stack, &frames) => {
            // The call that the test made has the same name in every JDK; what lies under it has not.
            let call = (0..index).rev().find(|&above| frames[above].origin() != Origin::Plumbing);
            let at = call.map(|call| format!(" at {}", short(call))).unwrap_or_default();
            let title = format!("Timeout of {action}, waiting in {}{at}", short(index));
            cause.titled(title).and([at]).and(own.into_iter().take(3))
        }
        Some(_) => {
            // A running thread is caught somewhere else each time. Only its outer frames hold still.
            let outer = own.split_off(own.len().saturating_sub(2));
            let shown = frames.iter().find(|frame| frame.name() == outer[0]).map(Frame::short_name);
            let title = format!("Timeout of {action}, still running in {}", shown.unwrap_or_default());
            cause.titled(title).and(["running"]).and(outer)
        }
        None => cause.titled(format!("Timeout of {action}, outside the test's code")).and(["outside"]),
    }
}

/// The lines of the test's thread in the first dump that has it.
fn test_thread(dumps: &str) -> Option<Vec<&str>> {
    TEST_THREADS.iter().find_map(|name| {
        let name = format!("\"{name}\" ");
        let at = if dumps.starts_with(&name) { 0 } else { find(dumps, &format!("\n{name}"))? + 1 };
        let mut lines = dumps[at..].lines();
        let header = lines.next()?;
        let body = lines.take_while(|line| line.starts_with([' ', '\t'])).take(4096);
        Some([header].into_iter().chain(body).collect())
    })
}

fn is_waiting(stack: &[&str], frames: &[Frame]) -> bool {
    // A thread that is blocked in a system call counts as runnable.
    let in_system_call = |top: &Frame| {
        top.native
            && starts_with_any(
                top.class,
                &["sun.nio.", "java.net.", "java.io.FileInput", "java.lang.Process"],
            )
    };
    stack.iter().take(2).any(|line| contains_any(line, &["WAITING", "BLOCKED"]))
        || frames.first().is_some_and(in_system_call)
}
