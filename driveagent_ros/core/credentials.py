"""Keeps the passwords and keys that settings may hold out of what is saved or printed."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Any

HIDDEN = "***"
# A shorter one, replaced wherever it stands, would mangle ordinary words.
MIN_SECRET_CHARACTERS, MIN_KEY_CHARACTERS = 6, 8
_NAME = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|auth(?:orization)?|credentials?)"
_VALUE = r"""(?:Bearer |Basic )?(?P<secret>"(?:[^"\\\n]|\\.)+"|'[^'\n]+'|[^\s"',&}]+)"""
_VARIABLE = re.compile(f"{_NAME}$", re.IGNORECASE)
# Each finds one group, `secret`.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\A\s*[a-z]+://(?P<secret>[^\n]*)@",  # A whole URL's login, whatever characters it has.
        r"://(?!git@)(?P<secret>\S{1,500})@(?![0-9a-f]{40}\b)",  # Not git's user, nor a commit in a pip URL.
        r"(?<![^\s='\"])(?P<secret>[^\s/:@='\"]{1,200}:(?!(?:\w+:)?//)[^\s@]{1,500})@",
        r"://[^\s?]{1,2000}\?(?P<secret>[^\s\"']+)",
        rf"""{_NAME}(?::=|=|["']\s*:\s*){_VALUE}""",
        rf"--[\w-]{{0,40}}{_NAME} {_VALUE}",
        rf"\bsshpass -p ?{_VALUE}",
        r"\bBearer (?P<secret>[\w.~+/=-]{8,})",
    )
]


def redact(text: str, known: Collection[str] = ()) -> str:
    """Hides whatever has the form of a credential, and the `known` ones wherever they stand."""
    for pattern in _PATTERNS:
        text = pattern.sub(_hide, text)
    for secret in sorted({*known, *_secrets_in_environment()}, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def redact_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: redact(value) if isinstance(value, str) else value for name, value in values.items()}


def secrets_in(values: Mapping[str, Any]) -> set[str]:
    """The credentials in these settings, which a program that is given them may print by themselves."""
    texts = [value for value in values.values() if isinstance(value, str)]
    found = {match["secret"].strip("\"'") for each in _PATTERNS for t in texts for match in each.finditer(t)}
    found |= {part for secret in found for part in (secret.partition(":")[2], secret.partition("=")[2])}
    return {secret for secret in found if len(secret) >= MIN_SECRET_CHARACTERS}


def _secrets_in_environment() -> set[str]:
    """The values of variables such as OPENAI_API_KEY. A path is no secret."""
    named = (value.strip() for name, value in os.environ.items() if _VARIABLE.search(name))
    return {value for value in named if len(value) >= MIN_KEY_CHARACTERS and not value.startswith("/")}


def _hide(match: re.Match[str]) -> str:
    """A quoted value keeps its quotes, so that JSON stays JSON."""
    start, end = (index - match.start() for index in match.span("secret"))
    quote = match["secret"][:1] if match["secret"][:1] in ("'", '"') else ""
    return f"{match[0][:start]}{quote}{HIDDEN}{quote}{match[0][end:]}"
