// The same job as descriptions.py, on either major of the TypeScript SDK.

import { createRequire } from "node:module";

const { sdk, packages, servers, seconds } = JSON.parse(process.argv[2]);
const require = createRequire(packages);
const modules = {
  "typescript-1.x": ["sdk/client/index.js", "sdk/client/stdio.js"],
  "typescript-2.x": ["client", "client/stdio"],
};
const [{ Client }, { StdioClientTransport }] = modules[sdk].map((name) =>
  require(`@modelcontextprotocol/${name}`),
);

async function visit([command, ...args]) {
  const client = new Client({ name: "test", version: "1" });
  try {
    await client.connect(new StdioClientTransport({ command, args }));
    const { tools } = await client.listTools(undefined, { timeout: seconds * 1000 });
    return { descriptions: tools.map((tool) => tool.description) };
  } catch (error) {
    return { error: String(error) };
  } finally {
    await client.close();
  }
}

const reports = {};
for (const [name, argv] of Object.entries(servers)) {
  reports[name] = await visit(argv);
}
console.log(JSON.stringify(reports));
