"""Text to tokens: files, includes, conditionals and macros, on pcpp."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from typing import Any, NamedTuple

import pcpp
import pcpp.parser
import webencodings

from ..errors import InputError

MAX_SOURCE_BYTES = 2_000_000
MAX_EXPANSION = 200_000

# The library's own shorthands, less their logging. Its header is never read.
PREDEFINED = (
    "__MQL__",
    "__MQL5__",
    "ReturnFalse { return false; }",
    "DeleteObj(object) delete object;",
    "DeleteObjAndFalse(object) { delete object; return false; }",
)


class Word(NamedTuple):
    """A token after preprocessing. `macro` is the macro whose text it came from, if any."""

    text: str
    file: str
    line: int
    macro: str = ""


class SourceError(InputError):
    """MQL5 that cannot be evaluated. The message starts with the file and the line."""

    def __init__(self, word: Word, message: str) -> None:
        super().__init__(f"{word.file}{f', line {word.line}' if word.line else ''}: {message}")


class LimitError(SourceError):
    """A runaway. Unlike other errors it counts even in a part that nothing needs."""


def _lexer() -> Any:
    """pcpp's lexer, but for rules that split `0.5f` at its `f` or take quadratic time on damaged text."""

    def rule(pattern: str) -> Callable[[Any], Any]:
        def count_lines(token: Any) -> Any:
            token.lexer.lineno += token.value.count("\n")
            return token

        return pcpp.parser.lex.TOKEN(pattern)(count_lines)

    rules = vars(pcpp.parser) | {
        "tokens": (*pcpp.parser.tokens, "OTHER"),
        "t_CPP_INTEGER": rule(r"0[xX]\w*|\.?[0-9](?:[eE][+-]|[\w.])*"),
        "t_CPP_COMMENT1": rule(r"/\*[\s\S]*?(?:\*/|\Z)"),
        "t_CPP_STRING": rule(r'"(?:[^\\\n"]|\\[\s\S])*+"?'),
        "t_CPP_CHAR": rule(r"'(?:[^\\\n']|\\.)*+'?"),
        "t_CPP_ID": r"[^\W\d]\w*",
        "t_CPP_XOREQUAL": r"\^=",
        "t_OTHER": r".",
    }
    return pcpp.parser.lex.lex(module=SimpleNamespace(**rules), errorlog=pcpp.parser.lex.NullLogger())


def _is_library(path: PureWindowsPath) -> bool:
    return path.parent.name.lower() == "neuronet_dng" or bool(re.fullmatch(r"(?i)neuronet(_\w+)?\.mqh", path.name))


def _find(folder: Path, path: PureWindowsPath) -> Path | None:
    """As on Windows, where these files are written: either slash, any letter case."""
    for part in path.parts:
        if os.path.exists(folder / part) or not os.path.isdir(folder):
            folder /= part
        else:
            folder = next((entry for entry in folder.iterdir() if entry.name.lower() == part.lower()), folder / part)
    return folder if os.path.isfile(folder) else None


class Source(pcpp.Preprocessor):
    """Preprocesses one file with its includes. `overrides` take the place of the file's own `#define`s."""

    def __init__(self, overrides: dict[str, str], condition: Callable[[list[Word]], bool]) -> None:
        self.overrides = overrides
        self.missing_includes: list[str] = []
        self._seen: set[Path] = set()
        self._bytes_read = self._expanded = 0
        self._copies = 1
        self._line = Word("", "", 0)
        super().__init__(_lexer())
        self.macros.clear()
        self.expand_filemacro = self.auto_pragma_once_enabled = False
        for definition in PREDEFINED:
            self.define(definition)

        def evaluator(tokens: list[Any], **_: Any) -> Any:
            words = [
                self._line._replace(text="0" if word.text.isidentifier() else word.text) for word in _words(tokens)
            ]
            return SimpleNamespace(value=lambda: condition(words))

        self.evaluator = evaluator

    def read(self, path: Path) -> list[Word]:
        try:
            return _words(list(self._tokens(path)))
        except RecursionError:
            raise LimitError(self._expanding, "macros or includes are nested too deeply") from None
        except (IndexError, AttributeError):  # how pcpp meets some malformed directives
            raise SourceError(self._line, "malformed directive or macro") from None

    def constant_names(self) -> list[str]:
        """The files' own macros that have a text and no parameters."""
        return [name for name, macro in self.macros.items() if macro.source and macro.value and macro.arglist is None]

    def expansion(self, name: str) -> list[Word]:
        """What a macro, or else a `-D` value, stands for at the end of the file."""
        if name in self.macros:
            text, self._line = name, Word(name, self.macros[name].source, self.macros[name].lineno)
        else:
            text, self._line = self.overrides[name], Word(name, f"-D {name}", 0)
        self.lexer.lineno = self._line.line
        try:
            words = _words(self.expand_macros(self.tokenize(text)))
        except RecursionError:
            raise LimitError(self._line, "macros are nested too deeply") from None
        return [self._line._replace(text=word.text) for word in words]

    def _tokens(self, path: Path) -> Iterator[Any]:
        self._seen.add(path.resolve())
        with path.open("rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
        self._bytes_read += len(data)
        start = Word("", str(path), 0)
        if self._bytes_read > MAX_SOURCE_BYTES:
            raise LimitError(start, f"the source and its includes are over the limit of {MAX_SOURCE_BYTES:,} bytes")
        decoded, _ = webencodings.decode(data, "utf-8")  # a byte-order mark decides; comments may be in any code page
        if "\0" in decoded:
            raise SourceError(start, "this is not text in UTF-8, or in UTF-16 with a byte-order mark")
        # Code pasted from a web page has no-break spaces, and pcpp would end a line at a form feed.
        text = re.sub(r"[^\S\n]|[\ufeff\u200b\x1a]", " ", re.sub(r"\r\n?", "\n", decoded))
        yield from self.parsegen(text + "\n", str(path))

    @property
    def _expanding(self) -> Word:
        return self._line._replace(line=self.linemacro or self._line.line)

    def _spend(self, characters: int, ahead: bool = False) -> None:
        if self._expanded + characters > MAX_EXPANSION:
            raise LimitError(self._expanding, f"macros expand past the limit of {MAX_EXPANSION:,} characters")
        self._expanded += 0 if ahead else characters

    # The rest are pcpp's hooks.

    def include(self, tokens: list[Any], original_line: list[Any]) -> Iterator[Any]:
        written = "".join(token.value for token in tokens).rstrip("; ")
        if not re.fullmatch(r'".+"|<.+>', written):
            raise SourceError(self._line, f"malformed #include {written}")
        path = PureWindowsPath(written[1:-1])
        if _is_library(path):
            return
        found = _find(Path(original_line[0].source).parent, path) if written[0] == '"' else None
        if found is None:
            self.missing_includes.append(written)
        elif found.resolve() not in self._seen:  # MetaEditor reads each file once
            yield from self._tokens(found)

    def define(self, tokens: Any) -> None:
        if not isinstance(tokens, str) and tokens[0].value in self.overrides:
            was_text = len(tokens) > 2 and tokens[2].type == self.t_STRING
            value = self.overrides[tokens[0].value]
            tokens = [tokens[0], *self.tokenize(" " + (quoted(value) if was_text else value))]
        super().define(tokens)

    def expand_macros(self, tokens: list[Any], expanding_from: Any = ()) -> list[Any]:
        if expanding_from:
            self._spend(1 + _length(tokens))
        elif tokens and tokens[0].source and not self.linemacrodepth:
            self._line = self._line._replace(file=tokens[0].source)
        result = super().expand_macros(tokens, list(expanding_from))
        if self._copies > 1:
            self._spend(_length(result) * self._copies, ahead=True)
        return result

    def macro_expand_args(self, macro: Any, args: list[list[Any]]) -> list[Any]:
        # An argument is copied once for each use, so the size is checked before the copies are made.
        outer, self._copies = self._copies, max(len(macro.patch) + len(macro.str_patch), 1)
        self._spend(max(map(_length, args), default=0) * self._copies, ahead=True)
        try:
            return super().macro_expand_args(macro, args)
        finally:
            self._copies = outer

    def on_directive_handle(self, directive: Any, toks: list[Any], ifpassthru: bool, precedingtoks: Any) -> bool:
        self._line = Word(directive.value, directive.source, directive.lineno)
        if directive.value in ("if", "elif", "ifdef", "ifndef"):
            for token in toks:
                if token.value in self.overrides and token.value not in self.macros:
                    self.define([token])
        return True

    def on_directive_unknown(self, directive: Any, toks: list[Any], ifpassthru: bool, precedingtoks: Any) -> bool:
        if directive.value not in ("property", "resource", "import", "pragma", "warning"):
            rest = "".join(token.value for token in toks)[:80]
            raise SourceError(self._line, f"cannot evaluate `#{directive.value} {rest}`")
        return True

    def on_comment(self, tok: Any) -> None:
        if tok.type == self.t_COMMENT1 and not tok.value[2:].endswith("*/"):
            raise SourceError(Word("", tok.source, tok.lineno), "this /* comment is never closed")

    def on_error(self, file: str, line: int, msg: str) -> None:
        raise SourceError(Word("", file, line) if file and line else self._line, " ".join(msg.split())[:200])


def quoted(text: str) -> str:
    """A shell takes the quotes off `-D FileName="Mine"`."""
    return text if text.startswith('"') else '"' + text.replace("\\", "\\\\") + '"'


def _length(tokens: list[Any]) -> int:
    return sum(len(token.value) for token in tokens)


def _words(tokens: list[Any]) -> list[Word]:
    return [
        Word(token.value, token.source, token.lineno, (getattr(token, "expanded_from", None) or [""])[-1])
        for token in tokens
        if token.value.strip()
    ]
