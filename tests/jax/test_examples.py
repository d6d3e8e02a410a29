"""The training example, beside XLA."""

import re

import numpy as np

TRAIN = "examples/train.py", "LICENSE", "--every", 3


def losses_of(done):
    assert done.returncode == 0, done.stderr
    return [float(loss) for loss in re.findall(r"loss ([\d.]+)", done.stdout)]


def test_training_gives_the_losses_of_xla_and_resumes_on_other_ranks(launch, tmp_path):
    expected = losses_of(launch(*TRAIN, "--steps", 6, JAX_PLATFORMS="cpu"))
    saving = *TRAIN, "--checkpoints", tmp_path
    first = losses_of(launch(*saving, "--steps", 3, ranks=2, SHARDMILL_DEVICES="2"))
    resumed = launch(*saving, "--steps", 6, SHARDMILL_DEVICES=None)
    assert "resumed after step 3" in resumed.stdout
    assert len(expected) == 4
    np.testing.assert_allclose(first + losses_of(resumed), expected, rtol=1e-4)
