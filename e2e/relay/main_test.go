// Package relay tests from outside how the gateway carries MCP between clients and upstreams.
package relay

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/foldmcp/fold/e2e/internal/rig"
	"github.com/foldmcp/fold/e2e/internal/rig/matrix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryFeatureInEveryPairOfEras(t *testing.T) {
	t.Parallel()
	matrix.Run(t, func(t *testing.T, config string) string { return rig.Start(t, "%s", config).URL })
}

const auditToStdout = `"audit":{"sinks":[{"type":"stdout"}]}`

// passthrough starts a gateway for one upstream, whose entry also has these members.
func passthrough(t *testing.T, url string, members ...string) *rig.Gateway {
	t.Helper()
	return rig.Start(t, `{"upstreams":[{"id":"a","url":%q,%s}],`+auditToStdout+`}`, url, strings.Join(members, ","))
}

// federation starts a gateway whose upstreams have the ids and namespaces a, b and so on.
// sections go at the top level of its configuration.
func federation(t *testing.T, sections string, upstreams ...*rig.Upstream) *rig.Gateway {
	t.Helper()
	var entries []string
	for i, u := range upstreams {
		entries = append(entries, fmt.Sprintf(`{"id":"%c","namespace":"%[1]c","url":%q}`, 'a'+i, u.URL))
	}
	return rig.Start(t, `{"upstreams":[%s],%s}`, strings.Join(entries, ","), sections)
}

func eachPair(t *testing.T, run func(t *testing.T, client, upstream rig.Revision)) {
	rig.EachEra(t, func(t *testing.T, client rig.Revision) {
		for _, upstream := range rig.Eras {
			t.Run("to "+upstream.Era(), func(t *testing.T) {
				t.Parallel()
				run(t, client, upstream)
			})
		}
	})
}

func lacks[T ~string](t *testing.T, text T, part string) {
	t.Helper()
	if strings.Contains(string(text), part) {
		t.Errorf("%.600s holds %.600s", text, part)
	}
}

func unavailable(client rig.Revision) int { return rig.Pick(client, -32041, -31041) }

// tools is a result of tools/list.
func tools(names ...string) rig.JSON {
	var items []string
	for _, name := range names {
		items = append(items, `{"name":`+string(rig.Quote(name))+`,"inputSchema":{"type":"object"}}`)
	}
	return rig.JSON(`{"tools":[` + strings.Join(items, ",") + "]}")
}

func toolNames(t *testing.T, c *rig.Client) []string {
	t.Helper()
	return c.Call("tools/list", "").Result().Get("tools").Each("name")
}

// heldUntil is a handler that waits for release to be closed.
func heldUntil(release <-chan struct{}, result rig.JSON) rig.Handler {
	return func(x *rig.Exchange) {
		select {
		case <-release:
			x.Result(result)
		case <-x.Done():
		}
	}
}

func status(code int) rig.Handler { return func(x *rig.Exchange) { x.W.WriteHeader(code) } }

const (
	echoCall = `{"name":"echo","arguments":{}}`
	question = `{"message":"name?","requestedSchema":{"type":"object","properties":{}}}`
	accepted = `{"action":"accept"}`
)

var asked = rig.ClientOptions{Capabilities: `{"elicitation":{"form":{},"url":{}}}`}

// elicit is a session-era tool that asks once, and returns the client's action.
func elicit(x *rig.Exchange) {
	x.Result(rig.TextResult(x.Ask("elicitation/create", question).Text("result", "action")))
}

// retry returns the params that repeat a call and accept all that result asks for.
func retry(params, result rig.JSON) rig.JSON {
	responses := rig.JSON("{}")
	for key := range result.Get("inputRequests").Members() {
		responses = responses.With(rig.Quote(key) + ":" + accepted)
	}
	if state := result.Get("requestState"); state != "" {
		params = params.With(`"requestState":` + state)
	}
	return params.With(`"inputResponses":` + responses)
}

// callWithInput makes a call that asks for input once, and runs meanwhile before it accepts.
func callWithInput(t *testing.T, c *rig.Client, params rig.JSON, meanwhile func()) *rig.Reply {
	t.Helper()
	return withInput(t, c, "tools/call", params, meanwhile)
}

func withInput(t *testing.T, c *rig.Client, method string, params rig.JSON, meanwhile func()) *rig.Reply {
	t.Helper()
	call := c.Open(method, params)
	if c.Revision == rig.Stateless {
		result := call.Wait().Result()
		rig.Equal(t, "resultType", result.Text("resultType"), "input_required")
		meanwhile()
		return c.Call(method, retry(params, result))
	}
	request := call.Until("elicitation/create")
	meanwhile()
	c.Answer(request, accepted)
	return call.Wait()
}
