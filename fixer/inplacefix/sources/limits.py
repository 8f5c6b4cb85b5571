"""What makes a file unusable, and the limits past which it is skipped."""

MAX_CODE_BYTES = 1_000_000
MAX_NOTEBOOK_BYTES = 200_000_000
MAX_DEPTH = 200


class UnreadableSource(Exception):
    """A file that cannot be analysed. `reason` completes the sentence "skipped FILE: ..."."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class UneditableSource(UnreadableSource):
    """Edits that cannot be written into the file as they are: they overlap, or cut through a cell or a magic."""


def too_large(limit: int, what: str = "file") -> UnreadableSource:
    return UnreadableSource(f"the {what} is larger than the limit of {limit // 1_000_000} MB")
