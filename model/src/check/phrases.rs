//! The words for actions and records. Scenario files are written in those for actions.

use std::fmt;

use leasehold_protocol::{Claim, Record, Tenure};

use super::bounds::{MAX_CLIENTS, client_name};
use super::moves::Move;
use super::state::{Action, MAX_FAULTS};

/// An action as a line of a scenario file.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |node: u8| client_name(node.into());
        match *self {
            Self::SetClocks { fast, ahead } => {
                write!(f, "clocks: {} fast, {} ahead", names(fast), names(ahead))
            }
            Self::Tick => write!(f, "a tick passes"),
            Self::Client(node, chosen) => write!(f, "{} {}", name(node), verb(chosen)),
            Self::Serve(node) => write!(f, "the store serves {}", name(node)),
            Self::Deliver(node) => write!(f, "{} gets the reply", name(node)),
            Self::LoseRequest(node) => write!(f, "{}'s request is lost", name(node)),
            Self::LoseReply(node) => write!(f, "{}'s reply is lost", name(node)),
            Self::Delay(node) => write!(f, "{}'s request is delayed", name(node)),
            Self::Throttle(node) => write!(f, "{}'s request is throttled", name(node)),
            Self::Land(index) => {
                write!(f, "delayed request {} lands", MAX_FAULTS as u8 - index)
            }
            Self::StepAllWalls => write!(f, "all wall clocks step forward"),
            Self::StepWall(node, by) => write!(
                f,
                "{}'s wall clock steps {}",
                name(node),
                if by > 0 { "forward" } else { "back" }
            ),
            Self::OtherCleanup => write!(f, "another name's cleanup raises the floor"),
        }
    }
}

pub(super) fn verb(chosen: Move) -> &'static str {
    match chosen {
        Move::Begin(0) => "begins",
        Move::Begin(_) => "begins a second claim",
        Move::Read => "reads",
        Move::ReadFloor => "reads the floor",
        Move::Write => "writes",
        Move::Renew => "renews",
        Move::Delete => "deletes",
        Move::RaiseFloor => "raises the floor",
        Move::Release(0) => "releases",
        Move::Release(_) => "releases its second claim",
        Move::Detach => "detaches",
        Move::TakeId => "takes its lease's id",
        Move::Shorten => "shortens its lease",
        Move::Guess => "guesses that there is no record",
        Move::Reserve => "hears a knock",
        Move::ProvePassword => "finds that its password matches",
        Move::Cancel(0) => "cancels",
        Move::Cancel(_) => "cancels its second claim",
        Move::TimeOut(0) => "times out",
        Move::TimeOut(_) => "times out its second claim",
        Move::Crash => "crashes",
    }
}

fn names(set: u8) -> String {
    let names: Vec<String> = (0..MAX_CLIENTS)
        .filter(|node| set >> node & 1 == 1)
        .map(|node| client_name(node).to_string())
        .collect();
    if names.is_empty() { "none".to_owned() } else { names.join(" and ") }
}

pub(super) fn describe_record(record: Option<&Record>) -> String {
    let describe = |claim: &Claim| {
        // A whole client draws its claims' ids, and tags each with the name of its call.
        let tag = claim.label.as_ref().and_then(|label| label.tag.as_deref());
        let id = tag.unwrap_or(claim.id.as_str());
        let marks = [
            (claim.revoked, ", revoked"),
            (claim.tenure == Tenure::Detached, ", detached"),
            (claim.tenure == Tenure::Lingering, ", lingering"),
        ];
        let marks: String =
            marks.into_iter().filter_map(|(has, mark)| has.then_some(mark)).collect();
        match claim.token {
            Some(token) => {
                format!("{id} holds (token {token}, heartbeat {}{marks})", claim.heartbeat.count)
            }
            None => format!("{id} waits (heartbeat {})", claim.heartbeat.count),
        }
    };
    let Some(record) = record else { return "no record".to_owned() };
    let claims = if record.claims.is_empty() {
        "free".to_owned()
    } else {
        record.claims.iter().map(describe).collect::<Vec<_>>().join("; ")
    };
    if record.checked { claims } else { format!("{claims}; unchecked") }
}
