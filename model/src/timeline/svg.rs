//! The timeline as a picture, and as a page around the picture. `maud` escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::layout::{BAR, CARD, LINE, Layout, MARGIN, PADDING, Route};
use super::{LeaseBar, Timeline, printable, wrap};

const PICTURE_STYLE: PreEscaped<&str> = PreEscaped(include_str!("picture.css"));
const PAGE_STYLE: PreEscaped<&str> = PreEscaped(include_str!("page.css"));
const HEADINGS: i32 = 44;

impl Timeline {
    /// Draws one SVG image with its title and conclusion, as for a Markdown page.
    pub fn to_svg(&self) -> String {
        let layout = Layout::new(self);
        let title = wrap(&self.title, layout.columns() * 7 / 8);
        let verdict: Vec<_> =
            self.verdict().iter().flat_map(|it| wrap(it, layout.columns())).collect();
        let line = |index: usize| 20 * index as i32;
        let top = 16 + line(title.len());
        let bottom = top + HEADINGS + layout.height;
        let (width, height) = (layout.width, bottom + line(verdict.len()) + 16);
        let image = html! {
            svg.timeline xmlns="http://www.w3.org/2000/svg" role="img" width=(width) height=(height)
                viewBox={ "0 0 " (width) " " (height) } {
                title { (printable(&self.title)) }
                style { (PICTURE_STYLE) }
                rect.paper width=(width) height=(height) rx="8" {}
                @for (index, words) in title.iter().enumerate() {
                    text.title x=(MARGIN) y=(28 + line(index)) { (words) }
                }
                g transform={ "translate(0 " (top) ")" } { (headings(&layout)) }
                g transform={ "translate(0 " (top + HEADINGS) ")" } { (body(&layout)) }
                @for (index, words) in verdict.iter().enumerate() {
                    text.verdict x=(MARGIN) y=(bottom + 16 + line(index)) { (words) }
                }
            }
        };
        image.into_string()
    }

    /// Draws one HTML page, which has no script and loads nothing.
    pub fn to_html(&self) -> String {
        self.to_html_with(&[])
    }

    /// As [`to_html`](Self::to_html), with notes above the picture, each a heading and a paragraph.
    #[doc(hidden)]
    pub fn to_html_with(&self, notes: &[(&str, &str)]) -> String {
        let layout = Layout::new(self);
        let view = |height: i32| format!("0 0 {} {height}", layout.width);
        let contents = html! {
            header {
                h1 { (printable(&self.title)) }
                @if let Some(verdict) = self.verdict() { p.outcome { a href="#end" { (verdict) } } }
                dl {
                    @for (heading, note) in notes {
                        div { dt { (printable(heading)) } dd { (with_code(&printable(note))) } }
                    }
                }
                (legend())
            }
            main {
                svg.headings viewBox=(view(HEADINGS)) { (headings(&layout)) }
                svg viewBox=(view(layout.height)) { (body(&layout)) }
            }
            footer #end { @if let Some(verdict) = self.verdict() { p.outcome { (verdict) } } }
        };
        page(&self.title, layout.width, "", &contents)
    }
}

/// The page around a picture of this `width`, with more `style`. Not part of the stable API.
#[doc(hidden)]
pub fn page(title: &str, width: i32, style: &'static str, contents: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (printable(title)) }
                style { (PICTURE_STYLE) (PAGE_STYLE) (PreEscaped(style)) }
            }
            body.timeline style={ "--width:" (width) "px" } { (contents) }
        }
    };
    page.into_string()
}

/// Sets what stands between backticks as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn legend() -> Markup {
    html! {
        ul.legend {
            li { "Time runs down. Arrows are requests and replies." }
            li.holding { "holds the lock" }
            li.beside { "holds it beside another" }
            li.faulty { "fault" }
            li { code { "=" } " new contents" }
        }
    }
}

fn headings(layout: &Layout) -> Markup {
    html! {
        @for (index, lane) in layout.timeline.lanes.iter().enumerate() {
            g class={ "lane " (layout.colour(index)) } {
                title { (printable(&lane.name)) }
                rect x=(layout.left(index)) y="8" width=(CARD) height="30" rx="15" {}
                text x=(layout.centre(index)) y="28" { (wrap(&lane.name, 22)[0]) }
            }
        }
    }
}

fn body(layout: &Layout) -> Markup {
    let timeline = layout.timeline;
    html! {
        @for lane in 0..timeline.lanes.len() {
            path.lifeline d={ "M" (layout.centre(lane)) " 0V" (layout.height) } {}
        }
        @for bar in timeline.leases.iter().filter(|bar| bar.lane < timeline.lanes.len()) {
            (lease(layout, bar))
        }
        @for step in 0..timeline.steps.len() { (arrow(layout, step).unwrap_or_default()) }
        @for step in 0..timeline.steps.len() { (row(layout, step)) }
    }
}

fn lease(layout: &Layout, bar: &LeaseBar) -> Markup {
    let (x, width) = (layout.left(bar.lane) - BAR, CARD + 2 * BAR);
    let (y, height) = layout.span(bar.from, bar.until);
    let rivals = layout.timeline.leases.iter().filter(|other| bar.conflicts_with(other));
    let overlaps = rivals.map(|other| {
        layout.span(bar.from.max(other.from), bar.until.into_iter().chain(other.until).min())
    });
    html! {
        g class={ "lease " (layout.colour(bar.lane)) } {
            title { (printable(format!("holds {} {}", bar.lock, bar.label).trim_end())) }
            rect x=(x) y=(y) width=(width) height=(height) rx="8" {}
            @for (y, height) in overlaps.filter(|(_, height)| *height > 0) {
                rect.overlap x=(x) y=(y) width=(width) height=(height) rx="8" {}
            }
            @if bar.until.is_none() && layout.timeline.overlaps(bar.lane, layout.timeline.latest()) {
                text.both x=(layout.centre(bar.lane)) y=(y + height - 9) { "holds the lock" }
            }
        }
    }
}

fn arrow(layout: &Layout, index: usize) -> Option<Markup> {
    let step = &layout.timeline.steps[index];
    let from = layout.timeline.lane_of(step)?;
    let arrow =
        step.arrow.filter(|arrow| arrow.to != from && arrow.to < layout.timeline.lanes.len())?;
    let Route { path, end: (x, y), heading } = layout.route(index, from, arrow);
    Some(html! {
        g class={ "arrow " (layout.colour(layout.client(from, arrow.to))) @if arrow.lost { " lost" } } {
            path.shaft d=(path) {}
            @if arrow.lost {
                path.cross d={ "M" (x - 5) " " (y - 5) "l10 10m0 -10l-10 10" } {}
            } @else {
                path.head d={ "M" (x) " " (y) "l" (-8 * heading) " -4v8z" } {}
            }
        }
    })
}

fn row(layout: &Layout, index: usize) -> Markup {
    let timeline = layout.timeline;
    let (step, row) = (&timeline.steps[index], &layout.rows[index]);
    let lane = timeline.lane_of(step);
    let (x, width) = match lane {
        Some(lane) => (layout.left(lane), CARD),
        None => (MARGIN, layout.left(timeline.lanes.len().max(2) - 1) + CARD - MARGIN),
    };
    let kind = lane.map_or("everyone".into(), |lane| layout.colour(lane));
    let rule = row.baseline(row.text.len()) - LINE + PADDING / 2;
    html! {
        g class={ "step " (kind) @if step.fault { " fault" } } {
            text.number x="26" y=(row.middle() + 4) { (index + 1) }
            text.time x=(MARGIN - 12) y=(row.middle() + 4) { (timeline.time_label(index)) }
            rect.card x=(x) y=(row.top) width=(width) height=(row.height) rx="5" {}
            @if !row.holds.is_empty() {
                rect.contents x=(x + 3) y=(rule + 1) width=(width - 6)
                    height=(row.top + row.height - rule - 4) rx="3" {}
            }
            @for (line, words) in row.text.iter().enumerate() {
                text.words x=(x + width / 2) y=(row.baseline(line)) { (words) }
            }
            @for (line, words) in row.holds.iter().enumerate() {
                text.words.holds x=(x + width / 2) y=(row.baseline(row.text.len() + line) + 1) { (words) }
            }
        }
    }
}
