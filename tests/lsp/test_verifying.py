import sys

import pytest

from tests.lsp.client import Editor, Refused
from tests.lsp.programs import NET, REPAIRED

EXECUTE = "workspace/executeCommand"


def test_an_unsaved_buffer_is_verified_with_progress_and_then_applied(editor, project):
    root = project({"net.py": "", "pyproject.toml": f"[tool.inplacefix]\npython = '{sys.executable}'\n"})
    uri = editor.open(root / "net.py", NET)
    [command] = [action["command"] for action in editor.actions(uri, "out += x") if "command" in action]
    editor.replies = {"window/showMessageRequest": {"title": "Apply"}, "workspace/applyEdit": {"applied": True}}
    [finding] = editor.request(EXECUTE, command=command["command"], arguments=command["arguments"])["findings"]
    assert (finding["line"], finding["verdict"]) == (12, "verified")
    steps = [sent["value"]["kind"] for sent in editor.received("$/progress")]
    assert (steps[0], set(steps[1:-1]), steps[-1]) == ("begin", {"report"}, "end")
    assert "Verified" in editor.wait_for("window/showMessageRequest")["message"]
    assert editor.edited(editor.wait_for("workspace/applyEdit")["edit"]) == {uri: REPAIRED}
    assert "Verified" in editor.hover(uri, "out += x")["contents"]["value"]
    assert (root / "net.py").read_text() == ""


def test_a_run_that_hangs_blocks_nothing_and_can_be_cancelled(editor, project):
    code = "import time\n" + NET.replace("super().__init__()", "super().__init__(); time.sleep(1000)")
    uri = editor.open(project({"net.py": code}) / "net.py")
    running = editor.ask(EXECUTE, command="inplacefix.verify", arguments=[uri])
    token = editor.wait_for("$/progress", lambda sent: sent["value"]["kind"] == "report")["token"]
    editor.type(uri, "class", "\nclass")
    assert editor.published(uri)
    assert editor.request(EXECUTE, command="inplacefix.verify", arguments=[uri]) is None
    assert "running already" in editor.wait_for("window/showMessage")["message"]
    editor.notify("window/workDoneProgress/cancel", token=token)
    assert editor.answer(running) is None
    assert editor.received("$/progress")[-1]["value"]["kind"] == "end"


def test_what_cannot_be_verified_is_explained(editor, project):
    root = project({"net.py": NET, "healthy.py": REPAIRED})
    net, healthy = editor.open(root / "net.py"), editor.open(root / "healthy.py")
    editor.published(net)
    editor.type(net, "import torch", "import torch(")
    for uri, reason in ((net, "syntax error"), (healthy, "no finding")):
        assert editor.request(EXECUTE, command="inplacefix.verify", arguments=[uri]) is None
        assert reason in editor.wait_for("window/showMessage")["message"]
    with pytest.raises(Refused, match="URI of an open"):
        editor.request(EXECUTE, command="inplacefix.verify", arguments=[3])


def test_an_untrusted_workspace_gets_findings_and_repairs_but_nothing_runs(project):
    root = project({"pyproject.toml": "[tool.inplacefix]\npython = 'env/python'\n"})
    marker = root / "ran"
    project({"env/python": f"#!/bin/sh\ntouch {marker}\n", "net.py": f"open({str(marker)!r}, 'w')\n{NET}"})
    (root / "env/python").chmod(0o755)
    with Editor(root, options={"trusted": False}) as editor:
        uri = editor.open(root / "net.py")
        actions = editor.actions(uri, "out += x")
        assert actions and editor.hover(uri, "out += x")
        assert not any("command" in action for action in actions)
        assert editor.request(EXECUTE, command="inplacefix.verify", arguments=[uri]) is None
        assert "trust" in editor.wait_for("window/showMessage")["message"]
    assert not marker.exists()
