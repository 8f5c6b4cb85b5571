"""The ways in which an error is changed between the program and the paste. Each takes a text and a Random."""

import html
import json
import re
import textwrap


def _lines(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


def prefixed(text, rng):
    prefix = rng.choice(["[rank1]: ", "10.0.0.7: ", "0: ", "[default0]:", "(Worker pid=311) ", "2025-03-01 10:00:07 "])
    return _lines(text, lambda line: prefix + line)


def interleaved(text, rng):
    queues = [[f"[rank{rank}]: {line}\n" for line in text.splitlines()] for rank in range(3)]
    result = []
    while waiting := [queue for queue in queues if queue]:
        result.append(rng.choice(waiting).pop(0))
    return "".join(result)


def coloured(text, rng):
    escape = rng.choice(["\x1b", "\\u001b", ""])
    return re.sub(r'RuntimeError|"[^"\n]*\.py"|(?<=line )\d+', lambda m: f"{escape}[0;31m{m[0]}{escape}[0m", text)


def on_windows(text, rng):
    text = text.replace("/home/me/", "D:/My Work/").replace("/opt/env/", "C:/envs/pt/")
    return re.sub(r'File "[^"]*"', lambda m: m[0].replace("/", rng.choice("\\/")), text)


def through_logger(text, rng):
    return text.replace("RuntimeError: ", rng.choice(["INFO ", "RuntimeError: RuntimeError: ", "`RuntimeError:` "]))


def retyped(text, rng):
    text = text.replace("an inplace operation", rng.choice(["an in-place operation", "an in place operation"]))
    text = text.replace("AsStrided", "AsStride").replace("variables needed", "varaibles needed")
    return re.sub(r"(?<=\d), (?=\d)", lambda _: rng.choice([",", ", "]), text).replace("instead.", "instead\u3002")


def bracket_lost(text, rng):
    return text.replace(
        *rng.choice([("]],", "],"), ("]] is", "] is"), ("Tensor [", "Tensor "), (": [torch", ": torch")])
    )


def size_replaced(text, rng):
    return re.sub(r"(?<=Tensor \[)\d+", rng.choice(["B", "batch_size"]), text)


def through_markdown(text, rng):
    text = re.sub(r"__(\w+?)__", rng.choice([r"\1", r"**\1**"]), text).replace("<module>", "")
    return _lines(text.replace("**kwargs", "kwargs"), str.strip)


def glued(text, rng):
    return text.rstrip() + rng.choice(["/opt/env/torch/x.py:175: UserWarning: slow", " 12%|##   | 3/25 [00:01<00:09]"])


def broken_between_clauses(text, rng):
    gap = rng.choice(["\n", "\n```\n\n```python\n"])
    return re.sub(r" (?=which is|is at version|expected version|Hint:|\[torch)", gap, text)


def flattened(text, rng):
    return " ".join(text.split())


def wrapped(text, rng):
    width = rng.randint(40, 130)
    return _lines(text, lambda line: "\n".join(line[at : at + width] for at in range(0, len(line), width)))


def mailed(text, rng):
    return _lines(html.escape(text), lambda line: "> " + "\n> ".join(textwrap.wrap(line, 200)))


def in_notebook(text, rng):
    output = {"output_type": "error", "traceback": text.splitlines()}
    return json.dumps({"cells": [{"outputs": [output]}]}, indent=rng.choice([None, 1]))


def with_crlf(text, rng):
    return text.replace("\n", "\r\n")


def cut(text, rng):
    return text[: rng.randint(text.rindex("RuntimeError") if "RuntimeError" in text else 0, len(text))]


def titled(text, rng):
    """An issue's title, cut anywhere, above the whole text."""
    title = text[text.rindex("RuntimeError") :] if "RuntimeError" in text else ""
    return title[: rng.randint(0, 260)] + "\n" + text


# In the order in which they can happen.
OF_CONTENT = [on_windows, titled, through_logger, retyped, bracket_lost, size_replaced, through_markdown, glued, cut]
OF_LINES = [broken_between_clauses, prefixed, interleaved, coloured]
OF_LAYOUT = [flattened, wrapped, mailed, in_notebook, with_crlf]
