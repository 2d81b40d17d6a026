//! The manual's command lines, run in order on a file store. A unit test parses those left out.

use std::fs;

use crate::checkout::{Example, examples};
use crate::cookbook::install;
use crate::support::Sandbox;

/// Whether a call takes only seconds.
fn is_quick(call: &[String]) -> bool {
    let has = |word: &str| call.iter().any(|it| it == word);
    match call.get(1).map(String::as_str) {
        Some("bench" | "report" | "torture") => false,
        Some("check") => call.len() > 2 && !has("--deep") && !has("--explore"),
        Some("sim") => !has("--seeds") && !has("--require-coverage"),
        _ => true,
    }
}

/// The line as written, but for a simulation, which is cut to its first seeds.
fn script(Example { line, calls, .. }: &Example) -> String {
    if calls.iter().flatten().any(|word| word == "--seed") {
        return line.clone();
    }
    line.replace("leasehold sim", "leasehold sim --seeds 0..60")
}

#[test]
fn the_quick_examples_run() {
    let mut examples = examples();
    // The cookbook has tests of its own, and a server that a page names is not this test's to touch.
    let names_a_server = |line: &str| line.contains("://") || line.contains("--server");
    examples.retain(|it| !it.page.ends_with("cookbook.md") && !names_a_server(&it.line));
    examples.retain(|it| it.calls.iter().all(|call| is_quick(call)));
    assert!(examples.len() >= 12, "only {examples:#?}");

    for page in examples.chunk_by(|a, b| a.page == b.page) {
        let sandbox = Sandbox::new();
        fs::create_dir_all(sandbox.path(".cargo/bin")).unwrap();
        install(&sandbox, "../deploy.sh", "true");
        for example in page {
            let finished = sandbox.script(&script(example));
            // Some examples find a violation, or a lock that is held.
            let answered = finished.code == 1 && !finished.stdout.is_empty();
            assert!(finished.code == 0 || answered, "{}: {finished:#?}", example.page.display());
        }
    }
}
