"""Autograd's node names, and the operations that they stand for."""

from __future__ import annotations

import difflib
import re

COPY_SLICES = "CopySlices"
COPY = "CopyBackwards"
VIEWS = frozenset(
    {"AsStrided", "T", "Transpose", "Permute", "View", "UnsafeView", "ReshapeAlias", "Expand", "Alias"}
    | {"Select", "Slice", "Squeeze", "Unsqueeze", "Split", "SplitWithSizes", "Unbind", "Diagonal"}
)

_BACKEND = re.compile(r"^(?:cudnn|mkldnn|miopen|native|thnn|slow|mps|linalg|special)")
_PRODUCTS = "linear bilinear matmul mm bmm addmm baddbmm mv addmv dot einsum tensordot"
_ATTENTION = "multiheadattention multiheadattentionforward scaleddotproductattention"
_RECURRENT = "rnn lstm gru rnncell lstmcell grucell"

# Keyed by a word in the node's name: the functions that produce such a node under another name.
_PRODUCERS = {
    "mm|addmm|bmm|baddbmm|mv|addmv|dot|trilinear": f"{_PRODUCTS} {_ATTENTION} {_RECURRENT} cdist",
    r"conv\w*": "conv1d conv2d conv3d convtranspose1d convtranspose2d convtranspose3d convolution",
    r"rnn\w*|\w*lstm\w*|\w*gru\w*": _RECURRENT,
    r"batchnorm\w*": "batchnorm instancenorm syncbatchnorm",
    r"nllloss\w*|logsoftmax": "crossentropy nllloss logsoftmax",
    r"scaleddotproduct\w*|softmax": f"softmax softmin gumbelsoftmax {_ATTENTION}",
    "threshold|relu": "relu threshold",
    "hardtanh": "hardtanh relu6",
    "elu": "elu selu celu",
    "rreluwithnoise": "rrelu",
    "mul": "mul multiply dropout dropout1d dropout2d dropout3d alphadropout featurealphadropout",
    "div": "div divide truediv truedivide normalize",
    "sub": "sub subtract rsub",
    "pow": "pow square",
    "norm|vectornorm|frobeniusnorm": "norm vectornorm normalize cosinesimilarity pairwisedistance",
    "clamp|clampmin|clampmax": "clamp clip clampmin clampmax",
    "max|maximum": "max maximum",
    "min|minimum": "min minimum",
    "index": "getitem index",
    "indexput": "setitem indexput",
    "maskedfill": "maskedfill setitem",
    "fill|zero": "fill zero setitem",
    "copybackwards": "copy setitem",
    "s?where": "where",
    r"maxpool\w*": "maxpool1d maxpool2d maxpool3d",
    r"embedding\w*": "embedding embeddingbag",
    "invex|inverse": "inv inverse",
}


def normalise(name: str) -> str:
    """The name without what varies between releases: `torch::autograd::`, `Backward` and overload digits."""
    name = name.rpartition(":")[2]
    if close := difflib.get_close_matches(name, [COPY, COPY_SLICES], cutoff=0.9):
        return close[0]
    name = re.sub(r"(?<=\w)(?:[Bb]ac?k[a-z]{2,5})?\d*$", "", name, count=1)
    return next(iter(difflib.get_close_matches(name, ["AsStrided"], cutoff=0.85)), name)


def comes_from(node: str, op: str) -> bool:
    """Whether the operation `op`, in place or not, leaves a node of this name."""
    node, op = _plain(node), _plain(op)
    return node == op or any(re.fullmatch(names, node) and op in ops.split() for names, ops in _PRODUCERS.items())


def as_operation(node: str) -> str:
    """The name in the style of torch's functions: `CudnnBatchNorm` is `batch_norm`."""
    return _BACKEND.sub("", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node).lower()).lstrip("_")


def _plain(name: str) -> str:
    return _BACKEND.sub("", name.rpartition(".")[2].replace("_", "").lower())
