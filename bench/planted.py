"""Writes real programs with planted faults. A seed gives the same program every time."""

import math
import random
import timeit
from dataclasses import dataclass, field

KINDS = [
    "warmup",
    "spike",
    "periodic",
    "drift",
    "input_bound",
    "hotspot",
    "between_steps",
    "gc",
    "contention",
    "memory_growth",
]

_PRELUDE = """\
import gc, multiprocessing, threading, time
import laptime

def compute(seconds):
    total = 0
    for i in range(int(seconds * {rate})):
        total += i * i

def source(steps):
    for i in range(steps):
        {data}
        yield i
"""


def work_rate() -> int:
    """Turns of compute() in a second. Its work is fixed, so it feels the machine's changes."""
    timer = timeit.Timer("total = 0\nfor i in range(100_000): total += i * i")
    return round(100_000 / min(timer.repeat(20, 1)))


@dataclass
class Fault:
    """What a finding must say to count. None is not checked."""

    kind: str
    section: str | None = None  # "" for the loop's own time
    function: str | None = None
    step: int | None = None
    slack: int = 0
    period: int | None = None


@dataclass
class Program:
    seed: int
    rate: int
    faults: list[Fault] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.random = random.Random(self.seed)
        self.step_s = self._between(100e-6, 100e-3)
        self.steps = max(round(self.random.uniform(1.2, 2.5) / self.step_s), 48)
        self.run_s = self.steps * self.step_s
        names = ["forward", "backward", "update"][: self.random.randint(1, 3)]
        weights = [self.random.uniform(1, 3) for _ in names]
        self._bodies = {
            name: [f"{self._work()}({self.step_s * weight / sum(weights)})"]
            for name, weight in zip(names, weights, strict=True)
        }
        self._bodies[""] = []
        self._free = [*names, ""]
        self._definitions: list[str] = []
        self._data = "pass"
        self._between_steps = ""
        self._epochs = 1
        self._source = "source"

    def _between(self, low: float, high: float) -> float:
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def _work(self) -> str:
        return self.random.choice(["compute", "compute", "time.sleep"])

    def _plant(self, kind: str, condition: str, body: str, **expected: int) -> Fault:
        section = self._free.pop(self.random.randrange(len(self._free)))
        self._definitions.append(f"def planted_{kind}(step):\n    {body}")
        self._bodies[section].append(f"if {condition}: planted_{kind}(step)")
        return Fault(kind, section, f"planted_{kind}", **expected)

    def warmup(self) -> Fault:
        count = self.random.choice([1, 1, 2, 5])
        extra = max(self._between(0.05, 0.4) * self.run_s / count, 3 * self.step_s)
        return self._plant("warmup", f"step < {count}", f"{self._work()}({extra})", step=0)

    def spike(self) -> Fault:
        step = self.random.randrange(10, self.steps)
        extra = max(self._between(0.06, 0.6), 3 * self.step_s)
        if self.random.random() < 0.25:
            self._definitions.append("heap = [[i] for i in range(3_000_000)]\ngc.collect()")
            if self.step_s < 0.02:
                return self._plant("spike", f"step == {step}", "gc.collect()", step=step)
        return self._plant("spike", f"step == {step}", f"{self._work()}({extra})", step=step)

    def periodic(self) -> Fault:
        period = round(self._between(2, self.steps / 5))
        extra = max(self._between(0.05, 0.4) * period, 0.5) * self.step_s
        body = f"{self._work()}({extra})"
        if self.random.random() < 0.25 and self._data == "pass" and period > 5:
            self._epochs = self.steps // period
            self.steps = self._epochs * period
            self._definitions.append(f"def planted_periodic():\n    {body}")
            self._data = "if i == 0: planted_periodic()"
            return Fault("periodic", "data", "planted_periodic", period=period)
        condition = f"step % {period} == {self.random.randrange(period)}"
        return self._plant("periodic", condition, body, period=period)

    def drift(self) -> Fault:
        extra = self._between(0.5, 3) * self.step_s
        if self.random.random() < 0.5:
            return self._plant("drift", "True", f"{self._work()}({extra / self.steps} * step)")
        step = round(self.random.uniform(0.2, 0.8) * self.steps)
        slack = max(2, self.steps // 50)
        body = f"{self._work()}({extra})"
        return self._plant("drift", f"step >= {step}", body, step=step, slack=slack)

    def input_bound(self) -> Fault:
        extra = self._between(0.5, 2) * self.step_s
        with_worker = self.random.random() < 0.5 and self.step_s > 1e-3
        seconds = extra + self.step_s * with_worker
        self._definitions.append(f"def planted_input(i):\n    {self._work()}({seconds})")
        if with_worker:
            self._definitions.append("pool = multiprocessing.get_context('fork').Pool(1)")
            self._source = "(lambda steps: pool.imap(planted_input, range(steps)))"
        else:
            self._data = "planted_input(i)"
        return Fault("input_bound", "data", "planted_input")

    def hotspot(self) -> Fault:
        turns = round(self._between(2, 4) * self.step_s * self.rate / 2)
        self.steps = max(self.steps // 2, 48)
        return self._plant("hotspot", "True", f"for i in range({turns}): [i, i + 1]")

    def between_steps(self) -> Fault:
        extra = self._between(0.5, 2) * self.step_s
        self._definitions.append(f"def planted_between():\n    {self._work()}({extra})")
        self._between_steps = "planted_between()"
        return Fault("between_steps", None, "planted_between")

    def gc(self) -> Fault:
        count = max(round(self._between(0.5, 2) * self.step_s * self.rate / 10), 100)
        self._definitions.append("import collections\nlatest = collections.deque(maxlen=100_000)")
        body = f"for i in range({count}): ring = []; ring.append(ring); latest.append(ring)"
        return self._plant("gc", "True", body)

    def contention(self) -> Fault:
        self._definitions.append(
            "def planted_thread():\n    while True: compute(0.01)\n"
            "threading.Thread(target=planted_thread, daemon=True).start()"
        )
        self._bodies["forward"].append(f"compute({self.step_s})")
        self.steps = max(round(self.run_s / (3 * self.step_s + 0.01)), 24)
        return Fault("contention", None, "planted_thread")

    def memory_growth(self) -> Fault:
        size = round(self._between(60e6, 400e6) / self.steps)
        self._definitions.append("kept = []")
        self._plant("memory_growth", "True", f"kept.append(b'x' * ({size} + step % 2))")
        return Fault("memory_growth")

    def add(self, kind: str) -> "Program":
        self.faults.append(getattr(self, kind)())
        return self

    def text(self, slowdown: float = 1) -> str:
        lines = [_PRELUDE.format(rate=self.rate, data=self._data), *self._definitions]
        if slowdown != 1:
            lines.append(f"compute = lambda s, f=compute: f(s * {slowdown})")
            lines.append(f"time.sleep = lambda s, f=time.sleep: f(s * {slowdown})")
        items = f"{self._source}({self.steps // self._epochs})"
        lines += ["step = 0", f"for epoch in range({self._epochs}):"]
        if self._between_steps:
            lines += [f"  for _ in {items}:", f"    {self._between_steps}"]
            lines.append("    with laptime.step('train'):")
        else:
            lines.append(f"  for _ in laptime.loop({items}, 'train'):")
        for name, body in self._bodies.items():
            lines += [f"      with laptime.section({name!r}):"] if name else []
            lines += [" " * (8 if name else 6) + line for line in body]
        return "\n".join([*lines, "      step += 1", ""])


# Faults that leave each other's place and size alone.
_PAIRS = [
    ("spike", "periodic"),
    ("warmup", "periodic"),
    ("warmup", "drift"),
    ("spike", "drift"),
    ("periodic", "drift"),
    ("spike", "input_bound"),
    ("spike", "memory_growth"),
    ("warmup", "between_steps"),
]


def faulty(seed: int, rate: int) -> Program:
    """Each kind in turn, and then two at once."""
    program = Program(seed, rate)
    turn = seed % (len(KINDS) + 4)
    kinds = [KINDS[turn]] if turn < len(KINDS) else program.random.choice(_PAIRS)
    for kind in sorted(kinds, key=lambda kind: kind != "periodic"):  # it may change the steps
        program.add(kind)
    return program
