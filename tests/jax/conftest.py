"""What the plugin's tests share. tests/jax/run.sh gives this process four devices."""

import os
import shlex
import subprocess
import sys

import jax
import numpy as np
import pytest


@pytest.fixture
def mesh():
    return jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))


@pytest.fixture
def put(mesh):
    """Puts an array on the mesh, with a mesh axis or None for each dimension."""
    return lambda array, *axes: jax.device_put(array, jax.NamedSharding(mesh, jax.P(*axes)))


@pytest.fixture
def launch():
    """Runs Python in a new process, or on several ranks. A variable that is None is unset."""

    def run(*arguments, ranks=0, **variables):
        launcher = [*shlex.split(os.environ["MPIRUN"]), "-n", str(ranks)] if ranks else []
        environment = {k: v for k, v in (os.environ | variables).items() if v is not None}
        command = ["timeout", "-k", "5", "240", *launcher, sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode not in (124, 137), f"it hangs:\n{done.stdout}{done.stderr}"
        return done

    return run
