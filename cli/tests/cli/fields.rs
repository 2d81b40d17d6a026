//! The paths and types of the JSON that real runs print, against their snapshots in api/json.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::checkout::assert_snapshot;
use crate::support::Sandbox;

/// Objects whose keys are data, and so no promise.
const MAPS: [&str; 2] = [".coverage.", ".errors"];

type Fields = BTreeMap<(String, String), BTreeSet<&'static str>>;

fn collect(command: &str, path: &str, value: &Value, fields: &mut Fields) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| collect(command, &format!("{path}[]"), item, fields));
            "array"
        }
        Value::Object(_) if MAPS.iter().any(|map| path.starts_with(map)) => "map",
        Value::Object(members) => {
            for (key, member) in members {
                collect(command, &format!("{path}.{key}"), member, fields);
            }
            "object"
        }
    };
    fields.entry((command.to_owned(), path.to_owned())).or_default().insert(kind);
}

/// Compares what each command printed, over all its runs, with one snapshot.
pub(crate) fn assert_fields<'a>(file: &str, printed: impl IntoIterator<Item = (&'a str, Value)>) {
    let mut fields = Fields::new();
    printed.into_iter().for_each(|(command, value)| collect(command, "", &value, &mut fields));
    let lines = fields.into_iter().map(|((command, path), kinds)| {
        format!("{command} ${path}: {}", Vec::from_iter(kinds).join(" | "))
    });
    assert_snapshot(&format!("json/{file}.txt"), &lines.collect::<Vec<_>>());
}

/// Runs a command with `--json`, and expects an exit code.
fn run<'a>(sandbox: &Sandbox, (command, rest, exit): (&'a str, &str, i32)) -> (&'a str, Value) {
    (command, sandbox.run(&format!("{command} --json {rest}")).exits(exit).json())
}

#[test]
fn of_locking() {
    let sandbox = Sandbox::new();
    sandbox.run("acquire queue --lease 1h --limit 1 --tag first --max-skew 1s").exits(0);
    let _waiter = sandbox.start("acquire queue --lease 1h");
    sandbox.await_waiters("queue", 1);
    sandbox.run("run nightly --once-per 10y --tag first -- true").exits(0);
    let runs = [
        ("try", "job --id a --lease 1h", 0),
        ("try", "queue", 1),
        ("acquire", "other --lease 1h", 0),
        ("acquire", "job --timeout 0", 1),
        ("run", "job -n -- true", 1),
        ("renew", "job --id a --lease 1h", 0),
        ("status", "job", 1),
        ("status", "queue", 1),
        ("list", "", 0),
        ("delete", "job", 1),
        ("release", "job --id a", 0),
        ("release", "other --force", 0),
        ("release", "other --force --now", 0),
        ("wait", "job", 0),
        ("cleanup", "--dry-run", 0),
        ("repair", "job", 0),
        ("run", "nightly --once-per 10y --no-retry --tag first -- false", 0),
        ("history", "nightly", 0),
        ("acquire", "kept --id a --history", 0),
        ("get", "kept", 0),
        ("put", "kept --id a", 0),
        ("get", "kept", 0),
        ("history", "kept", 0),
        ("release", "kept --force --reason stuck", 0),
        ("status", "kept", 1),
        ("history", "kept", 0),
    ];
    assert_fields("locking", runs.map(|it| run(&sandbox, it)));
}

#[test]
fn of_checking() {
    let sandbox = Sandbox::new();
    let small = "--clients 2 --faults 0 --renewals 0 --threads 1";
    let runs = [
        ("check", small, 0),
        ("check", &format!("{small} --max-skew 1s --skew 2s --save skew.txt"), 1),
        ("race replay", "skew.txt", 1),
        ("race list", "", 0),
        ("race show", "check-then-set", 0),
        ("race show", "check-then-set --store memory://", 0),
        ("sim", "--seed 1", 0),
        ("sim", "--seeds 0..30 --max-drift 1% --drift 50% --only pause,partition", 1),
    ];
    assert_fields("checking", runs.map(|it| run(&sandbox, it)));
}

#[test]
fn of_the_other_commands() {
    let sandbox = Sandbox::new();
    sandbox.run("sema try held --tag first").exits(0);
    let runs = [
        ("bench", "--store memory:// --duration 1ms --rounds 1", 0),
        ("completions", "bash", 0),
        ("cost", "--every 1d --hold 1s --lease 3s", 0),
        ("doctor", "--store memory://", 0),
        ("man", "", 0),
        ("man", "--dir pages", 0),
        ("report", "sim --seeds 1", 0),
        ("sema status", "free", 0),
        ("sema status", "held", 1),
        ("sema try", "held", 1),
    ];
    assert_fields("other", runs.map(|it| run(&sandbox, it)));
}
