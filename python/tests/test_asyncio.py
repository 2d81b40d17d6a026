import asyncio

import pytest

import leasehold


def test_tasks_take_turns(url, name):
    async def main():
        async with leasehold.AsyncLocker(url) as locks:
            lock, tokens = locks.lock(name), []

            async def entered():
                async with lock as guard:
                    await asyncio.sleep(0.001)
                    tokens.append(guard.token)

            @lock
            async def decorated():
                tokens.append((await locks.status(name)).holders[0].token)

            await asyncio.gather(*(work() for work in [entered, decorated] * 10))
            assert tokens == sorted(set(tokens)) and len(tokens) == 20

    asyncio.run(main())


def test_a_cancellation_at_any_moment_leaves_no_claim(url, name):
    async def main():
        async with leasehold.AsyncLocker(url) as locks:

            async def work():
                async with locks.lock(name):
                    await asyncio.sleep(60)

            for turns in range(0, 400, 4):
                task = asyncio.ensure_future(work())
                for _ in range(turns):
                    await asyncio.sleep(0)
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
                await (await locks.lock(name, timeout=10).acquire()).release()

            held = await locks.lock(name).acquire()
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(work(), 0.2)
            await held.release()
            assert await locks.lock(name, timeout=10).acquire()

    asyncio.run(main())
