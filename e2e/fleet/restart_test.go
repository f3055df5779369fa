//go:build real

package fleet

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/fleettest"
	"github.com/foldmcp/fold/e2e/internal/redistest"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

// A load is clients that call through the balancer until it is stopped.
type load struct {
	t        *testing.T
	passed   atomic.Int64
	failures rig.Record[rig.JSON]
	stop     func()
}

func startLoad(t *testing.T, all []*rig.Client) *load {
	var stopped atomic.Bool
	done := make(chan struct{})
	l := &load{t: t, stop: func() { stopped.Store(true); <-done }}
	t.Cleanup(l.stop)
	go func() {
		defer close(done)
		fleettest.Load(t, all, func(reply rig.JSON) bool {
			if strings.Contains(string(reply), `"result"`) {
				l.passed.Add(1)
			} else {
				l.failures.Add(reply)
			}
			return !stopped.Load()
		})
	}()
	l.goesOn()
	return l
}

func (l *load) goesOn() {
	l.t.Helper()
	want := l.passed.Load() + 100
	redistest.Await(l.t, "more calls to pass", func() bool { return l.passed.Load() >= want })
}

// holding is an upstream whose tool hold answers when it is given a value.
func holding(t *testing.T) (*rig.Upstream, chan struct{}) {
	release := make(chan struct{})
	return rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": func(x *rig.Exchange) {
		if x.Params.Text("name") == "hold" {
			x.Notify("notifications/message", `{"level":"error","data":"holding"}`)
			select {
			case <-release:
			case <-x.Done():
			}
		}
		x.Result(rig.TextResult(x.Session))
	}}), release
}

func hold(c *rig.Client, url string) *rig.Stream {
	c.URL = url
	call := c.Open("tools/call", `{"name":"hold"}`)
	call.Until("notifications/message")
	return call
}

func TestRollingRestartUnderLoadFailsNoCall(t *testing.T) {
	up, release := holding(t)
	f := fleettest.StartProcesses(t, redistest.Start(t).URL(), passthrough(up.URL, budget(1e9)))
	c, l := rig.Connect(t, f.URL, rig.Session), startLoad(t, clients(t, f.URL, 12))
	for i, old := range slices.Clone(f.Gateways) {
		call := hold(c, old.URL)
		f.Remove(old.Base)
		if err := old.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		rig.Eventually(t, "the gateway drains", func() bool {
			status, _ := old.Get("/readyz")
			return status != http.StatusOK
		})
		release <- struct{}{}
		call.Wait().Result()
		rig.Equal(t, "exit", old.Wait(), nil)
		f.Replace(i)
		l.goesOn()
	}
	l.stop()
	rig.Equal(t, "failures", l.failures.All(), nil)
	// Six session-era clients, the stateless ones together, and the one that holds.
	rig.Equal(t, "upstream sessions", len(up.Sessions("tools/call")), 8)
}

func TestKilledGatewayFailsOnlyItsCallsInFlight(t *testing.T) {
	t.Parallel()
	up, release := holding(t)
	f := fleettest.StartProcesses(t, redistest.Start(t).URL(), passthrough(up.URL, budget(1e9)))
	victim := f.Gateways[0]
	c := rig.Connect(t, victim.URL, rig.Session)
	session := c.Tool("echo", "").Text()
	old := up.Stream(session)
	lost, spared, listening := hold(c, victim.URL), hold(c, f.Gateways[1].URL), subscribed(c, f.Gateways[2].URL)
	const callers = 12
	l := startLoad(t, clients(t, f.URL, callers))

	if err := victim.Kill(); err != nil || victim.Wait() == nil {
		t.Fatalf("the gateway was not killed: %v", err)
	}
	rig.Equal(t, "its call has a result", lost.Wait().Body.Get("result"), "")
	l.goesOn()
	failures := l.failures.All()
	l.goesOn()
	rig.Equal(t, "a new client", rig.Connect(t, f.URL, rig.Session).Tool("echo", "").Code(), 0)
	l.stop()
	rig.Equal(t, "later failures", len(l.failures.All()), len(failures))
	rig.Equal(t, "at most one failure for each caller", len(failures) <= callers, true)
	for _, failure := range failures {
		rig.Equal(t, "a failure that is not of the connection", failure.Get("error"), "")
	}
	close(release)
	rig.Equal(t, "another gateway's call", spared.Wait().Text(), session)

	up.Stream(session, old).Notify(updated, topic)
	listening.Until(updated)
}
