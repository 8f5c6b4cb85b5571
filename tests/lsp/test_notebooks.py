import pytest

CELLS = [
    "%matplotlib inline\nimport torch\nfc = torch.nn.Linear(4, 4)",
    "Some *prose*, which is not Python!",
    "out = torch.relu(fc(torch.ones(2, 4)))",
    "!ls\r\nname = '😀'; out += 1",
    "out.sum().backward()",
]


class Notebook:
    def __init__(self, editor, path):
        self.editor, self.uri = editor, path.as_uri()
        self.cells = [f"vscode-notebook-cell:{path}#{index}" for index in range(len(CELLS))]
        languages = ["markdown" if "prose" in text else "python" for text in CELLS]
        cells = [
            {"kind": 2 if language == "python" else 1, "document": uri}
            for uri, language in zip(self.cells, languages, strict=True)
        ]
        editor.notify(
            "notebookDocument/didOpen",
            notebookDocument={"uri": self.uri, "notebookType": "jupyter-notebook", "version": 1, "cells": cells},
            cellTextDocuments=list(map(editor.item, self.cells, CELLS, languages)),
        )

    def change(self, **cells):
        document = {"uri": self.uri, "version": 2}
        self.editor.notify("notebookDocument/didChange", notebookDocument=document, change={"cells": cells})

    def type(self, index, old, new):
        document, change = self.editor.change(self.cells[index], old, new)
        self.change(textContent=[{"document": document, "changes": [change]}])


@pytest.fixture
def notebook(editor, project):
    opened = Notebook(editor, project({"run.ipynb": '{"cells": []}'}) / "run.ipynb")
    yield opened
    editor.notify("notebookDocument/didClose", notebookDocument={"uri": opened.uri}, cellTextDocuments=[])


def test_the_finding_its_save_and_its_repair_are_in_their_cells(editor, notebook):
    cell = notebook.cells[3]
    [found] = editor.published(cell)
    assert found["range"] == editor.range_of(cell, "out += 1")
    assert "cell 3" in found["message"]
    save = {"uri": notebook.cells[2], "range": editor.range_of(notebook.cells[2], "torch.relu(fc(torch.ones(2, 4)))")}
    assert found["relatedInformation"][0]["location"] == save
    edit = editor.actions(cell, "out += 1")[0]["edit"]
    assert editor.edited(edit) == {cell: "!ls\r\nname = '😀'; out = out + 1"}


def test_typing_in_one_cell_refreshes_another(editor, notebook):
    assert editor.published(notebook.cells[3])
    notebook.type(2, "relu", "neg")
    assert editor.published(notebook.cells[3]) == []


def test_a_half_typed_cell_counts_as_it_last_was(editor, notebook):
    assert editor.published(notebook.cells[3])
    notebook.type(2, "4)))", "4)))\nprint(")
    assert editor.published(notebook.cells[3])


def test_cells_are_inserted_and_deleted(editor, notebook):
    cell, new = notebook.cells[3], notebook.cells[0] + "new"
    assert editor.published(cell)
    inserted = {"start": 3, "deleteCount": 0, "cells": [{"kind": 2, "document": new}]}
    notebook.change(structure={"array": inserted, "didOpen": [editor.item(new, "out = out.clone()")]})
    assert editor.published(cell) == []
    notebook.change(structure={"array": {"start": 3, "deleteCount": 1}, "didClose": [{"uri": new}]})
    assert editor.published(cell)
    notebook.change(structure={"array": {"start": 3, "deleteCount": 1}, "didClose": [{"uri": cell}]})
    del editor.versions[cell], editor.texts[cell]
    assert editor.published(cell) == []
