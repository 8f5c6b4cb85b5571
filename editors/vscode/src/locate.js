// Finds the server and the interpreter by looking at files. Nothing is run to find them.
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const EXTENSION = process.platform === "win32" ? ".exe" : "";
const LOCAL_ENVIRONMENTS = [".venv", "venv", ".conda"];

function isProgram(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

function programIn(folders, name) {
  return folders.map((folder) => path.join(folder, name + EXTENSION)).find(isProgram);
}

/** The folders with an environment's programs, given its interpreter or its top folder. */
function programFolders(environment) {
  const top = isProgram(environment) ? path.dirname(environment) : environment;
  return [top, path.join(top, "bin"), path.join(top, "Scripts")];
}

function isInside(file, folder) {
  const relative = path.relative(folder, file);
  return relative.split(path.sep)[0] !== ".." && !path.isAbsolute(relative);
}

function configuredProgram(setting, root, searchPath) {
  const expanded = setting.replace(/^~(?=[\\/])/, () => os.homedir()).replace("${workspaceFolder}", () => root ?? "");
  if (path.basename(expanded) === expanded) {
    return programIn(searchPath, expanded.replace(/\.exe$/i, ""));
  }
  return [path.resolve(root ?? os.homedir(), expanded)].find(isProgram);
}

/**
 * @param {{setting: string, selected?: string, roots: string[], trusted: boolean, PATH?: string}} context
 *   `selected` is the interpreter chosen in the Python extension, and `roots` are the workspace's folders.
 * @returns {{server?: string, python?: string}}
 */
function locate({ setting, selected, roots, trusted, PATH = "" }) {
  const allowed = (file) => trusted || !roots.some((root) => isInside(file, root));
  const searchPath = PATH.split(path.delimiter).filter((folder) => path.isAbsolute(folder) && allowed(folder));
  const local = roots.flatMap((root) => LOCAL_ENVIRONMENTS.map((name) => path.join(root, name)));
  const environments = trusted ? [selected ?? "", ...local].filter((place) => path.isAbsolute(place)) : [];
  const folders = environments.flatMap(programFolders);
  const server = setting
    ? configuredProgram(setting, roots[0], searchPath)
    : programIn([...folders, ...searchPath], "inplacefix");
  return {
    server: server && allowed(server) ? server : undefined,
    python: environments.find(isProgram) ?? programIn(folders, "python"),
  };
}

module.exports = { locate };
