package redis

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

var (
	// url.Parse takes no list of hosts, so they are cut out first.
	urlShape    = regexp.MustCompile(`(?s)^([^:/]*)://([^/?#]*@)?([^/?#]*)(.*)$`)
	prefixShape = regexp.MustCompile(`^[\w.:-]{1,64}$`)
	schemes     = []string{"redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"}

	errSyntax = errors.New("it is not a valid URL; percent-encode special characters in a password")
)

// A target is what a URL says.
type target struct {
	goredis.UniversalOptions
	socket bool
	prefix string
}

// parseURL quotes no part of raw in an error, as any part may be a misplaced password.
func parseURL(raw string) (*target, error) {
	parts := urlShape.FindStringSubmatch(strings.TrimSpace(raw))
	if parts == nil || !slices.Contains(schemes, strings.ToLower(parts[1])) {
		return nil, fmt.Errorf("its scheme must be one of %s", strings.Join(schemes, ", "))
	}
	scheme, mode, _ := strings.Cut(strings.ToLower(parts[1]), "+")
	u, err := url.Parse("redis://" + parts[2] + "host" + parts[4])
	if err != nil || u.Fragment != "" {
		return nil, errSyntax
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errSyntax
	}
	var known []string
	param := func(name string) string {
		known = append(known, name)
		defer query.Del(name)
		return query.Get(name)
	}

	t := &target{prefix: cmp.Or(param("prefix"), "fold"), socket: scheme == "unix"}
	t.Username = u.User.Username()
	t.Password, _ = u.User.Password()
	db, port := strings.Trim(u.Path, "/"), "6379"
	switch {
	case t.socket:
		t.Addrs, db = []string{u.Path}, param("db")
	case mode == "sentinel":
		t.MasterName, db, _ = strings.Cut(db, "/")
		t.SentinelUsername, t.SentinelPassword, port = param("sentinel_username"), param("sentinel_password"), "26379"
	case mode == "cluster":
		t.IsClusterMode = true
	}
	if !t.socket {
		if t.Addrs, err = addresses(parts[3], port); err != nil {
			return nil, err
		}
	}
	if scheme == "rediss" {
		if t.TLSConfig, err = tlsConfig(param("ca_file"), param("cert_file"), param("key_file"), param("server_name")); err != nil {
			return nil, err
		}
	}
	switch t.DB, err = strconv.Atoi(cmp.Or(db, "0")); {
	case err != nil || t.DB < 0:
		return nil, errors.New("the database must be a number")
	case t.IsClusterMode && t.DB != 0:
		return nil, errors.New("a cluster has only database 0")
	case t.socket && (u.Path == "" || parts[3] != ""):
		return nil, errors.New("a socket needs an absolute path, as in unix:///run/redis.sock")
	case mode == "" && len(t.Addrs) > 1:
		return nil, errors.New("several hosts need a +sentinel or +cluster scheme")
	case mode == "sentinel" && t.MasterName == "":
		return nil, errors.New("its path must name the master, as in redis+sentinel://host1,host2/mymaster")
	case t.Username != "" && t.Password == "":
		return nil, errors.New("a user needs a password; a password alone is written redis://:password@host")
	case !prefixShape.MatchString(t.prefix):
		return nil, errors.New("prefix must be at most 64 letters, digits and _ . : -")
	case len(query) > 0:
		return nil, fmt.Errorf("with this scheme its only parameters are %s", strings.Join(known, ", "))
	}
	return t, nil
}

func addresses(hosts, defaultPort string) (addrs []string, err error) {
	for host := range strings.SplitSeq(hosts, ",") {
		u, err := url.Parse("//" + host)
		if err != nil {
			return nil, errSyntax
		}
		port := cmp.Or(u.Port(), defaultPort)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || u.Hostname() == "" {
			return nil, errors.New("it must have a host, and any port must be from 1 to 65535")
		}
		addrs = append(addrs, net.JoinHostPort(u.Hostname(), port))
	}
	return addrs, nil
}

func tlsConfig(caFile, certFile, keyFile, serverName string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: serverName}
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("ca_file holds no PEM certificate")
		}
	}
	if certFile != "" || keyFile != "" {
		// Read for each connection, so that a renewed certificate needs no restart.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			cert, err := tls.LoadX509KeyPair(certFile, keyFile)
			return &cert, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
	}
	return config, nil
}

func (t *target) client() goredis.UniversalClient {
	o := t.UniversalOptions
	o.Protocol, o.DisableIdentity = 2, true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	o.ContextTimeoutEnabled, o.ReadTimeout, o.WriteTimeout, o.PoolTimeout = true, patience, patience, patience
	// A dial outlasts the operation that asked for it, so that it can get past a hung sentinel.
	o.DialTimeout, o.DialerRetries, o.PoolSize = 2*time.Second, 1, 32
	// One retry gets past a connection that was dropped while idle. A cluster client makes up to
	// three more attempts around that, so every script must be safe to run several times.
	o.MaxRetries, o.MinRetryBackoff, o.MaxRetryBackoff = 1, -1, -1
	if t.socket {
		simple := o.Simple()
		simple.Network = "unix"
		return goredis.NewClient(simple)
	}
	return goredis.NewUniversalClient(&o)
}

// redact hides the passwords, which a server may quote when it refuses a command.
func (t *target) redact(err error) string {
	text := err.Error()
	for _, secret := range []string{t.Password, t.SentinelPassword} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}
