//! Measurements as one self-contained page.

use leasehold_model::timeline;
use maud::{Markup, html};

use crate::{Measurement, Subject, Workload, wait_range};

const TITLE: &str = "Lock latency and throughput";
const PAGE_WIDTH: i32 = 1240;
const BAR_WIDTH: f64 = 110.0;
const PLOT_WIDTH: f64 = 300.0;
const PLOT_HEIGHT: f64 = 34.0;
const BINS: usize = 60;

const LEGEND: [(&str, &str); 3] = [
    (
        "Figures",
        "A cycle takes a lock and releases it. The wait is the time until it is held. Requests \
         are for one cycle, and dollars for a million, at list prices.",
    ),
    (
        "Baseline",
        "bare-writes is two conditional writes of a few bytes with no lock, which no lock of \
         this design can beat.",
    ),
    (
        "At risk",
        "leasehold doctor finds that this server's settings can lose a lock. Safer ones may be slower.",
    ),
];

/// A table for each workload, with throughput as bars and waits as histograms. Each of `notes` is a
/// heading and a paragraph.
pub fn page(measurements: &[Measurement], notes: &[(&str, &str)]) -> String {
    let contents = html! {
        header {
            h1 { (TITLE) }
            dl {
                @for (heading, note) in notes.iter().chain(&LEGEND) {
                    div { dt { (heading) } dd { (note) } }
                }
            }
        }
        main { @for workload in Workload::ALL { (section(workload, measurements)) } }
    };
    timeline::page(TITLE, PAGE_WIDTH, include_str!("page.css"), &contents)
}

fn section(workload: Workload, measurements: &[Measurement]) -> Markup {
    let rows: Vec<_> = measurements.iter().filter(|row| row.name == workload).collect();
    if rows.is_empty() {
        return html! {};
    }
    let fastest = rows.iter().map(|row| row.per_second).fold(0.0, f64::max);
    let range = wait_range(rows.iter().copied());
    html! {
        section {
            h2 { (workload.name()) small { (workload.summary()) } }
            table {
                thead { tr {
                    th { "store" } th { "lock" } th {}
                    @for column in Measurement::COLUMNS { th { (column) } }
                    th { (axis(range)) }
                } }
                tbody { @for row in rows {
                    tr class=(colour(row.subject)) {
                        td { (row.marked_store()) }
                        td { (row.subject.name()) }
                        td { (bar(row.per_second / fastest)) }
                        @for cell in row.cells() { td { (cell) } }
                        td { (histogram(row, range)) }
                    }
                } }
            }
        }
    }
}

fn colour(subject: Subject) -> &'static str {
    match subject {
        Subject::Leasehold => "c0",
        Subject::BareWrites => "plain",
        #[cfg(feature = "rslock")]
        Subject::Rslock => "c2",
    }
}

fn bar(share: f64) -> Markup {
    html! {
        svg width=(BAR_WIDTH) height="12" role="img" aria-label="throughput" {
            rect.bar width={ ((share * BAR_WIDTH).ceil()) } height="12" rx="2" {}
        }
    }
}

/// Each power of ten in `range`, as its place in the plot and its exponent in milliseconds.
fn decades((from, to): (f64, f64)) -> impl Iterator<Item = (f64, i32)> {
    let (first, last) = (from.log10().round() as i32, to.log10().round() as i32);
    let step = PLOT_WIDTH / f64::from(last - first);
    (first..=last).map(move |power| ((f64::from(power - first) * step).round(), power))
}

fn axis(range: (f64, f64)) -> Markup {
    let label = |power: i32| {
        let (unit, base) = match power {
            ..-3 => ("ns", -6),
            -3..0 => ("µs", -3),
            0..3 => ("ms", 0),
            3.. => ("s", 3),
        };
        format!("{} {unit}", 10f64.powi(power - base))
    };
    html! {
        svg viewBox={ "0 0 " (PLOT_WIDTH) " 14" } {
            @for (x, power) in decades(range) { text.tick x=(x) y="11" { (label(power)) } }
        }
    }
}

fn histogram(row: &Measurement, range: (f64, f64)) -> Markup {
    let shares = row.waits().shares(range.0, range.1, BINS);
    let tallest = shares.iter().copied().fold(0.0, f64::max);
    let width = PLOT_WIDTH / BINS as f64;
    let bars = shares.iter().enumerate().filter(|(_, share)| **share > 0.0).map(|(bin, share)| {
        let height = (share / tallest * PLOT_HEIGHT).ceil();
        format!("M{} {PLOT_HEIGHT}v-{height}h{}v{height}z", bin as f64 * width, width - 1.0)
    });
    html! {
        svg viewBox={ "0 0 " (PLOT_WIDTH) " " (PLOT_HEIGHT) } role="img" aria-label="histogram of waits" {
            @for (x, _) in decades(range) { path.grid d={ "M" (x) " 0v" (PLOT_HEIGHT) } {} }
            path.bar d=(bars.collect::<String>()) {}
        }
    }
}
