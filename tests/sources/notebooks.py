import json


def notebook(*cells, counts=None, language="python"):
    """The bytes that Jupyter saves. A cell that starts with `# ` is Markdown."""
    content = []
    for number, source in enumerate(cells, 1):
        cell = {"cell_type": "markdown", "metadata": {}, "source": source.splitlines(keepends=True)}
        if not source.startswith("# "):
            cell |= {"cell_type": "code", "execution_count": counts[number - 1] if counts else None, "outputs": []}
        content.append(cell)
    document = {"cells": content, "metadata": {"language_info": {"name": language}}, "nbformat": 4, "nbformat_minor": 4}
    return (json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()
