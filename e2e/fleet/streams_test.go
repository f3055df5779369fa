//go:build real

package fleet

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

// attended returns a client whose upstream session gateway 0 has opened, and that session's stream.
func (f *fleet) attended(up *rig.Upstream, era rig.Revision) (*rig.Client, *rig.Exchange) {
	f.t.Helper()
	c := f.connect(0, era)
	c.Tool("echo", "").Result()
	return c, up.Stream(up.Await("tools/call", 1).Session)
}

func TestQuestionOnTheUpstreamsStreamFindsTheCallOnAnotherGateway(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		up := rig.NewUpstream(t, rig.Session, nil)
		f := start(t, passthrough(up.URL))
		c, stream := f.attended(up, era)
		up.Handle("tools/call", func(x *rig.Exchange) {
			x.Result(rig.TextResult(stream.Ask("elicitation/create", question).Text("result", "action")))
		})
		rig.Equal(t, "answer", f.accept(2, c, f.at(1, c).Open("tools/call", echoCall)).Text(), "accept")
	})
}

func TestQuestionOutsideAnyCallFindsTheClientsStream(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, nil)
	f := start(t, passthrough(up.URL))
	c, stream := f.attended(up, rig.Session)

	// The ping's answer shows that the gateway has dealt with the question before the client listens.
	stream.Send(rig.Request("1", "elicitation/create", question))
	stream.Ask("ping", "")
	listening := f.at(1, c).Listen("")
	f.at(2, c).Answer(listening.Until("elicitation/create"), accepted)
	rig.Equal(t, "the early one's answer", up.Await("", 2).Body.Members(), rig.Response("1", accepted).Members())

	stream.Send(rig.Request("2", "elicitation/create", question))
	f.at(0, c).Answer(listening.Until("elicitation/create"), accepted)
	rig.Equal(t, "the later one's answer", up.Await("", 3).Body.Members(), rig.Response("2", accepted).Members())
}

func TestQuestionThatItsCallCannotCarryFindsTheClientsStream(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": func(x *rig.Exchange) {
		x.Result(rig.TextResult(x.Ask("elicitation/create", question).Text("result", "action")))
	}})
	f := start(t, passthrough(up.URL))
	c := f.connect(0, rig.Session)
	listening := f.at(1, c).Listen("")
	request := f.at(2, c).NewRequest(http.MethodPost, c.Message("tools/call", echoCall))
	request.Header.Set("Accept", "application/json")
	call := c.Do(request)
	f.at(0, c).Answer(listening.Until("elicitation/create"), accepted)
	rig.Equal(t, "answer", call.Wait().Text(), "accept")
}

func TestProgressOnTheUpstreamsStreamReachesItsCallAlone(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		up := rig.NewUpstream(t, rig.Session, nil)
		f := start(t, passthrough(up.URL))
		c, stream := f.attended(up, era)
		listening := c.Listen(`{"toolsListChanged":true}`)
		up.Handle("tools/call", rig.Hang)
		call := f.at(1, c).Open("tools/call", `{"name":"echo","_meta":{"progressToken":"p"}}`)
		stream.Notify("notifications/progress", `{"progressToken":`+up.Await("tools/call", 2).Params.Get("_meta", "progressToken")+`,"progress":1}`)
		stream.Notify(toolsChanged, "")
		rig.Equal(t, "progress", call.Next().Get("params"), `{"progressToken":"p","progress":1}`)
		rig.Equal(t, "on the client's stream", listening.Next().Text("method"), toolsChanged)
	})
}

// numbered is an update that can be told from others.
func numbered(n int) rig.JSON { return rig.JSON(topic).With(rig.JSON(fmt.Sprint(`"n":`, n))) }

func TestSubscriptionFollowsTheClientsStream(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, upstream rig.Revision) {
		up := rig.NewUpstream(t, upstream, nil)
		f := start(t, fmt.Sprintf(`{"upstreams":[{"id":"a","namespace":"a","url":%q}]}`, up.URL))
		c := f.connect(0, rig.Session)
		c.Call("resources/subscribe", `{"uri":"fold://a/a://b"}`).Result()
		var listening *rig.Stream
		for i := range f.Gateways {
			old := listening
			if listening = f.at(i, c).Listen(""); old != nil {
				for _, m := range old.Wait().Messages {
					rig.Equal(t, "on the old stream", m.Int("params", "n") < i+1, true)
				}
			}
			up.Broadcast(updated, numbered(i+1))
			for update := listening.Until(updated); update.Int("params", "n") != i+1; update = listening.Until(updated) {
				t.Errorf("an update came again: %s", update)
			}
		}

		f.at(1, c).Call("resources/unsubscribe", `{"uri":"fold://a/a://b"}`).Result()
		if upstream == rig.Session {
			rig.Equal(t, "session", up.Await("resources/unsubscribe", 1).Session, up.Await("resources/subscribe", 1).Session)
			return
		}
		rig.Eventually(t, "no gateway listens for the resource", func() bool {
			return !slices.ContainsFunc(up.Streams(), func(x *rig.Exchange) bool { return x.Params.Get("notifications", "resourceSubscriptions") != "" })
		})
	})
}

func TestUpdatesWaitForTheClientsNextStream(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, nil)
	f := start(t, passthrough(up.URL))
	c, stream := f.attended(up, rig.Session)
	f.at(1, c).Call("resources/subscribe", topic).Result()
	stream.Notify(updated, numbered(1))
	stream.Ask("ping", "")
	listening := f.at(2, c).Listen("")
	stream.Notify(updated, numbered(2))
	for n := 1; n <= 2; n++ {
		rig.Equal(t, "update", listening.Until(updated).Int("params", "n"), n)
	}
}

func TestListenerThatLeavesKeepsAnothersSubscription(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, nil)
	f := start(t, passthrough(up.URL))
	c := f.connect(0, rig.Stateless)
	leaving := c.Listen(`{"resourceSubscriptions":["a://b","a://own"]}`)
	staying := f.at(1, c).Listen(`{"resourceSubscriptions":["a://b"]}`)
	leaving.Close()
	rig.Equal(t, "unsubscribed", up.Await("resources/unsubscribe", 1).Params.Text("uri"), "a://own")
	up.Stream(up.Await("resources/subscribe", 1).Session).Notify(updated, topic)
	staying.Until(updated)
	rig.Equal(t, "unsubscriptions", len(up.Received("resources/unsubscribe")), 1)
}

// subscribed has the client listen for topic at a URL.
func subscribed(c *rig.Client, url string) *rig.Stream {
	if c.URL = url; c.Revision == rig.Session {
		c.Call("resources/subscribe", topic).Result()
	}
	return c.Listen(`{"resourceSubscriptions":["a://b"]}`)
}

func TestUpstreamsStreamIsTakenOverFromAGatewayThatStops(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		up := rig.NewUpstream(t, rig.Session, nil)
		f := start(t, passthrough(up.URL))
		c, old := f.attended(up, era)
		f.at(2, c).Tool("echo", "").Result()
		listening := subscribed(c, f.Gateways[1].URL)
		f.Gateways[0].Stop()
		up.Stream(old.Session, old).Notify(updated, topic)
		listening.Until(updated)
		rig.Equal(t, "the session is deleted", slices.Contains(up.Sessions("DELETE"), old.Session), false)
	})
}

func TestSubscriptionOutlivesAnUpstreamRestartWithoutACall(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		up := rig.NewUpstream(t, rig.Session, nil)
		f := start(t, passthrough(up.URL))
		c, old := f.attended(up, era)
		listening := subscribed(c, f.Gateways[1].URL)
		up.Restart()
		session := up.Await("resources/subscribe", 2).Session
		stream := up.Stream(session, old)
		rig.Eventually(t, "the listening gateway uses the new session", func() bool {
			c.Tool("echo", "").Result()
			calls := up.Received("tools/call")
			return calls[len(calls)-1].Session == session
		})
		stream.Notify(updated, topic)
		listening.Until(updated)
	})
}

func TestLargeResultOfAParkedCallPassesBetweenGateways(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := 0; text.Len() < 9<<20; i++ { // more than one message between gateways holds
		fmt.Fprint(&text, i, " ")
	}
	up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": func(x *rig.Exchange) {
		x.Ask("elicitation/create", question)
		x.Result(rig.TextResult(text.String()))
	}})
	f := start(t, passthrough(up.URL))
	c := f.connect(0, rig.Stateless)
	call := c.Open("tools/call", echoCall)
	call.Head()
	rig.Equal(t, "the result is whole", f.accept(1, c, call).Text() == text.String(), true)
}
