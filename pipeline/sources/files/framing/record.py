"""One line, document or list item of an input file."""

import re
from typing import Final

import msgspec

from pipeline.sources.objects import LimitError

MAX_RECORD_BYTES: Final = 64 << 20

# A document with an array under one of these keys is a wrapper, and its elements are the records.
WRAPPER_KEYS: Final = ("items", "events", "logEvents", "results", "records", "entries")

# `kubectl cluster-info dump` prints containers' logs between its lists.
LOGS_START: Final = b"==== START logs for container"
LOGS_END: Final = b"==== END logs for container"

CODE_FENCE: Final = b"```"  # around text that was copied from a chat or a bug report

# A line of a terminal session that is no output: a shell's prompt, with or without a command.
_PROMPT_SIGN = r"[$#%>](?: |$)|\bkubectl |" + "|".join("\u276f\u279c\u03bb\u250c\u256d")  # themes use arrows and boxes
_USER_AT_HOST = r'[\w.-]+@[\w.-]+ [^"{}]*$'  # the first line of a prompt that has two
PROMPT: Final = re.compile(
    rf"""(?![\s{{"'-]|(?i:error))(?:[^"{{}}]{{0,200}}?(?:{_PROMPT_SIGN})|{_USER_AT_HOST})""".encode()
)


class InputRecord(msgspec.Struct, gc=False):
    line: int
    data: bytes  # JSON, a line of text, or what could not be parsed
    is_last: bool = False  # the file ends inside it
    list_kind: str | None = None  # for an element of `items`: the list's kind, or "" where that comes later
    ends_list: bool = False  # `data` is the list's other fields
    time: int | None = None  # from a prefix or an envelope
    wrapped: bool = False  # it came out of an envelope, among other programs' output
    problem: str = ""  # why it is not valid YAML, with the line


class FramingLimitError(LimitError):
    def __init__(self, line: int, cause: str = f"a record is larger than {MAX_RECORD_BYTES >> 20} MiB") -> None:
        super().__init__(cause)
        self.line = line
