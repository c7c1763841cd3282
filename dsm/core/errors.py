"""Errors whose message is fit to show an operator as it stands."""


class DsmError(Exception):
    """The message names the thing, the cause and, where there is one, the remedy."""


class InvalidInput(DsmError, ValueError):
    """A snapshot, file, option or parameter is wrong."""


class Unavailable(DsmError):
    """A service that DSM reads from did not give an answer."""
