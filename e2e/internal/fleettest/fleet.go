// Package fleettest runs three gateways on one Redis behind a round-robin balancer.
//
// [Start] runs them in the test's process, and [StartProcesses] as real binaries.
// Both return once the gateways know each other.
package fleettest

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/redistest"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

// Size is the number of gateways in a fleet.
const Size = 3

// Apart gives a Redis URL a prefix of its own, so that fleets can share the server.
func Apart(redisURL string) string { return redisURL + "?prefix=" + rand.Text() }

// A Fleet runs in the test's process. Its URL is the balancer's.
type Fleet struct {
	*Balancer
	Gateways []*rig.Gateway
}

// Start runs a fleet with a configuration, and with env beside REDIS_URL.
func Start(t testing.TB, redisURL string, env map[string]string, config string) *Fleet {
	t.Helper()
	options := rig.Options{Env: map[string]string{"REDIS_URL": redisURL}}
	maps.Copy(options.Env, env)
	f := &Fleet{Balancer: Balance(t)}
	for range Size {
		options.StateDir = t.TempDir() // so that it stops cleanly whether or not Redis answers in time
		g := options.Start(t, "%s", config)
		f.Gateways = append(f.Gateways, g)
		f.Add(g.Base)
	}
	f.Await("fold_fleet_peers", Size-1)
	return f
}

// Await waits until a metric has a value on each gateway that is running.
func (f *Fleet) Await(metric string, value float64) {
	f.t.Helper()
	for _, g := range f.Gateways {
		rig.Eventually(f.t, fmt.Sprint(metric, " is ", value), func() bool { return g.Core == nil || Metric(Metrics(g), metric) == value })
	}
}

// Metrics returns a gateway's metrics, with auth on or off.
func Metrics(g *rig.Gateway) string {
	page := httptest.NewRecorder()
	g.Core.MetricsHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "http://localhost/metrics", nil))
	return page.Body.String()
}

// Metric returns the value of one series on a page of metrics, or -1 if it is absent.
func Metric(page, series string) float64 {
	_, rest, _ := strings.Cut(page, "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return -1
	}
	return value
}

// Processes are a fleet of real binaries. Its URL is the balancer's.
type Processes struct {
	*Balancer
	Gateways []*proc.Process

	start func() *proc.Process
}

// StartProcesses runs a fleet with a configuration that has no auth, and with more arguments.
func StartProcesses(t testing.TB, redisURL, config string, args ...string) *Processes {
	t.Helper()
	f := &Processes{Balancer: Balance(t), start: func() *proc.Process {
		return proc.Serve(t, "fold", []string{"FOLD_CONFIG=" + config, "REDIS_URL=" + redisURL}, args...).Ready(t)
	}}
	for i := range Size {
		f.Gateways = append(f.Gateways, nil)
		f.Replace(i)
	}
	for _, p := range f.Gateways {
		redistest.Await(t, "the gateways to meet", func() bool {
			_, page := p.Get("/metrics")
			return Metric(page, "fold_fleet_peers") == Size-1
		})
	}
	return f
}

// Replace starts a gateway, and puts it in the rotation and at an index of Gateways.
// To remove and stop the one that was there is up to the caller.
func (f *Processes) Replace(i int) {
	f.Gateways[i] = f.start()
	f.Add(f.Gateways[i].Base)
}
