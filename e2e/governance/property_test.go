package governance

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

// Each case costs hundreds of requests. The command line still overrides these.
func init() {
	_ = flag.Set("rapid.checks", "10")
	_ = flag.Set("rapid.seed", "1")
}

// some draws an object's member that lists a few of the values, or nothing.
func some(t *rapid.T, member string, values ...string) string {
	drawn := rapid.SliceOfNDistinct(rapid.SampledFrom(values), 0, 2, rapid.ID).Draw(t, member)
	if len(drawn) == 0 {
		return ""
	}
	return fmt.Sprintf(`%q:["%s"],`, member, strings.Join(drawn, `","`))
}

func TestACallerCanInvokeExactlyWhatItsListsShow(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm, hr := w.store("crm"), w.store("hr")
		const tenant = `"tenants":[{"id":"acme","subjects":{"subs":["bob"]},%s}]`
		w.start(`"upstreams":[%s,%s],`+tenant, crm, hr, "")
		callers := []*rig.Client{w.user("ann", "eng"), w.user("bob", "eng", "ops")}
		kinds := []struct{ list, key, invoke string }{{"tools", "name", "tools/call"}, {"prompts", "name", "prompts/get"}, {"resources", "uri", "resources/read"}}
		all := map[string][]string{}
		for _, k := range kinds {
			all[k.list] = callers[0].Call(k.list+"/list", "").Result().Get(k.list).Each(k.key)
		}
		verdicts := map[bool]int{}
		rapid.Check(t, func(t *rapid.T) {
			var rules string
			for i := range rapid.IntRange(1, 4).Draw(t, "rules") {
				subjects := rapid.SampledFrom([]string{"", `"subjects":{"groups":["eng"]},`, `"subjects":{"groups":["ops"]},`, `"subjects":{"subs":["ann"]},`}).Draw(t, "subjects")
				rules += fmt.Sprintf(`{"id":"r%d",%s"allow":[{%s%s"server":%q}]},`, i, subjects, some(t, "methods", "tools/call", "prompts/get", "resources/read"),
					some(t, "names", "get_*", "drop", "*e*", "open", "*://pub/*", "hr://secret/s", "*a"), rapid.SampledFrom([]string{"crm", "hr", "*"}).Draw(t, "server"))
			}
			if err := w.Reload("%s", w.document(`"upstreams":[%s,%s],"policy":{"rules":[%s]},`+tenant, crm, hr, rules, some(t, "upstreams", "crm", "hr"))); err != nil {
				t.Fatal(err)
			}
			for _, c := range callers {
				for _, k := range kinds {
					shown := c.Call(k.list+"/list", "").Body.Get("result", k.list).Each(k.key)
					for _, item := range all[k.list] {
						listed, owner := slices.Contains(shown, item), item[:strings.IndexAny(item, "_:")]
						// A bare URI that is not listed may go to another upstream that the caller can read.
						if k.key == "uri" && !listed {
							item = "fold://" + owner + "/" + item
						}
						reply := c.Call(k.invoke, "{"+rig.Quote(k.key)+":"+rig.Quote(item)+"}")
						if served := strings.Contains(string(reply.Body.Get("result")), `"`+owner); served != listed || !listed && reply.Code() != w.code(denied) {
							t.Fatalf("%s: listed is %v, and %s got %s", item, listed, k.invoke, reply.Body)
						}
						verdicts[listed]++
					}
				}
			}
		})
		rig.Equal(t, "kinds of verdict that were tried", len(verdicts), 2)
	})
}

func TestAHundredCallersSpendABudgetExactly(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm := newStore(t, "crm", rig.Stateless)
		const sections = `"upstreams":[%s],"tenants":[{"id":"acme","subjects":{"claims":{"org":"acme"}},%s}]`
		w.start(sections, crm, "")
		var callers []*rig.Client
		for i := range 100 {
			callers = append(callers, w.member(fmt.Sprint("user", i), "acme"))
		}
		rapid.Check(t, func(t *rapid.T) {
			ofUpstream, ofTenant, before := rapid.IntRange(1, 99).Draw(t, "upstream"), rapid.IntRange(1, 99).Draw(t, "tenant"), crm.calls()
			if err := w.Reload("%s", w.document(sections, crm.with("%s", budget(before+ofUpstream)), budget(before+ofTenant))); err != nil {
				t.Fatal(err)
			}
			var served, refused atomic.Int64
			together(len(callers), func(i int) {
				if reply := callers[i].Tool("crm__get_a", ""); reply.Body.Get("result") != "" {
					served.Add(1)
				} else if reply.Code() == w.code(overBudget) {
					refused.Add(1)
				}
			})
			if n := min(ofUpstream, ofTenant); int(served.Load()) != n || int(refused.Load()) != 100-n || crm.calls()-before != n {
				t.Fatalf("a budget of %d: %d served, %d refused, %d sent", n, served.Load(), refused.Load(), crm.calls()-before)
			}
		})
	})
}
