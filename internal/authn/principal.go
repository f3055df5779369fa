package authn

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Principal is a verified caller. It never changes once it is made.
type Principal struct {
	Issuer  string // for a token of fold's own, the issuer of the assertion behind it
	Subject string
	Groups  []string
	Claims  map[string]jsontext.Value
	Token   string    // as presented; a secret
	Expires time.Time // when the token stops being accepted

	bearer string // Token is its tail
}

// Bearer returns the token as the value of an Authorization header.
func (p *Principal) Bearer() string {
	if p.bearer == "" {
		return scheme + p.Token
	}
	return p.bearer
}
