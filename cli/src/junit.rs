//! Results as JUnit XML.

use maud::html;

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) seconds: f64,
    pub(crate) result: Verdict,
    pub(crate) output: String,
}

pub(crate) enum Verdict {
    Passed,
    Violated {
        property: String,
        text: String,
    },
    /// A search that was cut short is an error, never a pass or a skip.
    Incomplete(String),
    #[cfg_attr(not(unix), expect(dead_code, reason = "only an audit skips, and it needs Unix"))]
    Skipped(String),
}

/// The results of `leasehold COMMAND`.
pub(crate) fn render(command: &str, seconds: f64, cases: &[Case]) -> String {
    let count = |is: fn(&Verdict) -> bool| cases.iter().filter(|case| is(&case.result)).count();
    let suites = html! {
        testsuites {
            testsuite name={ "leasehold " (command) } tests=(cases.len())
                failures=(count(|it| matches!(it, Verdict::Violated { .. })))
                errors=(count(|it| matches!(it, Verdict::Incomplete(_)))) time=(format!("{seconds:.3}"))
                skipped=(count(|it| matches!(it, Verdict::Skipped(_)))) {
                @for case in cases {
                    testcase classname={ "leasehold." (command) } name=(case.name) time=(format!("{:.3}", case.seconds)) {
                        @match &case.result {
                            Verdict::Passed => {}
                            Verdict::Violated { property, text } => {
                                failure type=(property) message={ (property) " is violated" } { (text) }
                            }
                            Verdict::Incomplete(why) => { error type="incomplete" message=(why) {} }
                            Verdict::Skipped(why) => { skipped message=(crate::output::Safe(why)) {} }
                        }
                        system-out { (case.output) }
                    }
                }
            }
        }
    };
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", suites.into_string())
}
