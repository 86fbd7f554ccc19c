-- Times are Unix milliseconds, and amounts billionths of a dollar. An empty server, tool or agent in a limit,
-- meter or rule means any.

CREATE TABLE settings (paused BOOLEAN NOT NULL, last_rule BIGINT NOT NULL);
INSERT INTO settings VALUES (FALSE, 0);

-- A period is in nanoseconds: 0 is one call, and the largest BIGINT all time.
CREATE TABLE limits (
  server TEXT NOT NULL, tool TEXT NOT NULL, agent TEXT NOT NULL, period BIGINT NOT NULL, amount BIGINT NOT NULL,
  PRIMARY KEY (server, tool, agent, period));
INSERT INTO limits VALUES ('', '', '', 0, 1000000000), ('', '', '', 86400000000000, 10000000000);

-- Running totals of the matching payments whose counts_from is after since.
CREATE TABLE meters (
  run TEXT NOT NULL, server TEXT NOT NULL, tool TEXT NOT NULL, agent TEXT NOT NULL, test BOOLEAN NOT NULL, period BIGINT NOT NULL,
  since BIGINT NOT NULL, held BIGINT NOT NULL, settled BIGINT NOT NULL,
  PRIMARY KEY (run, server, tool, agent, test, period));

CREATE TABLE rules (id BIGINT PRIMARY KEY, server TEXT NOT NULL, tool TEXT NOT NULL, agent TEXT NOT NULL, payee TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX rules_by_key ON rules (server, tool, agent, payee);

-- A payment leaves a rolling period one whole period after counts_from. answered is 0 until an attempt has ended.
CREATE TABLE payments (
  id TEXT PRIMARY KEY, created BIGINT NOT NULL, server TEXT NOT NULL, tool TEXT NOT NULL, agent TEXT NOT NULL,
  purchase TEXT NOT NULL, run TEXT NOT NULL, test BOOLEAN NOT NULL, network TEXT NOT NULL, scheme TEXT NOT NULL,
  asset TEXT NOT NULL, symbol TEXT NOT NULL, payer TEXT NOT NULL, pay_to TEXT NOT NULL, price BIGINT NOT NULL,
  metered BOOLEAN NOT NULL, expires BIGINT NOT NULL, locked_until BIGINT NOT NULL, claims TEXT NOT NULL,
  state TEXT NOT NULL, confirmed BOOLEAN NOT NULL, escrowed BOOLEAN NOT NULL, amount BIGINT NOT NULL, atomic TEXT NOT NULL,
  txn TEXT NOT NULL, counts_from BIGINT NOT NULL, sends BIGINT NOT NULL, answered BIGINT NOT NULL,
  delivered BOOLEAN NOT NULL, failure TEXT NOT NULL);
CREATE INDEX payments_by_time ON payments (created, id);
CREATE INDEX payments_by_window ON payments (counts_from, test, state, amount);
CREATE INDEX payments_by_tool ON payments (server, tool, created);
CREATE INDEX payments_by_run ON payments (run) WHERE run <> '';
CREATE INDEX payments_by_claim ON payments (claims) WHERE claims <> '';
CREATE INDEX payments_open ON payments (counts_from) WHERE NOT confirmed AND (state = 'held' OR metered);

CREATE TABLE signatures (payment TEXT PRIMARY KEY, arguments BYTEA, quote BYTEA, wire BYTEA, evidence BYTEA);

CREATE TABLE events (payment TEXT NOT NULL, step BIGINT NOT NULL, at BIGINT NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL, receipt BYTEA,
  PRIMARY KEY (payment, step));

-- id is a payment's, or the key of a named purchase whose result took no new payment.
CREATE TABLE results (id TEXT PRIMARY KEY, keep_until BIGINT NOT NULL, body BYTEA);
CREATE INDEX results_by_age ON results (keep_until);

-- A purchase that has a name, or that has yet to bring a result. Whoever is working on it is its owner.
CREATE TABLE purchases (
  key TEXT PRIMARY KEY, request TEXT NOT NULL, payment TEXT NOT NULL, keep_until BIGINT NOT NULL,
  owner BIGINT NOT NULL, turn BIGINT NOT NULL, lease BIGINT NOT NULL);
CREATE INDEX purchases_by_age ON purchases (keep_until, request);

-- A request that waits for a person. sign_in is the fingerprint of the sign-in that led to it, if one did.
CREATE TABLE approvals (
  id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL UNIQUE, sign_in TEXT NOT NULL, agent TEXT NOT NULL, lock_for BIGINT NOT NULL,
  state TEXT NOT NULL, created BIGINT NOT NULL, expires BIGINT NOT NULL, request BYTEA);
