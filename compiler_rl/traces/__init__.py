"""Episodes as TFRecords of `tf.train.SequenceExample`, and as TF-Agents trajectories."""

from compiler_rl import tensorflow_setup

tensorflow_setup.load()
