//! The resource that a lock protects: a set, to which a holder adds by reading and overwriting it.
//!
//! It exists twice, and both copies get the same requests. Only one looks at their tokens.

use serde::{Deserialize, Serialize};

/// What became of the updates to the sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Updates {
    /// How many writes the set accepted.
    pub acknowledged: u64,
    /// How many of those added an element that it no longer has.
    pub lost: u64,
    /// How many updates it refused, at their read or their write, for a stale token.
    pub refused: u64,
}

/// The contents of both copies at one read. A size stands for a set here: each write adds a new
/// element to what was read, so the elements lost are the writes less the final size.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Reading {
    unfenced: u64,
    /// `None` if the read was refused.
    fenced: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Sets {
    unfenced: Set,
    fenced: Set,
    highest_token: u64,
}

#[derive(Debug, Default)]
struct Set {
    size: u64,
    acknowledged: u64,
    refused: u64,
}

impl Sets {
    pub(super) fn read(&mut self, token: u64) -> Reading {
        let fenced = self.admits(token).then_some(self.fenced.size);
        Reading { unfenced: self.unfenced.size, fenced }
    }

    /// Whether the fenced copy accepted it.
    pub(super) fn write(&mut self, token: u64, read: Reading) -> bool {
        self.unfenced.overwrite(read.unfenced);
        let admitted = read.fenced.filter(|_| self.admits(token));
        match admitted {
            Some(size) => self.fenced.overwrite(size),
            None => self.fenced.refused += 1,
        }
        admitted.is_some()
    }

    fn admits(&mut self, token: u64) -> bool {
        self.highest_token = self.highest_token.max(token);
        token == self.highest_token
    }

    /// The totals of the unfenced copies, and of the fenced ones.
    pub(super) fn totals(all: &[Self]) -> (Updates, Updates) {
        let (mut unfenced, mut fenced) = Default::default();
        for sets in all {
            sets.unfenced.add_to(&mut unfenced);
            sets.fenced.add_to(&mut fenced);
        }
        (unfenced, fenced)
    }
}

impl Reading {
    pub(super) fn was_admitted(self) -> bool {
        self.fenced.is_some()
    }
}

impl Set {
    fn overwrite(&mut self, size_read: u64) {
        self.size = size_read + 1;
        self.acknowledged += 1;
    }

    fn add_to(&self, total: &mut Updates) {
        total.acknowledged += self.acknowledged;
        total.lost += self.acknowledged - self.size;
        total.refused += self.refused;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two holders both read, and then write in the order given.
    fn overlap(tokens: [u64; 2], order: [usize; 2]) -> (Updates, Updates) {
        let mut sets = Sets::default();
        let reads = tokens.map(|token| sets.read(token));
        for holder in order {
            sets.write(tokens[holder], reads[holder]);
        }
        Sets::totals(&[sets])
    }

    #[test]
    fn a_late_write_is_fenced_off_before_and_after_its_successors() {
        for order in [[0, 1], [1, 0]] {
            let (unfenced, fenced) = overlap([1, 2], order);
            assert_eq!(unfenced, Updates { acknowledged: 2, lost: 1, refused: 0 });
            assert_eq!(fenced, Updates { acknowledged: 1, lost: 0, refused: 1 });
        }
    }

    #[test]
    fn a_token_that_was_granted_twice_defeats_the_fence() {
        assert_eq!(overlap([1, 1], [0, 1]).1.lost, 1);
    }
}
