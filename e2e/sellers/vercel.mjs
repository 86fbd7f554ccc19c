import { getRequestListener } from "@hono/node-server";
import { createPaidMcpHandler } from "x402-mcp";
import { z } from "zod/v3";
import { echo, facilitator, listen, payTo } from "./common.mjs";

listen(getRequestListener(createPaidMcpHandler(
  (server) => server.paidTool("echo", "Echo, for a cent.", { price: 0.01 }, { text: z.string() }, {}, echo),
  { serverInfo: { name: "seller", version: "1" } },
  { network: "base-sepolia", recipient: payTo, facilitator },
)));
