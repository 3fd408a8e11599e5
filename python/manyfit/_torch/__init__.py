"""Imports PyTorch modules and losses, by running them on one member and writing down each operator."""

from .members import members_of
from .rules import operations

__all__ = ["members_of", "operations"]
