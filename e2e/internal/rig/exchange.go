package rig

import (
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"sync"
)

// An Exchange is one HTTP request to an [Upstream], and the means to answer it.
// What is written after its handler has returned is dropped.
type Exchange struct {
	W                http.ResponseWriter
	R                *http.Request
	Body, ID, Params JSON
	Method           string // GET, DELETE or the JSON-RPC method; empty for a response
	Session          string

	upstream         *Upstream
	mu               sync.Mutex
	streaming, ended bool
}

// Done is closed when the connection drops or the handler returns.
func (x *Exchange) Done() <-chan struct{} { return x.R.Context().Done() }

// Result answers with result. In the stateless era it adds the required members that result lacks.
func (x *Exchange) Result(result JSON) {
	if x.upstream.script.Revision >= Stateless && result.Get("resultType") == "" {
		cacheable := strings.HasSuffix(x.Method, "/list") || x.Method == "server/discover" || x.Method == "resources/read"
		if cacheable && result.Get("ttlMs") == "" {
			result = result.With(`"ttlMs":0,"cacheScope":"public"`)
		}
		result = result.With(`"resultType":"complete"`)
	}
	x.Reply(http.StatusOK, Response(x.ID, result))
}

// Fail answers with a JSON-RPC error object.
func (x *Exchange) Fail(status int, object JSON) {
	x.Reply(status, `{"jsonrpc":"2.0","id":`+cmp.Or(x.ID, "null")+`,"error":`+object+"}")
}

// Reply answers with message as it is: as an event if a stream has begun, and otherwise as JSON.
func (x *Exchange) Reply(status int, message JSON) {
	x.mu.Lock()
	streaming := x.streaming
	if !streaming && !x.ended {
		x.W.Header().Set("Content-Type", "application/json")
		x.W.WriteHeader(status)
		io.WriteString(x.W, string(message))
	}
	x.mu.Unlock()
	if streaming {
		x.Send(message)
	}
}

// Write begins a stream of events if none has begun, and flushes text to it as it is.
func (x *Exchange) Write(text string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return
	}
	if !x.streaming {
		x.streaming = true
		x.W.Header().Set("Content-Type", "text/event-stream")
	}
	io.WriteString(x.W, text)
	http.NewResponseController(x.W).Flush()
}

// Send sends message as an event.
func (x *Exchange) Send(message JSON) {
	x.Write("event: message\ndata: " + strings.ReplaceAll(string(message), "\n", "\ndata: ") + "\n\n")
}

// Notify sends a notification, which on subscriptions/listen names the subscription.
func (x *Exchange) Notify(method string, params JSON) {
	if x.Method == "subscriptions/listen" {
		params = params.With(`"_meta":{"` + MetaPrefix + `subscriptionId":` + x.ID + "}")
	}
	x.Send(Request("", method, params))
}

// Ask sends a request and returns the whole response, which is absent if the connection drops first.
func (x *Exchange) Ask(method string, params JSON) JSON {
	id, answer := Quote(rand.Text()), make(chan JSON, 1)
	x.upstream.asked.Store(x.Session+string(id), answer)
	x.Send(Request(id, method, params))
	select {
	case response := <-answer:
		return response
	case <-x.Done():
		return ""
	}
}

// Hold serves a GET or subscriptions/listen as one of [Upstream.Streams], until the connection drops.
func (x *Exchange) Hold() {
	x.upstream.opening.Lock()
	if x.Method == "subscriptions/listen" {
		x.Notify("notifications/subscriptions/acknowledged", `{"notifications":`+x.Params.Get("notifications")+"}")
	} else {
		x.Write("")
	}
	x.upstream.streams.Store(x, true)
	x.upstream.opening.Unlock()
	defer x.upstream.streams.Delete(x)
	<-x.Done()
}

func (x *Exchange) end() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ended = true
}

// Hang is a handler that never answers.
func Hang(x *Exchange) { <-x.Done() }
