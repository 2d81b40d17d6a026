import { Guard, type Grant } from "./guard.js";
import { Session } from "./session.js";
import type {
  Abortable,
  Claim,
  DetachedLease,
  DetachedOptions,
  HistoryEntry,
  Listing,
  LockerOptions,
  LockOptions,
  Status,
  Target,
} from "./types.js";
import * as wire from "./wire.js";

type Work<T> = (guard: Guard) => T | PromiseLike<T>;

/**
 * The client that takes locks in one store, such as a Redis server. One is enough for a process, but
 * each worker thread needs its own. Locks are not reentrant: code that takes a lock again while holding
 * it waits for itself.
 */
export class Locker {
  readonly #session: Session;

  private constructor(session: Session) {
    this.#session = session;
  }

  /** Checks the URL and the options, and sends no request. */
  static async connect(url: string, { onWarning, ...options }: LockerOptions = {}): Promise<Locker> {
    if (typeof url !== "string") throw wire.invalid(`the store's URL is ${typeof url}, and not a string`);
    return new Locker(new Session(url, wire.settings(options), onWarning));
  }

  /** Holds the lock while `work` runs. Fails as `Lost` if the lock was lost before it ended. */
  with<T>(target: Target, work: Work<T>): Promise<T>;
  with<T>(target: Target, options: LockOptions, work: Work<T>): Promise<T>;
  async with<T>(target: Target, ...rest: [Work<T>] | [LockOptions, Work<T>]): Promise<T> {
    const [options, work] = rest.length === 1 ? [{}, rest[0]] : rest;
    if (typeof work !== "function") throw wire.invalid("the last argument must be a function");
    const guard = await this.lock(target, options);
    let result: T;
    try {
      result = await work(guard);
    } catch (error) {
      await guard.release(1).catch(() => {}); // the work's own error says more
      throw error;
    }
    await guard.release(0);
    return result;
  }

  /** Waits for the lock. */
  async lock(target: Target, options: LockOptions = {}): Promise<Guard> {
    return new Guard(this.#session, await this.#take("acquire", target, options, { wait: true }));
  }

  /**
   * Takes the lock if it is free, and otherwise gives `null`. It answers at once, unless the holder
   * looks dead. It then watches that holder to make sure, which takes up to the holder's lease.
   */
  async tryLock(target: Target, options: LockOptions = {}): Promise<Guard | null> {
    const grant = await this.#take<Grant | null>("acquire", target, options, { wait: false });
    return grant && new Guard(this.#session, grant);
  }

  /** Waits for one of these locks, and takes as many as are free by then, up to `most`. */
  async lockUpTo(most: number, names: readonly string[], options: LockOptions = {}): Promise<Guard[]> {
    const grants = await this.#take<Grant[]>("acquire_up_to", { any: names }, options, { most });
    return grants.map((grant) => new Guard(this.#session, grant));
  }

  /** Waits for the lock, and leaves it taken for `leaseMs`, even after this process ends. */
  async lockDetached(name: string, options: DetachedOptions): Promise<DetachedLease> {
    return (await this.#detached(name, options, true)) as DetachedLease;
  }

  /** Like `lockDetached`, but gives `null` if the lock is taken. */
  async tryLockDetached(name: string, options: DetachedOptions): Promise<DetachedLease | null> {
    return (await this.#detached(name, options, false)) as DetachedLease | null;
  }

  /** Turns the detached lease with this id back into a guard, which this process renews. */
  async resume(name: string, id: string, options: LockOptions = {}): Promise<Guard> {
    return new Guard(this.#session, await this.#take("resume", name, options, { id }));
  }

  /** Renews a detached lease, by default for as long as before. */
  async renew(name: string, id: string, leaseMs?: number): Promise<DetachedLease> {
    return this.#session.ask({ renew_detached: { name, id, lease: wire.seconds("leaseMs", leaseMs) } });
  }

  /** Releases a detached lease, or cancels the call that waits for it. */
  async release(name: string, id: string): Promise<void> {
    await this.#session.call({ release_detached: { name, id } });
  }

  /**
   * Asks a lock's holders to leave, or only the one with this `id`. They can no longer renew, but keep
   * the lock until they release it or their leases run out. If `id` is a waiter's, its wait is
   * cancelled.
   */
  forceRelease(name: string, { id, reason }: { id?: string; reason?: string } = {}): Promise<Claim[]> {
    return this.#session.ask({ force_release: { name, id, reason } });
  }

  /**
   * Reads the value that is stored with a lock. With `id`, it reads on behalf of that detached lease.
   * Without, it only looks, and needs no lock.
   */
  async get(name: string, id?: string): Promise<Buffer | null> {
    const call = id === undefined ? { peek: { name } } : { get: { holder: { detached: [name, id] } } };
    return wire.fromHex(await this.#session.call(call));
  }

  /** Stores a value with a lock, on behalf of the detached lease `id`. */
  async put(name: string, id: string, value: Uint8Array | string): Promise<void> {
    await this.#session.call({ put: { holder: { detached: [name, id] }, hex: wire.toHex(value) } });
  }

  /** Who holds a lock, and who waits. */
  status(name: string): Promise<Status> {
    return this.#session.ask({ status: { name } });
  }

  /** The status of each lock whose name begins with `prefix`. */
  list(prefix = ""): Promise<Listing> {
    return this.#session.ask({ list: { prefix } });
  }

  /**
   * The last 20 times that a lock was held, newest first. A hold is recorded only if it was taken with
   * `history`, or to run once in a period.
   */
  history(name: string): Promise<HistoryEntry[]> {
    return this.#session.ask({ history: { name } });
  }

  /** Who leads an election, with its value as `tag`. It is a hint for routing, and may name a dead leader. */
  leader(name: string): Promise<Claim | null> {
    return this.#session.ask({ leader: { name } });
  }

  /** Yields the leader of an election, now and at each change. */
  async *observe(name: string, { signal }: Abortable = {}): AsyncGenerator<Claim | null, never> {
    let leader = await this.leader(name);
    for (;;) {
      yield leader;
      leader = await this.#session.ask({ next_leader: { name, after: leader?.token } }, signal);
    }
  }

  /** Releases every lock, and ends every wait. */
  close(): Promise<void> {
    return this.#session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #take<T>(call: string, target: Target, { signal, ...options }: LockOptions, rest: object): Promise<T> {
    const fields = { target: wire.target(target), options: wire.settings(options), ...rest };
    return this.#session.call({ [call]: fields }, signal);
  }

  async #detached(name: string, { leaseMs, ...options }: DetachedOptions, wait: boolean): Promise<unknown> {
    const rest = { wait, lease: wire.seconds("leaseMs", leaseMs) };
    return wire.revive(await this.#take("acquire_detached", name, options, rest));
  }
}
