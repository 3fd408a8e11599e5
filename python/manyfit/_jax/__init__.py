"""Imports networks and losses from JAX. `source.py` has JAX trace them, and `walk.py` turns the jaxpr into a trace."""

from .source import members_of
from .walk import operations

__all__ = ["members_of", "operations"]
