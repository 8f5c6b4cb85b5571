import pytest

from tests.lsp.client import PULLING, PUSHED, Editor


def _shared(capabilities):
    """Starting a server takes a second, so tests share one; each has a project of its own."""

    @pytest.fixture(scope="session")
    def server(tmp_path_factory):
        with Editor(tmp_path_factory.getbasetemp().resolve(), capabilities) as editor:
            yield editor

    return server


_pushed, _pulling = _shared(PUSHED), _shared(PULLING)


def _tidied(editor):
    editor.inbox.clear()
    yield editor
    editor.replies.clear()
    for uri in list(editor.texts):
        editor.close(uri)
    editor.pull("file:///nothing.py")
    assert not [shown for shown in editor.received("window/showMessage") if shown["type"] == 1]


@pytest.fixture
def editor(_pushed):
    yield from _tidied(_pushed)


@pytest.fixture
def pulling_editor(_pulling):
    yield from _tidied(_pulling)
