// A real Postgres, embedded. The nodes' own driver speaks to it over a socket.
const fs = require("node:fs");
const net = require("node:net");
const { ask, unserved } = require("./state");

const PORT = 5432;
const SOCKET = "/tmp/postgres.socket";
const EMPTY_DATABASE = "/engine/postgres.tar";
const ENDS_A_REQUEST = "QS";

let database;
let tables;
let loaded;
let touched = false;

/** Start Postgres. Making a database takes many seconds, so the installer saves an empty one. */
function start() {
  const saved = () => (fs.existsSync(EMPTY_DATABASE) ? new Blob([fs.readFileSync(EMPTY_DATABASE)]) : undefined);
  database ??= require("@electric-sql/pglite").PGlite.create({ loadDataDir: saved() });
  return database;
}

async function saveEmpty() {
  const archive = await (await start()).dumpDataDir("gzip");
  return Buffer.from(await archive.arrayBuffer()).toString("base64");
}

/** Give the next test its tables, as SQL. They are made when a node first needs them. */
function reset(sql) {
  [tables, loaded, touched] = [sql, undefined, false];
}

async function contentsOf(db) {
  const contents = {};
  const listed = await db.query("SELECT relid::regclass::text AS name FROM pg_stat_user_tables ORDER BY relid");
  for (const { name } of listed.rows) {
    const { rows } = await db.query(`SELECT row_to_json(whole_row.*) AS row FROM ${name} AS whole_row`);
    contents[name.replaceAll('"', "")] = rows.map(({ row }) => row);
  }
  return contents;
}

async function load() {
  const db = await start();
  if (db.isInTransaction()) await db.exec("ROLLBACK");
  await db.exec(tables).catch((error) => unserved(`Postgres refuses the database's fixtures: ${error.message}`));
  await ask("tables", { contents: await contentsOf(db), loaded: true });
  return db;
}

/** Tell the services what the tables hold, if a node has changed them. */
async function report() {
  if (!touched) return;
  const db = await loaded;
  touched = db.isInTransaction();
  if (!touched) await ask("tables", { contents: await contentsOf(db), loaded: false });
}

function packet(kind, content) {
  const head = Buffer.alloc(5, kind);
  head.writeInt32BE(Buffer.byteLength(content) + 4, 1);
  return Buffer.concat([head, Buffer.from(content)]);
}

const READY = packet("Z", "I");

async function answer(request) {
  loaded ??= load();
  const db = await loaded;
  const { error } = await ask("sql", { text: request.toString() });
  if (error) return Buffer.concat([packet("E", `SERROR\0C57P03\0M${error}\0\0`), READY]);
  touched = true;
  const reply = Buffer.from(await db.execProtocolRaw(request));
  const [, missing] = /\0C(?:42P01|42703|42P10|3F000)\0M([^\0]*)/.exec(reply.toString()) ?? [];
  if (missing) await ask("missing", { reason: missing });
  return reply;
}

async function converse(socket) {
  let [unread, end, greeted] = [Buffer.alloc(0), 0, false];
  for await (const chunk of socket) {
    if (!greeted) {
      greeted = socket.write(Buffer.concat([packet("R", "\0\0\0\0"), READY]));
      continue;
    }
    unread = Buffer.concat([unread, chunk]);
    while (end + 5 <= unread.length && end + 1 + unread.readInt32BE(end + 1) <= unread.length) {
      const kind = String.fromCharCode(unread[end]);
      end += 1 + unread.readInt32BE(end + 1);
      if (ENDS_A_REQUEST.includes(kind)) {
        socket.write(await answer(unread.subarray(0, end)));
        [unread, end] = [unread.subarray(end), 0];
      }
    }
  }
}

net.createServer((socket) => converse(socket).catch(() => socket.destroy())).listen(SOCKET);

module.exports = { PORT, SOCKET, report, reset, saveEmpty, start };
