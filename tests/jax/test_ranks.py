"""Scripts under mpirun. tests/jax/ranks.py has the part that each rank runs."""

import socket
from pathlib import Path

SCRIPT = Path(__file__).with_name("ranks.py")


def test_two_ranks_work_together(launch, tmp_path):
    done = launch(SCRIPT, "together", tmp_path, ranks=2, SHARDMILL_DEVICES="2")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("all is well") == 2


def test_a_script_may_start_the_coordinator_itself(launch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    done = launch(SCRIPT, "coordinate", address, ranks=2)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("all is well") == 2


def test_an_exception_on_one_rank_ends_the_job(launch):
    done = launch(SCRIPT, "fail", ranks=2)
    assert done.returncode == 1
    assert 'raise ValueError("only on rank 1")' in done.stderr


def test_a_rank_that_ends_early_is_named(launch):
    done = launch(SCRIPT, "leave", ranks=2)
    assert done.returncode == 1
    assert "but rank 1 has reached the end of its script" in done.stderr
