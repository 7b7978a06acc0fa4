// The worker: it runs workflows on n8n's own engine and nodes, and asks Python whenever they call a service.
const { serve } = require("./channel");
const { clock, fixTime } = require("./clock");
require("./packages");
const { Container } = require("@n8n/di");
const { IsolatedVmBridge } = require("@n8n/expression-runtime");
const { BinaryDataService, DataDeduplicationService, WorkflowExecute } = require("n8n-core");
const { Expression } = require("n8n-workflow");
require("./network");
const code = require("./code");
const { nodeTypes } = require("./nodes");
const postgres = require("./postgres");
const { run } = require("./run");
const { unserved } = require("./state");

// Expressions are evaluated in an isolate, which has a clock of its own.
const { execute } = IsolatedVmBridge.prototype;
IsolatedVmBridge.prototype.execute = function (...parts) {
  if (this.time !== clock.now) {
    this.context.evalSync(`(globalThis.__clock ??= (${fixTime})()).now = ${clock.now}`);
    this.time = clock.now;
  }
  return execute.apply(this, parts);
};

// Retries and batches do not really pause. This is also the last sight of a pinned node's input.
const { getRetryParams } = WorkflowExecute.prototype;
WorkflowExecute.prototype.getRetryParams = function (step) {
  this.additionalData.beforeStep(step, this);
  return [getRetryParams.call(this, step)[0], 0];
};
require("@n8n/utils/sleep").sleep = async (delay) => {
  clock.now += delay;
};

DataDeduplicationService.getInstance = () =>
  new Proxy({}, { get: () => () => unserved("it needs what the n8n server remembers of earlier runs") });

// n8n's server also carries on after these.
process.on("unhandledRejection", (error) => console.warn(error));

const requests = {
  /** Load all that a workflow needs, so that the time of a test is the workflow's own. */
  async prepare({ nodes }) {
    const needs = (pattern) => nodes.some(({ type }) => pattern.test(type));
    const starting = [needs(/\.(code|toolCode)$/) && code.start(), needs(/postgres/i) && postgres.start()];
    for (const { type, typeVersion } of nodes) nodeTypes.getByNameAndVersion(type, typeVersion);
    await Promise.all(starting);
  },
  run,
  saveEmptyDatabase: postgres.saveEmpty,
};

async function main() {
  const limits = { bridgeTimeout: 60_000, bridgeMemoryLimit: 128, poolSize: 1, maxCodeCacheSize: 1024 };
  await Expression.initExpressionEngine({ engine: "vm", compileCache: true, ...limits });
  await Container.get(BinaryDataService).init();
  serve(({ request, ...details }) => requests[request](details));
}

main();
