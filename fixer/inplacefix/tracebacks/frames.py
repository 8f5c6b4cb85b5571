"""Reads stack frames as Python, IPython, Colab, rich, pytest and TorchScript print them."""

from __future__ import annotations

import keyword
import re

from inplacefix.tracebacks.clues import PastedFrame

_BARE_PATH = r"(?<![^\s\"'(\[])[^\s\"'(\[]{1,400}?"
_HEADER = re.compile(
    "|".join(
        [
            r'File\s*"(?P<quoted>[^"]{1,400})",\s*line\s*(?P<quoted_line>\d{1,9}),',
            r"(?:Cell|Input) In ?\[\d*\](?:, line (?P<cell_line>\d{1,9})\b)?,?",
            r"(?:File )?<ipython-input-[\w-]+>(?::\d+,)?",
            rf"(?P<bare>{_BARE_PATH}\.(?:py|ipynb)):(?P<bare_line>\d{{1,9}})(?:[,:]?(?=\s*in(?:\s|<|\b))|(?=[ \t]*$))",
            rf"(?P<unnumbered>{_BARE_PATH}\.py)(?= in [\w<])",
        ]
    ),
    re.MULTILINE,
)
# Markdown drops `<module>` as a tag, so in flattened text the word after `in` may be the start of the code.
_FUNCTION = re.compile(r"\s*in\b *(?:(<[\w :]+>)|(\**[^\W\d][\w*]*)(?=$|\s(?!\s*(?:[-+*/@%|&^]|//|\*\*)?= )))?")
_SIGNATURE = re.compile(r"\s*in\s+(?:\w+\.|<locals>\.)*(<[\w :]+>|\w+)")
_ARROW = re.compile(r"(?:-+>|❱) *(\d{1,9}) ([^\n]*)")
_SCRIPT_MARK = re.compile(r"^([^\n]*)\n[ ~]*<--- HERE", re.MULTILINE)
_CELL_FILE = re.compile(r"<ipython-input|/ipykernel_\d+/|/ipython-input-|<cell")
_LIBRARY = re.compile(
    r"(?:^|/)(?:(?:site|dist)-packages/|lib/python\d\.\d+/|\.\./torch/|pydevd?[./_]|debugpy/)|^<|/torch/"
    r"(?:autograd/|nn/|_dynamo/|_functorch/|utils/checkpoint|_?tensor\.py|functional\.py)",
    re.IGNORECASE,
)
_MAX_BODY = 4000


def read_frames(text: str) -> tuple[PastedFrame, ...]:
    headers = list(_HEADER.finditer(text))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    return tuple(
        _read(header, text[header.end() : min(end, header.end() + _MAX_BODY)])
        for header, end in zip(headers, ends, strict=False)
    )


def in_library(frame: PastedFrame) -> bool:
    """Whether the frame lies in an installed package or in Python itself."""
    return frame.path is not None and _LIBRARY.search(frame.path) is not None


def _read(header: re.Match[str], body: str) -> PastedFrame:
    path = _path(header["quoted"] or header["bare"] or header["unnumbered"])
    number = header["quoted_line"] or header["cell_line"] or header["bare_line"]
    if header["quoted"]:
        function, rest = _function(body)
        marked = _SCRIPT_MARK.search(rest)
        return PastedFrame(path, int(number), function, _first_line(marked[1] if marked else rest))
    signature, arrow = _SIGNATURE.match(body), _ARROW.search(body)
    if arrow:
        number, code = arrow[1], _first_line(arrow[2].replace("│", ""))
    else:
        code = _first_line(body.partition("\n")[2]) if header[0].endswith(":") else None
    name = signature[1] if signature else None
    return PastedFrame(path, int(number) if number else None, "<module>" if name and "<cell" in name else name, code)


def _path(text: str | None) -> str | None:
    if text is None:
        return None
    path = re.sub(r"[\\/]+", "/", re.sub(r"\s*\n\s*", "", text).replace("**", "__"))
    return None if _CELL_FILE.search(path) else path


def _function(body: str) -> tuple[str | None, str]:
    match = _FUNCTION.match(body)
    if not match:
        return None, body
    name = match[1] or match[2]
    if name and keyword.iskeyword(name):
        return None, body[match.start(2) :]
    return name.replace("**", "__") if name else None, body[match.end() :]


def _first_line(text: str) -> str | None:
    line = text.strip().partition("\n")[0].strip()
    is_code = line and not re.match(r"[\w.]*Error\b|[~^ ]+$|\(Triggered|\(function|\[Previous line", line)
    return line[:300] if is_code else None
