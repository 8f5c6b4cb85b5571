// The packaged extension in real VS Code: node quick-fix.js VSIX ENVIRONMENT CASE SCREENSHOT
const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { withEditor } = require("./editor");

const [vsix, environment, corpusCase, screenshot] = process.argv.slice(2).map((given) => path.resolve(given));
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "inplacefix-vscode-"));
const folder = path.join(scratch, "segmentation");
const train = () => spawnSync(path.join(environment, "bin/python"), ["main.py"], { cwd: folder, encoding: "utf8" });
const numbers = (text) => text.match(/\d[\d.e-]*/g).map(Number);

async function command(page, text, shown = text.replace(/^>/, "")) {
  await page.keyboard.press("F1");
  await page.locator(".quick-input-box input").fill(text);
  await page.locator(".quick-input-list .monaco-list-row", { hasText: shown }).first().waitFor();
  await page.keyboard.press("Enter");
  await page.locator(".quick-input-widget").waitFor({ state: "hidden" });
}

async function repair(page) {
  const squiggle = page.locator(".squiggly-error");
  await page.getByRole("treeitem", { name: "main.py" }).dblclick();
  await page.getByText("Trust this workspace to use its environment").first().waitFor();
  assert.equal(await squiggle.count(), 0);
  console.log("In Restricted Mode, the workspace's server was not started.");

  await command(page, ">Notifications: Clear All Notifications");
  await command(page, ">Workspaces: Manage Workspace Trust");
  await page.getByRole("button", { name: /^Trust(,|$)/ }).click();
  await page.getByText("You trust this folder").waitFor();
  await page.keyboard.press("Escape");
  await command(page, "main.py");
  await command(page, ":29:9", "29");
  await squiggle.waitFor();
  console.log("Once trusted, the server was found in the environment and marked the write.");

  await command(page, ">inplacefix: Verify with a Smoke Test");
  await page.locator(".notification-toast", { hasText: "Verified" }).waitFor();
  await command(page, ">Notifications: Clear All Notifications");
  console.log("The smoke test verified the repair.");

  await command(page, ">View: Focus Problems");
  await page.getByText("ReLU saves its result for backward").waitFor();
  await command(page, ">View: Focus Active Editor Group");
  await command(page, ":29:9", "29");
  await page.keyboard.press("Control+.");
  await page.locator(".action-widget .monaco-list-row", { hasText: "out = out + shortcut" }).waitFor();
  await page.screenshot({ path: screenshot });
  await page.keyboard.press("Enter");
  await squiggle.waitFor({ state: "detached" });
  await page.keyboard.press("Control+S");
  await page.locator(".tab.dirty").waitFor({ state: "detached" });
}

async function repairNotebook(page) {
  const squiggle = page.locator(".notebook-editor .squiggly-error");
  await command(page, ">View: Close All Editors");
  await page.getByRole("treeitem", { name: "cells.ipynb" }).dblclick();
  await squiggle.waitFor();
  await page.locator(".notebook-editor .view-line", { hasText: "+=" }).click();
  await page.keyboard.press("Control+.");
  await page.locator(".action-widget .monaco-list-row", { hasText: "out = out + 1" }).waitFor();
  await page.keyboard.press("Enter");
  await squiggle.waitFor({ state: "detached" });
  await page.keyboard.press("Control+S");
  await page.locator(".tab.dirty").waitFor({ state: "detached" });
  const { cells } = JSON.parse(fs.readFileSync(path.join(folder, "cells.ipynb"), "utf8"));
  assert.equal(cells[2].source.join(""), "out = out + 1\nout.sum().backward()");
  console.log("The quick-fix repaired a notebook's cell.");
}

function writeNotebook() {
  const code = (source) => ({ cell_type: "code", source, metadata: {}, outputs: [], execution_count: null });
  const cells = [
    { cell_type: "markdown", source: "A residual", metadata: {} },
    code("%matplotlib inline\nimport torch\nout = torch.nn.Linear(4, 4)(torch.ones(4)).relu()"),
    code("out += 1\nout.sum().backward()"),
  ];
  const notebook = { cells, metadata: { language_info: { name: "python" } }, nbformat: 4, nbformat_minor: 4 };
  fs.writeFileSync(path.join(folder, "cells.ipynb"), JSON.stringify(notebook));
}

async function main() {
  fs.cpSync(path.join(corpusCase, "project"), folder, { recursive: true });
  fs.symlinkSync(environment, path.join(folder, ".venv"));
  assert.match(train().stderr, /modified by an inplace operation/);
  // The server must come from the workspace's environment, not from the shell that runs this test.
  const hasServer = (place) => fs.existsSync(path.join(place, "inplacefix"));
  process.env.PATH = process.env.PATH.split(path.delimiter)
    .filter((place) => !hasServer(place))
    .join(path.delimiter);
  writeNotebook();
  await withEditor({ scratch, folder, vsix }, (page) => repair(page).then(() => repairNotebook(page)));

  const trained = train();
  assert.equal(trained.status, 0, trained.stderr);
  const printed = numbers(trained.stdout);
  numbers(fs.readFileSync(path.join(corpusCase, "expected.txt"), "utf8")).forEach((expected, index) =>
    assert.ok(Math.abs(printed[index] / expected - 1) < 1e-4, trained.stdout),
  );
  console.log(`The quick-fix was applied, and the saved file trains: ${trained.stdout.trim()}`);
  fs.rmSync(scratch, { recursive: true });
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
