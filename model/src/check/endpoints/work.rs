//! What callers do besides holding: changing mode, updating a value, running a period, cancelling others.

use leasehold_protocol::{
    Admin, AdminOp, Answer, CallId, ClaimId, Failure, Forced, Holder, Input, Mode, Outcome, SideOp,
    Token,
};

use super::client::{Caller, Guard, Stimulus, Turn};
use super::setup::{LOCKS, MAX_CALLS, Script, name};
use super::{Endpoints, State};
use crate::check::property::Property;
use crate::check::witness::Witness;

/// What a call is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Holds,
    /// It may upgrade, and then downgrade.
    Converts,
    /// It reads the value and writes it back with its own bit set, without looking at its guard.
    Updates,
    /// It runs the one period, and may succeed.
    RunsOnce {
        retries: bool,
    },
    /// It is one of its client's calls of this kind, which want this many locks between them.
    Chooses {
        most: u16,
    },
    /// It takes no lock, and cancels this call by force.
    Cancels(usize),
}

/// How far a call's work has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    #[default]
    Unstarted,
    /// Its caller has had a guard.
    Granted,
    Upgrading,
    Upgraded,
    Downgrading,
    Reading,
    Read(u8),
    Writing,
    /// Its write is confirmed, its period has succeeded, or its target was cancelled while it waited.
    Succeeded,
    /// It was told of a rival, a later holder, a finished period, another choice or a cancellation.
    Refused,
    Done,
}

/// The calls for a value come after all others, and after `close`.
pub(super) const SIDE_CALLS: u64 = MAX_CALLS as u64 + 1;

impl Work {
    /// What its caller, which has had a guard, can do next.
    pub(super) fn next(self, call: u8, stage: Stage, is_valid: bool) -> Option<Stimulus> {
        match (self, stage) {
            (Self::Updates, Stage::Granted | Stage::Read(_)) => Some(Stimulus::Work(call)),
            (Self::Converts, Stage::Granted | Stage::Upgraded)
            | (Self::RunsOnce { .. }, Stage::Granted) => is_valid.then_some(Stimulus::Work(call)),
            (Self::Converts, Stage::Upgrading) => Some(Stimulus::TakeBack(call)),
            _ => None,
        }
    }

    pub(super) fn describe(self) -> Option<String> {
        Some(match self {
            Self::Holds | Self::Cancels(_) => return None,
            Self::Converts => "and may upgrade and then downgrade".to_owned(),
            Self::Updates => "and may update its value, even when it is stale".to_owned(),
            Self::RunsOnce { retries: true } => "once a period".to_owned(),
            Self::RunsOnce { retries: false } => "once a period, with no retry".to_owned(),
            Self::Chooses { most } => format!("in a choice of {most}"),
        })
    }
}

impl Stage {
    /// What a timeline says of a call that has just come this far.
    pub(super) fn news(self) -> Option<&'static str> {
        match self {
            Self::Unstarted | Self::Granted | Self::Done => None,
            Self::Upgrading => Some("asks to upgrade"),
            Self::Upgraded => Some("is exclusive"),
            Self::Downgrading => Some("is shared"),
            Self::Reading => Some("asks for the value"),
            Self::Read(_) => Some("has the value"),
            Self::Writing => Some("writes the value"),
            Self::Succeeded => Some("has succeeded"),
            Self::Refused => Some("is refused"),
        }
    }
}

impl Turn<'_> {
    pub(super) fn cancellation(&self, call: usize, target: usize) -> Input {
        let revoke = AdminOp::Revoke(Some(ClaimId::new(&self.setup.call_name(target))));
        let forced = Some(Forced { by: "operator".into(), reason: None });
        Input::Admin(
            CallId(call as u64),
            Box::new(Admin { forced, ..Admin::new(name(LOCKS[0]), revoke) }),
        )
    }

    /// The next step of a call's work. The only one from `Upgrading` takes the upgrade back.
    pub(super) fn work(&mut self, call: usize) -> Vec<Input> {
        let (id, stage) = (CallId(call as u64), &mut self.client.stages[call]);
        let Caller::Holding(guard) = &mut self.client.callers[call] else { return Vec::new() };
        let holder = Holder { id: ClaimId::new("holder"), token: guard.token, is_exclusive: true };
        let side = |operation| {
            Input::Side(CallId(SIDE_CALLS + id.0), Box::new((name(LOCKS[0]), operation)))
        };
        let convert = |mode, number| Input::Convert { call: id, mode, deadline: None, number };
        let input;
        (*stage, input) = match (self.setup.calls[call].work, *stage) {
            (Work::Converts, Stage::Granted) => (Stage::Upgrading, convert(Mode::Exclusive, 1)),
            (Work::Converts, _) => {
                guard.mode = Mode::Shared;
                (Stage::Downgrading, convert(Mode::Shared, 2))
            }
            (_, Stage::Read(bits)) => {
                (Stage::Writing, side(SideOp::Put(holder, vec![bits | 1 << call].into())))
            }
            (Work::Updates, _) => (Stage::Reading, side(SideOp::Get(holder))),
            _ => {
                *stage = Stage::Succeeded;
                return [vec![Input::Exited(id, 0)], self.act(Stimulus::Release(call as u8))]
                    .concat();
            }
        };
        vec![input]
    }

    pub(super) fn hear_of_value(&mut self, call: usize, answer: Result<Answer, Failure>) {
        let stage = &mut self.client.stages[call];
        *stage = match answer {
            Ok(Answer::Value(bits)) if *stage == Stage::Reading => {
                Stage::Read(bits.map_or(0, |it| it[0]))
            }
            Ok(_) => Stage::Succeeded,
            Err(Failure::Fenced(..)) => Stage::Refused,
            Err(_) => return self.demand(false, Property::Progress),
        };
        self.witnesses.add_if(*stage == Stage::Succeeded, Witness::Updated);
        self.witnesses.add_if(*stage == Stage::Refused, Witness::Fenced);
    }

    pub(super) fn hear_of_conversion(&mut self, call: usize, result: Result<Token, Failure>) {
        let Caller::Holding(guard) = &mut self.client.callers[call] else { return };
        let (stage, before) = (&mut self.client.stages[call], guard.token);
        match (*stage, result) {
            (Stage::Upgrading, Ok(token)) => {
                (*stage, guard.mode, guard.token) = (Stage::Upgraded, Mode::Exclusive, token);
                self.witnesses.add_if(true, Witness::Upgrade);
                self.demand(token > before, Property::Fencing);
            }
            (Stage::Upgrading, Err(Failure::RivalUpgrade(_))) => {
                *stage = Stage::Refused;
                self.witnesses.add_if(true, Witness::Deadlock);
            }
            (Stage::Downgrading, Ok(_)) => {
                *stage = Stage::Done;
                self.witnesses.add_if(true, Witness::Downgrade);
            }
            _ => self.demand(false, Property::Progress),
        }
    }

    /// Takes an answer that only some kinds of work get, and returns any other.
    pub(super) fn hear_of_work(
        &mut self,
        call: usize,
        answer: Result<Answer, Failure>,
    ) -> Option<Result<Answer, Failure>> {
        let witness = match &answer {
            Err(Failure::PeriodFinished(..)) => Witness::Skipped,
            Err(Failure::NotChosen) => Witness::NotChosen,
            Err(Failure::Cancelled(..)) => Witness::Cancelled,
            Ok(Answer::Concluded(Outcome::Forced(claims))) => {
                let waited = claims.iter().any(|claim| !claim.holds());
                self.client.stages[call] = if waited { Stage::Succeeded } else { Stage::Done };
                return None;
            }
            _ => return Some(answer),
        };
        self.client.stages[call] = Stage::Refused;
        self.witnesses.add_if(true, witness);
        None
    }
}

impl Endpoints {
    pub(super) fn stage(&self, state: &State, call: usize) -> Stage {
        self.client(state, self.setup.calls[call].client).stages[call]
    }

    pub(super) fn judge_work(
        &self,
        state: &State,
        call: usize,
        script: &Script,
    ) -> Option<Property> {
        let (stage, caller) = (self.stage(state, call), self.caller(state, call));
        let others = || {
            let others = self.calls(state).filter(move |(other, ..)| *other != call);
            others.map(|(other, script, caller)| (script, caller, self.stage(state, other)))
        };
        let is_refused = stage == Stage::Refused;
        let (is_broken, property) = match script.work {
            Work::Holds => {
                let has_cause = others().any(|(it, caller, _)| {
                    it.work == Work::Cancels(call) && caller != Caller::Unstarted
                });
                (is_refused && !has_cause, Property::Cancellation)
            }
            Work::Converts => {
                let has_rival = others().any(|(it, _, stage)| {
                    it.work == Work::Converts && !matches!(stage, Stage::Unstarted | Stage::Granted)
                });
                (is_refused && !has_rival, Property::Deadlock)
            }
            Work::Updates => {
                let is_lost = stage == Stage::Succeeded
                    && self.stores.facts(state.store).value >> call & 1 == 0;
                let has_begun = |stage| !matches!(stage, Stage::Unstarted | Stage::Granted);
                (
                    is_lost || (is_refused && !others().any(|(.., it)| has_begun(it))),
                    Property::NoLostUpdate,
                )
            }
            Work::RunsOnce { retries } => {
                let is_last =
                    |stage| stage == Stage::Succeeded || (!retries && stage == Stage::Granted);
                let runs = matches!(caller, Caller::Holding(Guard { valid_until, .. }) if valid_until > state.now);
                // With no retry, a run counts from when it is recorded, which is before it has its guard.
                let may_skip = others()
                    .any(|(_, it, stage)| is_last(stage) || (!retries && it != Caller::Unstarted));
                let runs_again = runs && others().any(|(.., it)| is_last(it));
                (runs_again || (is_refused && !may_skip), Property::OncePerPeriod)
            }
            Work::Chooses { most } => {
                let siblings = others()
                    .filter(|(it, ..)| it.client == script.client && it.work == script.work);
                let granted = siblings.filter(|(.., it)| *it == Stage::Granted).count() as u16;
                (
                    if is_refused {
                        granted < most
                    } else {
                        stage == Stage::Granted && granted >= most
                    },
                    Property::Choice,
                )
            }
            Work::Cancels(target) => {
                let mut claims = self.claims_of(state, target);
                (
                    stage == Stage::Succeeded && claims.any(|claim| !claim.revoked),
                    Property::Cancellation,
                )
            }
        };
        is_broken.then_some(property)
    }

    /// The property that is broken if a holder's work stays as it is.
    pub(super) fn work_obstacle(
        &self,
        state: &State,
        call: usize,
        script: &Script,
    ) -> Option<Property> {
        match self.stage(state, call) {
            Stage::Downgrading | Stage::Reading | Stage::Writing => Some(Property::Progress),
            Stage::Upgrading => {
                let mut others = self.other_holders(state, call, script).peekable();
                let property = others.peek().map_or(Property::Progress, |_| Property::Deadlock);
                others.all(|other| self.stage(state, other) == Stage::Upgrading).then_some(property)
            }
            _ => None,
        }
    }
}
