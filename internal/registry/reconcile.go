package registry

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/foldmcp/fold/pkg/config"
)

// reconcile decides every provider's state and publishes the document. It
// returns how long that holds if nothing is reported.
func (r *Registry) reconcile(ctx context.Context) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetDisplaced()
	var all, candidates []*member
	for _, f := range r.feeds {
		members := slices.SortedFunc(maps.Values(f.members), func(a, b *member) int { return strings.Compare(a.Origin, b.Origin) })
		all = append(all, members...)
		members = slices.DeleteFunc(members, r.refused)
		if f.Guarded {
			members = slices.DeleteFunc(r.withinCap(members), r.unapproved)
		}
		candidates = append(candidates, members...)
	}

	pass := pass{Registry: r, now: time.Now(), wake: forever, gates: map[gateKey]*gate{}, checking: map[*feed]bool{}}
	var listings []listing
	for _, c := range winners(pool(candidates)) {
		if entry, ok := pass.entry(ctx, c); ok {
			listings = append(listings, listing{entry, c})
		}
	}
	pass.finish()
	r.publish(all, listings)
	return pass.wake
}

// forgetDisplaced drops the stale providers whose address now belongs to a live one.
func (r *Registry) forgetDisplaced() {
	taken := map[string]bool{}
	for _, f := range r.feeds {
		for _, m := range f.members {
			if !m.stale {
				for _, endpoint := range m.Entry.Endpoints() {
					taken[endpoint], taken[hostPort(endpoint)] = true, true
				}
			}
		}
	}
	for _, f := range r.feeds {
		maps.DeleteFunc(f.members, func(_ string, m *member) bool {
			return m.stale && slices.ContainsFunc(m.Entry.Endpoints(), func(endpoint string) bool {
				return taken[endpoint] || m.OwnsPort && taken[hostPort(endpoint)]
			})
		})
	}
}

func hostPort(endpoint string) string {
	_, rest, _ := strings.Cut(endpoint, "://")
	host, _, _ := strings.Cut(rest, "/")
	return host
}

func (r *Registry) refused(m *member) bool {
	switch {
	case m.Disabled:
		return m.set(Disabled, "")
	case m.Problem != nil:
		return m.set(Skipped, "%v", m.Problem)
	case r.reserved[m.Entry.ID]:
		return m.set(Skipped, "the id %s is reserved for a static upstream", m.Entry.ID)
	case r.reserved[m.Entry.Namespace]:
		return m.set(Skipped, "the namespace %s is reserved for a static upstream", m.Entry.Namespace)
	}
	return false
}

// withinCap keeps those that are already registered, so that a flood displaces nobody.
func (r *Registry) withinCap(members []*member) []*member {
	limit := r.opts.Security.MaxPerSource
	if len(members) <= limit {
		return members
	}
	slices.SortStableFunc(members, func(a, b *member) int { return rank(!a.registered) - rank(!b.registered) })
	for _, m := range members[limit:] {
		m.set(Skipped, "its source already has max_providers_per_source (%d), stale ones included", limit)
	}
	return members[:limit]
}

// unapproved comes before conflicts, so that a newcomer cannot unseat anyone while it waits.
func (r *Registry) unapproved(m *member) bool {
	return r.opts.Security.RequireApproval && !r.approvals.has(m) && m.set(Quarantined, "auto_register is off, so it awaits approval")
}

func rank(worse bool) int {
	if worse {
		return 1
	}
	return 0
}

// A claim is the providers that together ask for one id and one namespace.
type claim struct {
	members []*member
	rank    int // the lower wins
}

func (c *claim) entry() *config.Upstream { return &c.members[0].Entry }

func pool(candidates []*member) []*claim {
	type key struct{ namespace, shape string }
	pools := map[key]*claim{}
	var claims []*claim
	for _, m := range candidates {
		k := key{m.Namespace, m.shape}
		c := pools[k]
		if c == nil || !m.Pooled {
			c = &claim{rank: math.MaxInt}
			claims = append(claims, c)
			if m.Pooled {
				pools[k] = c
			}
		}
		c.members, c.rank = append(c.members, m), min(c.rank, 2*m.feed.Priority+rank(m.stale))
	}
	return claims
}

// winners returns the claims that outrank every rival. Equals all lose, so order never decides.
func winners(claims []*claim) []*claim {
	slices.SortStableFunc(claims, func(a, b *claim) int { return cmp.Compare(a.rank, b.rank) })
	ids, namespaces := make(map[string][]*claim, len(claims)), make(map[string][]*claim, len(claims))
	for _, c := range claims {
		e := c.entry()
		ids[e.ID], namespaces[e.Namespace] = append(ids[e.ID], c), append(namespaces[e.Namespace], c)
	}
	return slices.DeleteFunc(claims, func(c *claim) bool {
		e := c.entry()
		return c.loses("id", e.ID, ids[e.ID]) || c.loses("namespace", e.Namespace, namespaces[e.Namespace])
	})
}

// loses takes the claimants of a name, best first.
func (c *claim) loses(kind, name string, claimants []*claim) bool {
	i := slices.IndexFunc(claimants, func(other *claim) bool { return other != c })
	if i < 0 || claimants[i].rank > c.rank {
		return false
	}
	format := "the %s %s is also claimed by %s, so neither gets it"
	if claimants[i].rank < c.rank {
		format = "the %s %s is claimed by %s, which has priority"
	}
	for _, m := range c.members {
		m.set(Skipped, format, kind, name, claimants[i].members[0].label())
	}
	return true
}
