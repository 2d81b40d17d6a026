//! A run as one page: waits, grants and faults over time.

use leasehold_model::timeline::page;
use maud::{Markup, html};

use super::{Fault, FaultKind, Period, Report};

const WIDTH: f64 = 960.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 20.0;
const WAITS_TOP: f64 = 36.0;
const WAITS_BOTTOM: f64 = 236.0;
const GRANTS_TOP: f64 = 280.0;
const GRANTS_BOTTOM: f64 = 350.0;
const LANES_TOP: f64 = 392.0;
const LANE: f64 = 22.0;
/// The lines of the logarithmic scale of waits.
const DECADES: [(f64, &str); 7] = [
    (0.1, "0.1 ms"),
    (1.0, "1 ms"),
    (10.0, "10 ms"),
    (1e2, "100 ms"),
    (1e3, "1 s"),
    (1e4, "10 s"),
    (1e5, "100 s"),
];

impl Report {
    /// Draws one HTML page, which has no script and loads nothing.
    pub fn to_html(&self) -> String {
        let (title, bottom) = (format!("Torture of {}", self.store), self.bottom());
        let body = html! {
            header {
                h1 { (title) }
                p.outcome.clean[self.violations.is_empty()] { (self.verdict()) }
                @for violation in &self.violations { p { (violation) } }
                dl { @for (heading, fact) in self.facts() { div { dt { (heading) } dd { (fact) } } } }
                ul.legend {
                    li.median { "median wait" }
                    li.longest { "longest wait" }
                    @for kind in self.kinds() { li class=(class(kind)) { (kind.label()) } }
                    li.beside { "violation" }
                }
            }
            main {
                svg role="img" viewBox={ "0 0 " (WIDTH) " " (bottom + 28.0) } {
                    title { "Waits, grants and faults over time" }
                    (self.time_axis()) (self.waits()) (self.grant_rate()) (self.lanes())
                    @for violation in &self.violations {
                        path.violation d={ "M" (self.x(violation.at)) " " (WAITS_TOP) "V" (bottom) } {
                            title { (violation.detail) }
                        }
                    }
                }
            }
        };
        page(&title, WIDTH as i32, include_str!("page.css"), &body)
    }

    fn x(&self, at: f64) -> f64 {
        tenths(LEFT + (RIGHT - LEFT) * (at / self.seconds).clamp(0.0, 1.0))
    }

    fn bottom(&self) -> f64 {
        LANES_TOP + LANE * self.lane_count() as f64
    }

    fn lane_count(&self) -> usize {
        self.workers + usize::from(self.kinds().any(|kind| kind == FaultKind::Store))
    }

    fn time_axis(&self) -> Markup {
        let steps = (0..8).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
        let step = steps.into_iter().find(|&step| self.seconds / step as f64 <= 12.0);
        html! {
            @for second in (0..=self.seconds as usize).step_by(step.unwrap_or(usize::MAX)) {
                @let x = self.x(second as f64);
                path.lifeline d={ "M" (x) " " (WAITS_TOP) "V" (self.bottom()) } {}
                text.tick x=(x) y=(self.bottom() + 18.0) { (second) " s" }
            }
        }
    }

    fn waits(&self) -> Markup {
        let y = |ms: f64| {
            let height = (ms.clamp(0.1, 1e5).log10() + 1.0) / 6.0;
            tenths(WAITS_BOTTOM - (WAITS_BOTTOM - WAITS_TOP) * height)
        };
        html! {
            (heading("Wait for the lock", WAITS_TOP))
            @for (ms, label) in DECADES { (rule(label, y(ms))) }
            @for period in self.periods.iter().filter(|period| period.grants > 0) {
                @let x = self.x(period.at + period.seconds / 2.0);
                g {
                    title { (describe(period)) }
                    path.stem d={ "M" (x) " " (y(period.wait_p50_ms)) "V" (y(period.wait_max_ms)) } {}
                    circle.longest cx=(x) cy=(y(period.wait_max_ms)) r="2.5" {}
                    circle.median cx=(x) cy=(y(period.wait_p50_ms)) r="2.5" {}
                }
            }
        }
    }

    fn grant_rate(&self) -> Markup {
        let rate = |period: &Period| period.grants as f64 / period.seconds;
        let peak = self.periods.iter().map(rate).fold(1.0, f64::max).ceil();
        html! {
            (heading("Grants a second", GRANTS_TOP))
            (rule(&peak.to_string(), GRANTS_TOP)) (rule("0", GRANTS_BOTTOM))
            @for period in &self.periods {
                @let height = tenths((GRANTS_BOTTOM - GRANTS_TOP) * rate(period) / peak);
                rect.rate x=(self.x(period.at)) y=(tenths(GRANTS_BOTTOM - height)) height=(height)
                    width=(tenths((self.x(period.seconds) - LEFT) * 0.85)) {
                    title { (describe(period)) }
                }
            }
        }
    }

    fn lanes(&self) -> Markup {
        let middle = |worker: usize| LANES_TOP + LANE * (worker as f64 + 0.5);
        html! {
            (heading("Faults", LANES_TOP + 8.0))
            @for worker in 0..self.workers { (rule(&format!("worker {worker}"), middle(worker))) }
            @if self.lane_count() > self.workers { (rule("store", middle(self.workers))) }
            @for fault in &self.faults {
                @let (x, end) = (self.x(fault.at), self.x(fault.at + fault.seconds));
                rect class={ "mark " (class(fault.kind)) } x=(x) y=(middle(fault.worker) - 7.0)
                    width=(tenths(end - x).max(4.0)) height="14" rx="2" {
                    title { (tell(fault)) }
                }
            }
        }
    }
}

fn heading(words: &str, top: f64) -> Markup {
    html! { text.panel x=(LEFT) y=(top - 14.0) { (words) } }
}

fn rule(label: &str, y: f64) -> Markup {
    html! {
        path.rule d={ "M" (LEFT) " " (y) "H" (RIGHT) } {}
        text.number x=(LEFT - 8.0) y=(y + 4.0) { (label) }
    }
}

fn class(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::Kill => "kill",
        FaultKind::Freeze => "freeze",
        FaultKind::PauseHolder => "pause",
        FaultKind::Skew => "skew",
        FaultKind::Store => "store",
        FaultKind::Partition
        | FaultKind::DelayedRequest
        | FaultKind::DelayedReply
        | FaultKind::LostRequest
        | FaultKind::LostReply => "network",
    }
}

fn describe(period: &Period) -> String {
    let Period { at, grants, wait_p50_ms: median, wait_max_ms: longest, .. } = period;
    format!("from {at:.1} s: {grants} grants, median wait {median:.1} ms, longest {longest:.1} ms")
}

fn tell(fault: &Fault) -> String {
    let extent = match fault.skew_ms {
        Some(millis) => format!(" to {:+.1} s from the real one", millis as f64 / 1000.0),
        None if fault.kind == FaultKind::Kill => String::new(),
        None => format!(" for {:.1} s", fault.seconds),
    };
    format!("at {:.1} s: {}{extent}", fault.at, fault.kind.label())
}

fn tenths(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}
