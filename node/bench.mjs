// Uncontended cycles a second, beside npm's redlock. It prints a row of a Markdown table.
import Redis from "ioredis";
import { Locker } from "leasehold";
import Redlock from "redlock";

const [CYCLES, ROUNDS] = [3000, 9];
const client = new Redis(process.argv[2]);
const [locks, redlock] = [await Locker.connect(process.argv[2]), new Redlock([client])];

async function rate(cycle) {
  const began = performance.now();
  for (let count = 0; count < CYCLES; count++) await cycle();
  return CYCLES / ((performance.now() - began) / 1000);
}

const rounds = [];
for (let round = 0; round <= ROUNDS; round++) {
  const ours = await rate(async () => (await locks.lock("e")).release());
  const theirs = await rate(async () => (await redlock.lock("f", 30_000)).unlock());
  if (round > 0) rounds.push([ours, theirs, ours / theirs]);
}
const [ours, theirs, ratios] = [0, 1, 2].map((column) => rounds.map((it) => it[column]).sort((a, b) => a - b));
const rates = [ours, theirs].map((side) => Math.round(side[ROUNDS >> 1]).toLocaleString("en")).join(" | ");
const [least, median, most] = [0, ROUNDS >> 1, ROUNDS - 1].map((index) => ratios[index].toFixed(2));
console.log(`| Node, beside redlock 4.2.0 on ioredis | ${rates} | **${median}** | ${least} to ${most} |`);
client.disconnect();
