"""N networks as one object."""

from .data import per_member
from .stack import Stack

__all__ = ["Stack", "per_member"]
