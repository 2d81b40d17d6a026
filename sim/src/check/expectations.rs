//! A call comes to what its step says that it will.

use std::time::Duration;

use super::facts::{CallSpan, Facts};
use super::records::Form;
use super::{Property, Violation};
use crate::scenario::{Key, Op};
use crate::shown::Shown;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let judge = |span: &CallSpan<'_>| {
        let step = span.call.step.as_ref()?;
        let what = finds_otherwise(facts, span, step)
            .or_else(|| answers_otherwise(span, step))
            .or_else(|| asks_too_much(facts, span, step))?;
        let detail = format!("{} {what}", span.describe(facts));
        Some(Property::Expectation.violated(span.ended().min(facts.end()), detail))
    };
    facts.calls.values().filter_map(judge).collect()
}

fn finds_otherwise(facts: &Facts<'_>, span: &CallSpan<'_>, step: &Op) -> Option<String> {
    let name = step.names.first().filter(|_| step.has(Key::Finding))?;
    let record = facts.logs.get(&**name).map(|log| &log.writes[log.index_at(span.began)]);
    let claims = record.filter(|it| it.form != Form::Deleted).map(|it| it.claims.len() as i32);
    (claims != step.number(Key::Finding))
        .then(|| claims.map_or("finds no record".to_owned(), |it| format!("finds {it} claims")))
}

fn answers_otherwise(span: &CallSpan<'_>, step: &Op) -> Option<String> {
    let told = span.shown.iter().filter_map(|(at, shown)| match shown {
        Shown::Words(words) => Some((*at, words.trim())),
        _ => None,
    });
    let at = match step.word(Key::Told) {
        None => span.answered(),
        Some(phrases) if let Some((at, _)) = told.clone().find(|it| says(it.1, phrases)) => at,
        Some(_) => {
            let all: Vec<_> = told.map(|(_, words)| words).collect();
            return Some(format!("is told only this: {}", all.join("; ")));
        }
    };
    let (least, most) = (step.time(Key::NotWithin), step.time(Key::Within));
    let allowed = least.unwrap_or_default()..=most.unwrap_or(Duration::MAX);
    (!allowed.contains(&(at - span.began))).then(|| match at {
        Duration::MAX => "has no answer".to_owned(),
        at => format!("has its answer after {:.3?}", at - span.began),
    })
}

/// Whether `text` has the words of each of the phrases, which `+` separates. Letter case and
/// punctuation do not count.
fn says(text: &str, phrases: &str) -> bool {
    let words = |text: &str| {
        let words = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        words.fold(" ".to_owned(), |all, word| all + &word.to_lowercase() + " ")
    };
    let text = words(text);
    phrases.split('+').all(|phrase| text.contains(&words(phrase)))
}

fn asks_too_much(facts: &Facts<'_>, span: &CallSpan<'_>, step: &Op) -> Option<String> {
    let most = step.number(Key::Requests)?;
    let sent = facts.requests(span.client, span.ended());
    let count = sent.iter().filter(|it| it.sent >= span.began && !it.is_knock()).count();
    (count > most as usize).then(|| format!("makes {count} requests"))
}
