//! Finds the test descriptions in a source file, as jtreg would, without starting a JVM.

use std::collections::BTreeSet;

/// One `@test` comment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    pub id: Option<String>,
    pub actions: Vec<Action>,
    /// From `@key` and `@bug`, in lower case.
    pub keys: BTreeSet<String>,
    /// In the order in which jtreg searches them, which has the later tags first.
    pub libraries: Vec<String>,
    pub enable_preview: Option<bool>,
    pub requires: Vec<String>,
    pub modules: Vec<String>,
}

/// `main/othervm/timeout=20 Foo x`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Action {
    pub kind: String,
    options: Vec<(String, String)>,
    pub arguments: Vec<String>,
}

impl Action {
    pub fn parse(text: &str) -> Self {
        let mut words = text.split_whitespace();
        let mut parts = words.next().unwrap_or_default().split('/');
        let kind = parts.next().unwrap_or_default().to_owned();
        let option = |part: &str| {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            (name.to_owned(), value.to_owned())
        };
        Self { kind, options: parts.map(option).collect(), arguments: words.map(str::to_owned).collect() }
    }

    /// Whether actions of this kind run a class through jtreg's `MainWrapper`.
    pub fn is_java_kind(kind: &str) -> bool {
        matches!(kind, "main" | "driver" | "testng" | "junit")
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn timeout(&self) -> Option<u32> {
        self.option("timeout")?.parse().ok()
    }
}

impl Description {
    /// Its keys, and the keywords that jtreg derives from its actions.
    pub fn keywords(&self) -> BTreeSet<&str> {
        let mut keywords: BTreeSet<&str> = self.keys.iter().map(String::as_str).collect();
        for action in &self.actions {
            keywords.extend(
                ["shell", "junit", "testng", "driver", "ignore"]
                    .into_iter()
                    .find(|kind| *kind == action.kind),
            );
            keywords.extend(
                ["othervm", "manual", "native"].into_iter().filter(|option| action.option(option).is_some()),
            );
            keywords.extend(action.option("bootclasspath").map(|_| "othervm"));
        }
        keywords
    }

    fn parse(comment: &str) -> Option<Self> {
        let mut tags = tags(comment);
        let ("test", test) = tags.next()? else { return None };
        let is_id = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
        let id = test.strip_prefix("id=").and_then(|rest| rest.split(|it| !is_id(it)).next());
        let id = id.map(|id| id.trim_end_matches('-')).filter(|id| !id.is_empty());
        let mut description = Self { id: id.map(str::to_owned), ..Self::default() };
        for (name, value) in tags {
            let words = value.split_whitespace().map(str::to_owned);
            match name {
                "run" => description.actions.push(Action::parse(value)),
                "key" => description.keys.extend(words.map(|key| key.to_lowercase().replace('-', "_"))),
                "bug" => description.keys.extend(words.map(|bug| format!("bug{}", bug.to_lowercase()))),
                "library" => drop(description.libraries.splice(..0, words)),
                "enablePreview" => description.enable_preview = Some(!value.eq_ignore_ascii_case("false")),
                "modules" => description.modules.extend(words),
                "requires" => description.requires.push(words.collect::<Vec<_>>().join(" ")),
                _ if ["compile", "clean", "build", "ignore"]
                    .iter()
                    .any(|action| name.starts_with(action)) =>
                {
                    description.actions.push(Action::parse(&format!("{name} {value}")));
                }
                _ => {}
            }
        }
        Some(description)
    }
}

/// Whether jtreg looks for tests in a file of this name. Everything from the first dot is its extension.
pub fn may_hold_tests(file_name: &str) -> bool {
    file_name
        .split_once('.')
        .is_some_and(|(_, extension)| matches!(extension, "java" | "jasm" | "jcod" | "sh" | "html"))
}

/// The tests of an ordinary file, with the ids and default actions that jtreg gives them.
pub fn descriptions(file_name: &str, text: &str) -> Vec<Description> {
    if !text.contains("@test") {
        return Vec::new();
    }
    let (comments, default_action) = match file_name.rsplit_once('.') {
        Some((_, "sh")) => (shell_comments(text), "shell"),
        Some((_, "html")) => (html_comments(text), "applet"),
        _ => (java_comments(text, false), "main"),
    };
    let mut found = Vec::new();
    for (index, comment) in comments.iter().enumerate() {
        let Some(mut description) = Description::parse(comment) else { continue };
        // A first test has no id, even one that it asks for, unless the very next comment is a test too.
        let has_id =
            !found.is_empty() || comments.get(index + 1).is_some_and(|next| next.trim().starts_with("@test"));
        description.id =
            has_id.then(|| description.id.take().unwrap_or_else(|| format!("id{}", found.len())));
        if description.actions.is_empty() {
            description.actions.push(Action::parse(default_action));
        }
        found.push(description);
    }
    found
}

/// Under `TestNG.dirs` or `JUnit.dirs` every class is one test, with or without a comment.
pub fn class_description(file_name: &str, text: &str, framework: &str) -> Option<Description> {
    if !file_name.ends_with(".java") || matches!(file_name, "module-info.java" | "package-info.java") {
        return None;
    }
    let written = java_comments(text, true).iter().find_map(|comment| Description::parse(comment));
    Some(Description { id: None, actions: vec![Action::parse(framework)], ..written.unwrap_or_default() })
}

/// A tag starts at an `@` that has white space before it and none after it.
fn tags(comment: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_start = |&at: &usize| {
        comment[..at].chars().next_back().is_none_or(char::is_whitespace)
            && comment[at + 1..].starts_with(|next: char| !next.is_whitespace())
    };
    let mut starts = comment.match_indices('@').map(|(at, _)| at).filter(is_start).peekable();
    std::iter::from_fn(move || {
        let tag = &comment[starts.next()? + 1..starts.peek().copied().unwrap_or(comment.len())];
        let (name, value) = tag.split_once(char::is_whitespace).unwrap_or((tag, ""));
        Some((name, value.trim()))
    })
}

/// Block comments, without the stars and blanks that start their lines.
fn java_comments(text: &str, only_leading: bool) -> Vec<String> {
    let bytes = text.as_bytes();
    let mut comments = Vec::new();
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match (byte, bytes.get(at)) {
            (b'/', Some(b'*')) => {
                let Some((body, _)) = text[at + 1..].split_once("*/") else { break };
                let lines = body.split(['\n', '\r']).map(|line| line.trim_start_matches([' ', '\t', '*']));
                comments.push(lines.collect::<Vec<_>>().join("\n"));
                at += body.len() + 3;
            }
            (b'/', Some(b'/')) => at += text[at..].find(['\n', '\r']).unwrap_or(text.len()),
            (b'/', _) => at += 1,
            (b'"' | b'\'', _) => {
                while let Some(&inner) = bytes.get(at) {
                    at += if inner == b'\\' { 2 } else { 1 };
                    if inner == byte {
                        break;
                    }
                }
            }
            _ if only_leading && !byte.is_ascii_whitespace() => break,
            _ => {}
        }
    }
    comments
}

fn shell_comments(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    let blocks = lines.chunk_by(|a, b| is_comment(a) == is_comment(b)).filter(|block| is_comment(block[0]));
    let body = |line: &&str| format!("{}\n", line.trim_start_matches(['#', ' ', '\t', '\x0c']));
    blocks.map(|block| block.iter().map(body).collect()).collect()
}

fn html_comments(mut text: &str) -> Vec<String> {
    let mut comments = Vec::new();
    while let Some((comment, after)) = text.split_once("<!--").and_then(|(_, rest)| rest.split_once("-->")) {
        comments.push(comment.trim().to_owned());
        // jtreg passes over what follows a comment on its line.
        text = after.split_once('\n').map_or("", |(_, next)| next);
    }
    comments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(file_name: &str, text: &str) -> Vec<Option<String>> {
        descriptions(file_name, text).into_iter().map(|description| description.id).collect()
    }

    #[test]
    fn only_files_with_several_tests_have_ids() {
        assert_eq!(ids("A.java", "/* licence */ /* @test id=lone */"), [None]);
        let several = ids("A.java", "/*\r\n * @test\r\n */ /** @test id=z-gc more */ /* @test */");
        assert_eq!(several, ["id0", "z-gc", "id2"].map(|id| Some(id.to_owned())));
    }

    #[test]
    fn strings_line_comments_and_later_tags_are_no_tests() {
        assert_eq!(
            ids("A.java", "String s = \"\\\"/* @test */\"; // /* @test */\n/* @bug 1 @test */ /* a@test */"),
            []
        );
    }

    #[test]
    fn tags_give_actions_and_keywords() {
        let text = "#!/bin/sh\n\n# @test\n# @key flag-sensitive\n# @bug 8000001\n# @compile/fail A.java\n\
                    # @run shell/timeout=5/manual a.sh\n#    x\necho";
        let [description] = descriptions("a.sh", text).try_into().unwrap();
        assert_eq!(
            Vec::from_iter(description.keywords()),
            ["bug8000001", "flag_sensitive", "manual", "shell"]
        );
        assert_eq!(description.actions[0].option("fail"), Some(""));
        assert_eq!((description.actions[1].timeout(), description.actions[1].arguments.len()), (Some(5), 2));
    }
}
