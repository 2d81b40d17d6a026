/** What can be set for one lock, or for all of a locker's. */
export interface Settings {
  /**
   * The lock's TTL: how long a holder that dies blocks the lock. Default: 30 s. It is renewed in the
   * background, so it does not limit how long you can hold the lock.
   */
  leaseMs?: number;
  /** How long to wait for the lock. Default: for ever. */
  timeoutMs?: number;
  /** Give up after the time that this many reads of the lock would take. */
  attempts?: number;
  /** How often the lease is renewed, as by a watchdog. Default: a third of the lease. */
  renewEveryMs?: number;
  /** The guard reports "lost" this long before the lease ends, so that work has time to stop. */
  marginMs?: number;
  /** How often a waiter reads the lock. The default depends on the store. */
  pollMs?: number;
  /**
   * Promise that the hosts' clocks agree to within this. Others can then remove a dead holder without
   * first watching it for a whole lease. If the clocks differ by more, two holders can overlap.
   */
  maxSkewMs?: number;
  /** How much faster one host's clock may run than another's. Default: 0.01, which is 1%. */
  maxDrift?: number;
  /** The lock is fair: waiters get it by priority, highest first, and then by arrival. */
  priority?: number;
  /** Who is taking the lock, as a label for people. Default: the user's name. */
  owner?: string;
  /** Free text that the lock's status shows. */
  tag?: string;
  /** Delete the lock's record from the store after use, for names that are locked only once. */
  ephemeral?: boolean;
  /** Record each hold in the lock's history, which costs four more requests. */
  history?: boolean;
}

export interface LockerOptions extends Settings {
  /**
   * How long to wait for a store that does not answer. Default: 10 s. Once the store has answered, a
   * wait for a lock goes on through any outage.
   */
  connectTimeoutMs?: number;
  /** The longest that one request may take before it is tried again. Default: 5 s. */
  requestTimeoutMs?: number;
  /** Called with a message when a renewal fails, a holder is asked to leave, or a lock is lost. */
  onWarning?: (message: string) => void;
}

export interface Abortable {
  /** Ends the wait, and leaves the queue. It does not release a lock that you have already been given. */
  signal?: AbortSignal;
}

export interface LockOptions extends Settings, Abortable {
  /** Take it as the reader of a read-write lock, together with other readers. */
  shared?: boolean;
  /** Make it a semaphore with this many permits in all. */
  limit?: number;
  /** How many of the semaphore's permits to take. Default: 1. */
  permits?: number;
  /** Ask holders with a lower priority to leave. They can then no longer renew. */
  preempt?: boolean;
  /** Take over from a holder that gave the same password: ask it to leave, and go next. */
  password?: string;
  /** Keep the lock taken for this long after getting it, even if it is released sooner. */
  holdAtLeastMs?: number;
  /** Lose the lock this long after getting it, so that a hung holder cannot keep it for ever. */
  holdAtMostMs?: number;
  /**
   * Run a job once in each period of this length, such as a day. Periods follow the calendar. If a run
   * has already succeeded in this period, the call fails as `AlreadyDone`.
   */
  oncePerMs?: number;
  /** How long after midnight periods begin. */
  startingMs?: number;
  /** The time zone whose calendar periods follow, such as `Europe/Berlin`. Default: UTC. */
  tz?: string;
  /** As `oncePerMs`, for a period that you name. */
  once?: string;
  /** Do not run the job again in a period in which it has already failed or died. */
  noRetry?: boolean;
}

export interface DetachedOptions extends LockOptions {
  /** How long it stays taken unless it is renewed. */
  leaseMs: number;
  id?: string;
}

/** One lock, all of several, whichever of several is free first, or an election's leadership. */
export type Target =
  | string
  | { all: readonly string[] }
  | { any: readonly string[] }
  | { election: string; value: string };

/** A holder or a waiter. Only a holder has a token. */
export interface Claim {
  id: string;
  owner: string;
  host: string;
  pid: number;
  tag: string | null;
  mode: "exclusive" | "shared" | "permits";
  priority: number;
  token: number | null;
  since: Date;
  expiresAt: Date;
  /** Its lease has run out by this host's clock, which suggests that it is dead. */
  overdue: boolean;
  /** It has been asked to leave, and cannot renew. */
  revoked: boolean;
  detached: boolean;
}

export interface Status {
  name: string;
  locked: boolean;
  /** The last holder went without releasing, and nobody has had the lock since. */
  unclean: boolean;
  holders: Claim[];
  waiters: Claim[];
}

export interface Listing {
  locks: Status[];
  /** What is wrong with each record that could not be read. */
  unreadable: string[];
}

/**
 * A lock that stays taken for a fixed time, with no process to renew it. Whoever has its id can renew,
 * release or resume it.
 */
export interface DetachedLease {
  name: string;
  id: string;
  token: number;
  afterUnclean: boolean;
  expiresAt: Date;
}

/** One time that a lock was held. After a forced end, `by` and `reason` say who and why. */
export interface HistoryEntry {
  id: string;
  owner: string;
  host: string;
  tag: string | null;
  token: number;
  since: Date;
  until: Date | null;
  outcome: "released" | "revoked" | "expired" | "broken" | null;
  exitStatus: number | null;
  period: string | null;
  by: string | null;
  reason: string | null;
}
