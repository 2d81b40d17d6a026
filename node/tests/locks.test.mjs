// `scripts/test-packages` runs these on the installed tarball, with STORES naming real servers.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";
import { setImmediate, setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import { LeaseholdError, Locker } from "leasehold";

const stores = process.env.STORES.split(" ");
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const program = (name, code) =>
  `require("leasehold").Locker.connect("${stores[0]}").then(async (locks, name = "${name}") => { ${code} })`;

function withLocks(title, body, url = stores[0]) {
  test(title, { timeout: 60_000 }, async (context) => {
    const warnings = [];
    const locks = await Locker.connect(url, { onWarning: (message) => warnings.push(message) });
    context.after(() => locks.close());
    await body(locks, randomUUID(), warnings);
  });
}

for (const url of stores) {
  withLocks(
    `${url.split(":")[0]} holds a lock, a value and a history`,
    async (locks, name) => {
      const first = await locks.with(name, { leaseMs: 20_000, history: true }, async (guard) => {
        assert.equal(await locks.tryLock(name), null);
        const [holder] = (await locks.status(name)).holders;
        assert.ok(holder.token === guard.token && holder.expiresAt > new Date());
        await guard.put("é");
        return guard;
      });
      assert.ok(!first.isValid());
      await locks.with(name, async (guard) => assert.ok(guard.token > first.token));
      assert.equal(`${await locks.get(name)}`, "é");
      assert.equal((await locks.history(name))[0].exitStatus, 0);
    },
    url,
  );
}

withLocks("readers, permits, all and any", async (locks, name) => {
  const reader = await locks.lock(name, { shared: true });
  const { token } = reader;
  await reader.upgrade(1000);
  assert.ok(reader.token > token);
  await reader.downgrade();
  await assert.rejects(locks.lock(name, { timeoutMs: 100 }), { kind: "TimedOut" });
  assert.ok(await locks.tryLock(`${name}/pool`, { limit: 3, permits: 2 }));
  assert.equal(await locks.tryLock(`${name}/pool`, { limit: 3, permits: 2 }), null);
  const names = [..."abcd"].map((letter) => name + letter);
  assert.equal((await locks.lock({ all: names.slice(0, 2) })).tokens.size, 2);
  assert.equal((await locks.lock({ any: names.slice(0, 3) })).name, names[2]);
  assert.deepEqual((await locks.lockUpTo(3, names)).map((guard) => guard.name), names.slice(3));
  assert.equal((await locks.list(name)).locks.length, 6);
});

withLocks("a period is done only after a success", async (locks, name) => {
  const run = (work) => locks.with(name, { oncePerMs: 3650 * 86_400_000 }, work);
  await assert.rejects(run(() => Promise.reject(new RangeError())), RangeError);
  assert.equal(await run(() => 7), 7);
  await assert.rejects(run(assert.fail), { kind: "AlreadyDone" });
});

withLocks("a detached lease and an election", async (locks, name) => {
  const { id, expiresAt } = await locks.lockDetached(name, { leaseMs: 60_000 });
  assert.equal(await locks.tryLockDetached(name, { leaseMs: 60_000 }), null);
  assert.ok((await locks.renew(name, id, 120_000)).expiresAt > expiresAt);
  await locks.put(name, id, new Uint8Array([255]));
  assert.deepEqual([...(await locks.get(name, id))], [255]);
  await locks.release(name, (await (await locks.resume(name, id)).detach(60_000)).id);

  const leaders = locks.observe(name);
  assert.equal((await leaders.next()).value, null);
  await locks.lock({ election: name, value: "node-7" });
  assert.equal((await leaders.next()).value.tag, "node-7");
});

withLocks("the signals fire on a revocation and a loss, and not on a release", async (locks, name, warnings) => {
  const released = await locks.with(name, ({ signal }) => signal);
  const work = async ({ signal, revoked }) => {
    const asked = once(revoked, "abort");
    await locks.forceRelease(name, { reason: "stuck" });
    await asked;
    if (!signal.aborted) await once(signal, "abort");
    assert.ok(signal.reason instanceof LeaseholdError);
  };
  await assert.rejects(locks.with(name, { leaseMs: 2000 }, work), { kind: "Lost" });
  assert.ok(!released.aborted);
  assert.match(warnings[0], /revoked/);
});

withLocks("an abort at any moment leaves no claim", async (locks, name) => {
  for (let turns = 0; turns < 400; turns += 4) {
    const controller = new AbortController();
    const ended = locks.with(name, { signal: controller.signal }, () => {}).catch((error) => error.name);
    for (let turn = 0; turn < turns; turn++) await setImmediate();
    controller.abort();
    assert.ok([undefined, "AbortError"].includes(await ended));
    await locks.with(name, { timeoutMs: 10_000 }, () => {});
  }
  await locks.lock(name);
  await assert.rejects(locks.lock(name, { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" });
  while ((await locks.status(name)).waiters.length) await setTimeout(10);
});

withLocks("renewal goes on while the event loop is blocked", async (locks, name) => {
  const guard = await locks.lock(name, { leaseMs: 1000 });
  block(3000);
  assert.ok(guard.check() > 0);
  await guard[Symbol.asyncDispose]();
  assert.equal((await locks.status(name)).locked, false);
});

withLocks("a process with nothing to do exits, and releases", async (locks, name) => {
  const code = program(name, "console.log((await locks.lock(name, { leaseMs: 600000 })).token)");
  const { stdout } = await promisify(execFile)(process.execPath, ["-e", code]);
  assert.ok(Number(stdout) > 0);
  assert.equal((await locks.status(name)).locked, false);
});

withLocks("a worker thread that is terminated releases", async (locks, name) => {
  const code = `await locks.lock(name, { leaseMs: 600000 });
    require("node:worker_threads").parentPort.postMessage(0);
    for (;;);`;
  const worker = new Worker(program(name, code), { eval: true });
  await once(worker, "message");
  assert.equal(await locks.tryLock(name), null);
  await worker.terminate();
  await locks.lock(name, { timeoutMs: 10_000 });
});

withLocks("a mistake is named", async (locks, name) => {
  for (const [mistake, message] of [
    [() => locks.lock(name, { lease: 30 }), /leaseMs/],
    [() => locks.lock(name, { leese: 30 }), /leese/],
    [() => locks.lock(name, { timeoutMs: NaN }), /timeoutMs/],
    [() => locks.lock([name]), /all: names/],
    [() => locks.lock(undefined), /string/],
    [() => locks.with(name, {}), /function/],
    [() => Locker.connect("ftp://host"), /ftp/],
    [() => Locker.connect(undefined), /URL/],
  ]) {
    await assert.rejects(mistake, { kind: "InvalidInput", message });
  }
});
