"""Keeping a tracking URI's password out of everything that is written or shown.

A password is masked where it is first read, and moves to the environment, which workers inherit and no launcher
writes down. It is filed under its user and host, so it is never offered to another server.
"""

import hashlib
import os
import re
from urllib.parse import unquote

from fspipe.runtime.errors import UserError

VARIABLE = "FSPIPE_TRACKING_PASSWORD"  # where a user gives the password of a URI that was stored masked
_MASK = "***"
_IN_AUTHORITY = r"://(?P<user>[^/:@]*):(?P<password>(?:(?!://).)+)@(?P<host>[^/?,'\"}\s]*)"
_IN_QUERY = (
    r"://(?P<user>[^/@]*@|)(?P<host>[^/?]*)(?:(?!://)\S)*?[?&](?:password|pwd)=(?P<password>[^&'\"}\s]+)"
)
_PATTERNS = [re.compile(pattern, re.IGNORECASE) for pattern in (_IN_AUTHORITY, _IN_QUERY)]


def hide_password(text: str) -> str:
    """Mask the password of every URI in the text."""

    def hide(match: re.Match[str]) -> str:
        password = match["password"]
        if "${" in password:  # not a password yet, but an interpolation that gives one
            return match[0]
        if password != _MASK:
            os.environ[_variable(match)] = password
        return _with_password(match, _MASK)

    for pattern in _PATTERNS:
        text = pattern.sub(hide, text)
    return text


def defer_password(text: str) -> str:
    """For a URI that Hydra hands on: its password becomes an interpolation that reads the environment."""

    def defer(match: re.Match[str]) -> str:
        if match["password"] != _MASK:
            return match[0]
        return _with_password(match, f"${{oc.env:{_variable(match)}}}")

    text = hide_password(text)
    for pattern in _PATTERNS:
        text = pattern.sub(defer, text)
    return text


def reveal_password(uri: str) -> str:
    def reveal(match: re.Match[str]) -> str:
        if match["password"] != _MASK:
            return match[0]
        password = os.environ.get(_variable(match)) or os.environ.get(VARIABLE)
        if password:
            return _with_password(match, password)
        raise UserError(f"The password of {uri} was not stored. Set {VARIABLE}, or give the whole URI.")

    hide_password(os.environ.get("MLFLOW_TRACKING_URI", ""))
    revealed = uri
    for pattern in _PATTERNS:
        revealed = pattern.sub(reveal, revealed)
    return revealed


def scrub(text: str) -> str:
    """Text from a library, such as an error, without any password that has been seen."""
    passwords = [value for name, value in os.environ.items() if name.startswith(VARIABLE) and value]
    for password in {form for value in passwords for form in (value, unquote(value))}:
        text = re.sub(rf"(?<![^\W_]){re.escape(password)}(?![^\W_])", _MASK, text)
    return text


def _variable(match: re.Match[str]) -> str:
    account = f"{match['user']}@{match['host']}"
    if "${" in account:  # not known until it is interpolated
        return VARIABLE
    return f"{VARIABLE}_{hashlib.sha256(account.encode()).hexdigest()[:12].upper()}"


def _with_password(match: re.Match[str], password: str) -> str:
    start, end = (place - match.start() for place in match.span("password"))
    return match[0][:start] + password + match[0][end:]
