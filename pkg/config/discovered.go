package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	slashpath "path"
	"slices"
	"strconv"
	"strings"
)

// document is what a discovery source serves. Its other keys are ignored.
type document struct {
	Upstreams []Upstream `json:"upstreams"`
}

// ParseDocument checks the structure of a discovery document, which is plain
// JSON, and returns its entries for [Config.Compose].
func ParseDocument(data []byte) ([]Upstream, error) {
	var doc document
	if err := parseForeign(data, &doc); err != nil {
		return nil, err
	}
	if doc.Upstreams == nil {
		return nil, Errors{{Path: "upstreams", Message: "is required; write [] for none"}}
	}
	return doc.Upstreams, nil
}

// ParseUpstream checks only the structure of one entry in plain JSON, so the entry may be partial.
func ParseUpstream(data []byte) (Upstream, error) {
	var u Upstream
	if err := parseForeign(data, &u); err != nil {
		return Upstream{}, err
	}
	return u, nil
}

func parseForeign(data []byte, target any) error {
	text, err := toUTF8(data)
	if err != nil {
		return err
	}
	d := newDecoder(text)
	d.foreign = true
	if err := d.document(target); err != nil {
		return err
	}
	return d.located(text)
}

// Admission bounds what a discovered entry may say. The zero value admits no credential.
type Admission struct {
	Strategies        []Strategy // nil allows any, and empty only "none"
	SecretRefs        []string   // nil allows any that is not reserved, and empty none
	CredentialHosts   []string   // patterns for [MatchHost]
	ReservedSecrets   []string   // allowed only if SecretRefs lists them
	MinHealthInterval Millis     // a shorter interval is raised to it
}

// ownVariables can hold the gateway's secrets without being named in its document.
var ownVariables = []string{"FOLD_CONFIG", "REDIS_URL", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"}

// Admission returns the bounds that c puts on discovered entries.
func (c *Config) Admission() Admission {
	d := cmp.Or(c.Discovery, &Discovery{}).withDefaults()
	return Admission{
		Strategies:        d.AllowedAuthStrategies,
		SecretRefs:        d.AllowedSecretRefs,
		CredentialHosts:   d.AllowedCredentialHosts,
		ReservedSecrets:   append(c.SecretRefs(), ownVariables...),
		MinHealthInterval: d.MinHealthCheckIntervalMs,
	}
}

// Admit validates a discovered entry and checks it against the bounds. It returns
// the entry as written but for a raised health interval, or [Errors].
func (a Admission) Admit(u Upstream) (Upstream, error) {
	var r report
	if u = a.admit(&r, "", u); len(r.errs) > 0 {
		return Upstream{}, r.errs[:min(len(r.errs), maxForeignErrors)]
	}
	return u, nil
}

func (a Admission) admit(r *report, at path, u Upstream) Upstream {
	before := len(r.errs)
	r.upstream(at, &u)
	if u.Namespace == "" {
		r.add(at.key("namespace"), "is required for a discovered upstream")
	}
	if len(r.errs) == before && u.Auth.Strategy.credentialed() {
		a.credential(r, at, &u)
	}
	if u.HealthCheck != nil {
		u.HealthCheck = &HealthCheck{IntervalMs: max(u.HealthCheck.IntervalMs, a.MinHealthInterval)}
	}
	return u
}

func (a Admission) allows(s Strategy) bool {
	return a.Strategies == nil || slices.Contains(a.Strategies, s)
}

// credential checks a valid entry. Its messages name the setting of both the gateway and the producer.
func (a Admission) credential(r *report, at path, u *Upstream) {
	if !a.allows(u.Auth.Strategy) {
		r.add(at.key("auth.strategy"), "%q is not in allowedAuthStrategies (--allow-auth-strategies)", u.Auth.Strategy)
	}
	secretAt := at.key("auth.secretRef")
	if u.Auth.ClientAuth != nil {
		secretAt = at.key("auth.clientAuth.secretRef")
	}
	for _, ref := range u.SecretRefs() {
		// Windows ignores the case of a variable's name.
		reserved := func(name string) bool { return strings.EqualFold(name, ref) }
		if !slices.Contains(a.SecretRefs, ref) && (a.SecretRefs != nil || slices.ContainsFunc(a.ReservedSecrets, reserved)) {
			r.add(secretAt, "names a variable that is not in allowedSecretRefs (--allow-secret-refs)")
		}
	}
	destination := func(at path, raw string) {
		if raw == "" {
			return
		}
		if host := validURL(raw).Hostname(); !MatchHost(a.CredentialHosts, host) {
			r.add(at, "would send a credential to %s, which is not in allowedCredentialHosts (--allow-credential-hosts)", quote(host))
		}
	}
	destination(at.key("url"), u.URL)
	for i, raw := range u.URLs {
		destination(at.key("urls").index(i), raw)
	}
	destination(at.key("auth.tokenEndpoint"), u.Auth.TokenEndpoint)
}

// Compose decides which discovered entries may serve beside c's own upstreams. One
// violation or collision rejects them all, with [Errors]. An entry that shares
// an endpoint with a static upstream would be a way around that upstream's
// policy, so its id goes in leftOut. The admitted entries have no defaults.
func (c *Config) Compose(discovered []Upstream) (admitted []Upstream, leftOut []string, err error) {
	ids, namespaces, static := make(map[string]path, len(discovered)), make(map[string]path, len(discovered)), map[string]bool{}
	for i := range c.Upstreams {
		u := &c.Upstreams[i]
		ids[u.ID] = path("the id of the static upstream " + u.ID)
		if u.Namespace != "" {
			namespaces[u.Namespace] = path("the namespace of the static upstream " + u.ID)
		}
		for _, raw := range u.Endpoints() {
			static[endpointKey(raw)] = true
		}
	}
	var r report
	admission := c.Admission()
	admitted = make([]Upstream, 0, len(discovered))
	for i, u := range discovered {
		at := path("upstreams").index(i)
		u = admission.admit(&r, at, u)
		r.unique(at.key("id"), u.ID, ids)
		r.unique(at.key("namespace"), u.Namespace, namespaces)
		if u.Auth.PerCaller() {
			r.needsAuth(at.key("auth.strategy"), c)
		}
		if len(r.errs) >= maxForeignErrors {
			return nil, nil, r.errs[:maxForeignErrors]
		}
		if slices.ContainsFunc(u.Endpoints(), func(raw string) bool { return static[endpointKey(raw)] }) {
			leftOut = append(leftOut, u.ID)
		} else {
			admitted = append(admitted, u)
		}
	}
	if err := r.err(); err != nil {
		return nil, nil, err
	}
	return admitted, leftOut, nil
}

// validURL gives an empty URL for one that validation reports.
func validURL(raw string) *url.URL {
	u, err := url.Parse(raw)
	if err != nil {
		return new(url.URL)
	}
	return u
}

// endpointKey is the same for the spellings of one endpoint. It leaves out the
// query, because most servers ignore one that they do not know.
func endpointKey(raw string) string {
	u := validURL(raw)
	host := strings.ToLower(strings.TrimSuffix(u.Hostname(), "."))
	addr, err := netip.ParseAddr(host)
	switch addr = addr.Unmap(); {
	case err != nil: // a Kubernetes Service answers to its short names too
		host = strings.TrimSuffix(strings.TrimSuffix(host, ".svc.cluster.local"), ".svc")
	case addr.IsLoopback() || addr.IsUnspecified():
		host = "localhost"
	default:
		host = addr.String()
	}
	defaultPort := "80"
	if u.Scheme == "https" {
		defaultPort = "443"
	}
	number := strconv.Itoa(port(cmp.Or(u.Port(), defaultPort)))
	return net.JoinHostPort(host, number) + slashpath.Clean("/"+strings.ToLower(u.Path))
}
