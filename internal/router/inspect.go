package router

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/foldmcp/fold/internal/authn"
	"github.com/foldmcp/fold/internal/bridge"
	"github.com/foldmcp/fold/internal/catalog"
	"github.com/foldmcp/fold/internal/endpoint"
	"github.com/foldmcp/fold/internal/quota"
	"github.com/foldmcp/fold/internal/state"
	"github.com/foldmcp/fold/internal/wire"
	"github.com/foldmcp/fold/pkg/config"
)

// This file serves operators, so policy hides nothing here.

// An Overview is the gateway's state. Reading it causes no upstream traffic.
type Overview struct {
	Sessions  int              `json:"sessions"`
	Budget    *BudgetUse       `json:"budget,omitzero"`
	Upstreams []UpstreamDetail `json:"upstreams"`
	Tenants   []TenantUse      `json:"tenants"`
}

// UpstreamDetail is an upstream's status, with what only an operator may know.
type UpstreamDetail struct {
	UpstreamStatus
	Era        string          `json:"era,omitzero"` // session or stateless; empty until it has answered
	Credential config.Strategy `json:"credential"`
	Addresses  []string        `json:"addresses"` // host and port of each of Endpoints
	Budget     *BudgetUse      `json:"budget,omitzero"`
}

// TenantUse is a tenant's limits, and how much of its budget is spent.
type TenantUse struct {
	ID        string            `json:"id"`
	Upstreams []string          `json:"upstreams,omitzero"` // nil is all
	RateLimit *config.RateLimit `json:"rateLimit,omitzero"`
	Budget    *BudgetUse        `json:"budget,omitzero"`
}

// BudgetUse is one budget in its current period.
type BudgetUse struct {
	Period state.Period `json:"period"`
	Limit  int64        `json:"limit"`
	Used   *int64       `json:"used,omitzero"` // nil if the store cannot say
	Resets time.Time    `json:"resets"`
}

// Overview returns the gateway's state.
func (rt *Router) Overview(ctx context.Context) Overview {
	use := func(limits quota.Limits) *BudgetUse {
		budget, ok := limits.Budget()
		if !ok {
			return nil
		}
		u := &BudgetUse{Period: budget.Period, Limit: budget.Limit, Resets: budget.Period.End(time.Now())}
		if used, err := rt.opts.Store.Used(ctx, budget.Key); err == nil {
			u.Used = &used
		}
		return u
	}
	snap := rt.current.Load()
	o := Overview{Sessions: rt.endpoint.Len(), Budget: use(rt.limits)}
	for _, m := range snap.members {
		d := UpstreamDetail{UpstreamStatus: m.status(), Credential: m.cfg.Auth.Strategy, Budget: use(m.limits)}
		if d.Revision >= wire.VersionStateless {
			d.Era = "stateless"
		} else if d.Revision != "" {
			d.Era = "session"
		}
		for _, h := range m.Health() {
			d.Addresses = append(d.Addresses, h.Address)
		}
		o.Upstreams = append(o.Upstreams, d)
	}
	for _, t := range snap.cfg.Tenants {
		o.Tenants = append(o.Tenants, TenantUse{t.ID, t.Upstreams, t.RateLimit, use(quota.ForTenant(t))})
	}
	return o
}

// lends reports whether the viewer has what an upstream needs to know of a caller, and the pipeline would let it have that.
func (v *viewer) lends(m *member) bool {
	return v.sees(m.ID) && (!m.cfg.Auth.PerCaller() || v.who != nil && v.who.Token != "")
}

// visitor returns a client that has no session, and of which the fleet hears nothing. It must be closed.
func (rt *Router) visitor(v *viewer) *client {
	c := &client{rt: rt, session: &endpoint.Session{Client: endpoint.Client{Stateless: true}}, links: map[*source]*link{}}
	for _, m := range v.snap.members {
		if m.cfg.PerCaller() {
			l := &link{Link: bridge.NewLink(m.Upstream, bridge.Options{}), client: c, source: m.source}
			c.links[m.source] = l
			if v.lends(m) {
				l.Act(v.who)
			} else {
				l.Close(true)
			}
		}
	}
	return c
}

// A Listing is one upstream's list.
type Listing struct {
	Upstream string
	List     *catalog.List // nil if it was never read
	Err      error         // of the latest attempt
	Allows   func(name string) bool
}

// Listings returns every upstream's list of a kind, from the cache that serves clients.
// An upstream that learns who the caller is gets asked as who, if who may use it.
func (rt *Router) Listings(ctx context.Context, who *authn.Principal, kind catalog.Kind) []Listing {
	v := &viewer{snap: rt.acquire(), who: who}
	defer v.snap.release()
	refusal := v.resolveTenant()
	if refusal != nil {
		v.who = nil
	}
	c := rt.visitor(v)
	defer c.Close(true)
	all := make([]Listing, len(v.snap.members))
	var reading sync.WaitGroup
	for i, m := range v.snap.members {
		l := &all[i]
		*l = Listing{Upstream: m.ID, Allows: func(name string) bool {
			return refusal == nil && v.decide(m.ID, useOf(kind, name)).Allowed
		}}
		if m.cfg.PerCaller() && !v.lends(m) {
			l.Err = wire.Unavailable("needs_caller", "it lists only for callers that may use it", nil)
			continue
		}
		reading.Go(func() {
			shelf := c.shelf(m, kind)
			if l.List, l.Err = shelf.Get(kind, who).Wait(ctx, rt.opts.Routing.ListTimeoutMs.Duration()); l.Err != nil {
				l.List = shelf.Last(kind)
			}
		})
	}
	reading.Wait()
	return all
}

// A Probe is what came of connecting to one replica afresh.
type Probe struct {
	Upstream   config.Upstream
	Namespace  catalog.Namespace
	Discovered bool
	Address    string // host and port
	Revision   string
	Latency    time.Duration // of connecting and listing its tools
	Anonymous  bool          // it wants a caller's token, and got none
	Lists      [len(catalog.Kinds)]*catalog.List
	Err        error
}

// Probe connects to every replica of every upstream and reads its lists, giving each the time of patience.
func (rt *Router) Probe(ctx context.Context, who *authn.Principal, patience time.Duration) ([]*Probe, error) {
	// Some servers list a tool only for clients that can answer its questions.
	const can = wire.CanAnswer | wire.CanElicitForm | wire.CanElicitURL
	return rt.probe(ctx, who, survey{patience: patience, can: can, kinds: catalog.Kinds[:]})
}

// ProbeTools is Probe for the tools of some upstreams or, with no ids, of all. They come
// as each upstream defines them to a client with these capabilities, with no namespace or shaping.
func (rt *Router) ProbeTools(ctx context.Context, who *authn.Principal, patience time.Duration, can wire.Capabilities, ids []string) ([]*Probe, error) {
	return rt.probe(ctx, who, survey{patience: patience, can: can, kinds: []catalog.Kind{catalog.Tools}, ids: ids, bare: true})
}

// A survey says what probes read.
type survey struct {
	patience time.Duration
	can      wire.Capabilities
	kinds    []catalog.Kind
	ids      []string // empty is all
	bare     bool
}

func (rt *Router) probe(ctx context.Context, who *authn.Principal, s survey) ([]*Probe, error) {
	v := &viewer{snap: rt.acquire(), who: who}
	defer v.snap.release()
	if err := v.resolveTenant(); err != nil {
		return nil, err
	}
	var all []*Probe
	var probing errgroup.Group
	probing.SetLimit(64)
	for _, m := range v.snap.members {
		if len(s.ids) > 0 && !slices.Contains(s.ids, m.ID) {
			continue
		}
		for _, url := range m.cfg.Endpoints() {
			p := &Probe{Upstream: m.cfg, Namespace: m.namespace, Discovered: m.discovered, Anonymous: m.cfg.PerCaller() && !v.lends(m)}
			all = append(all, p)
			probing.Go(func() error {
				alone := m.cfg
				alone.URL, alone.URLs, alone.HealthCheck = url, nil, nil
				keys := m.keyring
				if p.Anonymous {
					keys.credential = nil // being turned away still shows that it is there
				}
				src := rt.newSource(alone, keys, m.discovered)
				src.shaping.Store(catalog.NewShape(m.cfg.Tools, nil))
				p.run(ctx, src, who, s)
				return nil
			})
		}
	}
	return all, probing.Wait()
}

func (p *Probe) run(ctx context.Context, src *source, who *authn.Principal, s survey) {
	if p.Anonymous {
		who = nil
	}
	link := bridge.NewLink(src.Upstream, bridge.Options{Client: endpoint.Client{Capabilities: s.can.JSON()}})
	link.Act(who)
	opts := src.library.Options()
	opts.Changed, opts.Sharing = func(string) {}, nil
	if s.bare {
		opts.Namespace, opts.Shape = catalog.Namespace{}, new(atomic.Pointer[catalog.Shape])
	}
	shelf, started := catalog.NewShelf(link, opts), time.Now()
	for _, kind := range s.kinds {
		limited, cancel := context.WithDeadline(ctx, started.Add(s.patience))
		p.Lists[kind], p.Err = shelf.Get(kind, who).Wait(limited, 2*s.patience)
		cancel()
		if kind == catalog.Tools {
			p.Latency = time.Since(started)
		}
		if p.Err != nil {
			break
		}
	}
	health := src.Health()[0]
	p.Address, p.Revision = health.Address, health.Version
	link.Close(true)
	farewell, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	src.Close(farewell)
}
