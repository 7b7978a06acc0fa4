// n8n's node types and credentials, loaded as they are needed.
const { buildEvalMockCredentials } = require("n8n-core");
const { NodeHelpers } = require("n8n-workflow");
const { clock } = require("./clock");
const { inside } = require("./packages");
const { state, unserved } = require("./state");

const PACKAGES = ["n8n-nodes-base", "@n8n/n8n-nodes-langchain"];
const MODEL = /^@n8n\/n8n-nodes-langchain\.lm[A-Z]/;
const NEEDS_THE_MACHINE = /\.(executeCommand|git|(read|write|readWrite)(Binary)?Files?|evaluation|dataTable)(Tool)?$/;
const ADDRESS = /^(host|server|domain|endpoint)$|ur[li]$/i;

const types = new Map();

function source(kind, fullName) {
  const [, owner, name] = /^(.*)\.([^.]*)$/.exec(fullName) ?? [];
  const known = PACKAGES.includes(owner) ? inside(`${owner}/dist/known/${kind}.json`) : {};
  return Object.hasOwn(known, name) ? { owner, ...known[name] } : null;
}

function installed(kind, fullName) {
  const found = source(kind, fullName);
  return found && new (inside(`${found.owner}/${found.sourcePath}`)[found.className])();
}

const described = (name, inputs, outputs) => ({ name, version: 1, group: [], inputs, outputs, properties: [] });

function missing(name, reason) {
  const refuse = () => unserved(reason);
  return { description: described(name, ["main"], ["main"]), execute: refuse, supplyData: refuse };
}

function model(name) {
  const { StandInModel } = require("./model");
  const supplyData = async () => ({ response: new StandInModel({}) });
  return { description: described(name, [], ["ai_languageModel"]), supplyData };
}

/** n8n's server derives a tool for agents from most nodes. */
function asTool(type, name) {
  const added = ["descriptionType", "toolDescription"].map((name) => ({ name, type: "string", default: "" }));
  const properties = [...added, ...type.description.properties];
  const description = { ...type.description, name, inputs: [], outputs: ["ai_tool"], properties };
  return Object.assign(Object.create(type), { description });
}

/** The Wait node sets a real timer for a short wait, before it first yields. */
function withoutWaiting(type) {
  const execute = type.execute.bind(type);
  type.execute = (context) => {
    const real = globalThis.setTimeout;
    globalThis.setTimeout = (wake, delay) => {
      clock.now += delay;
      return real(wake);
    };
    const result = execute(context);
    globalThis.setTimeout = real;
    return result;
  };
}

function load(name, version) {
  if (NEEDS_THE_MACHINE.test(name)) return missing(name, "it needs the n8n server's own files, commands or data");
  if (MODEL.test(name) && source("nodes", name)) return model(name);
  const own = installed("nodes", name);
  const versions = own ?? installed("nodes", name.replace(/Tool$/, ""));
  if (!versions) return missing(name, `the engine has no node type ${name}`);
  const type = NodeHelpers.getVersionedNodeType(versions, version);
  if (name === "n8n-nodes-base.wait") withoutWaiting(type);
  return own ? type : asTool(type, name);
}

const nodeTypes = {
  getByNameAndVersion(name, version) {
    const key = `${name}@${version}`;
    try {
      if (!types.has(key)) types.set(key, load(name, version));
    } catch (error) {
      types.set(key, missing(name, `the engine cannot load ${name}: ${error.message.split("\n")[0]}`));
    }
    return types.get(key);
  },
};

function credentialProperties(name) {
  const type = PACKAGES.map((owner) => installed("credentials", `${owner}.${name}`)).find(Boolean);
  return type ? [...(type.extends ?? []).flatMap(credentialProperties), ...type.properties] : [];
}

const credentials = new Map();

/** Make up a credential of this type. A server that it leaves to the user is https://TYPE.example. */
function credential(name) {
  if (!credentials.has(name)) {
    const properties = credentialProperties(name);
    const values = { ...buildEvalMockCredentials(properties), name: "authorization", subdomain: "test" };
    for (const { name: key, type, default: usual } of properties) {
      if (type !== "string" && type !== "hidden") values[key] = usual;
      else if (ADDRESS.test(key)) values[key] = /^[^=]/.test(usual ?? "") ? usual : `https://${name}.example`;
    }
    credentials.set(name, values);
  }
  return { ...credentials.get(name) };
}

const credentialsHelper = {
  async getDecrypted(_data, _details, type) {
    const values = credential(type);
    state.signedIn = { node: state.node, madeUp: Object.keys(values).filter((key) => /^<.*>$/.test(values[key])) };
    return values;
  },
  getCredentialsProperties: credentialProperties,
  getParentTypes: () => [],
  isCredentialUsableByNode: () => true,
  authenticate: async (_values, _type, request) => request,
  preAuthentication: async () => undefined,
  runPreAuthentication: async () => undefined,
};

module.exports = { credentialsHelper, nodeTypes };
