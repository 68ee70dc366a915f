// The official SDK's client, for tests/e2e/test_mcp.py: each line in is a call, and each line out its result.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  (call.name ? client.callTool(call) : client.listTools())
    .catch((error) => ({ refused: error.message }))
    .then((result) => console.log(JSON.stringify(result)));
}
await client.close();
