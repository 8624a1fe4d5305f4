//! Finds a line again after its file has been edited.

use std::cmp::Reverse;

use itertools::Itertools;
use jtfarm_model::LineText;

/// A changed line is looked for only this near to where it was.
const FARTHEST_MOVE: u32 = 50;

/// The lines of a file that are not empty, with their numbers, ascending.
pub struct LineTexts(Vec<(u32, LineText)>);

impl LineTexts {
    pub fn new<'a>(lines: impl Iterator<Item = (u32, &'a str)>) -> Self {
        let lines = lines.filter(|(_, text)| !text.trim().is_empty());
        let padded = [(0, "")].into_iter().chain(lines).chain([(0, "")]);
        let hash = |((_, previous), (number, text), (_, next))| (number, LineText::of(previous, text, next));
        Self(padded.tuple_windows().map(hash).collect())
    }

    pub fn of(&self, line: u32) -> Option<LineText> {
        self.0.binary_search_by_key(&line, |it| it.0).ok().map(|index| self.0[index].1)
    }

    /// The line that has the most of this text and its neighbours, and of those the nearest to where it was.
    /// If the fix has rewritten the line, that is the one in its place, unless another could be meant as well.
    pub fn find(&self, text: LineText, old_line: u32) -> Option<u32> {
        let distance = |line: u32| old_line.abs_diff(line);
        let neighbours = |it: &LineText| (it.previous == text.previous, it.next == text.next);
        let alike = self.0.iter().filter(|(_, it)| it.own == text.own);
        let unchanged = alike.max_by_key(|(line, it)| (neighbours(it), Reverse(distance(*line))));

        let successors = self
            .0
            .iter()
            .filter(|(line, it)| it.previous == text.previous && distance(*line) <= FARTHEST_MOVE);
        let in_place = successors.max_set_by_key(|(_, it)| neighbours(it));
        let mut nearest = in_place.into_iter().sorted_by_key(|(line, _)| distance(*line));
        let (rewritten, rival) = (nearest.next(), nearest.next());
        let rewritten =
            rewritten.filter(|it| rival.is_none_or(|rival| distance(rival.0) > 3 * distance(it.0) + 3));

        // The same text among other lines is a twin, if the old line's place is still there and nearer.
        let is_twin = |(line, it): &(u32, LineText)| {
            neighbours(it) == (false, false)
                && rewritten
                    .is_some_and(|(place, it)| it.next == text.next && distance(*place) < distance(*line))
        };
        unchanged.filter(|it| !is_twin(it)).or(rewritten).map(|it| it.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the fourth of these lines is in another text.
    fn check(new: &str) -> Option<u32> {
        let texts = |text: &'_ str| LineTexts::new((1..).zip(text.lines()));
        texts(new).find(texts("a();\nx();\nb();\nx();\nc();\n").of(4).unwrap(), 4)
    }

    #[test]
    fn a_line_is_found_after_it_has_moved_past_its_twin() {
        assert_eq!(check("new();\nnew();\na();\nx();\n  b();\n\n  x( );\n"), Some(7));
    }

    #[test]
    fn a_changed_line_is_found_only_if_its_place_is_clear() {
        assert_eq!(check("new();\na();\ny();\nb();\ny();\n"), Some(5));
        assert_eq!(check("a();\nb();\ny();\nb();\ny();\n"), None);
        assert_eq!(check("a();\ny();\n"), None);
    }

    #[test]
    fn the_next_line_tells_two_places_apart() {
        assert_eq!(check("a();\nb();\ny();\nb();\ny();\nc();\n"), Some(5));
    }

    #[test]
    fn a_changed_line_is_not_taken_for_its_unchanged_twin() {
        assert_eq!(check("a();\nx();\nz();\nb();\ny();\nc();\n"), Some(5));
        assert_eq!(check("a();\nx();\nb();\ny();\nc();\n"), Some(4));
    }
}
