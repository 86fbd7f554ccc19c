import express from "express";
import { paymentMiddleware } from "x402-express";
import { facilitator, listen, payTo } from "./common.mjs";

listen(express()
  .use(paymentMiddleware(payTo, { "/paid": { price: "$0.01", network: "base-sepolia" } }, facilitator))
  .get("/paid", (_, res) => res.send("paid content")));
