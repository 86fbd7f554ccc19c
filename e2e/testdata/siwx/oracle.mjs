// Checks the product's sign-in against @x402/extensions, in both directions. Its argument is the built peer.go.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { generateKeyPairSigner } from "@solana/kit";
import * as siwx from "@x402/extensions/sign-in-with-x";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";

const url = "https://api.example.com:8443/premium?a=1&b=2";
const peer = (command, input) => execFileSync(process.argv[2], [command, url, input], { encoding: "utf8", stdio: "pipe" });
const at = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();

const bare = { domain: "api.example.com:8443", uri: url, version: "1", nonce: "0123456789abcdef", issuedAt: at(-1) };
const optional = {
  statement: "Sign in & read on", expirationTime: at(300), notBefore: at(-5), requestId: "request-7", resources: [url, "urn:x:y"],
};
const infos = [bare, { ...bare, ...optional }, ...Object.entries(optional).map(([field, value]) => ({ ...bare, [field]: value }))];
const signers = { eip191: privateKeyToAccount(generatePrivateKey()), ed25519: await generateKeyPairSigner() };
let checked = 0;

async function check(info, chain) {
  // We sign, and they verify.
  const [, ours, message] = peer("sign", JSON.stringify({ info, supportedChains: [chain] })).match(/^(\S+) (.*)$/s);
  const proof = siwx.parseSIWxHeader(ours);
  assert.equal(message, siwx.createSIWxMessage({ ...info, ...chain }, proof.address));
  assert.deepEqual(await siwx.validateSIWxMessage(proof, new URL(url)), { isValid: true });
  assert.deepEqual(await siwx.verifySIWxSignature(proof), { isValid: true, payer: proof.address });

  // They sign, and we verify.
  const theirs = await siwx.createSIWxPayload({ ...info, ...chain }, signers[chain.type], url);
  assert.equal(peer("verify", siwx.encodeSIWxHeader(theirs)), signers[chain.type].address);
  assert.throws(() => peer("verify", siwx.encodeSIWxHeader({ ...theirs, nonce: "fedcba9876543210" })), /was not signed by/);
  checked++;
}

for (const info of infos) {
  await check(info, { chainId: "eip155:84532", type: "eip191" });
  await check(info, { chainId: siwx.SOLANA_DEVNET, type: "ed25519" });
}
for (const statement of ["", "Welcome back"]) {
  const { info, supportedChains } = JSON.parse(peer("challenge", statement));
  for (const chain of supportedChains) await check(info, chain);
}
console.log(`checked ${checked} challenges`);
