// leasehold's Node package, on Redis.
import { Locker } from "leasehold";
import { leaseMs, name, serve, servers } from "./worker.js";

const locks = await Locker.connect(`redis://${servers[0]}`, { leaseMs });
let guard;

await serve({
  acquire: async () => {
    guard = await locks.tryLock(name);
    return guard ? `acquired ${guard.token}` : "busy";
  },
  check: () => (guard.isValid() ? `held ${guard.check() / 1000}` : "lost"),
  release: () => guard.release().then(() => "released"),
});
