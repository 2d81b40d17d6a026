//! Whoever reads or writes a lock's value has every update that was confirmed before it asked. A write that
//! is confirmed after another has that one's update, or is in it.

use super::facts::Facts;
use super::{Property, Violation};
use crate::history::Event;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let (mut confirmed, mut found) = (Vec::new(), Vec::new());
    for entry in &facts.history.entries {
        let Event::ValueUsed { name, asked, updates, by } = &entry.event else { continue };
        let is_lost = |(lock, at, call, had): &&(_, _, u64, &Vec<u64>)| {
            let is_rival = by.is_some_and(|own| !had.contains(&own));
            *lock == name && (at < asked || is_rival) && !updates.contains(call)
        };
        if let Some((.., call, _)) =
            confirmed.iter().find(is_lost).filter(|_| !facts.is_purged(name))
        {
            let whose = facts.name_of(facts.calls.get(call).map(|span| span.client));
            let detail = format!(
                "{} finds {name:?}'s value without {whose}'s update",
                facts.name_of(entry.client)
            );
            found.push(Property::NoLostUpdate.violated(entry.at, detail));
        }
        confirmed.extend(by.map(|call| (name, entry.at, call, updates)));
    }
    found
}
