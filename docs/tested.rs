//! Tests of the manual: its Rust examples run as doctests, and its links must resolve.
//!
//! To have a page's examples run, add a line below. rustdoc takes a fence with no language for Rust,
//! so mark such a fence `text`.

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
    sema: "sema.md",
}
