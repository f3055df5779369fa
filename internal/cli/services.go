package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/foldmcp/fold/internal/authn"
	"github.com/foldmcp/fold/internal/state/redis"
	"github.com/foldmcp/fold/internal/wire"
	"github.com/foldmcp/fold/pkg/config"
)

// A service is something other than an upstream that the gateway relies on.
type service struct {
	Kind string `json:"kind"` // discovery, issuer, ema or redis
	contact
}

func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.Host
	}
	return ""
}

func (s *standIn) checkServices(ctx context.Context, timeout time.Duration) []service {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var results []*service
	var checking sync.WaitGroup
	start := func(kind, address, success string, check func() error) {
		result := &service{Kind: kind}
		results = append(results, result)
		checking.Go(func() {
			started, err := time.Now(), check()
			result.contact = newContact(address, time.Since(started), success, err)
		})
	}
	for _, i := range issuersOf(s.cfg.Auth) {
		start("issuer", i.Issuer, "it has signing keys", func() error { return checkIssuer(ctx, i) })
	}
	if s.cfg.Auth.EMA != nil {
		start("ema", "", "the signing key is usable", func() error { return s.emaError })
	}
	fromEnvironment, _ := s.lookup("REDIS_URL")
	if address := cmp.Or(s.cfg.Server.RedisURL, fromEnvironment); address != "" {
		// The URL is not shown even in part: a stray slash in a password makes it look like a host.
		start("redis", "", "it answers", func() error { return checkRedis(ctx, address) })
	}
	checking.Wait()
	services := make([]service, len(results))
	for i, result := range results {
		services[i] = *result
	}
	return services
}

// issuersOf returns each place that the gateway fetches keys from.
func issuersOf(auth config.Auth) []config.Issuer {
	if !auth.Required() {
		return nil
	}
	issuers := slices.DeleteFunc(slices.Clone(auth.Issuers), func(i config.Issuer) bool { return i.Mode == config.IssuerExchange })
	if auth.EMA == nil {
		return issuers
	}
	idp := config.Issuer{Issuer: auth.EMA.IdPIssuer, JWKSURI: auth.EMA.IdPJWKSURI}
	if at := slices.IndexFunc(auth.Issuers, func(i config.Issuer) bool { return i.Issuer == idp.Issuer }); at >= 0 {
		idp.JWKSURI = cmp.Or(idp.JWKSURI, auth.Issuers[at].JWKSURI)
	}
	if slices.ContainsFunc(issuers, func(i config.Issuer) bool { return i.Issuer == idp.Issuer && i.JWKSURI == idp.JWKSURI }) {
		return issuers
	}
	return append(issuers, idp)
}

// checkIssuer shows the gateway's authenticator a token that lacks only a true signature, so
// that it fetches the keys as it would for a caller. It warns if it gets none that it can use.
func checkIssuer(ctx context.Context, i config.Issuer) error {
	warnings := &complaints{Handler: slog.DiscardHandler}
	a := authn.New(config.Auth{Resource: i.Issuer, Issuers: []config.Issuer{i}}, nil, slog.New(warnings))
	claims := wire.Object().SetText("iss", i.Issuer).SetText("aud", i.Issuer).SetText("sub", "check").Set("exp", wire.Int(time.Now().Add(time.Hour).Unix()))
	encode := base64.RawURLEncoding.EncodeToString
	_, err := a.Authenticate(ctx, "Bearer "+encode([]byte(`{"alg":"ES256"}`))+"."+encode(claims.Bytes())+".AAAA")
	if refusal, ok := errors.AsType[*authn.Error](err); ok && (refusal.Reason == "bad_signature" || refusal.Reason == "unknown_key") {
		err = nil
	}
	return cmp.Or(warnings.last(), ctx.Err(), err)
}

// complaints is a log that keeps its last warning.
type complaints struct {
	slog.Handler
	mu  sync.Mutex
	err error
}

func (c *complaints) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (c *complaints) WithAttrs([]slog.Attr) slog.Handler { return c }

func (c *complaints) Handle(_ context.Context, r slog.Record) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = errors.New(r.Message)
	for attr := range r.Attrs {
		if attr.Key == "error" {
			c.err = fmt.Errorf("%s: %s", r.Message, attr.Value)
		}
	}
	return nil
}

func (c *complaints) last() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func checkRedis(ctx context.Context, address string) error {
	store, err := redis.Open(address, quiet)
	if err != nil {
		return err
	}
	defer store.Close()
	return store.Ping(ctx)
}
