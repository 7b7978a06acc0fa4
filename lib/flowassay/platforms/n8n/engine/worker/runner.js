// n8n's own runner of Code nodes. As on a server, it is a process apart, so code cannot change the engine.
const { ask, serve } = require("./channel");
const { clock, fixTime } = require("./clock");
const { inside } = require("./packages");
const { runInContext } = require("node:vm");

// Its base class would connect to n8n's server.
inside("@n8n/task-runner/dist/task-runner.js").TaskRunner = class {};
const { JsTaskRunner } = inside("@n8n/task-runner/dist/js-task-runner/js-task-runner.js");
const { TaskRunnerNodeTypes } = inside("@n8n/task-runner/dist/node-types.js");
const { Settings } = require("luxon");

const revive = (value) => (value?.type === "Buffer" ? Buffer.from(value.data) : value);

class Runner extends JsTaskRunner {
  taskTimeout = 300;
  task = 0;
  calls = [];

  async requestData() {
    return this.data;
  }

  async requestNodeTypeIfNeeded() {}

  async makeRpcCall(task, method, parts) {
    if (method === "logNodeOutput" || task !== this.task) return;
    const call = ask({ method, parts });
    this.calls.push(call);
    const { error, value } = await call;
    if (error) throw Object.assign(new Error(error.message), error);
    return revive(value);
  }

  buildContext(...parts) {
    const context = super.buildContext(...parts);
    const inner = runInContext(`(${fixTime})(${clock.now})`, context);
    inner.seed = Math.ceil(Math.random() * 1e9);
    // A timer waits for no real time, but it lets a request that is under way win a race.
    context.setTimeout = (wake, delay, ...rest) => {
      const timer = setTimeout(async () => {
        await Promise.all(this.calls);
        await new Promise(setImmediate);
        if (timer.cleared) return;
        clock.now = inner.now += Number(delay) || 0;
        wake(...rest);
      });
      return timer;
    };
    context.clearTimeout = (timer) => Object.assign(timer ?? {}, { cleared: true });
    return context;
  }
}

const runner = new Runner({ jsRunnerConfig: {} });
process.on("uncaughtException", () => {}); // Code may leave a timer or a promise behind that fails.

serve(async ({ settings, data, time }) => {
  Object.assign(clock, time);
  Object.assign(runner, { data, calls: [], nodeTypes: new TaskRunnerNodeTypes([]) });
  Settings.defaultZone = data.workflow.settings.timezone;
  try {
    const done = await runner.executeTask({ taskId: runner.task, settings }, new AbortController().signal);
    return { ok: true, ...JSON.parse(JSON.stringify(done)), now: clock.now };
  } catch (error) {
    return { ok: false, error: { message: error.message, description: error.description, stack: error.stack } };
  } finally {
    runner.task++;
    await Promise.all(runner.calls);
  }
});
