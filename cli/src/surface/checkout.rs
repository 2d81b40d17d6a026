//! What tests read from the checkout: the snapshots in api/, and the manual's command lines.
//!
//! The tests in tests/cli share this file.

use std::path::{Path, PathBuf};
use std::{env, fs};

const UPDATE: &str = "LEASEHOLD_UPDATE_API";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Compares `lines` with a file of api/, or rewrites the file if the environment says so.
#[track_caller]
pub(crate) fn assert_snapshot(file: &str, lines: &[String]) {
    let path = root().join("api").join(file);
    if env::var_os(UPDATE).is_some_and(|value| value == "1") {
        fs::write(&path, lines.join("\n") + "\n").unwrap();
    }
    let recorded = fs::read_to_string(&path).unwrap_or_default();
    let recorded: Vec<_> = recorded.lines().map(String::from).collect();
    let gone: Vec<_> = recorded.iter().filter(|line| !lines.contains(line)).collect();
    let new: Vec<_> = lines.iter().filter(|line| !recorded.contains(line)).collect();
    assert!(
        recorded == lines,
        "api/{file} differs. If that is meant, run again with {UPDATE}=1.\n\
         gone: {gone:#?}\nnew: {new:#?}"
    );
}

/// A line of the manual that calls `leasehold`.
#[derive(Debug)]
pub(crate) struct Example {
    pub(crate) page: PathBuf,
    pub(crate) line: String,
    /// The words of each call, from `leasehold` on.
    pub(crate) calls: Vec<Vec<String>>,
}

/// Every such line in a shell block of the README or of docs/, in order.
pub(crate) fn examples() -> Vec<Example> {
    let root = glob::Pattern::escape(root().to_str().unwrap());
    let pages =
        ["README.md", "docs/**/*.md"].map(|it| glob::glob(&format!("{root}/{it}")).unwrap());
    let mut examples = Vec::new();
    for page in pages.into_iter().flatten().map(Result::unwrap) {
        let text = fs::read_to_string(&page).unwrap().replace("\\\n", " ");
        for line in shell_lines(&text) {
            let calls = calls(line);
            if !calls.is_empty() {
                examples.push(Example { page: page.clone(), line: line.to_owned(), calls });
            }
        }
    }
    examples
}

fn shell_lines(page: &str) -> impl Iterator<Item = &str> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.flat_map(|(language, block)| {
        block.lines().filter_map(move |line| match language.trim() {
            "sh" | "bash" | "shell" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        })
    })
}

fn calls(line: &str) -> Vec<Vec<String>> {
    let flat = line.replace("$(", " ; ").replace([')', ';'], " ; ");
    let words = shlex::split(&flat).unwrap_or_else(|| panic!("unbalanced quotes in `{line}`"));
    let ends =
        |word: &String| word.starts_with([';', '&', '|', '<', '>']) || word.starts_with("2>");
    let before_program = |word: &&String| word.contains('=') || ["if", "exec"].contains(&&***word);
    let commands = words.split(ends).map(|words| words.iter().skip_while(before_program).cloned());
    let is_ours = |words: &Vec<String>| words.first().is_some_and(|word| word == "leasehold");
    commands.map(Iterator::collect).filter(is_ours).collect()
}
