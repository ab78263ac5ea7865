//! Aligned tables for a terminal.

use unicode_width::UnicodeWidthStr;

use crate::commands::report::sheet::{Entry, Sheet};

/// A column is padded to this at most, so that one long key does not widen every line.
const WIDEST_COLUMN: usize = 80;

/// The header and the rows, with no newline at the end. Columns of numbers are aligned right.
pub fn render(sheet: &Sheet) -> String {
    Pages::default().render(sheet)
}

/// One table whose rows come a page at a time. A column never gets narrower than it was.
#[derive(Default)]
pub struct Pages {
    widths: Vec<usize>,
    holds_numbers: Vec<bool>,
}

impl Pages {
    /// Only the first page has the header.
    pub fn render(&mut self, page: &Sheet) -> String {
        let header = self.widths.is_empty().then(|| page.columns.iter().map(|c| printable(c)));
        let rows = page.rows.iter().map(|row| row.iter().map(|e| printable(&e.to_string())));
        let lines: Vec<Vec<String>> =
            header.map(Vec::from_iter).into_iter().chain(rows.map(Vec::from_iter)).collect();
        self.widths.resize(page.columns.len(), 0);
        self.holds_numbers.resize(page.columns.len(), false);
        for at in 0..page.columns.len() {
            let widths = lines.iter().map(|line| line[at].width().min(WIDEST_COLUMN));
            self.widths[at] = widths.fold(self.widths[at], usize::max);
            self.holds_numbers[at] |= page.rows.iter().any(|r| matches!(r[at], Entry::Number(_)));
        }
        lines.iter().map(|line| self.align(line)).collect::<Vec<_>>().join("\n")
    }

    fn align(&self, texts: &[String]) -> String {
        let cells = texts.iter().enumerate().map(|(at, text)| {
            let padding = " ".repeat(self.widths[at].saturating_sub(text.width()));
            match self.holds_numbers[at] {
                true => padding + text,
                false if at + 1 == texts.len() => text.clone(),
                false => text.clone() + &padding,
            }
        });
        cells.collect::<Vec<_>>().join("  ")
    }
}

/// Escapes what would move a terminal's cursor, break the line or reverse the text around it.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let redirects = matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        match redirects || character.is_control() {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_display_width_and_text_cannot_steer_the_terminal() {
        let mut sheet = Sheet::new(["key", "n"]);
        sheet.push(["서울시".into(), 1200.into()]);
        sheet.push(["\x1b\n\u{202e}".into(), Entry::Null]);
        let expected =
            ["key                  n", "서울시            1200", r"\u{1b}\n\u{202e}  NULL"];
        assert_eq!(render(&sheet), expected.join("\n"));
    }
}
