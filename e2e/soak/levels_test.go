//go:build real && unix

package soak

import (
	"fmt"
	"time"

	"github.com/foldmcp/fold/e2e/internal/fleettest"
	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

// slack is what a level may stay above its start. At first one gateway reads each list for the fleet, and in
// time each has a session of its own for that, with its child. A gateway's pool of 32 Redis connections fills too.
var slack = tally{
	"children":           2,
	"gateway.goroutines": 12, "gateway.descriptors": 12 + 32, "gateway.heapKiB": 16 << 10,
	"stdio.goroutines": 20, "stdio.descriptors": 24,
	"shared.goroutines": 10, "shared.descriptors": 8,
	"discovery.goroutines": 8, "discovery.descriptors": 8,
}

func metric(page, series string) int { return int(fleettest.Metric(page, series)) }

func (w *world) page(url string) string {
	reply := rig.Get(w.t, url)
	w.check(reply.Err)
	return string(reply.Body)
}

// levels returns the highest of each level among the gateways, those of the other commands, and the count of children.
func (w *world) levels() tally {
	levels := tally{"children": livingChildren(w.dir)}
	read := func(name, base string) (page string) {
		page = w.page(base + "/metrics")
		for level, series := range map[string]string{"goroutines": "go_goroutines", "descriptors": "process_open_fds"} {
			levels[name+"."+level] = max(levels[name+"."+level], metric(page, series))
		}
		return page
	}
	for i := range w.gateways {
		g := w.gateways[i].Load()
		w.page(g.profiles + "/debug/pprof/heap?gc=1")
		page := read("gateway", g.metrics)
		levels["gateway.heapKiB"] = max(levels["gateway.heapKiB"], metric(page, "go_memstats_heap_alloc_bytes")>>10)
		levels["gateway.sessions"] += metric(page, "fold_sessions")
	}
	for _, name := range []string{"stdio", "shared", "discovery"} {
		read(name, w.services[name].Base)
	}
	return levels
}

// restingLevels waits until the sessions have expired, and the children that served them have gone.
func (w *world) restingLevels() (levels tally) {
	w.transport.CloseIdleConnections()
	proc.Eventually(w.t, func() error {
		last := levels
		time.Sleep(time.Second)
		if levels = w.levels(); levels["gateway.sessions"] > 0 || last["gateway.sessions"] > 0 || levels["children"] != last["children"] {
			return fmt.Errorf("the fleet does not come to rest: %v", levels)
		}
		return nil
	})
	return levels
}

// awaitLevels waits until every level is back at its start. If one is not, it shows what the processes are doing.
func (w *world) awaitLevels(start tally) (levels tally) {
	w.transport.CloseIdleConnections()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(500 * time.Millisecond) {
		var high []string
		levels = w.levels()
		for name, level := range levels {
			if level > start[name]+slack[name] {
				high = append(high, fmt.Sprintf("%s is %d, from %d", name, level, start[name]))
			}
		}
		if high == nil {
			return levels
		} else if time.Now().After(deadline) {
			w.complain("levels stay up", high)
			for i := range w.gateways {
				w.t.Logf("the goroutines of gateway %d:\n%.6000s", i, w.page(w.gateways[i].Load().profiles+"/debug/pprof/goroutine?debug=1"))
			}
			return levels
		}
	}
}
