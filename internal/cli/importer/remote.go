package importer

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/foldmcp/fold/pkg/config"
)

var (
	// ownHeaders are those that fold sets by itself.
	ownHeaders = []string{"accept", "content-type", "user-agent", "mcp-protocol-version"}
	authScheme = regexp.MustCompile(`^(?i:bearer|basic|token)[\s\p{Zs}]+`)
)

func (s *server) addUpstream(address string) error {
	v, err := s.expand(strings.TrimSpace(address))
	if err != nil {
		return err
	}
	address, whole := v.literal()
	if !whole {
		return errors.New("its url has a variable, and an upstream's url cannot; add it by hand")
	}
	headers := map[string]scalar{}
	for name, text := range s.Headers {
		if strings.TrimSpace(string(text)) != "" && !slices.Contains(ownHeaders, strings.ToLower(name)) {
			headers[name] = text
		}
	}
	names := slices.Sorted(maps.Keys(headers))
	if u, err := url.Parse(address); err == nil && u.User != nil {
		password, _ := u.User.Password()
		headers["Authorization"] = scalar("Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		u.User = nil
		address, names = u.String(), append(names, "Authorization")
	}
	if _, rest, _ := strings.Cut(strings.Replace(address, "://", "", 1), "/"); looksSecret(rest) || strings.Contains(address, "?") && secretQuery(address) {
		return errors.New("its url seems to hold a secret, which would have to be written down; send that in a header, or add it by hand")
	}
	u := config.Upstream{ID: s.id, Namespace: s.id, URL: address, Tools: s.tools}
	if len(names) > 1 {
		u.Headers, names = setHarmless(headers, names)
	}
	if len(names) > 1 {
		// One that was dropped might be what keeps the server read-only.
		return fmt.Errorf("it sends %d headers that may be secret, and an upstream's credential is one", len(names))
	} else if len(names) == 1 {
		if u.Auth, err = s.credential(names[0], strings.TrimSpace(string(headers[names[0]]))); err != nil {
			return err
		}
	}
	if err := u.Validate(); err != nil {
		return err
	}
	s.upstreams = append(s.upstreams, u)
	return nil
}

// setHarmless returns the headers that can be written down, and the names of the others.
func setHarmless(headers map[string]scalar, names []string) (set *config.Headers, secret []string) {
	for _, name := range names {
		text := strings.TrimSpace(string(headers[name]))
		if placeholder.MatchString(text) || secretSetting(upper(name), text) {
			secret = append(secret, name)
			continue
		}
		if set == nil {
			set = &config.Headers{Set: map[string]string{}}
		}
		set.Set[name] = text
	}
	return set, secret
}

func secretQuery(address string) bool {
	_, query, _ := strings.Cut(address, "?")
	values, err := url.ParseQuery(query)
	return err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(name string) bool {
		return secretSetting(name, values.Get(name))
	})
}

// credential takes any header for a secret.
func (s *server) credential(header, text string) (config.UpstreamAuth, error) {
	auth := config.UpstreamAuth{Strategy: config.StrategyStatic}
	prefix := authScheme.FindString(text)
	scheme, usual := strings.TrimSpace(prefix), "Bearer"
	if !strings.EqualFold(header, "Authorization") {
		auth.Header, usual = header, ""
	}
	if scheme != usual {
		auth.Scheme = &scheme
	}
	v, err := s.expand(text[len(prefix):])
	if err != nil {
		return auth, err
	}
	place, name := "header "+header, upper(s.id+"_token")
	if scheme != "" {
		place += ", after " + scheme
	}
	if secret, whole := v.literal(); whole && !placeholder.MatchString(secret) {
		auth.SecretRef = s.hide(secret, place, name).variable
	} else if len(v) == 1 && !whole {
		auth.SecretRef = v[0].variable
	} else {
		s.needs = nil
		clear(s.needed)
		auth.SecretRef = s.hide("", place+", with its placeholders filled in", name).variable
	}
	return auth, nil
}
