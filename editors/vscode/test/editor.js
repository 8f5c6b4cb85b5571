// Starts code-server on loopback with the packaged extension, and opens a folder of it in Chromium.
const { execFileSync, spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { on, once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const { chromium } = require("playwright-core");

const SETTINGS = {
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "security.workspace.trust.startupPrompt": "never",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
};

function program(variable, name) {
  const onPath = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, name));
  const found = process.env[variable] || onPath.find(fs.existsSync);
  if (!found) throw new Error(`${name} is not on PATH; install it, or set ${variable}`);
  return found;
}

async function addressOf(server) {
  const lines = on(readline.createInterface(server.stdout), "line", { signal: AbortSignal.timeout(120_000) });
  for await (const [line] of lines) {
    const address = line.match(/listening on (http:\/\/127\.0\.0\.1:\d+)/);
    if (address) return address[1];
  }
}

async function withEditor({ scratch, folder, vsix }, act) {
  const codeServer = program("CODE_SERVER", "code-server");
  const data = path.join(scratch, "data");
  fs.mkdirSync(path.join(data, "User"), { recursive: true });
  fs.writeFileSync(path.join(data, "User/settings.json"), JSON.stringify(SETTINGS));
  const own = ["--user-data-dir", data, "--extensions-dir", `${data}/extensions`, "--config", `${data}/config.yaml`];
  // conda-forge's code-server needs the Node.js that is installed beside it.
  const PATH = path.dirname(codeServer) + path.delimiter + process.env.PATH;
  const env = { ...process.env, PATH, PASSWORD: randomUUID(), EXTENSIONS_GALLERY: "{}" };
  execFileSync(codeServer, [...own, "--install-extension", vsix], { env });
  const offline = ["--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"];
  const server = spawn(codeServer, [...own, ...offline], { env, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  let browser;
  try {
    const address = await addressOf(server);
    browser = await chromium.launch({
      executablePath: program("CHROMIUM", "chromium"),
      args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    const page = await browser.newPage({ viewport: { width: 1100, height: 680 } });
    page.setDefaultTimeout(120_000);
    await page.request.post(`${address}/login`, { form: { password: env.PASSWORD } });
    await page.goto(`${address}/?folder=${encodeURIComponent(folder)}`);
    try {
      await act(page);
    } catch (error) {
      await page.screenshot({ path: path.join(scratch, "failure.png") });
      throw new Error(`see failure.png in ${scratch}`, { cause: error });
    }
  } finally {
    await browser?.close();
    process.kill(-server.pid);
    await once(server, "exit");
  }
}

module.exports = { withEditor };
