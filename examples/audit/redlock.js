// npm's redlock, on every server, with one try. The check is the lock's own `expiration`.
import Redis from "ioredis";
import Redlock from "redlock";
import { leaseMs, name, serve, servers } from "./worker.js";

const clients = servers.map((server) => new Redis(`redis://${server}`).on("error", () => {}));
const redlock = new Redlock(clients, { retryCount: 0 });
let lock;

await serve({
  acquire: () =>
    redlock.lock(name, leaseMs).then(
      (taken) => ((lock = taken), "acquired"),
      (error) => (error instanceof Redlock.LockError ? "busy" : Promise.reject(error)),
    ),
  check: () => (lock.expiration > Date.now() ? `held ${(lock.expiration - Date.now()) / 1000}` : "lost"),
  release: () => lock.unlock().then(() => "released"),
});
