// Handing a Code node's work to the runner.
const { spawn } = require("node:child_process");
const { createInterface } = require("node:readline");
const { clock } = require("./clock");
const { unserved } = require("./state");

// The first two are those that n8n gives its runner.
const FLAGS = ["--disallow-code-generation-from-strings", "--disable-proto=delete", "--max-old-space-size=512"];
const HELPERS = /^helpers\.(httpRequest|request|binaryToString|\w+BinaryData(Buffer)?)$/;

const revive = (value) => (value?.type === "Buffer" ? Buffer.from(value.data) : value);

let runner;

function start() {
  runner ??= (async () => {
    const options = {
      env: { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH, TZ: "UTC" },
      stdio: ["pipe", "pipe", "inherit"],
    };
    const child = spawn(process.argv0, [...FLAGS, `${__dirname}/runner.js`], options);
    child.stdout.on("end", () => process.exit(1));
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const receive = async () => JSON.parse((await lines.next()).value);
    await receive();
    return { receive, send: (message) => child.stdin.write(`${JSON.stringify(message)}\n`) };
  })();
  return runner;
}

async function help(context, { method, parts }) {
  try {
    if (!HELPERS.test(method)) throw new Error(`There is no ${method}`);
    return { value: await context.helpers[method.split(".")[1]](...parts.map(revive)) };
  } catch ({ message, status, statusCode }) {
    return { error: { message, status, statusCode } };
  }
}

/** Run one task. This is `additionalData.startRunnerTask`, of whose arguments the context has the rest. */
async function runTask(additionalData, language, settings, context) {
  if (language !== "javascript") return unserved("the engine runs JavaScript in a Code node, and no Python");
  const { workflow, node, inputData, runExecutionData, runIndex, mode, executeData } = context;
  const { executionId, variables, environment, webhookWaitingBaseUrl, formWaitingBaseUrl } = additionalData;
  const nodes = Object.values(workflow.nodes);
  const { startIndex = 0, count = Infinity } = settings.chunk ?? {};
  const data = {
    workflow: { ...workflow, nodes, connections: workflow.connectionsBySourceNode, expression: undefined },
    inputData: { ...inputData, main: [inputData.main?.[0]?.slice(startIndex, startIndex + count) ?? []] },
    connectionInputSource: executeData?.source ?? null,
    additionalData: { executionId, variables, webhookWaitingBaseUrl, formWaitingBaseUrl },
    envProviderState: { env: environment ?? {}, isEnvAccessBlocked: !environment, isProcessAvailable: true },
    activeNodeName: node.name,
    contextNodeName: node.name,
    defaultReturnRunIndex: -1,
    itemIndex: 0,
    siblingParameters: {},
    selfData: {},
    ...{ node, runExecutionData, runIndex, mode },
  };
  const { send, receive } = await start();
  send({ settings, data, time: { now: clock.now, seed: Math.ceil(Math.random() * 1e9) } });
  for (;;) {
    const { done, id, ...call } = await receive();
    if (done) {
      clock.now = done.now ?? clock.now;
      Object.assign(workflow.staticData, done.staticData);
      return done;
    }
    send({ id, reply: await help(context, call) });
  }
}

module.exports = { runTask, start };
