package paycmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/cmd/x402/internal/batch"
	"x402.example/x402/cmd/x402/internal/batch/output"
	"x402.example/x402/cmd/x402/internal/batch/rows"
	"x402.example/x402/cmd/x402/internal/cli/cmdenv"
	"x402.example/x402/cmd/x402/internal/cli/complete"
	"x402.example/x402/cmd/x402/internal/cli/flags"
	"x402.example/x402/cmd/x402/internal/download"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/cmd/x402/internal/ui"
	"x402.example/x402/fault"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

const (
	defaultJobs = 4
	maxJobs     = 256
)

type batchOptions struct {
	purchaseOptions
	input, output string
	columns       map[string]string
	headers       []string
	// request has the method and the body of a template.
	request           download.Request
	jobs, maxFailures int
	payFirst          bool
}

// NewBatch makes "x402 batch".
func NewBatch(env *cmdenv.Env) *cobra.Command {
	o := batchOptions{input: "-", output: "-", columns: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "batch {[SERVER] TOOL [ARG...] | URL}",
		Short: "Call a tool or a URL for each row of JSON Lines or CSV",
		Long: `Call a tool once for each row, and print one JSON object a row, in input
order. The ARGs are the same for every row. A URL alone is a template: each
{Column} in it, or in the body of -d, is filled in from the row.

One consent covers the run, which slows down when the server asks. With --id,
a run that was killed carries on where it was and buys no row twice, even if
the rows have been reordered.`,
		Example: `  printf 'text\none\none two\n' | x402 batch demo wordcount > counts.jsonl
  x402 batch acme search lang=de --input in.csv --map query=Question --total 2
  x402 batch acme enrich --input rows.jsonl --id nightly-2027-01-02 --yes -j 16
  x402 batch 'https://api.example.com/find?q={Place}' --input in.csv -o out.csv`,
		ValidArgsFunction: complete.Call(env),
		RunE:              func(cmd *cobra.Command, words []string) error { return o.run(cmd.Context(), env, words) },
	}
	o.addFlags(cmd, env)
	flags.AddHeaders(cmd, &o.headers)
	fs := cmd.Flags()
	fs.Var(flags.Word(&o.input, "FILE"), "input", "read the rows from this file, not from a pipe")
	fs.VarP(flags.Word(&o.output, "FILE"), "output", "o", "save the rows in this file: CSV if it ends in .csv")
	fs.Func("map", "take an argument from a column, as `ARG=COLUMN`", o.mapColumn)
	fs.VarP(flags.Word(&o.request.Method, "METHOD"), "request", "X", "a URL's method: GET, or POST if there is a body")
	fs.FuncP("data", "d", "a URL's body, as `TEXT` or @FILE, with placeholders", o.addData)
	fs.VarP(flags.Parsed(&o.jobs, "N", parseJobs), "jobs", "j", "how many rows to run at a time (default 4)")
	fs.Var(flags.Parsed(&o.options.MinInterval, "N/s", parseRate), "rate", "send at most this many requests: 5/s, 100/min")
	fs.Var(flags.Parsed(&o.maxFailures, "N", parseMaxFailures), "max-failures",
		"stop after this many failures in a row; 0 is never")
	fs.Var(flags.Dollars(&o.options.RunTotal), "total", "the most that the run, and its reruns with --id, may cost")
	o.addCheckFlag(cmd)
	fs.BoolVar(&o.payFirst, "pay-first", false, "pay the last price seen, in one request a row")
	fs.Lookup("pay-again").Usage = "sign anew for paid rows that have no result"
	return cmd
}

func (o *batchOptions) addData(value string) error {
	name, isFile := strings.CutPrefix(value, "@")
	if isFile && name == "-" {
		return fault.Usage.New("a batch's body cannot come from standard input, which is for the rows")
	}
	o.request.Body = append(o.request.Body, download.BodyPart{Value: name, IsFile: isFile})
	return nil
}

func (o *batchOptions) mapColumn(s string) error {
	name, column, _ := strings.Cut(s, "=")
	name, column = strings.TrimSpace(name), strings.TrimSpace(column)
	if name == "" || column == "" {
		return fault.Usage.New("write it as ARG=COLUMN")
	}
	if _, twice := o.columns[name]; twice {
		return fault.Usage.New("argument %q is given twice", name)
	}
	o.columns[name] = column
	return nil
}

func parseJobs(s string) (int, error) {
	n, _ := strconv.Atoi(strings.TrimSpace(s)) // zero on failure
	if n < 1 || n > maxJobs {
		return 0, fault.Usage.New("%q is not a whole number from 1 to %d", s, maxJobs)
	}
	return n, nil
}

func parseMaxFailures(s string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil || n < 0 {
		return 0, fault.Usage.New("%q is not a whole number", s)
	}
	return cmp.Or(n, batch.Unlimited), nil
}

// parseRate gives the time between two requests. A bare number is a rate a second.
func parseRate(s string) (time.Duration, error) {
	number, unit, hasUnit := strings.Cut(strings.ToLower(s), "/")
	unit = strings.TrimSpace(unit)
	switch {
	case !hasUnit || unit == "sec":
		unit = "s"
	case unit == "m":
		unit = "min"
	}
	count, _ := strconv.ParseFloat(strings.TrimSpace(number), 64) // zero on failure
	period, err := protocol.ParseDuration(unit)
	interval := float64(period) / count
	if err != nil || !(interval >= 1 && interval <= float64(protocol.Day)) { // which NaN is not
		return 0, fault.Usage.New("%q is not a rate of at least one a day, such as 5/s, 100/min or 1000/h", s)
	}
	return time.Duration(interval), nil
}

func (o *batchOptions) run(ctx context.Context, env *cmdenv.Env, words []string) error {
	env.WarmUp(ctx)
	o.options.RetryOutages = true
	call, err := servers.ParseCall(words)
	if err != nil {
		return err
	}
	input, err := o.openInput(env.IO)
	if err != nil {
		return err
	}
	defer input.Close()
	var file *output.File
	if o.output != "-" {
		file, err = o.createOutput(input)
		if err != nil {
			return err
		}
		defer file.Close()
	}
	target, err := o.newBatchTarget(ctx, env, call)
	if err != nil {
		return err
	}
	source, err := ui.Interruptible(ctx, func() (rowSource, error) { return readRows(input, target.layout) })
	if err != nil {
		return err
	}
	if ignored := source.reader.Ignored; len(ignored) > 0 && target.template == "" {
		env.IO.Warn("Not sent to " + call.Tool + ": " + strings.Join(ignored, ", "))
	}

	writer := o.newRowWriter(env.IO, file, source.reader.Header, target)
	screen := newBatchScreen(env.IO, writer, source.total)
	b := o.newBatch(env.IO, target, source)
	b.Print, b.Consent, b.ListAll = screen.print, screen.ask, writer.commit != nil
	explainWait := sync.OnceFunc(screen.explainWait)
	stopExplaining := context.AfterFunc(ctx, explainWait)
	summary, err := b.Run(ctx)
	stopExplaining()
	if ctx.Err() != nil {
		explainWait() // a run that ends at once must not print its summary first
	}
	screen.bar.Clear()
	err = o.explainStop(summary, err)
	err = o.save(env.IO, writer, summary, err)
	printErr := o.printSummary(env.IO, summary)
	return cmp.Or(err, printErr)
}

// newBatch gives a batch that knows how to read its rows and buy them, but not yet how to print them.
func (o *batchOptions) newBatch(out *ui.Streams, target batchTarget, source rowSource) batch.Batch {
	options := o.requestOptions()
	b := batch.Batch{Next: source.reader.Next, Rows: source.total, Template: target.template, MaxFailures: o.maxFailures}
	b.Purchase = pay.Purchase{
		ID: options.ID, Run: budget.Run{Total: options.RunTotal}, Reuse: options.Reuse, DryRun: options.DryRun,
	}
	b.Jobs = cmp.Or(o.jobs, defaultJobs)
	if target.prepaid {
		b.Jobs = cmp.Or(o.jobs, 1) // rows that find the credit used up together would each buy more
	}
	options.Series = &pay.Series{Jobs: b.Jobs, Calls: b.Rows}
	newRequest := func(row pay.Purchase) rowRequest {
		request := rowRequest{options: options, arguments: row.Arguments}
		request.options.ID, request.options.RunKey = row.ID, row.Run.Key
		return request
	}
	b.Saved = func(ctx context.Context, row pay.Purchase) (pay.Outcome, error) {
		request := newRequest(row)
		if !request.mayBeSaved() {
			return pay.Outcome{}, nil
		}
		request.savedOnly = true
		return target.buy(ctx, request, backend.Caller{})
	}
	shared := o.caller(out)
	shared.Warn, shared.Note = onceEach(shared.Warn), nil // a note on each row would bury the rest
	b.Buy = func(ctx context.Context, row pay.Purchase) (pay.Outcome, error) {
		caller := shared
		caller.Consent, caller.Stop = row.Consent, row.Stop
		return target.buy(ctx, newRequest(row), caller)
	}
	return b
}

func (o *batchOptions) openInput(out *ui.Streams) (*os.File, error) {
	if o.input == "-" {
		if ui.IsTerminal(out.In) {
			return nil, fault.Usage.New("there are no rows to read").WithHint("Name a file with --input, or pipe the rows in.")
		}
		return out.In, nil
	}
	file, err := os.Open(o.input)
	if err != nil {
		return nil, fault.Usage.New("cannot read %.200q: %w", o.input, errors.Unwrap(err))
	}
	return file, nil
}

// createOutput refuses to replace the input, of which the output lacks the titles and whatever was not UTF-8.
func (o *batchOptions) createOutput(input *os.File) (*output.File, error) {
	read, readErr := input.Stat()
	written, writtenErr := os.Stat(o.output)
	if readErr == nil && writtenErr == nil && read.Mode().IsRegular() && os.SameFile(read, written) {
		return nil, fault.Usage.New("%.200q is the input, and would be replaced", o.output).WithHint("Give -o another name.")
	}
	return output.Create(o.output)
}

// rowSource is the rows of a batch. total is 0 for a stream.
type rowSource struct {
	reader *rows.Reader
	total  int
}

// readRows starts on the rows. Those of a file are counted first, so that consent can show what the run may cost.
func readRows(input *os.File, layout rows.Layout) (rowSource, error) {
	var source rowSource
	info, err := input.Stat()
	if err == nil && info.Mode().IsRegular() {
		source.total, err = rows.Count(input, layout)
		if err != nil {
			return source, err
		}
	}
	source.reader, err = rows.NewReader(input, layout)
	return source, err
}
