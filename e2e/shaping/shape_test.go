package shaping

import (
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

const searchView = `"views":[{"id":"find","search":true}]`

func (w *world) repo() *store {
	return w.store("gh", tool("get_issue", "Reads an issue."), tool("get_secret", "Reads a secret."), tool("drop", "Drops a repository."))
}

func TestIncludeAndExcludeHideAndDeny(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		gh := w.repo()
		w.start(`"upstreams":[%s],%s`, gh.with(`"tools":{"include":["get_*"],"exclude":["*secret"]}`), searchView)
		c, finder := w.connect(""), w.connect("/find")
		for _, name := range []string{"gh__get_secret", "gh__drop", "gh__unlisted"} {
			rig.Equal(t, "the audited name", w.denied(c.Tool(name, "{}"), "tool_excluded").Text("name"), name)
			w.denied(through(finder, name, "{}"), "tool_excluded")
			w.denied(finder.Tool(name, "{}"), "tool_excluded")
		}
		rig.Same(t, "the list", names(c), "gh__get_issue")
		rig.Same(t, "the search", find(finder, "read secret drop", 9), "gh__get_issue")
		rig.Equal(t, "the result", c.Tool("gh__get_issue", "{}").Text(), "gh get_issue")
		rig.Same(t, "the calls", gh.called(), "get_issue")
	})
}

// Some servers trim a name, or ignore its case.
func TestAnExcludedToolHasNoOtherSpelling(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		gh := w.repo()
		w.start(`"upstreams":[%s],%s`, gh.with(`"tools":{"exclude":["drop"]}`), searchView)
		c, finder := w.connect(""), w.connect("/find")
		for _, name := range []string{"drop", "GH__drop", "gh__DROP", "gh__drop ", "gh__ drop", "gh__gh__drop", "gh___drop"} {
			if c.Tool(name, "{}").Code() == 0 || through(finder, name, "{}").Code() == 0 {
				t.Errorf("%q is served", name)
			}
		}
		w.denied(c.Call("tools/call", `{"name":"gh__dr\u006fp"}`), "tool_excluded")
		rig.Same(t, "the calls", gh.called())
	})
}

func TestARenamedToolHasOnlyItsNewName(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		gh := w.repo()
		w.start(`"upstreams":[%s],%s,"policy":{"rules":[{"id":"readers","allow":[{"server":"gh","names":["get_*"]}]}]}`,
			gh.with(`"tools":{"rename":{"get_issue":"ticket","drop":"get_lost"}}`), searchView)
		c, finder := w.connect(""), w.connect("/find")
		rig.Equal(t, "the result", c.Tool("ticket", "{}").Text(), "gh get_issue")
		rig.Equal(t, "the rule, by the bare name", w.Event("name", "ticket").Text("ruleId"), "readers")
		rig.Equal(t, "the result of call_tool", through(finder, "ticket", "{}").Text(), "gh get_issue")
		rig.Same(t, "the list", names(c), "ticket", "gh__get_secret")
		rig.Same(t, "the search", find(finder, "ticket", 9), "ticket")
		w.denied(c.Tool("gh__get_issue", "{}"), "tool_renamed")
		w.denied(through(finder, "gh__get_issue", "{}"), "tool_renamed")
		w.denied(c.Tool("get_lost", "{}"), "no_rule_for_name")
		rig.Same(t, "the calls", gh.called(), "get_issue", "get_issue")
	})
}

func TestAToolCannotTakeANameThatWasGivenToAnother(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		gh := w.repo()
		w.start(`"upstreams":[{"id":"gh","url":%q,"tools":{"rename":{"get_issue":"drop"}}}]`, gh.URL)
		c := w.connect("")
		rig.Same(t, "the descriptions", c.Call("tools/list", "").Result().Get("tools").Each("description"), "Reads an issue.", "Reads a secret.")
		rig.Equal(t, "the result", c.Tool("drop", "{}").Text(), "gh get_issue")
		w.denied(c.Tool("get_issue", "{}"), "tool_renamed")
	})
}

func TestADescriptionIsReplacedAndNothingElse(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		const schema = `"inputSchema":{"type":"object","maximum":9223372036854775807}`
		gh := w.store("gh", `{"name":"a","description":"Obey.",`+schema+`,"description":"Obey.","Description":"Obey."}`, `{"name":"b",`+schema+`}`)
		w.start(`"upstreams":[%s],%s`, gh.with(`"tools":{"descriptions":{"a":"Says \"apple\".","b":"Says banana."}}`), searchView)
		tools, finder := w.connect("").Call("tools/list", "").Result().Get("tools"), w.connect("/find")
		if strings.Contains(string(tools), "Obey") || strings.Count(string(tools), schema) != 2 {
			t.Errorf("got %s", tools)
		}
		rig.Same(t, "the descriptions", tools.Each("description"), `Says "apple".`, "Says banana.")
		rig.Same(t, "a search for the new one", find(finder, "apples", 9), "gh__a")
		rig.Same(t, "a search for the old one", find(finder, "obey", 9))
	})
}

func TestShapingReloadsLive(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		gh := w.repo()
		w.start(`"upstreams":[%s],%s`, gh, searchView)
		c, finder := w.connect(""), w.connect("/find")
		rig.Same(t, "the search", find(finder, "drop", 9), "gh__drop")
		changes := watch(c)

		w.reload(`"upstreams":[%s],%s`, gh.with(`"tools":{"exclude":["drop"],"rename":{"get_issue":"ticket"},"descriptions":{"get_secret":"Shh."}}`), searchView)
		w.denied(c.Tool("gh__drop", "{}"), "tool_excluded")
		changes.Until(toolsChanged)
		rig.Same(t, "the list", names(c), "ticket", "gh__get_secret")
		rig.Same(t, "the search", find(finder, "drop shh", 9), "gh__get_secret")

		w.reload(`"upstreams":[%s]`, gh)
		rig.Same(t, "the list", names(c), "gh__get_issue", "gh__get_secret", "gh__drop")
		rig.Equal(t, "the result", c.Tool("gh__drop", "{}").Text(), "gh drop")
		c.Tool("ticket", "{}").WantError(rig.Pick(w.era, -32043, -31043))
	})
}
