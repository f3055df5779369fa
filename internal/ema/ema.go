// Package ema is the authorization server of Enterprise-Managed Authorization.
// It has one grant: an identity provider's ID-JAG for an access token of fold's own.
//
// Start with [New], and give [Server.Issuer] to the authenticator.
package ema

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/foldmcp/fold/internal/authn"
	"github.com/foldmcp/fold/pkg/config"
)

const (
	tokenPath     = "/oauth/token"
	authorizePath = "/oauth/authorize"
	jwksPath      = "/.well-known/jwks.json"

	grantType    = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	grantProfile = "urn:ietf:params:oauth:grant-profile:id-jag"
)

// Deps is what the server needs from the gateway. All three are required.
type Deps struct {
	// Claim records key, 64 hex digits, for ttl, and reports whether it was new.
	Claim func(ctx context.Context, key string, ttl time.Duration) (first bool, err error)
	// Allow charges one request to the token endpoint's rate limit.
	Allow func(ctx context.Context) (retryAfter time.Duration, ok bool)
	// Report is called once for each response of the token endpoint, before it is written.
	Report func(Redemption)
}

// A Redemption is the outcome of one request to the token endpoint.
type Redemption struct {
	ClientAddr string // the peer's host and port
	Issuer     string // empty unless the assertion's signature was verified
	Subject    string // likewise
	Status     int
	Reason     string // stable, snake_case; empty if a token was issued
	Latency    time.Duration
}

// A Server redeems assertions.
type Server struct {
	resource  string   // also the server's issuer identifier
	audiences []string // the gateway's other names
	scopes    []string
	ttl       time.Duration
	key       *ecdsa.PrivateKey
	jwk       jwkset.JWKMarshal
	verifier  *authn.AssertionVerifier
	deps      Deps
	log       *slog.Logger
}

// New reads the signing key through lookup. It needs cfg.EMA, and does no network I/O.
func New(cfg config.Auth, lookup func(string) (string, bool), deps Deps, log *slog.Logger) (*Server, error) {
	ref := cfg.EMA.SigningKeyRef
	text, ok := lookup(ref)
	if !ok || text == "" {
		return nil, fmt.Errorf("auth.ema.signingKeyRef: %s is not set", ref)
	}
	key, err := jwt.ParseECPrivateKeyFromPEM([]byte(strings.TrimPrefix(text, "\ufeff")))
	if err != nil || key.Curve != elliptic.P256() {
		return nil, fmt.Errorf("auth.ema.signingKeyRef: %s must hold an unencrypted P-256 private key in PKCS#8 PEM", ref)
	}
	jwk, err := publicJWK(key)
	if err != nil {
		return nil, fmt.Errorf("auth.ema.signingKeyRef: %s: %w", ref, err)
	}
	var audiences []string
	for _, issuer := range cfg.Issuers {
		audiences = append(audiences, issuer.Audiences...)
	}
	return &Server{
		resource:  cfg.Resource,
		audiences: audiences,
		scopes:    cfg.Scopes,
		ttl:       time.Duration(cfg.EMA.TokenTTLSec) * time.Second,
		key:       key,
		jwk:       jwk,
		verifier:  authn.NewAssertionVerifier(cfg, log),
		deps:      deps,
		log:       log,
	}, nil
}

// publicJWK names the key by its hash, so that every replica gives it the same id.
func publicJWK(key *ecdsa.PrivateKey) (jwkset.JWKMarshal, error) {
	point, err := key.PublicKey.Bytes() // 0x04, x, y
	if err != nil {
		return jwkset.JWKMarshal{}, err
	}
	id := sha256.Sum256(point)
	encode := base64.RawURLEncoding.EncodeToString
	return jwkset.JWKMarshal{
		KTY: jwkset.KtyEC, CRV: jwkset.CrvP256, ALG: jwkset.AlgES256, USE: jwkset.UseSig,
		KID: encode(id[:12]), X: encode(point[1:33]), Y: encode(point[33:]),
	}, nil
}

// Issuer returns what verifies the server's tokens.
func (s *Server) Issuer() *authn.OwnIssuer {
	return &authn.OwnIssuer{KeyID: s.jwk.KID, Key: &s.key.PublicKey}
}

// metadata is the document of RFC 8414.
type metadata struct {
	Issuer        string   `json:"issuer"`
	TokenEndpoint string   `json:"token_endpoint"`
	JWKSURI       string   `json:"jwks_uri"`
	GrantTypes    []string `json:"grant_types_supported"`
	GrantProfiles []string `json:"authorization_grant_profiles_supported"`
	AuthMethods   []string `json:"token_endpoint_auth_methods_supported"`
	ResponseTypes []string `json:"response_types_supported"`
	Scopes        []string `json:"scopes_supported,omitempty"`

	// There is no browser flow, but MCP SDKs refuse metadata that lacks these two.
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	ChallengeMethods      []string `json:"code_challenge_methods_supported"`
}

// Mount serves the token endpoint, the public key and the server's metadata.
func (s *Server) Mount(mux *http.ServeMux) {
	origin, path := authn.SplitURL(s.resource)
	mux.HandleFunc(tokenPath, s.serveToken)
	mux.HandleFunc(authorizePath, func(w http.ResponseWriter, _ *http.Request) { errNoBrowserFlow.write(w) })
	authn.Publish(mux, jwksPath, jwkset.JWKSMarshal{Keys: []jwkset.JWKMarshal{s.jwk}})
	authn.Publish(mux, authn.ServerMetadataPath, metadata{
		Issuer:                s.resource,
		TokenEndpoint:         origin + tokenPath,
		JWKSURI:               origin + jwksPath,
		GrantTypes:            []string{grantType},
		GrantProfiles:         []string{grantProfile},
		AuthMethods:           []string{"none"},
		Scopes:                s.scopes,
		AuthorizationEndpoint: origin + authorizePath,
		ChallengeMethods:      []string{"S256"},
	}, path)
}
