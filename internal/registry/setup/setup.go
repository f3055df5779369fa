// Package setup builds a registry's options from fold-discovery's flags and its YAML file.
package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/foldmcp/fold/internal/registry"
	"github.com/foldmcp/fold/internal/source/kube"
	"github.com/foldmcp/fold/internal/source/yamlfile"
	"github.com/foldmcp/fold/pkg/config"
)

// Flags are the settings of the command line.
type Flags struct {
	Config        string
	Interval      time.Duration // zero is the file's, or the default
	Watch         bool
	Kube          kube.Access
	Namespace     string
	Selector      string
	ClusterDomain string
	Unprefixed    bool
	URLHosts      []string

	Strategies        []string
	SecretRefs        []string
	CredentialHosts   []string
	MinHealthInterval int
	ReservedIDs       []string
	GatewayConfig     string
	StateFile         string
}

type file struct {
	Discovery *section `yaml:"discovery"`
}

type section struct {
	Enabled      *bool          `yaml:"enabled"`
	Interval     *float64       `yaml:"refresh_interval_s"`
	AutoRegister *bool          `yaml:"auto_register"`
	Sources      []sourceConfig `yaml:"sources"`
	Security     security       `yaml:"security"`
}

type security struct {
	MaxPerSource       *int     `yaml:"max_providers_per_source"`
	MaxPerMinute       *int     `yaml:"max_registration_rate"`
	RequireHealthCheck *bool    `yaml:"require_health_check"`
	HealthTimeout      *float64 `yaml:"health_check_timeout_s"`
	Quarantine         *bool    `yaml:"quarantine_on_failure"`
	AllowedNamespaces  []string `yaml:"allowed_namespaces"`
	DeniedNamespaces   []string `yaml:"denied_namespaces"`
}

func or[T any](set *T, otherwise T) T {
	if set != nil {
		return *set
	}
	return otherwise
}

func seconds(set *float64, otherwise time.Duration) time.Duration {
	return time.Duration(or(set, otherwise.Seconds()) * float64(time.Second))
}

// minInterval keeps a slip from flooding an API server.
const minInterval = 10 * time.Millisecond

// Options returns the registry's options. It contacts no source.
func Options(flags Flags, log *slog.Logger) (registry.Options, error) {
	opts := registry.Options{StateFile: flags.StateFile, Reserved: flags.reserved, Log: log}
	var err error
	if opts.Admission, err = flags.admission(); err != nil {
		return opts, err
	}
	gateway, err := flags.gateway()
	if err != nil {
		return opts, err
	}
	opts.Admission.Separator = gateway.Routing.NamespaceSeparator
	s := &section{Interval: new(15.0), Sources: []sourceConfig{{Type: "services"}}}
	if flags.Config != "" {
		if s, err = read(flags.Config); err != nil {
			return opts, inFile(flags.Config, err)
		}
	}
	opts.Interval, opts.Security = cmp.Or(flags.Interval, seconds(s.Interval, 30*time.Second)), s.security()
	if opts.Interval < minInterval {
		return opts, fmt.Errorf("--interval and refresh_interval_s must be at least %v", minInterval)
	}
	if !or(s.Enabled, true) {
		log.Warn("discovery.enabled is false, so the document is empty")
		return opts, nil
	}

	b := builder{flags: flags, interval: opts.Interval, log: log}
	if b.dir, err = filepath.Abs(filepath.Dir(flags.Config)); err != nil {
		return opts, err
	}
	seen := map[string]int{}
	for i, c := range s.Sources {
		feed, err := b.feed(c)
		if seen[feed.Name]++; err == nil && seen[feed.Name] > 1 {
			if c.Name != "" {
				err = errors.New("another source has this name")
			}
			feed.Name += "-" + strconv.Itoa(seen[feed.Name])
			seen[feed.Name]++
		}
		if err != nil && flags.Config != "" {
			err = fmt.Errorf("%s: discovery.sources[%d]: %w", flags.Config, i, err)
		}
		if err != nil {
			return opts, err
		}
		opts.Feeds = append(opts.Feeds, feed)
	}
	return opts, nil
}

func read(path string) (*section, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, yamlfile.MaxBytes+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	var content file
	if err := yamlfile.Decode(data, &content); err != nil {
		return nil, err
	}
	s := content.Discovery
	switch {
	case s == nil || len(s.Sources) == 0 && or(s.Enabled, true):
		return nil, errors.New("discovery.sources: needs at least one source")
	case or(s.Security.MaxPerSource, 1)*or(s.Security.MaxPerMinute, 1) == 0 || or(s.Security.HealthTimeout, 1) == 0:
		return nil, errors.New("discovery.security: max_providers_per_source, max_registration_rate and health_check_timeout_s must be more than 0")
	}
	return s, nil
}

// inFile names the file on every line of an error.
func inFile(path string, err error) error {
	return errors.New(path + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+path+": "))
}

func (s *section) security() registry.Security {
	c := &s.Security
	denied := c.DeniedNamespaces
	if denied == nil {
		denied = []string{"kube-system", "default"}
	}
	return registry.Security{
		MaxPerSource:       or(c.MaxPerSource, 100),
		MaxPerMinute:       or(c.MaxPerMinute, 10),
		RequireHealthCheck: or(c.RequireHealthCheck, true),
		HealthTimeout:      seconds(c.HealthTimeout, 10*time.Second),
		Quarantine:         or(c.Quarantine, true),
		RequireApproval:    !or(s.AutoRegister, true),
		AllowedNamespaces:  c.AllowedNamespaces,
		DeniedNamespaces:   denied,
	}
}

var flagNames = strings.NewReplacer(
	"discovery.", "",
	"allowedAuthStrategies", "--allow-auth-strategies",
	"allowedSecretRefs", "--allow-secret-refs",
	"allowedCredentialHosts", "--allow-credential-hosts",
	"minHealthCheckIntervalMs", "--min-health-interval-ms",
)

// admission has the flags checked as the gateway's own settings are. Its lists are never nil, so they deny by default.
func (f Flags) admission() (config.Admission, error) {
	d := config.Discovery{
		URL:                      "http://127.0.0.1/",
		AllowedAuthStrategies:    []config.Strategy{},
		AllowedSecretRefs:        append([]string{}, f.SecretRefs...),
		AllowedCredentialHosts:   append([]string{}, f.CredentialHosts...),
		MinHealthCheckIntervalMs: config.Millis(f.MinHealthInterval),
	}
	for _, s := range f.Strategies {
		d.AllowedAuthStrategies = append(d.AllowedAuthStrategies, config.Strategy(s))
	}
	gateway := config.Config{Discovery: &d}
	if err := gateway.Validate(); err != nil {
		return config.Admission{}, errors.New(flagNames.Replace(err.Error()))
	}
	admission := gateway.Admission()
	d.AllowedCredentialHosts = append([]string{}, f.URLHosts...)
	if err := gateway.Validate(); err != nil {
		return config.Admission{}, errors.New(strings.ReplaceAll(err.Error(), "discovery.allowedCredentialHosts", "--allow-url-hosts"))
	}
	return admission, nil
}

func (f Flags) reserved() ([]string, error) {
	gateway, err := f.gateway()
	if err != nil {
		return nil, err
	}
	names := slices.Concat(f.ReservedIDs, gateway.Namespaces())
	for _, u := range gateway.Upstreams {
		names = append(names, u.ID)
	}
	return names, nil
}

// gateway is empty without --gateway-config.
func (f Flags) gateway() (*config.Config, error) {
	if f.GatewayConfig == "" {
		return new(config.Config), nil
	}
	data, err := os.ReadFile(f.GatewayConfig)
	if err != nil {
		return nil, fmt.Errorf("--gateway-config: %w", err)
	}
	gateway, err := config.Parse(data)
	if err != nil {
		return nil, inFile(f.GatewayConfig, err)
	}
	return gateway, nil
}
