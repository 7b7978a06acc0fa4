// Loading n8n's packages. They are mounted at /engine, beside this folder.
const Module = require("node:module");

const load = Module._load;
Module._load = function (request, ...rest) {
  // Files named .ee are under n8n's Enterprise licence. sqlite3 is imported by the Agent, and never built.
  return /\.ee(\.js)?($|\/)/.test(request) || request === "sqlite3" ? {} : load.call(this, request, ...rest);
};

require("reflect-metadata");

/** Load a file of a package, whatever the package exports. */
const inside = (path) => require(`/engine/node_modules/${path}`);

module.exports = { inside };
