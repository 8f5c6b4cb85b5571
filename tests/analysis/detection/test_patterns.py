import contextlib

import pytest
import torch

from inplacefix.findings import Form, Harm
from inplacefix.pipeline import apply as pipeline
from inplacefix.pipeline.options import Options
from inplacefix.sources.workspace import Workspace
from tests.analysis.detection.patterns import BROKEN, HEAD, HEALTHY


def numbers(definitions, driver, copy_on_save=False):
    variables = {"__name__": "model"}
    hooks = torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved)
    torch.manual_seed(0)
    with hooks if copy_on_save else contextlib.nullcontext():
        exec(definitions + driver, variables)
    net = variables["net"]
    return [variables["loss"], *net.buffers(), *(parameter.grad for parameter in net.parameters())]


def repaired(project, definitions, **options):
    folder = project({"model.py": definitions})
    workspace = Workspace.discover([folder])
    report = pipeline.repair(workspace, Options(verify=False, cache=False, **options))
    assert report.coverage.internal_errors == ()
    accepted = [finding for finding in report.findings if finding.accepted]
    return report, pipeline.patched(workspace, accepted).source(folder / "model.py").text


@pytest.mark.parametrize("name", BROKEN)
def test_names_the_write_and_repairs_it(project, name):
    definitions, driver = (HEAD + BROKEN[name]).split("# driver\n")
    with pytest.raises(RuntimeError, match=r"in-?place"):
        numbers(definitions, driver)

    report, text = repaired(project, definitions)

    marked = {number for number, line in enumerate(definitions.splitlines(), 1) if line.endswith("# write")}
    assert {finding.write.at.line for finding in report.findings} == marked
    conflict = report.findings[0].conflict
    if conflict.write.form is Form.STEP or name == "parameter masked":
        assert text == definitions
    elif conflict.harm is Harm.SAVED:
        torch.testing.assert_close(numbers(text, driver), numbers(definitions, driver, copy_on_save=True))
    else:
        assert torch.isfinite(numbers(text, driver)[0])


@pytest.mark.parametrize("name", HEALTHY)
def test_leaves_healthy_code_alone(project, name):
    definitions, driver = (HEAD + HEALTHY[name]).split("# driver\n")
    before = numbers(definitions, driver)

    report, text = repaired(project, definitions)
    assert (report.findings, text) == ((), definitions)

    _, rewritten = repaired(project, definitions, all=True)
    torch.testing.assert_close(numbers(rewritten, driver), before)
