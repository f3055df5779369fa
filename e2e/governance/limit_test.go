package governance

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

func together(n int, f func(int)) {
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { f(i) })
	}
	running.Wait()
}

func retryAfter(t *testing.T, r *rig.Reply) time.Duration {
	t.Helper()
	seconds, err := strconv.Atoi(r.Header.Get("Retry-After"))
	if err != nil || seconds < 1 || seconds > 61 {
		t.Errorf("Retry-After is %q", r.Header.Get("Retry-After"))
	}
	return time.Duration(seconds) * time.Second
}

func wait(r *rig.Reply) time.Duration {
	return time.Duration(r.Body.Int("error", "data", "retryAfterMs")) * time.Millisecond
}

// spend calls a tool until that is refused, and returns how often it worked.
func spend(c *rig.Client, tool string) (n int, refusal *rig.Reply) {
	for ; n < 200; n++ {
		if refusal = c.Tool(tool, ""); refusal.Body.Get("result") == "" {
			break
		}
	}
	return n, refusal
}

func budget(n int) string { return fmt.Sprintf(`"budget":{"period":"month","upstreamCalls":%d}`, n) }

// limited returns sections in which one scope has these limits: the server, the tenant acme or the upstream crm.
func limited(scope, limits string, crm, hr *store) string {
	of := map[string]string{scope: limits}
	return fmt.Sprintf(`"server":{%s},"upstreams":[%s,%s],"tenants":[{"id":"acme","subjects":{"claims":{"org":"acme"}},%s}]`,
		of["server"]+of["principal"], crm.with("%s", of["upstream"]), hr, of["tenant"])
}

// neighbours checks who shares a limit that ann of acme has used up on crm.
func neighbours(t *testing.T, scope string, ann, colleague, outsider *rig.Client) {
	t.Helper()
	passes := func(c *rig.Client, tool string) bool { return c.Tool(tool, "").Code() == 0 }
	rig.Equal(t, scope+": another upstream passes", passes(ann, "hr__get_a"), scope == "upstream")
	rig.Equal(t, scope+": a colleague passes", passes(colleague, "crm__get_a"), scope == "principal")
	rig.Equal(t, scope+": an outsider passes", passes(outsider, "crm__get_a"), scope == "principal" || scope == "tenant")
}

func TestEachRateLimitRefusesItsOwnCallers(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		for scope, c := range map[string]struct {
			key      string
			greeters int // the clients whose handshakes count
			status   int
		}{
			"server":    {"requestsPerMinute", 3, http.StatusTooManyRequests},
			"tenant":    {"requestsPerMinute", 2, http.StatusTooManyRequests},
			"principal": {"perPrincipalPerMinute", 1, http.StatusTooManyRequests},
			"upstream":  {"requestsPerMinute", 0, http.StatusOK},
		} {
			crm := w.store("crm")
			w.start("%s", limited(scope, fmt.Sprintf(`"rateLimit":{%q:8}`, c.key), crm, w.store("hr")))
			ann, colleague, outsider := w.member("ann", "acme"), w.member("bob", "acme"), w.member("cy", "zeta")
			n, refusal := spend(ann, "crm__get_a")
			rig.Equal(t, scope+": calls that passed", n, 8-rig.Pick(w.era, c.greeters, 0))
			rig.Equal(t, scope+": calls upstream", crm.calls(), n)
			has(t, w.refused(refusal, c.status, rateLimited), rig.JSON(`{"outcome":"rate_limited","tenant":"acme","reason":"`+scope+`_rate_limited"}`))
			if wait(refusal) <= 0 || wait(refusal) > 61*time.Second || c.status != http.StatusOK && retryAfter(t, refusal) < wait(refusal) {
				t.Errorf("%s: Retry-After is %q for %s", scope, refusal.Header.Get("Retry-After"), refusal.Body)
			}
			rig.Equal(t, scope+": a list's status", ann.Call("tools/list", "").Status, c.status)
			neighbours(t, scope, ann, colleague, outsider)
		}
	})
}

func TestRefusedRequestsDoNotUseUpOthersRate(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		w.start(`"upstreams":[%s],"server":{"rateLimit":{"requestsPerMinute":6,"perPrincipalPerMinute":3}}`, w.store("crm"))
		ann := w.user("ann")
		for range 20 {
			ann.Tool("crm__get_a", "")
			greet(w.holder("forged")).WantStatus(http.StatusUnauthorized)
			greet(w.holder(ann.Token))
		}
		n, _ := spend(w.user("bob"), "crm__get_a")
		rig.Equal(t, "the other's calls", n, rig.Pick(w.era, 2, 3))
	})
}

func TestEachBudgetStopsCallsAndSurvivesReloadAndRestart(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		for scope, named := range map[string]string{"server": "server", "tenant": "acme", "upstream": "crm"} {
			crm, hr := w.store("crm"), w.store("hr")
			w.options.StateDir = t.TempDir()
			w.start("%s", limited(scope, budget(5), crm, hr))
			ann := w.member("ann", "acme")
			read(ann, "crm://pub/a")
			w.reload("%s,%s", limited(scope, budget(5), crm, hr), `"policy":{"defaultDecision":"allow"}`)
			ann.Call("prompts/get", name("crm__open")).Result()
			w.Restart()

			ann = w.member("ann", "acme")
			n, refusal := spend(ann, "crm__get_a")
			rig.Equal(t, scope+": calls that passed", n, 3)
			rig.Equal(t, scope+": calls upstream", crm.calls(), 3)
			has(t, w.refused(refusal, http.StatusOK, overBudget), rig.JSON(`{"outcome":"budget_exhausted","reason":"`+scope+`_budget_exhausted"}`))
			rig.Equal(t, scope+": the message names it", strings.Contains(refusal.Body.Text("error", "message"), named), true)
			rig.Equal(t, scope+": tools that are still listed", len(tools(ann)), 6)
			neighbours(t, scope, ann, w.member("bob", "acme"), w.member("cy", "zeta"))
		}
	})
}

func TestABudgetSaysWhenItsPeriodEndsInUTC(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		for period, end := range map[string]func(time.Time) time.Time{
			"hour":  func(now time.Time) time.Time { return now.Truncate(time.Hour).Add(time.Hour) },
			"day":   func(now time.Time) time.Time { return now.Truncate(24 * time.Hour).Add(24 * time.Hour) },
			"month": func(now time.Time) time.Time { return time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC) },
		} {
			w.start(`"upstreams":[%s],"server":{"budget":{"period":%q,"upstreamCalls":1}}`, w.store("crm"), period)
			before := time.Now().UTC()
			_, refusal := spend(w.user("ann"), "crm__get_a")
			after := time.Now().UTC()
			if got := wait(refusal); got < end(before).Sub(after)-time.Second || got > end(after).Sub(before)+time.Second {
				t.Errorf("%s: told to wait %v, and the period ends in %v", period, got, time.Until(end(after)))
			}
		}
	})
}

func TestOnlyACallThatIsSentMovesABudget(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm := w.store("crm")
		sections := func(label string) string {
			return fmt.Sprintf(`"upstreams":[%s],"server":{%s},"tenants":[{"id":"acme","subjects":{"claims":{"org":"acme"}},%s}],
				"policy":{"rules":[{"id":"get","allow":[{"server":"crm","names":["get_*"]}]}]}`,
				crm.with(`%s,"labels":{"tier":%q},"healthCheck":{"intervalMs":20},"cacheTtlMs":-1`, budget(6), label), budget(6), budget(2))
		}
		w.start("%s", sections("gold"))
		ann := w.member("ann", "acme")
		for range 10 {
			ann.Tool("crm__drop", "")
			ann.Tool("crm__get_a", "")
			ann.Tool("nowhere__get_a", "")
			tools(ann)
			rig.Get(t, w.Base+"/health")
		}
		w.reload("%s", sections("silver"))
		w.refused(ann.Tool("crm__get_a", ""), http.StatusOK, overBudget)
		w.awaitMetric(`fold_tenant_budget_used{tenant="acme"} 2`)
		n, _ := spend(w.user("bob"), "crm__get_a")
		rig.Equal(t, "the calls that are left for others", n, 4)
	})
}

func TestACallThatAnOpenCircuitRefusesIsFree(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm := w.store("crm")
		crm.Handle("tools/call", func(x *rig.Exchange) { x.W.WriteHeader(http.StatusInternalServerError) })
		w.start(`"upstreams":[%s,%s],"server":{%s}`, crm.with(`"circuitBreaker":{"failureThreshold":1,"halfOpenAfterMs":600000}`), w.store("hr"), budget(4))
		ann := w.user("ann")
		tools(ann)
		for range 6 {
			ann.Tool("crm__get_a", "").WantError(w.code(unavailable))
		}
		n, _ := spend(ann, "hr__get_a")
		rig.Equal(t, "calls that were sent", n+crm.calls(), 4)
		w.awaitMetric(`fold_upstream_breaker_state{upstream="crm"} 2`)
	})
}

func TestEachRoundOfACallIsCharged(t *testing.T) {
	w := newWorld(t, rig.Stateless)
	w.start(`"upstreams":[%s],"server":{%s}`, asking(t), budget(2))
	ann := w.user("ann")
	ann.Call("tools/call", retry("crm__get_a", ann.Tool("crm__get_a", "").Result(), "ann")).Result()
	w.refused(ann.Tool("crm__get_a", ""), http.StatusOK, overBudget)
}

func TestASpentBudgetStopsEveryRequestThatIsRelayed(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm := newStore(t, "crm", rig.Session)
		w.start(`"upstreams":[{"id":"crm","url":%q,%s}]`, crm.URL, budget(1))
		ann := w.user("ann")
		spend(ann, "get_a")
		ann.Post(rig.Request("", "acme/export", ""))
		rig.Equal(t, "requests without an id upstream", len(crm.Received("acme/export")), 0)
		ann.Open(rig.Pick(w.era, "resources/subscribe", "subscriptions/listen"),
			rig.Pick(w.era, uri("crm://pub/a"), `{"notifications":{"resourceSubscriptions":["crm://pub/a"]}}`)).Next()
		rig.Equal(t, "subscriptions upstream", len(crm.Received("resources/subscribe")), 0)
	})
}
