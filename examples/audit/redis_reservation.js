// npm's redis-reservation. It tells of a loss by throwing from its heartbeat.
import { promisify } from "node:util";
import ReserveResource from "redis-reservation";
import { leaseMs, name, serve, servers } from "./worker.js";

const [host, port] = servers[0].split(":");
const reservation = new ReserveResource("audit", host, Number(port), leaseMs / 3, leaseMs / 1000);
const call = (method, ...args) => promisify(reservation[method]).apply(reservation, args);
let isLost = false;
process.on("uncaughtException", () => (isLost = true));

await serve({
  acquire: () => call("lock", name).then((won) => ((isLost = false), won ? "acquired" : "busy")),
  check: () => (isLost ? "lost" : "held"),
  release: () => call("release").then(() => "released"),
});
