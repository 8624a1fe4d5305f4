//! Thread dumps that a timeout leaves in files, turned into the text that jstack prints.

use crate::text::{after, before, find};

/// Where the failure handler puts the output of the tools that it runs, jstack among them.
const HANDLER_PAGE: &str = "processes.html";
/// The start of the names that it gives to the dumps of `jcmd Thread.dump_to_file`, which have virtual threads too.
pub const JSON_DUMP_PREFIX: &str = "JavaThread.dump.";
/// What jtreg calls the test's thread in each mode. `main` only waits for it.
pub const TEST_THREADS: [&str; 2] = ["MainThread", "AgentVMThread"];
const MOST_FRAMES: usize = 4096;

/// The failure handler makes several JSON dumps of a JVM, numbered from 0, and the first is enough.
pub fn is_thread_dump(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name == HANDLER_PAGE || name.starts_with(JSON_DUMP_PREFIX) && name.ends_with(".0")
}

/// `None` if the text is not that of such a file. It is empty if the file lacks the test's thread.
pub fn as_jstack(text: &str) -> Option<String> {
    let thread: fn(&str, &str) -> Option<String> = match text {
        _ if text.starts_with("<html>") => in_page,
        _ if text.starts_with('{') => in_json,
        _ => return None,
    };
    Some(TEST_THREADS.iter().find_map(|name| thread(text, name)).unwrap_or_default())
}

/// The handler writes its quotation marks without a semicolon.
fn in_page(page: &str, name: &str) -> Option<String> {
    let at = ["&quot", "&quot;"].iter().find_map(|quote| find(page, &format!("\n{quote}{name}{quote} ")))?;
    let entities = [("&quot;", "\""), ("&quot", "\""), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];
    let thread = before(&page[at..], "\n\n").to_owned();
    Some(entities.iter().fold(thread, |text, (entity, plain)| text.replace(entity, plain)) + "\n")
}

/// It goes by lines, as the JDK writes them, so that a dump that is cut short can still be read.
fn in_json(dump: &str, name: &str) -> Option<String> {
    let thread = after(dump, &format!("\"name\": \"{name}\""))?;
    let (head, stack) = thread.split_once("\"stack\": [")?;
    let strings = stack.lines().skip(1).map_while(|line| line.trim().strip_prefix('"')).take(MOST_FRAMES);
    let frames: Vec<String> = strings.map(|frame| before(frame, "\"").replace("\\/", "/")).collect();
    // Before JDK 25 the dump has no states.
    let is_parked = frames.first().is_some_and(|top| top.contains(".park") || top.contains(".yield"));
    let guess = if is_parked { "WAITING" } else { "RUNNABLE" };
    let state = after(head, "\"state\": \"").map_or(guess, |rest| before(rest, "\""));
    let frames: String = frames.iter().flat_map(|frame| ["\tat ", frame, "\n"]).collect();
    Some(format!("\n\"{name}\" \n   java.lang.Thread.State: {state}\n{frames}"))
}
