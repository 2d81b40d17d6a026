/// <reference lib="esnext.disposable" preserve="true" />

export { LeaseholdError, type ErrorKind } from "./errors.js";
export { Guard } from "./guard.js";
export { Locker } from "./locker.js";
export type * from "./types.js";
