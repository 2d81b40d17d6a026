//! The results as JUnit XML. A search that was cut short is an error, never a pass or a skip.

use leasehold_model::Verdict;
use maud::html;

use super::Summary;

pub(super) fn render(summary: &Summary) -> String {
    let count = |verdict| summary.runs.iter().filter(|run| run.verdict == verdict).count();
    let suites = html! {
        testsuites {
            testsuite name="leasehold check" tests=(summary.runs.len()) failures=(count(Verdict::Violated))
                errors=(count(Verdict::Incomplete)) time=(format!("{:.3}", summary.seconds)) {
                @for run in &summary.runs {
                    testcase classname="leasehold.check" name=(run.name) time=(format!("{:.3}", run.seconds)) {
                        @if let Some(violation) = &run.violation {
                            failure type=(violation.property) message={ (violation.property) " is violated" } {
                                (violation.timeline.to_text(120))
                            }
                        } @else if run.verdict != Verdict::Exhaustive {
                            error type="incomplete" message={ "the search is incomplete after " (run.states) " states" } {}
                        }
                        system-out { (run.states) " states\n" (run.bounds.join("\n")) }
                    }
                }
            }
        }
    };
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", suites.into_string())
}
