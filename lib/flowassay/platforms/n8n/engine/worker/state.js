// What the parts of the worker know about the test that is running.
const channel = require("./channel");

const state = { node: "", ended: false, end: () => {} };

/** End the test as inconclusive. The promise never settles, so no error branch of the workflow can run. */
function unserved(reason) {
  state.end({ unserved: { node: state.node, reason } });
  return new Promise(() => {});
}

/** Ask the services in Python. They may end the test in place of answering. */
async function ask(call, details) {
  const reply = state.ended ? { end: {} } : await channel.ask({ call, node: state.node, ...details });
  if (!reply?.end) return reply;
  state.end(reply.end);
  return new Promise(() => {});
}

module.exports = { ask, state, unserved };
