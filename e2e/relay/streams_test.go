package relay

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestEveryLegalFramingOfEventsIsParsed(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		// A bar is a break between writes.
		framings := map[string]string{
			"CRLF":              "event: message\r\ndata: %s%s\r\n\r\n",
			"CR":                "event: message\rdata: %s%s\r\r",
			"split":             "da|ta: %s|%s\r|\n\r|\n",
			"no space":          "data:%s%s\n\n",
			"several lines":     "data: %s\ndata: %s\n\n",
			"empty first event": "id: 0\ndata:\n\ndata: %s%s\n\n",
			"comment":           ": hello\n\ndata: %s%s\n: again\n\n",
			"byte order mark":   "\uFEFFdata: %s%s\n\n",
		}
		up := rig.NewUpstream(t, era, rig.Handlers{"tools/call": func(x *rig.Exchange) {
			text := fmt.Sprintf(framings[x.Params.Text("arguments", "framing")], `{"jsonrpc":"2.0","id":`+x.ID+",",
				`"result":`+rig.TextResult("parsed").With(rig.Pick[rig.JSON](era, "", `"resultType":"complete"`))+"}")
			x.Write("")
			for piece := range strings.SplitSeq(text, "|") {
				x.Write(piece)
			}
			rig.Hang(x)
		}})
		c := rig.Connect(t, passthrough(t, up.URL).URL, era)
		for name := range framings {
			rig.Equal(t, name, c.Tool("echo", `{"framing":`+rig.Quote(name)+"}").Text(), "parsed")
		}
	})
}

func TestIndentedJSONSurvivesAsAnEvent(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": rig.Returns("{\r\n \"content\": [],\n\n \"n\":\r1\n}")})
	c := rig.Connect(t, passthrough(t, up.URL).URL, rig.Session)
	c.Header = http.Header{"Accept": {"text/event-stream"}}
	rig.Equal(t, "member", c.Tool("echo", "").Result().Get("n"), "1")
}

func TestLargeMessagesAreRelayedUpToTheCap(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("x", 3<<20)
	result := rig.TextResult(text)
	up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": func(x *rig.Exchange) {
		if x.Params.Get("arguments", "stream") != "" {
			x.Write("")
		}
		x.Result(result)
	}})
	roomy := rig.Connect(t, federation(t, "", up).URL, rig.Session)
	tight := rig.Connect(t, federation(t, `"server":{"maxResultBytes":1000000}`, up).URL, rig.Session)
	for _, arguments := range []rig.JSON{`{"stream":true}`, "{}"} {
		rig.Contains(t, roomy.Tool("a__echo", arguments).Body, string(result))
		rig.Contains(t, tight.Tool("a__echo", arguments).WantError(-32041), "maxResultBytes")
	}
}

// A flushes is a response that hands over what is written when it is flushed.
type flushes struct {
	*httptest.ResponseRecorder
	chunks chan string
}

func (f flushes) Flush() { f.chunks <- string(f.Body.Next(f.Body.Len())) }

func TestQuietStreamGetsACommentAtOnceAndEvery15Seconds(t *testing.T) {
	t.Parallel()
	down := rig.NewUpstream(t, rig.Session, nil)
	down.Kill() // an open connection would keep the bubble's clock from moving
	synctest.Test(t, func(t *testing.T) {
		handler := rig.Embed(t, `{"upstreams":[{"id":"a","namespace":"a","url":%q}]}`, down.URL).Handler()
		time.Sleep(time.Second) // what the start announces is over
		c, greeting := rig.ClientOptions{}.New(t, "http://localhost/mcp", rig.Session), httptest.NewRecorder()
		handler.ServeHTTP(greeting, c.NewRequest(http.MethodPost, c.Message("initialize", `{"protocolVersion":"2025-11-25","capabilities":{}}`)))
		c.SessionID = greeting.Header().Get("Mcp-Session-Id")
		w := flushes{httptest.NewRecorder(), make(chan string, 16)}
		go handler.ServeHTTP(w, c.NewRequest(http.MethodGet, ""))
		for i, start := 0, time.Now(); i < 3; i++ {
			select {
			case chunk := <-w.chunks:
				rig.Equal(t, "is a comment", strings.HasPrefix(chunk, ":"), true)
				rig.Equal(t, "time", time.Since(start), time.Duration(i)*15*time.Second)
			case <-time.After(time.Minute):
				t.Fatalf("no comment came: HTTP %d %s", w.Code, w.Body)
			}
		}
		rig.Equal(t, "X-Accel-Buffering", w.Header().Get("X-Accel-Buffering"), "no")
	})
}

func TestNewGETReplacesTheOld(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, nil)
	c := rig.Connect(t, passthrough(t, up.URL).URL, rig.Session)
	c.Call("resources/subscribe", `{"uri":"a://b"}`).Result()
	old, current := c.Listen(""), c.Listen("")
	rig.Equal(t, "the old stream's messages", old.Wait().Messages, nil)
	session := up.Await("resources/subscribe", 1).Session
	up.Stream(session).Notify("notifications/resources/updated", `{"uri":"a://b"}`)
	current.Until("notifications/resources/updated")
}

func TestUpstreamWithoutAStreamServesCallsAndIsNotHammered(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		era    rig.Revision
		method string
		answer rig.Handler
	}{
		"405":        {rig.Session, "GET", status(405)},
		"404":        {rig.Session, "GET", status(404)},
		"EOF":        {rig.Session, "GET", func(x *rig.Exchange) { x.Write("") }},
		"listen 404": {rig.Stateless, "subscriptions/listen", status(404)},
		"listen EOF": {rig.Stateless, "subscriptions/listen", func(x *rig.Exchange) { x.Write("") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := rig.NewUpstream(t, c.era, rig.Handlers{c.method: c.answer})
			start := time.Now()
			client := rig.Connect(t, passthrough(t, up.URL).URL, c.era)
			client.Listen(`{"toolsListChanged":true}`)
			rig.Equal(t, "tools", toolNames(t, client), []string{"echo"})
			for range 20 {
				lacks(t, client.Tool("echo", "").Result(), "sessionReset")
			}
			// Two sessions, at no more than ten tries a second each.
			if tries, limit := len(up.Received(c.method)), 2+int(20*time.Since(start).Seconds()); tries > limit {
				t.Errorf("%d tries, over %d", tries, limit)
			}
		})
	}
}

func TestUpstreamPingIsAnsweredWhateverTheClientDoes(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		up := rig.NewUpstream(t, rig.Session, nil)
		rig.Connect(t, passthrough(t, up.URL).URL, era).Tool("echo", "").Result()
		up.Stream(up.Await("tools/call", 1).Session).Send(rig.Request(big, "ping", ""))
		rig.Equal(t, "answer", up.Await("", 1).Body.Members(), rig.Response(big, "{}").Members())
	})
}

func TestRedirectsAreFollowedOnTheSameOriginOnly(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		redirecting := func(to string) string {
			return rig.Script{Revision: era, Before: func(x *rig.Exchange) bool {
				if x.R.URL.Path == "/mcp" {
					http.Redirect(x.W, x.R, to, http.StatusTemporaryRedirect)
				}
				return x.R.URL.Path == "/mcp"
			}}.Start(t).URL
		}
		rig.Equal(t, "echo", rig.Connect(t, passthrough(t, redirecting("/mcp/")).URL, era).Tool("echo", `{"n":1}`).Text(), `{"n":1}`)

		other := rig.NewUpstream(t, era, nil)
		for _, to := range []string{other.URL, "/mcp"} {
			g := rig.Start(t, `{"upstreams":[{"id":"a","namespace":"a","url":%q}]}`, redirecting(to))
			rig.Connect(t, g.URL, era).Tool("a__echo", "").WantError(unavailable(era))
		}
		rig.Equal(t, "requests to the other origin", len(other.All()), 0)
	})
}

func TestPOSTStreamThatEndsEarlyIsResumed(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		var call atomic.Pointer[rig.Exchange]
		up := rig.NewUpstream(t, rig.Session, rig.Handlers{
			"tools/call": func(x *rig.Exchange) {
				call.Store(x)
				x.Write("id: e1\nretry: 10\ndata:\n\n")
			},
			"GET": func(x *rig.Exchange) {
				switch x.R.Header.Get("Last-Event-Id") {
				case "e1":
					token := call.Load().Params.Get("_meta", "progressToken")
					x.Write("id: e2\ndata: " + string(rig.Request("", "notifications/progress", `{"progress":1,"progressToken":`+token+"}")) + "\n\n")
				case "e2":
					x.Send(rig.Response(call.Load().ID, rig.TextResult("resumed")))
				default:
					x.Hold()
				}
			},
		})
		reply := rig.Connect(t, passthrough(t, up.URL).URL, era).Call("tools/call", `{"name":"echo","_meta":{"progressToken":"p"}}`)
		rig.Equal(t, "result", reply.Text(), "resumed")
		rig.Equal(t, "progress", reply.Messages[0].Text("params", "progressToken"), "p")
		rig.Equal(t, "calls upstream", len(up.Received("tools/call")), 1)
	})
}

func TestListenSendsOnlyWhatWasAskedForAndTagsIt(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, upstream rig.Revision) {
		up := rig.NewUpstream(t, upstream, nil)
		c := rig.Connect(t, passthrough(t, up.URL).URL, rig.Stateless)
		c.Call("prompts/list", "").Result()
		listen := c.Do(c.NewRequest(http.MethodPost, rig.Request(big, "subscriptions/listen", `{"notifications":{"promptsListChanged":true},"_meta":{`+c.Meta()+"}}")))
		first := listen.Next()
		rig.Equal(t, "first", first.Text("method"), "notifications/subscriptions/acknowledged")
		rig.Equal(t, "honoured", first.Get("params", "notifications"), `{"promptsListChanged":true}`)
		rig.Eventually(t, "the gateway listens", func() bool { return len(up.Streams()) > 0 })
		up.Broadcast("notifications/tools/list_changed", "")
		up.Broadcast("notifications/resources/updated", `{"uri":"a://b"}`)
		up.Broadcast("notifications/message", `{"level":"error","data":"x"}`)
		up.Broadcast("notifications/prompts/list_changed", "")
		second := listen.Next()
		rig.Equal(t, "second", second.Text("method"), "notifications/prompts/list_changed")
		for _, message := range []rig.JSON{first, second} {
			rig.Equal(t, "tag", message.Get("params", "_meta", rig.MetaPrefix+"subscriptionId"), big)
		}
	})
}

func TestDroppedConnectionCancelsOnlyInTheStatelessEra(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		release := make(chan struct{})
		up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": heldUntil(release, rig.TextResult("done"))})
		g := passthrough(t, up.URL)
		c := rig.Connect(t, g.URL, era)
		call := c.Open("tools/call", echoCall)
		id := up.Await("tools/call", 1).ID
		call.Close()
		call.Wait()
		if era == rig.Stateless {
			rig.Equal(t, "cancelled id", up.Await("notifications/cancelled", 1).Params.Get("requestId"), id)
			return
		}
		c.Call("ping", "").Result()
		close(release)
		rig.Equal(t, "outcome", g.Event("method", "tools/call").Text("outcome"), "ok")
		rig.Equal(t, "cancellations", len(up.Received("notifications/cancelled")), 0)
	})
}

func TestASubscriptionThatIsNeverAcknowledgedTimesOut(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		up := rig.NewUpstream(t, rig.Stateless, rig.Handlers{"subscriptions/listen": rig.Hang})
		c := rig.Connect(t, passthrough(t, up.URL, `"protocol":"auto","timeouts":{"requestMs":2000}`).URL, era)
		params := rig.Pick[rig.JSON](era, `{"uri":"a://b"}`, `{"notifications":{"resourceSubscriptions":["a://b"]}}`)
		// On a busy machine the opening can time out first.
		rig.Eventually(t, "the subscription times out", func() bool {
			failure := c.Call(rig.Pick(era, "resources/subscribe", "subscriptions/listen"), params).WantError(unavailable(era))
			return failure.Text("data", "reason") == "upstream_timeout" && slices.ContainsFunc(up.Received("subscriptions/listen"), func(x *rig.Exchange) bool {
				return x.Params.Get("notifications", "resourceSubscriptions") != ""
			})
		})
	})
}
