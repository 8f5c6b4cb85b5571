const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, test } = require("node:test");
const { locate } = require("../src/locate");

const top = fs.mkdtempSync(path.join(os.tmpdir(), "inplacefix-locate-"));
after(() => fs.rmSync(top, { recursive: true }));
const at = (name) => path.join(top, name);
for (const name of [
  ...["conda", "work/.venv"].flatMap((environment) => [`${environment}/bin/python`, `${environment}/bin/inplacefix`]),
  "old/bin/python3.7",
  "tools/inplacefix",
]) {
  fs.mkdirSync(path.dirname(at(name)), { recursive: true });
  fs.writeFileSync(at(name), "", { mode: 0o755 });
}
const usual = { setting: "", roots: [at("work")], trusted: true, PATH: at("tools") };

test("the selected environment comes first, given as an interpreter or as a folder", () => {
  for (const selected of [at("conda/bin/python"), at("conda")]) {
    const expected = { server: at("conda/bin/inplacefix"), python: at("conda/bin/python") };
    assert.deepEqual(locate({ ...usual, selected }), expected);
  }
});

test("without a selection, the workspace's own environment is used", () => {
  assert.equal(locate({ ...usual, selected: "python" }).server, at("work/.venv/bin/inplacefix"));
});

test("an old environment runs the smoke test for a server on PATH", () => {
  const found = locate({ ...usual, roots: [], selected: at("old/bin/python3.7") });
  assert.deepEqual(found, { server: at("tools/inplacefix"), python: at("old/bin/python3.7") });
});

test("the setting wins, and a wrong one is not passed over", () => {
  assert.equal(locate({ ...usual, setting: "inplacefix" }).server, at("tools/inplacefix"));
  assert.equal(locate({ ...usual, setting: "${workspaceFolder}/../tools/inplacefix" }).server, at("tools/inplacefix"));
  assert.equal(locate({ ...usual, setting: at("missing") }).server, undefined);
});

test("an untrusted workspace supplies no program", () => {
  const PATH = [at("work/.venv/bin"), ".", at("tools")].join(path.delimiter);
  const untrusted = { ...usual, trusted: false, selected: at("work/.venv/bin/python"), PATH };
  assert.deepEqual(locate(untrusted), { server: at("tools/inplacefix"), python: undefined });
  assert.equal(locate({ ...untrusted, setting: ".venv/bin/inplacefix" }).server, undefined);
});
