//! Where everything goes in the picture, in pixels.

use super::{Arrow, LaneKind, Timeline, wrap};

pub(super) const MARGIN: i32 = 84;
pub(super) const CARD: i32 = 208;
pub(super) const LINE: i32 = 15;
pub(super) const PADDING: i32 = 6;
/// How far a lease's bar shows on each side of the cards in it.
pub(super) const BAR: i32 = 7;
const GUTTER: i32 = 48;
const ROW_GAP: i32 = 8;
const CARD_COLUMNS: usize = 28;
/// The width of a character, generously.
const CHARACTER: i32 = 8;
const COLOURS: usize = 6;

pub(super) struct Layout<'a> {
    pub(super) timeline: &'a Timeline,
    pub(super) rows: Vec<Row>,
    pub(super) width: i32,
    pub(super) height: i32,
}

pub(super) struct Row {
    pub(super) top: i32,
    pub(super) height: i32,
    pub(super) text: Vec<String>,
    pub(super) holds: Vec<String>,
}

/// An arrow's line, and the point and direction (1 is right) in which it ends.
pub(super) struct Route {
    pub(super) path: String,
    pub(super) end: (i32, i32),
    pub(super) heading: i32,
}

impl Row {
    pub(super) fn middle(&self) -> i32 {
        self.top + self.height / 2
    }

    pub(super) fn baseline(&self, line: usize) -> i32 {
        self.top + PADDING + 11 + LINE * line as i32
    }
}

impl<'a> Layout<'a> {
    pub(super) fn new(timeline: &'a Timeline) -> Self {
        let width = MARGIN + (CARD + GUTTER) * timeline.lanes.len().max(2) as i32 - GUTTER / 2;
        let mut layout = Self { timeline, rows: Vec::new(), width, height: ROW_GAP };
        for (index, step) in timeline.steps.iter().enumerate() {
            let columns = timeline.lane_of(step).map_or(layout.columns(), |_| CARD_COLUMNS);
            let text = wrap(&timeline.caption(index), columns);
            let holds: Vec<_> =
                step.holds.iter().flat_map(|it| wrap(&format!("= {it}"), columns)).collect();
            let height = LINE * (text.len() + holds.len()) as i32 + 2 * PADDING;
            layout.rows.push(Row { top: layout.height, height, text, holds });
            layout.height += height + ROW_GAP;
        }
        layout.height += 3 * ROW_GAP;
        layout
    }

    /// How many characters fit across all the lanes.
    pub(super) fn columns(&self) -> usize {
        ((self.width - MARGIN) / CHARACTER) as usize
    }

    pub(super) fn left(&self, lane: usize) -> i32 {
        MARGIN + (CARD + GUTTER) * lane as i32
    }

    pub(super) fn centre(&self, lane: usize) -> i32 {
        self.left(lane) + CARD / 2
    }

    /// The top and the height of the steps from `from` up to `until`, or to the end.
    pub(super) fn span(&self, from: usize, until: Option<usize>) -> (i32, i32) {
        let edge =
            |step| self.rows.get(step).map_or(self.height, |row: &Row| row.top) - ROW_GAP / 2;
        (edge(from), (edge(until.unwrap_or(usize::MAX)) - edge(from)).max(0))
    }

    /// The CSS class that gives a lane its colour.
    pub(super) fn colour(&self, lane: usize) -> String {
        match self.timeline.lanes[lane].kind {
            LaneKind::Client => format!("c{}", lane % COLOURS),
            LaneKind::Store | LaneKind::Resource => "plain".into(),
        }
    }

    /// The client at one end of an arrow.
    pub(super) fn client(&self, from: usize, to: usize) -> usize {
        if self.timeline.lanes[from].kind == LaneKind::Client { from } else { to }
    }

    /// Goes across in the sender's own row, and down beside the lane that it is for.
    pub(super) fn route(&self, step: usize, from: usize, arrow: Arrow) -> Route {
        let heading = if arrow.to > from { 1 } else { -1 };
        let (x, y) = (self.centre(from) + heading * CARD / 2, self.rows[step].middle() + 5);
        let edge = self.centre(arrow.to) - heading * CARD / 2;
        let arrival = arrow.arrives.filter(|at| *at > step).and_then(|at| self.rows.get(at));
        let Some(arrival) = arrival.filter(|_| !arrow.lost) else {
            let end = if arrow.lost { edge - heading * 16 } else { self.centre(arrow.to) };
            return Route { path: format!("M{x} {y}H{end}"), end: (end, y), heading };
        };
        let track = (self.client(from, arrow.to) % 4) as i32;
        let (down, end_y) = (edge - heading * (15 + 5 * track), arrival.middle() - 5);
        let (before, after, bend) = (down - heading * 6, down + heading * 6, end_y - 6);
        let path = format!(
            "M{x} {y}H{before}Q{down} {y} {down} {}V{bend}Q{down} {end_y} {after} {end_y}H{edge}",
            y + 6
        );
        Route { path, end: (edge, end_y), heading }
    }
}
