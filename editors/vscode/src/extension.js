// Starts `inplacefix lsp`, and starts it again when the environment, the setting or the workspace's trust changes.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { locate } = require("./locate");

const DOCUMENTS = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" }));

let client;
let log;
let environments;
let restarts = Promise.resolve();

function currentContext() {
  const folders = vscode.workspace.workspaceFolders ?? [];
  return {
    setting: vscode.workspace.getConfiguration("inplacefix").get("path"),
    selected: environments?.getActiveEnvironmentPath(folders[0]?.uri)?.path,
    roots: folders.map((folder) => folder.uri.fsPath),
    trusted: vscode.workspace.isTrusted,
    PATH: process.env.PATH,
  };
}

async function reportMissingServer({ setting, trusted }) {
  const where = setting ? `at ${setting}` : trusted ? "in the selected Python environment or on PATH" : "on PATH";
  const remedy = trusted ? "Install it there, or set its path." : "Trust this workspace to use its environment.";
  if (await vscode.window.showWarningMessage(`inplacefix was not found ${where}. ${remedy}`, "Open Setting")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", "inplacefix.path");
  }
}

async function stop() {
  const stopping = client;
  client = undefined;
  await stopping?.dispose().catch((error) => log.warn(`The server did not stop cleanly: ${error}`));
}

async function start() {
  if (vscode.workspace.isTrusted && !environments) {
    await followPythonExtension();
  }
  const context = currentContext();
  const { server, python } = locate(context);
  if (!server) {
    void reportMissingServer(context);
    return;
  }
  log.info(`Starting ${server}`);
  client = new LanguageClient(
    "inplacefix",
    { command: server, args: ["lsp"] },
    { documentSelector: DOCUMENTS, outputChannel: log, initializationOptions: { python, trusted: context.trusted } },
  );
  await client.start();
}

function restart() {
  restarts = restarts
    .then(stop)
    .then(start)
    .catch((error) => log.error(`The server did not start: ${error}`));
  return restarts;
}

async function followPythonExtension() {
  try {
    environments = (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
    environments?.onDidChangeActiveEnvironmentPath(restart);
  } catch (error) {
    log.warn(`The Python extension could not be asked for its environment: ${error}`);
  }
}

async function verifyFile() {
  await restarts;
  const document = vscode.window.activeTextEditor?.document;
  if (!client) {
    await reportMissingServer(currentContext());
  } else if (document) {
    await vscode.commands.executeCommand("inplacefix.verify", client.code2ProtocolConverter.asUri(document.uri));
  }
}

async function activate(context) {
  log = vscode.window.createOutputChannel("inplacefix", { log: true });
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("inplacefix.restart", restart),
    vscode.commands.registerCommand("inplacefix.verifyFile", verifyFile),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("inplacefix.path") && restart()),
  );
  await restart();
}

module.exports = { activate, deactivate: () => restarts.then(stop) };
