//! Prints the public items in a file of rustdoc's JSON, one a line.

/// No program on stable Rust can name these.
const UNSTABLE_TRAITS: [&str; 2] = ["core::marker::Freeze", "core::marker::UnsafeUnpin"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args_os().nth(1).ok_or("name a file of rustdoc's JSON")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    for item in api.items().map(ToString::to_string) {
        if !UNSTABLE_TRAITS.iter().any(|name| item.contains(name)) {
            println!("{item}");
        }
    }
    Ok(())
}
