//go:build real

package fleet

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/foldmcp/fold/e2e/internal/fleettest"
	"github.com/foldmcp/fold/e2e/internal/redistest"
	"github.com/foldmcp/fold/e2e/internal/rig"
	"github.com/foldmcp/fold/internal/authtest"
)

// An outage begins with fail, and ends with mend or by itself.
type outage struct {
	url        string
	fail, mend func()
}

var outages = map[string]func(*testing.T) outage{
	"stopped": func(t *testing.T) outage {
		s := redistest.Start(t)
		return outage{s.URL(), s.Kill, s.Restart}
	},
	"hung": func(t *testing.T) outage {
		s := redistest.Start(t)
		return outage{s.URL(), s.Pause, s.Resume}
	},
	"failing over": func(t *testing.T) outage {
		g := redistest.StartSentinel(t)
		// A quorum that cannot be met holds the failover back until the outage has been examined.
		each := func(do func(*redistest.Server)) {
			for _, s := range g.Sentinels {
				do(s)
			}
		}
		return outage{g.URL(), func() {
			master := g.Master()
			master.Do("WAIT", 1, 10_000)
			each(func(s *redistest.Server) { s.Do("SENTINEL", "SET", "main", "quorum", 4) })
			master.Kill()
		}, func() { each(func(s *redistest.Server) { s.Do("SENTINEL", "SET", "main", "quorum", 2) }) }}
	},
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestFleetOutlastsRedis(t *testing.T) {
	t.Parallel()
	for name, begin := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, idp, up := begin(t), authtest.New(t), rig.NewUpstream(t, rig.Session, tellsSession)
			f := fleettest.Start(t, o.url, map[string]string{"EMA_KEY": authtest.SigningKey(t)}, fmt.Sprintf(`{"upstreams":[
				{"id":"a","namespace":"a","url":%q,"budget":{"period":"month","upstreamCalls":40}},
				{"id":"b","namespace":"b","url":%[1]q,"budget":{"period":"month","upstreamCalls":1}}],%s}`, up.URL, exchanging(idp)))
			assertion := idp.IDJAG("ann", nil)
			who := rig.ClientOptions{Token: grant(t, f.Base, assertion)}
			c := who.Connect(t, f.URL, rig.Session)
			session := c.Tool("a__echo", "").Text()
			c.Tool("b__echo", "").Result()
			for range f.Gateways {
				c.Tool("b__echo", "").WantError(-32044)
			}

			o.fail()
			for range f.Gateways {
				// The gateway's own bound is 400 ms. The rest allows for a busy machine.
				if wait := timed(func() { equal(t, "the session", c.Tool("a__echo", "").Text(), session) }); wait > 1500*time.Millisecond {
					t.Errorf("the first call took %v", wait)
				}
			}
			f.Await("fold_redis_up", 0)
			var waits []time.Duration
			for range 9 {
				waits = append(waits, timed(func() { who.Connect(t, f.URL, rig.Session).Tool("a__echo", "").Result() }))
			}
			if slices.Sort(waits); waits[4] > 350*time.Millisecond {
				t.Errorf("new clients wait for Redis: %v", waits)
			}
			fresh := idp.IDJAG("bob", nil)
			for _, g := range f.Gateways {
				c.Tool("b__echo", "").WantError(-32044)
				equal(t, "a replay passes", redeem(t, g.Base, assertion).Status == http.StatusOK, false)
				redeem(t, g.Base, fresh).WantStatus(http.StatusServiceUnavailable)
				health := rig.Get(t, g.Base+"/health").WantStatus(http.StatusOK).Body
				equal(t, "health", health.Text("status")+" "+health.Text("redis"), "degraded down")
				rig.Get(t, g.Base+"/readyz").WantStatus(http.StatusOK)
				equal(t, "failures are counted", fleettest.Metric(fleettest.Metrics(g), "fold_redis_failures_total") > 0, true)
				equal(t, "the log tells", strings.Contains(strings.ToLower(g.Log()), "redis"), true)
			}

			o.mend()
			for _, g := range f.Gateways {
				redistest.Await(t, "recovery", func() bool { return rig.Get(t, g.Base+"/health").Body.Text("redis") == "up" })
			}
			grant(t, f.Base, fresh)
			for _, g := range f.Gateways {
				rig.Eventually(t, "the replay is refused for good", func() bool {
					status := redeem(t, g.Base, assertion).Status
					equal(t, "a replay passes", status == http.StatusOK, false)
					return status == http.StatusBadRequest
				})
				c.Tool("b__echo", "").WantError(-32044)
			}
			passed := 1 + 3 + 9
			for ; passed <= 40 && c.Tool("a__echo", "").Code() == 0; passed++ {
			}
			equal(t, "calls in all", passed, 40)
		})
	}
}

func TestFleetStartsWithoutRedis(t *testing.T) {
	t.Parallel()
	up, redis := rig.NewUpstream(t, rig.Session, nil), redistest.Start(t)
	redis.Kill()
	f := &fleettest.Fleet{Balancer: fleettest.Balance(t)}
	for range fleettest.Size {
		g := rig.Options{Env: map[string]string{"REDIS_URL": redis.URL()}}.Start(t, "%s", passthrough(up.URL, budget(10)))
		f.Gateways = append(f.Gateways, g)
		f.Add(g.Base)
		equal(t, "health", rig.Get(t, g.Base+"/health").Body.Text("redis"), "down")
	}
	c := rig.Connect(t, f.URL, rig.Session)
	for range 6 {
		equal(t, "tools", toolNames(c), []string{"echo"})
		c.Tool("echo", "").Result()
	}
	redis.Restart()
	f.Await("fold_redis_up", 1)
	f.Await("fold_fleet_peers", 2)
	equal(t, "calls that are left", spend(c), 4)

	used := sessionsOf(up, "tools/call")
	rig.Eventually(t, "the client is back to one upstream session", func() bool { return len(sessionsOf(up, "DELETE")) == len(used)-1 })
	c.Delete().WantStatus(http.StatusNoContent)
	rig.Eventually(t, "each upstream session of the client is deleted", func() bool {
		return slices.Equal(sessionsOf(up, "DELETE"), sessionsOf(up, "tools/call"))
	})
}

func (f *fleet) during(outage func()) {
	f.t.Helper()
	f.redis.Kill()
	f.Await("fold_redis_up", 0)
	outage()
	f.redis.Restart()
	f.Await("fold_redis_up", 1)
}

func TestUpstreamSessionStaysSharedWhenRedisLosesItsData(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, tellsSession)
	f := start(t, passthrough(up.URL))
	c, old := f.attended(up, rig.Session)
	f.during(func() {})
	rig.Eventually(t, "the session is stored again", func() bool { return strings.Contains(f.redis.Do("KEYS", "*"), "records:session") })
	equal(t, "on a gateway that is new to it", f.at(1, c).Tool("echo", "").Text(), old.Session)
	f.Gateways[0].Stop()
	streamOf(t, up, old.Session, old)
}

func TestDeleteInAnOutageHoldsEverywhereAfterIt(t *testing.T) {
	t.Parallel()
	f := start(t, passthrough(rig.NewUpstream(t, rig.Session, nil).URL))
	c := f.connect(0, rig.Session)
	f.at(1, c).Tool("echo", "").Result()
	f.during(func() { f.at(0, c).Delete().WantStatus(http.StatusNoContent) })
	for i := range f.Gateways {
		rig.Eventually(t, "the session is over", func() bool { return f.at(i, c).Call("ping", "").Status == http.StatusNotFound })
	}
}

func TestAnswerThatCannotReachItsCallIsNotAccepted(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": func(x *rig.Exchange) {
		x.Result(rig.TextResult(x.Ask("elicitation/create", question).Text("result", "action")))
	}})
	f := start(t, passthrough(up.URL))
	c := f.connect(0, rig.Session)
	call := c.Open("tools/call", echoCall)
	answer := rig.Response(call.Until("elicitation/create").Get("id"), accepted)
	f.during(func() {
		refusal := f.at(1, c).Post(answer).WantStatus(http.StatusServiceUnavailable)
		equal(t, "reason", refusal.WantError(-32041).Text("data", "reason"), "fleet_unreachable")
	})
	rig.Eventually(t, "the answer is accepted", func() bool { return c.Post(answer).Status == http.StatusAccepted })
	equal(t, "answer", call.Wait().Text(), "accept")
}
