//! Columns of text, aligned by their width on a terminal.

use textwrap::core::display_width;

use crate::output::BOLD;

/// The first `texts` columns are set to the left, and the others to the right.
pub(crate) fn table<'a>(
    headings: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<String>>,
    texts: usize,
) -> String {
    let headings: Vec<_> = headings.into_iter().map(str::to_owned).collect();
    let rows: Vec<_> = [headings].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
    let lines = rows.iter().enumerate().map(|(number, row)| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let padding = padding(cell, width(column));
            if column < texts { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        let line = cells.collect::<Vec<_>>().join("  ");
        if number == 0 { format!("{BOLD}{line}{BOLD:#}") } else { line }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The spaces that fill `text` up to `width` columns.
pub(crate) fn padding(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(display_width(text)))
}
