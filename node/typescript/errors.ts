export type ErrorKind =
  /** A URL, a name or a setting cannot work. */
  | "InvalidInput"
  /** Somebody else still had the lock when the time was up. */
  | "TimedOut"
  /** The store does not answer, refuses writes, or is too slow for the lease. */
  | "Unavailable"
  /** The lock's record has no room for another claim. */
  | "QueueFull"
  /** Another guard began to upgrade first. Release this one, and start again. */
  | "Deadlock"
  /** An operator has cancelled this wait. */
  | "Cancelled"
  /** The job has been run in this period. */
  | "AlreadyDone"
  /** The lock is no longer held. Stop the work. */
  | "Lost"
  /** There is no detached lease with that id. */
  | "NotHeld"
  /** The store or the credentials need mending. */
  | "Misconfigured"
  /** The lock's record cannot be read. Upgrade, or run `leasehold repair`. */
  | "Damaged"
  /** The locker has been closed. */
  | "Closed";

/** Every failure but an abort, which rejects with the signal's own reason. */
export class LeaseholdError extends Error {
  override readonly name = "LeaseholdError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
  ) {
    super(message);
  }
}
