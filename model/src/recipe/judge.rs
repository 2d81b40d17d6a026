//! The properties.

use super::script::Op;
use super::store::{Key, Place, Slot};
use super::world::{Status, World};
use super::{Check, Property, Value};

impl Property {
    fn name(self) -> &'static str {
        match self {
            Self::Exclusion => "Exclusion",
            Self::Fencing => "Fencing",
            Self::NoLostUpdate => "NoLostUpdate",
            Self::NoOrphan => "NoOrphan",
            Self::FullLease => "FullLease",
            Self::Progress(_) => "Progress",
            Self::NoDeadlock(_) => "NoDeadlock",
        }
    }
}

impl<V: Value> Check<V> {
    /// What this check lacks, if not even the worst recipe could violate `property` in it.
    pub(super) fn lack(&self, property: Property) -> Option<&'static str> {
        let ops = || self.clients.iter().flat_map(|client| &client.ops);
        let clients_with = |op| self.clients.iter().filter(|it| it.ops.contains(op)).count();
        let is_contended = ops().any(|op| matches!(op, Op::Acquire(_)) && clients_with(op) > 1);
        let updates = ops().filter(|op| matches!(op, Op::Update(_))).count();
        match property {
            Property::Progress(limit) | Property::NoDeadlock(limit) if limit > self.end() => {
                Some("that much time")
            }
            Property::Exclusion | Property::NoDeadlock(_) if !is_contended => {
                Some("two clients that acquire one lock")
            }
            Property::NoLostUpdate if updates < 2 => Some("two `update` steps"),
            _ => None,
        }
    }
}

impl<V: Value> World<V> {
    /// The first property that this state violates, and a sentence on how.
    pub(super) fn harm(&self, check: &Check<V>) -> Option<(&'static str, String)> {
        let harm = |property: &Property| Some((property.name(), self.violates(check, *property)?));
        check.properties.iter().find_map(harm)
    }

    fn violates(&self, check: &Check<V>, property: Property) -> Option<String> {
        let name = |client: usize| check.clients[client].name;
        let mut clients = 0..self.clients.len();
        match property {
            Property::Exclusion => clients.find_map(|one| {
                let other = self.held(one).find_map(|lock| self.rival(one, lock))?;
                Some(format!("{} and {} both hold the lock.", name(one), name(other)))
            }),
            Property::Fencing => self.bad_token.map(|bad| match bad.token {
                Some(token) => format!(
                    "{} is given token {token}, but an earlier grant had token {}.",
                    name(bad.client),
                    bad.earlier
                ),
                None => format!("{} is given no token.", name(bad.client)),
            }),
            Property::NoLostUpdate => {
                let (count, updates) = (self.store.counter.count, self.store.counter.updates);
                (count != updates).then(|| {
                    format!("the resource accepted {updates} updates, but counts {count}.")
                })
            }
            Property::NoOrphan => self.orphan(check).map(|(place, slot)| {
                let what = if place.key == slot.writer.lock { "the lock" } else { place.key };
                format!(
                    "{what} stays taken by {}, who will never release it.",
                    name(slot.writer.client)
                )
            }),
            Property::FullLease => clients.find_map(|client| {
                let gone = self.held(client).flat_map(|lock| {
                    let promised = self.clients[client].claims[lock].promised_until.iter();
                    promised.filter(move |(place, _)| {
                        self.is_part_of(check, lock, place.key)
                            && self.store.entry(**place).is_none()
                    })
                });
                let early = gone
                    .map(|(_, until)| *until)
                    .max()?
                    .checked_sub(self.now)
                    .filter(|early| *early > 0)?;
                Some(format!(
                    "{} holds the lock, but its key is gone {early}s early.",
                    name(client)
                ))
            }),
            Property::Progress(limit) => clients.find_map(|client| {
                let waited = self.clients[client].starved_for;
                (waited >= limit.max(1)).then(|| {
                    format!("{} has waited {waited}s for a lock that is free.", name(client))
                })
            }),
            Property::NoDeadlock(limit) => (self.deadlocked_for >= limit.max(1)).then(|| {
                let stuck: Vec<_> =
                    clients.filter(|it| self.waits_for_itself(*it)).map(name).collect();
                let (stuck, waited) = (stuck.join(" and "), self.deadlocked_for);
                format!("{stuck} have waited {waited}s for each other's locks, and none is told.")
            }),
        }
    }

    /// Adds the tick that is about to pass to the waits that the check's properties limit.
    pub(super) fn count_waiting(&mut self, check: &Check<V>) {
        let longer = |so_far, waits| if waits { so_far + check.tick } else { 0 };
        if check.properties.iter().any(|it| matches!(it, Property::Progress(_))) {
            for client in 0..self.clients.len() {
                let starved =
                    self.clients[client].wants().is_some_and(|it| self.is_free(check, it));
                let process = self.client_mut(client);
                process.starved_for = longer(process.starved_for, starved);
            }
        }
        if check.properties.iter().any(|it| matches!(it, Property::NoDeadlock(_))) {
            let stuck = (0..self.clients.len()).any(|client| self.waits_for_itself(client));
            self.deadlocked_for = longer(self.deadlocked_for, stuck);
        }
    }

    fn is_part_of(&self, check: &Check<V>, lock: Key, key: Key) -> bool {
        key == lock || !self.store.self_named.contains(lock) && check.recipe.is_lock_key(key)
    }

    fn taken(&self, check: &Check<V>) -> impl Iterator<Item = (&Place, &Slot<V>)> {
        self.store.keys.iter().filter(|(place, slot)| {
            self.is_part_of(check, slot.writer.lock, place.key)
                && !check.recipe.is_free(&slot.entry.value)
        })
    }

    /// Whether a majority of the nodes have no taken key that `counts`.
    fn majority_without(&self, check: &Check<V>, counts: impl Fn(&Slot<V>) -> bool) -> bool {
        let nodes = self.store.nodes.len();
        let is_clear = |node: &usize| {
            !self.taken(check).any(|(place, slot)| place.node == *node && counts(slot))
        };
        (0..nodes).filter(is_clear).count() > nodes / 2
    }

    fn is_free(&self, check: &Check<V>, lock: Key) -> bool {
        self.majority_without(check, |slot| slot.writer.lock == lock)
    }

    /// Another client that holds `lock`.
    fn rival(&self, client: usize, lock: Key) -> Option<usize> {
        (0..self.clients.len()).find(|&other| other != client && self.grant(other, lock).is_some())
    }

    fn waits_for_itself(&self, client: usize) -> bool {
        let blocker = |&waiter: &usize| self.rival(waiter, self.clients[waiter].wants()?);
        let chain = std::iter::successors(blocker(&client), blocker);
        chain.take(self.clients.len()).any(|blocker| blocker == client)
    }

    fn orphan(&self, check: &Check<V>) -> Option<(&Place, &Slot<V>)> {
        let is_abandoned = |Slot { writer, .. }: &Slot<V>| {
            let process = &self.clients[writer.client];
            let let_go = process.claims.get(writer.lock).is_some_and(|it| it.grant.is_none());
            let calling = process.tasks.iter().any(|task| task.lock == writer.lock)
                || self.strays.iter().any(|(sender, _)| sender.client == writer.client);
            let_go && !calling && process.status != Status::Crashed
        };
        self.taken(check).filter(|(_, slot)| is_abandoned(slot)).find(|(_, slot)| {
            !self.majority_without(check, |it| {
                it.writer.lock == slot.writer.lock && is_abandoned(it)
            })
        })
    }
}
