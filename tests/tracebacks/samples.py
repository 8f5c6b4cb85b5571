"""Error texts for the tests. Those in errors/ are what corpus cases print, named CASE.TORCH.txt, with other paths."""

from pathlib import Path

HEAD = "one of the variables needed for gradient computation has been modified by an inplace operation"
RECORDED = {path.stem: path.read_text() for path in sorted((Path(__file__).parent / "errors").glob("*.txt"))}


def sentence(tensor="torch.FloatTensor [2, 8]", node="ReluBackward0", version=1, expected=0):
    clause = f", which is output 0 of {node}," if node else ""
    return f"RuntimeError: {HEAD}: [{tensor}]{clause} is at version {version}; expected version {expected} instead.\n"


def stack(*frames):
    return "".join(f'  File "{path}", line {line}, in {name}\n    {code}\n' for path, line, name, code in frames)


def traceback(*frames):
    return "Traceback (most recent call last):\n" + stack(*frames)


def anomaly_block(node, *frames):
    opening = f"UserWarning: Error detected in {node}. Traceback of forward call that caused the error:\n"
    return opening + stack(*frames) + " (Triggered internally at python_anomaly_mode.cpp:104.)\n"
