// What the parts of the worker know about the test that is running.
const channel = require("./channel");

// `signedIn` has the node that was given a credential and has called no service since, and its made-up fields.
const state = { node: "", signedIn: null, ended: false, end: () => {} };

/** End the test now. The promise never settles, so no error branch of the workflow can run. */
function cutShort(ending) {
  state.ended = true;
  state.end({ ...ending, cut: true });
  return new Promise(() => {});
}

/** End the test as inconclusive. */
const unserved = (reason) => cutShort({ unserved: { node: state.node, reason } });

/** Ask the services in Python. They may end the test in place of answering. */
async function ask(call, details) {
  state.signedIn = null;
  const reply = state.ended ? { end: {} } : await channel.ask({ call, node: state.node, ...details });
  return reply.end ? cutShort(reply.end) : reply;
}

module.exports = { ask, cutShort, state, unserved };
