//! The architecture page says how the source is laid out. This holds the source to it.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that begins with `crate::`, in code and not in comments.
fn roots(source: &str) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next().map(str::to_owned)).collect()
}

fn assert_layers(source: &str, layers: &[&str]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(source);
    let exports = fs::read_to_string(source.join("lib.rs")).unwrap();
    // A name at the crate's root belongs to the folder that it is exported from.
    let layer_of = |root: &str| {
        let export = exports.split("pub use ").skip(1).map(|rest| rest.split(';').next().unwrap());
        let folder = export.into_iter().find(|names| words(names).any(|name| name == root));
        let folder = folder.and_then(|names| words(names).next()).unwrap_or(root);
        layers.iter().position(|layer| *layer == folder)
    };
    let mut checked = 0;
    for (level, layer) in layers.iter().enumerate() {
        for file in sources(&source.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            for root in roots(text.split("#[cfg(test)]\nmod tests").next().unwrap()) {
                let used = layer_of(&root).unwrap_or_else(|| panic!("{root} is in no layer"));
                assert!(used <= level, "{} uses {root}, of {}", file.display(), layers[used]);
                checked += 1;
            }
        }
    }
    assert!(checked > 50, "only {checked} imports were found");
}

#[test]
fn the_protocols_imports_run_one_way() {
    assert_layers(
        "protocol/src",
        &["rare", "time", "backoff", "record", "lock", "pacing", "side", "client"],
    );
}

#[test]
fn the_librarys_imports_run_one_way() {
    assert_layers("impl/src", &["store", "stores", "types", "runtime", "admin", "api"]);
}

/// `cargo install --git` looks in every folder that is not hidden, and gives up if two packages have programs.
#[test]
fn only_one_package_has_a_program() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manifests = ["*/Cargo.toml", "*/*/Cargo.toml"].into_iter().flat_map(|pattern| {
        let pattern = format!("{}/{pattern}", glob::Pattern::escape(root.to_str().unwrap()));
        let visible =
            glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        glob::glob_with(&pattern, visible).unwrap().map(Result::unwrap)
    });
    let has_program = |manifest: &PathBuf| {
        ["src/main.rs", "src/bin"].iter().any(|it| manifest.with_file_name(it).exists())
            || fs::read_to_string(manifest).unwrap().contains("[[bin]]")
    };
    assert_eq!(manifests.filter(has_program).collect::<Vec<_>>(), [root.join("cli/Cargo.toml")]);
}
