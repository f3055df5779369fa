package governance

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

const traceID, traceparent = "4bf92f3577b34da6a3ce929d0e0e4736", "00-" + traceID + "-00f067aa0ba902b7-01"

func TestEveryResponseHasExactlyOneEventAndNoSecret(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		const argument, result = "argument-81c2", "result-77d0"
		crm := w.store("crm")
		crm.Handle("tools/call", func(x *rig.Exchange) {
			switch x.Params.Text("name") {
			case "get_failed":
				x.Result(rig.TextResult(result).With(`"isError":true`))
			case "get_error":
				x.Fail(http.StatusOK, `{"code":-32042,"message":"`+result+`"}`)
			case "get_broken":
				x.W.WriteHeader(http.StatusBadGateway)
			default:
				x.Result(rig.TextResult(result))
			}
		})
		w.start(`"upstreams":[%s],"server":{"maxBodyBytes":2000},%s,%s`,
			crm.with(`"owner":{"team":"sales"},%s,%s`, budget(5), w.credential("static")), readers, twoTenants)
		ann := w.connect(w.idp.Token("ann", claims{"org": "acme", "groups": []string{"eng"}}))
		ann.Header = http.Header{"Traceparent": {traceparent}}
		requests := rig.Pick(w.era, 2, 0)
		audited := func(r *rig.Reply, want rig.JSON) rig.JSON {
			t.Helper()
			requests++
			rig.Eventually(t, "there is an event for "+string(want), func() bool { return len(w.Audit()) >= requests })
			event := w.Audit()[requests-1]
			has(t, event, want)
			rig.Equal(t, "the status", event.Int("status"), r.Status)
			rig.Equal(t, "the code", event.Int("errorCode"), r.Code())
			if id := r.Body.Text("error", "data", "requestId"); id != "" {
				rig.Equal(t, "the request id", event.Text("requestId"), id)
			}
			return event
		}
		tool := func(name string) *rig.Reply { return ann.Tool(name, `{"a":"`+argument+`"}`) }
		with := func(header, value string) *rig.Reply {
			r := ann.NewRequest(http.MethodPost, ann.Message("tools/list", ""))
			r.Header.Set(header, value)
			return ann.Do(r).Wait()
		}
		rig.Eventually(t, "the handshake is audited", func() bool { return len(w.Audit()) == requests })

		event := audited(tool("crm__get_a"), `{"principal":"ann","issuer":`+rig.Quote(w.idp.URL)+`,"groups":["eng"],"tenant":"acme","client":"rig",
			"method":"tools/call","name":"crm__get_a","upstream":"crm","owner":{"team":"sales"},"decision":"allow","ruleId":"readers",
			"outcome":"ok","reason":null,"clientAddr":"127.0.0.1","traceId":"`+traceID+`"}`)
		if _, err := time.Parse(time.RFC3339, event.Text("time")); err != nil || event.Get("latencyMs") == "" || event.Text("session") == "" {
			t.Errorf("want a time, a latency and a session: %s", event)
		}
		rig.Equal(t, "the trace upstream", crm.Await("tools/call", 1).R.Header.Get("Traceparent"), traceparent)
		audited(tool("crm__get_failed"), `{"outcome":"tool_error","decision":"allow"}`)
		audited(tool("crm__get_error"), `{"outcome":"error","decision":"allow"}`)
		audited(tool("crm__get_broken"), `{"outcome":"unavailable","upstream":"crm"}`)
		audited(ann.Call("resources/read", uri("crm://pub/a?key="+argument)), `{"outcome":"ok"}`)
		audited(tool("crm__get_a"), `{"outcome":"budget_exhausted"}`)
		audited(tool("crm__drop"), `{"outcome":"denied","decision":"deny","upstream":"crm"}`)
		unknown := tool("nowhere__get_a")
		unknown.WantError(w.code(unknownNamespace))
		audited(unknown, `{"outcome":"invalid","upstream":null}`)
		audited(ann.Call("tools/list", ""), `{"outcome":"ok","method":"tools/list"}`)
		audited(ann.Call("acme/export", ""), `{"outcome":"invalid"}`)
		audited(ann.Post(`{"a":"`+argument), `{"outcome":"invalid","principal":"ann"}`)
		audited(ann.Post("[]"), `{"outcome":"invalid"}`)
		audited(ann.Tool("crm__get_a", `{"a":`+rig.Quote(strings.Repeat("x", 3000))+"}"), `{"status":413}`)
		audited(with("Authorization", "Bearer "+argument), `{"outcome":"unauthenticated","status":401}`)
		audited(with("Origin", "https://other.example.net"), `{"status":403}`)
		audited(with("Content-Type", "text/plain"), `{"status":415}`)
		audited(ann.Do(ann.NewRequest(http.MethodPut, "")).Wait(), `{"status":405}`)
		audited(ann.Delete(), rig.Pick[rig.JSON](w.era, `{"outcome":"ok"}`, `{"status":405}`))
		if w.era == rig.Session {
			audited(tool("crm__get_a"), `{"status":404}`)
			lacks(t, "the audit", fmt.Sprint(w.Audit()), ann.SessionID)
		}
		w.Stop()
		ids := map[string]bool{}
		for _, event := range w.Audit() {
			ids[event.Text("requestId")] = true
		}
		rig.Equal(t, "events", len(w.Audit()), requests)
		rig.Equal(t, "request ids", len(ids), requests)
		lacks(t, "the audit and the log", fmt.Sprint(w.Audit(), w.Log()), ann.Token, apiKey, argument, result)
	})
}

func TestACancelledCallAndAClosedStreamAreAuditedOnce(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm := w.store("crm")
		crm.Handle("tools/call", func(x *rig.Exchange) { <-x.Done() })
		w.start(`"upstreams":[%s]`, crm)
		ann := w.user("ann")
		watch(ann).Close()
		call := ann.Open("tools/call", name("crm__get_a"))
		if crm.Await("tools/call", 1); w.era == rig.Session {
			ann.Notify("notifications/cancelled", `{"requestId":2}`)
		}
		call.Close()
		has(t, w.Event("method", "tools/call"), `{"outcome":"cancelled"}`)
		w.Event("method", rig.Pick(w.era, "GET", "subscriptions/listen"))
		w.Stop()
		rig.Equal(t, "events", len(w.Audit()), rig.Pick(w.era, 5, 2))
	})
}

func TestEverySinkGetsEveryEventThroughAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	var delivered rig.Record[string]
	hook := rig.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); up.Load() && r.Header.Get("X-Api-Key") == apiKey {
			delivered.Add(rig.JSON(body).Each("requestId")...)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	g := rig.Options{StateDir: t.TempDir()}.Start(t, `{"upstreams":[%s],"audit":{"sinks":[{"type":"stdout"},{"type":"file","path":%q},
		{"type":"webhook","url":"%s/in/path-secret","headers":{"x-api-key":%q}}]}}`, newStore(t, "crm", rig.Session), path, hook.Base, apiKey)
	c := rig.Connect(t, g.URL, rig.Stateless)
	together(30, func(int) { c.Tool("crm__get_a", "") })
	g.Stop()
	up.Store(true)
	g.Restart()
	rig.Eventually(t, "the webhook has caught up", func() bool { return len(delivered.All()) >= 30 })

	var printed, filed []string
	for _, event := range g.Audit() {
		printed = append(printed, event.Text("requestId"))
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		filed = append(filed, rig.JSON(line).Text("requestId"))
	}
	rig.Equal(t, "events on stdout", len(printed), 30)
	rig.Same(t, "the file", filed, printed...)
	rig.Same(t, "the webhook", delivered.All(), printed...)
	lacks(t, "the log", g.Log(), apiKey, "path-secret")
}

func TestPagesTellACallerOnlyTheNamesThatItMaySee(t *testing.T) {
	w := newWorld(t, rig.Session)
	crm, payroll := w.store("crm"), w.store("payroll")
	w.start(`"upstreams":[%s,%s],%s,%s`, crm, payroll, readers, twoTenants)
	for _, page := range []string{"/health", "/healthz", "/readyz", "/metrics"} {
		for _, token := range []string{"", "Bearer forged"} {
			lacks(t, page, string(rig.Get(t, w.Base+page, "Authorization", token).Body), "crm", "payroll", "acme", "127.0.0.1")
		}
	}
	rig.Get(t, w.Base+"/metrics").WantStatus(http.StatusNotFound)
	health := rig.Get(t, w.Base+"/health", "Authorization", "Bearer "+w.idp.Token("ann", claims{"groups": "eng"}))
	rig.Same(t, "the upstreams that a reader is told of", health.Body.Get("upstreams").Each("id"), "crm")
	w.metrics()
	rig.Equal(t, "requests upstream", len(crm.All())+len(payroll.All()), 0)
}

func TestMetricsCountRequestsAndNoCallerAddsSeries(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		w.start(`"upstreams":[%s],%s`, w.store("crm"), twoTenants)
		for i := range 3 {
			c := w.member(fmt.Sprint("chosen", i), "acme")
			c.Tool(fmt.Sprint("crm__chosen", i), "")
			c.Tool(fmt.Sprint("chosen", i, "__x"), "")
			c.Call(fmt.Sprint("chosen/", i), "")
			c.Do(c.NewRequest(fmt.Sprint("chosen", i), "")).Wait()
		}
		for _, line := range []string{
			`fold_requests_total{method="tools/call",outcome="ok"} 3`, `fold_requests_total{method="other",outcome="invalid"} 6`,
			`fold_upstream_calls_total{outcome="ok",upstream="crm"} 3`, `fold_tenant_requests_total{outcome="invalid",tenant="acme"} 9`,
			`fold_upstream_breaker_state{upstream="crm"} 0`, `fold_upstream_endpoint_healthy{endpoint="0",upstream="crm"} 1`, `fold_sessions 3`,
			fmt.Sprint(`fold_audit_events_total{result="delivered",sink="stdout"} `, rig.Pick(w.era, 18, 12)),
		} {
			w.awaitMetric(line)
		}
		lacks(t, "the metrics", w.metrics(), "chosen")
	})
}
