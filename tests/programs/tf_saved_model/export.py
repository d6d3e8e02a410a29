"""Writes this folder's SavedModel, inputs and expected results. Needs tensorflow-cpu."""

from pathlib import Path

import numpy as np
import tensorflow as tf

here = Path(__file__).parent
random = np.random.default_rng(0)
model = tf.Module()
model.kernel = tf.Variable(random.normal(size=(5, 7)).astype(np.float32), name="kernel")
model.bias = tf.Variable(random.normal(size=7).astype(np.float16), name="bias")
model.unused = tf.Variable([1, 2, 3], name="unused")


@tf.function(input_signature=[tf.TensorSpec([None, 5], name="x")])
def serve(x):
    y = tf.nn.softmax(x @ model.kernel + tf.cast(model.bias, tf.float32))
    return {"odds": y, "best": tf.argmax(y, 1)}


tf.saved_model.save(model, here / "program.model", signatures=serve)
(here / "program.model" / "fingerprint.pb").unlink()
x = random.normal(size=(4, 5)).astype(np.float32)
np.savez(here / "inputs.npz", x=x)
np.savez(here / "expected.npz", **serve(x))
