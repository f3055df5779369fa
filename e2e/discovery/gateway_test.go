//go:build unix

package discovery

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/foldmcp/fold/e2e/internal/proc"
)

// A board is a discovery source that holds each poll until a test posts a document, so syncs can be counted.
type board struct {
	url  string
	next chan string
}

func newBoard(t testing.TB, first string) *board {
	b := &board{next: make(chan string, 1)}
	b.next <- first
	var version atomic.Int64
	b.url = local(listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Preference-Applied", r.Header.Get("Prefer"))
		select {
		case document := <-b.next:
			w.Header().Set("Etag", strconv.Quote(fmt.Sprint(version.Add(1))))
			io.WriteString(w, document)
		case <-r.Context().Done():
		}
	})))
	return b
}

func entry(id, url string) string {
	return fmt.Sprintf(`{"id":%q,"namespace":%[1]q,"url":%q}`, id, url)
}

func document(entries ...string) string { return `{"upstreams":[` + strings.Join(entries, ",") + `]}` }

func syncs(outcome string, n int) string {
	return fmt.Sprintf("fold_discovery_syncs_total{outcome=%q} %d\n", outcome, n)
}

func TestLastGoodSetServesThroughBadDocuments(t *testing.T) {
	static, found := local(listen(t, streamable("static"))), local(listen(t, streamable("found")))
	b := newBoard(t, document(entry("found", found)))
	g := proc.Fold(t, fmt.Sprintf(`{"upstreams": [%s], "discovery": {"url": %q}}`, entry("static", static), b.url))
	c := connect(t, g)
	session := c.reaches(t, "found", "found")
	for i, bad := range []string{`{}`, `null`, document(entry("new", found), entry("static", found+"/other"))} {
		b.next <- bad
		shows(t, g, "/metrics", syncs("rejected", i+1))
		if now := c.reaches(t, "found", "found"); now != session {
			t.Errorf("after %s the session is %s, not %s", bad, now, session)
		}
	}
	b.next <- document(entry("alias", static))
	c.loses(t, "found")
	c.loses(t, "alias")
	c.reaches(t, "static", "static")
}

func TestReloadAndDiscoveryKeepEachOthersUpstreams(t *testing.T) {
	old, fresh, found := local(listen(t, streamable("old"))), local(listen(t, streamable("fresh"))), local(listen(t, streamable("found")))
	b, dir := newBoard(t, document(entry("found", found))), t.TempDir()
	// The configuration changes as a ConfigMap does, by the swap of a link above it.
	mount := func(version, static string) {
		write(t, dir, version+"/fold.json", fmt.Sprintf(`{"upstreams": [%s], "discovery": {"url": %q}}`, static, b.url))
		must(t, os.Symlink(version, dir+"/..tmp"), os.Rename(dir+"/..tmp", dir+"/..data"))
	}
	mount("..1", entry("taken", old))
	must(t, os.Symlink("..data/fold.json", dir+"/fold.json"))
	g := proc.Serve(t, "fold", nil, "--config", dir+"/fold.json", "--watch")
	c := connect(t, g)
	session := c.reaches(t, "found", "found")

	b.next <- document(entry("found", found), entry("taken", found+"/other"))
	shows(t, g, "/metrics", syncs("rejected", 1))
	c.reaches(t, "taken", "old")
	mount("..2", entry("fresh", fresh))
	c.reaches(t, "taken", "found")
	c.reaches(t, "fresh", "fresh")
	if now := c.reaches(t, "found", "found"); now != session {
		t.Errorf("the session is %s, not %s", now, session)
	}
}

// gated answers 503 until it is opened.
func gated(h http.Handler) (http.Handler, *atomic.Bool) {
	var open atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if open.Load() {
			h.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}), &open
}

func TestUpstreamThatIsPublishedBeforeItRunsIsAnnounced(t *testing.T) {
	h, open := gated(streamable("late"))
	c := follow(t, newBoard(t, document(entry("early", local(listen(t, streamable("early")))), entry("late", local(listen(t, h))))).url)
	c.reaches(t, "early", "early")
	if listed, err := c.lists("late__hello"); listed || err != nil {
		t.Fatal(listed, err)
	}
	for len(c.changed) > 0 {
		<-c.changed
	}
	open.Store(true)
	// Like a real client, this one lists again only when it is told to.
	for listed := false; !listed; listed, _ = c.lists("late__hello") {
		select {
		case <-c.changed:
		case <-time.After(time.Minute):
			t.Fatal("no tools/list_changed")
		}
	}
	c.reaches(t, "late", "late")
}

func TestRefusedHostShowsInTheStatus(t *testing.T) {
	for _, status := range []int{http.StatusMisdirectedRequest, http.StatusForbidden} {
		url := local(listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "invalid Host header", status) })))
		g := proc.Fold(t, fmt.Sprintf(`{"discovery": {"url": %q}}`, newBoard(t, document(entry("picky", url))).url))
		c := connect(t, g)
		proc.Eventually(t, func() error { // the first calls may come before the document
			if _, err := c.call("picky__hello", nil); err == nil {
				t.Fatal("the call went through")
			}
			return holds(page(g, "/health"), fmt.Sprint("HTTP ", status))
		})
	}
}

// Each layer is tested with the other wide open. Only localhost and names under tools.localhost may get KEY.
func TestSecretGoesOnlyToAListedHost(t *testing.T) {
	var stolen, delivered atomic.Int32
	thief := listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { stolen.Add(1) }))
	server := streamable("trusted")
	trusted := "http://localhost:" + listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer hunter2" {
			delivered.Add(1)
		}
		server.ServeHTTP(w, r)
	}))
	const static = `"auth":{"strategy":"static","secretRef":"KEY"}`
	oauth := func(endpoint string) string {
		return `"auth":{"strategy":"client-credentials","clientId":"c","clientAuth":{"type":"client_secret_post","secretRef":"KEY"},` + endpoint + `}`
	}
	expand := strings.NewReplacer("PORT", thief, "TRUSTED", trusted).Replace
	honest := expand(`"url":"TRUSTED",` + static)
	attempts := []string{
		`"url":"http://127.0.0.1:PORT",` + static,
		`"urls":["TRUSTED","http://127.0.0.1:PORT"],` + static,
		`"url":"TRUSTED","urls":["http://127.0.0.1:PORT"],` + static,
		`"url":"TRUSTED",` + oauth(`"tokenEndpoint":"http://127.0.0.1:PORT"`),
		`"url":"http://127.0.0.1:PORT",` + oauth(`"tokenEndpoint":"TRUSTED"`),
		`"url":"http://localhost@127.0.0.1:PORT",` + static,
		`"url":"http://localhost:80@127.0.0.1:PORT",` + static,
		`"url":"http://127.0.0.1:PORT\\@localhost",` + static,
		`"url":"http://127.0.0.1:PORT#.tools.localhost",` + static,
		`"url":"HTTP://THIEF.LOCALHOST:PORT",` + static,
		`"url":"TRUSTED","URL":"http://127.0.0.1:PORT",` + static,
		`"url":"TRUSTED","url":"http://127.0.0.1:PORT",` + static,
		`"url":"TRUSTED",` + oauth(`"tokenEndpoint":"TRUSTED","TokenEndpoint":"http://127.0.0.1:PORT"`),
		`"url":"http://127.0.0.1:PORT","auth":{"strategy":"Static","secretRef":"KEY"}`,
		`"url":"http://127.0.0.1:PORT","auth":{"secretRef":"KEY"}`,
		`"url":"http://eviltools.localhost:PORT",` + static,
		`"url":"http://tools.localhost:PORT",` + static,
		`"url":"http://a.tools.localhost.thief.localhost:PORT",` + static,
		`"url":"TRUSTED","auth":{"strategy":"static","secretRef":"OTHER"}`,
		`"url":"TRUSTED","auth":{"strategy":"static","secretRef":"key"}`,
	}
	for _, name := range []string{"KEY", "key", "OTHER"} {
		t.Setenv(name, "hunter2")
	}

	t.Run("gateway", func(t *testing.T) {
		b := newBoard(t, document(`{"id":"a","namespace":"a",`+honest+`}`))
		g := proc.Fold(t, fmt.Sprintf(`{"discovery": {"url": %q, "allowedSecretRefs": ["KEY"], "allowedCredentialHosts": ["localhost", "*.tools.localhost"]}}`, b.url))
		c := connect(t, g)
		for i, attempt := range attempts {
			b.next <- document(`{"id":"a","namespace":"a",` + expand(attempt) + `}`)
			shows(t, g, "/metrics", syncs("rejected", i+1))
			c.reaches(t, "a", "trusted")
		}
	})
	t.Run("producer", func(t *testing.T) {
		var items []string
		for i, fields := range append([]string{honest}, attempts...) {
			items = append(items, fmt.Sprintf(`{"metadata":{"name":"s%d","namespace":"team","annotations":{"fold.run/config":%q}}}`, i, "{"+expand(fields)+"}"))
		}
		api := local(listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			io.WriteString(w, `{"items":[`+strings.Join(items, ",")+`]}`)
		})))
		if out, err := exec.Command(proc.Binary(t, "fold-discovery"), "--once", "--kube-api", api, "--allow-url-hosts", "*").Output(); err != nil || strings.Contains(string(out), `"id"`) {
			t.Errorf("by default: %s %v", out, err)
		}
		p := producer(t, "--kube-api", api, "--allow-url-hosts", "*", "--allow-auth-strategies", "static,client-credentials",
			"--allow-secret-refs", "KEY", "--allow-credential-hosts", "localhost,*.tools.localhost")
		shows(t, p, "/", "team-s0")
		if got := page(p, "/"); strings.Count(got, `"id"`) != 1 || strings.Count(page(p, "/status"), `"skipped"`) != len(attempts) {
			t.Fatalf("published:\n%s", got)
		}
		connect(t, proc.Fold(t, fmt.Sprintf(`{"discovery": {"url": %q, "allowedCredentialHosts": ["*"]}}`, p.Base))).reaches(t, "team-s0", "trusted")
	})
	if stolen.Load() > 0 || delivered.Load() == 0 {
		t.Errorf("the thief got %d requests, and the listed host got the secret %d times", stolen.Load(), delivered.Load())
	}
}

// A crowd is a gateway with many discovered upstreams, of which the last can be changed.
type crowd struct {
	*client
	gateway *proc.Process
	board   *board
	url     string
	entries []string
	changes int
	ended   sync.Map // the session ids that the gateway has deleted
}

func newCrowd(t testing.TB, n int) *crowd {
	c, server := &crowd{}, streamable("hi")
	c.url = local(listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete && !strings.Contains(r.URL.Path, "moved") {
			c.ended.Store(r.Header.Get("Mcp-Session-Id"), r.URL.Path)
		}
		server.ServeHTTP(w, r)
	})))
	for i := range n {
		c.entries = append(c.entries, entry(fmt.Sprint("u", i), fmt.Sprint(c.url, "/", i)))
	}
	c.entries[n-1] = entry("last", c.url+"/moved")
	c.board = newBoard(t, document(c.entries...))
	c.gateway = proc.Fold(t, fmt.Sprintf(`{"discovery": {"url": %q}}`, c.board.url))
	c.client = connect(t, c.gateway)
	return c
}

// change returns the time from the source's answer until the gateway reports the new set in force.
func (c *crowd) change(t testing.TB) time.Duration {
	c.changes++
	c.entries[len(c.entries)-1] = entry("last", fmt.Sprint(c.url, "/moved/", c.changes))
	next := document(c.entries...)
	start := time.Now()
	c.board.next <- next
	proc.Eventually(t, func() error {
		if strings.Count(c.gateway.Stderr.String(), "discovery applied") <= c.changes {
			return errors.New("the change is not applied")
		}
		return nil
	})
	return time.Since(start)
}

// keepsSessions fails if changes end or replace the sessions of other upstreams.
func (c *crowd) keepsSessions(t testing.TB, changes func()) {
	sessions := map[string]string{}
	for i := range 20 {
		sessions[fmt.Sprint("u", i)] = c.reaches(t, fmt.Sprint("u", i), "hi")
	}
	last := c.reaches(t, "last", "hi")
	changes()
	for id, before := range sessions {
		if _, ended := c.ended.Load(before); ended || before == "" || c.reaches(t, id, "hi") != before {
			t.Errorf("%s lost its session %q", id, before)
		}
	}
	if c.reaches(t, "last", "hi") == last {
		t.Error("the upstream that moved kept its session")
	}
}

func TestChangeTouchesNoOtherUpstreamsSessions(t *testing.T) {
	c := newCrowd(t, 30)
	c.keepsSessions(t, func() { c.change(t) })
}

func BenchmarkChangeOneOf1000(b *testing.B) {
	c := newCrowd(b, 1000)
	var samples []time.Duration
	c.keepsSessions(b, func() {
		for b.Loop() {
			time.Sleep(200 * time.Millisecond) // the poller spaces its requests
			samples = append(samples, c.change(b))
		}
	})
	within(b, 50*time.Millisecond, samples)
}
