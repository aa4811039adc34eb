"""Knowing which runs this user made.

Nothing in a run's folder can vouch for it, since its author can write anything there. The user's own state folder
has an empty file for each config and store address that they ran, named by its digest.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

_NO_STATE_FOLDER = (OSError, RuntimeError)  # a home that is read-only, or a user who has none


def remember(content: Any) -> None:
    """Where this cannot be written, the user is asked later as for anyone else's run."""
    with suppress(*_NO_STATE_FOLDER):
        path = _record(content)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch()


def is_own(content: Any) -> bool:
    try:
        return _record(content).is_file()
    except _NO_STATE_FOLDER:
        return False


def _record(content: Any) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path.home() / ".local" / "state"
    return state / "fspipe" / "own_runs" / hashlib.sha256(json.dumps(content).encode()).hexdigest()
