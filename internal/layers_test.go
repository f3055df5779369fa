package internal

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// layers runs from the bottom up. A package is in the layer of the directory above it, unless it has its own.
var layers = []struct{ name, packages string }{
	{"base", "pkg/config internal/wire internal/state internal/process internal/hop internal/polled internal/bus internal/buildinfo internal/secret internal/condition internal/fair internal/atomicfile"},
	{"governance", `internal/authn internal/authtest internal/ema internal/credential internal/policy internal/tenant
		internal/quota internal/breaker internal/audit internal/telemetry internal/fleet internal/search internal/pinning internal/hook`},
	{"protocol", "internal/endpoint internal/upstream internal/catalog internal/bridge"},
	{"features", "internal/shim internal/router internal/source internal/discovery internal/admin internal/demo"},
	{"assembly", "pkg/gateway internal/registry"},
	{"commands", "cmd internal/command internal/cli"},
}

func layerOf(pkg string) int {
	for ; pkg != "."; pkg = path.Dir(pkg) {
		for i, layer := range layers {
			if slices.Contains(strings.Fields(layer.packages), pkg) {
				return i
			}
		}
	}
	return -1
}

// imports returns what each package imports of this module, on any system. Tests may import what they like.
func imports(t *testing.T) map[string][]string {
	root, graph := os.DirFS(".."), map[string][]string{}
	for _, top := range []string{"cmd", "internal", "pkg"} {
		err := fs.WalkDir(root, top, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "testdata" {
				return fs.SkipDir
			} else if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			own := graph[path.Dir(name)]
			for _, spec := range file.Imports {
				if pkg, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "github.com/foldmcp/fold/"); ok && !slices.Contains(own, pkg) {
					own = append(own, pkg)
				}
			}
			graph[path.Dir(name)] = own
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return graph
}

func TestImportsStayInALayerOrPointDown(t *testing.T) {
	graph := imports(t)
	for _, pkg := range slices.Sorted(maps.Keys(graph)) {
		from := layerOf(pkg)
		if from < 0 {
			t.Errorf("%s has no layer", pkg)
			continue
		}
		for _, imported := range graph[pkg] {
			if to := layerOf(imported); to > from {
				t.Errorf("%s (%s) imports %s (%s)", pkg, layers[from].name, imported, layers[to].name)
			}
		}
	}
}

// The gateway holds every upstream's credential, and takes entries from the network, so it must have no way to run a command.
func TestTheGatewayCannotReachChildProcesses(t *testing.T) {
	graph := imports(t)
	var route func(from string) []string
	route = func(from string) []string {
		if from == "internal/process" {
			return []string{from}
		}
		for _, next := range graph[from] {
			if rest := route(next); rest != nil {
				return append([]string{from}, rest...)
			}
		}
		return nil
	}
	if found := route("cmd/fold"); found != nil {
		t.Error(strings.Join(found, " imports "))
	}
	if route("cmd/fold-stdio") == nil {
		t.Error("the search misses the shim's own route")
	}
}
