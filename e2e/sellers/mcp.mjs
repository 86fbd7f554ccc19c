import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

// serveMcp answers each request from a new server of the official TypeScript SDK, without sessions.
export const serveMcp = (addTools) => async (req, res) => {
  const server = new McpServer({ name: "seller", version: "1" });
  addTools(server);
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  res.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(req, res, req.body);
};
