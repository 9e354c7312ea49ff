// Serves a stdio command over Streamable HTTP, one process for each session, changing no message.
// Usage: http_front.mjs PACKAGE_JSON PORT COMMAND...
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [packages, port, command, ...args] = process.argv.slice(2);
const load = createRequire(packages);
const { StdioClientTransport } = load("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPServerTransport } = load("@modelcontextprotocol/sdk/server/streamableHttp.js");
const sessions = new Map();

async function open() {
  const child = new StdioClientTransport({ command, args, env: process.env });
  const front = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, front),
  });
  front.onmessage = (message) => child.send(message);
  child.onmessage = (message) => front.send(message).catch(() => {});
  front.onclose = () => child.close();
  await child.start();
  return front;
}

createServer(async (request, response) => {
  const front = sessions.get(request.headers["mcp-session-id"]) ?? (await open());
  await front.handleRequest(request, response);
}).listen(Number(port), "127.0.0.1");
