"""Data that is costly to get, shared by all who need it at the time and freed after the last."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

from melmill.errors import Rejected

_RECENT = 2
"""Of each kind, for a thread that reads on its own. A member may straddle two."""

_alive = WeakValueDictionary[Hashable, "Piece"]()
_finding, _own = threading.Lock(), threading.local()


class Piece:
    """`make(*arguments)`, called by the first thread that asks for it."""

    def __init__(self, make: Callable[..., Any], arguments: tuple[Hashable, ...]) -> None:
        self._make, self._arguments, self._making = make, arguments, threading.Lock()
        self._made: Any = None
        self.can_wait = False
        """Whether it is best made by the thread that uses it, which then reuses its memory."""

    @classmethod
    def of(cls, make: Callable[..., Any], *arguments: Hashable) -> "Piece":
        key = make, arguments
        with _finding:
            return _alive.get(key) or _alive.setdefault(key, cls(*key))

    def get(self) -> Any:
        with self._making:
            if self._made is None:
                try:
                    self._made = self._make(*self._arguments)
                except Rejected as why:
                    self._made = Rejected(why.reason, why.detail)  # without its frames
        if isinstance(self._made, Rejected):
            raise Rejected(self._made.reason, self._made.detail)
        return self._made


Pieces = dict[Piece, int]
"""Each with about the bytes that it takes."""


def shared(make: Callable[..., Any], *arguments: Hashable) -> Any:
    """A piece's data. If nobody held the piece, this thread does, for the reads that follow."""
    is_held = (make, arguments) in _alive
    piece = Piece.of(make, *arguments)
    if not is_held:
        vars(_own).setdefault(make.__name__, deque(maxlen=_RECENT)).append(piece)
    return piece.get()
