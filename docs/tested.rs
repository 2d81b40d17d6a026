//! Tests of the manual: its Rust examples run as doctests, and its links must resolve.
//!
//! To have a page's examples run, add a line below. rustdoc takes a fence with no language for Rust,
//! so mark such a fence `text`.

#[cfg(test)]
mod layers;
#[cfg(test)]
mod links;

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    ci: "ci.md",
    library: "library.md",
    migrating_gcslock: "migrating/gcslock.md",
    migrating_lockedb: "migrating/lockedb.md",
    migrating_sema: "migrating/sema.md",
    readme: "../README.md",
    recipes: "recipes.md",
    sema: "sema.md",
    simulator: "simulator.md",
}
