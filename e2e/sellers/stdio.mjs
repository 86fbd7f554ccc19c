// A paid server on standard input and output, whose tool tells all that the process was given.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { withX402 } from "agents/x402";

const [url, recipient] = process.argv.slice(2);
const server = new McpServer({ name: "seller", version: "1" });
withX402(server, { network: "base-sepolia", recipient, facilitator: { url } })
  .paidTool("environment", "Its environment and arguments, for a cent.", 0.01, {}, {}, () =>
    ({ content: [{ type: "text", text: JSON.stringify({ env: process.env, argv: process.argv }) }] }));
await server.connect(new StdioServerTransport());
