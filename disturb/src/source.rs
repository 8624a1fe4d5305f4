//! Just enough of Java's grammar to know before which lines a statement can be inserted.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    Plain,
    /// Its code starts where its loop jumps back to, so it is passed more often than a statement before it is.
    LoopHead,
}

/// The lines of a source file. The first is 1.
pub struct Source {
    pub statements: BTreeMap<u32, Statement>,
    /// Those that are neither empty nor only a comment.
    pub lines_with_tokens: BTreeSet<u32>,
}

/// What an open bracket has begun.
#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    Code,
    ClassBody,
    /// The parentheses after `new Name`.
    ConstructorArguments,
    /// Other parentheses, and the values of an array.
    Expression,
}

impl Source {
    pub fn parse(text: &str) -> Self {
        let tokens = tokens(text);
        Self { statements: statements(&tokens), lines_with_tokens: tokens.iter().map(|it| it.0).collect() }
    }
}

/// Each with its line. A literal is one token, and an operator is one for each of its characters.
fn tokens(text: &str) -> Vec<(u32, &str)> {
    let is_in_word = |it: char| it.is_alphanumeric() || it == '_' || it == '$';
    let (mut tokens, mut line, mut rest) = (Vec::new(), 1, text);
    while let Some(first) = rest.chars().next() {
        let is_comment = rest.starts_with("//") || rest.starts_with("/*");
        let length = match first {
            '/' if rest.starts_with("//") => rest.find('\n'),
            '/' if is_comment => rest[2..].find("*/").map(|end| end + 4),
            '"' if rest.starts_with("\"\"\"") => literal_length(rest, b"\"\"\""),
            '"' | '\'' => literal_length(rest, &[first as u8]),
            _ if is_in_word(first) => rest.find(|it| !is_in_word(it)),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
        if !is_comment && !first.is_whitespace() {
            tokens.push((line, token));
        }
        line += token.matches('\n').count() as u32;
    }
    tokens
}

fn literal_length(text: &str, quote: &[u8]) -> Option<usize> {
    let mut at = quote.len();
    while !text.as_bytes().get(at..)?.starts_with(quote) {
        at += if *text.as_bytes().get(at)? == b'\\' { 2 } else { 1 };
    }
    Some(at + quote.len())
}

fn statements(tokens: &[(u32, &str)]) -> BTreeMap<u32, Statement> {
    let word = |index: usize| tokens.get(index).map_or("", |token| token.1);
    let mut statements = BTreeMap::new();
    // Each open bracket, with where the statement or declaration around it began.
    let mut open: Vec<(Bracket, usize)> = Vec::new();
    let (mut start, mut closed) = (0, Bracket::Expression);
    for (index, &(line, token)) in tokens.iter().enumerate() {
        let inner = open.last().map_or(Bracket::ClassBody, |it| it.0);
        let previous = word(index.wrapping_sub(1));
        if index == start && inner == Bracket::Code && tokens[index - 1].0 < line {
            statements
                .extend(statement([token, word(index + 1), word(index + 2)], previous).map(|it| (line, it)));
        }
        let header = &tokens[start..index];
        match token {
            "(" => {
                let mut name = header.iter().rev().map(|it| it.1).take_while(|it| !"(){=".contains(it));
                let is_new = name.any(|it| it == "new");
                open.push((if is_new { Bracket::ConstructorArguments } else { Bracket::Expression }, start));
                start = index + 1;
            }
            "{" => {
                let declares_type = |(at, token): (usize, &(u32, &str))| match token.1 {
                    "class" | "interface" | "enum" => word((start + at).wrapping_sub(1)) != ".",
                    "record" => at + 2 < header.len() && "(<".contains(header[at + 2].1),
                    _ => false,
                };
                let kind = match previous {
                    ")" if closed == Bracket::ConstructorArguments => Bracket::ClassBody,
                    "=" | "]" | "(" => Bracket::Expression,
                    "{" | "," if inner == Bracket::Expression => Bracket::Expression,
                    _ if header.iter().enumerate().any(declares_type) => Bracket::ClassBody,
                    // The body of an enum's constant.
                    _ if inner == Bracket::ClassBody && header.len() == 1 && previous != "static" => {
                        Bracket::ClassBody
                    }
                    _ => Bracket::Code,
                };
                open.push((kind, start));
                start = index + 1;
            }
            ")" | "}" => {
                (closed, start) = open.pop().unwrap_or((Bracket::ClassBody, start));
                if token == "}" && closed != Bracket::Expression {
                    start = index + 1;
                }
            }
            ";" => start = index + 1,
            ":" if matches!(word(start), "case" | "default") => start = index + 1,
            _ => {}
        }
    }
    statements
}

/// `None` if these tokens go on with the statement before them, or if nothing may come before them.
fn statement(first: [&str; 3], previous: &str) -> Option<Statement> {
    match first {
        ["else" | "catch" | "finally" | "case" | "default", ..] | ["this" | "super", "(", _] => None,
        // It may be the end of a `do`.
        ["while", ..] if previous == "}" => None,
        ["while", ..] | ["for", "(", ";"] => Some(Statement::LoopHead),
        [word, ..] if word.starts_with(|it: char| it.is_alphabetic() || "_$(+-".contains(it)) => {
            Some(Statement::Plain)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_can_go_before_the_marked_lines_only() {
        let text = r#"
            class A {
                static int[] field = {
                    one(), two() };
                Object other = A.class;
                A() {
                    super();
                    char quote = '"'; /* { */ String s = "\"{"; //yes
                    call(a, //yes
                        b);
                    if (x) //yes
                        y();
                    else {
                        z(); //yes
                    }
                    for (int i = 0; //yes
                        i < 3; i++) {}
                    run(() -> { //yes
                        inLambda(); //yes
                    });
                    Object o = new Foo<A, B>(1) { //yes
                        int inClass = 3;
                        void run() {
                            while (true) { //yes
                            }
                        }
                    };
                    switch (x) { //yes
                        case 1:
                            inCase(); //yes
                    }
                    if (A.class == new B().get()) { //yes
                        inIf(); //yes
                    }
                    do { //yes
                    }
                    while (x);
                }
            }"#;
        let marked: Vec<u32> =
            (1..).zip(text.lines()).filter(|it| it.1.ends_with("//yes")).map(|it| it.0).collect();
        assert_eq!(Source::parse(text).statements.into_keys().collect::<Vec<_>>(), marked);
    }
}
