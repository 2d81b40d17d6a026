//! The timeline as a table for a terminal.

use textwrap::core::display_width;

use super::{Timeline, printable, wrap};

/// With less room than this for each lane, the steps are listed in one column.
const NARROWEST: usize = 12;
const WIDEST: usize = 44;
/// A space, the lane's line and a space.
const RULE: usize = 3;
const HOLDS: char = '┃';
const OVERLAPS: char = '█';

impl Timeline {
    /// Draws a table of at most `width` columns (40 at least), with a row for each step.
    ///
    /// Each lane has a column if there is room. Control characters are spelt out.
    pub fn to_text(&self, width: usize) -> String {
        let table = Table::new(self, width.max(40));
        let mut lines = wrap(&self.title, table.width);
        lines.push(String::new());
        table.heading(&mut lines);
        for step in 0..self.steps.len() {
            table.row(step, &mut lines);
        }
        lines.push(String::new());
        lines.extend(wrap(&self.legend(), table.width).into_iter().filter(|line| !line.is_empty()));
        lines.extend(self.verdict().iter().flat_map(|verdict| wrap(verdict, table.width)));
        lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }

    fn legend(&self) -> String {
        let overlap = self.leases.iter().any(|bar| self.overlaps(bar.lane, bar.from));
        let entries = [
            (!self.leases.is_empty(), format!("{HOLDS} holds the lock")),
            (overlap, format!("{OVERLAPS} holds it beside another")),
            (self.steps.iter().any(|step| step.holds.is_some()), "= new contents".into()),
            (self.steps.iter().any(|step| step.fault), "! fault".into()),
        ];
        let used: Vec<_> =
            entries.into_iter().filter_map(|(used, entry)| used.then_some(entry)).collect();
        used.join("   ")
    }

    fn lane_line(&self, lane: usize, step: usize) -> char {
        if self.overlaps(lane, step) {
            OVERLAPS
        } else if self.leases.iter().any(|bar| bar.lane == lane && bar.covers(step)) {
            HOLDS
        } else {
            '│'
        }
    }

    fn sentence(&self, index: usize) -> String {
        let step = &self.steps[index];
        let mark = if step.fault { "! " } else { "" };
        let arrow = step.arrow.and_then(|arrow| {
            let to = &self.lanes.get(arrow.to)?.name;
            // The no-break space keeps an arrow on the same line as its target.
            Some(format!(" →\u{a0}{to}{}", if arrow.lost { " (lost)" } else { "" }))
        });
        format!("{mark}{}{}", self.caption(index), arrow.unwrap_or_default())
    }
}

struct Table<'a> {
    timeline: &'a Timeline,
    width: usize,
    number_width: usize,
    time_width: usize,
    /// The room for text in each lane, if lanes have columns.
    column: Option<usize>,
}

impl<'a> Table<'a> {
    fn new(timeline: &'a Timeline, width: usize) -> Self {
        let times = (0..timeline.steps.len()).map(|step| timeline.time_label(step).len());
        let time_width = times.fold("time".len(), usize::max);
        let number_width = timeline.steps.len().to_string().len();
        let mut table = Self { timeline, width, number_width, time_width, column: None };
        let each = table.room().checked_div(timeline.lanes.len()).unwrap_or(0);
        table.column = (each >= NARROWEST + RULE).then(|| (each - RULE).min(WIDEST));
        table
    }

    /// The width to the right of the number and the time.
    fn room(&self) -> usize {
        match self.column {
            Some(column) => (column + RULE) * self.timeline.lanes.len(),
            None => self.width.saturating_sub(self.margin("", "").len()),
        }
    }

    fn margin(&self, number: &str, time: &str) -> String {
        format!("{number:>0$}  {time:>1$}", self.number_width, self.time_width)
    }

    fn heading(&self, lines: &mut Vec<String>) {
        let lanes = &self.timeline.lanes;
        let (names, rule) = match self.column {
            Some(column) => {
                let names: Vec<_> = lanes.iter().map(|lane| wrap(&lane.name, column)).collect();
                let rule = format!("─┼─{}", "─".repeat(column)).repeat(lanes.len());
                (side_by_side(&names, column, |_| '│'), rule)
            }
            None => (vec![" │ step".into()], format!("─┼{}", "─".repeat(self.room().max(2) - 2))),
        };
        self.emit("#", "time", names, lines);
        lines.push("─".repeat(self.margin("", "").len()) + &rule);
    }

    fn row(&self, index: usize, lines: &mut Vec<String>) {
        let timeline = self.timeline;
        let lane = timeline.lane_of(&timeline.steps[index]);
        let room = self.room().saturating_sub(RULE);
        let body = match (lane, self.column) {
            (Some(lane), Some(column)) => {
                let mut cells = vec![Vec::new(); timeline.lanes.len()];
                cells[lane] = self.cell(index, "", column);
                side_by_side(&cells, column, |lane| timeline.lane_line(lane, index))
            }
            (Some(lane), None) => {
                let who = format!("{}: ", printable(&timeline.lanes[lane].name));
                side_by_side(&[self.cell(index, &who, room)], 0, |_| {
                    timeline.lane_line(lane, index)
                })
            }
            (None, _) => self.across(index, room),
        };
        self.emit(&(index + 1).to_string(), &timeline.time_label(index), body, lines);
    }

    /// A dotted row through every lane, or, if the text is long, one that breaks the lanes' lines.
    fn across(&self, index: usize, room: usize) -> Vec<String> {
        let text = self.cell(index, "", room);
        match (text.as_slice(), self.column) {
            ([line], Some(column)) if display_width(line) < column => {
                let mut cells = vec![vec!["┄".repeat(column)]; self.timeline.lanes.len()];
                cells[0] = vec![format!("{line} {}", "┄".repeat(column - display_width(line) - 1))];
                side_by_side(&cells, column, |lane| self.timeline.lane_line(lane, index))
            }
            _ => side_by_side(&[text], 0, |_| '┆'),
        }
    }

    fn cell(&self, index: usize, who: &str, width: usize) -> Vec<String> {
        let step = &self.timeline.steps[index];
        let mut lines = wrap(&format!("{who}{}", self.timeline.sentence(index)), width);
        lines.extend(step.holds.iter().flat_map(|holds| wrap(&format!("= {holds}"), width)));
        lines.into_iter().map(|line| line.replace('\u{a0}', " ")).collect()
    }

    fn emit(&self, number: &str, time: &str, body: Vec<String>, lines: &mut Vec<String>) {
        let margins = [self.margin(number, time)].into_iter();
        let margins = margins.chain(std::iter::repeat(self.margin("", "")));
        lines.extend(margins.zip(body).map(|(margin, line)| margin + &line));
    }
}

fn side_by_side(cells: &[Vec<String>], width: usize, line: impl Fn(usize) -> char) -> Vec<String> {
    let height = cells.iter().map(Vec::len).max().unwrap_or(0);
    let piece = |lane: usize, row: usize| {
        let text = cells[lane].get(row).map_or("", String::as_str);
        let padding = " ".repeat(width.saturating_sub(display_width(text)));
        format!(" {} {text}{padding}", line(lane))
    };
    (0..height).map(|row| (0..cells.len()).map(|lane| piece(lane, row)).collect()).collect()
}
