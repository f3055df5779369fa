package policy

import (
	"iter"
	"strings"

	"github.com/foldmcp/fold/pkg/config"
)

// methods is a set of the methods that policy governs.
type methods uint8

const (
	callTool methods = 1 << iota
	getPrompt
	readResource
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
	return 0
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
	patterns []*names          // those of byServer that have a wildcard
}

// names holds what is allowed on one server, each list in the order of the rules.
type names struct {
	server   glob
	every    []permit // from targets that list no names
	exact    map[string][]permit
	patterns []permit
}

type permit struct {
	rule    int
	methods methods
	name    glob
}

func (s *ruleSet) add(rule int, t config.Target) {
	allowed := callTool | getPrompt | readResource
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
			s.patterns = append(s.patterns, n)
		}
	}
	if t.Names == nil {
		n.every = append(n.every, permit{rule: rule, methods: allowed})
	}
	for _, name := range t.Names {
		p := permit{rule, allowed, newGlob(name)}
		if strings.Contains(name, "*") {
			n.patterns = append(n.patterns, p)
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
		for _, n := range s.patterns {
			if n.server.matchServer(server) && !yield(n) {
				return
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
		search(n.patterns, func(g glob) bool { return g.match(q.name) })
	}
	if q.template != nil {
		search(n.patterns, q.template.meets)
		for _, permits := range n.exact {
			search(permits, q.template.meets)
		}
	}
	return rule
}
