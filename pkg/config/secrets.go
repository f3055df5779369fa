package config

import "slices"

// SecretRefs returns the environment variables that u names, sorted.
func (u *Upstream) SecretRefs() []string {
	refs := []string{u.Auth.SecretRef}
	if c := u.Auth.ClientAuth; c != nil {
		refs = append(refs, c.SecretRef)
	}
	return names(refs)
}

// SecretRefs returns the environment variables that c needs, sorted.
func (c *Config) SecretRefs() []string {
	var refs []string
	for i := range c.Upstreams {
		refs = append(refs, c.Upstreams[i].SecretRefs()...)
	}
	if c.Auth.EMA != nil {
		refs = append(refs, c.Auth.EMA.SigningKeyRef)
	}
	if c.Discovery != nil {
		refs = append(refs, c.Discovery.BearerSecretRef)
	}
	return names(refs)
}

func names(refs []string) []string {
	return sortedSet(slices.DeleteFunc(refs, func(ref string) bool { return ref == "" }))
}

// MissingSecrets returns those of [Config.SecretRefs] that are unset or empty.
// lookup is usually [os.LookupEnv].
func (c *Config) MissingSecrets(lookup func(string) (string, bool)) []string {
	var missing []string
	for _, name := range c.SecretRefs() {
		if value, ok := lookup(name); !ok || value == "" {
			missing = append(missing, name)
		}
	}
	return missing
}

// HoldsCredentials reports whether a static upstream has a credential, or discovery could admit one.
func (c *Config) HoldsCredentials() bool {
	if slices.ContainsFunc(c.Upstreams, func(u Upstream) bool { return u.Auth.Strategy.credentialed() }) {
		return true
	}
	a := c.Admission()
	if len(a.CredentialHosts) == 0 {
		return false
	}
	anySecret := a.SecretRefs == nil || len(a.SecretRefs) > 0
	return slices.ContainsFunc(strategies, func(s Strategy) bool {
		auth := UpstreamAuth{Strategy: s}
		return s.credentialed() && a.allows(s) &&
			(anySecret || s == StrategyPassthrough) && (c.Auth.Required() || !auth.PerCaller())
	})
}

func (s Strategy) credentialed() bool { return s != "" && s != StrategyNone }
