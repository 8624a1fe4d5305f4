//! Keyword expressions, such as `!headful & (stress | intermittent)`.

use std::collections::BTreeSet;
use std::iter::Peekable;

/// This also bounds how deep the parser recurses.
pub const MAX_TOKENS: usize = 1000;

#[derive(Debug)]
pub enum Expression {
    Keyword(String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl Expression {
    pub fn parse(text: &str) -> Option<Self> {
        if is_too_long(text) {
            return None;
        }
        let spaced = spaced(text);
        let mut tokens = spaced.split_whitespace().peekable();
        let expression = any(&mut tokens)?;
        tokens.next().is_none().then_some(expression)
    }

    pub fn accepts(&self, keywords: &BTreeSet<&str>) -> bool {
        match self {
            Self::Keyword(keyword) => keywords.contains(keyword.as_str()),
            Self::Not(inner) => !inner.accepts(keywords),
            Self::All(parts) => parts.iter().all(|part| part.accepts(keywords)),
            Self::Any(parts) => parts.iter().any(|part| part.accepts(keywords)),
        }
    }

    pub fn keywords(&self) -> Vec<&str> {
        match self {
            Self::Keyword(keyword) => vec![keyword],
            Self::Not(inner) => inner.keywords(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::keywords).collect(),
        }
    }
}

pub fn is_too_long(text: &str) -> bool {
    spaced(text).split_whitespace().nth(MAX_TOKENS).is_some()
}

/// With a space between any two tokens.
fn spaced(text: &str) -> String {
    let text = text.to_lowercase().replace('-', "_");
    "()&|!".chars().fold(text, |text, sign| text.replace(sign, &format!(" {sign} ")))
}

type Tokens<'a> = Peekable<std::str::SplitWhitespace<'a>>;

fn any(tokens: &mut Tokens) -> Option<Expression> {
    separated(tokens, "|", |tokens| separated(tokens, "&", term).map(Expression::All)).map(Expression::Any)
}

fn separated(
    tokens: &mut Tokens,
    sign: &str,
    part: fn(&mut Tokens) -> Option<Expression>,
) -> Option<Vec<Expression>> {
    let mut parts = vec![part(tokens)?];
    while tokens.next_if(|token| *token == sign).is_some() {
        parts.push(part(tokens)?);
    }
    Some(parts)
}

fn term(tokens: &mut Tokens) -> Option<Expression> {
    match tokens.next()? {
        "!" => Some(Expression::Not(Box::new(term(tokens)?))),
        "(" => any(tokens).filter(|_| tokens.next() == Some(")")),
        ")" | "&" | "|" => None,
        keyword => Some(Expression::Keyword(keyword.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn and_binds_tighter_than_or() {
        let accepts =
            |text| Expression::parse(text).map(|it| it.accepts(&BTreeSet::from(["a", "flag_sensitive"])));
        assert_eq!(accepts("A | b & c"), Some(true));
        assert_eq!(accepts("(a|b)&c"), Some(false));
        assert_eq!(accepts("!b & flag-sensitive"), Some(true));
        for malformed in ["", "a &", "(a", "a b", "a)"] {
            assert_eq!(accepts(malformed), None);
        }
    }
}
