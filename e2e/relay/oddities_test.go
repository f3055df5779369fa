package relay

import (
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestUpdateThatNamesNoResourceReachesNobody(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, nil)
	c := rig.Connect(t, federation(t, "", up).URL, rig.Session)
	heard := c.Listen("")
	c.Call("resources/subscribe", `{"uri":"fold://a/"}`).Result()
	c.Call("resources/subscribe", `{"uri":"fold://a/note://1"}`).Result()

	stream := up.Stream(up.Await("resources/subscribe", 1).Session)
	for _, params := range []rig.JSON{"", `,"params":null`, `,"params":[]`, `,"params":{"uri":7}`} {
		stream.Send(`{"jsonrpc":"2.0","method":"notifications/resources/updated"` + params + "}")
	}
	stream.Notify("notifications/resources/updated", `{"uri":"note://1"}`)
	rig.Equal(t, "the first update", heard.Until("notifications/resources/updated").Get("params"), `{"uri":"fold://a/note://1"}`)
}

func TestRepeatedQuestionIsKeptOnce(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": func(x *rig.Exchange) {
		for range 50 {
			x.Send(rig.Request("1", "elicitation/create", question))
		}
		x.Send(rig.Request("2", "ping", ""))
		rig.Hang(x)
	}})
	c := asked.Connect(t, passthrough(t, up.URL).URL, rig.Stateless)
	first := c.Call("tools/call", echoCall).Result()
	up.Await("", 1) // the ping's answer, so all the questions have been read
	again := c.Call("tools/call", rig.JSON(echoCall).With(`"requestState":`+first.Get("requestState"))).Result()
	rig.Equal(t, "questions", len(again.Get("inputRequests").Members()), 1)
}

// littleMemory has room for four messages of the largest size, two of them one caller's.
const littleMemory = `"server":{"maxBodyBytes":65536,"maxResultBytes":65536,"maxBufferedBytes":262144}`

func TestKeepAliveCommentsHoldNoMemory(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		up := rig.NewUpstream(t, era, rig.Handlers{"tools/call": func(x *rig.Exchange) {
			x.Write(strings.Repeat(": ping - 2026-01-01 00:00:00.000000+00:00\r\n\r\n", 10_000))
			x.Result(rig.TextResult("done"))
		}})
		rig.Equal(t, "result", rig.Connect(t, federation(t, littleMemory, up).URL, era).Tool("a__echo", "").Text(), "done")
	})
}

func TestAParkedCallCountsWhereverItsBytesAre(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/call": elicit})
	c := asked.Connect(t, federation(t, littleMemory, up).URL, rig.Stateless)
	params := `{"name":"a__echo","_meta":{"pad":` + rig.Quote(strings.Repeat("x", 50_000)) + "}}"
	rig.Equal(t, "the first", c.Call("tools/call", params).Result().Text("resultType"), "input_required")
	c.Call("tools/call", params)
	rig.Contains(t, c.Call("tools/call", params).WantError(-31041), "server.maxBufferedBytes")
}

func TestASubscriptionToAHugeURIIsRefused(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t, rig.Session, nil)
	c := rig.Connect(t, passthrough(t, up.URL).URL, rig.Session)
	subscribe := func(size int) *rig.Reply {
		return c.Call("resources/subscribe", `{"uri":`+rig.Quote("a://"+strings.Repeat("x", size-4))+"}")
	}
	rig.Contains(t, subscribe(8193).WantError(-32602), "uri_too_long", "8192 bytes")
	subscribe(8192).Result()
	rig.Equal(t, "subscriptions upstream", len(up.Received("resources/subscribe")), 1)
}
