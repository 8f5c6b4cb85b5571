"""IPF008: DistributedDataParallel refreshing its buffers"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from inplacefix_rules.repairs.copy_at_save import copy_at_saves
from inplacefix_rules.rule import Rule
from inplacefix_rules.site import Candidate, Holder, Proposal, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import Place

_WRAPPER = "DistributedDataParallel"


def candidates(site: WriteSite) -> Iterator[Candidate]:
    # Whether there is anything to repair depends on the release of torch.
    return (replace(copy, needs_run=True) for copy in copy_at_saves(replace(site, holder=Holder.BUFFER)))


def choices(site: WriteSite) -> Iterator[Proposal]:
    stacks = (site.frames, *(save.frames for save in site.saves))
    places = [
        each
        for source in dict.fromkeys(f.source for fs in stacks for f in fs)
        for each in Place(source, source.tree).walk()
    ]
    aliases = (each.node for each in places if isinstance(each.node, ast.alias))
    spellings = {_WRAPPER, *(alias.asname for alias in aliases if alias.name == _WRAPPER)}
    calls = [each for each in places if names.callee(each.node) in spellings]
    if len(calls) == 1 and not names.keyword(calls[0], "broadcast_buffers") and not names.keyword(calls[0], None):
        effect = "Each rank keeps its own running statistics; gradients stay as they are unless a forward reads those."
        change = edits.add_argument(calls[0], "broadcast_buffers=False")
        yield Proposal("local-buffers", f"Pass `broadcast_buffers=False` to {_WRAPPER}", effect, (change,))


def advice(site: WriteSite) -> Iterator[str]:
    yield "Pass `broadcast_buffers=False` to DistributedDataParallel. Each rank then keeps its own running statistics."
    yield "Use `nn.SyncBatchNorm.convert_sync_batchnorm` (GPUs only). Batch statistics then span all ranks."
    yield "Join the inputs into one batch and call the model once. Batch statistics then mix the inputs."
    yield "Upgrade torch, which changes nothing in the training: 1.13 and 2.5 raise this error, and 2.13 does not."


RULE = Rule(
    code="IPF008",
    name="buffer-broadcast",
    summary="A second forward under DistributedDataParallel overwrites buffers that the first one saved.",
    explanation="""
        DistributedDataParallel copies rank 0's buffers to every rank at each forward, even with a single process.
        BatchNorm saves its running statistics, and an embedding saves a buffer of position ids, so two forwards
        before one backward fail. Torch 1.13 and 2.5 raise the error; 2.13 does not.
    """,
    example="""
         import torch
         import torch.distributed as dist
         from torch import nn
         from torch.nn.parallel import DistributedDataParallel

         dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
         net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        -model = DistributedDataParallel(net)
        +model = DistributedDataParallel(net, broadcast_buffers=False)
         left, right = model(torch.randn(8, 4)), model(torch.randn(8, 4))
         (left * right).sum().backward()
    """,
    repairs="""
        A buffer that your own code hands to an operation is copied there, if a run confirms it. For BatchNorm every
        way out changes the statistics, including the one above, so the finding offers it as a choice. Where the
        installed torch does not fail, there is only a note.
    """,
    candidates=candidates,
    advice=advice,
    choices=choices,
)
