//! Checks that every relative link in the manual leads to a file, and to a heading if it names one.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[test]
fn every_relative_link_resolves() {
    // cargo runs a test in its crate's directory.
    let pages: Vec<PathBuf> =
        ["../README.md", "../python/README.md", "../node/README.md", "../docs/**/*.md"]
            .into_iter()
            .flat_map(|pattern| glob::glob(pattern).unwrap().map(Result::unwrap))
            .collect();
    assert!(!pages.is_empty(), "the manual was not found");

    let mut broken = Vec::new();
    for page in pages {
        for link in relative_links(&fs::read_to_string(&page).unwrap()) {
            if !resolves(&page, &link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let page = Path::new("races.md");
    assert!(resolves(page, "race.svg"));
    assert!(resolves(page, "#the-catalogue"));
    assert!(!resolves(page, "no-such-page.md"));
    assert!(!resolves(page, "sema.md#the-catalogue"));
}

#[test]
fn links_are_found_in_tables_and_images_but_not_in_code() {
    let page = "| [a](a.md) |\n|---|\n| ![b](b.svg) |\n\n`[c](c.md)` [d](https://example.com)";
    assert_eq!(relative_links(page), ["a.md", "b.svg"]);
}

#[test]
fn anchors_follow_github() {
    let page = "# Lock files: `try_acquire`, re-run\n## Limits\n## Limits\n```sh\n# comment\n```";
    assert_eq!(anchors(page), ["lock-files-try_acquire-re-run", "limits", "limits-1"]);
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).iter().any(|found| found == anchor))
}

fn relative_links(markdown: &str) -> Vec<String> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES)
        .filter_map(|event| match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                Some(dest_url.into_string())
            }
            _ => None,
        })
        .filter(|link| !link.contains(':'))
        .collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(markdown: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut text = String::new();
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::Heading(_)) => {
                let mut slug = text.to_lowercase().replace(' ', "-");
                slug.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
                let numbered = (1..).map(|n| format!("{slug}-{n}"));
                let unused =
                    [slug.clone()].into_iter().chain(numbered).find(|a| !anchors.contains(a));
                anchors.extend(unused);
            }
            _ => {}
        }
    }
    anchors
}
