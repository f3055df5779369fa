package relay

import (
	"strings"
	"sync"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

// library lists config://app, doc://{id}, ui://panel and NAME://own. Any URI reads as "NAME URI".
func library(t *testing.T, era rig.Revision, name string) *rig.Upstream {
	return rig.NewUpstream(t, era, rig.Handlers{
		"resources/list": rig.Returns(`{"resources":[{"name":"app","uri":"config://app"},{"name":"panel","uri":"ui://panel"},` +
			`{"name":"own","uri":` + rig.Quote(name+"://own") + "}]}"),
		"resources/templates/list": rig.Returns(`{"resourceTemplates":[{"name":"doc","uriTemplate":"doc://{id}"}]}`),
		"resources/read": func(x *rig.Exchange) {
			x.Result(`{"contents":[{"uri":` + x.Params.Get("uri") + `,"text":` + rig.Quote(name+" "+x.Params.Text("uri")) + "}]}")
		},
		"completion/complete": func(x *rig.Exchange) {
			x.Result(`{"completion":{"values":[` + rig.Quote(name+" "+x.Params.Text("ref", "uri")) + "]}}")
		},
	})
}

func read(c *rig.Client, uri string) *rig.Reply {
	return c.Call("resources/read", `{"uri":`+rig.Quote(uri)+"}")
}

func TestCollidingURIsAreQualifiedAndNeverMixedUp(t *testing.T) {
	eachPair(t, func(t *testing.T, client, upstream rig.Revision) {
		a, b := library(t, upstream, "one"), library(t, upstream, "two")
		c := rig.Connect(t, federation(t, "", a, b).URL, client)
		for _, bare := range []string{"config://app", "doc://7", "what://ever"} {
			refusal := read(c, bare).Body.Get("error")
			rig.Contains(t, refusal, "fold://a/"+bare)
			rig.Contains(t, refusal, "fold://b/"+bare)
		}
		rig.Equal(t, "reads tried", len(a.Received("resources/read"))+len(b.Received("resources/read")), 0)

		rig.Equal(t, "resources", c.Call("resources/list", "").Result().Get("resources").Each("uri"), []string{
			"fold://a/config://app", "ui://fold/a/panel", "one://own", "fold://b/config://app", "ui://fold/b/panel", "two://own",
		})
		rig.Equal(t, "templates", c.Call("resources/templates/list", "").Result().Get("resourceTemplates").Each("uriTemplate"),
			[]string{"fold://a/doc://{id}", "fold://b/doc://{id}"})
		for uri, want := range map[string]string{
			"fold://a/config://app": "one config://app", "fold://b/config://app": "two config://app", "fold://b/doc://7": "two doc://7",
			"ui://fold/b/panel": "two ui://panel", "two://own": "two two://own", "fold://a/one://own": "one one://own",
		} {
			content := read(c, uri).Result().Get("contents", "0")
			rig.Equal(t, "text", content.Text("text"), want)
			rig.Equal(t, "uri", content.Text("uri"), uri)
		}
		completion := c.Call("completion/complete", `{"ref":{"type":"ref/resource","uri":"fold://b/doc://{id}"},"argument":{"name":"id","value":""}}`)
		rig.Equal(t, "completion", completion.Result().Text("completion", "values", "0"), "two doc://{id}")
		read(c, "fold://nowhere/config://app").WantError(rig.Pick(client, -32043, -31043))
	})
}

func TestCallerWhoReachesOneOwnerUsesBareURIs(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		g := federation(t, `"policy":{"rules":[{"id":"b","allow":[{"server":"b"}]}]}`, library(t, era, "one"), library(t, era, "two"))
		c := rig.Connect(t, g.URL, era)
		rig.Equal(t, "resources", c.Call("resources/list", "").Result().Get("resources").Each("uri"), []string{"config://app", "ui://fold/b/panel", "two://own"})
		for _, uri := range []string{"config://app", "doc://7"} {
			rig.Equal(t, "text", read(c, uri).Result().Text("contents", "0", "text"), "two "+uri)
		}
	})
}

func TestOwnershipOutlastsAFailedList(t *testing.T) {
	t.Parallel()
	a, b := library(t, rig.Session, "one"), library(t, rig.Session, "two")
	g := rig.Start(t, `{"upstreams":[{"id":"a","namespace":"a","url":%q},{"id":"b","namespace":"b","url":%q,"cacheTtlMs":-1}]}`, a.URL, b.URL)
	c := rig.Connect(t, g.URL, rig.Session)
	c.Call("resources/list", "").Result()
	b.Kill()
	rig.Equal(t, "resources", c.Call("resources/list", "").Result().Get("resources").Each("uri"), []string{"fold://a/config://app", "ui://fold/a/panel", "one://own"})
	rig.Contains(t, read(c, "config://app").Body.Get("error"), "fold://b/config://app")
	read(c, "two://own").WantError(-32041)
	rig.Equal(t, "reads of the other upstream", len(a.Received("resources/read")), 0)
}

func TestLinksInResultsRouteBack(t *testing.T) {
	eachPair(t, func(t *testing.T, client, upstream rig.Revision) {
		a, b := library(t, upstream, "one"), library(t, upstream, "two")
		b.Handle("tools/list", rig.Returns(`{"tools":[{"name":"echo","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://panel"}}}]}`))
		b.Handle("tools/call", rig.Returns(`{"content":[{"type":"resource_link","uri":"two://own"},{"type":"resource_link","uri":"config://app"},`+
			`{"type":"resource_link","uri":"one://own"},{"type":"resource_link","uri":"https://example.com/x"},{"type":"resource_link","uri":"ui://panel"},`+
			`{"type":"resource","resource":{"uri":"doc://7","text":"config://app"}}]}`))
		c := rig.Connect(t, federation(t, "", a, b).URL, client)
		content := c.Tool("b__echo", "").Result().Get("content")
		rig.Equal(t, "links", content.Each("uri"), []string{"two://own", "fold://b/config://app", "fold://b/one://own", "https://example.com/x", "ui://fold/b/panel", ""})
		rig.Equal(t, "embedded", content.Get("5", "resource"), `{"uri":"fold://b/doc://7","text":"config://app"}`)
		rig.Equal(t, "app", c.Call("tools/list", "").Result().Text("tools", "1", "_meta", "ui", "resourceUri"), "ui://fold/b/panel")

		direct := rig.Connect(t, passthrough(t, b.URL).URL, client)
		lacks(t, direct.Tool("echo", "").Result()+direct.Call("tools/list", "").Result()+direct.Call("resources/list", "").Result(), "fold")
	})
}

func TestLinkToAResourceOfOneSessionIsReadable(t *testing.T) {
	rig.EachEra(t, func(t *testing.T, era rig.Revision) {
		var made sync.Map
		up := rig.NewUpstream(t, rig.Session, rig.Handlers{
			"tools/call": func(x *rig.Exchange) {
				made.Store(x.Session, true)
				x.Result(`{"content":[{"type":"resource_link","name":"report","uri":"scratch://report"}]}`)
			},
			"resources/read": func(x *rig.Exchange) {
				if _, ok := made.Load(x.Session); ok && x.Params.Text("uri") == "scratch://report" {
					x.Result(`{"contents":[{"uri":"scratch://report","text":"mine"}]}`)
				} else {
					x.Fail(200, `{"code":-32002,"message":"not found"}`)
				}
			},
		})
		c := rig.Connect(t, federation(t, "", library(t, era, "one"), up).URL, era)
		link := c.Tool("b__echo", "").Result().Text("content", "0", "uri")
		rig.Equal(t, "text", read(c, link).Result().Text("contents", "0", "text"), "mine")
	})
}

func TestUpdatesCarryTheURIThatWasSubscribedTo(t *testing.T) {
	eachPair(t, func(t *testing.T, client, upstream rig.Revision) {
		a, b := library(t, upstream, "one"), library(t, upstream, "two")
		c := rig.Connect(t, federation(t, "", a, b).URL, client)
		for _, uri := range []rig.JSON{`"fold://b/config://app"`, `"fold://b/two://own"`, `"ui://fold/b/panel"`} {
			if client == rig.Session {
				c.Call("resources/subscribe", `{"uri":`+uri+"}").Result()
			}
		}
		updates := c.Listen(`{"resourceSubscriptions":["fold://b/config://app","fold://b/two://own","ui://fold/b/panel"]}`)
		for original, want := range map[string]string{"config://app": "fold://b/config://app", "two://own": "fold://b/two://own", "ui://panel": "ui://fold/b/panel"} {
			a.Broadcast("notifications/resources/updated", `{"uri":"config://app"}`)
			b.Broadcast("notifications/resources/updated", `{"uri":`+rig.Quote(original)+`,"mark":`+rig.Quote(original)+"}")
			for update := rig.JSON(""); update.Text("mark") != original; {
				if update = updates.Until("notifications/resources/updated").Get("params"); update.Text("mark") == original {
					rig.Equal(t, "uri", update.Text("uri"), want)
				} else if update.Get("mark") == "" {
					t.Fatalf("an update came from the other upstream: %s", update)
				}
			}
		}
	})
}

func TestTheSecretsOfARefusedURIStayOutOfTheLog(t *testing.T) {
	t.Parallel()
	g := federation(t, "", rig.NewUpstream(t, rig.Session, nil), rig.NewUpstream(t, rig.Session, nil))
	rig.Connect(t, g.URL, rig.Session).Call("resources/read", `{"uri":"db://ann:hunter2@host/table?signature=c0ffee"}`).WantError(-32002)
	rig.Eventually(t, "the failure is logged", func() bool { return strings.Contains(g.Log(), "host/table") })
	lacks(t, g.Log(), "hunter2")
	lacks(t, g.Log(), "c0ffee")
}
