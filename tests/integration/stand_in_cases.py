"""Each stand-in beside its original, on one workload, with one clock."""

import contextlib
import io
import pickle
import re
import sys
import threading
import time
import types

import clean_loop_timer
import ignite.handlers
import pandas
import pytest
from cases import serve
from ignite.engine import Engine, EventEnum, Events
from laptime.compat import ignite as our_ignite
from laptime.compat import loop_timer, nerfstudio
from laptime.integrations import ignite as integration
from support import loops, tick, totals

# It imports this only for its annotations, and this imports most of nerfstudio.
sys.modules["nerfstudio.configs.base_config"] = types.ModuleType("base_config")
from nerfstudio.utils import profiler as their_nerfstudio  # noqa: E402

now_ns = 0


def wait(ms):
    global now_ns
    now_ns += round(ms * 1e6)
    tick(ms)


def share_the_clock():
    seconds = lambda: now_ns / 1e9  # noqa: E731
    time.perf_counter_ns = loop_timer.perf_counter_ns = lambda: now_ns
    time.time = nerfstudio.perf_counter = integration.perf_counter = seconds
    ignite.handlers.timing.perf_counter = seconds


def printed(function, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        function(*arguments)
    return output.getvalue()


def use_loop_timers(module):
    first, second = module.LoopTimer(), module.LoopTimer()
    for index in range(3):
        with first.add_section_timer("load"):
            wait(1 + index)
            with second.add_section_timer("decode"):
                wait(4)
        early = first.add_section_timer("early").start()
        wait(2)
        late = first.add_section_timer("late").start()
        wait(8)
        early.stop()
        wait(16)
        late.stop()
    return first, second


def case_loop_timer():
    share_the_clock()
    for ours, theirs in zip(*map(use_loop_timers, (loop_timer, clean_loop_timer)), strict=True):
        pandas.testing.assert_frame_equal(
            ours.get_section_times_df(), theirs.get_section_times_df()
        )
        tables = [printed(each.pretty_print_section_times, None, 2) for each in (ours, theirs)]
        assert tables[0] == tables[1] != ""
    assert totals() == {
        "load": (3, 18),
        "load/decode": (3, 12),
        "early": (3, 30),
        "early/late": (3, 24),
        "late": (3, 48),
    }
    ours.reset_section_timers()
    assert list(ours.get_section_times_df()) == list(theirs.get_section_times_df())
    assert len(ours.get_section_times_df()) == 0


def case_a_section_timer_alone():
    share_the_clock()
    outputs = []
    for module in (loop_timer, clean_loop_timer):
        assert module.get_loop_timer_instance() is module.get_loop_timer_instance()
        timer = module.SectionTimer("alone", print_timing=True)
        for missing in ("started", "stopped"):
            with pytest.raises(ValueError, match=f"not been {missing}"):
                timer.elapsed_time_s  # noqa: B018
            timer.start()
        wait(3)
        outputs.append((printed(timer.__exit__, None, None, None), timer.elapsed_time_s))
    assert outputs[0] == outputs[1]


def use_nerfstudio(module, mode="basic"):
    @module.time_function
    def bare(ms):
        wait(ms)
        return ms

    @module.time_function("named")
    def named():
        wait(20)

    config = types.SimpleNamespace(profiler=mode)
    named()
    module.setup_profiler(config, ".")
    for ms in (1, 3):
        assert bare(ms) == ms
        with module.time_function("block"):
            named()
            wait(10)
    with pytest.raises(ValueError, match=r"3|int"):
        module.time_function(3)
    return printed(module.flush_profiler, config).split()


def case_nerfstudio():
    share_the_clock()
    words = use_nerfstudio(nerfstudio)
    assert words == use_nerfstudio(their_nerfstudio)
    assert "0.0300" in words
    bare = "use_nerfstudio.<locals>.bare"
    assert totals() == {"named": (1, 20), bare: (2, 4), "block": (2, 60), "block/named": (2, 40)}


def case_nerfstudio_turned_off():
    assert use_nerfstudio(nerfstudio, "none") == use_nerfstudio(their_nerfstudio, "none") == []


def case_nerfstudio_with_recursion_and_threads():
    share_the_clock()
    config = types.SimpleNamespace(profiler="basic")
    nerfstudio.setup_profiler(config, ".")

    @nerfstudio.time_function("deep")
    def deep(left):
        wait(10)
        if left:
            thread = threading.Thread(target=deep, args=(0,))
            thread.start()
            thread.join()
            deep(0)

    deep(1)
    assert printed(nerfstudio.flush_profiler, config).split()[-1] == "0.0167"


class Custom(EventEnum):
    PING = "ping"


def run_engine(profiler, handlers=()):
    def process(engine, batch):
        wait(2 + batch)
        engine.fire_event(Custom.PING)

    def handler(engine):
        wait(1 + engine.state.iteration)

    class Data:
        def __len__(self):
            return 3

        def __iter__(self):
            return (wait(50 if index == 1 else 1 + index) or index for index in range(3))

    engine = Engine(process)
    engine.register_events(*Custom)
    events = Events.STARTED | Events.EPOCH_STARTED | Events.ITERATION_STARTED | Custom.PING
    events = events | Events.ITERATION_COMPLETED | Events.EPOCH_COMPLETED | Events.COMPLETED
    for event, function in handlers or [(events, handler)]:
        engine.add_event_handler(event, function)
    profiler.attach(engine)
    profiler.attach(engine)
    engine.run(Data(), max_epochs=2)
    profiler.write_results("results.csv")
    return profiler.get_results(), pandas.read_csv("results.csv")


def without_indices(text):
    return re.sub(r"/\d+", "/", text)


def case_basic_time_profiler():
    share_the_clock()
    ours, our_table = run_engine(our_ignite.BasicTimeProfiler())
    theirs, their_table = run_engine(ignite.handlers.BasicTimeProfiler())
    assert ours["event_handlers_names"] == theirs["event_handlers_names"]
    assert {key: list(value) for key, value in ours.items()} == {
        key: list(value) for key, value in theirs.items()
    }
    our_text = printed(our_ignite.BasicTimeProfiler.print_results, ours)
    their_text = printed(ignite.handlers.BasicTimeProfiler.print_results, theirs)
    assert without_indices(our_text) == without_indices(their_text)
    assert printed(ignite.handlers.BasicTimeProfiler.print_results, ours) == our_text

    assert list(our_table["dataflow_stats"].round(6)) == [0.001, 0.05, 0.003] * 2
    their_table["dataflow_stats"] = our_table["dataflow_stats"]  # theirs are one step early
    pandas.testing.assert_frame_equal(our_table, their_table)
    assert loops()["train"]["steps"] == 6


def case_handlers_time_profiler():
    share_the_clock()
    ours, our_table = run_engine(our_ignite.HandlersTimeProfiler())
    theirs, their_table = run_engine(ignite.handlers.HandlersTimeProfiler())
    assert ours[:-1] == theirs[:-1]
    pandas.testing.assert_frame_equal(our_table, their_table)
    our_text = printed(our_ignite.HandlersTimeProfiler.print_results, ours)
    their_text = printed(ignite.handlers.HandlersTimeProfiler.print_results, theirs)
    assert without_indices(our_text) == without_indices(their_text)
    assert totals()["train/handler (ITERATION_STARTED)"] == (6, 27)


def case_handlers_that_the_original_miscounts():
    share_the_clock()
    slow_filter = Events.ITERATION_COMPLETED(lambda _, n: wait(1) or n % 3 == 0)
    handlers = [(Events.ITERATION_COMPLETED, lambda: wait(2)), (slow_filter, lambda: wait(4))]
    profiler = our_ignite.HandlersTimeProfiler()
    rows = run_engine(profiler, handlers)[0]
    assert [(row[0][-11:], row[2], row[5]) for row in rows[:-3]] == [
        ("s>.<lambda>", 0.012, 0.002),
        ("<lambda> #2", 0.008, 0.004),
    ]
    with pytest.raises(TypeError, match="Engine"):
        profiler.attach(None)


def case_ignites_stand_ins_keep_their_results_when_pickled():
    for profiler in (our_ignite.BasicTimeProfiler(), our_ignite.HandlersTimeProfiler()):
        engine = Engine(lambda engine, batch: wait(1))
        profiler.attach(engine)
        engine.run(range(3))
        assert pickle.loads(pickle.dumps(profiler)).get_results() == profiler.get_results()


serve(globals())
