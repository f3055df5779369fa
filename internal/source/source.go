// Package source says what a provider of MCP tools is, and what lists providers.
//
// Each subpackage is one [Source]. A source only reports what is there: the
// registry decides what is published.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/foldmcp/fold/internal/process"
	"github.com/foldmcp/fold/internal/source/yamlfile"
	"github.com/foldmcp/fold/pkg/config"
)

// A Source returns all its providers, or an error. It never returns half a list.
type Source interface {
	List(ctx context.Context) ([]Provider, error)
}

// A Watcher is a source that can tell when to list early.
type Watcher interface {
	// Watch calls changed once it is watching, and then on every change. It
	// returns when the watch is over: nil if that was expected.
	Watch(ctx context.Context, changed func()) error
}

// A Provider is one thing that asks to be an upstream.
type Provider struct {
	Origin    string          // names it for people, uniquely in its source
	Namespace string          // in Kubernetes; empty elsewhere
	Name      string          // what replicas and successors have in common
	Entry     config.Upstream // without a URL if there is a Command
	Command   *process.Spec   // its Env holds only the additions, for [process.Environ]
	Pooled    bool            // it may share its id with other pooled providers
	OwnsPort  bool            // nothing else can be at its host and port, under any path
	Disabled  bool            // it asks not to be published
	Problem   error           // why it cannot be an upstream
}

// Call names a provider. Those of one group become one upstream, under the group's name.
func (p *Provider) Call(name, group string) {
	p.Name, p.Pooled = ID(name), group != ""
	id := ID(cmp.Or(group, name))
	p.Entry.ID, p.Entry.Namespace = id, cmp.Or(p.Entry.Namespace, id)
}

// ID maps a name to the alphabet of ids. What has no counterpart there stays, for validation to report.
func ID(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case 'A' <= r && r <= 'Z':
			return r + 'a' - 'A'
		case strings.ContainsRune("_. /", r):
			return '-'
		}
		return r
	}, strings.TrimSpace(name))
}

// URL builds an endpoint. Whatever path holds, it cannot change the host.
func URL(scheme, host string, port int, path string) string {
	path = strings.TrimPrefix(cmp.Or(path, "/mcp"), "/")
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(port)) + "/" + path
}

// DefaultPort is where a provider listens unless it says otherwise.
const DefaultPort = 8080

// Port reads a port number.
func Port(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || n == 0 {
		return 0, errors.New("must be a port number from 1 to 65535")
	}
	return int(n), nil
}

// Labels are the labels of a container or the annotations of a Pod.
type Labels struct {
	Prefix string
	Values map[string]string
}

// Get returns a value without the spaces around it.
func (l Labels) Get(key string) string { return strings.TrimSpace(l.Values[l.Prefix+key]) }

// Describe fills in p from the labels. locate says where the gateway reaches a port of the provider.
func (l Labels) Describe(p *Provider, defaultName string, locate func(port int) (string, int, error)) {
	p.Call(cmp.Or(l.Get("name"), defaultName), l.Get("group"))
	p.OwnsPort = true
	enabled, ok := yamlfile.Bool(l.Get("enabled"))
	if !ok {
		p.Problem = fmt.Errorf(`%senabled must be "true" or "false"`, l.Prefix)
		return
	}
	if p.Disabled = !enabled; enabled {
		p.Entry.URL, p.Problem = l.endpoint(locate)
	}
}

func (l Labels) endpoint(locate func(port int) (string, int, error)) (string, error) {
	if mode := strings.ToLower(l.Get("mode")); mode != "" && mode != modeHTTP && mode != modeSSE {
		return "", fmt.Errorf(`%smode must be "http" or "sse"; commands come only from provider files and entry points`, l.Prefix)
	}
	port, err := Port(cmp.Or(l.Get("port"), strconv.Itoa(DefaultPort)))
	if err != nil {
		return "", fmt.Errorf("%sport %w", l.Prefix, err)
	}
	host, port, err := locate(port)
	if err != nil {
		return "", err
	}
	return URL("http", host, port, l.Get("path")), nil
}
