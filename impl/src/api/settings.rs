//! Turns options into the terms of a claim, and refuses those that cannot work.

use std::time::{Duration, SystemTime};

use leasehold_protocol::{Backoff, ClaimId, Drift, Label, Period, Terms, Timing};

use super::options::{Once, Options};
use crate::runtime::host::Identity;
use crate::store::{Limits, MIN_LEASE};
use crate::types::{Error, Mode, require};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_OWNER_BYTES: usize = 256;
const MAX_TAG_BYTES: usize = 4096;
const MAX_ID_BYTES: usize = 128;
const MAX_PERIOD_BYTES: usize = 64;
const MAX_PASSWORD_BYTES: usize = 1024;

impl Options {
    /// The terms, as yet with no label.
    pub(crate) fn terms(&self, limits: Limits) -> Result<Terms, Error> {
        let (least, most) = (self.hold_at_least, self.hold_at_most.unwrap_or(Duration::MAX));
        require!(least <= YEAR, "the minimum hold ({least:?}) must be at most 365 days");
        require_within_max_lease("minimum hold", least, limits)?;
        require!(!most.is_zero(), "the maximum hold must be more than zero");
        require!(self.max_skew <= Some(YEAR), "max_skew must be at most 365 days");
        require!(self.attempts != Some(0), "attempts must be at least 1");
        if let Mode::Permits { count, limit } = self.mode {
            require!(
                (1..=limit).contains(&count),
                "a claim must take from 1 permit up to the limit, not {count} of {limit}"
            );
        }
        let max_drift = self.drift()?;
        Ok(Terms {
            mode: self.mode.into_protocol(),
            priority: self.priority,
            preempt: self.preempt,
            timing: self.timing(max_drift, limits)?,
            keeps_margin: self.margin.is_some(),
            auto_renew: !self.manual_renewal,
            max_drift,
            max_skew: self.max_skew,
            hold_at_least: least,
            hold_at_most: self.hold_at_most,
            backoff: self.checked_backoff(limits)?,
            label: None,
        })
    }

    pub(crate) fn label(&self, identity: &Identity) -> Result<Label, Error> {
        let owner = self.owner.as_deref().unwrap_or(&identity.user);
        let tag = self.tag.as_deref();
        let (owner_bytes, tag_bytes) = (owner.len(), tag.map_or(0, str::len));
        require!(
            owner_bytes <= MAX_OWNER_BYTES,
            "an owner takes at most {MAX_OWNER_BYTES} bytes, and this one has {owner_bytes}"
        );
        require!(
            tag_bytes <= MAX_TAG_BYTES,
            "a tag takes at most {MAX_TAG_BYTES} bytes, and this one has {tag_bytes}"
        );
        require!(
            self.password
                .as_ref()
                .is_none_or(|password| (1..=MAX_PASSWORD_BYTES).contains(&password.len())),
            "a password must be 1 to {MAX_PASSWORD_BYTES} bytes long"
        );
        Ok(Label {
            owner: owner.into(),
            host: identity.host.as_str().into(),
            pid: identity.pid,
            tag: tag.map(Into::into),
            holding: self.holding.clone(),
            history: self.history || self.once.is_some(),
            ..Label::default()
        })
    }

    /// The period that a call is for, if it begins at `now`.
    pub(crate) fn period(&self, now: impl FnOnce() -> SystemTime) -> Result<Option<Period>, Error> {
        let label = match &self.once {
            Some(Once::Named(name)) => name.to_string(),
            Some(Once::Current(schedule)) => schedule.period_at(now())?,
            None => {
                require!(!self.no_retry, "no_retry needs a period, from once or once_per");
                return Ok(None);
            }
        };
        require!(
            (1..=MAX_PERIOD_BYTES).contains(&label.len()) && !label.contains(char::is_control),
            "a period's name must be 1 to {MAX_PERIOD_BYTES} bytes long, with no control characters"
        );
        require!(
            self.mode == Mode::Exclusive,
            "only an exclusive lock can run a job once a period"
        );
        Ok(Some(Period::new(&label, !self.no_retry)))
    }

    /// How long to wait for the lock, if not for ever.
    pub(crate) fn patience(&self, terms: &Terms) -> Option<Duration> {
        let by_attempts = self.attempts.map(|attempts| terms.backoff.span_of(attempts));
        self.timeout.into_iter().chain(by_attempts).min()
    }

    pub(crate) fn drift(&self) -> Result<Drift, Error> {
        let fraction = self.max_drift.unwrap_or(0.01);
        let drift = Drift::from_fraction(fraction).filter(|_| fraction <= 0.5);
        drift.ok_or_else(|| {
            Error::invalid(format_args!(
                "max_drift must be from 0% to 50%, not {}%",
                fraction * 100.0
            ))
        })
    }

    pub(crate) fn timing(&self, max_drift: Drift, limits: Limits) -> Result<Timing, Error> {
        let usual = limits.max_lease.map_or(DEFAULT_LEASE, |most| most.min(DEFAULT_LEASE));
        let lease = checked_lease(self.lease.unwrap_or(usual), limits)?;
        let (renew_every, margin) =
            (self.renew_every.unwrap_or(lease / 3), self.margin.unwrap_or(lease / 20));
        let safe_lease = max_drift.shrink(lease);
        require!(
            margin < safe_lease / 2,
            "the margin ({margin:?}) must be less than half of what drift leaves of the lease ({safe_lease:?})"
        );
        let usable = safe_lease - margin;
        require!(
            renew_every >= Duration::from_millis(1),
            "the renewal interval must be at least 1ms"
        );
        require!(
            renew_every < usable,
            "renewing every {renew_every:?} cannot keep a lease of {lease:?}: drift and the margin leave {usable:?} of it"
        );
        let fastest = limits.write_interval * 2;
        require!(
            renew_every >= fastest,
            "this store takes one write to a lock every {:?}, so a lease can be renewed at most every {fastest:?}, \
             not every {renew_every:?}; use a lease of at least {:?}",
            limits.write_interval,
            fastest * 3
        );
        Ok(Timing { lease, renew_every, margin })
    }

    fn checked_backoff(&self, limits: Limits) -> Result<Backoff, Error> {
        let mut backoff = Backoff::up_to(limits.poll);
        if let Some((initial, max)) = self.backoff {
            require!(
                initial >= Duration::from_millis(1),
                "the interval between polls must be at least 1ms"
            );
            require!(
                initial <= max,
                "the backoff starts at {initial:?}, which is above its maximum of {max:?}"
            );
            require!(max <= YEAR, "the interval between polls must be at most 365 days");
            (backoff.initial, backoff.max) = (initial, max);
        }
        if let Some(jitter) = self.jitter {
            require!((0.0..=1.0).contains(&jitter), "jitter must be from 0 to 1, not {jitter}");
            backoff.jitter_percent = (jitter * 100.0).round() as u8;
        }
        Ok(backoff)
    }
}

pub(crate) fn checked_lease(lease: Duration, limits: Limits) -> Result<Duration, Error> {
    require!(
        (MIN_LEASE..=YEAR).contains(&lease),
        "a lease must be from {MIN_LEASE:?} to 365 days, not {lease:?}"
    );
    require_within_max_lease("lease", lease, limits).map(|()| lease)
}

fn require_within_max_lease(what: &str, time: Duration, limits: Limits) -> Result<(), Error> {
    let most = limits.max_lease.unwrap_or(Duration::MAX);
    require!(
        time <= most,
        "a {what} of {time:?} is longer than the store's max_lease of {most:?}; ask for less, or raise max_lease for every client"
    );
    Ok(())
}

pub(crate) fn parse_id(id: &str) -> Result<ClaimId, Error> {
    require!(
        (1..=MAX_ID_BYTES).contains(&id.len()),
        "an id must be 1 to {MAX_ID_BYTES} bytes long, and this one has {}",
        id.len()
    );
    Ok(ClaimId::new(id))
}
