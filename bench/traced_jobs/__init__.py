"""Jobs that are no perceptron on a table, and the JAX programs that an expert would train them with."""
