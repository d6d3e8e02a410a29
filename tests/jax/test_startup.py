"""How a process comes by the backend, or does not."""

import pytest

LIST_DEVICES = "import jax; print(jax.devices())"


def test_nothing_changes_until_it_is_named(launch):
    check = "import sys; assert 'shardmill' not in sys.modules and not jax.config.jax_platforms"
    done = launch("-c", f"{LIST_DEVICES}; {check}", JAX_PLATFORMS=None)
    assert (done.returncode, done.stdout) == (0, "[CpuDevice(id=0)]\n")


def test_a_process_has_one_device_and_says_nothing(launch):
    done = launch("-c", LIST_DEVICES, SHARDMILL_DEVICES=None)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[ShardmillDevice(id=0)]\n", "")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SHARDMILL_DEVICES": "two"}, "SHARDMILL_DEVICES must be a number from 1 to"),
        ({"SHARDMILL_PLUGINS": "absent.so"}, "SHARDMILL_PLUGINS: cannot load the plugin"),
    ],
)
def test_a_bad_setting_is_named(launch, variables, message):
    done = launch("-c", LIST_DEVICES, **variables)
    assert done.returncode == 1 and message in done.stderr


def test_a_missing_hook_is_named_with_the_tested_versions(launch):
    remove = "from jax._src.interpreters import mlir; del mlir._platforms_with_donation"
    last_line = launch("-c", f"{remove}; {LIST_DEVICES}").stderr.splitlines()[-1]
    assert "shardmill needs jax._src.interpreters.mlir._platforms_with_donation" in last_line
    assert "it was tested with JAX 0.12" in last_line
