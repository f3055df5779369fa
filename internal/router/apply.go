package router

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/foldmcp/fold/internal/catalog"
	"github.com/foldmcp/fold/internal/credential"
	"github.com/foldmcp/fold/internal/hop"
	"github.com/foldmcp/fold/internal/policy"
	"github.com/foldmcp/fold/internal/quota"
	"github.com/foldmcp/fold/internal/tenant"
	"github.com/foldmcp/fold/internal/upstream"
	"github.com/foldmcp/fold/internal/wire"
	"github.com/foldmcp/fold/pkg/config"
)

var errClosed = errors.New("the gateway is closed")

// Apply puts a configuration, which is valid and has its defaults, and a set of
// admitted entries in force together. If it fails, nothing has changed.
func (rt *Router) Apply(cfg *config.Config, discovered []config.Upstream) error {
	rt.applying.Lock()
	defer rt.applying.Unlock()
	if rt.herald.stopped() {
		return errClosed
	}
	old, next := rt.current.Load(), newSnapshot()
	next.cfg, next.policy, next.tenants = cfg, old.policy, old.tenants
	accessChanged := false
	if cfg != old.cfg && !reflect.DeepEqual(cfg.Policy, old.cfg.Policy) {
		next.policy, accessChanged = policy.Compile(cfg.Policy), true
	}
	if cfg != old.cfg && !reflect.DeepEqual(cfg.Tenants, old.cfg.Tenants) {
		next.tenants, accessChanged = tenant.Compile(cfg.Tenants), true
	}

	// All that can fail comes before anything that a request could see.
	credentials := make([]*credential.Source, len(cfg.Upstreams)+len(discovered))
	for i, entry := range slices.Concat(cfg.Upstreams, discovered) {
		m := &member{cfg: entry.WithDefaults(), limits: quota.ForUpstream(entry)}
		next.members = append(next.members, m)
		var err error
		if was, isDiscovered := old.byID[entry.ID], i >= len(cfg.Upstreams); was != nil && was.discovered == isDiscovered && sameServer(&was.cfg, &m.cfg) {
			m.source = was.source
		} else if credentials[i], err = rt.newCredential(m.cfg.Auth, isDiscovered); err != nil {
			return fmt.Errorf("upstream %q: %w", entry.ID, err)
		}
	}
	var changed []*source
	for i, m := range next.members {
		if m.source == nil {
			m.source = rt.newSource(m.cfg, credentials[i], i >= len(cfg.Upstreams))
			changed = append(changed, m.source)
		} else if !reflect.DeepEqual(&old.byID[m.ID].cfg, &m.cfg) {
			m.Tune(m.cfg)
		}
		if next.byID[m.ID] = m; m.cfg.Namespace == "" {
			next.passthrough = m
		} else {
			next.byNamespace[m.cfg.Namespace] = m
		}
	}
	changed = append(changed, rt.swap(context.Background(), next)...)

	if rt.endpoint.Len() == 0 {
		return nil
	}
	if accessChanged {
		rt.herald.post(nil, wire.ListChanges[:]...)
	}
	for _, src := range changed {
		rt.herald.post(src, wire.ListChanges[:]...)
	}
	return nil
}

// sameServer reports whether sessions and cached lists carry over from one entry to the other.
func sameServer(a, b *config.Upstream) bool {
	return a.Namespace == b.Namespace && a.Protocol == b.Protocol && reflect.DeepEqual(&a.Auth, &b.Auth) &&
		slices.ContainsFunc(a.Endpoints(), func(url string) bool { return slices.Contains(b.Endpoints(), url) })
}

func (rt *Router) newCredential(auth config.UpstreamAuth, discovered bool) (*credential.Source, error) {
	if discovered {
		return credential.New(auth, rt.opts.Lookup, credential.WithDial(hop.GuardedDial))
	}
	return credential.New(auth, rt.opts.Lookup)
}

func (rt *Router) newSource(cfg config.Upstream, cred *credential.Source, discovered bool) *source {
	opts := upstream.Options{Credential: cred, MaxResultBytes: rt.opts.Server.MaxResultBytes, Log: rt.opts.Log}
	if discovered {
		opts.Dial = hop.GuardedDial
	}
	key := keyOf(cfg, discovered)
	if rt.opts.Fleet != nil {
		opts.Report = func(v upstream.Verdict) { rt.reportVerdict(verdict{key, v}) }
	}
	src := &source{
		Upstream: upstream.New(cfg, opts), key: key, discovered: discovered, credential: cred, metrics: rt.opts.Metrics.Upstream(cfg.ID),
		namespace: catalog.Namespace{Name: cfg.Namespace, Separator: rt.opts.Routing.NamespaceSeparator},
	}
	src.library = catalog.NewLibrary(catalog.Options{
		Upstream: src.Upstream, Namespace: src.namespace, MaxBytes: rt.opts.Server.MaxResultBytes, Log: rt.opts.Log,
		Sharing: rt.sharing(key, cfg), Changed: func(change string) { rt.herald.post(src, change) },
	})
	return src
}

// swap makes next current, and returns the upstreams that it drops. Those are
// closed once every request that could still reach them has finished.
func (rt *Router) swap(ctx context.Context, next *snapshot) (dropped []*source) {
	old := rt.current.Swap(next)
	old.release()
	for _, m := range old.members {
		if !next.has(m.source) {
			dropped = append(dropped, m.source)
		}
	}
	earlier, done := rt.retired, make(chan struct{})
	rt.retired = done
	go func() {
		defer close(done)
		<-earlier
		<-old.unused
		rt.retire(ctx, dropped)
	}()
	return dropped
}

func (rt *Router) retire(ctx context.Context, sources []*source) {
	for _, src := range sources {
		rt.lot.Wait(ctx, src.Upstream) // a call that waits for input finishes as it began, like any other
	}
	if len(sources) > 0 {
		for _, s := range rt.endpoint.Sessions() {
			clientOf(s).forget(sources)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var closing sync.WaitGroup
	for _, src := range sources {
		closing.Go(func() {
			src.library.Close()
			src.Close(ctx)
			src.credential.Close()
		})
	}
	closing.Wait()

	var upstreams, tenants []string
	now := rt.current.Load()
	for _, m := range now.members {
		upstreams = append(upstreams, m.ID)
	}
	for _, t := range now.cfg.Tenants {
		tenants = append(tenants, t.ID)
	}
	rt.opts.Metrics.Retain(upstreams, tenants)
}
