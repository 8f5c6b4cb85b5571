"""The names that the release's manual gives to editors."""

import sys

from tests.lsp.client import Editor
from tests.released.release import BROKEN, RELEASE, REPAIRED


def test_a_write_is_marked_explained_repaired_and_suppressed(project):
    root = project({"net.py": BROKEN})
    with Editor(root, options={"trusted": False}) as editor:
        uri = editor.open(root / "net.py")
        assert [each["code"] for each in editor.published(uri)] == ["IPF001"]
        assert "y = y + 1" in editor.hover(uri, "y += 1")["contents"]["value"]
        actions = editor.actions(uri, "y += 1")
        assert not any("command" in action for action in actions)
        texts = [editor.edited(action["edit"])[uri] for action in actions]
        assert texts[0] == REPAIRED and (RELEASE / "suppressed/by_editor.py").read_text() in texts
        [on_save] = editor.actions(uri, "import", only=["source.fixAll.inplacefix"])
        assert editor.edited(on_save["edit"]) == {uri: REPAIRED}


def test_the_verify_command_returns_the_json_report(stored):
    root = stored("configured/models")
    with Editor(root, options={"python": sys.executable}) as editor:
        uri = editor.open(root / "unet.py")
        report = editor.request("workspace/executeCommand", command="inplacefix.verify", arguments=[uri])
    [finding] = report["findings"]
    assert (report["version"], finding["line"], finding["verdict"]) == (1, 13, "verified")
