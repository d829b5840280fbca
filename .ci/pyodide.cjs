// Run pytest under Pyodide:  node .ci/pyodide.cjs FOLDER PYTEST_ARGUMENT...
// FOLDER has npm's pyodide in node_modules/, and Python packages for it in lib/.
const path = require("node:path");

const [folder, ...args] = process.argv.slice(2);
const { loadPyodide } = require(path.resolve(folder, "node_modules/pyodide"));

loadPyodide().then((pyodide) => {
  pyodide.mountNodeFS("/packages", path.resolve(folder, "lib"));
  pyodide.mountNodeFS("/course", path.resolve(__dirname, ".."));
  pyodide.globals.set("args", pyodide.toPy(args));
  process.exitCode = pyodide.runPython(`
import os, sys
os.chdir("/course")
sys.path += ["/course/support", "/packages"]
sys.dont_write_bytecode = True
import numpy, pytest
assert numpy.dtype(int).itemsize == 4

# No registry has matplotlib for Pyodide, so the tests that draw skip.
int(pytest.main(["--capture=sys", "-p", "no:faulthandler", "-p", "no:cacheprovider", *args]))
`);
});
