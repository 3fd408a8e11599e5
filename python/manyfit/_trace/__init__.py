"""A user's function as operations that no framework owns, and from there as a graph of the library's."""
