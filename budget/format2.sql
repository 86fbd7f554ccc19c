-- A process of the release that wrote format 1 reads settings.paused before each payment and resend, so without that
-- column it can make none.
-- Renaming it first locks the table, so that a pause cannot arrive after the column has been copied.
ALTER TABLE settings RENAME COLUMN paused TO was_paused;
CREATE TABLE pause (paused BOOLEAN NOT NULL);
INSERT INTO pause SELECT was_paused FROM settings;
ALTER TABLE settings DROP COLUMN was_paused;

-- A purchase with no name now stays until its result has reached the caller. caller_gone says that whoever asked for it
-- has left while its owner still waits for the result, so that the same request is a repeat and not another purchase.
ALTER TABLE purchases ADD COLUMN caller_gone BOOLEAN NOT NULL DEFAULT FALSE;

-- A purchase's lease has a token and an end. exclusive_nonce is one that only one payment under way may use.
ALTER TABLE purchases RENAME COLUMN turn TO lease_token;
ALTER TABLE purchases RENAME COLUMN lease TO leased_until;
ALTER TABLE payments RENAME COLUMN claims TO exclusive_nonce;

-- saved_as has the saved names of a server, with commas between them. path_digest is empty unless server has a ${VAR}.
ALTER TABLE payments ADD COLUMN saved_as TEXT NOT NULL DEFAULT '';
ALTER TABLE payments ADD COLUMN path_digest TEXT NOT NULL DEFAULT '';

-- Which payments a limit covers is decided in Go, and the buckets narrow down the limits that a payment must read.
-- The conversion fills this table from limits, and then drops that.
CREATE TABLE scoped_limits (
  server TEXT NOT NULL, saved_as TEXT NOT NULL, tool TEXT NOT NULL, agent TEXT NOT NULL, period BIGINT NOT NULL,
  amount BIGINT NOT NULL, bucket_server TEXT NOT NULL, bucket_agent TEXT NOT NULL,
  PRIMARY KEY (server, saved_as, tool, agent, period));
CREATE INDEX scoped_limits_by_bucket ON scoped_limits (bucket_server, bucket_agent);

-- Limits cover more than they did, so their running totals are counted afresh. Under a new name,
-- the earlier release cannot update them by its own idea of what they cover.
DROP TABLE meters;
CREATE TABLE scoped_meters (
  server TEXT NOT NULL, saved_as TEXT NOT NULL, tool TEXT NOT NULL, agent TEXT NOT NULL, period BIGINT NOT NULL,
  run TEXT NOT NULL, test BOOLEAN NOT NULL, since BIGINT NOT NULL, held BIGINT NOT NULL, settled BIGINT NOT NULL,
  PRIMARY KEY (server, saved_as, tool, agent, period, run, test));

-- The last input schema that typed the arguments of a named purchase, so that its result can be found with the server gone.
-- holder is the agent if it was seen with a token, and size what it counts for in that agent's storage.
CREATE TABLE schemas (
  holder TEXT NOT NULL, server TEXT NOT NULL, tool TEXT NOT NULL, size BIGINT NOT NULL, body BYTEA,
  PRIMARY KEY (holder, server, tool));

-- A good result that was paid for is filed under a digest of its request and agent, so that it can be reused.
ALTER TABLE results ADD COLUMN reuse_key TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN payment TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN bought BIGINT NOT NULL DEFAULT 0;
CREATE INDEX results_by_reuse_key ON results (reuse_key, bought) WHERE reuse_key <> '';

-- A server's endpoint is part of a request's digest, and some endpoints are now written differently.
UPDATE purchases SET request = '1:' || request;

-- The payments that a full limit has lately had the chain asked about, and when.
CREATE TABLE chain_checks (payment TEXT PRIMARY KEY, checked BIGINT NOT NULL);

-- The payments that live until a block's height, which the chain has not been seen to pass.
CREATE TABLE blockhashes (payment TEXT PRIMARY KEY, network TEXT NOT NULL, last_height BIGINT NOT NULL);
CREATE INDEX blockhashes_by_height ON blockhashes (network, last_height);

-- Accounts whose balance is checked before anything more is signed, since a server refused their payment.
CREATE TABLE refused_accounts (network TEXT NOT NULL, asset TEXT NOT NULL, payer TEXT NOT NULL, PRIMARY KEY (network, asset, payer));

-- Room that is set aside while a signer works. A row counts until it expires or its process dies.
CREATE TABLE reservations (
  id TEXT PRIMARY KEY, server TEXT NOT NULL, saved_as TEXT NOT NULL, tool TEXT NOT NULL, agent TEXT NOT NULL,
  path_digest TEXT NOT NULL, run TEXT NOT NULL, test BOOLEAN NOT NULL, amount BIGINT NOT NULL,
  process BIGINT NOT NULL, expires BIGINT NOT NULL);

-- The agents that have, or have had, tokens. key is the name in one letter case, and body the Agent as JSON.
CREATE TABLE agents (key TEXT PRIMARY KEY, body TEXT NOT NULL);

-- hash is a token's SHA-256. serial orders one agent's tokens. expires is 0 for one that does not.
CREATE TABLE tokens (hash TEXT PRIMARY KEY, agent TEXT NOT NULL, serial BIGINT NOT NULL, expires BIGINT NOT NULL);
CREATE INDEX tokens_by_agent ON tokens (agent, serial);
ALTER TABLE payments ADD COLUMN with_token BOOLEAN NOT NULL DEFAULT FALSE;

-- fee is the part of amount that goes to the network.
ALTER TABLE payments ADD COLUMN fee BIGINT NOT NULL DEFAULT 0;

-- What the owner has been warned of, and is not told again. warned_of is the amount that the limit then had, or 0.
ALTER TABLE scoped_meters ADD COLUMN warned_of BIGINT NOT NULL DEFAULT 0;
CREATE TABLE empty_wallets (network TEXT NOT NULL, payer TEXT NOT NULL, PRIMARY KEY (network, payer));

-- holder and size are as in schemas. An agent's bytes in storage are the sum of its sizes in both and in record_sizes.
ALTER TABLE results ADD COLUMN holder TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN size BIGINT NOT NULL DEFAULT 0;
CREATE INDEX results_by_holder ON results (holder, keep_until, size) WHERE holder <> '';
CREATE TABLE storage (holder TEXT PRIMARY KEY, bytes BIGINT NOT NULL);

-- What the record of a payment made with a token counts for in its agent's storage, until it is pruned.
CREATE TABLE record_sizes (payment TEXT PRIMARY KEY, holder TEXT NOT NULL, size BIGINT NOT NULL);

-- The most that may sit in channels, unspent.
CREATE TABLE locked_limit (amount BIGINT NOT NULL);
INSERT INTO locked_limit VALUES (0);

-- body is the Channel as JSON. While lease_token is not 0, the process owner has the sole use of the channel.
-- It took the lease at leased_at.
CREATE TABLE channels (
  id TEXT PRIMARY KEY, payee TEXT NOT NULL, state TEXT NOT NULL, owner BIGINT NOT NULL, lease_token BIGINT NOT NULL,
  body TEXT NOT NULL, leased_at BIGINT NOT NULL DEFAULT 0);
CREATE INDEX channels_open ON channels (payee) WHERE state = 'open';

-- The payments through channels. A voucher for total was signed when the server had charged base, and the highest
-- voucher was for previous. These are in the token's units, with leading zeros so that they sort as numbers.
-- first_payment is that of its purchase's first voucher, and deposit the payment whose deposit went with it, if any.
CREATE TABLE vouchers (
  payment TEXT PRIMARY KEY, first_payment TEXT NOT NULL, channel TEXT NOT NULL,
  base TEXT NOT NULL, total TEXT NOT NULL, previous TEXT NOT NULL, deposit TEXT NOT NULL, status TEXT NOT NULL);
CREATE INDEX vouchers_by_total ON vouchers (channel, total);
