/** What can be set for one lock, or for all of a locker's. */
export interface Settings {
  /** How long a dead holder blocks the lock. It is renewed in the background. Default: 30 s. */
  leaseMs?: number;
  /** How long to wait for the lock. Default: for ever. */
  timeoutMs?: number;
  attempts?: number;
  renewEveryMs?: number;
  marginMs?: number;
  pollMs?: number;
  maxSkewMs?: number;
  maxDrift?: number;
  /** Waiters enter by priority, highest first, and then by arrival. */
  priority?: number;
  owner?: string;
  tag?: string;
  /** Delete the lock's record after use, for names that are used once. */
  ephemeral?: boolean;
  history?: boolean;
}

export interface LockerOptions extends Settings {
  connectTimeoutMs?: number;
  requestTimeoutMs?: number;
  /** Told of failed renewals, revocations and losses. */
  onWarning?: (message: string) => void;
}

export interface Abortable {
  /** Ends the wait, and withdraws the claim. It does not release a lock that has been handed over. */
  signal?: AbortSignal;
}

export interface LockOptions extends Settings, Abortable {
  /** Take it as a reader, beside other readers. */
  shared?: boolean;
  /** Make it a semaphore with this many permits in all. */
  limit?: number;
  /** How many of those to take. Default: 1. */
  permits?: number;
  preempt?: boolean;
  password?: string;
  holdAtLeastMs?: number;
  holdAtMostMs?: number;
  /** Fail as `AlreadyDone` if a run has succeeded in this period of the calendar. */
  oncePerMs?: number;
  /** How long after midnight periods begin. */
  startingMs?: number;
  tz?: string;
  /** As `oncePerMs`, for a period that you name. */
  once?: string;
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
  overdue: boolean;
  revoked: boolean;
  detached: boolean;
}

export interface Status {
  name: string;
  locked: boolean;
  unclean: boolean;
  holders: Claim[];
  waiters: Claim[];
}

export interface Listing {
  locks: Status[];
  /** What is wrong with each record that could not be read. */
  unreadable: string[];
}

/** A lock that stays taken with no process to renew it. Whoever has its id controls it. */
export interface DetachedLease {
  name: string;
  id: string;
  token: number;
  afterUnclean: boolean;
  expiresAt: Date;
}

/** One recorded hold. `by` and `reason` tell of a forced end. */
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
