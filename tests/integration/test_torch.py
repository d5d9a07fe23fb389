import re
import sys
from pathlib import Path

import pytest
from support import LAPTIME, need_module, record_script, report, run, run_script, warnings_in


@pytest.fixture(autouse=True)
def _torch():
    need_module("torch")


@pytest.mark.parametrize("imports", [("laptime", "torch._dynamo"), ("torch._dynamo", "laptime")])
def test_compile_and_script(imports):
    result = run(sys.executable, Path(__file__).with_name("torch_cases.py"), *imports)
    assert len(result.stdout.split()) == 5
    assert warnings_in(result.stderr) == []


def test_compiled_training_is_as_it_is_alone(tmp_path):
    job = Path(__file__).with_name("compiled_job.py")
    one_thread = {"OMP_NUM_THREADS": "1"}
    alone = run(sys.executable, job, env=one_thread)
    recorded = run(LAPTIME, "run", "-o", tmp_path, job, env=one_thread)
    assert (recorded.stdout, len(alone.stdout.splitlines())) == (alone.stdout, 4)
    assert warnings_in(recorded.stderr) == []
    calls = {"/".join(row["path"]): row["calls"] for row in report(tmp_path)["sections"]}
    # Only two ways call the model outside compiled code. The compiler's own passes do not count.
    assert (calls["train"], calls["train/forward"], calls["train/backward"]) == (16, 8, 16)
    assert calls["train/optimizer"] in (8, 16)  # before 2.4, torch does not trace its hooks


def test_sections_compile_through_the_public_hook_alone(tmp_path):
    source = """
        import sys, torch._dynamo
        if not hasattr(torch._dynamo, "substitute_in_graph"):
            sys.exit()
        moved = vars(torch._dynamo.variables).pop("GetAttrVariable")
        import laptime
        torch._dynamo.variables.GetAttrVariable = moved

        @laptime.timed
        def double(x):
            with laptime.section("a"):
                return 2 * x

        print(torch.compile(double, backend="eager", fullgraph=True)(torch.ones(1)).item())
    """
    printed = run_script(tmp_path, source).stdout
    if not printed:
        pytest.skip("torch has had that hook only since 2.5")
    assert printed == "2.0\n"


def test_only_rank_0_of_a_spawned_job_prints(tmp_path):
    source = """
        import torch, torch.distributed as distributed, laptime

        def train(rank):
            store = f"file://{__file__}.store"
            distributed.init_process_group("gloo", store, rank=rank, world_size=2)
            # torch 2.1 can deadlock if gloo's thread frees a tensor as the group is destroyed.
            tensor = torch.ones(1)
            for _ in laptime.loop(range(3), f"rank {rank}"):
                distributed.all_reduce(tensor)
            distributed.destroy_process_group()

        if __name__ == "__main__":
            torch.multiprocessing.spawn(train, nprocs=2)
    """
    stderr = run_script(tmp_path, source, env={"GLOO_SOCKET_IFNAME": "lo"}).stderr
    assert ("rank 0: 3 steps" in stderr, "rank 1" in stderr) == (True, False)


def test_the_whole_runs_rate_is_the_trainings_though_evaluation_takes_longer(tmp_path):
    source = """
        import time, torch
        model = torch.nn.Linear(2, 1)
        for batch in torch.utils.data.DataLoader(torch.ones(8000, 2), 1000):
            model(batch).sum().backward()
        with torch.no_grad():
            for batch in torch.utils.data.DataLoader(torch.ones(8, 2), 2):
                model(batch), time.sleep(0.3)
    """
    record_script(tmp_path, source)
    text = " ".join(run(LAPTIME, "report", tmp_path / "run").stdout.split())
    rate = float(re.search(r"Over the whole run that is ([\d.]+) items/s", text)[1])
    assert rate == pytest.approx(8000 / report(tmp_path / "run")["wall_s"], rel=0.01)
