package rig

import (
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
)

// A Handler answers one HTTP request to an [Upstream].
type Handler func(*Exchange)

// Handlers are keyed by JSON-RPC method, or by GET or DELETE.
type Handlers map[string]Handler

// Returns is a handler that always sends this result.
func Returns(result JSON) Handler { return func(x *Exchange) { x.Result(result) } }

// A Script says how an [Upstream] behaves. Without handlers it has one tool, echo, which
// returns the text of its arguments, and its other lists are empty.
type Script struct {
	Revision     Revision // the only one that it speaks; empty is Session
	Capabilities JSON     // absent is tools, prompts, resources, logging and completions
	Instructions string
	On           Handlers
	Before       func(*Exchange) (handled bool) // sees each request before any check does
}

// An Upstream is an MCP server that sends what its script says, byte for byte, and records what it gets.
type Upstream struct {
	*Server

	script   Script
	received Record[*Exchange]
	handlers sync.Map   // Handler by method
	sessions sync.Map   // by id
	asked    sync.Map   // chan JSON by session and request id
	streams  sync.Map   // the open *Exchange of each GET and subscriptions/listen
	opening  sync.Mutex // so that a stream is listed by the time that its client knows of it
}

// NewUpstream starts an upstream with the default script and these handlers.
func NewUpstream(t testing.TB, revision Revision, on Handlers) *Upstream {
	t.Helper()
	return Script{Revision: revision, On: on}.Start(t)
}

// Start starts an upstream that follows the script.
func (s Script) Start(t testing.TB) *Upstream {
	t.Helper()
	s.Revision = cmp.Or(s.Revision, Session)
	s.Capabilities = cmp.Or(s.Capabilities, `{"tools":{"listChanged":true},"prompts":{"listChanged":true},`+
		`"resources":{"listChanged":true,"subscribe":true},"logging":{},"completions":{}}`)
	u := &Upstream{script: s}
	for _, handlers := range []Handlers{u.defaults(), s.On} {
		for method, h := range handlers {
			u.Handle(method, h)
		}
	}
	u.Server = Serve(t, u)
	return u
}

func (u *Upstream) defaults() Handlers {
	on := Handlers{
		"tools/list":               Returns(`{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`),
		"tools/call":               func(x *Exchange) { x.Result(TextResult(string(x.Params.Get("arguments")))) },
		"prompts/list":             Returns(`{"prompts":[]}`),
		"resources/list":           Returns(`{"resources":[]}`),
		"resources/templates/list": Returns(`{"resourceTemplates":[]}`),
	}
	const info = `{"name":"scripted","version":"1"}`
	revision, greeting := Quote(string(u.script.Revision)), `{"capabilities":`+u.script.Capabilities+"}"
	if u.script.Instructions != "" {
		greeting = greeting.With(`"instructions":` + Quote(u.script.Instructions))
	}
	if u.script.Revision >= Stateless {
		on["server/discover"] = Returns(greeting.With(`"supportedVersions":[` + revision + `],"_meta":{"` + MetaPrefix + `serverInfo":` + info + "}"))
		on["subscriptions/listen"] = (*Exchange).Hold
		return on
	}
	on["initialize"] = Returns(greeting.With(`"protocolVersion":` + revision + `,"serverInfo":` + info))
	on["GET"] = (*Exchange).Hold
	on["DELETE"] = func(x *Exchange) { u.sessions.Delete(x.Session) }
	for _, method := range []string{"ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"} {
		on[method] = Returns("{}")
	}
	return on
}

// Handle sets the handler of a method from now on.
func (u *Upstream) Handle(method string, h Handler) { u.handlers.Store(method, h) }

// Received returns the requests with this method so far, refused ones too. Responses have the method "".
func (u *Upstream) Received(method string) []*Exchange {
	return slices.DeleteFunc(u.All(), func(x *Exchange) bool { return x.Method != method })
}

// All returns every request so far.
func (u *Upstream) All() []*Exchange { return u.received.All() }

// Await waits for the nth request with this method, counting from 1.
func (u *Upstream) Await(method string, n int) *Exchange {
	u.t.Helper()
	Eventually(u.t, "the upstream gets "+method, func() bool { return len(u.Received(method)) >= n })
	return u.Received(method)[n-1]
}

// Streams returns the GET and subscriptions/listen streams that are open.
func (u *Upstream) Streams() (open []*Exchange) {
	u.opening.Lock()
	defer u.opening.Unlock()
	for x := range u.streams.Range {
		open = append(open, x.(*Exchange))
	}
	return open
}

// Broadcast sends a notification on each of [Upstream.Streams].
func (u *Upstream) Broadcast(method string, params JSON) {
	for _, x := range u.Streams() {
		x.Notify(method, params)
	}
}

// Forget loses every session.
func (u *Upstream) Forget() { u.sessions.Clear() }

// Restart kills the upstream if it runs, and starts it again without its sessions.
func (u *Upstream) Restart() {
	u.Kill()
	u.Forget()
	u.Listen(u)
}

func (u *Upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	members := JSON(text).Members()
	x := &Exchange{
		W: w, R: r, Body: JSON(text), ID: members["id"], Method: members["method"].Text(), Params: members["params"],
		Session: r.Header.Get("Mcp-Session-Id"), upstream: u,
	}
	defer x.end()
	if r.Method != http.MethodPost {
		x.Method = r.Method
	}
	opens := x.Method == "initialize" && u.script.Revision < Stateless
	if opens {
		x.Session = rand.Text()
	}
	u.received.Add(x)
	if u.script.Before != nil && u.script.Before(x) {
		return
	}
	if opens {
		u.sessions.Store(x.Session, true)
		w.Header().Set("Mcp-Session-Id", x.Session)
	}
	if u.admits(x) {
		u.dispatch(x)
	}
}

func (u *Upstream) admits(x *Exchange) bool {
	_, live := u.sessions.Load(x.Session)
	switch stateless := u.script.Revision >= Stateless; {
	case stateless && x.R.Method != http.MethodPost:
		x.W.WriteHeader(http.StatusMethodNotAllowed)
	case stateless && x.Method == "initialize":
		x.Fail(http.StatusNotFound, `{"code":-32601,"message":"Method not found"}`)
	case stateless && x.ID != "" && x.Params.Text("_meta", MetaPrefix+"protocolVersion") != string(u.script.Revision):
		x.Fail(http.StatusBadRequest, `{"code":-32602,"message":"_meta lacks the protocol version"}`)
	case stateless && x.R.Header.Get("Mcp-Method") != x.Method:
		x.Fail(http.StatusBadRequest, `{"code":-32020,"message":"Mcp-Method differs from the body"}`)
	case !stateless && x.Session == "":
		x.Fail(http.StatusBadRequest, `{"code":-32000,"message":"Bad Request: Mcp-Session-Id header is required"}`)
	case !stateless && !live:
		x.Fail(http.StatusNotFound, `{"code":-32001,"message":"Session not found"}`)
	default:
		return true
	}
	return false
}

func (u *Upstream) dispatch(x *Exchange) {
	if h, ok := u.handlers.Load(x.Method); ok {
		h.(Handler)(x)
		return
	}
	if x.Method != "" && x.ID != "" {
		x.Fail(Pick(u.script.Revision, http.StatusOK, http.StatusNotFound), `{"code":-32601,"message":"Method not found"}`)
		return
	}
	if answer, ok := u.asked.LoadAndDelete(x.Session + string(x.ID)); ok {
		answer.(chan JSON) <- x.Body
	}
	x.W.WriteHeader(http.StatusAccepted)
}

// Sessions returns the distinct sessions in which the upstream got this method.
func (u *Upstream) Sessions(method string) (sessions []string) {
	for _, x := range u.Received(method) {
		sessions = append(sessions, x.Session)
	}
	return slices.Compact(slices.Sorted(slices.Values(sessions)))
}

// Stream waits until a session has one GET stream, which is none of the old ones.
func (u *Upstream) Stream(session string, old ...*Exchange) *Exchange {
	u.t.Helper()
	var open []*Exchange
	Eventually(u.t, "the upstream session has one stream", func() bool {
		open = slices.DeleteFunc(u.Streams(), func(x *Exchange) bool { return x.Session != session })
		return len(open) == 1 && !slices.Contains(old, open[0])
	})
	return open[0]
}
