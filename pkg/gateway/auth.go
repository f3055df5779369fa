package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/foldmcp/fold/internal/audit"
	"github.com/foldmcp/fold/internal/authn"
	"github.com/foldmcp/fold/internal/ema"
	"github.com/foldmcp/fold/internal/quota"
	"github.com/foldmcp/fold/internal/router"
)

// mountAuth serves the OAuth pages, and returns nil if callers need no token.
func (g *Gateway) mountAuth(mux *http.ServeMux) (*authn.Authenticator, error) {
	cfg := g.cfg.Auth
	if !cfg.Required() {
		return nil, nil
	}
	var own *authn.OwnIssuer
	if cfg.EMA != nil {
		limit := quota.ForName("token", cfg.EMA.TokenRateLimitPerMinute)
		server, err := ema.New(cfg, g.opts.LookupEnv, ema.Deps{
			Claim: func(ctx context.Context, key string, ttl time.Duration) (bool, error) {
				return g.store.Claim(ctx, "jti:"+key, ttl)
			},
			Allow: func(ctx context.Context) (time.Duration, bool) {
				if over := quota.Charge(ctx, g.store, false, limit); over != nil {
					return over.RetryAfter, false
				}
				return 0, true
			},
			Report: g.auditRedemption,
		}, g.opts.Log)
		if err != nil {
			return nil, fmt.Errorf("auth.ema: %w", err)
		}
		server.Mount(mux)
		own = server.Issuer()
	}
	authenticator := authn.New(cfg, own, g.opts.Log)
	authenticator.Mount(mux, g.cfg.Server.MCPPath)
	return authenticator, nil
}

func (g *Gateway) auditRedemption(r ema.Redemption) {
	address, _, _ := net.SplitHostPort(r.ClientAddr)
	e := audit.Event{
		Time: time.Now().Add(-r.Latency), RequestID: router.NewRequestID(), ClientAddr: address, Principal: r.Subject, Issuer: r.Issuer,
		Method: "oauth/token", Outcome: audit.OutcomeUnauthenticated, Status: r.Status, Reason: r.Reason, Latency: r.Latency,
	}
	switch {
	case r.Status == http.StatusOK:
		e.Outcome = audit.OutcomeOK
	case r.Status == http.StatusTooManyRequests:
		e.Outcome = audit.OutcomeRateLimited
	case r.Status >= http.StatusInternalServerError:
		e.Outcome = audit.OutcomeUnavailable
	}
	g.metrics.Request(&e)
	g.auditor.Record(&e)
}
