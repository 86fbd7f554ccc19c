// /paid        a plain resource; a POST gets its own body back
// /identified  requires a payment identifier
// /members     is free for a wallet that has paid once and signs in
// /mcp         an MCP server whose tools/call is behind HTTP 402
import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/express";
import * as identifier from "@x402/extensions/payment-identifier";
import * as siwx from "@x402/extensions/sign-in-with-x";
import express from "express";
import { z } from "zod";
import { echo, facilitator, listen, origin, payTo } from "./common.mjs";
import { serveMcp } from "./mcp.mjs";

const network = "eip155:84532";
const accepts = { scheme: "exact", price: "$0.01", network, payTo };

const seller = new x402ResourceServer(new HTTPFacilitatorClient(facilitator))
  .register(network, new ExactEvmScheme())
  .registerExtension(siwx.createSIWxResourceServerExtension({ storage: new siwx.InMemorySIWxStorage(), origin }))
  // The package declares that an identifier is required, and leaves it to the seller to insist.
  .onBeforeVerify(async ({ paymentPayload, transportContext }) => {
    const required = transportContext.request.path === "/identified";
    const { valid, errors } = identifier.validatePaymentIdentifierRequirement(paymentPayload, required);
    if (!valid) return { abort: true, reason: errors.join(" ") };
  });

const paywall = paymentMiddleware({
  "/paid": { accepts },
  "/identified": { accepts, extensions: { [identifier.PAYMENT_IDENTIFIER]: identifier.declarePaymentIdentifierExtension(true) } },
  "/members": { accepts, extensions: siwx.declareSIWxExtension({ statement: "Sign in to what you have bought" }) },
  "POST /mcp": { accepts },
}, seller);

const tools = serveMcp((server) => server.registerTool("echo", { inputSchema: { text: z.string() } }, echo));

listen(express()
  .all("/mcp", express.json(), (req, res, next) => (req.body?.method === "tools/call" ? paywall(req, res, next) : next()), tools)
  .use(paywall)
  .post("/paid", express.raw({ type: () => true }), (req, res) => res.send(req.body))
  .get(["/paid", "/identified", "/members"], (_, res) => res.send("paid content")));
