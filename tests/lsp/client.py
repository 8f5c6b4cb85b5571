"""An editor in miniature. It speaks JSON-RPC to the real server process, and shares no code with it."""

import itertools
import json
import queue
import re
import subprocess
import sys
import threading

PATIENCE_S = 120
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
PUBLISH = "textDocument/publishDiagnostics"

LITERALS = {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix", "source"]}}}
PUSHED = {
    "workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}},
    "textDocument": {"hover": {"contentFormat": ["markdown"]}, "codeAction": LITERALS},
    "notebookDocument": {"synchronization": {}},
    "window": {"workDoneProgress": True},
}
PULLING = {
    "workspace": PUSHED["workspace"]
    | {"diagnostics": {"refreshSupport": True}, "didChangeWatchedFiles": {"dynamicRegistration": True}},
    "textDocument": {
        "diagnostic": {},
        "codeAction": LITERALS | {"dataSupport": True, "resolveSupport": {"properties": ["edit"]}},
    },
}


class Refused(Exception):
    pass


class Editor:
    def __init__(self, root, capabilities=PUSHED, encoding="utf-16", options=None, first=lambda editor: None):
        command = [sys.executable, "-P", "-m", "inplacefix", "lsp"]
        self.process = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.encoding = encoding
        self.texts, self.versions, self.replies = {}, {}, {}
        self.inbox = []  # what the server has sent, and no one has taken yet
        self._arrivals = queue.Queue()
        self._ids = itertools.count(1)
        threading.Thread(target=self._read, daemon=True).start()
        capabilities = capabilities | {"general": {"positionEncodings": [encoding]}}
        parameters = {"rootUri": root.as_uri(), "capabilities": capabilities, "initializationOptions": options}
        first(self)
        self.capabilities = self.request("initialize", processId=None, **parameters)["capabilities"]
        self.notify("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()

    def notify(self, method, **params):
        self._send({"method": method, "params": params})

    def ask(self, method, **params):
        number = next(self._ids)
        self._send({"id": number, "method": method} | ({"params": params} if params else {}))
        return number

    def answer(self, number):
        response = self._take(lambda message: message.get("id") == number and "method" not in message)
        if "error" in response:
            raise Refused(response["error"])
        return response["result"]

    def request(self, method, **params):
        return self.answer(self.ask(method, **params))

    def wait_for(self, method, condition=lambda params: True):
        return self._take(lambda sent: sent.get("method") == method and condition(sent.get("params"))).get("params")

    def received(self, method):
        return [message.get("params") for message in self.inbox if message.get("method") == method]

    def open(self, path, text=None):
        uri = path if isinstance(path, str) else path.as_uri()
        self.notify("textDocument/didOpen", textDocument=self.item(uri, text or path.read_bytes().decode()))
        return uri

    def item(self, uri, text, language="python"):
        self.texts[uri], self.versions[uri] = text, 1
        return {"uri": uri, "languageId": language, "version": 1, "text": text}

    def close(self, uri):
        del self.texts[uri], self.versions[uri]
        self.notify("textDocument/didClose", textDocument={"uri": uri})

    def type(self, uri, old, new):
        """Replace the first `old`, as an incremental change."""
        document, change = self.change(uri, old, new)
        self.notify("textDocument/didChange", textDocument=document, contentChanges=[change])

    def change(self, uri, old, new):
        change = {"range": self.range_of(uri, old), "text": new}
        self.texts[uri] = self.texts[uri].replace(old, new, 1)
        self.versions[uri] += 1
        return {"uri": uri, "version": self.versions[uri]}, change

    def published(self, uri, condition=lambda diagnostics: True):
        """The next diagnostics for the current version."""

        def fits(params):
            is_current = params["uri"] == uri and params.get("version") == self.versions.get(uri)
            return is_current and condition(params["diagnostics"])

        return self.wait_for(PUBLISH, fits)["diagnostics"]

    def pull(self, uri):
        return self.request("textDocument/diagnostic", textDocument={"uri": uri})["items"]

    def actions(self, uri, code, only=None):
        context = {"diagnostics": []} | ({"only": only} if only else {})
        where = {"textDocument": {"uri": uri}, "range": self.range_of(uri, code)}
        return self.request("textDocument/codeAction", **where, context=context)

    def hover(self, uri, code):
        position = self.range_of(uri, code)["start"]
        return self.request("textDocument/hover", textDocument={"uri": uri}, position=position)

    def edited(self, edit, closed=None):
        """The texts that a workspace edit gives, by URI. It must name the versions that are open."""
        changes = dict(edit.get("changes", {}))
        for change in edit.get("documentChanges", ()):
            assert change["textDocument"]["version"] == self.versions.get(change["textDocument"]["uri"])
            changes[change["textDocument"]["uri"]] = change["edits"]
        texts = {uri: (self.texts | (closed or {}))[uri] for uri in changes}
        for uri, edits in changes.items():
            for one in reversed(edits):
                start, end = (self._index(texts[uri], one["range"][side]) for side in ("start", "end"))
                texts[uri] = texts[uri][:start] + one["newText"] + texts[uri][end:]
        return texts

    def range_of(self, uri, code):
        start = self.texts[uri].index(code)
        return {"start": self._position(uri, start), "end": self._position(uri, start + len(code))}

    def _position(self, uri, index):
        lines = re.split(r"\r\n|\r|\n", self.texts[uri][:index])
        codec, size = CODECS[self.encoding]
        return {"line": len(lines) - 1, "character": len(lines[-1].encode(codec)) // size}

    def _index(self, text, position):
        start = [0, *(newline.end() for newline in re.finditer(r"\r\n|\r|\n", text))][position["line"]]
        codec, size = CODECS[self.encoding]
        return start + len(text[start:].encode(codec)[: position["character"] * size].decode(codec))

    def _send(self, message):
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _take(self, wanted):
        while not (found := next(filter(wanted, self.inbox), None)):
            message = self._arrivals.get(timeout=PATIENCE_S)
            assert message, f"the server has ended; it had sent {self.inbox}"
            if "method" in message and "id" in message:
                self._send({"id": message["id"], "result": self.replies.get(message["method"])})
            self.inbox.append(message)
        self.inbox.remove(found)
        return found

    def _read(self):
        with self.process.stdout as stream:
            while headers := b"".join(itertools.takewhile(bytes.strip, stream)):
                self._arrivals.put(json.loads(stream.read(int(re.search(rb"Length: (\d+)", headers)[1]))))
        self._arrivals.put(None)
