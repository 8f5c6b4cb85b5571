"""What LSP 3.17 asks of a server, whatever the editor can do."""

import pytest

from tests.lsp.client import Editor, Refused
from tests.lsp.programs import NET, REPAIRED

HOVER = {"textDocument": {"uri": "file:///a.py"}, "position": {"line": 0, "character": 0}}


def test_requests_before_the_start_and_after_the_end_get_their_errors(project):
    def too_early(editor):
        editor.notify("textDocument/didClose", textDocument=HOVER["textDocument"])
        with pytest.raises(Refused, match="-32002"):
            editor.request("textDocument/hover", **HOVER)

    with Editor(project({}), first=too_early) as editor:
        editor.request("shutdown")
        late = editor.ask("textDocument/hover", **HOVER)
        editor.notify("exit")
        with pytest.raises(Refused, match="-32600"):
            editor.answer(late)
    assert (editor.process.returncode, editor.received("window/showMessage")) == (0, [])


def test_an_editor_without_code_actions_gets_commands_that_hold_until_the_text_changes(project):
    root = project({"net.py": NET})
    with Editor(root, {"workspace": {"applyEdit": True}}) as editor:
        uri = editor.open(root / "net.py")
        commands = editor.actions(uri, "out += x")
        assert all(sorted(each) == ["arguments", "command", "title"] for each in commands)
        first, second = ({key: each[key] for key in ("command", "arguments")} for each in commands[:2])
        editor.replies["workspace/applyEdit"] = {"applied": True}
        editor.request("workspace/executeCommand", **first)
        assert editor.edited(editor.wait_for("workspace/applyEdit")["edit"]) == {uri: REPAIRED}
        editor.type(uri, "import", "\nimport")
        with pytest.raises(Refused, match="has changed"):
            editor.request("workspace/executeCommand", **second)
