// Package wire sends one JSON-RPC request over one of mcp-go's transports, and gives the reply as the server wrote it.
// Everything that works round those transports is here, and nothing here knows of tools, dialects or handshakes.
//
// mcp-go writes the requests, parses event streams, resumes them, and dispatches what a server sends unasked.
// Replies are taken from beneath it: by an http.RoundTripper (interceptor.go), or by a reader of lines (filter.go).
// Each is stored in its request's exchange (exchange.go). To end mcp-go's wait, the interceptor then returns
// errIntercepted, though all went well, and the filter passes on an empty reply in place of the real one.
//
// It also adds the bearer token and the server's cookies (credentials.go), and reads the standalone stream (listen.go).
//
// # Why
//
// Left to itself, mcp-go would:
//
//   - round the numbers in an error's data, where a challenge may be;
//   - hide the status and headers of an HTTP response, where a challenge or a receipt may be;
//   - take a reply to another request for this one's;
//   - read a line of any length from a child process;
//   - cancel an HTTP request as soon as its reply has come, and so lose the connection;
//   - give a person 30 seconds to answer a server's question;
//   - give up on a reply over HTTP+SSE after 60 seconds, though it may have been paid for.
//
// It also parses a large reply several times.
//
// # What is relied on
//
// None of this is documented by mcp-go:
//
//   - Every HTTP request goes through the client that it was given, with the values of the call's context. The first
//     is the call. A later POST answers the server, and a later GET resumes the stream.
//   - An error from the RoundTripper ends the call, and nothing is sent again.
//   - A streamable HTTP transport works without Start, and leaves nothing running without Close.
//   - A reply with only an id and an empty result ends the wait, on every transport.
//   - A stream that ends with io.EOF is resumed. One that ends with fs.ErrClosed is not, and on stdio is not logged.
//   - A handler that returns neither an answer nor an error has nothing sent.
//   - An answer reaches the RoundTripper even after the handler's 30 seconds.
//
// mcpgo_test.go has a test of mcp-go alone for each line of both lists. When an upgrade fails one of the first, a
// workaround can go. When it fails one of the second, this package is broken.
package wire
