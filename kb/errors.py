"""The errors that a user can cause. Each message names the cause and, where there is one, the remedy."""


class KbError(Exception):
    """Base of every error that protein-kb raises on purpose."""

    def __str__(self) -> str:
        # Messages quote the input, and a damaged file may hold a word of any length.
        lines = super().__str__().split("\n")
        return "\n".join(f"{line[:700]} ... {line[-200:]}" if len(line) > 1000 else line for line in lines)


class InputError(KbError):
    """A file, sequence or argument cannot be used as given."""


class StoreError(KbError):
    """A database or dump is missing, unreachable, damaged or unfit for the request."""
