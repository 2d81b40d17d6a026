//! Writes a record's body. Every write of a lock takes this way, so its field names are spelled out here
//! and not escaped anew each time.

use std::io::Write;

use serde::Serialize;

use super::json::{ReservationJson, format_with, millis};
use super::{Claim, Label, Mode, Name, Record, Tenure, UnknownFields};
use crate::WallTime;

/// Adds `,"name":` and then the value, by the named method.
macro_rules! field {
    ($body:ident, $name:literal, $method:ident($value:expr)) => {
        $body.raw(concat!(",\"", $name, "\":")).$method($value)
    };
}

struct Body {
    bytes: Vec<u8>,
    /// The time that was written last, and where. A new claim's are those of its record.
    time: Option<(WallTime, std::ops::Range<usize>)>,
}

impl Record {
    /// The body to store. `write_id` must be fresh, since some stores' versions are content hashes.
    pub fn encode(&self, name: &Name, write_id: u64) -> Vec<u8> {
        let room = 160 + name.as_str().len() + 352 * self.claims.len();
        let mut body = Body { bytes: Vec::with_capacity(room), time: None };
        body.raw("{\"format\":").number(format_with(self.epoch));
        field!(body, "name", json(name.as_str()));
        field!(body, "write", raw("\"")).hex(write_id).raw("\"");
        field!(body, "updated", time(self.updated));
        field!(body, "token", number(self.token.get()));
        field!(body, "checked", raw(if self.checked { "true" } else { "false" }));
        self.epoch.map(|epoch| field!(body, "epoch", json(&epoch)));
        self.unclean.then(|| field!(body, "unclean", raw("true")));
        if !self.evicted.is_empty() {
            field!(body, "ousted", json(&self.evicted));
        }
        if !self.notices.is_empty() {
            field!(body, "notices", json(&self.notices));
        }
        if let Some(reservation) = self.reservation {
            field!(body, "reserved", json(&ReservationJson::from(reservation)));
        }
        field!(body, "claims", raw("["));
        for (place, claim) in self.claims.iter().enumerate() {
            body.raw(if place == 0 { "{\"id\":" } else { ",{\"id\":" });
            match &claim.label {
                Some(label) => body.claim(claim, label),
                None => body.claim(claim, &Label::default()),
            }
        }
        body.raw("]");
        self.unknown.iter().for_each(|unknown| body.unknown(unknown));
        body.raw("}\n");
        body.bytes
    }
}

impl Body {
    fn claim(&mut self, claim: &Claim, label: &Label) {
        self.json(claim.id.as_str());
        field!(self, "owner", json(label.owner.as_str()));
        field!(self, "host", json(label.host.as_str()));
        field!(self, "pid", number(label.pid));
        if let Some(tag) = &label.tag {
            field!(self, "tag", json(tag.as_str()));
        }
        match claim.mode {
            Mode::Exclusive => field!(self, "mode", raw("\"exclusive\"")),
            mode => field!(self, "mode", json(&mode)),
        };
        field!(self, "priority", number(claim.priority));
        if let Some(token) = claim.token {
            field!(self, "token", number(token.get()));
        }
        field!(self, "since", time(claim.since));
        field!(self, "lease_ms", number(millis(claim.lease)));
        field!(self, "renew_every_ms", number(millis(claim.renew_every)));
        if !claim.round_trip.is_zero() {
            field!(self, "round_trip_ms", number(millis(claim.round_trip)));
        }
        if let Some(skew) = claim.max_skew {
            field!(self, "max_skew_ms", number(millis(skew)));
        }
        field!(self, "writer", number(claim.heartbeat.writer.get()));
        field!(self, "beat", number(claim.heartbeat.count));
        field!(self, "stamp", time(claim.stamp));
        if claim.tenure != Tenure::Attached {
            field!(self, "tenure", json(&claim.tenure));
        }
        claim.revoked.then(|| field!(self, "revoked", raw("true")));
        claim.takeover.then(|| field!(self, "takeover", raw("true")));
        claim.after_unclean.then(|| field!(self, "after_unclean", raw("true")));
        claim.upgrading.then(|| field!(self, "upgrading", raw("true")));
        claim.upgraded_from.map(|token| field!(self, "upgraded_from", number(token.get())));
        label.history.then(|| field!(self, "history", raw("true")));
        label.detaches.then(|| field!(self, "detaches", raw("true")));
        if let Some(password) = &label.password {
            field!(self, "password", json(password.as_str()));
        }
        if !label.holding.is_empty() {
            field!(self, "holding", json(&label.holding));
        }
        self.unknown(&label.unknown);
        self.raw("}");
    }

    fn unknown(&mut self, fields: &UnknownFields) {
        for (name, value) in fields {
            self.raw(",").json(name).raw(":").json(value);
        }
    }

    fn raw(&mut self, text: &str) -> &mut Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    fn hex(&mut self, number: u64) -> &mut Self {
        self.bytes.extend_from_slice(&super::hex_digits(number));
        self
    }

    fn json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.bytes, value).expect("every key is text");
        self
    }

    fn time(&mut self, time: WallTime) -> &mut Self {
        let start = self.bytes.len();
        match self.time.take() {
            Some((last, text)) if last == time => self.bytes.extend_from_within(text),
            _ => write!(self.bytes, "\"{time}\"").expect("a Vec takes any write"),
        }
        self.time = Some((time, start..self.bytes.len()));
        self
    }
}
