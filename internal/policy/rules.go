package policy

import (
	"iter"
	"slices"
	"strings"

	"github.com/foldmcp/fold/pkg/config"
)

// methods is a set of the methods that policy governs.
type methods uint8

const (
	callTool methods = 1 << iota
	getPrompt
	readResource
	otherMethod // one that fold does not know, in passthrough
)

func methodOf(method string) methods {
	switch method {
	case "tools/call":
		return callTool
	case "prompts/get":
		return getPrompt
	case "resources/read":
		return readResource
	}
	return otherMethod
}

// A query is one thing asked of a server.
type query struct {
	method    methods
	name      string
	exactOnly bool     // name is a URI with dot segments, which no wildcard matches
	template  template // if name is a URI template
}

// A ruleSet holds what the rules with one and the same selector allow.
type ruleSet struct {
	first    int               // the index of its first rule
	byServer map[string]*names // by the server as written, wildcards and all
	patterns byPrefix[*names]  // those of byServer that have a wildcard
}

// names holds what is allowed on one server, each list in the order of the rules.
type names struct {
	server   glob
	every    []permit // from targets that list no names
	exact    map[string][]permit
	patterns byPrefix[permit]
}

type permit struct {
	rule    int
	methods methods
	name    glob
}

func (s *ruleSet) add(rule int, t config.Target) {
	allowed := callTool | getPrompt | readResource
	if t.Names == nil { // nothing says what an unknown method's name is
		allowed |= otherMethod
	}
	if t.Methods != nil {
		allowed = 0
		for _, method := range t.Methods {
			allowed |= methodOf(method)
		}
	}
	if allowed == 0 || t.Names != nil && len(t.Names) == 0 {
		return
	}
	n := s.byServer[t.Server]
	if n == nil {
		n = &names{server: newGlob(t.Server), exact: map[string][]permit{}}
		s.byServer[t.Server] = n
		if strings.Contains(t.Server, "*") {
			s.patterns.add(n.server, n)
		}
	}
	if t.Names == nil {
		n.every = append(n.every, permit{rule: rule, methods: allowed})
	}
	for _, name := range t.Names {
		p := permit{rule, allowed, newGlob(name)}
		if strings.Contains(name, "*") {
			n.patterns.add(p.name, p)
		} else {
			n.exact[name] = append(n.exact[name], p)
		}
	}
}

// on yields what the set allows on server.
func (s *ruleSet) on(server string) iter.Seq[*names] {
	return func(yield func(*names) bool) {
		if n := s.byServer[server]; n != nil && !yield(n) {
			return
		}
		for _, length := range s.patterns.lengths {
			for _, n := range s.patterns.at(server, length) {
				if n.server.matchServer(server) && !yield(n) {
					return
				}
			}
		}
	}
}

// first returns the earliest rule that allows q, if it comes before the given one.
func (n *names) first(q *query, rule int) int {
	search := func(permits []permit, matches func(glob) bool) {
		for _, p := range permits {
			if p.rule >= rule {
				return
			}
			if p.methods&q.method != 0 && (matches == nil || matches(p.name)) {
				rule = p.rule
			}
		}
	}
	search(n.every, nil)
	search(n.exact[q.name], nil)
	if !q.exactOnly {
		for _, length := range n.patterns.lengths {
			search(n.patterns.at(q.name, length), func(g glob) bool { return g.match(q.name) })
		}
	}
	if q.template != nil {
		for _, permits := range n.patterns.values {
			search(permits, q.template.meets)
		}
		for _, permits := range n.exact {
			search(permits, q.template.meets)
		}
	}
	return rule
}

// byPrefix files values under the text before a glob's first star, so that a
// name is tried only against the globs that start as it does.
type byPrefix[T any] struct {
	values  map[string][]T
	lengths []int // of the keys of values
}

func (b *byPrefix[T]) add(g glob, value T) {
	if b.values == nil {
		b.values = map[string][]T{}
	}
	prefix := g.parts[0]
	b.values[prefix] = append(b.values[prefix], value)
	if !slices.Contains(b.lengths, len(prefix)) {
		b.lengths = append(b.lengths, len(prefix))
	}
}

func (b *byPrefix[T]) at(name string, length int) []T {
	if length > len(name) {
		return nil
	}
	return b.values[name[:length]]
}
