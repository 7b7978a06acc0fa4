// n8n's engine with nothing of ours around it, for comparison. It is given the trigger's item and each HTTP reply.
const { serve } = require("./worker/channel");
const { inside } = require("./worker/packages");
const { ExecutionLifecycleHooks, WorkflowExecute, buildEvalMockCredentials } = require("n8n-core");
const { Expression, NodeHelpers, Workflow, createRunExecutionData } = require("n8n-workflow");

const known = inside("n8n-nodes-base/dist/known/nodes.json");
const loaded = {};
const nodeTypes = {
  getByNameAndVersion(name, version) {
    const { sourcePath, className } = known[name.split(".")[1]];
    loaded[name] ??= new (inside(`n8n-nodes-base/${sourcePath}`)[className])();
    return NodeHelpers.getVersionedNodeType(loaded[name], version);
  },
};
const credential = { ...buildEvalMockCredentials([]), domain: "https://jira.example" };

async function run({ export: given, body, replies }) {
  const workflow = new Workflow({ id: "bare", ...given, nodeTypes, active: true });
  const hooks = new ExecutionLifecycleHooks("webhook", "1", given);
  const ran = [];
  hooks.addHandler("nodeExecuteBefore", (name) => ran.push(name));
  const node = workflow.getNode(given.nodes[0].name);
  const main = [[{ json: { body } }]];
  const execution = createRunExecutionData({
    executionData: { nodeExecutionStack: [{ node, data: { main }, source: null }] },
  });
  const additionalData = {
    hooks,
    executionId: "1",
    webhookWaitingBaseUrl: "https://n8n.example",
    formWaitingBaseUrl: "https://n8n.example",
    credentialsHelper: { getDecrypted: async () => credential },
    evalLlmMockHandler: async () => {
      const { status, headers, body } = replies.shift();
      return { statusCode: status, headers, body: JSON.parse(body) };
    },
  };
  await new WorkflowExecute(additionalData, "webhook", execution).processRunExecutionData(workflow);
  return ran;
}

const limits = { bridgeTimeout: 60_000, bridgeMemoryLimit: 128, poolSize: 1, maxCodeCacheSize: 1024 };
Expression.initExpressionEngine({ engine: "vm", compileCache: true, ...limits }).then(() => serve(run));
