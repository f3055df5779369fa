package rig

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// MetaPrefix begins the _meta keys that MCP reserves.
const MetaPrefix = "io.modelcontextprotocol/"

// ClientOptions say who a client is. The zero value is anonymous, and declares nothing.
type ClientOptions struct {
	Token        string      // sent as a bearer token
	Capabilities JSON        // as declared
	Header       http.Header // on every request
}

// A Client sends JSON-RPC exactly as it is given. It is safe for concurrent use while its fields stay as they are.
type Client struct {
	ClientOptions
	URL       string
	Revision  Revision
	SessionID string
	Greeting  JSON // the result of initialize

	t    testing.TB
	http *http.Client
	ids  atomic.Int64
}

// Connect returns an anonymous client that, in the session era, has shaken hands.
func Connect(t testing.TB, url string, revision Revision) *Client {
	t.Helper()
	return ClientOptions{}.Connect(t, url, revision)
}

// Connect is like the function [Connect], with these options.
func (o ClientOptions) Connect(t testing.TB, url string, revision Revision) *Client {
	t.Helper()
	c := o.New(t, url, revision)
	if revision < Stateless {
		reply := c.Initialize()
		c.Greeting, c.SessionID = reply.Result(), reply.Header.Get("Mcp-Session-Id")
		c.Notify("notifications/initialized", "")
	}
	return c
}

// New returns a client that has sent nothing.
func (o ClientOptions) New(t testing.TB, url string, revision Revision) *Client {
	o.Capabilities = cmp.Or(o.Capabilities, "{}")
	return &Client{ClientOptions: o, URL: url, Revision: revision, t: t, http: HTTPClient(t)}
}

// Initialize sends initialize, and keeps nothing of the reply.
func (c *Client) Initialize() *Reply {
	c.t.Helper()
	return c.Call("initialize", `{"protocolVersion":"`+JSON(c.Revision)+`","capabilities":`+c.Capabilities+`,"clientInfo":{"name":"rig","version":"1"}}`)
}

// Meta returns the members that the client's era demands in _meta.
func (c *Client) Meta() JSON {
	return Pick(c.Revision, "", `"`+MetaPrefix+`protocolVersion":"`+JSON(c.Revision)+`","`+MetaPrefix+`clientCapabilities":`+c.Capabilities+
		`,"`+MetaPrefix+`clientInfo":{"name":"rig","version":"1"}`)
}

// Message returns a request with a new id, and with [Client.Meta] added to params, which may be absent.
func (c *Client) Message(method string, params JSON) JSON {
	if meta := params.Get("_meta"); meta != "" {
		params = JSON(strings.Replace(string(params), `"_meta":`+string(meta), `"_meta":`+string(meta.With(c.Meta())), 1))
	} else if c.Meta() != "" {
		params = params.With(`"_meta":{` + c.Meta() + "}")
	}
	return Request(JSON(strconv.FormatInt(c.ids.Add(1), 10)), method, params)
}

// Call sends a request and reads the whole reply.
func (c *Client) Call(method string, params JSON) *Reply {
	c.t.Helper()
	return c.Open(method, params).Wait()
}

// Tool calls a tool. arguments may be absent.
func (c *Client) Tool(name string, arguments JSON) *Reply {
	c.t.Helper()
	return c.Call("tools/call", `{"name":`+Quote(name)+`,"arguments":`+cmp.Or(arguments, "{}")+"}")
}

// Open sends a request, and returns without waiting for anything.
func (c *Client) Open(method string, params JSON) *Stream {
	return c.Do(c.NewRequest(http.MethodPost, c.Message(method, params)))
}

// Post sends body as it is, and reads the whole reply.
func (c *Client) Post(body JSON) *Reply {
	c.t.Helper()
	return c.Do(c.NewRequest(http.MethodPost, body)).Wait()
}

// Notify sends a notification, which must be accepted.
func (c *Client) Notify(method string, params JSON) {
	c.t.Helper()
	c.Post(Request("", method, params)).WantStatus(http.StatusAccepted)
}

// Answer sends the result of a request that the server made, which must be accepted.
func (c *Client) Answer(request, result JSON) {
	c.t.Helper()
	c.Post(Response(request.Get("id"), result)).WantStatus(http.StatusAccepted)
}

// Listen opens the stream for changes: a GET, or else subscriptions/listen for these
// notifications, whose acknowledgement it reads.
func (c *Client) Listen(notifications JSON) *Stream {
	c.t.Helper()
	if c.Revision < Stateless {
		s := c.Do(c.NewRequest(http.MethodGet, ""))
		s.Head().WantStatus(http.StatusOK)
		return s
	}
	s := c.Open("subscriptions/listen", `{"notifications":`+cmp.Or(notifications, "{}")+"}")
	if first := s.Next(); first.Text("method") != "notifications/subscriptions/acknowledged" {
		c.t.Fatalf("subscriptions/listen began with %s", first)
	}
	return s
}

// Delete ends the session.
func (c *Client) Delete() *Reply {
	c.t.Helper()
	return c.Do(c.NewRequest(http.MethodDelete, "")).Wait()
}

// NewRequest returns a request with the headers that the client's era demands, to alter and pass to [Client.Do].
func (c *Client) NewRequest(method string, body JSON) *http.Request {
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.URL, strings.NewReader(string(body)))
	if err != nil {
		c.t.Fatal(err)
	}
	set := func(name, value string) {
		if value != "" {
			r.Header.Set(name, value)
		}
	}
	set("Content-Type", "application/json")
	set("Accept", "application/json, text/event-stream")
	set("Mcp-Session-Id", c.SessionID)
	if c.Token != "" {
		set("Authorization", "Bearer "+c.Token)
	}
	if c.Revision >= Stateless || c.Greeting != "" || c.SessionID != "" {
		set("Mcp-Protocol-Version", string(c.Revision))
	}
	if c.Revision >= Stateless {
		params := body.Get("params")
		set("Mcp-Method", body.Text("method"))
		set("Mcp-Name", cmp.Or(params.Text("name"), params.Text("uri"), params.Text("taskId")))
	}
	maps.Copy(r.Header, c.Header)
	return r
}

// Do sends r, and returns without waiting for anything.
func (c *Client) Do(r *http.Request) *Stream {
	ctx, cancel := context.WithCancel(r.Context())
	s := &Stream{t: c.t, cancel: cancel, head: make(chan struct{}), messages: make(chan JSON, 256), reply: Reply{t: c.t}}
	go s.read(c.http, r.WithContext(ctx))
	return s
}

// Get fetches a page. header holds names and values in turn.
func Get(t testing.TB, url string, header ...string) *Reply {
	t.Helper()
	c := ClientOptions{}.New(t, url, Session)
	r := c.NewRequest(http.MethodGet, "")
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	r.Host = r.Header.Get("Host")
	return c.Do(r).Wait()
}
