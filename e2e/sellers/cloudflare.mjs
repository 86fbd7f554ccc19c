import { withX402 } from "agents/x402";
import { z } from "zod";
import { echo, facilitator, listen, payTo } from "./common.mjs";
import { serveMcp } from "./mcp.mjs";

listen(serveMcp((server) =>
  withX402(server, { network: "base-sepolia", recipient: payTo, facilitator })
    .paidTool("echo", "Echo, for a cent.", 0.01, { text: z.string() }, {}, echo)));
