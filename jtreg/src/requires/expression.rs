//! Parses and evaluates the expression of a `@requires` tag.
//!
//! Whatever jtreg would call an error, and whatever Rust might see differently from Java, gives `None`.
//! Then jtreg itself is asked.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

/// Real expressions have a few dozen. The limit bounds the depth of the recursion.
const MAX_TOKENS: usize = 1000;

/// From the loosest to the tightest. All group to the left.
const OPERATORS: [&[&str]; 6] =
    [&["|"], &["&"], &["==", "!=", "~="], &["<", "<=", ">", ">="], &["+", "-"], &["*", "/", "%"]];

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[A-Za-z][A-Za-z0-9_.]*|[0-9]+[kKmMgG]?|"(\\.|[^"\\])*"|[<>=!~]=|[^ ]"#)
        .expect("the pattern is valid")
});

/// The regular expressions that mean the same in Java and here: no classes, counts, flags or named escapes.
static COMMON_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(([A-Za-z0-9_ ,.:/)-]|\\[.()\[\]+*dsw])[*+?]?|[(|])*$").expect("the pattern is valid")
});

/// Every value is text, as in jtreg.
#[derive(Debug)]
pub enum Expression {
    Literal(String),
    Name(String),
    Not(Box<Self>),
    Binary(Box<Self>, &'static str, Box<Self>),
}

impl Expression {
    pub fn parse(text: &str) -> Option<Self> {
        let tokens: Vec<&str> = TOKEN.find_iter(text).map(|token| token.as_str()).collect();
        if tokens.len() > MAX_TOKENS || !text.is_ascii() {
            return None;
        }
        let mut tokens = tokens.into_iter().peekable();
        let expression = binary(&mut tokens, 0)?;
        tokens.next().is_none().then_some(expression)
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Name(name) => vec![name],
            Self::Not(inner) => inner.names(),
            Self::Binary(left, _, right) => [left.names(), right.names()].concat(),
        }
    }

    /// `value_of` is not asked about names whose values make no difference.
    pub fn holds(&self, value_of: &dyn Fn(&str) -> Option<String>) -> Option<bool> {
        self.value(value_of)?.parse().ok()
    }

    fn value(&self, value_of: &dyn Fn(&str) -> Option<String>) -> Option<String> {
        let (left, operator, right) = match self {
            Self::Literal(value) => return Some(value.clone()),
            Self::Name(name) => return value_of(name).filter(|value| value.is_ascii()),
            Self::Not(inner) => return Some((!inner.holds(value_of)?).to_string()),
            Self::Binary(left, operator, right) => (left, *operator, right),
        };
        let text = |side: &Self| side.value(value_of);
        let number = |side: &Self| text(side)?.parse::<i64>().ok();
        Some(match operator {
            "|" => (left.holds(value_of)? || right.holds(value_of)?).to_string(),
            "&" => (left.holds(value_of)? && right.holds(value_of)?).to_string(),
            "==" => text(left)?.eq_ignore_ascii_case(&text(right)?).to_string(),
            "!=" => (!text(left)?.eq_ignore_ascii_case(&text(right)?)).to_string(),
            "~=" => matches(&text(left)?, &text(right)?)?.to_string(),
            "<" => (number(left)? < number(right)?).to_string(),
            "<=" => (number(left)? <= number(right)?).to_string(),
            ">" => (number(left)? > number(right)?).to_string(),
            ">=" => (number(left)? >= number(right)?).to_string(),
            "+" => number(left)?.checked_add(number(right)?)?.to_string(),
            "-" => number(left)?.checked_sub(number(right)?)?.to_string(),
            "*" => number(left)?.checked_mul(number(right)?)?.to_string(),
            "/" => number(left)?.checked_div(number(right)?)?.to_string(),
            _ => number(left)?.checked_rem(number(right)?)?.to_string(),
        })
    }
}

fn binary<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, level: usize) -> Option<Expression> {
    let Some(operators) = OPERATORS.get(level) else { return term(tokens) };
    let mut left = binary(tokens, level + 1)?;
    while let Some(operator) = operators.iter().find(|operator| tokens.peek() == Some(*operator)) {
        tokens.next();
        left = Expression::Binary(Box::new(left), operator, Box::new(binary(tokens, level + 1)?));
    }
    Some(left)
}

fn term<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Expression> {
    let token = tokens.next()?;
    match token.chars().next()? {
        '!' if token == "!" => Some(Expression::Not(Box::new(term(tokens)?))),
        '(' => binary(tokens, 0).filter(|_| tokens.next() == Some(")")),
        '"' => string(token).map(Expression::Literal),
        '0'..='9' => number(token).map(Expression::Literal),
        _ if ["true", "false"].iter().any(|word| token.eq_ignore_ascii_case(word)) => {
            Some(Expression::Literal(token.to_owned()))
        }
        first => first.is_ascii_alphabetic().then(|| Expression::Name(token.to_owned())),
    }
}

fn string(token: &str) -> Option<String> {
    let mut characters = token.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => characters.next().filter(|escaped| "\\'\"".contains(*escaped))?,
            // A tag reaches here with its white space squeezed, so the string may have had more.
            ' ' => return None,
            _ => character,
        });
    }
    Some(text)
}

fn number(token: &str) -> Option<String> {
    let shift = match token.chars().next_back()?.to_ascii_lowercase() {
        'k' => 10,
        'm' => 20,
        'g' => 30,
        _ => return Some(token.to_owned()),
    };
    Some(token[..token.len() - 1].parse::<i64>().ok()?.checked_mul(1 << shift)?.to_string())
}

fn matches(text: &str, pattern: &str) -> Option<bool> {
    // The pattern must be whole by itself, or `a)(b` would pass within the parentheses below.
    if !COMMON_PATTERN.is_match(pattern) || text.contains(['\r', '\n']) || Regex::new(pattern).is_err() {
        return None;
    }
    Some(Regex::new(&format!("^(?:{pattern})$")).ok()?.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str) -> Option<bool> {
        let value_of = |name: &str| match name {
            "unknown" => None,
            "memory" => Some("4294967296".to_owned()),
            "features" => Some("[sse4.1, avx2]".to_owned()),
            _ => Some("null".to_owned()),
        };
        Expression::parse(text)?.holds(&value_of)
    }

    #[test]
    fn operators_bind_and_compare_as_in_jtreg() {
        let true_ones = [
            "true | false & false",
            "1 + 2 * 3 == 7 & 10 - 2 - 3 == 5 & 7 / 2 % 2 == 1",
            "memory >= 4G & memory < 4097m & 1k == 1024",
            "gc == null & gc == \"NULL\" & TRUE == true",
            "1 < 2 == true",
            "features ~= \".*avx2.*\" & features ~= \".*sse4\\\\.1.*\" & !(features ~= \"avx2\")",
            "true | unknown",
        ];
        for text in true_ones {
            assert_eq!(holds(text), Some(true), "{text}");
        }
        for text in ["(true | false) & false", "01 == 1", "!true == true", "false & gc", "gc != \"null\""] {
            assert_eq!(holds(text), Some(false), "{text}");
        }
    }

    #[test]
    fn errors_and_doubts_are_left_to_jtreg() {
        let deep = format!("{}true{}", "(".repeat(100_000), ")".repeat(100_000));
        let errors =
            ["", "gc", "TRUE", "!gc", "gc > 1", "1 / 0 == 1", "true && true", "gc = 1", "(true", "1 1"];
        let doubts =
            ["unknown | true", "gc == \"a b\"", "gc ~= \"[a&&b]\"", "gc ~= \"n*+\"", "gc == \"", &deep];
        for text in errors.into_iter().chain(doubts) {
            assert_eq!(holds(text), None, "{text:.40}");
        }
    }
}
