// Package policy decides who may invoke what.
//
// [Compile] the rules once, get a principal's [Grant], and ask it to
// [Grant.Decide]: for each item of a list and for each call alike.
package policy

import (
	"encoding/binary"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/foldmcp/fold/internal/authn"
	"github.com/foldmcp/fold/internal/policy/selector"
	"github.com/foldmcp/fold/pkg/config"
)

// maxGrants bounds the remembered combinations of selectors.
const maxGrants = 16_384

// lastClass is shared by all policies, so that a reload never reuses a class.
var lastClass atomic.Uint64

// A Policy is a compiled policy section. It is safe for concurrent use.
type Policy struct {
	allowByDefault bool
	ruleIDs        []string
	subjects       *selector.Index
	sets           []*ruleSet // by selector id

	// Most principals match one selector or none, and get their grant without a lock.
	none     *Grant
	single   []*Grant // by selector id
	combined *lru.Cache[string, *Grant]
}

// Compile prepares a validated policy section. Nil allows everything.
func Compile(c *config.Policy) *Policy {
	if c == nil {
		c = &config.Policy{DefaultDecision: config.Allow}
	}
	p := &Policy{allowByDefault: c.DefaultDecision == config.Allow, subjects: selector.NewIndex()}
	p.combined, _ = lru.New[string, *Grant](maxGrants) // fails only for a size below one
	p.none = p.newGrant()
	for i, rule := range c.Rules {
		p.ruleIDs = append(p.ruleIDs, rule.ID)
		id := p.subjects.Add(rule.Subjects)
		if id == len(p.sets) {
			p.sets = append(p.sets, &ruleSet{first: i, byServer: map[string]*names{}})
			p.single = append(p.single, p.newGrant(id))
		}
		for _, target := range rule.Allow {
			p.sets[id].add(i, target)
		}
	}
	return p
}

// Grant returns the rules that match who, which is nil with auth off.
// Principals that match the same rules get the same *Grant.
func (p *Policy) Grant(who *authn.Principal) *Grant {
	var room [16]int
	ids := p.subjects.Match(room[:], who)
	switch len(ids) {
	case 0:
		return p.none
	case 1:
		return p.single[ids[0]]
	}
	key := make([]byte, 0, 64)
	for _, id := range ids {
		key = binary.AppendVarint(key, int64(id))
	}
	// Peek shares the lock, where Get would make callers queue.
	if g, ok := p.combined.Peek(string(key)); ok {
		return g
	}
	g := p.newGrant(ids...)
	if earlier, ok, _ := p.combined.PeekOrAdd(string(key), g); ok {
		return earlier
	}
	return g
}

func (p *Policy) newGrant(ids ...int) *Grant {
	g := &Grant{policy: p}
	if !p.allowByDefault {
		g.class = lastClass.Add(1)
	}
	for _, id := range ids {
		g.sets = append(g.sets, p.sets[id])
	}
	return g
}
