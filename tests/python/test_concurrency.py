import asyncio
import contextlib
import contextvars
import gc
import json
import multiprocessing
import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import laptime
import pytest
from support import eventually, loops, sections, slowly, spend, tick, totals

pytestmark = pytest.mark.on_test_clock


def in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def test_steps_that_overlap_have_the_rate_of_all():
    async def work():
        for _ in laptime.loop(range(10), "sim"):
            await asyncio.sleep(0)

    async def clock():
        for _ in range(10):
            tick(100)
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(work(), work(), work(), work(), clock())

    for _ in range(2):
        tick(5000)
        asyncio.run(main())
        tick(5000)
        sim = loops()["sim"]
        assert (sim["steps"], sim["total_s"], round(sim["steps_per_s"], 3)) == (40, 4, 40)
        laptime.reset()


def test_a_thread_starts_at_the_root_and_takes_the_current_step():
    def work(step):
        spend("load", 9 if step == 2 else 1)
        laptime.counter("n", step)

    for step in laptime.loop(range(4), "train"):
        with laptime.section("wait"):
            in_thread(work, step)
    assert totals("thread") == {"load": (4, 12)}
    assert list(totals()) == ["train", "train/data", "train/wait"]
    assert (sections("thread")["load"]["max_step"], sections("thread")["load"]["last_s"]) == (
        2,
        0.001,
    )
    assert [(row["loop"], row["sum"]) for row in laptime.stats().to_dict()["counters"]] == [
        ("train", 6)
    ]


def test_a_threads_own_loop_does_not_change_the_current_step():
    for _ in laptime.loop(range(1), "train", start=50):
        in_thread(list, laptime.loop(range(3), "prefetch"))
        in_thread(spend, "other", 1)
    assert sections("thread")["other"]["max_step"] == 50


def test_threads_running_at_once_lose_no_call():
    @laptime.timed("f")
    def work(depth):
        return work(depth - 1) if depth else spend("leaf", 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [work(2) for _ in range(20_000)], range(4)))
    assert totals("thread") == {"f": (240_000, 0), "f/leaf": (80_000, 0)}


def test_many_short_threads_keep_their_totals():
    for _ in range(500):
        thread = threading.Thread(target=spend, args=("job", 1))
        thread.start()
        thread.join()
    assert totals("thread") == {"job": (500, 500)}


def test_a_reset_reaches_an_idle_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(spend, "a", 100).result()
        laptime.reset()
        assert totals("thread") == {}
        pool.submit(spend, "a", 1).result()
    assert totals("thread") == {"a": (1, 1)}


def test_another_thread_may_end_a_step(capfd):
    iterator = iter(laptime.loop(slowly(range(9), 1)))
    next(iterator)
    with laptime.section("busy"):
        in_thread(iterator.close)
        tick(2)
    tick(50)
    spend("after", 1)
    assert totals() == {"loop": (1, 3), "loop/data": (1, 1), "loop/busy": (1, 2), "after": (1, 1)}
    assert capfd.readouterr().err == ""


def test_a_generator_may_resume_on_another_thread():
    @laptime.timed("g")
    def moving():
        with laptime.section("inner"):
            tick(1)
            yield
            tick(2)

    generator = moving()
    next(generator)
    in_thread(list, generator)
    assert totals() == {"g": (0, 1), "g/inner": (0, 1)}
    assert totals("thread") == {"g": (1, 2), "g/inner": (1, 2)}


async def take_turns(name, ms):
    with laptime.section(name):
        for _ in range(2):
            with laptime.section("part"):
                tick(ms)
                await asyncio.sleep(0)


def test_each_task_has_its_own_stack(capfd):
    async def main():
        with laptime.section("main"):
            await asyncio.gather(take_turns("a", 1), take_turns("b", 10))

    with laptime.section("outside"):
        asyncio.run(main())
        spend("after", 0)
    assert totals() == {
        "outside": (1, 22),
        "outside/after": (1, 0),
        "main": (1, 22),
        "a": (1, 22),
        "a/part": (2, 22),
        "b": (1, 21),
        "b/part": (2, 21),
    }
    assert capfd.readouterr().err == ""


def test_a_context_that_is_no_task_stays_on_the_stack():
    with laptime.section("a"):
        contextvars.copy_context().run(spend, "b", 1)
    assert list(totals()) == ["a", "a/b"]


async def stream(count):
    for item in range(count):
        await asyncio.sleep(0)
        tick(1)
        yield item


def test_async_for():
    async def main():
        async for item in laptime.loop(stream(9), "serve"):
            spend("handle", 2)
            if item == 2:
                break
        spend("after", 1)

    asyncio.run(main())
    assert totals() == {
        "serve": (3, 9),
        "serve/data": (3, 3),
        "serve/handle": (3, 6),
        "after": (1, 1),
    }


def test_tasks_in_one_loop_keep_their_steps_apart():
    async def serve(ms):
        for _ in laptime.loop(range(2), "serve"):
            for _ in range(2):
                spend("handle", ms)
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(serve(1), serve(10))

    asyncio.run(main())
    assert (loops()["serve"]["steps"], loops()["serve"]["between_s"]) == (4, 0)
    assert sections()["serve"]["total_s"] == loops()["serve"]["total_s"]
    assert sections()["serve/handle"]["last_s"] == 0.02


def test_a_cancelled_or_abandoned_task_leaves_no_mess(capfd):
    async def wait():
        with laptime.section("wait"):
            await asyncio.Future()

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        cancelled, abandoned = asyncio.create_task(wait()), asyncio.create_task(wait())
        await asyncio.sleep(0)
        tick(3)
        cancelled.cancel()
        del abandoned
        gc.collect()
        await asyncio.sleep(0)
        spend("after", 1)

    asyncio.run(main())
    assert totals() == {"wait": (1, 3), "after": (1, 1)}
    assert capfd.readouterr().err == ""


@pytest.mark.needs_linux
def test_a_forked_child_starts_afresh(tmp_path, capfd):
    spend("before", 1)
    child = None
    for step in laptime.loop(range(3)):
        with laptime.section("open"):
            if step == 1:
                child = os.fork()
            spend("work", 7 if child == 0 else 1)
    if child == 0:
        (tmp_path / "child").write_text(json.dumps(laptime.stats().to_dict()))
        os._exit(0)
    os.waitpid(child, 0)
    assert totals(document=json.loads((tmp_path / "child").read_text())) == {
        "work": (1, 7),
        "loop": (1, 7),
        "loop/data": (1, 0),
        "loop/open": (1, 7),
        "loop/open/work": (1, 7),
    }
    assert totals()["loop/open/work"] == (3, 3)
    assert capfd.readouterr().err == ""


def time_in_worker(ms):
    spend("task", ms)
    return totals()


@pytest.mark.needs_linux
def test_a_pools_workers_do_not_touch_the_parents_totals():
    with laptime.section("task"), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(time_in_worker, (4,)) == {"task": (1, 4)}
    assert totals() == {"task": (1, 0)}


def test_threads_that_share_an_iterator_each_have_their_own_steps(capfd):
    jobs, asked, done = queue.Queue(), threading.Semaphore(0), threading.Semaphore(0)

    class Source:
        def __iter__(self):
            return self

        def __next__(self):
            asked.release()
            if (job := jobs.get()) is None:
                raise StopIteration
            return job

    def work():
        for job in shared:
            spend("work", job)
            done.release()

    shared = iter(laptime.loop(Source(), "jobs"))
    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(work) for _ in range(2)]
        asked.acquire()
        for _ in range(8):
            asked.acquire()
            jobs.put(1)
            done.acquire()
        for _ in workers:
            jobs.put(None)
    assert {path: calls for path, (calls, _) in totals("thread").items()} == {
        "jobs": 8,
        "jobs/data": 8,
        "jobs/work": 8,
    }
    assert capfd.readouterr().err == ""


def test_an_iterator_handed_from_thread_to_thread_has_even_steps():
    iterator = iter(laptime.loop(range(4)))
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for pool in (first, second, first, second, first):
            pool.submit(next, iterator, None).result()
            tick(1)
    # A thread settles its last step as it ends, which is a moment after it is joined.
    eventually(lambda: loops()["loop"]["steps"] == 4)
    assert loops()["loop"]["max_s"] == 0.001


@pytest.mark.parametrize("helper", [lambda step: asyncio.wait_for(step, 60), asyncio.create_task])
def test_a_step_is_the_callers_when_a_helper_task_waits(helper):
    async def main():
        iterator = aiter(laptime.loop(stream(3), "serve"))
        with contextlib.suppress(StopAsyncIteration):
            while True:
                await helper(anext(iterator))
                spend("handle", 2)

    asyncio.run(main())
    assert totals() == {"serve": (3, 9), "serve/data": (3, 3), "serve/handle": (3, 6)}


def test_an_abandoned_coroutine_does_not_end_anothers_section(capfd):
    @laptime.timed("job")
    async def job(hangs):
        if hangs:
            await asyncio.Future()
        gc.collect()
        tick(30)

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        asyncio.create_task(job(True))  # noqa: RUF006
        await asyncio.sleep(0)
        await job(False)

    asyncio.run(main())
    assert (totals(), capfd.readouterr().err) == ({"job": (1, 30)}, "")
