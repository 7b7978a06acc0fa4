// One run of one workflow: from its trigger, through each wait, to its end.
const { Socket } = require("node:net");
const { PassThrough } = require("node:stream");
const { Container } = require("@n8n/di");
const { BinaryDataService, ExecutionLifecycleHooks, WebhookContext, WorkflowExecute } = require("n8n-core");
const { Workflow, createRunExecutionData, isNodeClassInstance } = require("n8n-workflow");
const { tell } = require("./channel");
const { clock } = require("./clock");
const code = require("./code");
const { credentialsHelper, nodeTypes } = require("./nodes");
const { inForce, resolved } = require("./parameters");
const postgres = require("./postgres");
const { ask, cutShort, state, unserved } = require("./state");

const SERVER = "https://n8n.example";
const BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
const FOR_EVER = Date.UTC(2999, 0);

const ENVIRONMENT = { ...process.env };

let runs = 0; // Memory nodes keep what they hold under the workflow's id, so each run has its own.

const typeOf = (node) => nodeTypes.getByNameAndVersion(node.type, node.typeVersion);
const textOf = async (file) => (await Container.get(BinaryDataService).getAsBuffer(file)).toString();

function surroundings(hooks, { variables, environment }) {
  const urls = ["instanceBase", "restApi", "webhookBase", "webhookTestBase", "formBase", "formTestBase"];
  return {
    ...Object.fromEntries(urls.map((name) => [`${name}Url`, SERVER])),
    webhookWaitingBaseUrl: `${SERVER}/webhook-waiting`,
    formWaitingBaseUrl: `${SERVER}/form-waiting`,
    executionId: "1",
    currentNodeExecutionIndex: 0,
    // With a handler, n8n asks for credentials that a node does not name. Its requests go on to network.js.
    evalLlmMockHandler: async () => undefined,
    executeWorkflow: () => unserved("it calls another workflow"),
    startRunnerTask: code.runTask,
    logAiEvent() {},
    ...{ hooks, credentialsHelper, variables, environment },
  };
}

/** Give a node a request, as n8n's server would, and return the items that it makes of it, with its answer. */
async function deliver(workflow, node, additionalData, execution, describe) {
  const response = Object.assign(new PassThrough().resume(), { locals: {} });
  for (const method of ["status", "send", "json", "render", "setHeader", "writeHead", "flushHeaders"]) {
    response[method] = () => response;
  }
  const request = { params: {}, query: {}, ips: [], socket: new Socket() };
  const data = { ...additionalData, httpRequest: request, httpResponse: response };
  const webhook = { webhookDescription: { name: "default" } };
  const context = new WebhookContext(workflow, node, data, "webhook", webhook, [], execution);
  const type = typeOf(node);
  await workflow.expression.acquireIsolate(); // The run that follows uses it too, as making one is the main cost.
  const given = await describe(context);
  if (given.silent) return {};
  Object.assign(request, given, { headers: { host: "n8n.example", "user-agent": BROWSER, ...given.headers } });
  request.rawBody = Buffer.from(JSON.stringify(request.body));
  return isNodeClassInstance(type) ? type.webhook(context) : type.webhook.call(context);
}

/** Have the services fill in the form, or answer the question, that a node shows. */
function visit(call) {
  return (context) => {
    const read = (name) => (name in context.getNode().parameters ? context.getNodeParameter(name) : undefined);
    const fields = read("defineForm") === "json" ? read("jsonOutput") : read("formFields")?.values;
    return ask(call, { fields, parameters: context.getNode().parameters });
  };
}

async function scheduled(workflow, node) {
  let items;
  const context = {
    getNode: () => node,
    getNodeParameter: (name) => node.parameters[name],
    getTimezone: () => workflow.timezone,
    getWorkflow: () => workflow,
    getWorkflowStaticData: () => ({}),
    getMode: () => "manual",
    helpers: { returnJsonArray: (rows) => rows.map((json) => ({ json })) },
    emit: (emitted) => {
      items = emitted;
    },
  };
  await (await typeOf(node).trigger.call(context)).manualTriggerFunction();
  return items;
}

/** Continue a run that waits. It stays unfinished if nobody answers, and it has no time limit. */
async function resume(workflow, additionalData, execution) {
  const [waiting] = execution.executionData.nodeExecutionStack;
  const { node } = waiting;
  const onTimer = node.type === "n8n-nodes-base.wait" && !["webhook", "form"].includes(node.parameters.resume);
  const { workflowData } = onTimer ? {} : await deliver(workflow, node, additionalData, execution, visit("resume"));
  if (workflowData) waiting.data.main = workflowData;
  else if (execution.waitTill >= FOR_EVER) return false;
  else clock.now = Math.max(clock.now, execution.waitTill);
  waiting.node = { ...node }; // Resuming disables the node, and a loop may come to it again.
  return true;
}

function failure(error, execution) {
  const failed = execution?.executionData.nodeExecutionStack[0];
  const item = failed?.data.main?.[0]?.[error.context?.itemIndex ?? 0];
  const detail = typeof error.description === "string" && !error.message.includes(error.description);
  const reason = detail ? `${error.message} (${error.description})` : error.message;
  return { node: failed?.node.name ?? state.node, reason, value: item?.json };
}

async function execute(workflow, test, trace) {
  const hooks = new ExecutionLifecycleHooks("webhook", "1", test.workflow);
  const additionalData = surroundings(hooks, test);
  const isSubNode = (name) => Object.keys(workflow.connectionsBySourceNode[name] ?? {}).some((kind) => kind !== "main");
  const isTool = (name) => "ai_tool" in (workflow.connectionsBySourceNode[name] ?? {});
  const watched = new Map(test.watched.map((node) => [node.name, node]));
  const isAsWritten = (name) => name === test.trigger || isSubNode(name);
  for (const [name, node] of watched) if (isAsWritten(name)) trace.parameters.push([name, inForce(node)]);
  additionalData.beforeStep = (next, running) => {
    const { name, disabled } = next.node;
    if (!watched.has(name) || isAsWritten(name) || disabled) return;
    for (const each of resolved(workflow, watched.get(name), next, running)) trace.parameters.push([name, each]);
  };
  let step;
  hooks.addHandler("nodeExecuteBefore", async (name) => {
    state.node = name;
    if (!isSubNode(name)) step = name;
    tell({ call: "started", node: name });
    if (++trace.steps > test.steps) {
      await cutShort({ stop: { node: name, reason: `the run takes more than ${test.steps} steps` } });
    }
  });
  hooks.addHandler("nodeExecuteAfter", async (name, { data, error }, { waitTill }) => {
    const refusal = error ?? data?.main?.flat().find((item) => item?.json?.error)?.json.error;
    if (refusal && state.signedIn?.node === name) {
      trace.unsent.push({ ...state.signedIn, reason: `${refusal.message ?? refusal} ${refusal.description ?? ""}` });
    }
    await postgres.report();
    if (state.node === name) state.node = step; // Nothing awaits a sub-node's hook, so the next may have started.
    if (error && isTool(name)) trace.brokenTools.push({ ...failure(error), node: name });
    if (!data?.main || (waitTill && !workflow.getNode(name).type.endsWith(".form"))) return;
    for (const [output, items] of data.main.entries()) if (items?.length) trace.taken.push([name, output]);
    trace.last = { node: name, outputs: data.main.map((items) => (items ?? []).map(({ json }) => json)) };
    const { responseData, responseBinaryPropertyName } = workflow.getNode(test.trigger).parameters;
    const file = responseData === "firstEntryBinary" && data.main[0]?.[0]?.binary?.[responseBinaryPropertyName];
    if (file) trace.last.file = await textOf(file);
  });
  hooks.addHandler("sendResponse", async ({ body, statusCode }) => {
    const sent = body?.binaryData?.id ? await textOf(body.binaryData) : body;
    trace.response ??= { node: state.node, body: sent, status: statusCode };
  });

  const node = workflow.getNode(test.trigger);
  state.node = node.name;
  const starts = {
    async request() {
      const made = await deliver(workflow, node, additionalData, { resultData: { runData: {} } }, visit("request"));
      trace.atOnce = made.webhookResponse;
      return made.workflowData;
    },
    schedule: () => scheduled(workflow, node),
    items: () => [test.items.map((json) => ({ json }))],
  };
  const main = await starts[test.start]();
  if (!main) return {};
  const pinData = test.start === "request" ? test.pinned : { ...test.pinned, [node.name]: main[0] };
  const execution = createRunExecutionData({
    executionData: { nodeExecutionStack: [{ node, data: { main }, source: null }] },
    resultData: { pinData },
  });
  do {
    const running = new WorkflowExecute(additionalData, "webhook", execution).processRunExecutionData(workflow);
    const { error } = (await running).data.resultData;
    if (error) return { stop: failure(error, execution) };
  } while (execution.waitTill && (await resume(workflow, additionalData, execution)));
  return {};
}

/** Run a test, and say what happened. `cut` means that it was ended midway, with work still pending. */
async function run(test) {
  const trace = { steps: 0, taken: [], brokenTools: [], parameters: [], unsent: [] };
  Object.assign(clock, { now: test.now, seed: 1 });
  postgres.reset(test.tables);
  process.env = { ...ENVIRONMENT, ...test.environment, N8N_BLOCK_ENV_ACCESS_IN_NODE: `${!test.environment}` };
  const cut = new Promise((end) => Object.assign(state, { node: "", signedIn: null, ended: false, end }));
  let workflow;
  let ending;
  try {
    workflow = new Workflow({ id: `test${++runs}`, ...test.workflow, nodeTypes, active: true });
    ending = await Promise.race([cut, execute(workflow, test, trace)]);
  } catch (error) {
    ending = { stop: { ...failure(error), node: issueAt(error) ?? state.node } };
  }
  state.ended = true;
  await workflow?.expression.releaseIsolate();
  return { ...trace, ...ending };
}

/** n8n refuses to start a workflow with issues, and names the nodes only in its message. */
const issueAt = (error) => /^(?:The|-) '(.+?)'(?: node has issues|: )/m.exec(error.message)?.[1];

module.exports = { run };
