// Calls to the native client, and its life beside the process's.

import { createRequire } from "node:module";
import { revive, unwrap } from "./wire.js";

interface Native {
  call(call: string): string;
  start(number: number, call: string): void;
  cancel(number: number): void;
  check(hold: number): string;
}

type Deliver = (number: number, reply: string) => void;

const addon = createRequire(__filename)("./leasehold.node") as {
  Session: new (url: string, options: string, deliver: Deliver) => Native;
};

const open = new Set<Native>();
process.on("exit", () => open.forEach((native) => native.call(`{"close":{}}`)));

export class Session {
  readonly #native: Native;
  readonly #pending = new Map<number, (reply: string) => void>();
  /** Keeps the process alive while a call is pending, and only then. */
  readonly #alive = setInterval(() => {}, 2 ** 30).unref();
  #last = 0;

  constructor(url: string, options: object, onWarning?: (message: string) => void) {
    const deliver = deliverer(this.#pending, onWarning);
    try {
      this.#native = new addon.Session(url, JSON.stringify(options), deliver);
    } catch (error) {
      clearInterval(this.#alive);
      if (error instanceof Error && error.message.startsWith("{")) unwrap(error.message);
      throw error;
    }
    open.add(this.#native);
  }

  async call<T>(call: object, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const number = (this.#last = (this.#last % 0xffff_ffff) + 1);
    this.#native.start(number, JSON.stringify(call));
    this.#alive.ref();
    const cancel = () => this.#native.cancel(number);
    signal?.addEventListener("abort", cancel);
    const reply = await new Promise<string>((resolve) => this.#pending.set(number, resolve));
    signal?.removeEventListener("abort", cancel);
    this.#pending.delete(number);
    if (this.#pending.size === 0) this.#alive.unref();
    signal?.throwIfAborted();
    return unwrap(reply);
  }

  /** As `call`, for a result that goes straight to the user. */
  async ask<T>(call: object, signal?: AbortSignal): Promise<T> {
    return revive(await this.call(call, signal)) as T;
  }

  check(hold: number): { remaining: number; revoked: boolean } {
    return unwrap(this.#native.check(hold));
  }

  async close(): Promise<void> {
    await this.call({ close: {} });
    open.delete(this.#native);
    clearInterval(this.#alive);
  }
}

/** The native client keeps this function, so it must not keep the session. */
function deliverer(
  pending: Map<number, (reply: string) => void>,
  onWarning?: (message: string) => void,
): Deliver {
  return (number, reply) => {
    if (number === 0) onWarning?.(unwrap<{ message: string }>(reply).message);
    else pending.get(number)?.(reply);
  };
}
