import { LeaseholdError } from "./errors.js";
import type { Session } from "./session.js";
import type { DetachedLease } from "./types.js";
import { fromHex, seconds, toHex } from "./wire.js";

export interface Grant {
  hold: number;
  name: string;
  id: string;
  token: number;
  tokens: [string, number][];
  after_unclean: boolean;
  period: string | null;
}

/**
 * A held lock. Its lease (TTL) is renewed in the background, as by a watchdog, until the lock is
 * released, the locker is closed or the process ends.
 */
export class Guard {
  readonly #session: Session;
  #grant: Grant;
  #hasLetGo = false;
  #lost?: AbortSignal;
  #revoked?: AbortSignal;

  /** @internal */
  constructor(session: Session, grant: Grant) {
    this.#session = session;
    this.#grant = grant;
  }

  /** The lock. With `any`, the one that was taken. */
  get name(): string {
    return this.#grant.name;
  }

  get id(): string {
    return this.#grant.id;
  }

  /**
   * The fencing token: a number that is higher than that of every earlier holder. Send it with each
   * write to the resource that the lock protects, and have the resource refuse a token below the
   * highest that it has seen.
   */
  get token(): number {
    return this.#grant.token;
  }

  /** The token of each lock, with `all`. */
  get tokens(): Map<string, number> {
    return new Map(this.#grant.tokens);
  }

  /** Whether the previous holder's work may be half done, as after a crash. */
  get afterUnclean(): boolean {
    return this.#grant.after_unclean;
  }

  get period(): string | null {
    return this.#grant.period;
  }

  /**
   * Fires if the lock is lost, so pass it to your work. Once you have read this property, the process
   * stays alive until the hold ends.
   */
  get signal(): AbortSignal {
    return (this.#lost ??= this.#watch("wait_lost"));
  }

  /** As `signal`, but it fires as soon as the holder is asked to leave, while the lock is still valid. */
  get revoked(): AbortSignal {
    return (this.#revoked ??= this.#watch("wait_revoked"));
  }

  /**
   * Throws `Lost` if the lock is no longer held. Otherwise it returns the milliseconds for which the
   * lock is safe without another renewal. It makes no request to the store.
   */
  check(): number {
    return this.#session.check(this.#grant.hold).remaining * 1000;
  }

  /** Whether the lock is still held. This makes no request to the store. */
  isValid(): boolean {
    try {
      return this.check() >= 0;
    } catch {
      return false;
    }
  }

  /**
   * Releases the lock, and fails as `Lost` if it had been lost. A second call does nothing. If the lock
   * keeps a history, `exitStatus` goes into it. With `once` or `oncePerMs`, a status of zero records
   * that the period has succeeded.
   */
  async release(exitStatus?: number): Promise<void> {
    await this.#session.call({ release: { hold: this.#letGo(), exit_status: exitStatus } });
  }

  /** Gives the lock up, and tells the next holder that the work was cut short. */
  async abandon(): Promise<void> {
    await this.#session.call({ abandon: { hold: this.#letGo() } });
  }

  /** Leaves the lock taken for `leaseMs`, with no process to renew it. */
  async detach(leaseMs: number): Promise<DetachedLease> {
    const lease = seconds("leaseMs", leaseMs);
    return this.#session.ask({ detach: { hold: this.#letGo(), lease } });
  }

  /** Turns a read lock into a write lock, with a new token. No writer gets in between. */
  async upgrade(timeoutMs?: number): Promise<void> {
    const upgrade = { hold: this.#grant.hold, timeout: seconds("timeoutMs", timeoutMs) };
    this.#grant = await this.#session.call({ upgrade });
  }

  /** Turns a write lock into a read lock. */
  async downgrade(): Promise<void> {
    this.#grant = await this.#session.call({ downgrade: { hold: this.#grant.hold } });
  }

  /**
   * Reads the value, such as a checkpoint, that is stored with the lock. With `all`, `name` says which
   * lock's value to read.
   */
  async get(name: string = this.name): Promise<Buffer | null> {
    return fromHex(await this.#session.call({ get: { holder: { guard: [this.#grant.hold, name] } } }));
  }

  /**
   * Stores a value of up to 32 KiB with the lock, for this holder and later ones. Fails as `Lost` once
   * a later holder has read or written the value.
   */
  async put(value: Uint8Array | string, name: string = this.name): Promise<void> {
    await this.#session.call({ put: { holder: { guard: [this.#grant.hold, name] }, hex: toHex(value) } });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  #letGo(): number {
    this.#hasLetGo = true;
    return this.#grant.hold;
  }

  #watch(call: string): AbortSignal {
    const controller = new AbortController();
    const abort = (reason: unknown) => void (this.#hasLetGo || controller.abort(reason));
    try {
      this.check();
    } catch (lost) {
      controller.abort(lost);
      return controller.signal;
    }
    const revoked = () => new LeaseholdError("Lost", `lock ${JSON.stringify(this.name)} was revoked or lost`);
    this.#session.call({ [call]: { hold: this.#grant.hold } }).then(() => abort(revoked()), abort);
    return controller.signal;
  }
}
