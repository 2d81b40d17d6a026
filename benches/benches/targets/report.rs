//! The report as Markdown, echoed as it grows.

use std::fmt::Display;

use leasehold_bench::figure;

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) text: String,
    pub(crate) missed: usize,
    pub(crate) targets: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Report {
    pub(crate) fn line(&mut self, line: impl Display) {
        eprintln!("{line}");
        self.text += &format!("{line}\n");
    }

    /// A heading, the method, and the head of a table.
    pub(crate) fn section(&mut self, heading: &str, method: &str, columns: &[&str]) {
        self.line(format_args!("\n## {heading}\n\n{method}\n"));
        self.row(columns);
        self.line(format_args!("|{}", "---|".repeat(columns.len())));
    }

    /// A section whose rows come from [`Self::judge`].
    pub(crate) fn targets(&mut self, heading: &str, method: &str) {
        self.section(heading, method, &["", "target", "measured", "met", "detail"]);
    }

    pub(crate) fn row(&mut self, cells: &[&str]) {
        self.line(format_args!("| {} |", cells.join(" | ")));
    }

    pub(crate) fn judge(&mut self, what: &str, target: Target, measured: f64, detail: &str) {
        let (target, met) = match target {
            Target::AtMost(bound) => (format!("at most {}", plain(bound)), measured <= bound),
            Target::AtLeast(bound) => (format!("at least {}", plain(bound)), measured >= bound),
        };
        self.targets += 1;
        self.missed += usize::from(!met);
        self.row(&[what, &target, &plain(measured), if met { "yes" } else { "**no**" }, detail]);
    }
}

fn plain(value: f64) -> String {
    let text = figure(value);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}
