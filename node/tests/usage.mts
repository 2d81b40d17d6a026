// Compiled against the installed types, and run.
import { Locker } from "leasehold";

await using locks = await Locker.connect("memory://");
{
  await using guard = await locks.lock("deploy", { leaseMs: 30_000 });
  const token: number = guard.token;
  if (!(token > 0 && (await locks.status("deploy")).locked)) throw new Error("not held");
}
if ((await locks.status("deploy")).locked) throw new Error("not released");
