"""Rewrites the scheduler's messages: its own phrases stay, and whatever fills their blanks is replaced or cut."""

import re

from streams.model import FILTERS, parse_message
from streams.objects import Rewrite

_WHOLE = ("no nodes available to schedule pods", "")
_HEADING = re.compile(r"0/(\d{1,9}) nodes are available:? ?")
_COUNT = re.compile(r"(?:^|, )(\d{1,9}) ")
_BLANK = re.compile(r'\.\*|\\S\+|\[\^"\]\*')
_PHRASES = (
    *(phrase for plugin in FILTERS for phrase in plugin.phrases),
    "node\\(s\\) didn't match scheduler-enforced node affinity",
)


def _with_named_blanks(phrase: str) -> re.Pattern[str]:
    def group(blank: re.Match[str]) -> str:
        return f"(?P<{'cut' if blank[0] == '.*' else 'name'}{blank.start()}>{blank[0]})"

    return re.compile(_BLANK.sub(group, phrase))


_PATTERNS = [_with_named_blanks(phrase) for phrase in _PHRASES]


def _clause(clause: str, rewrite: Rewrite) -> str:
    for pattern in _PATTERNS:
        if match := pattern.fullmatch(clause):
            own, text, position = "", "", 0
            for blank in (name for name, filled in match.groupdict().items() if filled is not None):
                fixed, position = clause[position : match.start(blank)], match.end(blank)
                own += f"{fixed} "
                text += fixed + ("" if blank.startswith("cut") else rewrite("resource", match[blank]) or "")
            # A phrase may come to have a blank of a form that is not known here.
            if all(word in pattern.pattern for word in re.findall(r"\w+", own + clause[position:])):
                return text + clause[position:]
    return rewrite("reason", clause) or ""


def rewrite_message(message: str, rewrite: Rewrite) -> str:
    """Messages that differ still differ afterwards, since a new message is how an attempt shows."""
    message = message.rstrip(". ")
    if message in _WHOLE:
        return message
    mark = rewrite("text", message)
    if message.startswith(_WHOLE[0]):
        return f"{_WHOLE[0]}. ({mark})"
    heading = _HEADING.match(message)
    if not (heading or parse_message(message).unschedulable_plugins):
        return mark or ""
    nodes = int(heading[1]) if heading else 1
    first, *counted = _COUNT.split(message[heading.end() if heading else 0 : 8192].split(". ")[0].rstrip(". "))
    clauses = [_clause(first, rewrite)] if first else []
    for count, clause in zip(counted[::2], counted[1::2], strict=True):
        clauses.append(f"{min(int(count), nodes)} {_clause(clause, rewrite)}")
    return f"{heading[0] if heading else ''}{', '.join(clauses)}. ({mark})"
