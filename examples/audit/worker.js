// The part that every Node worker shares: it answers `leasehold audit` for one lock.
import { createInterface } from "node:readline";

export const name = process.env.LOCK_NAME;
export const leaseMs = process.env.LOCK_LEASE * 1000;
export const servers = process.env.LOCK_SERVERS.split(",");

/** Each of `acquire`, `check` and `release` gives the line to answer with. */
export async function serve(answers) {
  console.log("ready");
  for await (const question of createInterface({ input: process.stdin })) {
    try {
      console.log(await answers[question]());
    } catch (error) {
      console.log(`error ${error.message}`);
    }
  }
  process.exit();
}
