// Lines of JSON to and from the process that started this one.
const { createInterface } = require("node:readline");

const write = process.stdout.write.bind(process.stdout);
process.stdout.write = () => true; // A library's logging would break the protocol.

const waiting = new Map();
let calls = 0;

const tell = (message) => write(`${JSON.stringify(message)}\n`);

function ask(message) {
  return new Promise((resolve) => {
    waiting.set(++calls, resolve);
    tell({ ...message, id: calls });
  });
}

/** Take requests until the parent goes. What `handle` makes of each is sent back as `done`. */
function serve(handle) {
  const lines = createInterface({ input: process.stdin });
  lines.on("close", () => process.exit());
  lines.on("line", async (line) => {
    const message = JSON.parse(line);
    if ("reply" in message) {
      waiting.get(message.id)?.(message.reply);
      waiting.delete(message.id);
      return;
    }
    try {
      tell({ done: (await handle(message)) ?? null });
    } catch (error) {
      console.error(error);
      process.exit(1);
    }
  });
  tell({ done: null });
}

module.exports = { ask, serve, tell };
