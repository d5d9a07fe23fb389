import collections.abc
import contextlib
import gc
import itertools
import pickle

import laptime
import pytest
from support import loops, sections, slowly, spend, tick, totals

pytestmark = pytest.mark.on_test_clock


class Loader:
    batch_size = 32

    def __len__(self):
        return 3

    def __iter__(self):
        spend("shuffle", 10)
        return self._batches()

    def _batches(self):
        yield from slowly(range(3), 1)
        tick(100)


def test_steps_cover_the_loop_with_no_gaps(capfd):
    for _ in laptime.loop(slowly(range(3), 2), "train"):
        spend("forward", 5)
        tick(1)
    assert totals() == {"train": (3, 24), "train/data": (3, 6), "train/forward": (3, 15)}
    assert loops()["train"] | {"steps": 3, "total_s": 0.024, "between_s": 0} == loops()["train"]
    assert capfd.readouterr().err == ""


def test_iter_is_in_the_first_step_and_the_empty_request_is_no_step():
    assert list(laptime.loop(Loader())) == [0, 1, 2]
    assert totals() == {"loop": (3, 13), "loop/data": (3, 13), "loop/data/shuffle": (1, 10)}
    assert (sections()["loop/data"]["max_s"], sections()["loop/data"]["max_step"]) == (0.011, 0)
    assert "10.0 ms more than usual in data/shuffle" in str(laptime.stats())


def test_time_between_iter_and_the_first_item_is_not_data():
    iterator = iter(laptime.loop(Loader()))
    spend("setup", 50)
    list(iterator)
    assert totals()["loop"] == (3, 13)
    assert totals()["setup"] == (1, 50)


def test_steps_continue_over_passes_and_the_gap_is_shown():
    train = laptime.loop(Loader(), "train")
    for epoch in range(2):
        for batch in train:
            tick(500 if (epoch, batch) == (1, 1) else 0)
        tick(7)
    row = loops()["train"]
    assert (row["steps"], row["max_step"], row["between_s"]) == (6, 4, 0.107)


def test_step_blocks():
    for ms in (1, 9, 2):
        with laptime.step("sim", start=100, dt=0.002):
            spend("solve", ms)
        tick(4)
    row = loops()["sim"]
    assert (row["steps"], row["total_s"], row["between_s"], row["dt_s"]) == (3, 0.012, 0.008, 0.002)
    assert totals() == {"sim": (3, 12), "sim/solve": (3, 12)}
    assert (sections()["sim/solve"]["min_step"], sections()["sim/solve"]["max_step"]) == (100, 101)


def test_a_step_blocks_start_counts_on_the_first_step_only():
    for start, ms in ((5, 1), (50, 2)):
        with laptime.step(start=start):
            tick(ms)
    assert loops()["loop"]["max_step"] == 6


@pytest.mark.parametrize(("starts", "last_step"), [((10, 10), 13), ((10, 20), 21), ((None, 0), 3)])
def test_a_loops_start_never_repeats_a_number(starts, last_step):
    lengths = itertools.count(1)
    for start in starts:
        for _ in laptime.loop(range(2), start=start):
            tick(next(lengths))
    assert loops()["loop"]["max_step"] == last_step


def test_nested_loops_never_fold_and_number_their_own_steps():
    for outer in laptime.loop(range(2)):
        for inner in laptime.loop(range(3)):
            spend("work", 9 if (outer, inner) == (1, 1) else 1)
        spend("save", 2 + outer)
    assert {path: row["steps"] for path, row in loops().items()} == {"loop": 2, "loop/loop": 6}
    assert (sections()["loop/loop/work"]["max_step"], sections()["loop/save"]["max_step"]) == (4, 1)


def test_a_loop_in_a_recursive_function_nests():
    def descend(depth):
        for _ in laptime.loop(range(2), "r"):
            if depth:
                descend(depth - 1)

    descend(1)
    assert {path: row["steps"] for path, row in loops().items()} == {"r": 2, "r/r": 4}


def test_an_unnamed_loop_inside_one_driven_by_next_nests():
    outer = iter(laptime.loop(range(9)))
    next(outer)
    list(laptime.loop(range(3)))
    assert loops()["loop/loop"]["steps"] == 3


def test_last_is_the_time_in_the_latest_finished_step():
    seen = []
    for step in laptime.loop(range(4)):
        if step != 1:
            spend("a", 1 + step)
            spend("a", 10)
        seen.append(sections()["loop/a"]["last_s"])
    assert seen == [None, 0.011, 0, 0.013]
    assert sections()["loop"]["last_s"] == 0.014


@pytest.mark.parametrize("error", [None, KeyError])
def test_leaving_a_for_loop_ends_its_step(error):
    try:
        for step in laptime.loop(range(9)):
            tick(1)
            if step == 2 and error:
                raise error
            if step == 2:
                break
    except KeyError:
        pass
    spend("after", 5)
    assert totals() == {"loop": (3, 3), "loop/data": (3, 0), "after": (1, 5)}


def leave_early(iterator):
    for step in iterator:
        spend("work", 1)
        if step == 1:
            break
    return iterator


def test_a_step_kept_open_stays_out_of_the_statistics():
    kept = leave_early(iter(laptime.loop(range(9))))
    tick(1000)
    assert (loops()["loop"]["steps"], loops()["loop"]["max_s"]) == (1, 0.001)
    assert totals()["loop"] == (1, 2)
    assert laptime.stats().to_dict()["end"]["step"] == 1
    kept.close()
    assert (loops()["loop"]["steps"], loops()["loop"]["max_s"]) == (2, 1.001)


def test_a_kept_step_ends_with_its_parent(capfd):
    with laptime.section("fit"):
        kept = leave_early(iter(laptime.loop(range(9))))
    tick(50)
    del kept
    assert totals()["fit/loop"] == (2, 2)
    assert capfd.readouterr().err == ""


def test_a_kept_step_ends_with_the_with_block():
    with laptime.loop(range(9)) as steps:
        kept = leave_early(iter(steps))
    tick(50)
    assert totals()["loop"] == (2, 2)
    assert next(kept) == 2


@pytest.mark.parametrize("again", ["same object", "same statement", "other statement"])
def test_a_kept_step_ends_when_the_loop_starts_again(again):
    train = laptime.loop(range(9), "train")
    kept = []
    if again == "other statement":
        kept.append(leave_early(iter(train)))
        kept.append(leave_early(iter(laptime.loop(range(9), "train"))))
    else:
        for _ in range(2):
            kept.append(iter(train if again == "same object" else laptime.loop(range(9), "train")))
            next(kept[-1])
            next(kept[-1])
    assert {path: row["steps"] for path, row in loops().items()} == {"train": 3}


def test_a_failed_request_is_no_step_but_its_time_is_kept():
    def failing():
        yield from slowly(range(2), 1)
        tick(30)
        raise OSError("disk")

    with pytest.raises(OSError, match="disk"):
        list(laptime.loop(failing()))
    assert (loops()["loop"]["steps"], loops()["loop"]["total_s"]) == (2, 0.002)
    assert totals() == {"loop": (2, 32), "loop/data": (2, 32)}


def test_an_empty_loop_takes_no_step_number():
    assert list(laptime.loop([])) == []
    for _ in laptime.loop([1]):
        tick(1)
    assert (loops()["loop"]["steps"], loops()["loop"]["max_step"]) == (1, 0)


def test_the_wrapper_acts_like_its_iterable():
    loader = Loader()
    wrapped = laptime.loop(loader)
    wrapped.epoch = 4
    assert (len(wrapped), wrapped.batch_size, loader.epoch) == (3, 32, 4)
    assert list(pickle.loads(pickle.dumps(laptime.loop([1, 2], "a")))) == [1, 2]
    assert not isinstance(wrapped, collections.abc.AsyncIterable)
    assert not hasattr(laptime.loop(iter([])), "__len__")
    assert not laptime.loop([])


def test_a_sequence_with_only_getitem_works():
    class Squares:
        def __getitem__(self, index):
            return [0, 1, 4][index]

    assert list(laptime.loop(Squares())) == [0, 1, 4]


def test_closing_the_iterator_closes_the_source():
    source = slowly(range(9), 1)
    iterator = iter(laptime.loop(source))
    next(iterator)
    iterator.close()
    assert list(source) == []


def test_an_iterator_in_a_cycle_is_collected():
    class Owner:
        def __iter__(self):
            yield from range(9)

    owner = Owner()
    owner.iterator = iter(laptime.loop(owner))
    next(owner.iterator)
    del owner
    gc.collect()
    assert loops()["loop"]["steps"] == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"iterable": 5}, TypeError, "takes an iterable, not int"),
        ({"name": 5}, TypeError, "must be a str"),
        ({"start": 1.5}, TypeError, "start must be an int"),
        ({"start": -1}, ValueError, "start must be from 0"),
        ({"dt": "1"}, TypeError, "dt must be a number"),
        ({"dt": 0}, ValueError, "dt must be a positive"),
    ],
)
def test_bad_arguments_fail_at_once(arguments, error, message):
    with pytest.raises(error, match=message):
        laptime.loop(**{"iterable": [], **arguments})


def test_a_section_and_a_loop_with_one_path_are_one_row():
    spend("train", 5)
    list(laptime.loop(slowly(range(2), 1), "train"))
    assert totals()["train"] == (3, 7)
    assert (loops()["train"]["steps"], loops()["train"]["total_s"]) == (2, 0.002)


def test_garbage_collection_is_a_section_only_inside_a_step():
    for step in laptime.loop(range(3)):
        if step == 0:
            gc.callbacks.append(lambda phase, _: tick(20 if phase == "start" else 0))
        with laptime.section("forward"):
            if step == 1:
                gc.collect()
    gc.collect()
    assert {path: row for path, row in totals().items() if "[gc]" in path} == {
        "loop/forward/[gc]": (1, 20)
    }
    assert sections()["loop/forward/[gc]"]["max_step"] == 1


def test_releasing_an_iterator_waits_for_the_block_that_is_running(capfd):
    kept = leave_early(iter(laptime.loop(range(9))))
    with laptime.section("evaluate"):
        tick(5)
        del kept
        tick(30)
    tick(100)
    spend("after", 1)
    assert [totals()[path] for path in ("loop", "loop/evaluate", "after")] == [
        (2, 37),
        (1, 35),
        (1, 1),
    ]
    assert capfd.readouterr().err == ""


def test_a_section_never_stopped_ends_with_the_iterator():
    for _ in laptime.loop(range(9)):
        laptime.section("a").start()
        break
    spend("after", 1)
    assert list(totals()) == ["loop", "loop/data", "loop/a", "after"]


def test_peeking_at_the_loop_from_inside_it_does_not_end_its_step(capfd):
    train = laptime.loop(range(4), "train")
    for step in train:
        if step == 1:
            next(iter(train))
        spend("backward", 2)
    assert (loops()["train"]["steps"], totals()["train/backward"]) == (4, (4, 8))
    assert capfd.readouterr().err == ""


def test_a_generator_that_is_closed_late_ends_only_its_own_step():
    def steps():
        while True:
            with laptime.step("sim"):
                yield

    with laptime.section("episode"):
        stale = steps()
        next(stale)
    with laptime.section("episode"), laptime.step("sim"):
        tick(1)
        stale.close()
        spend("after", 2)
    assert totals()["episode/sim/after"] == (1, 2)


def test_a_closed_generator_ends_a_step_that_a_helper_entered():
    def steps():
        with contextlib.ExitStack() as stack:
            stack.enter_context(laptime.step("sim"))
            yield

    for _ in range(2):
        generator = steps()
        next(generator)
        tick(1)
        generator.close()
        spend("after", 2)
    assert totals() == {"sim": (2, 2), "after": (2, 4)}
