"""Recordings with made-up times, stacks and usage, written as docs/recording-format.md says."""

import contextlib
import random
import struct

import segment_format as segments
from segment_format import Chunk, varints

RUNNING, GIL, BLOCKED = range(3)
NO_STEP = -(2**63)
_SAMPLE_NS = 10_000_000
_USAGE_NS = 50_000_000


def _signed(value):
    return varints(value * 2 if value >= 0 else -value * 2 - 1)


def _text(text):
    data = text if isinstance(text, bytes) else text.encode()
    return varints(len(data)) + data


def _items(items):
    return varints(len(items)) + b"".join(items)


def _number(table, item):
    return table.setdefault(item, len(table) + 1)


class Run:
    """One process with one thread. Times are in milliseconds."""

    def __init__(self, seed=0, noise=0.0, rank=None, sampled=True, world_size=0):
        self.random = random.Random(seed)
        self.noise = noise
        self.rss = 100e6
        self.dt = 0.0
        self.has_io = False  # whether its I/O, which is none, is known
        self.is_worker = False
        self.holds_gil = True  # while it runs
        self.uses_cuda = False
        self.rates = {}  # for each second from now on, by the name of a summed series
        self.levels = {}  # by the name of a series that keeps its last value
        self.series = []  # of (name, unit, combine, owner), after the standard five
        self.main_file = "/home/job.py"
        self.source = {}  # the lines of job.py, by number
        self.rank = rank
        self.host = "host"
        self.end = varints(1, 1, 0) + _signed(NO_STEP) + _text("")
        self._world_size = world_size
        self._sampled = sampled
        self._now = 1000
        self._paths = {}
        self._open = [0]
        self._step = NO_STEP
        self._events = bytearray()
        self._event_count = self._coded_time = self._coded_step = 0
        self._texts, self._symbols, self._frames = {}, {}, {}
        self._names = []
        self._samples = bytearray(varints(1))
        self._sample_due = _SAMPLE_NS // 2
        self._previous_sample = (0, 0)
        self._usage = {}
        self._signals = {}
        self._facts = b""
        self._memory = b""

    def _frame(self, parent, kind, name, file="", first_line=0, line=None):
        texts = _number(self._texts, name), _number(self._texts, file) if file else 0
        symbol = _number(self._symbols, (kind, *texts, first_line))
        return _number(self._frames, (parent, symbol, int(line or first_line)))

    def _stack(self, stack):
        leaf = 0
        stack, _, call = stack.partition(" !")
        for name in ["<module>", *stack.split()]:
            file, _, function = name.partition(":") if ":" in name else ("", "", name)
            function, _, line = function.partition("@")
            leaf = self._frame(leaf, 0, function, file or self.main_file, len(function), line)
        if call:
            name, _, traits = call.partition("@")
            leaf = self._frame(leaf, 7, name, line=traits)
        return leaf

    def _sample(self, time, stack, state):
        section = 0
        for name in self._names:
            section = self._frame(section, 3, name)
        leaf = self._stack(stack)
        self._samples += _signed(time - self._previous_sample[0])
        self._samples += _signed((self._step - self._previous_sample[1] + 2**63) % 2**64 - 2**63)
        self._samples += varints(_SAMPLE_NS, 1, 7, 0, state or 4 * self.holds_gil, section, leaf)
        self._previous_sample = (time, self._step)

    def spend(self, ms, stack="work", state=RUNNING, has_core=True):
        """`stack` has functions, as NAME or FILE:NAME@LINE, and may end in !NATIVE_CALL@TRAITS."""
        end = self._now + round(ms * 1e6 * self.random.lognormvariate(0, self.noise))
        while self._sampled and self._sample_due < end:
            self._sample(self._sample_due, stack, state)
            period = self._sample_due // _SAMPLE_NS + 1
            self._sample_due = period * _SAMPLE_NS + self.random.randrange(_SAMPLE_NS)
        while self._now < end:
            window = self._now // _USAGE_NS
            until = min(end, (window + 1) * _USAGE_NS)
            used = self._usage.setdefault(window, [0, 0, 0])
            used[0 if has_core else 1] += (until - self._now) * (state == RUNNING)
            used[2] = round(self.rss)
            self._add_signals(window, (until - self._now) / 1e9)
            self._now = until

    def _add_signals(self, window, seconds):
        for name, value in (self.rates | self.levels).items():
            is_sum, is_time = name in self.rates, name.endswith("_s")
            series = (name, int(is_time), int(not is_sum), 0)
            self.series += [series] * (series not in self.series)
            values, key = self._signals.setdefault(window, {}), 5 + self.series.index(series)
            more = round(value * seconds * (1e9 if is_time else 1))
            values[key] = values.get(key, 0) + more if is_sum else value

    def facts(self, **values):
        """A double underscore in a name stands for a dot."""
        for name, value in values.items():
            texts = name.replace("__", "."), str(value), ""
            self._facts += b"".join(map(_text, texts)) + _signed(self._step)
        return self

    @contextlib.contextmanager
    def section(self, name, kind=0):
        path = _number(self._paths, (self._open[-1], kind, name))
        start = self._now
        self._open.append(path)
        self._names.append(name)
        yield
        self._open.pop()
        self._names.pop()
        for event in (1, 2):
            self._event(path, event, self._now - start)

    def _event(self, path, kind, value):
        if self._step not in (self._coded_step, NO_STEP):
            self._events += varints(7) + _signed(self._step - self._coded_step)
            self._coded_step = self._step
        self._events += varints(path << 3 | kind) + _signed(self._now - self._coded_time)
        self._events += varints(value)
        self._coded_time = self._now
        self._event_count += 1

    def counter(self, name, value):
        path = _number(self._paths, (self._open[-1], 3, name))
        self._event(path, 4, *struct.unpack("<Q", struct.pack("<d", value)))

    def signal(self, series, value):
        """Sets one of `series`, by its index, in the reading that covers this moment."""
        self._signals.setdefault(self._now // _USAGE_NS, {})[5 + series] = value

    @contextlib.contextmanager
    def suspended(self):
        """Samples meanwhile are in no section, as those of an event loop are."""
        names, self._names = self._names, []
        yield
        self._names = names

    @contextlib.contextmanager
    def seen_in(self, name):
        """Samples meanwhile are in that section, but no time is."""
        self._names.append(name)
        yield
        self._names.pop()

    @contextlib.contextmanager
    def announced(self, loop, step):
        """Samples meanwhile are in that step, but no event is."""
        outer = self._names, self._step
        self._names, self._step = [loop], step
        yield
        self._names, self._step = outer

    def timed(self, name, ms, *arguments, **options):
        with self.section(name):
            self.spend(ms, *arguments, **options)

    def steps(self, numbers, name="train"):
        outer = self._step
        for number in range(numbers) if isinstance(numbers, int) else numbers:
            self._step = number
            with self.section(name, kind=1):
                yield number
            self._step = outer

    def memory(
        self, held, reserved=None, gains=(), free_heap=0, limit=(2, 8000), shortage=0, unread=()
    ):
        """Call it last. Sizes are in MB, and `held` and `reserved` give them by the part of the run
        that has passed. `gains`, by stack, and `free_heap` are those of its later half.
        `unread` has the hundredths of the run that have no point."""
        self.series.append(("held_bytes", 2, 1, 0))
        self.signal(len(self.series) - 1, 1)
        points, previous = [], (0, 0, 0)
        for part in (i / 100 for i in range(101) if i not in unread):
            sizes = (round(curve(part) * 1e6 / 1024) for curve in (held, reserved or held))
            point = (round(part * self._now / 1000), *sizes)
            time, *changes = (now - before for now, before in zip(point, previous, strict=True))
            points.append(varints(time) + b"".join(map(_signed, (*changes, 0))))
            previous = point
        sizes = (round(megabytes * 1e6) for megabytes in (limit[1], limit[1], held(1)))
        self._memory = _items(points) + varints(limit[0], *sizes, shortage, 0, 0)
        self._memory += varints(self._now // 2, self._now, round(free_heap * 1e6))
        sites = [varints(self._stack(s), 0, round(mb * 1e6), 0, 0) for s, mb in dict(gains).items()]
        self._memory += _items(sites)
        return self

    def kill(self, step, name):
        self.end = varints(2, 0, 9) + _signed(step) + _text(_text(name))

    def _payloads(self):
        rank = 0 if self.rank is None else self.rank + 1
        cpu, wait = (sum(used[i] for used in self._usage.values()) for i in range(2))
        process = varints(7, rank, 2 * self.is_worker, 0, self._now, 0) + self.end
        process += varints(
            1 | 2 * self.has_io, cpu, wait, 0, 0, round(self.rss), 0, 1, self._world_size
        )
        totals = [
            varints(
                5 + i, (max if combine else sum)(s.get(5 + i, 0) for s in self._signals.values())
            )
            for i, (_, _, combine, _) in enumerate(self.series)
        ]
        yield segments.PROCESS, 1, process + varints(self.uses_cuda, 0, 0, 0) + _items(totals)
        paths = [
            varints(parent, kind)
            + _text(name)
            + (struct.pack("<d", self.dt) + _signed(0)) * (kind == 1)
            for parent, kind, name in self._paths
        ]
        yield segments.PATHS, 1, varints(1) + _items(paths)
        yield segments.EVENTS, 0, varints(1, 1, 7, 0, 0, 0) + _text(bytes(self._events))
        if self._facts:
            yield segments.FACTS, 1, self._facts
        if self._memory:
            yield segments.MEMORY, 1, self._memory
        for number, text in self.source.items():
            yield segments.SOURCE, 0, _text("/home/job.py") + varints(number) + _text(text)
        readings = b""
        previous_end = 0
        for window, (cpu, wait, rss) in self._usage.items():
            own = {2: rss, **self._signals.get(window, {})}
            values = [varints(series << 1, value) for series, value in own.items()]
            values += [varints(0 << 1 | 1, 7, cpu), varints(1 << 1, wait)]
            readings += varints(1) + _signed(window * _USAGE_NS - previous_end)
            readings += varints(_USAGE_NS) + _items(values)
            previous_end = (window + 1) * _USAGE_NS
        yield segments.SIGNALS, 0, readings
        frames = [
            varints(parent and own - parent, symbol, line)
            for (parent, symbol, line), own in self._frames.items()
        ]
        tables = [_text(text) for text in self._texts], [varints(*s) for s in self._symbols], frames
        if self._frames:
            yield segments.STACKS, 0, b"".join(varints(1) + _items(table) for table in tables)
            yield segments.SAMPLES, 0, bytes(self._samples)
        yield segments.STATUS, 0, varints(self._now, 0, self._event_count, 0, 0, 1)

    def chunks(self):
        run = _text(self.host) + _text("") + _text("job.py")
        run += varints(7, 0, 10**8, _SAMPLE_NS * self._sampled, 0, 0, 0, 0, 0)
        run += _items([_text(name) + varints(*rest) for name, *rest in self.series])
        chunks = [Chunk(segments.RUN, 2, 0, 0, 0, run)]
        for kind, process, payload in self._payloads():
            events = self._event_count * (kind == segments.EVENTS)
            chunks.append(Chunk(kind, 2, process, len(chunks), events, payload))
        return chunks

    def save(self, directory):
        directory.mkdir(exist_ok=True)
        data = segments.file_header() + b"".join(map(segments.write_chunk, self.chunks()))
        (
            directory / f"host-{(self.rank or 0) + 256 * self.is_worker:08x}-00000000.seg"
        ).write_bytes(data)
        return directory
