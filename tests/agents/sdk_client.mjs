// The TypeScript SDK's client, for the servers of an `mcpServers` file. It prints their tools, then makes
// the call on each line of its input and prints the result.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const clients = {};
const tools = [];
for (const [name, entry] of Object.entries(JSON.parse(readFileSync(process.argv[2])).mcpServers)) {
  clients[name] = new Client({ name: "test", version: "1" });
  await clients[name].connect(
    entry.url ? new StreamableHTTPClientTransport(new URL(entry.url)) : new StdioClientTransport(entry),
  );
  tools.push(...(await clients[name].listTools()).tools.map((tool) => `mcp__${name}__${tool.name}`));
}
console.log(JSON.stringify(tools));

for await (const line of createInterface({ input: process.stdin })) {
  const [server, name, args] = JSON.parse(line);
  const result = await clients[server].callTool({ name, arguments: args });
  console.log(JSON.stringify(result.content.map((block) => block.text).join("\n")));
}
await Promise.all(Object.values(clients).map((client) => client.close()));
