"""Ranks that wait in MPI or torch.distributed, and threads at barriers, on made-up recordings."""

import contextlib

import pytest
from made_up import Run
from support import LAPTIME, loops, report, run

STEPS = 200
ADDED = 2


def job(directory, ranks, work, call="[MPI_Allreduce]", transfer=1, waits_first=False):
    """Each rank spends `work(rank, step)` in "forces", and then all meet in the call."""
    for rank in range(ranks):
        each = Run(rank, 0, rank, world_size=ranks)
        for step in each.steps(STEPS):
            wait = max(work(other, step) for other in range(ranks)) - work(rank, step)
            parts = [("forces", work(rank, step), "push"), (call, wait + transfer, "spin")]
            for part in parts[:: -1 if waits_first else 1]:
                each.timed(*part)
        each.save(directory)
    return report(directory)


def only_finding(document):
    (finding,) = document["findings"]
    return finding["kind"], finding["rank"], finding["path"][-1], round(finding["cost_s"], 2)


def test_efficiencies_are_as_pop_defines_them(tmp_path):
    document = job(tmp_path, 4, lambda rank, _: (6, 8, 10, 16)[rank], transfer=4)
    assert loops(document)["train"]["efficiency"] == pytest.approx(
        {
            "parallel": 10 / 20,
            "load_balance": 10 / 16,
            "communication": 16 / 20,
            "wait_s": 1.2,
            "transfer_s": 0.8,
        },
        rel=1e-4,
    )
    text = " ".join(run(LAPTIME, "report", tmp_path).stdout.split())
    assert "Parallel efficiency is 50%: load balance 6" in text


@pytest.mark.parametrize("waits_first", [False, True])
@pytest.mark.parametrize("call", ["[MPI_Allreduce]", "[MPI_Wait]", "[dist.all_reduce]"])
@pytest.mark.parametrize(("ranks", "late"), [(2, 0), (2, 1), (5, 3)])
def test_a_straggler_costs_what_balancing_would_save(tmp_path, ranks, late, call, waits_first):
    document = job(tmp_path, ranks, lambda rank, _: 5 + 10 * (rank == late), call, 1, waits_first)
    saving_s = round(STEPS * 0.01 * (1 - 1 / ranks), 2)
    assert only_finding(document) == ("straggler", late, "forces", saving_s)
    assert document["findings"][0]["function"] == "push"


def test_a_delay_that_moves_from_rank_to_rank(tmp_path):
    document = job(tmp_path, 4, lambda rank, step: 5 + 10 * (step // 10 % 4 == rank))
    assert only_finding(document) == ("imbalance", None, "forces", 1.5)
    assert "the late one changes" in document["findings"][0]["text"]


def test_a_delay_that_most_ranks_share(tmp_path):
    document = job(tmp_path, 5, lambda rank, _: 5 + 10 * (rank != 2))
    assert only_finding(document) == ("imbalance", None, "forces", 0.4)
    assert document["findings"][0]["text"].startswith("4 of 5 ranks")


def test_a_rank_that_is_slow_in_the_section_where_the_others_wait(tmp_path):
    for rank in range(3):
        each = Run(rank, 0, rank)
        for _ in each.steps(STEPS):
            with each.section("exchange"):
                each.spend(2 + 9 * (rank == 1), "pack")
                each.timed("[MPI_Alltoall]", 1 + 9 * (rank != 1), "spin")
        each.save(tmp_path)
    assert only_finding(report(tmp_path)) == ("straggler", 1, "exchange", 1.2)


@pytest.mark.parametrize("first", ["[MPI_Allreduce]", "[MPI_Sendrecv]"])
@pytest.mark.parametrize("second", ["[MPI_Allreduce]", "[MPI_Barrier]", "[MPI_Sendrecv]"])
def test_ranks_that_are_late_in_turn_within_a_step(tmp_path, first, second):
    for rank in range(2):
        each = Run(rank, 0, rank)
        for _ in each.steps(STEPS):
            for late, call in enumerate((first, second)):
                each.spend(2 + 10 * (rank == late), "push")
                each.timed(call, 1 + 10 * (rank != late), "spin")
        each.save(tmp_path)
    document = report(tmp_path)
    assert only_finding(document) == ("imbalance", None, "train", 2.0)
    efficiency = loops(document)["train"]["efficiency"]
    assert (efficiency["wait_s"], efficiency["transfer_s"]) == pytest.approx((2, 0.4), rel=1e-4)


@pytest.mark.parametrize(
    ("work", "advice"),
    [("push", "Even out the work"), ("swap !mpi4py.MPI.send", "Pass arrays to Send, Recv")],
)
def test_ranks_that_send_to_each_other_in_turn(tmp_path, work, advice):
    for rank in range(2):
        each = Run(rank, 0, rank)
        for _ in each.steps(STEPS):
            for sender in range(2):
                each.spend(2 + 10 * (rank == sender), work)
                each.timed(*(("[MPI_Send]", 1) if rank == sender else ("[MPI_Recv]", 11)), "spin")
        each.save(tmp_path)
    document = report(tmp_path)
    assert only_finding(document) == ("imbalance", None, "train", 2.0)
    assert "The others wait in train/[MPI_Recv]" in document["findings"][0]["text"]
    assert advice in document["findings"][0]["advice"]


@pytest.mark.parametrize(("late_ms", "kinds"), [(10, ["imbalance"]), (0, ["communication"])])
def test_ranks_at_the_edges_have_fewer_neighbours(tmp_path, late_ms, kinds):
    for rank in range(4):
        each = Run(rank, 0, rank)
        for _ in each.steps(STEPS):
            for colour in range(2):
                is_late = rank % 2 == colour
                each.spend(2 + late_ms * is_late, "push")
                for _ in range(1 if rank in (0, 3) else 2):
                    each.timed("[MPI_Isend]", 0)
                    each.spend(0.01)
                each.timed("[MPI_Waitall]", 2 + late_ms * (not is_late), "spin")
        each.save(tmp_path)
    document = report(tmp_path)
    assert [finding["kind"] for finding in document["findings"]] == kinds
    efficiency = loops(document)["train"]["efficiency"]
    waits = (STEPS * late_ms / 1000, 0.8)
    assert (efficiency["wait_s"], efficiency["transfer_s"]) == pytest.approx(waits, abs=0.005)


def in_pieces(directory, transfer_ms, work_ms, hosts="aa"):
    """Rank 0 works in one piece while rank 1 waits, and then rank 1 works in three."""
    one, three = (Run(rank, 0, rank) for rank in range(2))
    for _ in one.steps(STEPS):
        one.spend(3 * work_ms, "push")
        one.timed("[MPI_Send]", transfer_ms)
        one.timed("[MPI_Waitall]", 3 * (work_ms + transfer_ms))
    for _ in three.steps(STEPS):
        three.timed("[MPI_Recv]", 3 * work_ms + transfer_ms)
        for _ in range(3):
            three.spend(work_ms, "push")
            three.timed("[MPI_Send]", transfer_ms)
    one.host, three.host = hosts
    one.save(directory)
    return report(three.save(directory))


@pytest.mark.parametrize(
    ("transfer_ms", "work_ms", "kinds"), [(0.25, 4, ["imbalance"]), (4, 0.25, ["communication"])]
)
def test_work_that_comes_in_different_numbers_of_pieces(tmp_path, transfer_ms, work_ms, kinds):
    document = in_pieces(tmp_path, transfer_ms, work_ms)
    assert [finding["kind"] for finding in document["findings"]] == kinds
    efficiency = loops(document)["train"]["efficiency"]
    seconds = (STEPS * 3 * work_ms / 1000, STEPS * 4 * transfer_ms / 1000)
    assert (efficiency["wait_s"], efficiency["transfer_s"]) == pytest.approx(seconds, rel=0.01)


@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_waits_for_another_host_that_cannot_be_matched_are_not_called_transfers(tmp_path, hosts):
    wait_s = loops(in_pieces(tmp_path, 0.25, 4, hosts))["train"]["efficiency"]["wait_s"]
    assert (wait_s < 1) == (hosts == "ab")
    text = " ".join(run(LAPTIME, "report", tmp_path).stdout.split())
    assert ("waiting for later ones, and at most" in text) == (hosts == "ab")


def test_a_worker_that_waits_for_its_master_moves_no_data(tmp_path):
    master, worker = (Run(rank, 0, rank) for rank in range(2))
    for _ in master.steps(STEPS):
        for call, ms in [("[MPI_Send]", 0.001)] * 4 + [("[MPI_Recv]", 2.001)] * 4:
            master.timed(call, ms)
        master.spend(1, "merge")
    for _ in worker.steps(STEPS):
        for task in range(4):
            worker.timed("[MPI_Recv]", 0.001 + (task == 0))
            worker.spend(2, "push")
            worker.timed("[MPI_Send]", 0.001)
    master.save(tmp_path)
    efficiency = loops(report(worker.save(tmp_path)))["train"]["efficiency"]
    assert (efficiency["wait_s"], efficiency["transfer_s"]) == pytest.approx((0.9, 0), abs=0.005)


def test_receives_that_are_posted_early_match_sends_that_block(tmp_path):
    receiver, sender = (Run(rank, 0, rank) for rank in range(2))
    for _ in receiver.steps(STEPS):
        for _ in range(3):
            receiver.timed("[MPI_Irecv]", 0.001)
        receiver.timed("[MPI_Waitall]", 10)
        receiver.spend(10, "push")
        receiver.timed("[MPI_Send]", 0.001)
    for _ in sender.steps(STEPS):
        sender.spend(10, "push")
        for _ in range(3):
            sender.timed("[MPI_Send]", 0.001)
        sender.timed("[MPI_Recv]", 10)
    receiver.save(tmp_path)
    assert only_finding(report(sender.save(tmp_path))) == ("imbalance", None, "train", 2.0)


@pytest.mark.parametrize("sends", [False, True])
def test_ranks_that_wait_only_after_the_loop(tmp_path, sends):
    for rank in range(2):
        each = Run(rank, 0, rank)
        for _ in each.steps(STEPS):
            if sends:
                each.timed(("[MPI_Send]", "[MPI_Recv]")[rank], 0.001 + 0.001 * rank)
            each.spend(2 + 6 * rank, "push")
        each.timed("[MPI_Finalize]", 1 + 6 * STEPS * (rank == 0))
        each.save(tmp_path)
    assert only_finding(report(tmp_path)) == ("straggler", 1, "train", 0.6)


def test_a_rank_that_begins_early_and_waits_is_not_the_last_to_finish(tmp_path):
    for rank in range(2):
        each = Run(rank, 0, rank)
        each.timed("[MPI_Init]", 1 + 3000 * rank)
        for step in each.steps(STEPS):
            each.spend(5, "push")
            each.timed("[MPI_Allreduce]", 0.1 + 3000 * (step == rank == 0))
        each.save(tmp_path)
    assert "straggler" not in [each["kind"] for each in report(tmp_path)["findings"]]


def test_ranks_that_are_bound_to_all_the_cores_there_are_gain_nothing_from_a_wider_mask(tmp_path):
    for rank in range(2):
        each = Run(rank, 0, rank).facts(machine__cores=2)
        each.levels, each.rates = {"allowed_cores": 1, "busy_threads": 1}, {"runnable_s": 2}
        for _ in each.steps(STEPS):
            each.timed("forces", 10)
        each.save(tmp_path)
    assert "affinity" not in [each["diagnosis"] for each in report(tmp_path)["findings"]]


def test_a_pipeline_with_even_work_is_no_imbalance(tmp_path):
    for rank in range(2):
        each = Run(rank, 0, rank)
        for _ in each.steps(STEPS):
            each.timed("[MPI_Recv]", 0.1 + 10 * rank)
            each.timed("sweep", 10)
            each.timed("[MPI_Barrier]", 10.1 - 10 * rank)
        each.save(tmp_path)
    assert "imbalance" not in [finding["kind"] for finding in report(tmp_path)["findings"]]


def test_a_rank_that_takes_no_steps_is_told_apart(tmp_path):
    master, worker = (Run(rank, 0, rank) for rank in range(2))
    master.timed("[MPI_Recv]", 10 * STEPS)
    for _ in worker.steps(STEPS):
        worker.spend(10)
    master.save(tmp_path)
    text = " ".join(run(LAPTIME, "report", worker.save(tmp_path)).stdout.split())
    assert f"train ran in only 1 of the 2 ranks, with {STEPS} steps in each" in text


def test_moving_data_is_no_imbalance(tmp_path):
    document = job(tmp_path, 4, lambda rank, _: 10 + 0.1 * rank, transfer=20)
    assert only_finding(document) == ("communication", None, "[MPI_Allreduce]", 4.0)


@pytest.mark.parametrize("has_loop", [True, False])
@pytest.mark.parametrize("is_killed", [False, True])
def test_samples_that_crowd_into_a_wait_are_scaled_to_its_exact_time(tmp_path, is_killed, has_loop):
    for rank in range(2):
        each = Run(rank, 0, rank)
        for step in (each.steps if has_loop else range)(2 * STEPS):
            # In every other step, the work's samples find the rank in the call.
            if step % 2:
                each.spend(9, "push")
            else:
                with each.seen_in("[MPI_Allreduce]"):
                    each.spend(9, "exchange")
            each.timed("[MPI_Allreduce]", 1, "exchange")
        if is_killed:  # it has hung in the call, so those samples are true
            last = each.announced("train", 2 * STEPS) if has_loop else contextlib.nullcontext()
            with last, each.seen_in("[MPI_Allreduce]"):
                each.spend(6000, "exchange")
            each.kill(2 * STEPS, "train")
        each.save(tmp_path)
    functions = {row["name"]: row["self_s"] for row in report(tmp_path)["functions"]}
    assert functions["push"] == pytest.approx(3.6, rel=0.05)
    folded = run(LAPTIME, "export", tmp_path, "-f", "folded", "-o", "-").stdout.splitlines()
    samples = sum(int(line.rpartition(" ")[2]) for line in folded if "push" in line)
    assert samples == pytest.approx(2 * 360, rel=0.05)


def test_a_little_communication_is_no_finding(tmp_path):
    assert job(tmp_path, 4, lambda rank, _: 10 + 0.1 * rank, transfer=3)["findings"] == []


def test_ranks_with_other_tasks_that_take_as_long_are_balanced(tmp_path):
    for rank in range(2):
        each = Run(rank, 0, rank)
        for _ in each.steps(STEPS):
            each.timed("ocean", 2 + 10 * rank)
            each.timed("air", 12 - 10 * rank)
            each.timed("[MPI_Allreduce]", 1)
        each.save(tmp_path)
    assert report(tmp_path)["findings"] == []


def test_many_calls_that_take_no_time_share_a_row(tmp_path):
    each = Run()
    for _ in each.steps(STEPS):
        each.timed("[MPI_Wait]", 10)
        each.timed("mine", 0.001)
        for number in range(12):
            each.timed(f"[omp part{number}]", 0.001)
    text = run(LAPTIME, "report", each.save(tmp_path)).stdout
    assert [row for row in ("[MPI_Wait]", "mine", "[12 more]", "[omp") if row not in text] == [
        "[omp"
    ]


@pytest.mark.parametrize(("ranks", "diagnosis"), [(2, "busy_machine"), (4, "crowded_cores")])
def test_ranks_that_would_each_have_a_core_are_not_told_to_be_fewer(tmp_path, ranks, diagnosis):
    for rank in range(ranks):
        each = Run(rank, 0, rank).facts(machine__cores=2)
        each.levels["allowed_cores"] = 2
        for _ in each.steps(STEPS):
            each.spend(5)
            each.spend(5, has_core=False)
        each.save(tmp_path)
    assert [finding["diagnosis"] for finding in report(tmp_path)["findings"]] == [diagnosis]


def threads(directory, wait_ms, cores=8, rank=None):
    each = Run(rank=rank).facts(openmp__threads=4, machine__cores=cores)
    for _ in each.steps(STEPS):
        each.spend(5, "output")
        with each.section("[omp react]"):
            each.spend(15 - wait_ms, "react")
            with each.section("[barrier wait]", ADDED):
                each.spend(wait_ms, "react")
    each.save(directory)
    return report(directory)


def test_threads_of_ranks_that_together_outnumber_the_cores_are_no_uneven_region(tmp_path):
    threads(tmp_path, 6, cores=4, rank=0)
    assert threads(tmp_path, 6, cores=4, rank=1)["findings"] == []


def test_an_uneven_region_is_named_with_the_serial_share(tmp_path):
    document = threads(tmp_path, 6)
    assert only_finding(document) == ("imbalance", None, "[omp react]", 1.2)
    expected = {"threads": 4, "serial_share": 0.25, "wait_s": 1.2}
    assert loops(document)["train"]["openmp"] == pytest.approx(expected)


@pytest.mark.parametrize(("wait_ms", "cores"), [(0.5, 8), (6, 2)])
def test_a_short_wait_or_one_for_a_core_is_no_uneven_region(tmp_path, wait_ms, cores):
    findings = threads(tmp_path, wait_ms, cores)["findings"]
    assert "imbalance" not in [finding["kind"] for finding in findings]


def test_threads_that_wait_while_one_is_in_mpi_are_no_uneven_region(tmp_path):
    each = Run().facts(openmp__threads=2, machine__cores=8)
    for _ in each.steps(STEPS):
        with each.section("[omp react]"):
            each.timed("[MPI_Allreduce]", 10)
            with each.section("[barrier wait]", ADDED):
                each.spend(5, "react")
    findings = report(each.save(tmp_path))["findings"]
    assert "imbalance" not in [finding["kind"] for finding in findings]
