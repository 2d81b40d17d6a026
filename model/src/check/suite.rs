//! The configurations of `leasehold check`. Each is focused, since one with everything never ends.

use std::time::Duration;

use leasehold_protocol::{AdminOp, Backoff, Drift, Intent, Mode, Terms};

use super::bounds::Fault::{self, *};
use super::bounds::{Bounds, Contender, LEASE, Role, claim_id};
use super::custom::CUSTOM_FAULTS;
use super::witness::Witness as W;
use super::{Config, Subject, endpoints};

const SECOND: Duration = Duration::from_secs(1);
const NETWORK: &[Fault] = &[LostRequest, LostReply, LateWrite, Throttle];
const UNKNOWN: &[Fault] = &[LostReply, LateWrite];

fn terms() -> Terms {
    Terms {
        backoff: Backoff { initial: SECOND * 4, max: SECOND * 4, jitter_percent: 0 },
        ..Terms::exclusive(LEASE)
    }
}

fn plain() -> Contender {
    Contender::on(terms())
}

fn twice() -> Contender {
    Contender { claims: 2, ..plain() }
}

fn ranked(priority: i32) -> Contender {
    Contender::on(Terms { priority, ..terms() })
}

fn in_mode(mode: Mode) -> Contender {
    Contender::on(Terms { mode, ..terms() })
}

fn permits(count: u32, limit: u32) -> Contender {
    in_mode(Mode::Permits { count, limit })
}

fn preemptor() -> Contender {
    Contender::on(Terms { priority: 1, preempt: true, ..terms() })
}

fn usurper() -> Contender {
    Contender { knows_passwords: true, ..plain() }
}

fn guesser() -> Contender {
    Contender { guesses: true, ..plain() }
}

fn skewed() -> Contender {
    Contender::on(Terms { max_skew: Some(SECOND), ..terms() })
}

fn detacher() -> Contender {
    Contender { detaches: true, ..plain() }
}

fn one_percent() -> Drift {
    Drift::from_fraction(0.01).expect("it is a fraction")
}

fn drifting() -> Contender {
    Contender::on(Terms { max_drift: one_percent(), ..terms() })
}

fn beside(first: Contender, second: Contender, third: impl Into<Role>) -> Bounds {
    Bounds::of([first.into(), second.into(), third.into()])
}

fn three_ranks() -> Bounds {
    beside(ranked(0), ranked(1), ranked(2))
}

fn two_readers() -> Bounds {
    beside(in_mode(Mode::Shared), in_mode(Mode::Shared), plain())
}

fn three_permits() -> Bounds {
    beside(permits(1, 2), permits(1, 2), permits(1, 3))
}

fn with_cleanup(first: Contender, second: Contender) -> Bounds {
    Bounds { starts_absent: true, ..beside(first, second, Role::Operator(AdminOp::Sweep)) }
}

fn with_heir(heir: impl Into<Role>) -> Bounds {
    Bounds { wall_ticks: Some(2), ..beside(detacher(), plain(), heir) }
}

fn resumer() -> Contender {
    Contender { intent: Intent::Resume, ..plain() }
}

fn renewer() -> Role {
    Role::Operator(AdminOp::Renew {
        id: claim_id(0, 0),
        lease: None,
        max_drift: Drift::default(),
        label: None,
    })
}

/// Also lets a client die, and demands that the others go on.
fn healing(bounds: Bounds) -> Bounds {
    let kinds = [&[Crash], &bounds.kinds[..]].concat();
    Bounds { checks_progress: true, faults: bounds.faults.max(1), kinds, ..bounds }
}

fn world(name: &str, bounds: Bounds, required: &[W]) -> Config {
    Config::new(name, Subject::World(bounds), required)
}

fn ring(name: &str, priorities: &[i32], cancels: u8) -> Config {
    Config::new(
        name,
        Subject::Ring { priorities: priorities.to_vec(), cancels },
        &[W::Deadlock, W::Phantom],
    )
}

pub(super) fn quick() -> Vec<Config> {
    let pair = || Bounds::of([plain(), plain()]);
    let shortener = Contender { shortens: true, ..Contender::on(Terms::exclusive(LEASE * 2)) };
    let trier = Contender { intent: Intent::Try, ..twice() };
    let held = Terms { hold_at_least: LEASE / 2, hold_at_most: Some(LEASE), ..terms() };
    let sweeper = || Role::Operator(AdminOp::Sweep);
    vec![
        world(
            "network",
            Bounds { renewals: 1, ..pair() }.with_faults(1, NETWORK),
            &[
                W::Renewal,
                W::Pause,
                W::Eviction,
                W::LostRequest,
                W::LostReply,
                W::LateWrite,
                W::Throttled,
            ],
        ),
        world(
            "cancel",
            Bounds { slow_reads: false, ..pair() }
                .with_faults(2, &[Cancel, TimeOut, LostReply, LateWrite]),
            &[W::Cancel, W::LateWrite, W::EmptyEdit],
        ),
        world(
            "two-tasks",
            Bounds {
                slow_reads: false,
                ..Bounds::of([Contender { concurrent: true, ..twice() }, plain()])
            }
            .with_faults(1, &[Cancel, LateWrite]),
            &[W::Handover, W::Cancel],
        ),
        world(
            "priorities",
            Bounds { checks_progress: true, ..three_ranks() },
            &[W::Contention, W::PriorityJump, W::Handover, W::Eviction],
        ),
        world(
            "progress",
            healing(Bounds { slow_reads: false, ..pair() }.with_faults(2, &[Cancel, LateWrite])),
            &[W::Crash, W::Cancel],
        ),
        world(
            "dead-queue",
            healing(beside(plain(), plain(), plain()).with_faults(2, &[])),
            &[W::Crash, W::Eviction],
        ),
        world(
            "drift",
            Bounds { drift: one_percent(), renewals: 1, ..Bounds::of([drifting(), drifting()]) },
            &[W::Drift, W::Eviction],
        ),
        world(
            "skew",
            Bounds { skew: SECOND, wall_ticks: Some(3), ..Bounds::of([skewed(), skewed()]) }
                .with_faults(1, &[WallStep]),
            &[W::Skew, W::WallStep, W::WallEviction],
        ),
        world(
            "wild-walls",
            Bounds { skew: LEASE * 10, wall_ticks: Some(2), slow_reads: false, ..pair() }
                .with_faults(1, &[WallStep]),
            &[W::Skew, W::WallStep, W::Eviction],
        ),
        world(
            "shorten",
            Bounds { renewals: 1, ..Bounds::of([shortener, plain()]) },
            &[W::Shortened, W::Eviction],
        ),
        world(
            "try",
            Bounds { wall_ticks: Some(4), slow_reads: false, ..Bounds::of([trier, plain()]) },
            &[W::Busy, W::Eviction],
        ),
        world(
            "preempt",
            healing(
                Bounds { renewals: 1, ..Bounds::of([plain(), preemptor()]) }
                    .with_faults(1, UNKNOWN),
            ),
            &[W::Crash, W::Revocation, W::Eviction],
        ),
        world("takeover", beside(plain(), plain(), usurper()), &[W::Takeover, W::Revocation]),
        world(
            "force",
            beside(plain(), plain(), Role::Operator(AdminOp::Revoke(None))).with_faults(1, UNKNOWN),
            &[W::Revocation],
        ),
        world("break", beside(plain(), plain(), Role::Operator(AdminOp::Break(None))), &[W::Break]),
        world(
            "shared",
            Bounds { checks_progress: true, ..two_readers() },
            &[W::Sharing, W::Handover],
        ),
        world(
            "permits",
            Bounds { checks_progress: true, ..three_permits() },
            &[W::Sharing, W::Handover],
        ),
        world(
            "room",
            Bounds { write_interval: SECOND * 5 / 2, ..beside(plain(), plain(), ranked(1)) },
            &[W::Displacement],
        ),
        world(
            "full",
            Bounds { most_claims: Some(2), ..beside(plain(), plain(), ranked(1)) },
            &[W::Full, W::Handover, W::Eviction],
        ),
        world(
            "crowd",
            Bounds {
                round_trip: LEASE / 10,
                slow_reads: false,
                refusals_show_record: true,
                ..Bounds::of([0, 1].map(|it| Contender {
                    claims: 2,
                    concurrent: true,
                    ..ranked(it)
                }))
            },
            &[W::Displacement],
        ),
        world(
            "reservation",
            Bounds {
                slow_reads: false,
                ..Bounds::of([Contender { reserves: true, ..plain() }, plain()])
            }
            .with_faults(1, &[Cancel, LostReply, LateWrite]),
            &[W::Reserved, W::Cancel, W::LateWrite],
        ),
        world(
            "holds",
            Bounds {
                wall_ticks: Some(3),
                renewals: 1,
                slow_reads: false,
                ..Bounds::of([Contender::on(held), plain()])
            },
            &[W::Lingering, W::HeldTooLong],
        ),
        world(
            "detach",
            healing(
                Bounds {
                    skew: SECOND,
                    wall_ticks: Some(2),
                    slow_reads: false,
                    ..Bounds::of([detacher(), plain()])
                }
                .with_faults(1, &[Cancel, LostReply]),
            ),
            &[W::Crash, W::Detached, W::Cancel, W::WallEviction],
        ),
        world("resume", with_heir(resumer()), &[W::Inherited]),
        world("renew-detached", with_heir(renewer()), &[W::Inherited]),
        world(
            "cleanup",
            healing(with_cleanup(twice(), plain())),
            &[W::Crash, W::Deletion, W::Rebirth],
        ),
        world(
            "floor",
            Bounds { starts_absent: true, ..pair() }.with_faults(1, &[OtherCleanup]),
            &[W::FloorRaised],
        ),
        world(
            "new-name",
            with_cleanup(guesser(), guesser()),
            &[W::GuardedCreate, W::StaleFloor, W::Deletion],
        ),
        world(
            "late-create",
            Bounds { starts_absent: true, ..Bounds::of([twice().into(), sweeper()]) }
                .with_faults(2, &[LateWrite, LostReply, Cancel]),
            &[W::LateCreate, W::Rebirth],
        ),
        world(
            "detach-cleanup",
            Bounds {
                starts_absent: true,
                ..Bounds::of([detacher().into(), Role::Operator(AdminOp::AwaitFree), sweeper()])
            }
            .with_faults(1, &[LateWrite]),
            &[W::Detached, W::LateCreate],
        ),
        ring("deadlock", &[0, 0, 0], 1),
    ]
    .into_iter()
    .chain(endpoints::quick())
    .collect()
}

pub(super) fn deep() -> Vec<Config> {
    let pair = || Bounds::of([plain(), plain()]);
    let trio = || beside(plain(), plain(), plain());
    let wary =
        || Contender::on(Terms { max_skew: Some(SECOND), max_drift: one_percent(), ..terms() });
    let with_skewed_heir = |heir| {
        Bounds { skew: SECOND, wall_ticks: Some(3), ..with_heir(heir) }.with_faults(1, UNKNOWN)
    };
    let inherited = &[W::Inherited, W::Skew, W::LateWrite, W::WallEviction];
    vec![
        world(
            "three-renewing",
            Bounds { renewals: 1, resends_are_extra: false, ..trio() }.with_faults(1, UNKNOWN),
            &[W::Renewal, W::Eviction, W::LostReply, W::LateWrite],
        ),
        world(
            "three-ranked",
            Bounds { renewals: 1, ..beside(ranked(0), ranked(0), preemptor()) },
            &[W::Renewal, W::PriorityJump, W::Revocation],
        ),
        world(
            "two-faults",
            Bounds { renewals: 1, ..pair() }.with_faults(2, &[Cancel, LostReply, LateWrite]),
            &[W::Renewal, W::Cancel, W::LateWrite, W::EmptyEdit],
        ),
        world(
            "half-leases",
            Bounds { renewals: 2, ticks_per_lease: 2, ..pair() }.with_faults(1, UNKNOWN),
            &[W::Renewal, W::Eviction, W::LateWrite],
        ),
        world(
            "both-clocks",
            Bounds {
                drift: one_percent(),
                skew: SECOND,
                wall_ticks: Some(2),
                renewals: 1,
                ..Bounds::of([wary(), wary()])
            }
            .with_faults(1, &[WallStep, LateWrite]),
            &[W::Drift, W::Skew, W::WallStep, W::WallEviction],
        ),
        world(
            "faulty-cleanup",
            with_cleanup(twice(), plain()).with_faults(1, &[LostReply, LateWrite, OtherCleanup]),
            &[W::Rebirth, W::LateCreate, W::FloorRaised],
        ),
        world(
            "faulty-new-name",
            with_cleanup(guesser(), guesser())
                .with_faults(1, &[LostReply, LateWrite, OtherCleanup]),
            &[W::GuardedCreate, W::StaleFloor, W::LateWrite, W::FloorRaised],
        ),
        world(
            "renewing-readers",
            Bounds { renewals: 1, ..two_readers() },
            &[W::Sharing, W::Renewal],
        ),
        world("faulty-resume", with_skewed_heir(resumer().into()), inherited),
        world("faulty-renew", with_skewed_heir(renewer()), inherited),
        world(
            "faulty-release",
            with_skewed_heir(Role::Operator(AdminOp::Release(claim_id(0, 0)))),
            inherited,
        ),
        world(
            "three-faults",
            Bounds { renewals: 1, ..pair() }.with_faults(3, &[Cancel, LostReply, LateWrite]),
            &[W::Renewal, W::Cancel, W::LateWrite, W::EmptyEdit],
        ),
        world(
            "faulty-permits",
            beside(permits(1, 2), permits(1, 2), permits(2, 3)).with_faults(1, UNKNOWN),
            &[W::Sharing, W::Handover, W::LateWrite],
        ),
        world("dead-ranks", healing(three_ranks()), &[W::Crash, W::PriorityJump, W::Eviction]),
        world("dead-readers", healing(two_readers()), &[W::Crash, W::Sharing, W::Eviction]),
        world("dead-permits", healing(three_permits()), &[W::Crash, W::Sharing, W::Eviction]),
        world(
            "four-clients",
            Bounds::of([plain(), plain(), plain(), plain()]).with_faults(1, CUSTOM_FAULTS),
            &[W::Crash, W::Cancel, W::LostRequest, W::LostReply, W::LateWrite, W::Eviction],
        ),
        ring("ranked-deadlock", &[1, 0, 2, 0], 2),
    ]
    .into_iter()
    .chain(endpoints::deep())
    .collect()
}
