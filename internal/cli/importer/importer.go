// Package importer turns the list of MCP servers in a client's file into fold's files.
//
// Start with [Read]. A server that would not behave as it did is left out, with the reason.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/foldmcp/fold/pkg/config"
)

// The files of a plan, beside those of the providers.
const (
	ConfigFile    = "fold.config.json"
	DiscoveryFile = "discovery.yaml"
	providersDir  = "providers.d"
)

// The kinds of server.
const (
	Stdio  = "stdio"
	Remote = "remote"
)

// A Plan is what to write, and what to tell the user. Only [Plan.Secrets] gives a secret.
type Plan struct {
	Servers   []Server   `json:"servers"`
	LeftOut   []Note     `json:"leftOut"`
	Notes     []Note     `json:"notes"`
	Variables []Variable `json:"variables"`
	Files     []File     `json:"files"`
}

// A Server is one that was imported.
type Server struct {
	Name string `json:"name"`
	ID   string `json:"id"` // also its namespace
	Kind string `json:"kind"`
}

// A Note is something to know about a server.
type Note struct {
	Server  string `json:"server"`
	Message string `json:"message"`
}

// A File is one to write.
type File struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// A job is an import under way.
type job struct {
	Plan
	workspace string            // the folder that the file belongs to
	project   bool              // the client runs its servers there
	inputs    map[string]string // descriptions, by id
	ids       map[string]bool
	variables map[string]Variable
	upstreams []config.Upstream
}

// Read plans the import of the file at path, for a fold-discovery on the given loopback port.
func Read(path string, discoveryPort int) (*Plan, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	return plan(path, text, discoveryPort)
}

func plan(path string, text []byte, discoveryPort int) (*Plan, error) {
	d, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	j := &job{inputs: map[string]string{}, ids: map[string]bool{}, variables: map[string]Variable{}}
	if err := j.locate(path); err != nil {
		return nil, err
	}
	settings := cmp.Or(d.MCP, new(document))
	for _, in := range slices.Concat(d.Inputs, settings.Inputs) {
		j.inputs[in.ID] = in.Description
	}
	if len(d.MCPServers)+len(d.Servers)+len(settings.Servers) > maxServers {
		return nil, fmt.Errorf("%s lists more than %d servers", path, maxServers)
	}
	for _, servers := range []map[string]jsontext.Value{d.MCPServers, d.Servers, settings.Servers} {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			if servers[name].Kind() != '{' { // people write comments so
				j.Notes = append(j.Notes, Note{name, "it is not an object, so it is not taken for a server"})
			} else if err := j.add(name, servers[name]); err != nil {
				j.LeftOut = append(j.LeftOut, Note{name, err.Error()})
			}
		}
	}
	if len(j.Servers)+len(j.LeftOut) == 0 {
		return nil, fmt.Errorf(`%s lists no enabled servers under "mcpServers" or "servers"`, path)
	}
	return &j.Plan, j.finish(discoveryPort)
}

func (j *job) locate(path string) error {
	full, err := filepath.Abs(path)
	j.workspace = filepath.Dir(full)
	if folder := filepath.Base(j.workspace); folder == ".vscode" || folder == ".cursor" {
		j.workspace, j.project = filepath.Dir(j.workspace), true
	}
	j.project = j.project || filepath.Base(full) == ".mcp.json"
	return err
}

var carriedKeys = strings.Fields("type command args env envFile cwd url serverUrl headers disabled enabled " +
	"disabledTools excludeTools enabledTools includeTools")

func (j *job) add(name string, text jsontext.Value) error {
	var e entry
	var members map[string]jsontext.Value
	if err := cmp.Or(decode(text, &e), decode(text, &members)); err != nil {
		return err
	}
	if e.Disabled || e.Enabled != nil && !*e.Enabled {
		j.Notes = append(j.Notes, Note{name, "it is disabled, so it is not imported"})
		return nil
	}
	var ignored []string
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(carriedKeys, key) {
			ignored = append(ignored, key)
		}
	}
	s := &server{job: j, name: name, id: j.idFor(name), entry: e, needed: map[string]Variable{}, numbered: map[string]int{}}
	kind, err := s.convert()
	if err != nil {
		return err
	}
	j.ids[s.id], j.Servers = true, append(j.Servers, Server{name, s.id, kind})
	for _, v := range s.needs {
		if _, known := j.variables[v.Name]; !known {
			j.variables[v.Name], j.Variables = v, append(j.Variables, v)
		}
	}
	if ignored != nil {
		j.Notes = append(j.Notes, Note{name, "not carried over: " + strings.Join(ignored, ", ")})
	}
	return nil
}

// A server is one entry on its way into the plan.
type server struct {
	*job
	entry
	name, id string
	needs    []Variable
	needed   map[string]Variable // needs, by name
	numbered map[string]int      // by the name that was wanted, the last number that need gave it
	tools    *config.Tools       // nil shows all
}

func (s *server) convert() (kind string, err error) {
	if s.tools, err = s.shape(); err != nil {
		return "", err
	}
	address := cmp.Or(s.URL, s.ServerURL)
	switch {
	case s.Type == "ws" || s.Type == "websocket":
		return "", errors.New("fold does not speak WebSocket")
	case s.Command != "" && (address == "" || s.Type == Stdio):
		return Stdio, s.addProvider()
	case address != "" && (s.Command == "" || s.Type != ""):
		return Remote, s.addUpstream(address)
	}
	return "", errors.New("it needs either a command or a url")
}

// shape keeps the tools off that the user had turned off.
func (e *entry) shape() (*config.Tools, error) {
	t := &config.Tools{Include: e.EnabledTools, Exclude: slices.Concat(e.DisabledTools, e.ExcludeTools)}
	if t.Include == nil {
		t.Include = e.IncludeTools
	}
	names := slices.Concat(t.Include, t.Exclude)
	switch {
	case e.EnabledTools != nil && e.IncludeTools != nil:
		return nil, errors.New("it has both enabledTools and includeTools; keep one")
	case t.Include != nil && len(t.Include) == 0:
		return nil, errors.New("its list of tools to include is empty")
	case slices.ContainsFunc(names, func(name string) bool {
		return name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name, "*(")
	}):
		return nil, errors.New("its lists of tools hold something other than a plain name")
	case len(names) == 0:
		return nil, nil
	}
	return t, nil
}

var notInID = regexp.MustCompile(`[^a-z0-9]+`)

// idFor keeps an id short, as it goes before the name of each tool.
func (j *job) idFor(name string) string {
	base := strings.Trim(notInID.ReplaceAllString(strings.ToLower(name), "-"), "-")
	base = cmp.Or(strings.TrimRight(base[:min(len(base), 40)], "-"), "server")
	id := base
	for n := 2; j.ids[id]; n++ {
		id = fmt.Sprint(base, "-", n)
	}
	return id
}

const discoveryText = `# Runs the stdio servers in %[1]s, and lists them for the gateway.
discovery:
  sources:
    - type: filesystem
      mode: authoritative
      ttl_s: 0 # a server goes as soon as its file does
      path: %[1]s
  security:
    health_check_timeout_s: 120 # npx, uvx and docker may first have to download
    max_providers_per_source: %[2]d
`

func (j *job) finish(discoveryPort int) error {
	if len(j.Servers) == 0 {
		return nil
	}
	cfg := config.Config{Upstreams: j.upstreams}
	if providers := len(j.Files); providers > 0 {
		cfg.Discovery = &config.Discovery{URL: fmt.Sprintf("http://127.0.0.1:%d/upstreams.json", discoveryPort)}
		j.Files = slices.Insert(j.Files, 0, File{DiscoveryFile, fmt.Sprintf(discoveryText, providersDir, max(100, providers))})
	}
	text, err := json.Marshal(cfg, jsontext.WithIndent("  "))
	j.Files = slices.Insert(j.Files, 0, File{ConfigFile, string(text) + "\n"})
	return errors.Join(err, cfg.Validate())
}
