//! Hides the values that a campaign took from the submitter's environment, wherever they turn up.

use jtfarm_model::JtregOptions;
use memchr::memmem;

use crate::environment::is_harmless_variable;
use crate::jtr::Jtr;

/// A shorter value, or one of these, would be found all over any output. It is hidden only after its name.
const LEAST_BYTES: usize = 4;
const COMMON_VALUES: [&str; 4] = ["true", "false", "none", "null"];
/// A test may print one line of a key, or indent each.
const LEAST_LINE_BYTES: usize = 6;

#[derive(Default)]
pub struct Secrets(Vec<Secret>);

struct Secret {
    /// A value, or `NAME=value`.
    text: String,
    /// The length of the name, which stays.
    visible: usize,
}

impl Secrets {
    pub fn of(options: &JtregOptions) -> Self {
        let mut secrets = Vec::new();
        let variables = options.environment.iter().filter(|(name, _)| !is_harmless_variable(name));
        for (name, value) in variables.filter(|(_, value)| !value.is_empty()) {
            if value.len() < LEAST_BYTES || COMMON_VALUES.contains(&value.as_str()) {
                for name in [format!("{name}="), format!("{name}='")] {
                    secrets.push(Secret { visible: name.len(), text: name + value });
                }
                continue;
            }
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= LEAST_LINE_BYTES);
            let as_quoted_for_a_shell = value.replace('\'', "'\\''");
            let forms = [as_quoted_for_a_shell, value.clone()].into_iter().chain(lines.map(str::to_owned));
            secrets.extend(forms.map(|text| Secret { text, visible: 0 }));
        }
        // One that is a part of another must not spoil the search for that.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.text.len()));
        secrets.dedup_by(|a, b| a.text == b.text);
        Self(secrets)
    }

    /// The length of the longest; 0 if there are none.
    pub fn longest(&self) -> usize {
        self.0.first().map_or(0, |secret| secret.text.len())
    }

    /// Puts as many stars in each one's place, so that binary files stay readable. True if there was any.
    pub fn hide_in_bytes(&self, bytes: &mut [u8]) -> bool {
        let mut found = false;
        for Secret { text, visible } in &self.0 {
            for start in memmem::find_iter(bytes, text).collect::<Vec<_>>() {
                bytes[start + visible..start + text.len()].fill(b'*');
                found = true;
            }
        }
        found
    }

    pub fn hide(&self, text: &mut String) {
        let mut bytes = std::mem::take(text).into_bytes();
        self.hide_in_bytes(&mut bytes);
        *text = String::from_utf8(bytes).expect("only whole characters are replaced");
    }

    /// A copy without them; `None` if it has none.
    pub fn hidden_in(&self, jtr: &Jtr) -> Option<Jtr> {
        let mut copy = (!self.0.is_empty()).then(|| jtr.clone())?;
        copy.properties.values_mut().chain([&mut copy.status.reason]).for_each(|text| self.hide(text));
        for section in &mut copy.sections {
            let reason = section.status.as_mut().map(|status| &mut status.reason);
            section.streams.iter_mut().map(|(_, text)| text).chain(reason).for_each(|text| self.hide(text));
        }
        (copy != *jtr).then_some(copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_unless_they_are_known_to_be_harmless() {
        let variables = [
            ("JTREG_TOKEN", "it's é"),
            ("KEY", "first line\nsecond line"),
            ("JTREG_PIN", "7"),
            ("LANG", "C.UTF-8"),
        ];
        let environment = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let mut text = "it's é, 'it'\\''s é', > second line, JTREG_PIN=7, 7 of 7, C.UTF-8".to_owned();
        Secrets::of(&JtregOptions { environment, ..JtregOptions::default() }).hide(&mut text);
        assert_eq!(text, "*******, '**********', > ***********, JTREG_PIN=*, 7 of 7, C.UTF-8");
    }
}
