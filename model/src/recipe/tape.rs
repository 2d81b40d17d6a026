//! A call in progress is kept as the list of its inputs so far. To take a step, it is run from its
//! start on that list, and stops at the first await that the list does not answer.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::store::{Answer, Entry, Key, Request};
use super::{Failed, Seconds, Value};

const MAX_INPUTS: usize = 1000;

pub(super) struct Tape<V> {
    pub(super) inputs: Vec<Input<V>>,
    read: usize,
    pub(super) wait: Option<Wait<V>>,
    pub(super) effects: Vec<Effect>,
    /// The requests that `Wait::Answers` is about.
    pub(super) together: Vec<Request<V>>,
    statements: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Input<V> {
    Answer(Answer<V>),
    Answers(Vec<Result<bool, Failed>>),
    Time(Seconds),
    LastWritten(Option<Entry<V>>),
    Changed(Option<V>),
    Woke,
}

/// What a call is stopped at.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Wait<V> {
    Request(Request<V>),
    Reply(Answer<V>),
    /// The answers to requests that went out together, each in a task of its own.
    Answers,
    Sleep {
        until: Seconds,
    },
    Change,
    KeepAliveEnd,
    Forever,
}

pub(super) enum Effect {
    Watch(Key),
    Extend(Seconds),
    Lose,
    Note(&'static str),
}

impl<V: Value> Tape<V> {
    pub(super) fn new(inputs: Vec<Input<V>>) -> Self {
        Self {
            inputs,
            read: 0,
            wait: None,
            effects: Vec::new(),
            together: Vec::new(),
            statements: 0,
        }
    }

    pub(super) fn next(&mut self) -> Option<Input<V>> {
        assert!(self.read < MAX_INPUTS, "a call took {MAX_INPUTS} steps: sleep in each loop");
        self.inputs.get(self.read).cloned().inspect(|_| self.read += 1)
    }

    /// An input that needs no waiting, which is taken down the first time that it is asked for.
    pub(super) fn sample(&mut self, fresh: impl FnOnce() -> Input<V>) -> Input<V> {
        self.next().unwrap_or_else(|| {
            self.read += 1;
            self.inputs.push_mut(fresh()).clone()
        })
    }

    /// Tells the next statement from any that other inputs would have led to.
    pub(super) fn origin(&mut self, call: impl Hash) -> u64 {
        self.statements += 1;
        let known = (call, &self.inputs[..self.read], self.statements);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(known)
    }

    /// An effect before the last input has already happened, in an earlier step.
    pub(super) fn effect(&mut self, effect: Effect) {
        if self.read == self.inputs.len() {
            self.effects.push(effect);
        }
    }
}
