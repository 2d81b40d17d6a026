export type ErrorKind =
  /** A URL, a name or a setting cannot work. */
  | "InvalidInput"
  /** Somebody else still had the lock when the time was up. */
  | "TimedOut"
  /** The store does not answer, refuses writes, or is too slow for the lease. */
  | "Unavailable"
  /** The lock's queue has no room for another waiter. Try later. */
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
  /** Fix the store or your access to it, such as the credentials or a permission. */
  | "Misconfigured"
  /**
   * The lock's record in the store cannot be understood. Upgrade leasehold, in case a newer release
   * wrote it, or run `leasehold repair`.
   */
  | "Damaged"
  /** The locker has been closed. */
  | "Closed";

/**
 * The error of every call that fails. Only an aborted call rejects with something else: its signal's
 * own reason.
 */
export class LeaseholdError extends Error {
  override readonly name = "LeaseholdError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
  ) {
    super(message);
  }
}
