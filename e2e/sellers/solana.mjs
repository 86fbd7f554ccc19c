// Sells on Solana devnet:
// /v1       through x402-express, in version 1 of the protocol
// /members  through @x402/express; free for a wallet that has paid once and signs in
import { HTTPFacilitatorClient } from "@x402/core/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/express";
import * as siwx from "@x402/extensions/sign-in-with-x";
import express from "express";
import * as v1 from "x402-express";
import { facilitator, listen, origin, payTo } from "./common.mjs";

const network = "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1";
const price = { asset: "4zMMC9srt5Ri5X14GAgXhaHii3GnPAEERYPJgZJDncDU", amount: "10000" };

// The server's half of exact on Solana only passes on what the facilitator says of itself.
const exact = {
  scheme: "exact",
  defaultAssetTransferMethod: "default",
  paymentFlows: { default: { supported: ["authorization"], default: "authorization" } },
  parsePrice: async (price) => price,
  enhancePaymentRequirements: async (offer, kind) => ({ ...offer, extra: kind.extra }),
};

const seller = new x402ResourceServer(new HTTPFacilitatorClient(facilitator))
  .register(network, exact)
  .registerExtension(siwx.createSIWxResourceServerExtension({ storage: new siwx.InMemorySIWxStorage(), origin }));

listen(express()
  .use(v1.paymentMiddleware(payTo, { "/v1": { price: "$0.01", network: "solana-devnet" } }, facilitator))
  .use(paymentMiddleware({ "/members": { accepts: { scheme: "exact", price, network, payTo }, extensions: siwx.declareSIWxExtension() } }, seller))
  .get(["/v1", "/members"], (_, res) => res.send("paid content")));
