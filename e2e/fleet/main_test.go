//go:build real

// Package fleet tests from outside that gateways on one Redis behave as one, and outlast it.
package fleet

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/conformance"
	"github.com/foldmcp/fold/e2e/internal/fleettest"
	"github.com/foldmcp/fold/e2e/internal/redistest"
	"github.com/foldmcp/fold/e2e/internal/rig"
	"github.com/foldmcp/fold/e2e/internal/rig/matrix"
)

// These tests mostly wait, so more of them run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the flag exists
	os.Exit(m.Run())
}

func TestEveryFeatureInEveryPairOfEras(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	matrix.Run(t, func(t *testing.T, config string) string {
		return fleettest.Start(t, fleettest.Apart(redis.URL()), nil, config).URL
	})
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, suite := range []conformance.Suite{conformance.Session, conformance.Stateless} {
		t.Run(suite.Revision, func(t *testing.T) {
			t.Parallel()
			suite.Require(t, start(t, passthrough(suite.Server(t).URL)).URL)
		})
	}
}

// passthrough is the configuration for one upstream, with more sections.
func passthrough(url string, sections ...string) string {
	return fmt.Sprintf(`{"upstreams":[{"id":"a","url":%q}],%s}`, url, strings.Join(sections, ","))
}

func budget(calls int) string {
	return fmt.Sprintf(`"server":{"budget":{"period":"month","upstreamCalls":%d}}`, calls)
}

// A fleet has a Redis of its own.
type fleet struct {
	*fleettest.Fleet
	redis *redistest.Server
	t     *testing.T
}

func start(t *testing.T, config string) *fleet {
	t.Helper()
	redis := redistest.Start(t)
	return &fleet{fleettest.Start(t, redis.URL(), nil, config), redis, t}
}

// at points a client at one gateway.
func (f *fleet) at(i int, c *rig.Client) *rig.Client {
	c.URL = f.Gateways[i].URL
	return c
}

// connect begins at one gateway, with a client that can be asked for input.
func (f *fleet) connect(i int, era rig.Revision) *rig.Client {
	f.t.Helper()
	return asked.Connect(f.t, f.Gateways[i].URL, era)
}

const (
	echoCall     = `{"name":"echo","arguments":{}}`
	question     = `{"message":"name?","requestedSchema":{"type":"object","properties":{}}}`
	accepted     = `{"action":"accept"}`
	topic        = `{"uri":"a://b"}`
	updated      = "notifications/resources/updated"
	toolsChanged = "notifications/tools/list_changed"
)

var asked = rig.ClientOptions{Capabilities: `{"elicitation":{"form":{}}}`}

// tellsSession has a tool that returns the upstream's session id.
var tellsSession = rig.Handlers{"tools/call": func(x *rig.Exchange) { x.Result(rig.TextResult(x.Session)) }}

// accept answers the question of a call through one gateway, and returns the call's reply.
func (f *fleet) accept(i int, c *rig.Client, call *rig.Stream) *rig.Reply {
	f.t.Helper()
	if c.Revision == rig.Session {
		f.at(i, c).Answer(call.Until("elicitation/create"), accepted)
		return call.Wait()
	}
	result, responses := call.Wait().Result(), rig.JSON("{}")
	for key := range result.Get("inputRequests").Members() {
		responses = responses.With(rig.Quote(key) + ":" + accepted)
	}
	return f.at(i, c).Call("tools/call", rig.JSON(echoCall).With(`"requestState":`+result.Get("requestState")+`,"inputResponses":`+responses))
}
