// Where the real nodes' connections lead. The jail has no network, so whatever is missed here reaches nothing.
const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const { buffer } = require("node:stream/consumers");
const nodemailer = require("nodemailer");
const postgres = require("./postgres");
const { ask, unserved } = require("./state");

for (const [scheme, { Agent }] of Object.entries({ http, https })) {
  const path = `/tmp/${scheme}.socket`;
  const server = http.createServer(async (request, response) => {
    const { method, headers } = request;
    const body = (await buffer(request)).toString("base64");
    const reply = await ask("http", { method, url: `${scheme}://${headers.host}${request.url}`, headers, body });
    response.writeHead(reply.status, { ...reply.headers, connection: "close" }).end(reply.body);
  });
  server.listen(path);
  Agent.prototype.createConnection = () => net.connect(path);
}

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...given) {
  const [first, second] = given.flat();
  const { path, port, host } = typeof first === "object" ? first : { port: first, host: second };
  if (path) return connect.apply(this, given);
  if (Number(port) === postgres.PORT) return connect.call(this, postgres.SOCKET);
  unserved(`it connects to ${host}:${port}, for which there is no stand-in`);
  this.connecting = true;
  return this;
};

const { createTransport } = nodemailer;
nodemailer.createTransport = (_server, defaults) =>
  createTransport(
    {
      async send({ message }, done) {
        message.keepBcc = true;
        const { error, ...receipt } = await ask("mail", { raw: (await message.build()).toString("base64") });
        done(error && new Error(error), { ...receipt, envelope: message.getEnvelope() });
      },
    },
    defaults,
  );
