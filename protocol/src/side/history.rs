//! A lock's latest holds, and the periods in which its job has run.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::record::UnknownFields;
use crate::{Claim, ClaimId, Forced, Name, Record, Token, Unreadable, WallTime, Writer};

const HOLDS_KEPT: usize = 20;
/// A set and not just the latest, so that a host whose clock is a period out cancels no other period.
const PERIODS_KEPT: usize = 256;

/// What a history's key holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// Newest first.
    pub holds: Vec<HistoryEntry>,
    /// The latest run of each period, newest first.
    pub periods: Vec<Run>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// One hold. Its token tells it from all others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// Its claim.
    pub id: ClaimId,
    /// As in its claim.
    pub owner: SmolStr,
    /// As in its claim.
    pub host: SmolStr,
    /// As in its claim.
    pub tag: Option<SmolStr>,
    /// The token that it was granted.
    pub token: Token,
    /// When that was.
    pub since: WallTime,
    /// When it ended or, if its holder died, when that was noticed.
    pub until: Option<WallTime>,
    /// How it ended. A revocation is known before the end.
    pub outcome: Option<Ending>,
    /// How its work ended, if its holder said.
    pub exit_status: Option<i32>,
    /// The period that it ran for.
    pub period: Option<SmolStr>,
    /// Who ended it by force.
    pub forced: Option<Forced>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// How a hold ended. Of two accounts of one hold, the later variant stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It ran out. Others also assume this of a holder that has gone without a word.
    Expired,
    /// Its holder let go.
    Released,
    /// It was asked to leave.
    Revoked,
    /// It was removed while it was valid.
    Broken,
}

/// A stretch of time in which a job is to succeed once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Period {
    /// What all hosts call it.
    pub label: SmolStr,
    /// A run that does not succeed may be followed by another.
    pub retries: bool,
    /// Tells the call that asks from all others, so that it can start again before its caller has a guard.
    pub(crate) runner: Writer,
}

impl Period {
    /// The period that all hosts call `label`.
    pub fn new(label: &str, retries: bool) -> Self {
        Self { label: label.into(), retries, runner: Writer::from_random(0) }
    }
}

/// The latest run of a period.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    /// The period's label.
    pub period: SmolStr,
    /// That of its hold.
    pub token: Token,
    /// It has succeeded.
    pub succeeded: bool,
    /// Another may follow it, if it has not.
    pub retries: bool,
    runner: Writer,
}

/// News for a history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Note {
    /// What is known of some holds. It is added to what is there.
    pub(crate) entries: Vec<HistoryEntry>,
    /// The first of them begins, beside the holders with these tokens. All earlier holds are over.
    pub(crate) begins_beside: Option<Vec<Token>>,
    /// The first of them runs for this period.
    pub(crate) period: Option<Period>,
}

impl HistoryEntry {
    /// `None` unless the claim holds, and has asked to be in the history.
    pub(crate) fn of(claim: &Claim) -> Option<Self> {
        let label = claim.label.as_deref().filter(|label| label.history)?;
        let (until, outcome, exit_status, period, forced, unknown) = Default::default();
        Some(Self {
            id: claim.id.clone(),
            owner: label.owner.clone(),
            host: label.host.clone(),
            tag: label.tag.clone(),
            token: claim.first_token()?,
            since: claim.since,
            until,
            outcome,
            exit_status,
            period,
            forced,
            unknown,
        })
    }

    pub(crate) fn end(&mut self, outcome: Ending, at: Option<WallTime>) {
        (self.outcome, self.until) = (self.outcome.max(Some(outcome)), self.until.or(at));
    }

    fn learn(&mut self, news: &Self) {
        self.outcome = self.outcome.max(news.outcome);
        self.until = self.until.into_iter().chain(news.until).min();
        self.exit_status = self.exit_status.or(news.exit_status);
        self.period = self.period.take().or_else(|| news.period.clone());
        self.forced = self.forced.take().or_else(|| news.forced.clone());
    }

    /// Brings a hold that has not been seen to end up to date, by a record that was read after it.
    pub fn settle(&mut self, record: Option<&Record>, wall: WallTime) {
        let mut holders = record.into_iter().flat_map(Record::holders);
        match holders.find(|claim| claim.first_token() == Some(self.token)) {
            None => self.end(Ending::Expired, None),
            Some(claim) => {
                let ran_out = claim.is_overdue(wall).then(|| claim.wall_deadline());
                if claim.revoked || ran_out.is_some() {
                    self.end(if claim.revoked { Ending::Revoked } else { Ending::Expired }, ran_out)
                }
            }
        }
    }
}

impl History {
    /// The key of a lock's history.
    pub fn key(name: &Name) -> String {
        name.side_key("history")
    }

    /// Reads what that key holds, if anything.
    pub fn decode(name: &Name, body: Option<&[u8]>) -> Result<Self, Unreadable> {
        super::open(name, body)
    }

    /// The body to store, less the oldest holds if it would be too large. `write_id` must be fresh.
    pub fn encode(mut self, name: &Name, write_id: u64, max_bytes: usize) -> Vec<u8> {
        loop {
            let body = super::seal(&self, name, write_id);
            if body.len() <= max_bytes || self.holds.pop().is_none() {
                return body;
            }
        }
    }

    /// The run that keeps a call from running `period`, if there is one.
    pub(super) fn finished(&self, period: &Period) -> Option<Run> {
        let run = self.periods.iter().find(|run| run.period == period.label)?;
        let is_last = !(run.retries && period.retries) && run.runner != period.runner;
        (run.succeeded || is_last).then(|| run.clone())
    }

    /// Fails if the note begins a period that is not to be run again.
    pub(super) fn with(&self, note: &Note) -> Result<Self, Run> {
        let (mut history, Some(first)) = (self.clone(), note.entries.first()) else {
            return Ok(self.clone());
        };
        if let Some(holders) = &note.begins_beside {
            note.period.iter().find_map(|it| self.finished(it)).map_or(Ok(()), Err)?;
            let earlier = history.holds.iter_mut().filter(|hold| hold.token < first.token);
            for hold in
                earlier.filter(|hold| hold.until.is_none() && !holders.contains(&hold.token))
            {
                hold.end(Ending::Expired, Some(first.since));
            }
        }
        if let Some(period) = &note.period {
            history.note_run(period, first);
        }
        for entry in &note.entries {
            match history.holds.iter_mut().find(|hold| hold.token == entry.token) {
                Some(hold) => hold.learn(entry),
                None => history.holds.push(entry.clone()),
            }
        }
        history.holds.sort_by_key(|hold| Reverse(hold.token));
        history.holds.truncate(HOLDS_KEPT);
        Ok(history)
    }

    /// A success stands even if its runner has lost the lock, since the work was done.
    fn note_run(&mut self, Period { label, retries, runner }: &Period, hold: &HistoryEntry) {
        let succeeded = hold.exit_status == Some(0);
        let run = Run {
            period: label.clone(),
            token: hold.token,
            succeeded,
            retries: *retries,
            runner: *runner,
        };
        match self.periods.iter_mut().find(|other| other.period == *label) {
            Some(other) if (other.succeeded, other.token) < (succeeded, run.token) => *other = run,
            Some(_) => {}
            None => {
                self.periods.insert(0, run);
                self.periods.truncate(PERIODS_KEPT);
            }
        }
    }
}
