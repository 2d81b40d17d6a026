//! Restarts and failovers of the store, and which clients they leave behind.

use std::sync::Arc;

use super::client::{Route, Stimulus};
use super::setup::RECOVERED_WITHIN;
use super::store::{Lost, Store, Upset};
use super::{Endpoints, Move, State};

impl Endpoints {
    /// What can befall the store now.
    pub(super) fn upsets(&self, state: &State) -> impl Iterator<Item = Move> {
        let restarts = [Lost::LastWrite, Lost::EveryWrite, Lost::EveryKey].map(Upset::Restart);
        let splits = match self.stores.value(state.store).has_split() {
            true => vec![Upset::Failback],
            false => vec![Upset::Failover(Lost::LastWrite), Upset::Failover(Lost::EveryWrite)],
        };
        let most = self.setup.most_stranded;
        let sets = (0..1u8 << self.setup.clients()).filter(move |set| set.count_ones() <= most);
        let splits = splits
            .into_iter()
            .flat_map(move |it| sets.clone().map(move |set| Move::Upset(it, set)));
        restarts.into_iter().map(|upset| Move::Upset(upset, 0)).chain(splits)
    }

    pub(super) fn upset(&self, state: &mut State, upset: Upset, stranded: u8) {
        let mut store = Store::clone(self.stores.value(state.store));
        store.suffer(upset, state.faults_used + 1 == self.setup.faults);
        state.store = self.stores.intern(Arc::new(store), Store::contents);
        state.recovered_at = Some(state.now + RECOVERED_WITHIN);
        for client in 0..self.setup.clients() {
            let route = match self.client(state, client).route {
                _ if stranded >> client & 1 == 1 => Route::Old,
                Route::Old if upset == Upset::Failback => Route::Restored,
                _ => continue,
            };
            self.stimulate(state, client, Stimulus::Reroute(route));
        }
    }
}
