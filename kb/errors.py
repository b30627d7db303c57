"""The errors that a user can cause. Each message names the cause and, where there is one, the remedy."""


class KbError(Exception):
    """Base of every error that protein-kb raises on purpose."""


class InputError(KbError):
    """A file, sequence or argument cannot be used as given."""


class StoreError(KbError):
    """A database or dump is missing, unreachable, damaged or unfit for the request."""
