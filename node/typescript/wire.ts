// The native client speaks JSON, in snake case and seconds.

import { LeaseholdError, type ErrorKind } from "./errors.js";
import type { Target } from "./types.js";

type Reply<T> = { ok: T } | { error: { kind: ErrorKind; message: string } };

const TIMES = /^(lease|timeout|renewEvery|margin|poll|maxSkew|holdAt\w+st|oncePer|starting|\w+Timeout)(Ms)?$/;
const MOMENTS = new Set(["since", "until", "expires_at"]);

export function invalid(message: string): LeaseholdError {
  return new LeaseholdError("InvalidInput", message);
}

export function seconds(name: string, ms: unknown): number | undefined {
  if (ms === undefined) return undefined;
  // JSON would turn NaN into null, and so into the default.
  if (typeof ms !== "number" || !Number.isFinite(ms) || ms < 0) {
    throw invalid(`${name} must be a number of milliseconds, and not ${String(ms)}`);
  }
  return ms / 1000;
}

export function settings(options: object): object {
  const converted: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(options)) {
    const [, time, unit] = TIMES.exec(key) ?? [];
    if (time && !unit) throw invalid(`there is no option ${key}; use ${key}Ms`);
    const name = (time ?? key).replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    converted[name] = time ? seconds(key, value) : value;
  }
  return converted;
}

export function target(target: Target): object {
  if (typeof target !== "object" || target === null) return { one: target ?? null };
  if (Array.isArray(target)) throw invalid("for several locks, give { all: names } or { any: names }");
  return "election" in target ? { campaign: [target.election, target.value] } : target;
}

export function unwrap<T>(text: string): T {
  const reply = JSON.parse(text) as Reply<T>;
  if ("ok" in reply) return reply.ok;
  throw new LeaseholdError(reply.error.kind, reply.error.message);
}

/** A result in camel case, with dates. */
export function revive(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(revive);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [
      key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
      MOMENTS.has(key) && typeof field === "number" ? new Date(field * 1000) : revive(field),
    ]),
  );
}

export function fromHex(hex: string | null): Buffer | null {
  return hex === null ? null : Buffer.from(hex, "hex");
}

export function toHex(value: Uint8Array | string): string {
  return Buffer.from(value).toString("hex");
}
