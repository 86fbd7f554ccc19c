package paycmd

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"x402.example/x402/cmd/x402/internal/args"
	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/cmd/x402/internal/batch/output"
	"x402.example/x402/cmd/x402/internal/batch/rows"
	"x402.example/x402/cmd/x402/internal/batch/template"
	"x402.example/x402/cmd/x402/internal/cli/cmdenv"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// batchTarget is what a batch's rows are bought from: a tool, or a URL template.
type batchTarget struct {
	layout rows.Layout
	// template is empty for a tool.
	template protocol.Endpoint
	prepaid  bool
	buy      func(context.Context, rowRequest, backend.Caller) (pay.Outcome, error)
	// fields turns a result into a spreadsheet's columns.
	fields func(result json.RawMessage, payment string) []output.Field
}

// rowRequest is what a row adds to the request that all rows share.
type rowRequest struct {
	options   backend.Options
	arguments json.RawMessage
	savedOnly bool
}

func (r rowRequest) mayBeSaved() bool { return r.options.ID != "" || r.options.Reuse != 0 }

func (o *batchOptions) newBatchTarget(ctx context.Context, env *cmdenv.Env, call servers.Call) (batchTarget, error) {
	if call.Server == "" && strings.Contains(call.Tool, "://") {
		return o.templateTarget(env, call)
	}
	return o.toolTarget(ctx, env, call)
}

func (o *batchOptions) toolTarget(ctx context.Context, env *cmdenv.Env, call servers.Call) (batchTarget, error) {
	if o.request.Method != "" || o.request.Body != nil {
		return batchTarget{}, fault.Usage.New("-X and -d are for a URL template, and %.80q is a tool", call.Tool)
	}
	fixed, err := parseFixed(call.Args)
	if err != nil {
		return batchTarget{}, err
	}
	server, err := newTarget(call.Server, o.headers)
	if err != nil {
		return batchTarget{}, err
	}
	wallet := env.Backend()
	schemaRequest := backend.SchemaRequest{Target: server, Tool: call.Tool, Options: o.requestOptions()}
	tool, err := wallet.Schema(ctx, schemaRequest)
	if err != nil {
		return batchTarget{}, err
	}

	target := batchTarget{prepaid: tool.Prepaid, fields: output.ToolFields}
	target.layout = rows.Layout{Schemas: rowSchemas(ctx, wallet, schemaRequest, tool), Columns: o.columns}
	if len(call.Args) > 0 {
		typed, err := fixed.Typed(target.layout.Schemas.Fresh())
		if err != nil {
			return batchTarget{}, err
		}
		target.layout.Fixed = rawjson.Members(typed)
	}
	for name := range o.columns {
		if target.layout.Fixed[name] != nil {
			return batchTarget{}, fault.Usage.New("argument %q is given twice: on the command line, and by --map", name)
		}
	}
	target.buy = func(ctx context.Context, row rowRequest, caller backend.Caller) (pay.Outcome, error) {
		request := backend.CallRequest{Target: server, Tool: call.Tool, PayFirst: o.payFirst}
		request.Options, request.Arguments = row.options, row.arguments
		request.SavedOnly, request.SavedFirst = row.savedOnly, row.mayBeSaved()
		return wallet.Call(ctx, request, caller)
	}
	return target, nil
}

// parseFixed reads the arguments that are the same for every row.
func parseFixed(words []string) (*args.Input, error) {
	for _, word := range words {
		if !strings.ContainsAny(word, "={") {
			return nil, fault.Usage.New("a batch takes its arguments from its rows and from name=text, not from %.40q", word).
				WithHint("Name the file with --input.")
		}
		if strings.HasSuffix(word, "=@-") {
			return nil, fault.Usage.New("a batch's argument cannot come from standard input, which is for the rows")
		}
	}
	return args.Parse(words, "", nil)
}

// rowSchemas gives the schema that is known, and a way to ask for it afresh, once.
func rowSchemas(
	ctx context.Context, wallet backend.Backend, request backend.SchemaRequest, tool backend.ToolSchema,
) rows.Schemas {
	compile := func(tool backend.ToolSchema) *args.Schema {
		if request.NoCheck {
			return args.Compile(tool.Input).Unchecked()
		}
		return args.Compile(tool.Input)
	}
	known := compile(tool)
	request.Refresh = true
	fresh := sync.OnceValue(func() *args.Schema {
		tool, err := wallet.Schema(ctx, request)
		if err != nil {
			return known
		}
		return compile(tool)
	})
	return rows.Schemas{Known: known, Fresh: fresh}
}

func (o *batchOptions) templateTarget(env *cmdenv.Env, call servers.Call) (batchTarget, error) {
	if err := o.checkTemplateFlags(call); err != nil {
		return batchTarget{}, err
	}
	shared, body, err := o.sharedRequest()
	if err != nil {
		return batchTarget{}, err
	}
	form, err := template.Parse(call.Tool, body, shared.Header.Get("Content-Type"))
	if err != nil {
		return batchTarget{}, err
	}
	target := batchTarget{template: form.Endpoint(), fields: output.HTTPFields}
	target.layout, err = o.templateLayout(form)
	if err != nil {
		return batchTarget{}, err
	}

	wallet := env.Backend()
	target.buy = func(ctx context.Context, row rowRequest, caller backend.Caller) (pay.Outcome, error) {
		filled, err := form.Fill(row.arguments)
		if err != nil {
			return pay.Outcome{}, err
		}
		request := shared
		request.Options, request.URL = row.options, filled.URL
		request.SavedOnly, request.SavedFirst = row.savedOnly, row.mayBeSaved()
		if o.request.Body != nil {
			request.Body = io.NopCloser(strings.NewReader(filled.Body))
		}
		fetched, err := wallet.Fetch(ctx, request, caller)
		return fetched.Outcome, err
	}
	return target, nil
}

func (o *batchOptions) checkTemplateFlags(call servers.Call) error {
	if len(call.Args) > 0 {
		return fault.Usage.New("a URL template takes no arguments, such as %.40q", call.Args[0]).
			WithHint("Write them in the URL or in -d. For an MCP server, name the tool after the URL.")
	}
	if o.payFirst {
		return fault.Usage.New("--pay-first is for a tool: no price is remembered for a URL")
	}
	for _, line := range o.headers {
		if template.HasPlaceholder(strings.ReplaceAll(line, "${", "")) {
			return fault.Usage.New("a header is the same for every row, and cannot have a {Column}")
		}
	}
	return nil
}

// sharedRequest gives the method and the headers, as fetch would send them, and the body with its placeholders.
func (o *batchOptions) sharedRequest() (shared backend.FetchRequest, body string, err error) {
	o.request.Header, err = servers.ParseHeaders(o.headers)
	if err != nil {
		return shared, "", err
	}
	o.request.URL = &url.URL{} // each row has its own
	req, err := o.request.HTTP(nil)
	if err != nil {
		return shared, "", err
	}
	shared = backend.FetchRequest{Method: req.Method, MethodNamed: o.request.Method != "", Header: req.Header}
	if req.Body == nil {
		return shared, "", nil
	}
	defer req.Body.Close()
	content, err := io.ReadAll(io.LimitReader(req.Body, protocol.MaxMessageBytes+1))
	if err != nil {
		return shared, "", fault.Usage.New("cannot read the body: %w", err)
	}
	if len(content) > protocol.MaxMessageBytes {
		return shared, "", fault.Usage.New("the body is larger than the limit of %d MiB", protocol.MaxMessageBytes>>20)
	}
	return shared, string(content), nil
}

func (o *batchOptions) templateLayout(form *template.Template) (rows.Layout, error) {
	columns := form.Columns()
	placeholders := slices.Collect(maps.Values(columns))
	for name := range o.columns {
		if !slices.Contains(placeholders, name) {
			return rows.Layout{}, fault.Usage.New("--map names %q, and the template has no {%s}", name, name)
		}
	}
	for key, placeholder := range columns {
		if mapped, found := o.columns[placeholder]; found {
			columns[key] = mapped
		}
	}
	schema := args.Compile(form.Schema())
	return rows.Layout{
		Schemas: rows.Schemas{Known: schema, Fresh: func() *args.Schema { return schema }},
		Columns: columns,
		Check: func(arguments json.RawMessage) error {
			_, err := form.Fill(arguments)
			return err
		},
	}, nil
}
