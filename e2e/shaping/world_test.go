// Package shaping tests, from outside, which tools a gateway offers: shaping, views, search and the lock file.
package shaping

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

const (
	toolsChanged  = "notifications/tools/list_changed"
	invalidParams = -32602
)

// A world is a gateway with clients of one era.
type world struct {
	*rig.Gateway
	t   *testing.T
	era rig.Revision
}

func inBothEras(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for _, era := range rig.Eras {
		t.Run(era.Era(), func(t *testing.T) {
			t.Parallel()
			test(t, &world{t: t, era: era})
		})
	}
}

func document(format string, args ...any) string {
	return `{"audit":{"sinks":[{"type":"stdout"}]},` + fmt.Sprintf(format, args...) + "}"
}

func (w *world) start(format string, args ...any) {
	w.t.Helper()
	w.Gateway = rig.Start(w.t, "%s", document(format, args...))
}

func (w *world) reload(format string, args ...any) {
	w.t.Helper()
	if err := w.Reload("%s", document(format, args...)); err != nil {
		w.t.Fatal(err)
	}
}

// connect takes what follows the MCP path.
func (w *world) connect(view string) *rig.Client {
	w.t.Helper()
	return rig.Connect(w.t, w.URL+view, w.era)
}

// denied checks a denial and its audit event, which it returns.
func (w *world) denied(r *rig.Reply, reason string) rig.JSON {
	w.t.Helper()
	data := r.WantStatus(http.StatusOK).WantError(rig.Pick(w.era, -32042, -31042)).Get("data")
	event := w.Event("requestId", data.Text("requestId"))
	if data.Text("reason") != reason || event.Text("reason") != reason || event.Text("decision") != "deny" {
		w.t.Errorf("want a denial for %s; got %s, audited as %s", reason, r.Body, event)
	}
	return event
}

// A store is an upstream that answers any call, listed or not, with its id, the tool and the arguments.
type store struct {
	*rig.Upstream
	id string
}

func (w *world) store(id string, tools ...rig.JSON) *store {
	s := &store{id: id, Upstream: rig.NewUpstream(w.t, w.era, rig.Handlers{"tools/call": func(x *rig.Exchange) {
		x.Result(rig.TextResult(strings.TrimSuffix(fmt.Sprint(id, " ", x.Params.Text("name"), " ", x.Params.Get("arguments")), " {}")))
	}})}
	s.offer(tools...)
	return s
}

func (s *store) offer(tools ...rig.JSON) { s.Handle("tools/list", rig.Returns(list(tools...))) }

// with returns the store's entry in upstreams, with further members.
func (s *store) with(members string) string { return entry(s.id, s.URL, members) }

func (s *store) String() string { return s.with("") }

// called returns the tools of the calls that reached the store.
func (s *store) called() (tools []string) {
	for _, x := range s.Received("tools/call") {
		tools = append(tools, x.Params.Text("name"))
	}
	return tools
}

func entry(id, url, members string) string {
	return fmt.Sprintf(`{"id":%[1]q,"namespace":%[1]q,"url":%q,%s}`, id, url, members)
}

func tool(name, description string) rig.JSON {
	return `{"name":` + rig.Quote(name) + `,"description":` + rig.Quote(description) + `,"inputSchema":{"type":"object"}}`
}

func list(tools ...rig.JSON) rig.JSON {
	texts := make([]string, len(tools))
	for i, tool := range tools {
		texts[i] = string(tool)
	}
	return rig.JSON(`{"tools":[` + strings.Join(texts, ",") + "]}")
}

func names(c *rig.Client) []string {
	return c.Call("tools/list", "").Result().Get("tools").Each("name")
}

func find(c *rig.Client, query string, limit int) []string {
	arguments := rig.JSON(fmt.Sprintf(`{"query":%s,"limit":%d}`, rig.Quote(query), limit))
	return c.Tool("search_tools", arguments).Result().Get("structuredContent", "tools").Each("name")
}

// through calls a tool by way of call_tool.
func through(c *rig.Client, name string, arguments rig.JSON) *rig.Reply {
	return c.Tool("call_tool", `{"name":`+rig.Quote(name)+`,"arguments":`+arguments+"}")
}

func watch(c *rig.Client) *rig.Stream { return c.Listen(`{"toolsListChanged":true}`) }
