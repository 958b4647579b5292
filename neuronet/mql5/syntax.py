"""Tokens to trees. The file is cut into its top-level parts, and a part is parsed only if it is needed.

So the trading helpers, classes and templates around the descriptions may use all of MQL5.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from .source import SourceError, Word
from .values import BUILT_IN_TYPES

QUALIFIERS = {"const", "static", "input", "sinput", "extern", "inline"}
CLOSING = {"(": ")", "[": "]", "{": "}"}
ENTRY = re.compile(r"Create\w*Descriptions")


class Part(NamedTuple):
    """One top-level declaration. `function` is the name of the function that it defines or declares."""

    words: list[Word]
    function: str

    @property
    def has_body(self) -> bool:
        return self.words[-1].text == "}"


@cache
def _grammar() -> tuple[Lark, dict[str, str]]:
    starts = ["function", "prototype", "global", "expression"]
    parser = Lark.open("grammar.lark", __file__, parser="lalr", lexer="basic", start=starts, propagate_positions=True)
    return parser, {terminal.pattern.value: terminal.name for terminal in parser.terminals}


class Syntax:
    """Parses runs of words, and says where a node of any of its trees came from."""

    def __init__(self) -> None:
        self.enums: set[str] = set()
        self._words: list[Word] = []

    def parse(self, words: list[Word], start: str) -> Any:
        parser, fixed = _grammar()
        feed = parser.parse_interactive(start=start)
        offset = len(self._words)
        self._words += words
        index = 0
        try:
            for index, word in enumerate(words):
                if index and words[index - 1].text == "enum" and word.text.isidentifier():
                    self.enums.add(word.text)
                kind = fixed.get(word.text) or self._terminal(word.text)
                feed.feed_token(Token(kind, word.text, offset + index, word.line, 1, word.line, 1, offset + index + 1))
            return feed.feed_eof()
        except UnexpectedInput:
            at = words[index]
            line = [word for word in words[max(index - 12, 0) : index + 12] if word[1:3] == at[1:3]]
            raise SourceError(at, f"cannot evaluate `{spelt(line)}`: unexpected `{at.text[:40]}`{_macro(at)}") from None

    def _terminal(self, text: str) -> str:
        if text in QUALIFIERS:
            return "QUALIFIER"
        if text in BUILT_IN_TYPES or text in self.enums:
            return "TYPE"
        if text.isidentifier():
            return "NAME"
        if re.fullmatch(r'(?s)"(?:[^\\"]|\\.)*+"', text):
            return "STRING"
        return "NUMBER" if re.match(r"\.?[0-9]", text) else "OTHER"

    def error(self, node: Tree, reason: str, kind: type[SourceError] = SourceError) -> SourceError:
        words = self._words[node.meta.start_pos : min(node.meta.end_pos, node.meta.start_pos + 40)]
        return kind(words[0], f"`{spelt(words)}`: {reason}{_macro(words[0])}")


def _macro(word: Word) -> str:
    return f" (from the macro {word.macro})" if word.macro else ""


def spelt(words: list[Word]) -> str:
    text = re.sub(r" (?=[.,;()\[\]])|(?<=[.(\[!]) ", "", " ".join(word.text[:80] for word in words))
    return text if len(text) <= 80 else text[:77] + "..."


def parts(words: list[Word]) -> Iterator[Part]:
    current: list[Word] = []
    opened: list[Word] = []
    body_at = None
    for word in words:
        current.append(word)
        if word.text in CLOSING:
            if word.text == "{" and not opened and body_at is None:
                body_at = len(current) - 1
            opened.append(word)
        elif word.text in CLOSING.values():
            if not opened:
                raise SourceError(word, f"this `{word.text}` closes nothing")
            if CLOSING[(last := opened.pop()).text] != word.text:
                raise SourceError(word, f"`{word.text}` comes before the `{last.text}` of line {last.line} is closed")
        if opened:
            continue
        if len(current) == 3 and (current[0].text, current[1].text) == ("input", "group"):
            current = []  # a heading in the inputs dialog, written without a semicolon
        elif word.text == ";" or (word.text == "}" and _ends_with_body(current, body_at or 0)):
            yield Part(current, _function_name([word.text for word in current[:body_at]]))
            current, body_at = [], None
    if opened:
        raise SourceError(opened[-1], f"this `{opened[-1].text}` is never closed")
    if current:
        raise SourceError(current[0], f"the file ends in the middle of `{spelt(current[:20])}`")


def _ends_with_body(words: list[Word], body_at: int) -> bool:
    return words[0].text != "enum" and words[body_at - 1].text != "="


def _function_name(head: list[str]) -> str:
    calls = [index for index, text in enumerate(head) if text == "(" and index]
    if not calls or ("=" in head[: calls[0]] and "operator" not in head) or "[" in head[: calls[0]]:
        return ""
    # Text that went astray in front of a Create...Descriptions must not hide it.
    end = next((index for index in calls if ENTRY.fullmatch(head[index - 1])), calls[0])
    if ":" in head[:end]:
        return "".join(head[max(head.index(":") - 1, 0) : end])
    return head[end - 1]
