//go:build unix

package stdio

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestTheChildGetsOnlyTheEnvironmentThatItNeedsOrIsGiven(t *testing.T) {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := start(t, "--env PASSED --env SET=a=b,c --bearer-env TOKEN --dir "+dir, "", "PASSED=yes", "SECRET=no", "TOKEN=t0ken", "LANG=C.UTF-8")
	c := rig.ClientOptions{Token: "t0ken"}.Connect(t, s.URL, rig.Session)
	for name, value := range map[string]string{"PASSED": "yes", "SET": "a=b,c", "LANG": "C.UTF-8", "SECRET": "", "TOKEN": ""} {
		rig.Equal(t, name, c.Tool("env", argument(name)).Text(), value)
	}
	rig.Equal(t, "the directory", c.Tool("dir", "").Text(), dir)
}

func TestABearerTokenGuardsEveryRequestButTheProbes(t *testing.T) {
	t.Parallel()
	s := start(t, "--bearer-env TOKEN", "", "TOKEN=t0ken\n")
	s.Ready(t)
	for _, token := range []string{"", "t0ke", "t0ken2"} {
		reply := rig.ClientOptions{Token: token}.New(t, s.URL, rig.Session).Initialize().WantStatus(http.StatusUnauthorized)
		rig.Equal(t, "the challenge", reply.Header.Get("WWW-Authenticate"), "Bearer")
	}
	s.shows(t, "/metrics", http.StatusOK, "fold_stdio_sessions 0\n")
	c := rig.ClientOptions{Token: "t0ken"}.Connect(t, s.URL, rig.Session)
	rig.Equal(t, "the status under a Service's name", statusAs(c, "search.prod.svc"), http.StatusOK)
	c.Token = ""
	c.Delete().WantStatus(http.StatusUnauthorized)
}

// statusAs sends a ping with another name in the Host header.
func statusAs(c *rig.Client, host string) int {
	r := c.NewRequest(http.MethodPost, c.Message("ping", ""))
	r.Host = host
	return c.Do(r).Wait().Status
}

func TestOnlyAllowedHostsAreServed(t *testing.T) {
	t.Parallel()
	for flags, status := range map[string]int{"": http.StatusForbidden, "--allowed-hosts 127.0.0.1,*.prod.svc": http.StatusOK} {
		c := rig.Connect(t, start(t, flags, "").URL, rig.Session)
		rig.Equal(t, "the status under a Service's name", statusAs(c, "search.prod.svc:8091"), status)
		rig.Equal(t, "the status under another", statusAs(c, "other.example"), http.StatusForbidden)
		c.Header = http.Header{"Origin": {"https://other.example"}}
		rig.Contains(t, c.Call("ping", "").WantStatus(http.StatusForbidden).Body.Text("error", "message"), "--allowed-hosts")
	}
}

func TestLimitsNameTheirFlags(t *testing.T) {
	t.Parallel()
	s := start(t, "--max-sessions 1 --max-body-bytes 1000", "")
	c := rig.Connect(t, s.URL+"/", rig.Session)
	for _, era := range rig.Eras {
		rig.Contains(t, first(t, s.URL, era).WantError(unavailable(era)).Text("message"), "--max-sessions")
	}
	refusal := c.Tool("work", argument(strings.Repeat("x", 1000))).WantStatus(http.StatusRequestEntityTooLarge)
	rig.Contains(t, refusal.Body.Text("error", "message"), "--max-body-bytes")
	c.Delete()
	first(t, s.URL, rig.Session).Result()
}

func TestAnIdleSessionLosesItsChild(t *testing.T) {
	t.Parallel()
	s := start(t, "--idle-timeout 2s", "")
	busy := hold(rig.Connect(t, s.URL, rig.Session), "busy")
	s.noted(t, "ran busy")
	idle := rig.Connect(t, s.URL, rig.Session)
	pid, statelessPID := pidOf(t, idle), pidOf(t, rig.Connect(t, s.URL, rig.Stateless))
	rig.Eventually(t, "the idle children are gone", func() bool { return !alive(pid) && !alive(statelessPID) })
	idle.Tool("pid", "").WantStatus(http.StatusNotFound)
	s.open(t, "release")
	rig.Equal(t, "the result of the call that began first", busy.Wait().Text(), "busy")
}

func TestLogsAndMetricsTellOfTheChildren(t *testing.T) {
	t.Parallel()
	s := start(t, "--log-format json --log-level debug", "")
	c := rig.Connect(t, s.URL, rig.Session)
	c.Tool("absent", "").WantError(-32602)
	for _, line := range []string{"sessions 1", "children 2", "child_starts_total 2", `requests_total{outcome="error"} 1`} {
		s.shows(t, "/metrics", http.StatusOK, "\nfold_stdio_"+line+"\n")
	}
	c.Delete()
	s.shows(t, "/metrics", http.StatusOK, "\nfold_stdio_children 1\n")
	s.Stderr.Await(t, `"msg":"child stderr","pid":\d+,"line":"warming up"`)
	s.Stderr.Await(t, `"level":"DEBUG","msg":"child stopped"`)
	rig.Equal(t, "stdout", s.Stdout.String(), "")
}

func TestShutdownLetsCallsFinishAndClosesIdleStreams(t *testing.T) {
	eachMode(t, func(t *testing.T, flags string) {
		s := start(t, flags, "")
		c := rig.Connect(t, s.URL, rig.Session)
		stream, call := c.Listen(""), hold(c, "last")
		s.noted(t, "ran last")
		rig.Equal(t, "the signal's error", s.Signal(syscall.SIGTERM), nil)
		s.shows(t, "/readyz", http.StatusServiceUnavailable, "shutting down")
		stream.Wait()
		s.open(t, "release")
		rig.Equal(t, "the result", call.Wait().Text(), "last")
		rig.Equal(t, "how the shim ended", s.Wait(), nil)
	})
}

func TestACallThatOutlastsTheDrainGetsAnError(t *testing.T) {
	eachMode(t, func(t *testing.T, flags string) {
		s := start(t, flags+" --drain-timeout 100ms", "")
		call := hold(rig.Connect(t, s.URL, rig.Session), "endless")
		s.noted(t, "ran endless")
		rig.Equal(t, "how the shim ended", s.Stop(), nil)
		call.Wait().WantError(-32041)
	})
}
