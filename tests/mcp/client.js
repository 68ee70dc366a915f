// The official SDK's client, for tests/e2e/test_mcp.py: each line in is a call, and each line out its result.
import { createInterface } from "node:readline";

// The first argument is "handshake" for the SDK's first edition, or the one revision to speak.
const [revision, command, ...args] = process.argv.slice(2);
const [{ Client }, { StdioClientTransport }] = await Promise.all(
  (revision === "handshake"
    ? ["sdk/client/index.js", "sdk/client/stdio.js"]
    : ["client", "client/stdio"]
  ).map((name) => import(`@modelcontextprotocol/${name}`)),
);
const options = revision === "handshake" ? {} : { versionNegotiation: { mode: { pin: revision } } };
const client = new Client({ name: "test", version: "1" }, options);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  (call.name ? client.callTool(call) : client.listTools())
    .catch((error) => ({ refused: error.message }))
    .then((result) => console.log(JSON.stringify(result)));
}
await client.close();
