"""Masks passwords in free text, such as a note or a library's message.

Settings and URLs do not rely on this: see `safe_values` and `safe_urls`.
"""

import re

# Greedy up to the last "@": users leave "@", "#" and "/" unescaped in passwords.
_URL_PASSWORD = re.compile(r"(://[^\s:/]{0,256}:)\S+@")
# In these schemes, a user part with no ":" is usually a password or a token.
_URL_TOKEN = re.compile(r"\b((?:rediss?|valkeys?|https?)://)[^\s:/?]+@", re.IGNORECASE)
_ASSIGNED_SECRET = re.compile(
    r"""((?:password|secret|token|api_?key|[?&_-]key|[?&]sig(?:nature)?)=)(?![$<*]|["']\$)"""
    r"""(?:"[^"]*"|'[^']*'|[^\s&]+)""",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """Masks the passwords of URLs and of `password=…` pairs, but not references like `${VAR}`."""
    text = _URL_TOKEN.sub(r"\1***@", _URL_PASSWORD.sub(r"\1***@", text))
    return _ASSIGNED_SECRET.sub(r"\1***", text)
