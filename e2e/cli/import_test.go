//go:build unix

package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/foldmcp/fold/e2e/internal/ports"
	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

// As a stdio server, the test binary tells how it was started.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "witness"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "tell"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		text := fmt.Sprintf("%q %s %s", os.Args[2:], os.Getenv("API_KEY"), os.Getenv("PORT"))
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func TestImportedServersRunAsTheyDid(t *testing.T) {
	s := newShell(t)
	self, _ := os.Executable()
	remote := rig.Script{On: rig.Handlers{"tools/call": func(x *rig.Exchange) { x.Result(rig.TextResult(x.R.Header.Get("X-Api-Key"))) }}}.Start(t)
	port := ports.Free(t)
	s.write(".vscode/mcp.json", "\ufeff// mine\r\n"+`{"inputs":[{"id":"api-token","description":"Ask Ada"}],"servers":{
		"First One": {"command":%q,"args":["serve","${workspaceFolderBasename}"],"env":{"API_KEY":"hush'1","PORT":8000},},
		"second": {"command":%[1]q,"args":["serve","--password=hush $2","it's; $(exit) *","","postgres://me:hush3@db/x"],"env":{"API_KEY":"hush4"}},
		"third": {"type":"stdio","command":%[1]q,"args":["serve","--user","${env:WHO}"],"env":{"API_KEY":"t-${input:api-token}"}},
		"remote": {"type":"http","url":%[2]q,"headers":{"X-Api-Key":"hush5"}}}}`, self, remote.URL)
	s.fold(0, "import", ".vscode/mcp.json", "--out", "my fold", "--discovery-port", port).has(`4 servers imported`, `API_TOKEN +the input "api-token": Ask Ada`).lacks("hush")
	for path, text := range s.files() {
		if strings.Contains(text, "hush") != (path == ".vscode/mcp.json") {
			t.Errorf("%s holds:\n%s", path, text)
		}
	}
	s.fold(0, "--validate", "--config", "my fold/fold.config.json")

	s.fold(0, "import", ".vscode/mcp.json", "--out", "my fold", "--discovery-port", port, "--force", "--secrets", "secrets.sh", "--json").lacks("hush")
	secrets := filepath.Join(s.dir, "secrets.sh")
	if info, err := os.Stat(secrets); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the secrets: %v, %v", info, err)
	}
	exported, err := exec.Command("sh", "-c", `. "$0" && export WHO=ada API_TOKEN=typed && env`, secrets).Output()
	if err != nil {
		t.Fatal(err)
	}
	env := slices.DeleteFunc(strings.Split(string(exported), "\n"), func(line string) bool { return !strings.Contains(line, "=") })
	discovery := proc.Serve(t, "fold-discovery", env, "--config", filepath.Join(s.dir, "my fold/discovery.yaml"), "--host", "127.0.0.1", "--port", port)
	rig.Eventually(t, "all three are published", func() bool {
		_, document := discovery.Get("/upstreams.json")
		return strings.Count(document, `"id"`) == 3
	})
	client := rig.Connect(t, proc.Serve(t, "fold", env, "--config", filepath.Join(s.dir, "my fold/fold.config.json")).Ready(t).URL, rig.Session)
	for tool, want := range map[string]string{
		"first-one__tell": fmt.Sprintf(`[%q] hush'1 8000`, filepath.Base(s.dir)),
		"second__tell":    `["--password=hush $2" "it's; $(exit) *" "" "postgres://me:hush3@db/x"] hush4 `,
		"third__tell":     `["--user" "ada"] t-typed `,
		"remote__echo":    "hush5",
	} {
		if got := client.Tool(tool, "{}").Text(); got != want {
			t.Errorf("%s gave %s, want %s", tool, got, want)
		}
	}
}

func TestImportReplacesNothingUnasked(t *testing.T) {
	s := newShell(t)
	s.write("mcp.json", `{"mcpServers":{"a":{"command":"a"},"b":{"url":"ws://localhost"}}}`)
	s.write("providers.d/a.yaml", "mine")
	before := s.files()
	s.fold(1, "import", "mcp.json").has(`nothing was written.*a.yaml`)
	s.fold(1, "import", "mcp.json", "--dry-run").has(`Would write providers.d/a.yaml`, `Left out:\n  b: `)
	s.fold(1, "import", "mcp.json", "--force", "--secrets", "mcp.json").has(`cannot write mcp.json`)
	s.fold(1, "import", "mcp.json", "--force", "--secrets", "fold.config.json").has(`cannot write fold.config.json`)
	if !maps.Equal(s.files(), before) {
		t.Errorf("the files are now %v", s.files())
	}
}
