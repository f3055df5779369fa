//go:build real

// Package fleet tests from outside that gateways on one Redis behave as one, and outlast it.
package fleet

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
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

func eachEra(t *testing.T, run func(t *testing.T, era rig.Revision)) {
	t.Parallel()
	for _, era := range rig.Eras {
		t.Run(era.Era(), func(t *testing.T) {
			t.Parallel()
			run(t, era)
		})
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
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

func hang(x *rig.Exchange) { <-x.Done() }

// tellsSession has a tool that returns the upstream's session id.
var tellsSession = rig.Handlers{"tools/call": func(x *rig.Exchange) { x.Result(rig.TextResult(x.Session)) }}

// sessionsOf returns the distinct sessions in which the upstream got this method.
func sessionsOf(up *rig.Upstream, method string) (sessions []string) {
	for _, x := range up.Received(method) {
		sessions = append(sessions, x.Session)
	}
	return slices.Compact(slices.Sorted(slices.Values(sessions)))
}

// streamOf waits until a session has one GET stream, which is none of the old ones.
func streamOf(t *testing.T, up *rig.Upstream, session string, old ...*rig.Exchange) *rig.Exchange {
	t.Helper()
	var open []*rig.Exchange
	rig.Eventually(t, "the upstream session has one stream", func() bool {
		open = slices.DeleteFunc(up.Streams(), func(x *rig.Exchange) bool { return x.Session != session })
		return len(open) == 1 && !slices.Contains(old, open[0])
	})
	return open[0]
}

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
