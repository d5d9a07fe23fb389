import inspect
import itertools
import pickle
import threading
import warnings

import accelerate
import laptime
import torch
import torch._dynamo
from cases import serve
from laptime import _core
from support import loops, sections, spend, tick, totals
from tiny_torch import Items, Model, Optimizer, evaluation, loader, training
from torch.utils.data import DataLoader

laptime.auto()
BATCH = {"x": torch.ones(1, 2)}


def parts():
    model = Model()
    return model, Optimizer(model)


def learn(model, optimizer, batch=BATCH):
    model(**batch)["loss"].backward()
    optimizer.step()


def validate(model, size):
    with torch.no_grad():
        for batch in loader(size):
            model(**batch)


def at_exit():
    _core.end_found_steps(True)
    return totals()


def case_training_and_validation():
    model, optimizer = parts()
    for _ in range(2):
        for batch in loader(5):
            learn(model, optimizer, batch)
        validate(model, 3)
    assert at_exit() == training(10) | evaluation(6)
    train = loops()["train"]
    assert (train["min_s"], train["max_s"], train["between_s"]) == (0.015, 0.015, 0.009)


def case_validation_comes_first():
    model, optimizer = parts()
    validate(model.eval(), 1)
    for batch in loader(2):
        learn(model.train(), optimizer, batch)
    assert at_exit() == evaluation(1) | training(2)


def case_validation_within_an_epoch():
    model, optimizer = parts()
    for index, batch in enumerate(loader(6)):
        learn(model, optimizer, batch)
        if index % 3 == 0:
            validate(model, 2)
    assert at_exit() == training(6) | evaluation(4)


def case_accumulation():
    model, optimizer = parts()
    for index, batch in enumerate(loader(6)):
        model(**batch)["loss"].backward()
        if index % 3 == 2:
            optimizer.step()
    assert at_exit() == training(6, optimizer=2)


def case_no_loader():
    model, optimizer = parts()
    for _ in range(4):
        learn(model, optimizer)
    tick(100)
    assert at_exit() == training(4, data=0)


def case_no_loader_with_accumulation():
    model, optimizer = parts()
    for _ in range(3):
        model(**BATCH)["loss"].backward()
        learn(model, optimizer)
    assert at_exit() == training(3, data=0, forward=6, backward=6)


def case_a_compiled_optimizer():
    model = torch.nn.Sequential(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    @torch.compile(backend="eager")
    def update():
        model(BATCH["x"]).sum().backward()
        optimizer.step()

    for _ in range(6):
        update()
        tick(10)
    assert at_exit()["train"] == (5, 50)  # until it is compiled, it is not known of


def case_batches_that_are_put_aside():
    model, optimizer = parts()
    for batch in list(loader(11)):
        learn(model, optimizer, batch)
    assert (at_exit()["train"], totals()["data"][0]) == (training(11, data=0)["train"], 11)


def case_a_loader_in_a_cycle():
    model, optimizer = parts()
    for batch in itertools.islice(itertools.cycle(loader(3)), 30):
        learn(model, optimizer, batch)
        tick(100)
    train = loops()["train"]
    assert (train["steps"], train["between_s"]) == (30, 0.4)  # four may have been read ahead


def case_the_optimizers_signature():
    assert inspect.getfullargspec(torch.optim.Optimizer.__init__).args[:2] == ["self", "params"]


def case_two_optimizers_end_one_step():
    first, second = parts(), parts()
    for _ in range(5):
        learn(*first)
        learn(*second)
    assert at_exit()["train"] == (6, 140)  # until the second has run, it is not known of


def case_a_closure():
    model, optimizer = parts()
    for batch in loader(3):
        optimizer.step(lambda batch=batch: model(**batch)["loss"].backward())
    assert at_exit() == training(3)


def case_an_optimizer_that_raises():
    model, optimizer = parts()
    for index in range(4):
        model(**BATCH)["loss"].backward()
        try:
            optimizer.step(lambda index=index: 1 / index)
        except ZeroDivisionError:
            optimizer.step()
    assert at_exit()["train"] == (4, 56)


def case_a_look_at_one_batch_is_no_loop():
    model, optimizer = parts()
    next(iter(loader(5)))
    for batch in loader(2):
        learn(model, optimizer, batch)
    assert at_exit() == {"data": (1, 1)} | training(2)


def case_break_and_exception():
    model, optimizer = parts()
    for batch in itertools.islice(loader(9), 2):
        learn(model, optimizer, batch)
    try:
        for batch in loader(9):
            learn(model, optimizer, batch)
            raise KeyError
    except KeyError:
        tick(100)
    assert at_exit() == training(3)


def case_an_endless_iterator():
    model, optimizer = parts()
    batches = (batch for _ in itertools.count() for batch in loader(3))
    for _ in range(7):
        learn(model, optimizer, next(batches))
    tick(100)
    assert at_exit() == training(7)


def case_two_loaders_in_zip():
    model, optimizer = parts()
    for batch, _ in zip(loader(4), loader(4), strict=False):
        learn(model, optimizer, batch)
    assert at_exit() == training(4, data=8)


def case_the_users_own_loop_and_sections_come_first():
    model, optimizer = parts()
    for batch in laptime.loop(loader(3), "mine"):
        with laptime.section("forward"):
            loss = model(**batch)["loss"]
        loss.backward()
        with laptime.section("optimizer"):
            optimizer.step()
    assert at_exit() == training(3, "mine")


def case_the_users_own_steps_inside_a_loader():
    model, optimizer = parts()
    for batch in loader(3):
        with laptime.step("mine"):
            learn(model, optimizer, batch)
    assert at_exit() == {"data": (3, 3)} | training(3, "mine", data=0)


def case_the_users_sections_in_found_steps():
    model, optimizer = parts()
    with laptime.section("epoch"):
        for batch in loader(3):
            spend("augment", 0)
            learn(model, optimizer, batch)
    expected = training(3, "epoch/train") | {"epoch": (1, 45), "epoch/train/augment": (3, 0)}
    assert at_exit() == expected


def case_losses_transforms_and_recomputation_are_no_forward_pass():
    model, optimizer = parts()
    transform = torch.nn.Linear(2, 2).requires_grad_(False)
    for x in DataLoader(Items(3), collate_fn=lambda items: transform(items[0]["x"])):
        out = torch.utils.checkpoint.checkpoint(model.layers, x, use_reentrant=False)
        torch.nn.MSELoss()(out, torch.ones(1)).backward()
        optimizer.step()
    assert [calls for calls, _ in at_exit().values()] == [3] * 5


def case_a_thread_that_reads_ahead():
    model, optimizer = parts()
    batches = []
    reader = threading.Thread(target=lambda: batches.extend(loader(3)))
    reader.start()
    reader.join()
    for batch in batches:
        learn(model, optimizer, batch)
    assert at_exit() == training(3, data=0)
    assert list(loops()) == ["train"]


def case_accelerate_gives_even_steps():
    model, optimizer, batches = accelerate.Accelerator(cpu=True).prepare(*parts(), loader(6))
    for batch in batches:
        learn(model, optimizer, batch)
    assert at_exit() == training(6)
    train = loops()["train"]
    assert (train["min_s"], train["max_s"]) == (0.014, 0.016)


def case_the_iterator_passes_for_the_loaders_own():
    batches = iter(loader(3))
    assert isinstance(batches, torch.utils.data.dataloader._SingleProcessDataLoaderIter)
    assert iter(batches) is batches
    assert (len(batches), batches._num_yielded) == (3, 0)
    assert len(list(batches)) == 3
    assert next(batches, None) is None
    assert pickle.loads(pickle.dumps(DataLoader.__iter__)) is DataLoader.__iter__
    assert len(list(pickle.loads(pickle.dumps(loader(2))))) == 2


class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))

    def forward(self, x):
        return self.layers(x).relu()


def compiled_graphs(make_step):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    model = Plain()
    step = make_step(model, torch.optim.Adam(model.parameters()), backend)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for batch in loader(4):
            step(batch["x"])
    return len(graphs), {
        path: calls for path, (calls, _) in at_exit().items() if "[gc]" not in path
    }


def case_a_compiled_model():
    def make_step(model, optimizer, backend):
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        return lambda x: (compiled(x).sum().backward(), optimizer.step())

    outcome = compiled_graphs(make_step)
    assert outcome == (1, dict.fromkeys(training(4), 4)), outcome


def case_a_model_compiled_through_autograd():
    def make_step(model, optimizer, backend):
        model.compile(backend="aot_eager", fullgraph=True)
        return lambda x: (model(x).sum().backward(), optimizer.step())

    assert compiled_graphs(make_step)[1] == dict.fromkeys(training(4), 4)


def case_a_compiled_optimizer_is_one_graph():
    def make_step(model, optimizer, backend):
        update = torch.compile(lambda: optimizer.step(), backend=backend)
        return lambda x: (model(x).sum().backward(), update())

    graphs, calls = compiled_graphs(make_step)
    assert (graphs, calls["train"], calls["train/backward"]) == (1, 4, 4)


def case_a_scripted_model():
    model = torch.jit.script(torch.nn.Linear(2, 1))
    with torch.no_grad():
        for batch in loader(3):
            model(batch["x"])
    assert sections()["eval/forward"]["calls"] == 3


serve(globals())
