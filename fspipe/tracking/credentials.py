"""Keeping a tracking URI's password out of everything that is written or shown."""

import os
import re

VARIABLE = "FSPIPE_TRACKING_PASSWORD"
_MASK = "***"
_PASSWORD = re.compile(r"(://[^/:@]*:)(.*)(?=@)|([?&](?:password|pwd)=)([^&'\"]*)", re.IGNORECASE)


def hide_password(uri: str) -> str:
    """Mask the password, and move it to the environment, where workers and ``reveal_password`` find it."""

    def mask(match: re.Match[str]) -> str:
        before, password = (part for part in match.groups() if part is not None)
        if "${" in password:  # not a password yet, but an interpolation that gives one
            return match[0]
        if password != _MASK:
            os.environ[VARIABLE] = password
        return before + _MASK

    return _PASSWORD.sub(mask, uri)


def reveal_password(uri: str) -> str:
    return uri.replace(_MASK, os.environ.get(VARIABLE, _MASK))


def scrub(text: str) -> str:
    """Text from a library, such as an error, without the password."""
    password = os.environ.get(VARIABLE)
    return text.replace(password, _MASK) if password else text
