"""What reading a cloud finds out about its servers and hosts."""

from dsm.core.reasons.base import Code


class Fixed(Code):
    """Why a server is marked immovable."""

    LOCKED = "it is locked"


class Unread(Code):
    """What could not be read, or was set aside."""
