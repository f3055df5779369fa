//go:build quality

package shaping

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

// listed starts a server of e2e/tools/corpus, with no credentials, and asks only for its tools.
func listed(t *testing.T, program string, args ...string) rig.JSON {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(os.Getenv("FOLD_TOOLS"), "corpus/node_modules/.bin", program), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "DISABLE_TELEMETRY=true"}
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; run make search-quality", err)
	}
	defer func() { cancel(); _ = cmd.Wait() }()
	_, _ = fmt.Fprintln(in, rig.Request("1", "initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"fold","version":"0"}}`))
	for lines := bufio.NewReader(out); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			t.Fatalf("%s: %v", program, err)
		}
		switch reply := rig.JSON(line); reply.Int("id") {
		case 1:
			_, _ = fmt.Fprintf(in, "%s\n%s\n", rig.Request("", "notifications/initialized", ""), rig.Request("2", "tools/list", "{}"))
		case 2:
			return reply.Get("result")
		}
	}
}

func TestSearchFindsTheRightToolOfRealServers(t *testing.T) {
	var upstreams []string
	tools := 0
	for _, server := range [][]string{
		{"chart", "mcp-server-chart"},
		{"circleci", "mcp-server-circleci"},
		{"files", "mcp-server-filesystem", "."},
		{"github", "mcp-server-github"},
		{"memory", "mcp-server-memory"},
		{"notion", "notion-mcp-server"},
		{"playwright", "playwright-mcp"},
	} {
		list := listed(t, server[1], server[2:]...)
		tools += len(list.Get("tools").Items())
		u := rig.NewUpstream(t, rig.Session, rig.Handlers{"tools/list": rig.Returns(list)})
		upstreams = append(upstreams, entry(server[0], u.URL, ""))
	}
	g := rig.Start(t, `{"upstreams":[%s],"views":[{"id":"find","search":true}]}`, strings.Join(upstreams, ","))
	all, c := names(rig.Connect(t, g.URL, rig.Stateless)), rig.Connect(t, g.URL+"/find", rig.Stateless)

	for _, set := range []string{"first", "held-out"} {
		t.Run(set, func(t *testing.T) {
			text, err := os.ReadFile("testdata/queries-" + set + ".txt")
			if err != nil {
				t.Fatal(err)
			}
			var queries, first, top int
			for line := range strings.Lines(string(text)) {
				query, label, ok := strings.Cut(line, " | ")
				if !ok {
					continue
				}
				right, got := strings.Fields(label), find(c, query, 5)
				if slices.ContainsFunc(right, func(name string) bool { return !slices.Contains(all, name) }) {
					t.Errorf("no server lists all of %s", right)
				}
				queries++
				switch slices.IndexFunc(got, func(name string) bool { return slices.Contains(right, name) }) {
				case -1:
					t.Logf("missed %q: %s", query, got)
				case 0:
					first++
					top++
				default:
					top++
				}
			}
			t.Logf("%d tools, %d queries: %d in the top five, %d first", tools, queries, top, first)
			if tools < 100 || queries < 50 || top*10 < queries*9 {
				t.Error("want 90% of at least 50 queries, over at least 100 tools")
			}
		})
	}
}
