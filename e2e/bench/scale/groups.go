package main

import (
	"slices"

	"x402.example/x402/e2e/rig"
)

func groups(seller string) []group {
	paid := local("a paid call", "call "+seller+" exact text=a --yes", 51)
	return slices.Concat(recordGroups(seller, paid), inputGroups(seller), []group{
		{"file wallets", []int{1}, 0, fileWallet, []command{local(paid.title, paid.line, 5)}},
	})
}

// recordGroups vary how much is stored.
func recordGroups(seller string, paid command) []group {
	plain := func(line string, runs int) command { return local("`"+line+"`", line, runs) }
	payments := func(h *home, size int) {
		addPayments(h, size)
		h.grant(seller)
	}
	agents := func(h *home, size int) {
		h.grant(seller)
		addAgents(h, size)
	}
	status, csv, byMonth := plain("status", 5), plain("history --csv", 0), plain("history --by month", 3)
	return []group{
		{"payments", []int{0, 100_000, 1_000_000}, 0, payments, []command{
			local("`--dry-run`, for a new payee", "call "+seller+" exact text=a --dry-run", 5), // before it is paid
			paid, plain("budget show", 21), status, status.throughWallet(), plain("history --since 1d", 3),
			csv, csv.throughWallet(), plain("history --by server", 3), byMonth, byMonth.throughWallet(),
			plain("history --by payee", 0), plain("history --by purchase", 0),
		}},
		{"old payments", []int{10_000, 100_000}, 1_000_000, addPayments, []command{
			local("`backup`", "backup ledger-N.backup", 0),
			local("`history prune`", "history prune --before 2d --yes", 0),
			local("`restore`", "restore ledger-N.backup", 0),
		}},
		{"sales", []int{10_000, 100_000}, 1_000_000, addSales, []command{
			local("`sales`", "sales --store sales-N.db", 0),
			local("`sales --csv`", "sales --store sales-N.db --csv", 0),
			local("`sales --by payer`", "sales --store sales-N.db --by payer", 0),
		}},
		{"agents", []int{10, 500, 5000}, 0, agents, []command{
			plain("agent list", 3), local("`agent add`", "agent add another --server shop --budget 1 --max-amount 0.01", 0),
			plain("approve --list", 3), status, status.throughWallet(), plain("budget show", 3),
			local(paid.title, "call shop exact text=a", 21).throughWallet(),
		}},
		{"rules", []int{0, 1000, 10_000}, 0, addRules, []command{paid, plain("policy list", 5)}},
	}
}

// inputGroups vary how much a server or a file brings.
func inputGroups(seller string) []group {
	tools := local("`tools`", "tools shop", 5)
	manyToolsShop := func(h *home, size int) { h.grant(manyTools(size)) }

	large := largeResults(5, 50)
	largeShop := func(h *home, _ int) { h.grant(large) }
	report := "call " + large + "/N report --yes"
	fetch := local("a paid `fetch`", "fetch "+large+"/N --yes", 5)

	batch := "batch " + seller + " exact --input rows-N.csv --jobs 16 --yes --id first"
	api, slowAPI := serveAPI(0), serveAPI(20)
	const find = "/find?q={text} --input rows-N.csv --yes -o out.csv"
	httpBatch := local("a paid `batch` of a URL, with `-o out.csv`", "batch "+api+find+" --jobs 16 --id first", 0)
	apiShop := func(h *home, size int) {
		writeRows(h, size)
		h.grant(api)
	}
	return []group{
		{"tools", []int{5, 500, 5000}, 0, manyToolsShop, []command{
			tools, tools.throughWallet(), local("a free call", "call shop tool4 query=a", 21),
			local("completion", "__complete call shop tool", 21),
		}},
		{"MB", []int{5, 50}, 0, largeShop, []command{
			local("a paid result", report, 5), local("the same with `--json`", report+" --json", 5),
			fetch, fetch.throughWallet(),
		}},
		{"rows", []int{1000, 10_000}, 100_000, writeRows, []command{
			local("a paid `batch` with `--id`, 16 jobs", batch, 0), local("its rerun", batch, 0),
		}},
		{"HTTP rows", []int{1000, 10_000}, 100_000, apiShop, []command{httpBatch, httpBatch.throughWallet()}},
		// A row is two requests, so the server's own limit is 100 ms a row.
		{"rows at 20/s", []int{100}, 500, writeRows, []command{
			local("a paid `batch` from a server that allows 20 requests a second", "batch "+slowAPI+find, 0),
		}},
	}
}

func serveAPI(perSecond int) string {
	url, _ := rig.Listen(&rig.API{Facilitator: &rig.Instant{}, PayTo: rig.NewAddress(), PerSecond: perSecond})
	return url
}
